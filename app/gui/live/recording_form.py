"""Where the next recording goes and how long it lasts."""

import itertools
from pathlib import Path

from PySide6.QtWidgets import QComboBox, QFileDialog, QFormLayout, QLineEdit, QWidget

from app.gui.number_editor import NumberEditor, NumberRules
from app.gui.widgets import check_box, heading, path_field, row, typed_path, with_tip
from app.jobs.job import IMAGE_ENDINGS

_NO_COUNT = "until Stop, or 1 a point"


class RecordingForm(QWidget):
    """The folder, name and length of the next recording."""

    def __init__(self) -> None:
        super().__init__()
        self.folder = path_field(str(Path.cwd()), self._browse)
        self.folder.setToolTip("For recordings and calibrations.")
        self.name = with_tip(
            QLineEdit("sample"), "A number is added, so nothing is ever overwritten."
        )
        self.frames = NumberEditor(
            NumberRules(
                "frames", "Frames", lowest=0, highest=10**9, integer=True, when_empty=_NO_COUNT
            )
        )
        self.frames.setToolTip("Scans or volumes at each point. An experiment takes at least one.")
        self.result = check_box("Save it", "The live reconstruction of every frame, beside it.")
        self.result.setObjectName("result")
        self.result_ending = with_tip(QComboBox(), "The result's format.")
        self.result_ending.addItems(IMAGE_ENDINGS[:3])
        form = QFormLayout(self)
        form.setContentsMargins(0, 0, 0, 0)
        form.setVerticalSpacing(3)
        form.addRow(heading("Recording"))
        form.addRow("Folder", self.folder)
        form.addRow("Name", self.name)
        form.addRow("Frames", self.frames)
        form.addRow("Result", row(self.result, self.result_ending))
        self._form = form

    def offer_result(self, is_possible: bool) -> None:
        """Plain cameras have no reconstruction to save."""
        self._form.setRowVisible(self._form.rowCount() - 1, is_possible)
        if not is_possible:
            self.result.setChecked(False)

    def frame_count(self) -> int | None:
        """At each point, or None to go on until Stop."""
        frames = self.frames.value()
        return int(frames) if frames else None

    def result_path(self, recording: Path) -> Path | None:
        if not self.result.isChecked():
            return None
        return recording.with_name(f"{recording.stem}_result{self.result_ending.currentText()}")

    def folder_path(self) -> Path:
        return typed_path(self.folder.text())

    def next_path(self, name: str = "", ending: str = ".h5") -> Path:
        stem = name or self.name.text().strip().removesuffix(".h5") or "recording"
        paths = (self.folder_path() / f"{stem}_{n:03}{ending}" for n in itertools.count(1))
        return next(path for path in paths if not path.exists())

    def _browse(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Record into", self.folder.text()):
            self.folder.setText(folder)
