"""The listed positions as the rows of a table."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt, Signal
from PySide6.QtGui import QPalette

from acquisition.listed_positions import ListedPosition
from acquisition.quantities import number_text
from app.gui.widgets import plain_tip
from app.viewing.slide.listing import changed, tiles_text

Index = QModelIndex | QPersistentModelIndex
_Role = Qt.ItemDataRole
_NO_PARENT = QModelIndex()
_NOT_GIVEN = "-"
_DIGITS = 5


class Column(NamedTuple):
    """`key` is a field of a ListedPosition, or TILES for both of its counts."""

    key: str
    heading: str
    tip: str


NAME, TILES = "name", "tiles"
COLUMNS = (
    Column(NAME, "Name", "It names the position's series. Double-click a cell to change it."),
    Column("stage_x_um", "x", "The stage's x in µm. If empty, as under Settings."),
    Column("stage_y_um", "y", "The stage's y in µm. If empty, as under Settings."),
    Column("focus_um", "Focus", "In µm. If empty, as under Settings."),
    Column(TILES, "Tiles", "Across and down, such as 3 x 2. If empty, as under Tiles."),
)


class PositionTable(QAbstractTableModel):
    """Holds the setting `positions`. It makes a row's text only when that is in view."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.positions: tuple[ListedPosition, ...] = ()

    def replace_all(self, positions: Iterable[ListedPosition]) -> None:
        self.beginResetModel()
        self.positions = tuple(positions)
        self.endResetModel()
        self.changed.emit()

    def change(self, rows: Sequence[int], values: dict[str, Any]) -> None:
        """Raises a SettingsError, and changes nothing, if a position cannot have those values."""
        positions = list(self.positions)
        for row in rows:
            positions[row] = changed(positions[row], values)
        self.positions = tuple(positions)
        self.dataChanged.emit(self.index(min(rows), 0), self.index(max(rows), len(COLUMNS) - 1))
        self.changed.emit()

    def rowCount(self, parent: Index = _NO_PARENT) -> int:
        return 0 if parent.isValid() else len(self.positions)

    def columnCount(self, parent: Index = _NO_PARENT) -> int:
        return 0 if parent.isValid() else len(COLUMNS)

    def flags(self, index: Index) -> Qt.ItemFlag:
        return super().flags(index) | Qt.ItemFlag.ItemIsEditable

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        if orientation is Qt.Orientation.Horizontal and role == _Role.DisplayRole:
            return COLUMNS[section].heading
        if orientation is Qt.Orientation.Horizontal and role == _Role.ToolTipRole:
            return COLUMNS[section].tip
        return None

    def data(self, index: Index, role: int = 0) -> Any:
        if role == _Role.EditRole:
            return self._value(index)
        if role == _Role.DisplayRole:
            return _brief(self._value(index))
        if role == _Role.ToolTipRole:  # with every digit, and all of a name
            return plain_tip(self._text(index))
        if role == _Role.ForegroundRole and not self._text(index):
            return QPalette().placeholderText()
        return None

    def _value(self, index: Index) -> str | float | None:
        position = self.positions[index.row()]
        key = COLUMNS[index.column()].key
        return tiles_text(position) if key == TILES else getattr(position, key)

    def _text(self, index: Index) -> str:
        value = self._value(index)
        if value is None or isinstance(value, str):
            return value or ""
        return number_text(value)


def _brief(value: str | float | None) -> str:
    """A number is rounded to fit its column."""
    if value is None or isinstance(value, str):
        return value or _NOT_GIVEN
    decimals = _DIGITS - len(f"{abs(value):.0f}")
    return number_text(round(value, max(decimals, 0)))
