"""Starting Qt and the main window."""

import logging
import sys
from logging.handlers import RotatingFileHandler
from pathlib import Path

import pyqtgraph as pg
from PySide6.QtCore import QSettings, QStandardPaths, QTimer
from PySide6.QtGui import QColor, QPalette
from PySide6.QtWidgets import QApplication

from app.errors import describe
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
    application.setStyleSheet("QCheckBox::indicator:unchecked { border: 1px solid #70747a }")
    pg.setConfigOptions(imageAxisOrder="row-major", background="#111214", foreground="#d5d7da")


def keep_log(window: MainWindow, path: Path) -> None:
    """Of every message shown, and of any error that the window did not expect."""

    def report(kind: type[BaseException], error: BaseException, _: object) -> None:
        log.error("unexpected error", exc_info=error)
        window.message.say(f"Unexpected {kind.__name__}: {error}. See {path}", warn=True)

    log, sys.excepthook = logging.getLogger("photonloom"), report
    log.setLevel(logging.INFO)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = RotatingFileHandler(path, "a", 2_000_000, 1, "utf-8", errors="backslashreplace")
    except OSError as error:
        window.message.say(f"There will be no log: {describe(error)}", warn=True)
        return
    file.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    log.addHandler(file)
    window.message.setToolTip(f"Every message is kept in {path}")


def run_window(rig: str, faults: dict[str, int], *, live: bool) -> None:
    application = QApplication(["Photonloom"])
    application.setApplicationName("Photonloom")
    apply_theme(application)
    with stop_requests() as stop:
        home = Path(
            QStandardPaths.writableLocation(QStandardPaths.StandardLocation.AppDataLocation)
        )
        memory = QSettings(str(home / "window.ini"), QSettings.Format.IniFormat)
        window = MainWindow(rig, faults, live=live, memory=memory)
        keep_log(window, home / "photonloom.log")
        watch = QTimer(interval=100)
        watch.timeout.connect(lambda: stop.requested and window.close())
        watch.start()
        window.show()
        application.exec()
