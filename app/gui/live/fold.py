"""The heading of a group of settings that is seldom needed."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QPushButton

from app.gui.widgets import HEADING_LOOK


class Fold(QPushButton):
    """Checked while its group is open. A closed one says so if its settings are in use."""

    def __init__(self, title: str) -> None:
        super().__init__()
        self._title = title
        self.is_in_use = False
        self.setCheckable(True)
        self.setObjectName(title)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setStyleSheet(
            f"QPushButton, QPushButton:checked:enabled {{ {HEADING_LOOK}; "
            "background: none; border: none; text-align: left }"
            "QPushButton:focus { text-decoration: underline }"
        )
        self.toggled.connect(self._show_title)
        self._show_title()

    def set_in_use(self, is_in_use: bool) -> None:
        """It opens as its settings come into use, so that none acts unseen."""
        if is_in_use and not self.is_in_use:
            self.setChecked(True)
        self.is_in_use = is_in_use
        self._show_title()

    def _show_title(self) -> None:
        if self.isChecked():
            self.setText(f"{self._title} ▾")
        elif self.is_in_use:
            self.setText(f"{self._title} (in use) ▸")
        else:
            self.setText(f"{self._title} ▸")
