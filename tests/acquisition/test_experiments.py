import itertools
import time

import h5py
import numpy as np
import pytest
import tifffile

import photonloom
from acquisition.errors import AcquisitionError
from acquisition.progress import State
from acquisition.run import Run
from app.rigs.devices import open_microscope
from app.rigs.files import load_rig
from app.rigs.settings_files import save_settings
from tests.support import SMALL_SCAN, call_command, experiment_on, wait_for

TINY_SCAN = {"pixels_y": 20, "pixels_x": 28, "dwell_us": 30}


def test_every_point_is_in_its_place_and_the_light_is_off_between(edited_rig, tmp_path):
    rig = load_rig(edited_rig("sim-ism", simulation="beads_um = [[0.6, 0, 0]]"))
    settings = {"z_slices": 3, "z_step_um": 0.6, "time_points": 2, "interval_s": 2.5}
    settings |= {"colours": "red,green", "colour_mw": "0.1,0.05"}
    with open_microscope(rig) as microscope:
        run = Run(experiment_on(microscope, TINY_SCAN | settings, None), tmp_path / "a.h5")
        run.start()
        assert run.wait(90).status == "complete"
        light = [
            mw
            for mw, _ in itertools.groupby(
                mw for _, mw in microscope.lasers[""]._bench.light_changes
            )
        ]
    assert light == [0, *[0.1, 0, 0.05, 0] * 6]
    photonloom.reconstruct(tmp_path / "a.h5", tmp_path / "a.tif", method="sum")
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        assert file.series[0].axes == "TZCYX"
        peaks = file.asarray().max(axis=(3, 4))
    assert (peaks[:, :, 0].argmax(axis=1) == 2).all() and (
        peaks[:, 2, 1] < peaks[:, 2, 0] / 10
    ).all()
    with h5py.File(tmp_path / "a.h5") as file:
        assert file["photonloom/frames/segment"][:].tolist() == list(range(12))
        assert file["photonloom/frames/time_s"][6] >= 2.5


def test_transim_stacks_interleave_by_depth_and_each_colour_has_its_laser(edited_rig, tmp_path):
    rig = edited_rig("sim-transim", simulation="beads_um = [[25, 21, 0]]")
    settings = {
        "rows": 128,
        "z_slices": 2,
        "z_step_um": 10,
        "colours": "green,red",
        "colour_mw": "20,5",
    }
    photonloom.record(rig, tmp_path / "a.h5", frames=3, settings=settings)
    found = photonloom.reconstruct(tmp_path / "a.h5", tmp_path / "a.tif")
    assert found["depths_um"] == list(range(-5, 106, 10))
    peaks = tifffile.imread(tmp_path / "a.tif").max(axis=(3, 4)) - 100.0
    assert peaks.shape == (3, 12, 2) and (peaks.argmax(axis=1) == 3).all()
    assert peaks[:, 3, 1] / peaks[:, 3, 0] == pytest.approx(0.25, abs=0.05)


def test_stopping_while_waiting_keeps_the_time_points_taken(tmp_path):
    with photonloom.open_rig("sim-ism") as rig:
        with rig.run(
            tmp_path / "a.h5", time_points=5, interval_s=600, z_slices=2, **SMALL_SCAN
        ) as run:
            assert next(frame for frame in run if frame.z_um > 0).data.shape == (44, 56, 25)
            wait_for(lambda: run._run.progress().state is State.WAITING)
            run.mark("drug, 5 µM")
            with pytest.raises(AcquisitionError, match="running already"), rig.run():
                pass
        assert run.outcome.status == "stopped"
    summary = photonloom.info(tmp_path / "a.h5")
    assert (summary["shape"]["t"], summary["shape"]["z"], summary["lost"]) == (1, 2, [])
    (marker,) = summary["markers"]
    assert (marker["trigger"], marker["text"]) == (-1, "drug, 5 µM")
    with h5py.File(tmp_path / "a.h5") as file:
        assert file["photonloom/frames/time_s"][-1] < marker["time_s"] < 600


def test_a_run_stays_dark_until_the_cards_trigger(instrument, tmp_path):
    parts = instrument("transim", {"# [trigger]\n# driver": "[trigger]\ndriver"})
    settings = {"laser_mw": 20, "rows": 64, "binning": 4, "wait_for_trigger": True}
    parts.card.edges["/Dev1/PFI8"] += 1  # before it is armed
    with open_microscope(parts.file) as microscope:
        run = Run(experiment_on(microscope, settings, 3), tmp_path / "a.h5")
        run.start()
        wait_for(lambda: run.progress().state is State.WAITING)
        assert run.wait(0.2) is None and parts.bench.light_mw(time.perf_counter()) == 0
        run.mark("before")
        assert run.wait(0.2) is None
        parts.card.edges["/Dev1/PFI8"] += 1
        assert run.wait(60).status == "complete"
    (marker,) = photonloom.info(tmp_path / "a.h5")["markers"]
    assert marker["trigger"] == -1 and marker["time_s"] < -0.19
    with h5py.File(tmp_path / "a.h5") as file:  # measured afterwards, so as to miss no edge
        assert len(file["dark"]) == 2 and not parts.bench.playbacks[-2].waveforms.analog_v
    assert parts.card.tasks == []


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"z_slices": 300}, "outside the stage's travel"),
        ({"colours": "gren"}, "did you mean 'green'"),
        ({"colours": "red,green", "colour_mw": "0.1,7"}, "outside what this rig allows"),
        ({"colours": "red,green", "colour_mw": "0.1"}, "one power for each"),
        ({"time_points": 500_001, "z_slices": 2}, "at most 1000000"),
        ({"parked": True}, "live view only"),
        ({"lifetime": True}, "needs the laser's frequency"),
    ],
)
def test_any_impossible_point_is_refused_before_the_first(tmp_path, settings, message):
    with pytest.raises(Exception, match=message):
        photonloom.record("sim-ism", tmp_path / "a.h5", frames=1, settings=settings)
    assert not any(tmp_path.iterdir())


def test_settings_come_back_from_a_file_and_from_a_recording(tmp_path):
    chosen = {
        "rows": 64,
        "colours": ["red"],
        "sweeps": {"ao1": {"phase_deg": 0.3}},
        "stage_x_um": 5,
    }
    save_settings(chosen, tmp_path / "mine.toml")
    for source, out in (("mine.toml", "a.h5"), ("a.h5", "b.h5")):
        options = ("--frames", 1, "--settings-from", tmp_path / source, "--set", "comment=Fish É")
        assert call_command("record", "sim-transim", "-o", tmp_path / out, *options).returncode == 0
    first, second = (photonloom.info(tmp_path / name)["settings"] for name in ("a.h5", "b.h5"))
    assert first == second
    assert (first["sweeps"]["ao1"]["phase_deg"], first["stage_x_um"], first["comment"]) == (
        0.3,
        0,
        "Fish É",
    )
    assert np.array_equal(first["colours"], ["red"])
