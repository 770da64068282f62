"""The entries of the Neurons menu, with their shortcuts."""

from PySide6.QtCore import QObject, Qt
from PySide6.QtGui import QAction, QKeySequence


class NeuronKeys(QObject):
    """They work while the viewer has the keyboard, so a letter is still a letter in a form."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.all: list[QAction] = []
        self.previous = self._action("&Previous neuron", "P", repeats=True)
        self.next = self._action("&Next neuron", "N", repeats=True)
        self.accept = self._action("&Accept", "A")
        self.reject = self._action("&Reject", "R")
        self.merge = self._action("&Merge", "M")
        self.draw = self._action("&Draw", "D")
        self.undo = self._action("&Undo", "Ctrl+Z")
        self.redo = self._action("R&edo", "Ctrl+Y", "Ctrl+Shift+Z")
        self.outlines = self._action("Other &outlines", "O")
        self.zoom = self._action("&Zoom in on it", "Z")
        for action in (self.draw, self.zoom):
            action.setCheckable(True)

    def _action(self, text: str, *keys: str, repeats: bool = False) -> QAction:
        action = QAction(text, self, enabled=False)
        action.setShortcuts([QKeySequence(key) for key in keys])
        action.setShortcutContext(Qt.ShortcutContext.WidgetWithChildrenShortcut)
        action.setAutoRepeat(repeats)  # a held key must not reject neuron after neuron
        self.all.append(action)
        return action
