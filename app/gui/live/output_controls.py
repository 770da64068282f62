"""Setting the rig's outputs by hand while a run is going."""

from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QFocusEvent, QKeyEvent
from PySide6.QtWidgets import QAbstractSpinBox, QFormLayout, QPushButton, QWidget

from acquisition.signals.tables import Output
from acquisition.signals.typed import as_tables
from app.gui.controller import Controller, Mode
from app.gui.number_editor import NumberEditor, NumberRules
from app.gui.widgets import WARNING_COLOUR, MessageLabel, heading, plain_label
from app.live import messages
from app.rigs.files import RigFile

_ACTIVE_LOOK = f"background: {WARNING_COLOUR}; color: black"
_WIDEST_NAME_PX = 140


class _Toggle(QPushButton):
    """A digital output."""

    asked = Signal(float)

    def __init__(self) -> None:
        super().__init__()
        self.setCheckable(True)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # or Space could give a stimulus
        self.setToolTip("Switches the output during Live or a recording, until the point ends.")
        self.clicked.connect(lambda is_on: self.asked.emit(float(is_on)))

    def show_level(self, level: float) -> None:
        self.setChecked(bool(level))
        self.setText("ON" if level else "Off")
        look = _ACTIVE_LOOK if level else ""
        if look != self.styleSheet():
            self.setStyleSheet(look)

    def show_taken(self, reason: str) -> None:
        self.setText(reason)

    def reset(self, safe_level: float) -> None:
        self.show_level(safe_level)


class _Volts(NumberEditor):
    """An analog output. Only Enter sets it: no arrow, no wheel, and not leaving the field."""

    asked = Signal(float)

    def __init__(self, name: str, lowest_v: float, highest_v: float) -> None:
        super().__init__(NumberRules("volts", name, lowest=lowest_v, highest=highest_v))
        self.setButtonSymbols(QAbstractSpinBox.ButtonSymbols.NoButtons)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.setToolTip(
            f"From {lowest_v:g} to {highest_v:g} V. Enter sets it, until the point ends."
        )
        self.edited.connect(lambda: self.asked.emit(self.value()))

    def show_level(self, level: float) -> None:
        self.show_value(level)

    def show_taken(self, reason: str) -> None:
        self.set_overridden(reason)

    def reset(self, safe_level: float) -> None:
        self.set_overridden("")
        self.replace_value(safe_level)

    def stepBy(self, steps: int) -> None:
        """It takes no steps."""

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() != Qt.Key.Key_Space:  # which would blank the level that is shown
            super().keyPressEvent(event)

    def focusOutEvent(self, event: QFocusEvent) -> None:
        self.replace_value(self.value())
        super().focusOutEvent(event)


class OutputControls(QWidget):
    """A control for each output, which works unless the run's stimuli or rules have it."""

    def __init__(self, controller: Controller, message: MessageLabel) -> None:
        super().__init__()
        self.setObjectName("outputs")
        self._session = controller.session
        self._message = message
        self._safe_levels: dict[str, float] = {}
        self._run: int | None = None  # the number of the one that takes commands
        self._on_demand: set[str] = set()  # the outputs that it lets be set
        self._last_asked = 0  # the number of the last of those commands
        self.controls: dict[str, _Toggle | _Volts] = {}
        self._form = QFormLayout(self)
        self._form.setContentsMargins(0, 0, 0, 0)
        self._form.setVerticalSpacing(3)
        self._form.addRow(heading("Outputs"))
        self.hide()
        controller.rig_changed.connect(self._show_rig)
        controller.mode_changed.connect(self._follow_mode)
        self._session.received.connect(self._receive)

    def _show_rig(self, file: RigFile | None) -> None:
        outputs = file.rig.outputs if file else {}
        for control in self.controls.values():
            self._form.removeRow(control)
        self.controls = {name: self._add_row(name, output) for name, output in outputs.items()}
        self._safe_levels = {name: output.safe_v for name, output in outputs.items()}
        self._end()
        self.setVisible(bool(outputs))

    def _add_row(self, name: str, output: Output) -> _Toggle | _Volts:
        control: _Toggle | _Volts
        if output.min_v is None or output.max_v is None:
            control = _Toggle()
            label = plain_label(name)
        else:
            control = _Volts(name, output.min_v, output.max_v)
            control.refused.connect(partial(self._message.say, warn=True))
            label = plain_label(f"{name} (V)")
        label.setMaximumWidth(_WIDEST_NAME_PX)
        control.setObjectName(f"outputs.{name}")
        control.asked.connect(partial(self._ask, name))
        self._form.addRow(label, control)
        return control

    def _ask(self, name: str, level: float) -> None:
        if self._run is not None:
            self._session.send(messages.SetOutput(self._run, name, level))
            self._last_asked = self._session.last_number
            self.controls[name].show_level(level)

    def _receive(self, message: object) -> None:
        match message:
            case messages.Started():
                self._begin(message)
            case messages.OutputLevels() if message.number >= self._last_asked:
                for name in self._on_demand:
                    level = message.levels.get(name, self._safe_levels[name])
                    self.controls[name].show_level(level)
            case messages.Ended():
                self._end()

    def _follow_mode(self, mode: Mode) -> None:
        if mode is Mode.NO_RIG:  # a process that dies tells of no ending
            self._end()

    def _begin(self, started: messages.Started) -> None:
        is_snap = started.command.frames is not None and not started.command.path
        if is_snap:
            return
        self._run = started.number
        rules = as_tables(started.command.settings.get("rules", ()))
        ruled = {dict(rule)["output"].strip().casefold() for rule in rules}
        for name, planned in started.plan.signals.outputs.items():
            if name not in self.controls:  # the run is of a rig that is being closed
                continue
            if planned.is_timed:
                self.controls[name].show_taken("timed by the stimuli")
            elif name.casefold() in ruled:  # the level that a rule gives is not reported
                self.controls[name].show_taken("set by the rules")
            else:
                self.controls[name].setEnabled(True)
                self._on_demand.add(name)

    def _end(self) -> None:
        self._run = None
        self._on_demand = set()
        for name, control in self.controls.items():
            control.setEnabled(False)
            control.reset(self._safe_levels[name])
