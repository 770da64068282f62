"""The bar that is always in view: the laser's state, Stop, Live, Snap, Record and Pause."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QShowEvent, QWheelEvent
from PySide6.QtWidgets import (
    QApplication,
    QComboBox,
    QFileDialog,
    QLineEdit,
    QSizePolicy,
    QToolBar,
    QWidget,
)

from app.gui.mode import Mode
from app.gui.stop_guard import StopGuard
from app.gui.widgets import (
    WARNING_COLOUR,
    LaserLamp,
    button,
    plain_label,
    plain_tip,
    row,
    style_badge,
    with_hint,
    with_tip,
)
from app.rigs.files import built_in_rigs

_OTHER_RIG = "Open a rig file…"


class _RigBox(QComboBox):
    """The list of rigs. A change ends the run, so no stray scroll or arrow key may make one."""

    def __init__(self) -> None:
        super().__init__()
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()


class ControlBar(QToolBar):
    """The toolbar at the top of the window. It cannot be hidden or moved.

    What is seldom needed is in `rig_row`, which the window puts beside its menus.
    """

    rig_chosen = Signal(str)
    pausable_changed = Signal()

    def __init__(self) -> None:
        super().__init__("Controls")
        self.setObjectName("controls")
        self.setMovable(False)
        self.toggleViewAction().setVisible(False)  # the laser's state cannot be hidden
        self.rig = _RigBox()
        self.rig.setFixedWidth(160)
        self.rig.setPlaceholderText("Choose a rig")
        self.rig.addItems([*built_in_rigs(), _OTHER_RIG])
        self.rig.textActivated.connect(self._choose)
        self.shown_rig = ""  # nothing, while the window is only used for files
        self.live = button("Live", "Runs without saving. (F5)")
        self.snap = button("Snap", "Shows one frame without saving, and turns the light off. (F6)")
        self.record = button("Record", "Runs the experiment into a new file. (F7)")
        self.pause = button("Pause", "The recording goes dark after this frame, and waits. (F8)")
        self.pause.setEnabled(False)
        self.stop = button("Stop, lasers off (Esc)", "Ends any run, and turns every laser off.")
        self.stop_guard = StopGuard(self, self.stop)
        for control in (self.live, self.snap, self.record, self.pause):
            control.setObjectName(control.text())
        self.stop.setObjectName("Stop")
        self.run_buttons = (self.live, self.snap, self.record, self.pause, self.stop)
        for control in self.run_buttons:  # or Space, meant to play a movie, could light the laser
            control.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.marker = with_tip(with_hint(QLineEdit(), "event"), "The text of the next marker.")
        self.marker.setFixedWidth(110)
        self.mark = button("Mark (F2)", "Saves the event with the number of the current frame.")
        self.marker.returnPressed.connect(self.mark.click)
        self.check = button(
            "Check rig", "Reconnects every device in the dark, and says what it finds."
        )
        self.files = button("Process a file…", "Look through a file, or run any job on it.")
        self.laser = LaserLamp()
        self.rig_row = QWidget()
        self._lay_out()

    def showEvent(self, event: QShowEvent) -> None:
        # Only now, since the guard would hear every event of the window's making, and slow it.
        if application := QApplication.instance():
            application.installEventFilter(self.stop_guard)
        super().showEvent(event)

    def _lay_out(self) -> None:
        """A window that is too narrow loses the right end, so what matters most comes first."""
        badge = plain_label("SIMULATED")
        style_badge(badge, WARNING_COLOUR, "black")
        spacer = QWidget()
        spacer.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        for widget in (self.laser, self.stop, self.live, self.snap, self.record, self.pause):
            self.addWidget(widget)
        self.simulated = self.addWidget(badge)  # the spacer gives way to it, so nothing moves
        self.simulated.setVisible(False)
        for other in (spacer, self.marker, self.mark):
            self.addWidget(other)
        layout = row(plain_label("Rig"), self.rig, self.check, self.files)
        layout.setContentsMargins(0, 1, 3, 0)
        self.rig_row.setLayout(layout)

    def show_mode(self, mode: Mode) -> None:
        self.live.setEnabled(mode is Mode.IDLE)
        for start in (self.snap, self.record):
            start.setEnabled(mode.may_start)
        self.mark.setEnabled(mode is Mode.RECORDING)
        self.rig.setEnabled(not mode.locks_settings)
        self.check.setEnabled(not mode.locks_settings and bool(self.shown_rig))

    def show_pause(self, is_paused: bool | None) -> None:
        """None while there is nothing to pause."""
        self.pause.setText("Resume" if is_paused else "Pause")
        if self.pause.isEnabled() != (is_paused is not None):
            self.pause.setEnabled(is_paused is not None)
            self.pausable_changed.emit()

    def offer_rig(self, rig: str) -> None:
        """Add it to the list, without opening it."""
        if self.rig.findText(rig) < 0:
            self.rig.insertItem(self.rig.count() - 1, rig)
            self.rig.view().setMinimumWidth(self.rig.view().sizeHintForColumn(0))

    def show_rig(self, rig: str) -> None:
        self.shown_rig = rig
        if rig:
            self.offer_rig(rig)
        self.rig.setCurrentIndex(self.rig.findText(rig))
        self.rig.setToolTip(plain_tip(rig))

    def ask_rig(self) -> None:
        self._choose(_OTHER_RIG)

    def _choose(self, rig: str) -> None:
        if rig == _OTHER_RIG:
            rig, _ = QFileDialog.getOpenFileName(self, "Open a rig file", "", "Rig files (*.toml)")
        if rig:
            self.rig_chosen.emit(rig)
        else:
            self.show_rig(self.shown_rig)
