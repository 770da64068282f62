"""What a check of the rig found, row by row as it comes."""

from PySide6.QtWidgets import QDialog, QGridLayout, QVBoxLayout, QWidget

from app.gui.widgets import MessageLabel, plain_label
from app.jobs.check import Finding


class FindingsDialog(QDialog):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.resize(720, 320)
        self.rows: list[tuple[QWidget, MessageLabel]] = []
        self._grid = QGridLayout()
        self._grid.setColumnStretch(1, 1)
        layout = QVBoxLayout(self)
        layout.addLayout(self._grid)
        layout.addStretch()

    def begin(self, rig: str) -> None:
        for row in self.rows:
            for widget in row:
                widget.deleteLater()
        self.rows = []
        self.setWindowTitle(f"Check of {rig}")
        self.show()

    def add(self, finding: Finding) -> None:
        text = MessageLabel()
        text.say(finding.text, warn=not finding.good)
        self.rows.append((plain_label(f"{'✓' if finding.good else '✗'} {finding.part}"), text))
        for place, widget in enumerate(self.rows[-1]):
            self._grid.addWidget(widget, len(self.rows), place)
