"""The real window over its real child processes, when things go wrong."""

import subprocess
import sys

import numpy as np
import psutil
from PySide6.QtCore import Qt

import photonloom
from app.gui.desk import Mode
from app.live.mailbox import Mailbox
from app.live.volumes import VolumePicture
from app.rigs.files import rig_text
from tests.support import ENVIRONMENT, SMALL_SCAN, wait_for


def test_live_follows_changes_and_survives_a_refused_one(open_window, until, click):
    window = open_window("sim-transim")
    editors = window.setup.settings.editors
    click(window.controls.live)
    for rows in range(200, 400, 4):
        editors["rows"].setValue(rows)
    until(lambda: any(p.planes.shape[1] == 198 for p in window.seen(VolumePicture)))
    assert "396 rows, exposure 0.2548 ms" in window.setup.accepted.text()
    editors["rate_hz"].setValue(900)
    until(lambda: editors["rate_hz"].value() == 50)
    assert "highest possible rate" in window.message.text()
    assert window.desk.mode is Mode.LIVE
    editors["laser_mw"].setValue(0)
    until(lambda: window.live.transim.planes[0].item.image.max() < 150)
    assert window.controls.laser.text() == "Laser off"


def test_failures_show_as_plain_text_and_the_window_goes_on(open_window, until, click, tmp_path):
    window = open_window("sim-transim", {"camera-error": 5})
    click(window.controls.live)
    until(lambda: window.desk.mode is Mode.IDLE)
    assert "camera2 stopped responding" in window.message.text()
    window.setup.recording.folder.setText(str(tmp_path / "<b>nowhere"))
    click(window.controls.record)
    until(lambda: window.desk.mode is Mode.IDLE)
    assert "<b>nowhere does not exist" in window.message.text()
    assert window.message.textFormat() == Qt.TextFormat.PlainText


def test_a_job_can_be_cancelled_and_closing_ends_a_recording(open_window, until, click, tmp_path):
    photonloom.record("sim-ism", tmp_path / "scan.h5", frames=9, settings=SMALL_SCAN)
    window = open_window("sim-transim")
    jobs = window.review.jobs
    jobs.file.setText(str(tmp_path / "scan.h5"))
    jobs.options.editors["iterations"].setText("10000")
    jobs.options.editors["exact"].setChecked(True)
    click(jobs.start)
    until(lambda: jobs.progress.value() > 0)
    click(jobs.cancel)
    until(jobs.start.isEnabled)
    assert "cancelled" in window.message.text()
    assert [path.name for path in tmp_path.iterdir()] == ["scan.h5"]

    click(window.controls.record)
    until(lambda: window.seen(VolumePicture))
    window.close()
    assert photonloom.info(tmp_path / "sample_001.h5")["status"] == "stopped"


def test_if_the_window_dies_its_children_close_the_file_and_leave(tmp_path):
    script = (
        "from PySide6.QtWidgets import QApplication; from app.gui.window import *;"
        "from app.live.messages import Start;"
        "app = QApplication([]); w = MainWindow('sim-transim', {});"
        "w.desk.session.send(Start({}, Path('a.h5'))); app.exec()"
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


def test_a_missing_laser_leaves_a_usable_window_that_says_unknown(
    open_window, until, click, tmp_path
):
    rig = tmp_path / "rig.toml"
    rig.write_text(rig_text("transim").replace("COM3", "no-such-port"), encoding="utf-8")
    window = open_window(str(rig))
    until(lambda: window.desk.status.text() == "No rig is open")
    assert "no-such-port" in window.message.text()
    assert (window.controls.laser.text(), window.controls.live.isEnabled()) == (
        "Laser state unknown",
        False,
    )
    click(window.controls.check)
    until(lambda: len(window.desk.findings.rows) == 5)
    assert [part.text() for part, _ in window.desk.findings.rows][::4] == ["✗ laser", "✓ disk"]
