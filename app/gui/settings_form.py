"""A form made from the fields of a model, so that a new setting or option needs no new widget."""

from collections.abc import Iterator, Mapping
from enum import Enum
from functools import partial
from inspect import isclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QCheckBox, QComboBox, QFileDialog, QFormLayout, QLineEdit, QWidget

from acquisition.accessories import Positions
from acquisition.quantities import number_text, unit_of
from acquisition.signals.typed import TypedTable
from acquisition.validation import OneOf, is_list, listed, number_kind
from app.gui.number_editor import NumberEditor, NumberRules
from app.gui.tick_editor import TickEditor
from app.gui.widgets import path_field, typed_path, with_hint


class ChoiceEditor(QComboBox):
    """A list of the values that a field allows. It shows None as an empty line."""

    def __init__(self, choices: list[Any]) -> None:
        super().__init__()
        self._choices = choices
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)  # the wheel must not take the focus
        self.addItems([text_of(choice) for choice in choices])

    def value(self) -> Any:
        return self._choices[self.currentIndex()]

    def show_value(self, value: Any) -> None:
        if value in self._choices:
            self.setCurrentIndex(self._choices.index(value))

    def wheelEvent(self, event: QWheelEvent) -> None:
        """Scrolling the form past it must not change it."""
        if self.hasFocus():
            super().wheelEvent(event)
        else:
            event.ignore()


Editor = QCheckBox | ChoiceEditor | NumberEditor | TickEditor | QLineEdit


class SettingsForm(QWidget):
    """An editor for each field. Its `objectName` is the field's name, after the form's prefix."""

    edited = Signal(str)  # the name of a field that was given a value
    refused = Signal(str)  # why a number was not taken

    def __init__(self, prefix: str = "") -> None:
        super().__init__()
        self._prefix = prefix
        self._form = QFormLayout(self)
        self._form.setContentsMargins(0, 0, 0, 0)
        self._form.setVerticalSpacing(3)
        self.editors: dict[str, Editor] = {}
        self._fields: Mapping[str, FieldInfo] = {}

    def load(self, fields: Mapping[str, FieldInfo], values: Mapping[str, Any]) -> None:
        """Fields that are tables get no editor."""
        for editor in self.editors.values():
            editor.blockSignals(True)  # what was half typed in it belongs to the old form
        self._fields = {name: field for name, field in fields.items() if not _is_table(field)}
        self.editors = {}
        while self._form.rowCount():
            self._form.removeRow(0)
        for name, field in self._fields.items():
            editor = self._make_editor(name, field)
            editor.setObjectName(self.typed_name(name))
            editor.setToolTip(f"{field.description or ''} ({self.typed_name(name)})".strip())
            editor.setMinimumWidth(40)
            self._form.addRow(self.label(name, field), self.beside_label(name, editor))
            self.editors[name] = editor
        self.show_values(values)

    def typed_name(self, name: str) -> str:
        """The field's name as the command line takes it."""
        return self._prefix + name

    def label(self, name: str, field: FieldInfo) -> str:
        return title_of(name, field)

    def beside_label(self, name: str, editor: Editor) -> QWidget:
        """The editor, or something that holds it."""
        return editor

    def when_empty(self, name: str, field: FieldInfo) -> str:
        """What an empty editor means. If this is nothing, a number must be given."""
        # A position's editor follows its device, so it is never empty.
        if _is_optional(field) and name not in Positions.model_fields:
            return "not set"
        return ""

    def is_path(self, name: str, field: FieldInfo) -> bool:
        return Path in _parts(field.annotation) and not is_list(field)

    def values(self) -> dict[str, Any]:
        """A list of decimals or of tables is left as text, for the model to read."""
        values: dict[str, Any] = {}
        for name, editor in self.editors.items():
            if isinstance(editor, NumberEditor | ChoiceEditor | TickEditor):
                values[name] = editor.value()
            elif isinstance(editor, QCheckBox):
                values[name] = editor.isChecked()
            else:
                values[name] = self.value_of_text(name, editor.text())
        return values

    def show_values(self, values: Mapping[str, Any], *, keep_typing: bool = False) -> None:
        """With `keep_typing`, what is being typed is not disturbed."""
        for name in self.editors.keys() & values.keys():
            editor = self.editors[name]
            value = values[name]
            with QSignalBlocker(editor):
                if isinstance(editor, NumberEditor) and not keep_typing:
                    editor.replace_value(value)
                elif isinstance(editor, NumberEditor | ChoiceEditor | TickEditor):
                    editor.show_value(value)
                elif isinstance(editor, QCheckBox):
                    editor.setChecked(bool(value))
                elif not (keep_typing and editor.isModified()):
                    editor.setText(_as_typed(self._fields[name], value))

    def value_of_text(self, name: str, text: str) -> Any:
        field = self._fields[name]
        if self.when_empty(name, field) and not text.strip():
            return None
        if self.is_path(name, field):
            return str(typed_path(text))
        if _kind_of_tables(field):
            return text
        if is_list(field) and number_kind(field.annotation) is not float:
            return listed(text)
        return text

    def _make_editor(self, name: str, field: FieldInfo) -> Editor:
        if field.annotation is bool:
            box = QCheckBox()
            box.toggled.connect(lambda: self.edited.emit(name))
            return box
        if choices := _choices(field):
            combo = ChoiceEditor(choices)
            combo.currentIndexChanged.connect(lambda: self.edited.emit(name))
            return combo
        when_empty = self.when_empty(name, field)
        if _is_number(field):
            rules = NumberRules.of_field(name, title_of(name, field), field, when_empty)
            number = NumberEditor(rules)
            number.edited.connect(partial(self.edited.emit, name))
            number.refused.connect(self.refused)
            return number
        line = QLineEdit()
        if self.is_path(name, field):
            line = path_field("", partial(self._browse, name))
        with_hint(line, when_empty)
        line.editingFinished.connect(partial(self._finish_line, name))
        return line

    def _browse(self, name: str) -> None:
        path, _ = QFileDialog.getOpenFileName(self, "Open")
        if path and name in self.editors:  # the form may have changed meanwhile
            self.show_values({name: path})
            self.edited.emit(name)

    def _finish_line(self, name: str) -> None:
        self.editors[name].setProperty("modified", False)
        self.edited.emit(name)


def title_of(name: str, field: FieldInfo) -> str:
    """The field's own, or else its name as words, less the unit that its editor shows."""
    if field.title:
        return field.title
    if unit_of(name) and _is_number(field):
        name, _, _ = name.rpartition("_")
    return name.replace("_", " ").capitalize()


def defaults_of(fields: Mapping[str, FieldInfo]) -> dict[str, Any]:
    return {
        name: field.get_default(call_default_factory=True)
        for name, field in fields.items()
        if not field.is_required()
    }


def _parts(annotation: Any) -> Iterator[Any]:
    """The alternatives of a union, and the rules that they are annotated with."""
    if get_origin(annotation) in (Annotated, Union, UnionType):
        for part in get_args(annotation):
            yield from _parts(part)
    else:
        yield annotation


def _is_optional(field: FieldInfo) -> bool:
    return NoneType in _parts(field.annotation)


def _is_number(field: FieldInfo) -> bool:
    is_several = any(get_origin(part) in (tuple, list) for part in _parts(field.annotation))
    return number_kind(field.annotation) is not None and not is_several


def _is_table(field: FieldInfo) -> bool:
    classes = [get_origin(part) or part for part in _parts(field.annotation)]
    return any(isclass(each) and issubclass(each, Mapping | BaseModel) for each in classes)


def _kind_of_tables(field: FieldInfo) -> type[TypedTable] | None:
    """Their model, if the field is a list of tables that is typed on one line."""
    models = (each for each in get_args(field.annotation) if isclass(each))
    return next((model for model in models if issubclass(model, TypedTable)), None)


def _as_typed(field: FieldInfo, value: Any) -> str:
    model = _kind_of_tables(field)
    if model and not isinstance(value, str):
        return "; ".join(str(model.model_validate(table)) for table in value)
    return text_of(value)


def _choices(field: FieldInfo) -> list[Any]:
    """All that the field allows, if that can be listed."""
    parts = [*field.metadata, *_parts(field.annotation)]
    choices: list[Any] = []
    for part in parts:
        if isinstance(part, OneOf):
            choices += part.choices
        elif get_origin(part) is Literal and number_kind(field.annotation) is None:
            choices += get_args(part)
        elif isclass(part) and issubclass(part, Enum):
            choices += part
        elif part is bool:
            choices += [True, False]
    is_open = any(part is int or part is float for part in parts)  # such as a number or "auto"
    if is_open or not choices:
        return []
    if _is_optional(field):
        return [None, *choices]
    return choices


def text_of(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Enum):
        return str(value.value)
    if not isinstance(value, list | tuple):
        return str(value)
    if any(isinstance(item, float) for item in value):
        return "; ".join(map(number_text, value))
    return ", ".join(map(str, value))
