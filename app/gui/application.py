"""Starting Qt and the main window."""

import pyqtgraph as pg
from PySide6.QtCore import QTimer
from PySide6.QtGui import QColor, QPalette
from PySide6.QtWidgets import QApplication

from app.gui.window import MainWindow
from app.signals import stop_requests


def apply_theme(application: QApplication) -> None:
    """Dark, because the room is."""
    application.setStyle("Fusion")
    palette = QPalette(QColor("#33363b"), QColor("#24262a"))
    role = QPalette.ColorRole
    for part, colour in ((role.Base, "#18191c"), (role.Highlight, "#3d7ab8")):
        palette.setColor(part, QColor(colour))
    for part in (role.Text, role.WindowText, role.ButtonText):
        palette.setColor(part, QColor("#d5d7da"))
        palette.setColor(QPalette.ColorGroup.Disabled, part, QColor("#70747a"))
    palette.setColor(role.PlaceholderText, QColor("#8a8e94"))
    application.setPalette(palette)
    pg.setConfigOptions(imageAxisOrder="row-major", background="#111214", foreground="#d5d7da")


def run_window(rig: str, faults: dict[str, int], *, live: bool) -> None:
    application = QApplication(["Photonloom"])
    apply_theme(application)
    with stop_requests() as stop:
        window = MainWindow(rig, faults, live=live)
        watch = QTimer(interval=100)
        watch.timeout.connect(lambda: stop.requested and window.close())
        watch.start()
        window.show()
        application.exec()
