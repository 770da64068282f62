"""Starting Qt and the main window."""

import sys
from collections.abc import Sequence
from pathlib import Path

import pyqtgraph as pg
from PySide6.QtCore import QTimer
from PySide6.QtGui import QColor, QPalette
from PySide6.QtWidgets import QApplication, QMessageBox

from acquisition.errors import AcquisitionError
from app.endings.signals import stop_requests
from app.gui.garbage import collecting_on_this_thread, sparing_what_exists
from app.gui.memory import Memory, usual_store
from app.gui.window import MainWindow
from app.log import keeping_log, log, log_path


def apply_theme(application: QApplication) -> None:
    """Make the window dark, because the room is."""
    application.setStyle("Fusion")
    palette = QPalette(QColor("#33363b"), QColor("#24262a"))
    role = QPalette.ColorRole
    for part, colour in ((role.Base, "#18191c"), (role.Highlight, "#3d7ab8")):
        palette.setColor(part, QColor(colour))
    for part in (role.Text, role.WindowText, role.ButtonText):
        palette.setColor(part, QColor("#d5d7da"))
        palette.setColor(QPalette.ColorGroup.Disabled, part, QColor("#70747a"))
    palette.setColor(role.PlaceholderText, QColor("#6f7a8a"))
    palette.setColor(role.Link, QColor("#8fb4d9"))
    application.setPalette(palette)
    application.setStyleSheet(
        "QCheckBox::indicator:unchecked { border: 1px solid #70747a }"
        "QPushButton:checked:enabled { background: #3d7ab8; color: white }"
    )
    pg.setConfigOptions(imageAxisOrder="row-major", background="#111214", foreground="#d5d7da")


def report_unexpected_errors(window: MainWindow) -> None:
    def report(kind: type[BaseException], error: BaseException, _: object) -> None:
        log.error("unexpected error", exc_info=error)
        window.message.say(f"Unexpected {kind.__name__}: {error}. See {log_path()}", warn=True)

    sys.excepthook = report
    window.message.setToolTip(f"Every message is kept in {log_path()}")


def run_window(
    rig: str | None,
    faults: dict[str, int],
    *,
    live: bool,
    files: Sequence[Path] = (),
    as_one: bool = False,
) -> None:
    """With neither a rig nor files, it opens the last rig. With only files, it opens none."""
    application = QApplication(["Photonloom"])
    application.setApplicationName("Photonloom")
    apply_theme(application)
    with keeping_log(), stop_requests() as stop, collecting_on_this_thread(), sparing_what_exists():
        store = usual_store()
        if not (rig or files):
            rig = Memory(store).last_rig()
        window = MainWindow(rig, faults, live=live, memory=store)
        report_unexpected_errors(window)
        if files:
            window.begin_with(list(files), as_one=as_one)

        def close_if_signalled() -> None:
            if stop.requested:
                window.close_without_asking()

        watch = QTimer(interval=100)
        watch.timeout.connect(close_if_signalled)
        watch.start()
        window.show()
        application.exec()
        watch.stop()
        window.close_without_asking()
        problem = "; ".join(window.controller.session.wait_closed())
        if problem and not stop.requested:
            QMessageBox.critical(None, "Photonloom", f"Check the laser: {problem}.")
    if problem:
        raise AcquisitionError(problem)
