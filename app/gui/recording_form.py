"""Where the next recording goes and how long it lasts."""

import itertools
from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QFormLayout, QGroupBox, QLineEdit, QSpinBox

from app.gui.widgets import path_field, typed_path


class RecordingForm(QGroupBox):
    def __init__(self) -> None:
        super().__init__("Recording")
        self.folder = path_field(str(Path.cwd()), self._browse)
        self.name = QLineEdit("sample")
        self.name.setToolTip("A number is added, so nothing is ever overwritten.")
        self.frames = QSpinBox(minimum=0, maximum=10**9)
        self.frames.setSpecialValueText("until Stop")
        self.frames.setToolTip("Scans or volumes to record.")
        form = QFormLayout(self)
        form.addRow("Folder", self.folder)
        form.addRow("Name", self.name)
        form.addRow("Frames", self.frames)

    def folder_path(self) -> Path:
        return typed_path(self.folder)

    def next_path(self) -> Path:
        folder = self.folder_path()
        stem = self.name.text().strip().removesuffix(".h5") or "recording"
        paths = (folder / f"{stem}_{number:03}.h5" for number in itertools.count(1))
        return next(path for path in paths if not path.exists())

    def _browse(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Record into", self.folder.text()):
            self.folder.setText(folder)
