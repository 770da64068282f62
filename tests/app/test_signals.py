"""Stimuli and inputs in whole recordings, as h5py reads them."""

import subprocess
import sys
import time

import h5py
import numpy as np
import pytest

import photonloom
from acquisition.errors import SettingsError
from app.rigs.files import rig_text
from drivers.waiting import wait_for
from simulators.animal import Animal
from simulators.signals import History
from simulators.specimen import Tissue

SMALL = {"rows": 32, "rate_hz": 50}
TRAIN = "output=stimulus start_s=0.0513 duration_s=0.03 every_s=0.11"
CAMERA_SIGNALS = """
[outputs.led]
terminal = "ao0"
counter = "ctr1"
min_v = -1
max_v = 4
safe_v = -0.5

[inputs.loopback]
channel = "ai0"
rate_hz = 3000

[simulation.cables]
loopback = "led"
"""


def recorded(path, frames, rig="sim-transim", **settings):
    outcome = photonloom.record(rig, path, frames=frames, settings=SMALL | settings)
    assert outcome.status == "complete"
    return h5py.File(path)


def edges_s(file, level_v=2.5):
    """Of the loopback, on the clock of the frames."""
    signal = file["signals/loopback"]
    samples = np.flatnonzero(np.diff(signal[:] > level_v)) + 1
    starts = file["signal_starts"][:]
    start = starts[np.searchsorted(starts["sample"], samples, "right") - 1]
    return start["time_s"] + (samples - start["sample"]) / signal.attrs["rate_hz"]


def test_each_edge_of_each_point_comes_back_on_time_and_in_its_frame(tmp_path):
    with recorded(tmp_path / "a.h5", 15, stimuli=TRAIN, time_points=2) as file:
        frames_s = file["cameras/camera1/time_s"][:]
        onsets_s = (frames_s[[0, 15], None] + 0.0513 + 0.11 * np.arange(3)).ravel()
        planned_s = np.column_stack([onsets_s, onsets_s + 0.03]).ravel()
        changes = file["outputs/stimulus"][:]
        # The end of each point cuts its third pulse short.
        np.testing.assert_allclose(np.delete(changes["time_s"] - planned_s, [5, 11]), 0, atol=1e-9)
        assert changes["level"].tolist() == [1, 0] * 6
        whole = np.delete(changes, [5, 11])
        assert (whole["trigger"] == np.searchsorted(frames_s, whole["time_s"]) - 1).all()
        late_s = edges_s(file)[:, None] - whole["time_s"]
        assert abs(late_s).min(axis=0).max() <= 1 / file["signals/loopback"].attrs["rate_hz"]


def test_with_no_stimuli_no_output_changes(tmp_path):
    with recorded(tmp_path / "a.h5", 10) as file:
        assert not len(file["outputs/stimulus"]) and not len(file["outputs/feedback"])
        assert abs(file["signals/loopback"][:]).max() < 0.05
        assert len(file["signals/tail"]) > 0.18 * file["signals/tail"].attrs["rate_hz"]


def test_an_analog_pulse_after_the_last_exposure_is_still_given(tmp_path):
    rig = tmp_path / "rig.toml"
    rig.write_text(rig_text("sim-cameras") + CAMERA_SIGNALS, encoding="utf-8")
    pulse = {"output": "led", "start_s": 0.2, "duration_s": 0.1, "volts": 3}
    with recorded(tmp_path / "a.h5", 1, rig, stimuli=[pulse], rate_hz=2) as file:
        assert file["outputs/led"][:].tolist() == [(0.2, 3, 0), (pytest.approx(0.3), -0.5, 0)]
        assert edges_s(file) == pytest.approx([0.2, 0.3], abs=1 / 3000)
        assert file["signals/loopback"][0] == pytest.approx(-0.5, abs=0.02)


def test_a_script_that_raises_leaves_its_outputs_safe_and_says_when(tmp_path):
    long = "output=stimulus duration_s=100"
    with (
        pytest.raises(ZeroDivisionError),
        photonloom.open_rig("sim-transim") as rig,
        rig.run(tmp_path / "a.h5", stimuli=long, **SMALL) as run,
    ):
        assert wait_for(lambda: run.set_output("Feedback", True), 10)
        for name, level, message in (("stimulus", 1, "is timed"), ("feedback", 5, "0 or 1")):
            with pytest.raises(SettingsError, match=message):
                run.set_output(name, level)
        next(iter(run))
        raise ZeroDivisionError
    assert not run.set_output("feedback", 1)
    with h5py.File(tmp_path / "a.h5") as file:
        last_s = file["cameras/camera1/time_s"][-1]
        for name in ("stimulus", "feedback"):
            changes = file["outputs"][name][:]
            assert changes["level"].tolist() == [1, 0]
            assert last_s < changes["time_s"][1] < last_s + 1


def test_an_output_lapses_while_its_script_hangs(tmp_path):
    rig_file = tmp_path / "rig.toml"
    text = rig_text("sim-transim").replace('"PFI1"', '"PFI1"\nlongest_s = 0.1')
    rig_file.write_text(text, encoding="utf-8")
    with (
        photonloom.open_rig(rig_file) as rig,
        rig.run(tmp_path / "a.h5", frames=50, **SMALL) as run,
    ):
        assert wait_for(lambda: run.set_output("feedback", 1), 10)
        assert run.wait().status == "complete"
    with h5py.File(tmp_path / "a.h5") as file:
        on_s, off_s = file["outputs/feedback"]["time_s"]
    assert 0.09 < off_s - on_s < 0.6


def test_a_rig_with_no_outputs_refuses_stimuli(tmp_path):
    with pytest.raises(SettingsError, match=r"no \[outputs\]"):
        photonloom.record("sim-ism", tmp_path / "a.h5", frames=1, settings={"stimuli": TRAIN})
    assert not list(tmp_path.iterdir())


def test_a_killed_run_keeps_its_signals_though_no_frame_came_meanwhile(tmp_path):
    script = f"""
import time, photonloom
with photonloom.open_rig("sim-transim") as rig:
    with rig.run("a.h5", rows=32, rate_hz=0.5, stimuli="{TRAIN}") as run:
        next(iter(run))
        print(flush=True)
        time.sleep(60)
"""
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, stdout=-1) as child:
        child.stdout.readline()
        time.sleep(1.7)
        child.kill()
    photonloom.recover(tmp_path / "a.h5")
    with h5py.File(tmp_path / "a.h5") as file:
        assert len(file["signals/tail"]) > 0.7 * file["signals/tail"].attrs["rate_hz"]
        assert file["outputs/stimulus"]["time_s"][-1] > 0.6


def test_some_cells_answer_the_stimulus_and_none_before_it():
    animal = Animal(Tissue(3))
    outputs = {"stimulus": History(0.0, (np.array([2.0, 2.1]), np.array([1.0, 0.0])))}
    cells = np.arange(7000)
    assert not animal.evoked_dff(outputs, 1.99, cells).any()
    assert np.mean(animal.evoked_dff(outputs, 2.2, cells) > 0.1) == pytest.approx(0.2, abs=0.02)


def test_the_tail_moves_the_brain(tmp_path):
    startle = "output=stimulus start_s=0.05 duration_s=0.01"
    with recorded(tmp_path / "a.h5", 30, rows=128, stimuli=startle) as file:
        frames = np.log(file["cameras/camera1/frames"][:].astype(float))
        samples = file["cameras/camera1/time_s"][:] * file["signals/tail"].attrs["rate_hz"]
        tail_v = file["signals/tail"][:][samples.round().astype(int)]
    slope = np.gradient(frames.mean(axis=0), axis=0)
    shifts = -np.tensordot(frames - frames[0], slope, 2)
    assert np.corrcoef(shifts, tail_v)[0, 1] > 0.9
