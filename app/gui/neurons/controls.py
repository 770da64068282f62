"""Beside the pictures: the buttons that decide, and what is known of the selected neuron."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import (
    QBoxLayout,
    QGridLayout,
    QMenu,
    QProgressBar,
    QSizePolicy,
    QToolButton,
    QWidget,
)

from app.gui.measuring.results import tool_button
from app.gui.neurons.keys import NeuronKeys
from app.gui.widgets import WARNING_COLOUR, column, heading, plain_label, row, scrolling

_WIDTH_LETTERS = 30


class Controls(QWidget):
    """Each button does as its entry in the menu does, and none takes the keyboard."""

    def __init__(self, keys: NeuronKeys) -> None:
        super().__init__()
        self.buttons: dict[QAction, QToolButton] = {}
        self.exports = QMenu(self)
        self.export = tool_button("Export", "Hand the accepted neurons on to other programs.")
        self.export.setMenu(self.exports)
        self.export.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        self.title = heading("")
        self.facts = plain_label(wrap=True)
        self.count = plain_label()
        self.progress = QProgressBar(format="Reading %p %")
        self.cancel = tool_button("Cancel", "Drop the drawn neuron.")
        self.reading = _box(row(self.progress, self.cancel))
        self.problem = plain_label(wrap=True)
        self.problem.setStyleSheet(f"color: {WARNING_COLOUR}")
        self.save_again = tool_button("Try again", "Save the decisions in the result.")
        self.save_copy = tool_button("Save a copy…", "Save the result under another name.")
        self.discard = tool_button(
            "Discard", "Drop the unsaved decisions, and read the file again."
        )
        self.unsaved = _box(
            column(row(self.save_again, self.save_copy), self.discard, self.problem)
        )
        self._lay_out(keys)

    def _lay_out(self, keys: NeuronKeys) -> None:
        buttons = [
            self._button(keys.previous, "Previous", "Select the previous neuron"),
            self._button(keys.next, "Next", "Select the next neuron"),
            self._button(keys.zoom, "Zoom", "Keep the picture close on the selected neuron"),
            self._button(keys.accept, "Accept", "Accept the selected neurons, and go on"),
            self._button(keys.reject, "Reject", "Reject the selected neurons, and go on"),
            self._button(keys.merge, "Merge", "Make one of those selected with Ctrl or Shift"),
            self._button(keys.undo, "Undo", "Take back the last decision"),
            self._button(keys.redo, "Redo", "Make it again"),
            self._button(keys.draw, "Draw", "Drag around a neuron that was missed"),
        ]
        grid = QGridLayout()
        grid.setSpacing(2)
        for place, button in enumerate(buttons):
            button.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
            grid.addWidget(button, *divmod(place, 3))
        for button in (
            *buttons,
            self.export,
            self.cancel,
            self.save_again,
            self.save_copy,
            self.discard,
        ):
            button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        text = column(self.unsaved, self.title, self.facts, None)
        text.setSpacing(2)
        area = scrolling(text)
        text.setContentsMargins(2, 0, 0, 0)
        area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        area.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        last_row = row(self.count, self.export)
        last_row.setStretchFactor(self.count, 1)
        layout = column(grid, self.reading, area, last_row)
        layout.setSpacing(3)
        layout.setStretchFactor(area, 1)
        self.setLayout(layout)
        self.setFixedWidth(self.fontMetrics().horizontalAdvance("x" * _WIDTH_LETTERS))

    def _button(self, action: QAction, text: str, tip: str) -> QToolButton:
        action.setIconText(text)
        action.setToolTip(f"{tip} ({action.shortcut().toString()}).")
        button = self.buttons[action] = tool_button(text, tip)
        button.setDefaultAction(action)
        return button


def _box(layout: QBoxLayout) -> QWidget:
    """It is hidden until it has something to say."""
    box = QWidget()
    box.setLayout(layout)
    box.hide()
    return box
