"""Nothing moves unless it was asked to, and a recording says where everything was."""

import itertools

import pytest

import photonloom
from acquisition.run import Run
from app.rigs.devices import open_microscope
from app.rigs.files import load_rig
from tests.support import experiment_on

SCAN = {"pixels_y": 12, "pixels_x": 16, "dwell_us": 30}
VOLUMES = {"rows": 16, "binning": 4}
WHEEL = '[filter_wheel]\ndriver = "simulated"'


def play(microscope, settings):
    run = Run(experiment_on(microscope, settings, 1))
    run.start()
    assert run.wait(90).status == "complete"
    return run.plan


def test_what_was_moved_by_hand_stays_and_is_recorded(edited_rig):
    with open_microscope(load_rig(edited_rig("sim-ism", simulation=WHEEL))) as microscope:
        devices = microscope.accessories
        devices.stage.move_to(7, -3)
        devices.focus.move_to(1.5)
        devices.filter_wheel.select(2)
        by_hand = {"stage_y_um": 7, "stage_x_um": -3, "focus_um": 1.5, "filter_slot": 2}
        devices.stage.move_to = devices.focus.move_to = devices.filter_wheel.select = None
        plan = play(microscope, SCAN | {"time_points": 2})
        assert by_hand.items() <= plan.settings.items() and plan.point.z_um == 1.5


def test_one_axis_of_the_stage_moves_alone():
    with open_microscope(load_rig("sim-ism")) as microscope:
        microscope.accessories.stage.move_to(7, -3)
        play(microscope, SCAN | {"stage_x_um": 20})
        assert microscope.accessories.stage.position_um() == (7, 20)


@pytest.mark.parametrize(("rig", "small"), [("sim-ism", SCAN), ("sim-transim", VOLUMES)])
def test_stacks_taken_back_to_back_have_the_same_slices(rig, small):
    with open_microscope(load_rig(rig)) as microscope:
        play(microscope, small | {"focus_um": 4})
        for _ in range(2):
            stack = small | {"z_slices": 3, "z_step_um": 2}
            planned = experiment_on(microscope, stack, 1).planned_segments()
            assert [segment.z_um for segment in planned] == [2, 4, 6]
            play(microscope, stack)


@pytest.mark.parametrize(("left_v", "focus_um"), [(0.0, 0), (6.2, 12)])
def test_a_piezo_stays_where_an_earlier_program_left_it(instrument, left_v, focus_um):
    parts = instrument("transim")
    parts.card.leave({"ao3": left_v}, {})
    with open_microscope(parts.file) as microscope:
        assert play(microscope, VOLUMES).settings["focus_um"] == focus_um
    assert parts.card.volts("ao3") == pytest.approx(5 + focus_um / 10)


@pytest.mark.parametrize(("colours", "slots"), [("red,green", [1, 3]), ("green,red", [3, 1])])
def test_each_colour_has_one_filter_as_recorded(edited_rig, colours, slots):
    rig = edited_rig("sim-ism", {"laser_line = 2": "laser_line = 2\nfilter_slot = 3"}, WHEEL)
    with open_microscope(load_rig(rig)) as microscope:
        wheel, start = microscope.accessories.filter_wheel, microscope.scanner.start
        wheel.select(1)
        used = []
        microscope.scanner.start = lambda: used.append(wheel.slot()) or start()
        plans = [play(microscope, SCAN | {"colours": colours, "time_points": 2}) for _ in range(2)]
    assert used == slots * 4
    recorded = [[colour.filter_slot for colour in plan.colours] for plan in plans]
    assert list(itertools.chain(*recorded)) == slots * 2


def test_check_names_a_colour_whose_filter_is_not_on_the_wheel(edited_rig, tmp_path):
    rig = edited_rig("sim-ism", {"laser_line = 2": "laser_line = 2\nfilter_slot = 15"}, WHEEL)
    faults = [finding.text for finding in photonloom.check(rig, tmp_path) if not finding.good]
    assert faults[0] == "[colours.green]: filter_slot must be below the wheel's 6 slots"
