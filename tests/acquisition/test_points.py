import itertools
from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

import photonloom
from acquisition.accessories import Positions
from acquisition.lateness import Lateness
from acquisition.points import Index, Schedule
from acquisition.run import Run
from acquisition.settings import ORDERS
from app.rigs.devices import open_microscope
from app.rigs.files import load_rig
from drivers.errors import DeviceError
from tests.support import SMALL_SCAN, call_command, experiment_on

counts = st.integers(1, 4)


@given(counts, counts, counts, counts)
def test_every_point_comes_once_with_the_targets_of_its_index(times, places, slices, colours):
    positions = tuple(Positions(focus_um=10 * n, stage_x_um=-n) for n in range(places))
    slots = (3, None, 0, 1)[:colours]
    points = list(Schedule(times, 2.5, positions, slices, 0.5, slots))
    indexes = [point.index for point in points]
    assert indexes == sorted(set(indexes)) and len(points) == times * places * slices * colours
    for point in points:
        time, position, z, colour = point.index
        assert point.due_s == 2.5 * time
        assert point.targets == Positions(
            focus_um=10 * position + 0.5 * z - 0.25 * (slices - 1),
            stage_x_um=-position,
            filter_slot=slots[colour],
        )


def test_points_are_made_as_they_are_needed():
    endless = Schedule(time_points=10**12, filter_slots=(None, None))
    assert list(itertools.islice(endless, 3))[-1].index == Index(time=1)


@given(counts, counts, counts, counts, st.sampled_from(ORDERS))
def test_the_last_axis_of_the_order_changes_fastest(times, places, slices, colours, order):
    positions = (Positions(focus_um=0),) * places
    schedule = Schedule(times, 1, positions, slices, 0.5, (None,) * colours, order)
    by_letter = [dict(zip("tpzc", point.index, strict=True)) for point in schedule]
    in_order = [tuple(index[axis] for axis in order) for index in by_letter]
    assert in_order == sorted(set(in_order)) and len(in_order) == schedule.count
    within_time = order.partition("t")[2]
    for point, index in zip(schedule, by_letter, strict=True):
        assert point.opens_time_point == (not any(index[axis] for axis in within_time))


@pytest.mark.parametrize(
    ("order", "interval_s", "done", "lapsed_s", "left_s"),
    [
        ("tpzc", 100, 0, 0, 212),
        ("tpzc", 100, 6, 40, 172),
        ("tpzc", 100, 15, 206, 6),
        ("tpzc", 5, 3, 6, 30),
        ("ptzc", 100, 0, 0, 412),
        ("ptzc", 100, 12, 30, 176),
        ("tpzc", 100, 18, 212, 0),
    ],
)
def test_the_time_left_counts_waits_and_points(order, interval_s, done, lapsed_s, left_s):
    schedule = Schedule(3, interval_s, (Positions(focus_um=0),) * 2, 3, 1, order=order)
    assert schedule.time_left_s(done, 2, lapsed_s) == pytest.approx(left_s)


def test_a_run_visits_each_position_once_and_goes_back(tmp_path):
    with open_microscope(load_rig("sim-ism")) as microscope:
        stage, visited = microscope.accessories.stage, []
        move = stage.move_to
        stage.move_to = lambda *place: (visited.append(place), move(*place))
        positions = [{"stage_x_um": 5, "name": "é"}, {"stage_x_um": -7, "focus_um": 3}]
        settings = SMALL_SCAN | {"z_slices": 2, "focus_um": 1, "positions": positions}
        run = Run(experiment_on(microscope, settings, 1), tmp_path / "a.h5")
        run.start()
        assert run.wait(60).status == "complete"
        assert microscope.accessories.focus.position_um() == 1
    assert visited == [(0, 5), (0, -7), (0, 0)]
    first, second = (photonloom.info(tmp_path / "a.h5", position=n) for n in range(2))
    assert (first["depths_um"], second["depths_um"]) == ([0.75, 1.25], [2.75, 3.25])
    assert (first["position_name"], list(second["stage_um"])) == ("é", [0, -7])


def test_a_stage_that_failed_is_not_sent_anywhere_else():
    with open_microscope(load_rig("sim-ism")) as microscope:
        stage = microscope.accessories.stage
        stage.move_to = Mock(side_effect=[None, DeviceError("it hit its limit switch")])
        run = Run(experiment_on(microscope, SMALL_SCAN | {"tiles_x": 3}, 1))
        run.start()
        assert run.wait(60).reason == "it hit its limit switch" and stage.move_to.call_count == 2


@pytest.mark.parametrize(
    ("interval_s", "delays_s", "late"),
    [
        (10, [0.1, 0.4], None),
        (10, [3, 6], "2 of the time points started late, by up to 6 s"),
        (0.2, [0.15, 0.05], "1 of the time points started late, by up to 0.15 s"),
        (0, [40, 80], None),
    ],
)
def test_only_time_points_that_miss_their_interval_are_late(interval_s, delays_s, late):
    lateness = Lateness(interval_s)
    for delay_s in delays_s:
        lateness.note(delay_s)
    assert lateness.warning.startswith(late) if late else lateness.warning == ""


def test_a_recording_says_at_once_that_its_trials_were_late(tmp_path):
    settings = SMALL_SCAN | {"time_points": 2, "interval_s": 0.05}
    outcome = photonloom.record("sim-ism", tmp_path / "a.h5", frames=3, settings=settings)
    assert outcome.status == "complete" and "started late" in outcome.warnings[0]
    options = [f"--set={name}={value}" for name, value in settings.items()]
    done = call_command("record", "sim-ism", "-o", tmp_path / "b.h5", "--frames", 3, *options)
    assert done.returncode == 0 and "Warning: 1 of the time points started late" in done.stdout
