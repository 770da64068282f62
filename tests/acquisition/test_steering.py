"""Pausing a run, and changing its focus, stage and power, lose no frame and are stored."""

from unittest.mock import Mock

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import photonloom
from acquisition.accounting import Ledger
from acquisition.geometry import Stream
from acquisition.pacing import Pacing
from acquisition.player import Player
from acquisition.run import Run
from app.rigs.devices import open_microscope
from app.rigs.files import load_rig
from tests.support import experiment_on, wait_for

SMALL = {
    "sim-ism": {"pixels_y": 12, "pixels_x": 16, "dwell_us": 50},
    "sim-transim": {"rows": 16, "binning": 4, "rate_hz": 100},
    "sim-cameras": {"rows": 32, "columns": 48, "exposure_ms": 2, "rate_hz": 100},
}
SCAN = SMALL["sim-ism"]


def take_more(run):
    before = run.progress().frames
    wait_for(lambda: run.progress().frames > before + 1)


def pause(run):
    run.pause()
    wait_for(lambda: run.progress().state == "paused")


def points_of(path):
    with h5py.File(path) as file:
        return file["photonloom/points"][:]


@pytest.mark.parametrize("rig_name", SMALL)
def test_a_movie_is_steered_between_its_frames(rig_name, tmp_path):
    path = tmp_path / "a.h5"
    with photonloom.open_rig(rig_name) as rig, rig.run(path, **SMALL[rig_name]) as run:
        take_more(run)
        run.steer(focus_um="1,5", stage_x_um=-4)
        take_more(run)
        pause(run)
        paused = run.progress()
        run.steer(laser_mw=0.3)
        assert paused.light == "off" and run.progress().frames == paused.frames
        run.resume()
        take_more(run)
        devices = rig._microscope.accessories.positions()
    assert (devices.focus_um, devices.stage_x_um) == (1.5, -4)
    found, points = photonloom.info(path), points_of(path)
    assert found["lost"] == [] and found["frames"] == run.outcome.account.delivered
    assert [(each["setting"], each["value"], each["trigger"]) for each in found["changes"]] == [
        ("focus_um", 1.5, points["first_frame"][1]),
        ("stage_x_um", -4, points["first_frame"][1]),
        ("paused", 1, paused.frames),
        ("laser_mw", 0.3, paused.frames),
        ("paused", 0, paused.frames),
    ]
    assert points["z_um"].tolist() == [0, 1.5, 1.5] and points["laser_mw"][-1] == 0.3
    times_s = photonloom.open_file(path).times_s
    assert times_s[paused.frames - 1] < found["changes"][2]["time_s"] < times_s[paused.frames]
    assert "power was changed" in " ".join(found["warnings"])
    photonloom.export(path, tmp_path / "a.ome.tif")
    assert photonloom.info(tmp_path / "a.ome.tif")["changes"] == found["changes"]


@pytest.mark.parametrize("rig_name", SMALL)
def test_a_point_that_keeps_breaking_off_gets_exactly_its_frames(rig_name, tmp_path, monkeypatch):
    monkeypatch.setattr(Player, "_is_to_break", lambda player: True)
    settings = SMALL[rig_name] | {"z_slices": 2}
    outcome = photonloom.record(rig_name, tmp_path / "a.h5", frames=5, settings=settings)
    images = photonloom.open_file(tmp_path / "a.h5")
    assert outcome.status == "complete" and not images.warnings
    assert len(images) == 5 and np.asarray(images).sum(axis=(2, 3, 4)).all()
    assert (np.diff(images.times_s) > 0).all()


def test_positions_move_together_or_alone_and_the_stack_stays_around_them(tmp_path):
    positions = [{"stage_x_um": 5, "focus_um": 1}, {"stage_x_um": -7, "focus_um": 3}]
    with open_microscope(load_rig("sim-ism")) as microscope:
        experiment = experiment_on(microscope, SCAN | {"z_slices": 2, "positions": positions}, 1)
        run = Run(experiment, tmp_path / "a.h5")
        run.steer({"focus_um": 0.5})
        run.steer({"stage_y_um": 2}, position=0)
        run.start()
        assert run.wait(60).status == "complete"
        after = microscope.accessories.positions()
    assert (after.focus_um, after.stage_y_um, after.stage_x_um) == (0.5, 0, 0)
    points = points_of(tmp_path / "a.h5")
    assert points["z_um"].tolist() == [1.25, 1.75, 3.25, 3.75]
    assert points["stage_y_um"].tolist() == [2, 2, 0, 0]


@pytest.mark.parametrize(("paused_s", "waits_s"), [(3, [5, 10]), (50, [0, 10])])
def test_time_points_keep_their_interval_after_a_pause(paused_s, waits_s, monkeypatch):
    with open_microscope(load_rig("sim-ism")) as microscope:
        experiment = experiment_on(microscope, {"time_points": 3, "interval_s": 10}, 1)
    clock = Mock(perf_counter=Mock(return_value=100))
    monkeypatch.setattr("acquisition.pacing.time", clock)
    pacing = Pacing(experiment)
    pacing.note_start(100, opens=True)
    clock.perf_counter.return_value += 2
    pacing.come_to(1, experiment.points.numbered(1))
    pacing.pause()
    clock.perf_counter.return_value += paused_s
    pacing.resume(opens=True)
    assert pacing.until_due_s() == waits_s[0]
    clock.perf_counter.return_value += waits_s[0]
    pacing.note_start(clock.perf_counter(), opens=True)
    pacing.come_to(2, experiment.points.numbered(2))
    assert pacing.until_due_s() == waits_s[1] and not pacing.lateness.warning


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"focus_um": 49.9}, "outside the stage's travel"),
        ({"laser_mw": 900, "focus_um": 1}, "outside what this rig allows"),
        ({"pixels_x": 20}, "cannot be changed during a run"),
        ({"focus_um": "deep"}, "focus_um"),
        ({"position": 1, "focus_um": 1}, "no position 1"),
    ],
)
def test_a_refused_change_changes_nothing(change, said, tmp_path):
    lapse = {"time_points": 2, "interval_s": 900, "z_slices": 2}
    path = tmp_path / "a.h5"
    with photonloom.open_rig("sim-ism") as rig, rig.run(path, **SCAN, **lapse) as run:
        with pytest.raises(photonloom.SettingsError, match=said):
            run.steer(**change)
        wait_for(lambda: run.progress().timeline.next_s)
        timeline = run.progress().timeline
        assert run.progress().place.focus_um == 0
    assert 800 < timeline.next_s < timeline.left_s < 910
    assert run.outcome.status == "stopped" and photonloom.info(path)["changes"] == []


def test_a_point_with_stimuli_is_never_broken_off():
    stimuli = [{"output": "stimulus", "start_s": 0.5, "duration_s": 0.1}]
    with photonloom.open_rig("sim-transim") as rig:
        with rig.run(stimuli=stimuli, **SMALL["sim-transim"]) as run:
            take_more(run)
            with pytest.raises(photonloom.SettingsError, match="cannot be paused midway"):
                run.pause()
        with pytest.raises(photonloom.AcquisitionError, match="run has ended"):
            run.steer(focus_um=1)


@given(st.integers(1, 5), st.integers(0, 12), st.integers(0, 12), st.integers(0, 4))
def test_a_break_ends_with_a_whole_frame_and_takes_nothing_beyond(of_frame, first, second, more):
    streams = [Stream(name=name, block_shape=(1,)) for name in "ab"]
    ledger = Ledger(streams, None)
    arrived = {"a": first, "b": second}
    for name, count in arrived.items():
        assert all(ledger.admit(name, number) for number in range(count))
    end = ledger.cut_short(0, of_frame)
    assert end % of_frame == 0 and 0 <= end - max(first, second, 1) < of_frame
    for name, count in arrived.items():
        for number in range(count, end + more):
            assert ledger.admit(name, number) == (number < end)
    ledger.note_clock(end, ledger.received())
    account = ledger.account(final=True)
    assert (account.delivered, account.describe_gaps()) == (end, "")


@pytest.mark.parametrize(
    ("kind", "small"), [("ism", SCAN), ("transim", {"rows": 16, "laser_mw": 20, "rate_hz": 50})]
)
def test_the_real_drivers_go_on_after_each_break(kind, small, instrument, tmp_path, monkeypatch):
    monkeypatch.setattr(Player, "_is_to_break", lambda player: True)
    with open_microscope(instrument(kind).file) as microscope:
        run = Run(experiment_on(microscope, small, 6), tmp_path / "a.h5")
        run.start()
        outcome = run.wait(60)
    found = photonloom.info(tmp_path / "a.h5")
    assert (outcome.status, found["frames"], found["warnings"]) == ("complete", 6, [])


def test_alternating_colours_break_off_only_between_pairs(tmp_path, monkeypatch):
    monkeypatch.setattr(Player, "_is_to_break", lambda player: True)
    both = SMALL["sim-transim"] | {"colours": "green,red", "alternate_colours": True}
    outcome = photonloom.record("sim-transim", tmp_path / "a.h5", frames=4, settings=both)
    assert outcome.status == "complete" and photonloom.info(tmp_path / "a.h5")["frames"] == 4
    assert not (points_of(tmp_path / "a.h5")["first_frame"] % 2).any()


@pytest.mark.parametrize("is_paused", [False, True])
@pytest.mark.parametrize("typed", [{}, {"focus_um": 8, "stage_x_um": 30}])
def test_a_move_by_hand_is_kept_and_stored_like_a_typed_one(
    typed, is_paused, tmp_path, monkeypatch
):
    monkeypatch.setattr("acquisition.taking._WATCH_S", 0.02)
    path = tmp_path / "a.h5"
    with photonloom.open_rig("sim-ism") as rig, rig.run(path, **SCAN, **typed) as run:
        devices = rig._microscope.accessories
        take_more(run)
        if is_paused:
            pause(run)
        devices.focus.move_to(20)
        devices.stage.move_to(0.1, -6)
        run.resume()
        wait_for(lambda: run.progress().place.stage_x_um == -6)
        run.steer(laser_mw=0.2)
        take_more(run)
        assert run.progress().place.focus_um == devices.focus.position_um() == 20
        assert devices.stage.position_um() == (0.1, -6)
    found = photonloom.info(path)
    moves = [
        (each["setting"], each["value"]) for each in found["changes"] if "um" in each["setting"]
    ]
    assert moves == [("focus_um", 20), ("stage_x_um", -6)] and points_of(path)["z_um"][-1] == 20
    assert "The focus was moved" in " ".join(found["warnings"])


def test_what_the_experiment_steps_goes_back_after_a_move_by_hand(tmp_path):
    stack = SCAN | {"z_slices": 2, "focus_um": 1}
    with open_microscope(load_rig("sim-ism")) as microscope:
        run = Run(experiment_on(microscope, stack, 10**5), tmp_path / "a.h5")
        run.start()
        take_more(run)
        pause(run)
        microscope.accessories.focus.move_to(20)
        run.resume()
        take_more(run)
        assert microscope.accessories.focus.position_um() == 0.75
        run.finish()
