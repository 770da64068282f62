"""The options of `reconstruct` as a form. What is left empty comes from the file."""

from typing import Any

from PySide6.QtWidgets import QCheckBox, QComboBox, QFormLayout, QLineEdit, QScrollArea, QWidget

from app.jobs.options import CHOICES, Options, flag


class OptionsForm(QScrollArea):
    def __init__(self) -> None:
        super().__init__(widgetResizable=True)
        self.setWidget(content := QWidget())
        form = QFormLayout(content)
        self.editors: dict[str, QCheckBox | QComboBox | QLineEdit] = {}
        for name, field in Options.model_fields.items():
            editor: QCheckBox | QComboBox | QLineEdit
            if name in CHOICES:
                editor = QComboBox()
                editor.addItems([""] * (field.default is None) + list(CHOICES[name]))
            elif field.annotation is bool:
                editor = QCheckBox(field.description or "")
            else:
                editor = QLineEdit(
                    placeholderText=str(field.default or field.description or "From the file.")
                )
            editor.setToolTip(f"{field.description or ''} ({flag(name)})".strip())
            form.addRow(field.title or name, editor)
            self.editors[name] = editor

    def values(self) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for name, editor in self.editors.items():
            if isinstance(editor, QCheckBox):
                values[name] = editor.isChecked()
            else:
                text = editor.currentText() if isinstance(editor, QComboBox) else editor.text()
                values[name] = text.strip().strip('"') or None
        return values
