"""Choosing one of a file's positions by its name."""

from collections.abc import Sequence

from PySide6.QtCore import QStringListModel, Qt, Signal
from PySide6.QtWidgets import QComboBox, QCompleter, QListView

_SHOWN_LETTERS = 22


class PositionBox(QComboBox):
    """Lists them all. Typing any part of a name narrows the list, and Enter takes the first."""

    chosen = Signal(int)

    def __init__(self) -> None:
        super().__init__(editable=True, insertPolicy=QComboBox.InsertPolicy.NoInsert)
        self.setObjectName("position_name")
        self.setAccessibleName("Position by name")
        self.setToolTip("Choose a position, or type any part of its name.")
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        # Neither the box nor its list is to measure each of 10,000 names.
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(_SHOWN_LETTERS)
        self.setView(QListView(uniformItemSizes=True))
        self._names: Sequence[str] = ()
        self._model = QStringListModel(self)
        self.setModel(self._model)
        completer = QCompleter(self._model, self)
        completer.setCaseSensitivity(Qt.CaseSensitivity.CaseInsensitive)
        completer.setFilterMode(Qt.MatchFlag.MatchContains)
        self.setCompleter(completer)
        self.activated.connect(self._choose)
        editor = self.lineEdit()
        assert editor
        self._editor = editor
        editor.returnPressed.connect(self._choose_typed)
        self.hide()

    def show_names(self, names: Sequence[str], number: int) -> None:
        """It is hidden unless there are names to choose from."""
        if names != self._names:
            self._names = names
            self._model.setStringList([name or f"Position {at}" for at, name in enumerate(names)])
        self.setVisible(len(names) > 1 and any(names))
        self._show(number)

    def _show(self, number: int) -> None:
        self.setCurrentIndex(number)
        self.setEditText(self.itemText(number))
        self._editor.setCursorPosition(0)

    def _choose(self, number: int) -> None:
        self._show(number)
        self._editor.selectAll()  # so that typing begins another search
        self.chosen.emit(number)

    def _choose_typed(self) -> None:
        """The box itself takes a whole name. This takes the first that has the text in it."""
        typed = self.currentText()
        if self.findText(typed, Qt.MatchFlag.MatchFixedString) >= 0:
            return
        number = self.findText(typed.strip(), Qt.MatchFlag.MatchContains)
        if number >= 0 and typed.strip():
            self._choose(number)
        else:
            self._show(self.currentIndex())
