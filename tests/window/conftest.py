import os
from pathlib import Path

import pytest
from PySide6.QtCore import Qt

from app.gui.application import apply_theme
from app.gui.desk import Mode
from app.gui.window import MainWindow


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
def open_window(qtbot, qapp, tmp_path, until):
    apply_theme(qapp)

    def make(rig, faults=None, **options):
        window = MainWindow(rig, faults or {}, **options)
        qtbot.addWidget(window)
        seen = []
        window.desk.session.received.connect(seen.append)
        window.seen = lambda kind: [message for message in seen if isinstance(message, kind)]
        window.forget = seen.clear
        window.setup.recording.folder.setText(str(tmp_path))
        window.show()
        until(lambda: window.desk.mode is Mode.IDLE or window.message.text())
        return window

    return make


@pytest.fixture
def record(click, until):
    def run(window):
        click(window.controls.record)
        until(lambda: window.desk.mode is Mode.IDLE)
        return window.message.text()

    return run


@pytest.fixture
def run_job(click, until):
    def run(window, name, **options):
        jobs = window.review.jobs
        click(window.controls.files)
        jobs.job.setCurrentText(name)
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
