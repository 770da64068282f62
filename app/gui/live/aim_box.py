"""The choice of which positions the editors move during a recording."""

from collections.abc import Sequence

from PySide6.QtCore import Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QComboBox

_SHORTEST_CHARACTERS = 10


class AimBox(QComboBox):
    """It is only there while several positions are being recorded."""

    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("aim")
        self.setToolTip("The focus and stage move every position by as much, or only this one.")
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        # A long name must not widen the dock.
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(_SHORTEST_CHARACTERS)
        self.hide()

    def show_positions(self, names: Sequence[str]) -> None:
        self.clear()
        self.addItems(["Move every position", *(f"Move only {name}" for name in names)])
        self.setVisible(len(names) > 1)

    def position(self) -> int | None:
        """None for all of them."""
        return self.currentIndex() - 1 if self.currentIndex() > 0 else None

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()
