"""The bar that is always in view: the rig, Live, Stop, Record and the laser's state."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QComboBox, QFileDialog, QPushButton, QSizePolicy, QToolBar, QWidget

from app.gui.widgets import WARNING_COLOUR, LaserLamp, plain_label, style_badge
from app.rigs.files import built_in_rigs

_OTHER_RIG = "Open a rig file…"


class ControlBar(QToolBar):
    rig_chosen = Signal(str)

    def __init__(self) -> None:
        super().__init__("Controls")
        self.setMovable(False)
        self.toggleViewAction().setVisible(False)  # the laser's state cannot be hidden
        self.rig = QComboBox()
        self.rig.setFixedWidth(190)
        self.rig.addItems([*built_in_rigs(), _OTHER_RIG])
        self.rig.textActivated.connect(self._choose)
        self.shown_rig = ""
        self.live, self.stop, self.record = map(QPushButton, ("Live", "Stop", "Record"))
        self.stop.setShortcut("Esc")
        self.stop.setToolTip("Ends the run and turns the laser off (Esc).")
        self.check = QPushButton("Check rig")
        self.check.setToolTip("Reconnects every device with the light off, and says what it finds.")
        self.files = QPushButton("Process a file…")
        self.files.setToolTip("Reconstruct, export or recover a file.")
        self.laser = LaserLamp()
        badge = plain_label("SIMULATED")
        style_badge(badge, WARNING_COLOUR, "black")
        spacer = QWidget()
        spacer.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)

        self.laser.setMinimumWidth(190)
        buttons = (self.live, self.stop, self.record)
        for widget in (self.laser, plain_label("  Rig "), self.rig, *buttons, spacer):
            self.addWidget(widget)
        self.simulated = self.addWidget(badge)
        self.addWidget(self.check)
        self.addWidget(self.files)

    def show_rig(self, rig: str) -> None:
        self.shown_rig = rig
        if self.rig.findText(rig) < 0:
            self.rig.insertItem(self.rig.count() - 1, rig)
        self.rig.setCurrentText(rig)

    def _choose(self, rig: str) -> None:
        if rig == _OTHER_RIG:
            rig = QFileDialog.getOpenFileName(self, "Open a rig file", "", "Rig files (*.toml)")[0]
        if rig:
            self.rig_chosen.emit(rig)
        else:
            self.show_rig(self.shown_rig)
