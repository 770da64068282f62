"""Steering a recording with the Pause button and the editors of focus, stage and power."""

from PySide6.QtCore import QObject, Signal

from acquisition.accessories import SHIFTED
from acquisition.steering import POWERS, STEERABLE
from app.gui.controls import ControlBar
from app.gui.live.moves import shown_place
from app.gui.live.setup import Setup
from app.gui.session import Session
from app.gui.widgets import MessageLabel
from app.live import messages
from app.live.messages import InForce

_REFUSED = "The recording was not steered:"


class Steerer(QObject):
    """An editor shows what was typed until the recording has answered, and then what holds."""

    waiting_changed = Signal(bool)  # whether a change waits for the end of a point

    def __init__(
        self, controls: ControlBar, setup: Setup, session: Session, message: MessageLabel
    ) -> None:
        super().__init__(controls)
        self._controls = controls
        self._setup = setup
        self._session = session
        self._message = message
        self._is_steering = False
        self._has_ended = False
        self._is_paused = False  # as last asked for
        self._last_asked = 0  # the number of that command
        self._in_force: InForce | None = None  # None while an answer is awaited
        self._powers: InForce | None = None  # the last report, even if it is outdated
        self._has_asked_power = False
        controls.pause.clicked.connect(self._toggle_pause)
        setup.aim.activated.connect(self._aim)
        setup.edited.connect(self._take_edit)
        setup.refused.connect(self._undo_typing)
        session.received.connect(self._receive)

    def end(self) -> None:
        """The recording is over, and every command to it has been answered."""
        self._is_steering = False
        self._controls.show_pause(None)
        self._setup.aim.show_positions(())

    def _begin(self, started: messages.Started) -> None:
        self._is_steering = True
        self._has_ended = self._is_paused = self._has_asked_power = False
        self._last_asked = 0
        self._in_force = self._powers = None
        self._controls.show_pause(False)
        self._setup.show_plan(started.plan, with_powers=False)  # they may change
        if self._setup.settings.editors.keys() & set(SHIFTED):
            self._setup.aim.show_positions(started.position_names)
        self._setup.set_locked(True, but=STEERABLE)

    def _receive(self, message: object) -> None:
        match message:
            case messages.Started(command=messages.Start(is_steerable=True)):
                self._begin(message)
            case InForce() if self._is_steering:
                self._follow(message)
            case messages.Refused() if isinstance(message.command, messages.SteeringCommand):
                self._tell_refusal(message.message)
            case messages.Ended():
                self._has_ended = True

    def _toggle_pause(self) -> None:
        self._is_paused = not self._is_paused
        self._controls.show_pause(self._is_paused)
        self._ask(messages.Pause(self._is_paused))

    def _aim(self) -> None:
        # Until the editors show the new position's place, an arrow would step from the old one's.
        self._setup.set_locked(True, but=POWERS)
        self._ask(messages.Aim(self._setup.aim.position()))

    def _take_edit(self, name: str) -> None:
        if not self._is_steering:
            return
        if name in SHIFTED:
            self._setup.moves.drop(name)  # the run makes it, so none is left for the next
            self._move(name, self._setup.values()[name])
        elif name in POWERS:
            self._change_powers()

    def _move(self, name: str, to_um: float) -> None:
        """Enter on an unchanged value must not break the run off."""
        if self._in_force is None or to_um != shown_place(self._in_force.place).get(name):
            self._steer(messages.Steer({name: to_um}, self._setup.aim.position()))

    def _change_powers(self) -> None:
        if self._in_force and self._shows_powers_of(self._in_force):
            return
        if settings := self._setup.checked():
            self._has_asked_power = True
            self._steer(messages.Steer(settings.model_dump(include=set(POWERS))))

    def _shows_powers_of(self, in_force: InForce) -> bool:
        shown = self._setup.checked()
        if shown is None:
            return False
        return (shown.colour_mw or shown.laser_mw) == (in_force.colour_mw or in_force.laser_mw)

    def _steer(self, command: messages.Steer) -> None:
        if self._message.text().startswith(_REFUSED):
            self._message.say("")
        self._ask(command)

    def _ask(self, command: messages.SteeringCommand) -> None:
        self._in_force = None
        self._session.send(command)
        self._last_asked = self._session.last_number

    def _follow(self, in_force: InForce) -> None:
        self._powers = in_force
        self.waiting_changed.emit(in_force.is_changing and not in_force.may_break)
        if in_force.number < self._last_asked:
            return
        self._is_paused = in_force.is_paused
        self._controls.show_pause(None if self._has_ended else self._is_paused)
        if in_force.is_changing:
            return
        if self._in_force is None:
            self._setup.set_locked(True, but=STEERABLE)
        self._in_force = in_force
        if self._has_asked_power:
            self._has_asked_power = False
            self._show_true_powers()
        if not self._has_ended:  # from then on, the devices themselves are asked
            self._setup.settings.show_values(shown_place(in_force.place), keep_typing=True)

    def _show_true_powers(self) -> None:
        if self._powers and not self._shows_powers_of(self._powers):
            self._setup.show_powers(self._powers.laser_mw, self._powers.colour_mw)

    def _undo_typing(self) -> None:
        """Text that its editor refused would hide the value that the run has."""
        if self._is_steering:
            self._setup.discard_refused_text()
            if not self._has_asked_power:
                self._show_true_powers()

    def _tell_refusal(self, reason: str) -> None:
        said = f"{_REFUSED} {reason}"
        if self._has_ended:  # how it ended matters more
            said = f"{self._message.text()}\n{said}"
        self._message.say(said, warn=True)
