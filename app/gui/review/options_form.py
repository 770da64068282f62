"""A job's options as a form. What is left empty takes its default."""

from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QComboBox, QFileDialog, QFormLayout, QLineEdit, QWidget

from acquisition.validation import choices_of, flag
from app.gui.settings_form import UNITS
from app.gui.widgets import path_field, typed_path
from app.jobs.catalogue import Job


class OptionsForm(QWidget):
    changed = Signal()

    def __init__(self, job: Job | None) -> None:
        super().__init__()
        form = QFormLayout(self)
        form.setContentsMargins(0, 0, 0, 0)
        form.setVerticalSpacing(3)
        self.editors: dict[str, QCheckBox | QComboBox | QLineEdit] = {}
        self._paths = set()
        for name, field in job.fields.items() if job else ():
            editor: QCheckBox | QComboBox | QLineEdit
            if choices := choices_of(field):
                editor = QComboBox()
                editor.addItems([""] * (field.default is None) + list(choices))
                editor.currentIndexChanged.connect(self.changed)
            elif field.annotation is bool:
                editor = QCheckBox()
                editor.toggled.connect(self.changed)
            else:
                if field.annotation == Path | None or name == "rig":
                    self._paths.add(name)
                editor = (
                    path_field("", partial(self._browse, name))
                    if name in self._paths
                    else QLineEdit()
                )
                editor.setPlaceholderText(str(field.default or field.description))
                editor.editingFinished.connect(self.changed)
            editor.setToolTip(f"{field.description} ({flag(name)})")
            editor.setMinimumWidth(40)
            unit = UNITS.get(name.rpartition("_")[2])
            form.addRow(f"{field.title}, {unit[0]}" if unit else str(field.title), editor)
            self.editors[name] = editor

    def values(self) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for name, editor in self.editors.items():
            if isinstance(editor, QCheckBox):
                values[name] = editor.isChecked()
            elif text := (
                editor.currentText() if isinstance(editor, QComboBox) else editor.text()
            ).strip():
                values[name] = str(typed_path(text)) if name in self._paths else text
        return values

    def _browse(self, name: str) -> None:
        if path := QFileDialog.getOpenFileName(self, "Open")[0]:
            self.editors[name].setProperty("text", path)
            self.changed.emit()
