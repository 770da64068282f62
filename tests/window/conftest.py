import os
from collections import deque
from functools import partial
from pathlib import Path

import pytest
from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QApplication, QWidget

from acquisition.accessories import Positions
from app.gui.application import apply_theme
from app.gui.controller import Mode
from app.gui.garbage import collecting_on_this_thread
from app.gui.live.setup import Setup
from app.gui.session import Unfinished
from app.gui.widgets import MessageLabel
from app.gui.window import MainWindow
from app.live import host, workers
from app.live.reports import Report
from app.rigs.files import load_rig
from tests import watched_host
from tests.watched_laser import WatchedLaser


@pytest.fixture(scope="session", autouse=True)
def theme(qapp):
    apply_theme(qapp)


@pytest.fixture(scope="session", autouse=True)
def garbage(qapp):
    with collecting_on_this_thread():
        yield


@pytest.fixture
def until(qtbot):
    return lambda condition: qtbot.waitUntil(lambda: bool(condition()), timeout=120_000)


@pytest.fixture
def click(qtbot):
    def press(button):
        assert button.isEnabled()
        qtbot.mouseClick(button, Qt.MouseButton.LeftButton)

    return press


@pytest.fixture
def laser(tmp_path_factory, monkeypatch):
    """The simulated lasers of every microscope process, as they would be seen from outside."""
    folder = tmp_path_factory.mktemp("laser")
    monkeypatch.setenv(watched_host.FOLDER_VARIABLE, str(folder))
    monkeypatch.setattr(host, "_serve", watched_host.serve)
    return WatchedLaser(folder)


@pytest.fixture
def pytorch_on_demand(monkeypatch):
    """A window loads PyTorch ahead, which takes seconds that most tests have no use for."""

    class Worker(workers.Worker):
        def __init__(self, mail, orders, *, load_pytorch):
            super().__init__(mail, orders, load_pytorch=False)

    monkeypatch.setattr(workers, "Worker", Worker)


def keep_with_content(seen, message):
    seen.append(message)
    if isinstance(message, Report):
        seen.append(message.result)
    elif isinstance(message, Unfinished):
        seen.append(message.content)


@pytest.fixture
def open_window(qapp, tmp_path, until):
    windows = []

    def make(rig, faults=None, **options):
        windows.append(window := MainWindow(rig, faults or {}, **options))
        seen = deque(maxlen=2000)
        window.controller.session.received.connect(partial(keep_with_content, seen))
        window.seen = lambda kind: [message for message in seen if isinstance(message, kind)]
        window.forget = seen.clear
        window.setup.recording.folder.setText(str(tmp_path))
        window.show()
        window.activateWindow()
        if rig:
            until(lambda: window.controller.mode is Mode.IDLE or window.message.text())
        return window

    yield make
    for window in windows:
        window.close_without_asking()
        window.controller.session.wait_closed()
        window.deleteLater()
    qapp.sendPostedEvents(None, QEvent.Type.DeferredDelete)


@pytest.fixture
def type_into(qtbot):
    def type_text(window, name, text):
        editor = window.findChild(QWidget, name)
        editor.selectAll()
        for letter in text:  # QTest has no key for letters such as µ
            press = QKeyEvent(QEvent.Type.KeyPress, 0, Qt.KeyboardModifier.NoModifier, letter)
            QApplication.sendEvent(editor, press)
        qtbot.keyClick(editor, Qt.Key.Key_Return)
        return editor

    return type_text


@pytest.fixture
def tick():
    def tick_colours(window, *names):
        for name in names:
            window.findChild(QWidget, "colours").boxes[name].click()

    return tick_colours


@pytest.fixture
def record(click, until):
    def run(window):
        click(window.controls.record)
        until(lambda: window.controller.mode is Mode.IDLE)
        return window.message.text()

    return run


@pytest.fixture
def run_job(click, until):
    def run(window, name, **options):
        jobs = window.review.jobs
        click(window.controls.files)
        jobs.choose(name)
        for option, text in options.items():
            editor = jobs.options.editors[option]
            editor.setProperty("currentText" if hasattr(editor, "addItem") else "text", text)
        click(jobs.start)
        until(lambda: not jobs.busy)
        return window.message.text()

    return run


@pytest.fixture
def shoot(qtbot):
    """Saves a view for people to look at, if PHOTONLOOM_SCREENSHOTS names a folder."""

    def save(window, name):
        assert window.minimumSizeHint().width() <= 1366 and window.minimumSizeHint().height() <= 700
        if folder := os.environ.get("PHOTONLOOM_SCREENSHOTS"):
            qtbot.wait(700)
            window.grab().save(str(Path(folder, f"{name}.png")))

    return save


@pytest.fixture
def make_setup(qtbot):
    def make(rig):
        made = Setup(MessageLabel())
        made.show_rig(load_rig(rig).rig, Positions(focus_um=0.0), has_focus=True)
        qtbot.addWidget(made.settings_page)
        qtbot.addWidget(made.experiment_page)
        return made

    return make
