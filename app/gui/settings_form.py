"""A form made from the fields of a settings model, so a new setting needs no new widget."""

from collections.abc import Mapping
from typing import Any

from pydantic.fields import FieldInfo
from PySide6.QtCore import QEvent, QObject, QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import QCheckBox, QDoubleSpinBox, QFormLayout, QLineEdit, QSpinBox, QWidget

from acquisition.validation import listed

# By the ending of a setting's name: its unit, decimals and step. No step means one in proportion.
UNITS = {
    "mw": ("mW", 3, None),
    "um": ("µm", 2, 0.2),
    "nm": ("nm", 1, 5.0),
    "s": ("s", 2, 1.0),
    "ms": ("ms", 3, 0.05),
    "us": ("µs", 3, 1.0),
    "ns": ("ns", 2, 0.1),
    "hz": ("Hz", 1, 5.0),
    "mhz": ("MHz", 2, 1.0),
    "deg": ("°", 2, 0.1),
    "px": ("pixels", 1, 0.5),
}
_PLAIN_NUMBER = ("×", 3, 0.01)

Editor = QCheckBox | QSpinBox | QDoubleSpinBox | QLineEdit


class SettingsForm(QWidget):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._form = QFormLayout(self)
        self._form.setContentsMargins(0, 0, 0, 0)
        self._form.setVerticalSpacing(3)
        self.editors: dict[str, Editor] = {}
        self._fields: Mapping[str, FieldInfo] = {}

    def load(self, fields: Mapping[str, FieldInfo], values: Mapping[str, Any]) -> None:
        while self._form.rowCount():
            self._form.removeRow(0)
        self._fields, self.editors = fields, {}
        for name, field in fields.items():
            self.editors[name] = editor = self._make_editor(name, field)
            editor.setToolTip(f"{field.description} ({name})")
            editor.setMinimumWidth(40)
            self._form.addRow(field.title or name, editor)
        self.show_values(values)

    def values(self) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for name, editor in self.editors.items():
            if isinstance(editor, QLineEdit):
                is_text = self._fields[name].annotation is str
                values[name] = editor.text() if is_text else listed(editor.text())
            else:
                values[name] = (
                    editor.isChecked() if isinstance(editor, QCheckBox) else editor.value()
                )
        return values

    def show_values(self, values: Mapping[str, Any]) -> None:
        for name in self.editors.keys() & values.keys():
            with QSignalBlocker(editor := self.editors[name]):
                value = values[name]
                if isinstance(editor, QLineEdit):
                    editor.setText(value if isinstance(value, str) else ", ".join(map(str, value)))
                elif isinstance(editor, QCheckBox):
                    editor.setChecked(value)
                else:
                    editor.setValue(value)

    def eventFilter(self, editor: QObject, event: QEvent) -> bool:
        """Scrolling the form past the laser power must not change it."""
        if (
            event.type() == QEvent.Type.Wheel
            and isinstance(editor, QWidget)
            and not editor.hasFocus()
        ):
            event.ignore()
            return True
        return False

    def _make_editor(self, name: str, field: FieldInfo) -> Editor:
        if field.annotation is bool:
            box = QCheckBox()
            box.toggled.connect(self.changed)
            return box
        if isinstance(field.default, str | tuple):
            line = QLineEdit()
            line.editingFinished.connect(self.changed)
            return line
        spin = QSpinBox() if field.annotation in (int, int | None) else QDoubleSpinBox()
        if isinstance(spin, QDoubleSpinBox):
            unit, decimals, step = UNITS.get(name.rpartition("_")[2], _PLAIN_NUMBER)
            spin.setSuffix(f" {unit}")
            spin.setDecimals(decimals)
            if step:
                spin.setSingleStep(step)
            else:
                spin.setStepType(QDoubleSpinBox.StepType.AdaptiveDecimalStepType)
        limits = {
            k: getattr(m, k) for m in field.metadata for k in ("ge", "gt", "le") if hasattr(m, k)
        }
        spin.setRange(limits.get("ge", limits.get("gt", 0)), limits["le"])
        spin.setKeyboardTracking(False)  # typing 100 must not pass through 1 and 10
        spin.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        spin.installEventFilter(self)
        spin.valueChanged.connect(self.changed)
        return spin
