"""The lines below the images: the last message, and how the run is doing."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QMainWindow, QSizePolicy, QToolBar, QWidget

from app.gui.controller import Controller
from app.gui.widgets import MessageLabel, row, steady

_MESSAGE_LINES = 2


def add_status_bars(window: QMainWindow, message: MessageLabel, controller: Controller) -> None:
    """They span the window, and no text in them changes its size or that of the images."""
    bar = QToolBar("Messages", movable=False)
    bar.setObjectName("messages")
    bar.setStyleSheet("QToolBar { border: 0; border-top: 1px solid #4a4f57 }")
    message.setIndent(4)
    said = steady(message, lines=_MESSAGE_LINES)
    controller.time_line.setFixedHeight(said.height())
    layout = row(said, controller.time_line)
    layout.setStretchFactor(said, 2)
    layout.setStretchFactor(controller.time_line, 3)
    both = QWidget()
    both.setLayout(layout)
    both.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
    bar.addWidget(both)
    window.addToolBar(Qt.ToolBarArea.BottomToolBarArea, bar)

    shares = {controller.status: 4, controller.health.label: 6}
    for label, share in shares.items():
        label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        window.statusBar().addWidget(label, stretch=share)
    window.statusBar().addPermanentWidget(controller.device)
