"""Continuing a recording that ended early: which one, what is left of it, and whether to."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtWidgets import QFileDialog, QMessageBox, QWidget

from acquisition.continuing import Continuation
from acquisition.errors import AcquisitionError
from app.errors import describe
from app.gui.background import Background
from app.gui.controller import Controller
from app.gui.live.moves import MOVABLE
from app.gui.live.setup import Setup
from app.gui.settings_form import text_of
from app.gui.widgets import MessageLabel
from app.live import messages
from app.live.continuing import what_is_left
from app.rigs.files import RigFile

_TITLE = "Continue a recording"


class Continuer(QObject):
    """Nothing moves or lights until its question has been answered."""

    started = Signal()

    def __init__(
        self, window: QWidget, controller: Controller, setup: Setup, message: MessageLabel
    ) -> None:
        super().__init__(window)
        self._window = window
        self._controller = controller
        self._setup = setup
        self._message = message
        self._file: RigFile | None = None
        self._offered: Continuation | None = None
        self._reading = Background(self)
        self._reading.failed.connect(self._refuse)
        self.question = QMessageBox(QMessageBox.Icon.Question, _TITLE, "", parent=window)
        self.question.setTextFormat(Qt.TextFormat.PlainText)
        self.question.setModal(False)
        self.go_on = self.question.addButton("Record the rest", QMessageBox.ButtonRole.AcceptRole)
        self.question.setDefaultButton(self.question.addButton(QMessageBox.StandardButton.Cancel))
        self.go_on.clicked.connect(self._record)
        controller.rig_changed.connect(self._follow_rig)
        controller.session.received.connect(self._receive)

    def ask(self) -> None:
        folder = self._setup.recording.folder.text()
        name, _ = QFileDialog.getOpenFileName(self._window, _TITLE, folder, "Recordings (*.h5)")
        if name:
            self.offer(Path(name))

    def offer(self, earlier: Path) -> None:
        if file := self._file:
            self._message.say(f"Reading {earlier.name}…")
            self._reading.run(partial(what_is_left, earlier, file), partial(self._show, file))

    def _follow_rig(self, file: RigFile | None) -> None:
        self._file = file
        self._offered = None
        self.question.hide()

    def _show(self, file: RigFile, left: Continuation) -> None:
        if file is not self._file:
            self._refuse("the rig was changed meanwhile")
            return
        try:
            settings = file.rig.settings_with(left.settings)
            path = self._path_for(left)
        except (AcquisitionError, OSError, ValueError) as error:
            self._refuse(describe(error))
            return
        self._offered = left
        self._message.say("")
        powers_mw = settings.colour_mw or (settings.laser_mw,)
        power = f", at {text_of(powers_mw)} mW" if file.rig.lasers else ""
        self.question.setText(
            f"{left.describe()}\n\nThe rest goes into {path}{power}. Its settings replace those in "
            "the window, and the focus and stage go back to its places, so the same sample must "
            "still lie there."
        )
        self.question.show()

    def _record(self) -> None:
        left, self._offered = self._offered, None
        if not (left and self._file and self._controller.mode.may_start):
            self._refuse("the microscope is busy")
            return
        path = self._path_for(left)
        self._controller.start_recording(
            messages.Start(left.settings, path, left.frames, is_steerable=True, continuation=left)
        )

    def _receive(self, message: object) -> None:
        """The forms change only once it has started, since a live view goes on if it is refused."""
        if not isinstance(message, messages.Started):
            return
        if self._file and (left := message.command.continuation):
            settings = self._file.rig.settings_with(left.settings)
            self._setup.moves.forget()
            self._setup.change(settings.model_dump(exclude=set(MOVABLE)))
            self._setup.recording.frames.replace_value(left.frames)
            if not self._message.text():  # a warning matters more
                self._message.say(left.describe())
            self.started.emit()

    def _path_for(self, left: Continuation) -> Path:
        """In the folder for recordings, since the earlier one's disk may be full."""
        return self._setup.recording.next_path(f"{Path(left.earlier.file).stem}_rest")

    def _refuse(self, reason: str) -> None:
        self._message.say(f"Not continued: {reason}", warn=True)
