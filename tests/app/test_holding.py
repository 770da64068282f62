"""Holding the focus and the field: rehearsed on a made-up clock, and then in real runs."""

from functools import cache
from unittest.mock import Mock

import h5py
import numpy as np
import pytest
from scipy import ndimage

import photonloom
from acquisition.accessories import SHIFTED
from acquisition.errors import SettingsError
from acquisition.lookout import Lookout
from acquisition.preview import CameraPreview
from app.live.holding import holder
from app.rigs.files import rig_text
from benchmarks.holding import resampled
from benchmarks.rehearsal import Rehearsal, photographed, scanned
from simulators.specimen import ReferenceSheet, Tissue

SCAN = {"pixels_y": 64, "pixels_x": 72, "interval_s": 1}
TOLERANCE_UM = (0.1, 0.08, 0.08)
HOLD = {"hold_focus": True, "hold_position": True}


@cache
def emitters(name):
    return (Tissue(1) if name == "tissue" else ReferenceSheet(1, 0)).emitters


def scan_of(name, um_per_s=(0, 0, 0), light_at=lambda time_s: 1, **faults):
    scene = scanned(lambda time_s: emitters(name), light_at)
    return Rehearsal("sim-ism", scene, lambda time_s: np.multiply(um_per_s, time_s), **faults)


@pytest.mark.parametrize(
    ("name", "z_um_per_s", "focus_um"),
    [("tissue", 0.25, 0), ("tissue", -0.25, 0), ("sheet", 0.25, 0), ("sheet", -0.25, -0.15)],
)
def test_a_scan_is_held_from_the_first_step_on(name, z_um_per_s, focus_um):
    played = scan_of(name, (z_um_per_s, -0.25, 0.2)).play(time_points=4, focus_um=focus_um, **SCAN)
    assert (played.worst_um < TOLERANCE_UM).all()
    assert played.looks <= 4 and not played.warnings


def test_fading_and_a_change_of_power_move_nothing_and_soon_need_no_looks():
    played = scan_of("tissue", light_at=lambda time_s: 0.9**time_s * (1 + (time_s > 4)))
    played.play(time_points=8, **SCAN)
    assert played.corrections == 0 and played.looks <= 3


def test_the_first_field_is_still_held_after_changes_of_power_and_a_dark_spell():
    steers = {3: {"laser_mw": 0.08}, 4: {"laser_mw": 0}, 7: {"laser_mw": 0.1}}
    played = scan_of("tissue", (0.14, 0.14, -0.14), steers=steers).play(time_points=9, **SCAN)
    assert (played.worst_um < TOLERANCE_UM).all()
    assert len(played.warnings) == 1 and "power was 0" in played.warnings[0]


@pytest.mark.parametrize(("setting", "axis"), [("focus_um", 0), ("stage_x_um", 2)])
def test_a_move_along_one_axis_loses_no_drift_along_the_others(setting, axis):
    played = scan_of("tissue", (0.15, 0.15, 0.15), steers={3: {setting: 0.8}})
    played.play(time_points=6, **SCAN)
    moved_um = np.eye(3)[axis] * (0.8 - 3 * 0.15)
    assert (abs(played.errors_um[3:] - moved_um) < TOLERANCE_UM).all() and not played.warnings


@pytest.mark.parametrize("z_um_per_s", [0.22, -0.15])
def test_no_step_is_missed_after_a_trigger(z_um_per_s):
    played = scan_of("tissue", (z_um_per_s, 0.22, -0.22), is_triggered=True)
    played.play(time_points=3, **SCAN)
    assert (played.worst_um < TOLERANCE_UM).all() and not played.warnings


def test_beyond_its_range_it_follows_no_false_match():
    played = scan_of("tissue", (0.2, 0.2, -0.2))
    played.play(time_points=9, hold_range_um=0.6, **SCAN | {"pixels_y": 96, "pixels_x": 96})
    assert played.errors_um[-1] == pytest.approx((-1, -1, 1), abs=0.1)
    assert "hold_range_um" in played.warnings[-1]


def test_a_field_whose_focus_runs_off_is_warned_of():
    played = scan_of("tissue", (0.25, 0.2, -0.2)).play(time_points=4, hold_focus=False, **SCAN)
    assert played.warnings


def test_a_plane_that_shows_only_haze_is_warned_of():
    haze = Tissue(2).emitters
    scene = scanned(lambda time_s: haze)
    played = Rehearsal("sim-ism", scene, lambda time_s: np.multiply((0.2, -0.2, 0.2), time_s))
    played.play(time_points=5, focus_um=1.5, **SCAN)
    assert "may not always have been held" in played.warnings[0]


def test_sections_that_are_too_thin_for_a_camera_are_warned_of():
    grains = ndimage.gaussian_filter(
        np.random.default_rng(0).normal(size=(15, 90, 90)), (0.6, 2, 2)
    )
    scene = resampled(np.exp(3 * grains) * np.hanning(15)[:, None, None])
    played = Rehearsal("sim-cameras", scene, lambda time_s: (-0.3 * time_s, 0, 0))
    played.play(time_points=8, interval_s=1, rows=64, columns=64)
    assert "may not always have been held" in played.warnings[0]


def test_a_blank_field_moves_nothing_and_says_so():
    played = scan_of("sheet", (0.1, 0.1, 0.1), light_at=lambda time_s: 0)
    played.play(time_points=4, **SCAN)
    assert (played.corrections, played.looks) == (0, 1)
    assert "showed nothing" in played.warnings[0]


def test_a_specimen_that_vanishes_is_not_chased():
    played = scan_of("sheet", (0, 0.1, 0), light_at=lambda time_s: time_s < 2.5)
    played.play(time_points=7, **SCAN)
    assert played.corrections <= 3 and "not always recognised" in played.warnings[0]


@pytest.mark.parametrize("axes", [[[-1, 0], [0, 1]], [[0, 1], [1, 0]]])
def test_a_stage_that_goes_the_wrong_way_is_given_up(axes):
    played = scan_of("sheet", (0, 0.05, -0.03), stage_axes=np.array(axes))
    played.play(time_points=10, hold_focus=False, **SCAN)
    assert "reverse_x" in played.warnings[0]
    assert played.errors_um[-1] == pytest.approx((0, -0.45, 0.27), abs=0.15)


def test_the_scatter_of_a_stage_is_not_amplified():
    played = scan_of("sheet", (0, 0.05, 0.05), stage_error_um=0.15)
    played.play(time_points=25, hold_focus=False, **SCAN)
    assert np.std(np.array(played.errors_um)[:, 1:]) < 1.2 * 0.15 and not played.warnings


def test_a_movie_seldom_breaks():
    played = scan_of("tissue", (-0.06, 0.04, 0)).play(frames=60, **SCAN)
    assert (played.worst_um < TOLERANCE_UM).all() and 1 <= played.breaks <= 4


@pytest.mark.parametrize("has_room", [True, False])
def test_a_position_without_a_reference_follows_another(has_room, monkeypatch):
    if not has_room:
        monkeypatch.setattr(holder, "_REFERENCE_BYTES", 30_000)
    places = [{"stage_x_um": 0, "stage_y_um": 0}, {"stage_x_um": 60 if has_room else 9}]
    played = scan_of("sheet", (0.1, -0.1, 0.1)).play(time_points=4, positions=places, **SCAN)
    assert (played.worst_um < TOLERANCE_UM).all() and played.looks <= 5


@pytest.mark.parametrize("slices", [{"z_slices": 2}, {"z_bottom_um": -0.15, "z_top_um": 0.15}])
def test_a_stack_in_two_colours_is_corrected_once_a_time_point(slices):
    stack = {**slices, "z_step_um": 0.3, "colours": ("red", "green"), "order": "tpcz"}
    played = scan_of("tissue", (0.15, 0.1, 0)).play(time_points=3, **stack, **SCAN)
    assert (played.worst_um < TOLERANCE_UM).all()
    assert played.corrections == 2 and played.looks <= 3


@pytest.mark.parametrize("um_per_s", [0, 0.2])
def test_a_camera_holds_neurons_that_fire(um_per_s):
    scene = photographed(Tissue(1).cells)
    played = Rehearsal("sim-cameras", scene, lambda time_s: np.full(3, um_per_s * time_s))
    played.play(time_points=7, interval_s=1.7)
    assert (played.worst_um < (1 if um_per_s else 0.3)).all()


@pytest.mark.parametrize(
    ("rig_name", "settings", "jump_um", "tolerance_um"),
    [
        ("sim-ism", {"pixels_y": 64, "pixels_x": 64}, (-0.2, 0.3, -0.2), 0.08),
        ("sim-transim", {}, (1.5, -3, 2), 0.7),
        (
            "sim-cameras",
            {"colours": "green,red", "stage_x_um": 2000},  # cells would fire by the real clock
            (0, 4, 3),
            1,
        ),
    ],
)
def test_a_run_undoes_a_jump_and_records_that(
    rig_name, settings, jump_um, tolerance_um, tmp_path, monkeypatch
):
    correction = Lookout.correction

    def jump_first(lookout, visit, look):
        if visit.at == (2, 0, 0, 0):
            bench.jump(*jump_um)
        return correction(lookout, visit, look)

    monkeypatch.setattr(Lookout, "correction", jump_first)
    with photonloom.open_rig(rig_name) as rig:
        bench = rig._microscope.accessories.stage.bench
        with rig.run(tmp_path / "a.h5", frames=1, time_points=8, **HOLD, **settings) as run:
            run.wait()
    assert (run.outcome.status, run.outcome.warnings) == ("complete", ())
    with h5py.File(tmp_path / "a.h5") as file:
        changes = file["photonloom/changes"][:]
    assert set(changes["cause"]) == {b"hold"}
    last = {row["setting"].decode(): row["value"] for row in changes}
    place_um = [last[name] - settings.get(name, 0) if name in last else 0 for name in SHIFTED]
    assert place_um == pytest.approx(jump_um, abs=tolerance_um)


def test_frames_that_cannot_be_shown_to_the_holder_end_no_recording(tmp_path, monkeypatch):
    monkeypatch.setattr(CameraPreview, "update", Mock(side_effect=MemoryError("no room")))
    settings = HOLD | {"rows": 64, "columns": 64, "time_points": 2}
    outcome = photonloom.record("sim-cameras", tmp_path / "a.h5", frames=1, settings=settings)
    assert outcome.status == "complete" and "held no further: no room" in outcome.warnings[0]


@pytest.mark.parametrize(
    ("rig_name", "settings", "words"),
    [
        ("sim-ism", {"pixels_y": 16}, "at least 24 pixels"),
        ("sim-transim", {"stimuli": [{"output": "stimulus", "duration_s": 0.01}]}, "never act"),
        ("sim-cameras", {}, "pixel_um"),
    ],
)
def test_what_cannot_be_held_is_refused(rig_name, settings, words, tmp_path):
    path = tmp_path / "rig.toml"
    path.write_text(rig_text(rig_name).replace("\npixel_um = 0.5", "\n"), encoding="utf-8")
    with photonloom.open_rig(path) as rig, pytest.raises(SettingsError, match=words):
        rig.run(tmp_path / "a.h5", frames=20, **HOLD, **settings).__enter__()
    assert not (tmp_path / "a.h5").exists()
