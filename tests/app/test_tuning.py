"""Tuning TranSIM's galvos, against the simulator's true lag and its true amplitude of 1."""

import sys
from pathlib import Path

import numpy as np
import pytest

import photonloom
from acquisition.errors import AcquisitionError, FileError, SettingsError
from acquisition.kinds.transim.rig import TransimSettings
from app.cli import main
from app.errors import Cancelled
from app.kinds.transim import tuning
from app.kinds.transim.trials import BandLight
from app.rigs.editing import earlier_unsaved, save_in_rig
from app.rigs.files import load_rig, write_rig
from simulators.laser import SimulatedLaser
from tests.watched_laser import WatchedLaser

SMALL = {"rows": 256, "binning": 4, "rate_hz": 200}
NARROW = {"columns = 1200": "columns = 384"}
BEADS = f"beads_um = {[[z, y, 0] for z in (0, 20) for y in range(-80, 100, 5)]}"  # quick to draw
VALUES = {"cameras": {"camera2": {"rescan_galvo": {"lag_us": 201.5, "amplitude": 0.98}}}}


@pytest.fixture
def laser(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(SimulatedLaser, "set_emission", SimulatedLaser.set_emission)
    return WatchedLaser(tmp_path_factory.mktemp("laser")).install()


def rescans(rig):
    return [camera.rescan_galvo for camera in load_rig(rig).rig.cameras]


def light_by_band(rig, **settings):
    with photonloom.open_rig(rig) as opened, opened.run(frames=1, **settings) as run:
        *_, frame = run
    return frame.data.reshape(6, 4, -1).mean(axis=(0, 2))


def test_the_command_saves_the_true_lag_which_holds_at_another_rate(
    edited_rig, laser, tmp_path, monkeypatch, capsys
):
    by_hand = "[settings]\nsweeps.ao1 = { amplitude = 1.06, phase_deg = 4 }"
    rig = edited_rig("sim-transim", NARROW | {"[settings]": by_hand}, "mirror_lag_us = 365")
    before = load_rig(rig).rig
    changes = [f"--set={name}={value}" for name, value in SMALL.items()]
    words = ["tune-galvos", rig, "-o", str(tmp_path / "curves.png"), "--reach-us=250", *changes]
    monkeypatch.setattr(sys, "argv", ["photonloom", *words])
    with pytest.raises(SystemExit, match="0"):
        main.main()
    assert "Saved in" in capsys.readouterr().out
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")
    assert laser.was_lit() and not laser.is_lit()
    tuned = load_rig(rig).rig
    _, *in_force = tuned.tuned_galvos(tuned.settings).values()
    for galvo in in_force:
        assert galvo.lag_us == pytest.approx(365, abs=5)
        assert (galvo.amplitude, galvo.phase_deg) == pytest.approx((1, 0), abs=0.005)

    slow = SMALL | {"rate_hz": 30}
    light = light_by_band(rig, **slow)
    assert photonloom.revert_calibration(rig) == "tuning"
    assert load_rig(rig).rig == before
    true_phase = {"phase_deg": 360 * (365 - 150) * 1e-6 * 30}
    best = light_by_band(rig, **slow, sweeps={"ao1": true_phase, "ao2": true_phase})
    assert light == pytest.approx(best, rel=0.005)


@pytest.mark.parametrize(
    ("replacements", "truth", "reason"),
    [
        ({}, "mirror_lag_us = 400", "peaks at the edge of the swept lag from -107 to 407"),
        ({"max_v = 5\n": "max_v = 0.52\n"}, "", "cut short, since .* outside its limits"),
    ],
)
def test_curves_with_no_best_value_save_nothing(
    edited_rig, laser, tmp_path, replacements, truth, reason
):
    rig = edited_rig("sim-transim", NARROW | replacements, f"{BEADS}\n{truth}")
    text = Path(rig).read_bytes()
    with pytest.raises(AcquisitionError, match=f"{reason}.*Nothing was saved"):
        photonloom.tune_galvos(rig, tmp_path / "c.png", settings=SMALL, reach_us=100)
    assert Path(rig).read_bytes() == text and list(tmp_path.iterdir()) == [Path(rig)]
    assert not laser.is_lit()


def test_it_takes_one_point_and_gives_no_stimuli():
    asked = {"stimuli": "output=puff duration_s=1", "z_slices": 5, "wait_for_trigger": True}
    settings = tuning._for_tuning(TransimSettings(laser_mw=1, **asked))
    assert (settings.stimuli, settings.points, settings.wait_for_trigger) == ((), 1, False)


def test_a_flickering_sample_is_refused():
    light = {("camera1", "top"): BandLight(np.array([0.0, 9, 0, 8, 0]), noise=0.1)}
    with pytest.raises(tuning._NotFound, match="several peaks"):
        tuning._plateau(np.arange(5.0), light, "camera1", "top", "lag", "")


@pytest.mark.parametrize(
    ("rig", "options", "reason"),
    [
        ("sim-transim", {"settings": {"laser_mw": 0}}, "laser_mw is 0"),
        ("sim-transim", {"settings": {"rows": 64}}, "at least 128"),
        ("sim-transim", {"settings": {"pan_y_um": 900}}, "outside its limits"),
        ("sim-transim", {"reach_us": float("nan")}, "reach_us must be"),
        ("sim-transim", {"settings": SMALL, "reach_us": 4000}, "longer than a volume"),
        ("sim-transim", {"out": "curves.tif"}, "must end in .png"),
        ("sim-ism", {}, "no rescan galvos"),
    ],
)
def test_what_cannot_work_is_refused_in_the_dark(laser, rig, options, reason):
    with pytest.raises((SettingsError, FileError), match=reason):
        photonloom.tune_galvos(rig, **options)
    assert not laser.was_lit()


def test_cancelling_ends_dark_and_saves_nothing(edited_rig, laser):
    def cancel_once_lit(share):
        if share > 0:
            raise Cancelled

    rig = edited_rig("sim-transim", NARROW, "mirror_lag_us = 200")
    with pytest.raises(Cancelled):
        photonloom.tune_galvos(rig, settings=SMALL, on_progress=cancel_once_lit)
    assert laser.was_lit() and not laser.is_lit()
    assert [galvo.lag_us for galvo in rescans(rig)] == [150, 150]


def test_a_tuning_goes_to_the_objective_and_comes_back(tmp_path):
    write_rig("transim", tmp_path / "rig.toml")
    rig = str(tmp_path / "rig.toml")
    with pytest.raises(FileError, match="no earlier tuning"):
        photonloom.revert_calibration(rig)
    save_in_rig(rig, VALUES)
    for lag_us in (201.5, 150, 201.5):
        assert [(g.lag_us, g.um_per_volt) for g in rescans(rig)] == [(150, 125), (lag_us, 125)]
        photonloom.revert_calibration(rig, "tuning")
    assert "# CHECK: negative if it sweeps the other way" in Path(rig).read_text("utf-8")


def test_a_built_in_rig_goes_back_through_its_unsaved_tunings():
    rig = load_rig("sim-transim").rig
    own = {"cameras": {"camera2": {"rescan_galvo": {"lag_us": 150, "amplitude": 1}}}}
    assert earlier_unsaved(rig, [VALUES, {"settings": {"sweeps": {}}}]) == own
    assert earlier_unsaved(rig, [VALUES, own]) == VALUES
