"""Typing into a cell of the table of positions."""

from typing import Any

from PySide6.QtCore import QAbstractItemModel, QEvent, QObject, Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QLineEdit, QStyledItemDelegate, QStyleOptionViewItem, QWidget

from acquisition.errors import SettingsError
from acquisition.listed_positions import ListedPosition
from app.gui.live.positions.table import COLUMNS, NAME, TILES, Index, PositionTable
from app.gui.number_editor import NumberEditor, NumberRules
from app.gui.widgets import mark_refused
from app.viewing.slide.listing import typed_tiles

_LEAVING_KEYS = (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Tab, Qt.Key.Key_Backtab)
_LEAST_EDITOR_PX = 90


class CellEditing(QStyledItemDelegate):
    """Text that is refused stays open and marked, as in any other editor of the window."""

    refused = Signal(str)

    def __init__(self, table: PositionTable) -> None:
        super().__init__(table)
        self._table = table
        self._editor: QWidget | None = None
        self._refusal = ""

    @property
    def problem(self) -> str:
        """Of a name or of tiles. `Setup` asks a NumberEditor itself."""
        return "" if isinstance(self._editor, NumberEditor) else self._refusal

    def commit(self) -> None:
        """Take what is still being typed."""
        if self._editor:
            self.commitData.emit(self._editor)

    def createEditor(self, parent: QWidget, option: QStyleOptionViewItem, index: Index) -> QWidget:
        """It gets its value here and never again, so that nothing disturbs the typing."""
        column = COLUMNS[index.column()]
        value = index.data(Qt.ItemDataRole.EditRole)
        editor: QLineEdit | NumberEditor
        if column.key in (NAME, TILES):
            editor = QLineEdit(value)
        else:
            field = ListedPosition.model_fields[column.key]
            rules = NumberRules.of_field(column.key, column.heading, field, "as set")
            editor = NumberEditor(rules, value)
            editor.setButtonSymbols(NumberEditor.ButtonSymbols.NoButtons)
        editor.setObjectName(f"position_{column.key}")  # the plain name is the setting's editor
        editor.setParent(parent)
        editor.selectAll()
        self._editor = editor
        self._refusal = ""
        return editor

    def destroyEditor(self, editor: QWidget, index: Index) -> None:
        if editor is self._editor:
            self._editor = None
            self._refusal = ""
        if isinstance(editor, NumberEditor):  # or its refusal would stand until it is deleted
            editor.replace_value(None)
        super().destroyEditor(editor, index)

    def setEditorData(self, editor: QWidget, index: Index) -> None:
        pass

    def setModelData(self, editor: QWidget, model: QAbstractItemModel, index: Index) -> None:
        try:
            values = _values_in(editor, COLUMNS[index.column()].key)
            self._refusal = ""
            mark_refused(editor, False)
            position = self._table.positions[index.row()]
            if any(getattr(position, key) != value for key, value in values.items()):
                self._table.change([index.row()], values)
        except SettingsError as refusal:
            self._refusal = str(refusal)
            mark_refused(editor, True)
            self.refused.emit(self._refusal)

    def updateEditorGeometry(
        self, editor: QWidget, option: QStyleOptionViewItem, index: Index
    ) -> None:
        """A column is too narrow for a number with its unit."""
        super().updateEditorGeometry(editor, option, index)
        place = editor.geometry()
        place.setWidth(max(place.width(), _LEAST_EDITOR_PX))
        if table := editor.parentWidget():
            place.moveRight(min(place.right(), table.rect().right()))
        editor.setGeometry(place)

    def eventFilter(self, editor: QObject, event: QEvent) -> bool:
        is_leaving = event.type() == QEvent.Type.FocusOut
        if isinstance(event, QKeyEvent) and event.type() == QEvent.Type.KeyPress:
            is_leaving = event.key() in _LEAVING_KEYS
        if is_leaving and editor is self._editor and editor.isActiveWindow():
            self.commit()
            if self._refusal:
                return isinstance(event, QKeyEvent)
        return super().eventFilter(editor, event)


def _values_in(editor: QWidget, key: str) -> dict[str, Any]:
    if isinstance(editor, NumberEditor):
        value = editor.usable_value()
        if editor.problem:
            raise SettingsError(editor.problem)
        return {key: value}
    assert isinstance(editor, QLineEdit)
    return typed_tiles(editor.text()) if key == TILES else {key: editor.text().strip()}
