"""A form made from a settings model, so a new setting needs no new widget."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtWidgets import QCheckBox, QDoubleSpinBox, QFormLayout, QGroupBox, QSpinBox

from acquisition.accessories import AccessorySettings

# By the ending of a setting's name: its unit, decimals and step. No step means one in proportion.
_UNITS = {
    "mw": ("mW", 3, None),
    "um": ("µm", 2, 0.2),
    "nm": ("nm", 1, 5.0),
    "us": ("µs", 3, 1.0),
    "ms": ("ms", 3, 0.05),
    "hz": ("Hz", 1, 5.0),
}

Editor = QCheckBox | QSpinBox | QDoubleSpinBox


class SettingsForm(QGroupBox):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__("Settings")
        self._form = QFormLayout(self)
        self.editors: dict[str, Editor] = {}

    def load(self, settings: BaseModel | None) -> None:
        while self._form.rowCount():
            self._form.removeRow(0)
        self.editors = {}
        if settings is not None:
            values = settings.model_dump(exclude_none=True)  # None is a device that the rig lacks
            fields = type(settings).model_fields
            for name in sorted(values, key=AccessorySettings.model_fields.__contains__):
                field = fields[name]
                self.editors[name] = editor = self._make_editor(name, field)
                editor.setToolTip(f"{field.description} ({name})")
                self._form.addRow(field.title or name, editor)
            self.show_values(values)

    def values(self) -> dict[str, Any]:
        return {
            name: editor.isChecked() if isinstance(editor, QCheckBox) else editor.value()
            for name, editor in self.editors.items()
        }

    def show_values(self, values: Mapping[str, Any]) -> None:
        for name, editor in self.editors.items():
            with QSignalBlocker(editor):
                if isinstance(editor, QCheckBox):
                    editor.setChecked(values[name])
                else:
                    editor.setValue(values[name])

    def _make_editor(self, name: str, field: FieldInfo) -> Editor:
        if field.annotation is bool:
            box = QCheckBox()
            box.toggled.connect(self.changed)
            return box
        spin = QSpinBox() if field.annotation in (int, int | None) else QDoubleSpinBox()
        if isinstance(spin, QDoubleSpinBox):
            unit, decimals, step = _UNITS[name.rpartition("_")[2]]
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
        spin.valueChanged.connect(self.changed)
        return spin
