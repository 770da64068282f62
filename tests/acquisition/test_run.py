"""Every way a run can end, on the simulated rigs."""

import gc
import shutil
import threading
import time
from contextlib import ExitStack
from types import SimpleNamespace

import h5py
import numpy as np
import psutil
import pytest

import photonloom
from acquisition.accounting import Status
from acquisition.errors import FileError
from acquisition.files.writer import RecordingWriter
from acquisition.preview import Onlooker
from acquisition.progress import Light
from acquisition.run import Run
from app.kind import KINDS
from app.kinds.ism.preview import RawScan, ScanFrame
from app.rigs.devices import open_microscope
from app.rigs.files import load_rig, rig_text
from drivers.errors import DeviceError
from tests.support import SMALL_SCAN, experiment_on, wait_for

STAMPED = "sim-transim-full"  # pixel [0, 0] tells which trigger really made each frame
FAST = {"rows": 32, "rate_hz": 200}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.h5"


@pytest.fixture
def rig():
    with ExitStack() as stack:
        yield lambda name, faults=None: stack.enter_context(open_microscope(load_rig(name), faults))


def started(microscope, settings, frames, path=None, sink=None):
    kind = KINDS["ism" if hasattr(microscope, "scanner") else "transim"]
    preview = kind.preview_into(Onlooker(sink)) if sink else None
    run = Run(experiment_on(microscope, settings, frames), path, preview)
    run.start()
    return run


def stored(path):
    """Per camera: the trigger numbers in the file, and those stamped in its frames."""
    with h5py.File(path) as file:
        cameras = file["cameras"].values()
        return [(c["trigger"][:].tolist(), c["frames"][:, 0, 0].tolist()) for c in cameras]


def is_dark(microscope):
    return microscope.lasers[""]._bench.light_mw(time.perf_counter()) == 0


def fail(*_, **__):
    raise DeviceError("the cable fell out")


def test_a_complete_recording(rig, path):
    microscope = rig(STAMPED)
    run = started(microscope, FAST, 60, path)
    assert run.wait(60).status is Status.COMPLETE
    assert is_dark(microscope)
    assert run.progress().light is Light.OFF
    assert stored(path) == [(list(range(60)),) * 2] * 2
    assert [microscope.daq.held_v(f"ao{n}") for n in range(4)] == [0, 0, 0, 5]


@pytest.mark.parametrize("cameras", [1, 3])
def test_any_number_of_cameras(edited_rig, path, cameras):
    text = rig_text(STAMPED)
    second = text[text.index('[[cameras]]\nname = "camera2"') : text.index("[outputs.")]
    third = (
        second.replace("camera2", "kamera ö").replace("ao2", "ao4").replace("1, 3, 5", "8, 7, 6")
    )
    edits = {second: second + third} if cameras == 3 else {second: "", "0, 2, 4": "0, 1, 2"}
    photonloom.record(edited_rig(STAMPED, edits), path, frames=5, settings=FAST)
    assert stored(path) == [(list(range(5)),) * 2] * cameras
    assert photonloom.info(path)["shape"]["z"] == 3 * cameras


@pytest.mark.parametrize("lost", [0, 37, 199])
@pytest.mark.usefixtures("short_stall")
def test_a_lost_frame_is_named_and_later_ones_keep_their_time(path, lost):
    outcome = photonloom.record(
        STAMPED, path, frames=200, settings=FAST, faults={"lose-frame": lost}
    )
    summary = photonloom.info(path)
    assert outcome.status == summary["status"] == "incomplete"
    assert (summary["lost"], summary["frames"]) == ([lost], 199)
    expected = [trigger for trigger in range(200) if trigger != lost]
    assert stored(path) == [(list(range(200)),) * 2, (expected,) * 2]
    with h5py.File(path) as file:
        np.testing.assert_allclose(file["cameras/camera2/time_s"], np.array(expected) / 200)


def test_a_late_camera_is_paired_by_trigger(rig, path):
    shown = []
    run = started(rig(STAMPED, {"late-camera": 5}), FAST, 103, path, shown.append)
    assert run.wait(60).status is Status.COMPLETE
    assert stored(path) == [(list(range(103)),) * 2] * 2
    assert shown[-1].number == 102
    assert all(f[0, 0] == volume.number for volume in shown for f in volume.streams.values())


@pytest.mark.parametrize("fault", ["lose-frame", "stray-frame"])
@pytest.mark.usefixtures("short_stall")
def test_a_camera_that_cannot_count_triggers_makes_pairing_uncertain(edited_rig, path, fault):
    rig = edited_rig(STAMPED, simulation="cameras_count_triggers = false")
    photonloom.record(rig, path, frames=40, settings=FAST, faults={fault: 25})
    summary = photonloom.info(path)
    assert summary["status"] == "incomplete"
    assert summary["surplus"] == (fault == "stray-frame")
    certain = summary["pairing_uncertain_from"]
    assert certain <= 25
    assert all(numbers[:certain] == stamps[:certain] for numbers, stamps in stored(path))


def test_such_a_camera_is_complete_when_every_frame_came(edited_rig, path):
    rig = edited_rig(STAMPED, simulation="cameras_count_triggers = false")
    photonloom.record(rig, path, frames=40, settings=FAST, faults={"late-camera": 3})
    summary = photonloom.info(path)
    assert (summary["status"], summary["pairing_uncertain_from"]) == ("complete", None)


def test_stopping_keeps_whole_volumes_and_the_calibration(rig, path):
    run = started(rig(STAMPED), FAST, 100_000, path)
    wait_for(lambda: run.progress().frames >= 30)
    assert run.finish().status is Status.STOPPED
    summary = photonloom.info(path)
    assert (summary["status"], summary["lost"]) == ("stopped", [])
    assert summary["pixel_size_um"] == [0.40625, 0.40625]
    assert summary["frames"] >= 30
    assert stored(path) == [(list(range(summary["frames"])),) * 2] * 2


def test_stopping_mid_scan_keeps_its_lines_apart_from_the_whole_frames(rig, path):
    lines = []

    def watch(newest):
        if isinstance(newest, RawScan):
            lines.append(newest.line)

    run = started(rig("sim-ism"), {**SMALL_SCAN, "dwell_us": 900}, None, path, watch)
    wait_for(lambda: run.progress().frames == 1 and 3 <= lines[-1] < 30)
    run.finish()
    with h5py.File(path) as file:
        assert len(file["data"]) == file["configurationGUI"].attrs["nrep"] == 1
        partial = file["photonloom/unfinished_frame"][:]
        assert len(partial) == photonloom.info(path)["unfinished_lines"] >= 3
        assert partial.mean() == pytest.approx(file["data"][0, 0, : len(partial)].mean(), rel=0.02)


def test_a_failed_camera_ends_the_run_and_recover_evens_the_cameras(rig, path):
    microscope = rig(STAMPED, {"camera-error": 20})
    outcome = started(microscope, FAST, 100_000, path).wait(60)
    assert outcome.status is Status.FAILED
    assert (
        outcome.reason
        == photonloom.info(path)["reason"]
        == "camera2 stopped responding at frame 20"
    )
    assert is_dark(microscope)
    assert photonloom.recover(path)["status"] == "failed"
    assert stored(path) == [(list(range(20)),) * 2] * 2


def test_a_silent_camera_ends_the_run(rig, monkeypatch):
    monkeypatch.setattr("acquisition.flow.STALL_S", 0.2)
    microscope = rig(STAMPED)
    microscope.cameras["camera1"].read_into = lambda frame, timeout_s: time.sleep(timeout_s)
    assert "sent no data" in started(microscope, FAST, None).wait(60).reason
    assert is_dark(microscope)


def test_a_fifo_overflow_fails_and_keeps_the_scans_before_it(path):
    photonloom.record("sim-ism", path, frames=5, settings=SMALL_SCAN, faults={"fifo-overflow": 2})
    summary = photonloom.recover(path)
    assert (summary["status"], summary["frames"]) == ("failed", 2)
    assert "FIFO overflowed in scan 2" in summary["reason"]
    with h5py.File(path) as file:
        assert file["data"].shape == (2, 1, 44, 56, 3, 25)


@pytest.mark.parametrize("broken", ["camera", "writer", "daq"])
@pytest.mark.usefixtures("short_stall")
def test_any_error_goes_dark_even_if_the_clean_up_fails_too(rig, path, monkeypatch, broken):
    microscope = rig(STAMPED)
    run = started(microscope, FAST, None, path)
    wait_for(lambda: run.progress().frames > 3)
    assert not is_dark(microscope)
    microscope.daq.stop = microscope.cameras["camera2"].disarm = lambda: 1 / 0
    target, name = {
        "camera": (microscope.cameras["camera1"], "read_into"),
        "writer": (RecordingWriter, "append"),
        "daq": (microscope.daq, "samples_played"),
    }[broken]
    monkeypatch.setattr(target, name, fail)
    assert run.wait(60).reason == "the cable fell out"
    assert is_dark(microscope)
    assert photonloom.info(path)["status"] == "failed"
    del microscope.daq.stop, microscope.cameras["camera2"].disarm


def test_the_laser_goes_dark_while_the_daq_hangs(rig):
    microscope, unstuck = rig(STAMPED), threading.Event()
    run = started(microscope, FAST, None)
    wait_for(lambda: run.progress().frames > 3)
    stop = microscope.daq.stop
    microscope.daq.stop = lambda: unstuck.wait(60) and stop()
    run.stop()
    wait_for(lambda: is_dark(microscope), timeout_s=10)
    unstuck.set()
    assert run.wait(60).status is Status.STOPPED


def test_a_laser_that_does_not_answer_reads_unknown(rig):
    microscope = rig(STAMPED)
    run = started(microscope, FAST, None)
    wait_for(lambda: run.progress().light is Light.ON)
    microscope.lasers[""].set_emission = fail
    assert run.finish().status is Status.FAILED
    assert run.progress().light is Light.UNKNOWN
    del microscope.lasers[""].set_emission


def test_no_stale_frame_opens_a_recording(rig, edited_rig, path):
    microscope = rig(edited_rig("sim-transim", simulation="beads_um = [[0, 0, 0]]"))
    live = started(microscope, {}, None)
    wait_for(lambda: live.progress().frames > 3)
    live.finish()
    started(microscope, {"pan_y_um": 26}, 2, path).wait(60)
    with h5py.File(path) as file:
        brightest_row = file["cameras/camera1/frames"][0].max(axis=1).argmax()
    assert brightest_row == pytest.approx(127.5 - 26 / 0.8125, abs=1)


def test_a_slow_disk_warns_then_stops_cleanly(rig, path, monkeypatch):
    monkeypatch.setattr("acquisition.ring._RECORDING_RING_S", 0.4)
    append = RecordingWriter.append
    monkeypatch.setattr(
        RecordingWriter, "append", lambda *a, **k: time.sleep(0.005) or append(*a, **k)
    )
    microscope = rig(STAMPED)
    run = started(microscope, FAST, 10_000, path)
    wait_for(lambda: "falling behind" in run.progress().warning)
    outcome = run.wait(60)
    assert outcome.status is Status.FAILED
    assert "the disk did not keep up" in outcome.reason
    assert is_dark(microscope)
    frames = photonloom.recover(path)["frames"]
    assert frames >= 80
    assert stored(path) == [(list(range(frames)),) * 2] * 2


def test_a_slow_display_costs_no_frame_and_jumps_to_the_newest(rig, path):
    shown = []
    run = started(rig(STAMPED), FAST, 300, path, lambda v: shown.append(v.number) or time.sleep(2))
    assert run.wait(60).status is Status.COMPLETE
    assert len(shown) <= 4
    assert shown[-1] == 299


def test_the_preview_of_a_scan_is_what_was_recorded(rig, path):
    shown = []
    started(rig("sim-ism"), SMALL_SCAN, 3, path, shown.append).wait(60)
    frames = [newest for newest in shown if isinstance(newest, ScanFrame)]
    with h5py.File(path) as file:
        counts = file["data"][:, 0].sum(axis=3)
    np.testing.assert_array_equal([frame.data for frame in frames], counts)
    np.testing.assert_array_equal(shown[-1].image, counts[-1].sum(axis=-1))
    np.testing.assert_array_equal(shown[-1].fingerprint, counts[-1].sum(axis=(0, 1)))


def test_fifty_starts_and_stops_leave_nothing_behind(rig, tmp_path):
    microscope, process = rig(STAMPED), psutil.Process()

    def usage_after(names):
        for name in names:
            run = started(microscope, FAST, None, tmp_path / f"{name}.h5", lambda newest: None)
            wait_for(lambda run=run: run.progress().frames > 1)
            run.finish()
        gc.collect()
        wait_for(lambda: threading.active_count() == threads)
        return process.memory_info().rss, len(process.open_files())

    threads = threading.active_count()
    warm_bytes, warm_files = usage_after(range(50, 60))
    later_bytes, later_files = usage_after(range(50))
    assert later_bytes < 1.05 * warm_bytes
    assert later_files == warm_files


def test_a_plan_that_does_not_fit_is_refused_with_both_sizes(rig, path):
    microscope = rig(STAMPED)
    with pytest.raises(
        FileError, match=r"would need 7,537\.4 TB, but its disk has [\d.,]+ .B free"
    ):
        Run(experiment_on(microscope, {}, 10**9), path)
    assert not path.exists()
    assert not any(power for _, power in microscope.lasers[""]._bench.light_changes)


@pytest.mark.parametrize(
    ("name", "settings"), [(STAMPED, FAST), ("sim-ism", {**SMALL_SCAN, "compress": False})]
)
def test_a_disk_that_fills_stops_dark_with_whole_frames_readable(
    rig, path, monkeypatch, name, settings
):
    def usage(folder):
        return SimpleNamespace(free=7_000_000 - (path.stat().st_size if path.exists() else 0))

    monkeypatch.setattr(shutil, "disk_usage", usage)
    microscope = rig(name)
    outcome = started(microscope, settings, None, path).wait(60)
    assert (outcome.status, outcome.reason) == ("failed", f"the disk of {path} is full")
    assert is_dark(microscope)
    summary = photonloom.info(path)
    assert (summary["status"], summary.get("unfinished_lines", 0)) == ("failed", 0)
    assert summary["frames"] > 5
    assert name != STAMPED or all(numbers == stamps for numbers, stamps in stored(path))


def test_an_existing_file_is_never_touched(path):
    photonloom.record(STAMPED, path, frames=2, settings=FAST)
    before = path.read_bytes()
    with pytest.raises(FileError, match="already exists"):
        photonloom.record(STAMPED, path, frames=3, settings=FAST)
    assert path.read_bytes() == before
