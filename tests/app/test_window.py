"""The real window over its real child processes."""

import subprocess
import sys

import numpy as np
import psutil
import pytest
from PySide6.QtCore import Qt

import photonloom
from app.gui.application import apply_theme
from app.gui.window import MainWindow, Mode
from app.live.mailbox import Mailbox
from app.live.pictures import ScanPicture, VolumePicture
from app.rigs.files import rig_text
from tests.support import ENVIRONMENT, SMALL_SCAN, wait_for


@pytest.fixture
def until(qtbot):
    return lambda condition: qtbot.waitUntil(lambda: bool(condition()), timeout=90_000)


@pytest.fixture
def click(qtbot):
    return lambda button: qtbot.mouseClick(button, Qt.MouseButton.LeftButton)


@pytest.fixture
def open_window(qtbot, qapp, tmp_path, until):
    apply_theme(qapp)

    def make(rig, faults=None):
        window = MainWindow(rig, faults or {})
        qtbot.addWidget(window)
        window.seen = []
        window.session.received.connect(window.seen.append)
        window.recording.folder.setText(str(tmp_path))
        window.show()
        until(lambda: window.mode is Mode.IDLE)
        return window

    return make


def pictures(window, kind):
    return [message for message in window.seen if isinstance(message, kind)]


def test_from_live_ism_to_a_reconstructed_transim_recording(open_window, until, click, tmp_path):
    window = open_window("sim-ism")
    controls = window.controls
    assert (controls.laser.text(), controls.simulated.isVisible()) == ("Laser off", True)

    click(controls.live)
    until(lambda: pictures(window, ScanPicture) and "Computing on" in window.device.text())
    assert controls.laser.text().startswith("LASER ON")
    assert "Detector turned 3" in window.ism.calibration.text()
    raw, sectioned = window.ism.raw.item.image, window.ism.sectioned.item.image
    assert np.median(sectioned) / sectioned.max() < np.median(raw) / raw.max() / 3
    assert window.ism.fingerprint.item.image.argmax() == 12

    click(window.ism.save)
    assert "is built in" in window.message.text()
    for index in (1, 2, 3, 4, 5):
        window.ism.method.setCurrentIndex(index)
        until(lambda: window.ism.sectioned.title.text.startswith(window.ism.method.currentText()))

    controls.rig.textActivated.emit("sim-transim")
    until(lambda: window.mode is Mode.IDLE and window.views.currentWidget() is window.transim)
    assert controls.laser.text() == "Laser off"
    window.recording.frames.setValue(20)
    click(controls.record)
    until(lambda: window.mode is Mode.IDLE and pictures(window, VolumePicture))
    assert window.message.text().endswith("sample_001.h5: complete")
    assert [p.title.text for p in window.transim.planes][::5] == [
        "Plane 0: 0 µm",
        "Plane 5: 100 µm",
    ]

    click(controls.files)
    click(window.files.start_button)
    until(lambda: window.files.picture.item.image is not None)
    assert photonloom.info(tmp_path / "sample_001_reconstructed.ome.tif")["frames"] == 20


def test_live_follows_changes_and_survives_a_refused_one(open_window, until, click):
    window = open_window("sim-transim")
    editors = window.settings.editors
    click(window.controls.live)
    for rows in range(200, 400, 4):
        editors["rows"].setValue(rows)
    until(lambda: any(p.planes.shape[1] == 198 for p in pictures(window, VolumePicture)))
    assert "396 rows, exposure 0.2548 ms" in window.accepted.text()
    editors["rate_hz"].setValue(900)
    until(lambda: editors["rate_hz"].value() == 50)
    assert "highest possible rate" in window.message.text()
    assert window.mode is Mode.LIVE
    editors["laser_mw"].setValue(0)
    until(lambda: window.transim.planes[0].item.image.max() < 150)
    assert window.controls.laser.text() == "Laser off"


def test_failures_show_as_plain_text_and_the_window_goes_on(open_window, until, click, tmp_path):
    window = open_window("sim-transim", {"camera-error": 5})
    click(window.controls.live)
    until(lambda: window.mode is Mode.IDLE)
    assert "camera2 stopped responding" in window.message.text()
    window.recording.folder.setText(str(tmp_path / "<b>nowhere"))
    click(window.controls.record)
    until(lambda: window.mode is Mode.IDLE)
    assert "<b>nowhere does not exist" in window.message.text()
    assert window.message.textFormat() == Qt.TextFormat.PlainText


def test_a_job_can_be_cancelled_and_closing_ends_a_recording(open_window, until, click, tmp_path):
    photonloom.record("sim-ism", tmp_path / "scan.h5", frames=9, settings=SMALL_SCAN)
    window = open_window("sim-transim")
    dialog = window.files
    dialog.file.setText(str(tmp_path / "scan.h5"))
    dialog.options.editors["iterations"].setText("10000")
    dialog.options.editors["exact"].setChecked(True)
    click(dialog.start_button)
    until(lambda: dialog.progress.value() > 0)
    click(dialog.cancel_button)
    until(dialog.start_button.isEnabled)
    assert "cancelled" in dialog.message.text()
    assert [path.name for path in tmp_path.iterdir()] == ["scan.h5"]

    click(window.controls.record)
    until(lambda: pictures(window, VolumePicture))
    window.close()
    assert photonloom.info(tmp_path / "sample_001.h5")["status"] == "stopped"


def test_if_the_window_dies_its_children_close_the_file_and_leave(tmp_path):
    script = (
        "from PySide6.QtWidgets import QApplication; from app.gui.window import *;"
        "from pathlib import Path; app = QApplication([]); w = MainWindow('sim-transim', {});"
        "w.session.send(Start({}, Path('a.h5'))); app.exec()"
    )
    path, environment = tmp_path / "a.h5", {**ENVIRONMENT, "QT_QPA_PLATFORM": "offscreen"}
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, env=environment) as window:
        wait_for(lambda: path.exists() and path.stat().st_size > 3e6)
        children = psutil.Process(window.pid).children()
        window.kill()

    def has_left(child):
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(lambda: all(map(has_left, children)))
    assert photonloom.info(path)["status"] == "stopped"


def test_a_mailbox_gives_only_the_newest_and_only_once():
    mailbox = Mailbox(10_000)
    assert mailbox.take() is None
    for count in (5, 7, 100_000):  # the last does not fit
        mailbox.put({"values": np.arange(count)})
    assert mailbox.take()["values"].tolist() == list(range(7))
    assert mailbox.take() is None
    mailbox.remove()


def test_a_missing_laser_leaves_a_usable_window_that_says_unknown(qtbot, until, click, tmp_path):
    rig = tmp_path / "rig.toml"
    rig.write_text(rig_text("transim").replace("COM3", "no-such-port"), encoding="utf-8")
    window = MainWindow(str(rig), {})
    qtbot.addWidget(window)
    window.recording.folder.setText(str(tmp_path))
    window.show()
    until(lambda: window.status.text() == "No rig is open")
    assert "no-such-port" in window.message.text()
    assert (window.controls.laser.text(), window.controls.live.isEnabled()) == (
        "Laser state unknown",
        False,
    )
    click(window.controls.check)
    until(lambda: len(window.findings.rows) == 5)
    assert [part.text() for part, _ in window.findings.rows][::4] == ["✗ laser", "✓ disk"]
