"""What the buttons ask of the microscope, and how the window follows its answers."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal

from acquisition.accessories import Positions
from acquisition.accounting import Status
from acquisition.errors import AcquisitionError
from acquisition.progress import Progress, State
from app.errors import describe
from app.focusing import FoundFocus
from app.gui.controls import ControlBar
from app.gui.live.setup import Setup
from app.gui.live.steerer import Steerer
from app.gui.mode import Mode
from app.gui.rig_link import NO_RIG_TEXT, RigLink
from app.gui.run_status import RunStatus
from app.gui.session import Session
from app.gui.widgets import MessageLabel
from app.instrument.check import Finding
from app.live import messages
from app.live.reports import Report, WorkerReady
from app.live.result import PendingResult
from app.live.workers import PictureLost
from app.rigs.settings_files import for_live_view, in_first_colour

__all__ = ["Controller", "Mode"]

_NO_MOVES = Positions().model_dump()


class Controller(QObject):
    """Turns clicks into commands for the microscope's process, and shows what comes back."""

    mode_changed = Signal(object)
    rig_changed = Signal(object)  # the RigFile that has opened, or None as the old one closes
    rig_leaving = Signal()  # while the forms still hold its settings
    settings_begun = Signal(object)  # the RigFile whose starting settings the forms now hold
    recorded = Signal(object, object)  # the file, and its Status
    result_wanted = Signal(object)  # the PendingResult of the recording that is about to start

    def __init__(
        self, controls: ControlBar, setup: Setup, message: MessageLabel, demo: bool
    ) -> None:
        super().__init__(controls)
        self._controls = controls
        self._setup = setup
        self._message = message
        self._demo = demo
        self._live_once_open = demo
        self._running: messages.Started | None = None
        self._live_settings: dict[str, Any] = {}  # as last asked for, less any moves
        self._answered = 0  # the number of the last command dealt with
        self._refusal = ""
        self._has_untried_change = False
        self.mode = Mode.NO_RIG
        self.session = Session(self)
        self._status = RunStatus(controls.laser, message)
        self.status = self._status.label
        self.device = self._status.device
        self.health = self._status.health
        self.time_line = self._status.time_line
        self._steerer = Steerer(controls, setup, self.session, message)
        self._steerer.waiting_changed.connect(self.time_line.set_change_waiting)
        self._rig = RigLink(controls, self.session, message, self.status)
        self.findings = self._rig.findings
        self.calibrations = self._rig.calibrations
        self._rig.connecting.connect(self._rig_connecting)
        self.session.received.connect(self._receive)
        self.session.microscope_died.connect(self._microscope_died)
        self.session.microscope_silent.connect(self._status.tell_of_silence)
        controls.rig_chosen.connect(self._choose_rig)
        controls.live.clicked.connect(self._go_live)
        controls.snap.clicked.connect(self._snap)
        controls.stop.clicked.connect(self._stop)
        controls.record.clicked.connect(lambda: self.record())
        controls.mark.clicked.connect(self._mark)
        controls.check.clicked.connect(lambda: self._check(exercise=False))
        self.findings.exercise.clicked.connect(lambda: self._check(exercise=True))
        setup.autofocus.clicked.connect(self._focus)
        setup.changed.connect(self._settings_changed)
        setup.refused.connect(self._refuse)
        self._set_mode(Mode.NO_RIG)

    def open(self, rig: str, faults: dict[str, int]) -> None:
        self.rig_leaving.emit()
        self._rig.show_choice(rig)
        self._set_mode(Mode.NO_RIG)
        self._setup.forget_rig()
        self._rig.open(faults)

    def record(self, name: str = "", changes: Mapping[str, object] | None = None) -> Path | None:
        """The experiment as it is set; or with `changes` to the live view, one frame a point."""
        if not self._setup.commit():
            return None
        recording = self._setup.recording
        settings = self._setup.asked()
        try:
            path = recording.next_path(name)
            pending = self._pending_result(path) if changes is None else None
        except (AcquisitionError, OSError, ValueError) as error:
            self._message.say(describe(error), warn=True)
            return None
        frames = recording.frame_count()
        if changes is not None:
            settings = {**in_first_colour(settings), **changes}
            frames = 1
            self._setup.come_back_from(changes)
        if pending:
            self.result_wanted.emit(pending)
        keep_in = pending.folder if pending else None
        found = self._setup.cells.file_for_found()
        command = messages.Start(
            settings, path, frames, keep_in, keep_cells_as=found, is_steerable=changes is None
        )
        self.start_recording(command)
        return path

    def start_recording(self, command: messages.Start) -> None:
        self._start(Mode.RECORDING, command)

    def tune(self) -> None:
        """Sweep the galvos with the settings of the live view, which then stays off."""
        if self._setup.commit():
            self._start(Mode.TUNING, messages.Tune(in_first_colour(self._setup.asked())))

    def _focus(self) -> None:
        if self._setup.commit():
            self._start(Mode.FOCUSING, messages.Autofocus(in_first_colour(self._setup.asked())))

    def _pending_result(self, recording: Path) -> PendingResult | None:
        out = self._setup.recording.result_path(recording)
        if out is None or self._rig.file is None:
            return None
        options = self.session.workers.own_orders.options
        return PendingResult(self._rig.file.kind, recording, out, options)

    def _rig_connecting(self) -> None:
        self.health.label.clear()
        self.rig_changed.emit(None)

    def _choose_rig(self, rig: str) -> None:
        if self.mode.locks_settings:  # it began while the list or its dialog was open
            self._controls.show_rig(self._controls.shown_rig)
            return
        # Only the demo goes on by itself: a change of rig must not light a real laser.
        self._live_once_open = self._demo and self.mode is Mode.LIVE
        self.open(rig, {})

    def _check(self, *, exercise: bool) -> None:
        self._live_once_open = False
        self._set_mode(Mode.NO_RIG)
        self._rig.check(self._setup.recording.folder_path().absolute(), exercise=exercise)

    def _go_live(self) -> None:
        if self._setup.commit():
            self._restart_live()

    def _snap(self) -> None:
        if self._setup.commit():
            settings = for_live_view(self._setup.asked())
            self._start(Mode.SNAP, messages.Start(settings, frames=1))

    def _restart_live(self) -> None:
        settings = self._setup.asked_of_live()
        self._live_settings = settings | _NO_MOVES
        found = self._setup.cells.file_for_found()
        self._start(Mode.LIVE, messages.Start(settings, keep_cells_as=found))

    def _start(self, mode: Mode, command: messages.Command) -> None:
        self._message.say("")
        self._set_mode(mode)
        self.session.send(command)

    def _settings_changed(self) -> None:
        if self._refusal == self._message.text():
            self._message.say("")
        if self.mode is Mode.IDLE:
            self._try_settings()
        elif self.mode in (Mode.SNAP, Mode.RECORDING):
            self._has_untried_change = True  # trying it now would cut the run short
        elif self.mode is Mode.LIVE and self._setup.asked_of_live() != self._live_settings:
            self._restart_live()
        if problem := self._setup.problem():  # another field is still red
            self._refuse(problem)

    def _try_settings(self) -> None:
        self._has_untried_change = False
        self.session.send(messages.Try(self._setup.asked_without_stimuli()))

    def _refuse(self, reason: str) -> None:
        self._refusal = reason
        self._message.say(reason, warn=True)

    def _mark(self) -> None:
        text = self._controls.marker.text().strip() or "event"
        self.session.send(messages.Mark(text))
        self._message.say(f"Marked: {text}")

    def _stop(self) -> None:
        if not self._controls.shown_rig:
            return
        self._live_once_open = False
        is_given_up = self.session.host is None or self._answered == self.session.last_number
        self.session.send(messages.Stop())
        if self.mode.is_running:
            self.status.setText("Stopping…")
        if self.mode in (Mode.LIVE, Mode.SNAP):
            self._set_mode(Mode.IDLE)  # at once, so that a change of setting cannot restart it
        elif self.mode is Mode.NO_RIG and is_given_up:
            self._rig.reconnect()  # which is the only way to reach its lasers

    def _set_mode(self, mode: Mode) -> None:
        self.mode = mode
        self._controls.show_mode(mode)
        self.findings.exercise.setEnabled(not mode.locks_settings)
        self._setup.set_locked(mode.locks_settings)
        self._setup.autofocus.setEnabled(mode.may_start and self._setup.has_focus)
        if mode is not Mode.RECORDING:
            self._steerer.end()
            self.time_line.hide()
        self.session.set_busy(mode.is_running)
        self.mode_changed.emit(mode)

    def _receive(self, message: object) -> None:
        match message:
            case Report() if message.analysis in self.session.workers.own_orders.options:
                self.health.note_picture(message.gathered_s)
            case Progress():
                self._show_progress(message)
            case messages.RigOpened(number=self.session.opening_number):
                self._rig_opened(message)
            case messages.RigClosed():
                self._rig.note_closed(message)
            case messages.Planned() if self.mode is not Mode.NO_RIG:
                self._setup.show_plan(message.plan)
            case messages.Started():
                self._running = message
                self._status.begin(message)
            case Finding():
                self._rig.show_finding(message)
            case messages.Ended():
                self._run_ended(message)
            case FoundFocus():
                self._message.say(message.message, warn=message.focus_um is None)
            case messages.Refused() if not isinstance(message.command, messages.SteeringCommand):
                self._show_refusal(message)
            case messages.HostState(number=self.session.last_number):
                self._follow(message)
            case WorkerReady():
                self.device.setText(f"Computing on {message.device}")
            case PictureLost():
                self._status.tell_of_lost_picture(message)

    def _rig_opened(self, opened: messages.RigOpened) -> None:
        rig = opened.file.rig
        self._rig.note_opened(opened.file)
        self.rig_changed.emit(opened.file)  # first, since its panel may add settings
        is_reconnected = self._setup.has_rig_like(rig)
        self._setup.show_rig(rig, opened.positions, has_focus=opened.has_focus)
        self._setup.recording.offer_result(opened.file.kind.result_job is not None)
        if not is_reconnected:
            self.settings_begun.emit(opened.file)
        self.status.setText("Ready")
        if not self.device.text():
            self.device.setText("Starting the reconstruction…")
        self._rig.tell_what_is_dark(opened.file)
        self.calibrations.restore_to(self._controls.shown_rig, opened.file.rig)
        if self._live_once_open and rig.simulated:
            self._restart_live()
        else:
            self._set_mode(Mode.IDLE)
            self._try_settings()

    def _show_refusal(self, refused: messages.Refused) -> None:
        if isinstance(refused.command, messages.Start | messages.Try):
            self._setup.mark_refused(refused.message)
        elif isinstance(refused.command, messages.Check):
            self.findings.add(Finding("check", False, refused.message))
        self._refuse(" ".join([*self._rig.worries, refused.message]))

    def _show_progress(self, progress: Progress) -> None:
        if self._running is None:
            return
        self._controls.laser.show_light(progress.light, progress.laser_mw)
        if progress.state is State.RUNNING or progress.frames:
            self._setup.moves.note_made(self._running.command.settings)
        if self.mode is not Mode.NO_RIG:
            self._status.show(progress, self._running)

    def _run_ended(self, ended: messages.Ended) -> None:
        self._show_progress(ended.progress)
        was_snap = self._running is not None and self._running.command.frames is not None
        self._running = None
        if self.mode.is_sweeping:  # which reports its own failures
            return
        self._status.tell_ending(ended, was_snap=was_snap)
        if ended.outcome.status is Status.FAILED:
            self._has_untried_change = False  # its refusal would hide how the run ended
        if ended.path:
            self.recorded.emit(ended.path, ended.outcome.status)

    def _follow(self, state: messages.HostState) -> None:
        running = state.running
        self._answered = state.number
        self.findings.finish()
        if self._running is None:
            self._controls.laser.show_light(state.light)
        if not state.rig_open:
            self.status.setText(NO_RIG_TEXT)
            self.session.set_busy(False)
            mode = Mode.NO_RIG
        elif running is None:
            mode = Mode.IDLE
            has_ended = self.mode.is_sweeping or self.status.text() == "Stopping…"
            if has_ended and self._running is None:
                self.status.setText("Ready")
        elif running.path:
            mode = Mode.RECORDING
        else:
            mode = Mode.SNAP if running.frames else Mode.LIVE
        if mode is not self.mode:
            self._set_mode(mode)
        if mode is Mode.IDLE and self._has_untried_change:
            self._try_settings()
        if running and mode is Mode.LIVE and state.positions:  # it has settled
            self._put_back_refused_change(running.settings | _NO_MOVES)
        if state.positions:
            self._setup.show_positions(state.positions)

    def _put_back_refused_change(self, running: dict[str, Any]) -> None:
        self._setup.moves.forget()  # each was made or refused
        if running != self._live_settings:
            asked = self._live_settings
            self._live_settings = running
            self._setup.put_back(running, asked)

    def _microscope_died(self, worth_reopening: bool) -> None:
        recording = self._running.command.path if self._running else None
        if recording:
            self._setup.come_back_from(["focus_um"])  # a stack may have left it anywhere
        self._running = None
        self._live_once_open = False
        self._set_mode(Mode.NO_RIG)
        self._rig.note_death(recording, worth_reopening=worth_reopening)
