"""Tiles, wells and a stack's ends lie where they should, and what cannot be done is refused."""

import time

import mm_test_adapters
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage.registration import phase_cross_correlation

import photonloom
from acquisition.accessories import Positions
from acquisition.errors import SettingsError
from acquisition.geometry import FieldOfView
from acquisition.run import Run
from acquisition.settings import Settings
from acquisition.sites import sites_of
from acquisition.stage_axes import StageAxes
from acquisition.validation import validated
from app.rigs.devices import open_microscope
from app.rigs.files import load_rig
from app.rigs.settings_files import changed, for_live_view
from simulators.accessories import SimulatedStage
from tests.support import experiment_on

HOME = Positions(stage_y_um=7, stage_x_um=-3, focus_um=1)
FIELD = FieldOfView(size_um=(20, 50))
SCAN = {"pixels_y": 12, "pixels_x": 16, "dwell_us": 30}
PLATE = {"plate": "96", "a1_x_um": 100, "a1_y_um": -200}


def places(home=HOME, field=FIELD, **values):
    """Each site's (y, x), by its name."""
    sites = sites_of(validated(Settings, values, "settings"), home, field)
    whole = ((site.name, site.targets.laid_over(home)) for site in sites)
    return {name: (at.stage_y_um, at.stage_x_um) for name, at in whole}


@pytest.fixture(scope="module")
def ism():
    with open_microscope(load_rig("sim-ism")) as microscope:
        yield microscope


def test_tiles_snake_around_the_present_place():
    assert list(places(tiles_x=3, tiles_y=2).items()) == [
        ("Tile r0 c0", (-2, -48)),
        ("Tile r0 c1", (-2, -3)),
        ("Tile r0 c2", (-2, 42)),
        ("Tile r1 c2", (16, 42)),
        ("Tile r1 c1", (16, -3)),
        ("Tile r1 c0", (16, -48)),
    ]


def test_the_overlap_may_be_typed_in_percent():
    assert places(tiles_x=2, tile_overlap="12,5 %") == places(tiles_x=2, tile_overlap=0.125)


def test_a_position_may_have_its_own_grid():
    listed = "name=a x=100 y=0 tiles_x=1; y=500 tiles_x=1 tiles_y=2; name=A x=9 tiles_x=1; name=b"
    assert places(positions=listed, tiles_x=2, tile_overlap=0) == {
        "a": (0, 100),
        "Position 1 r0 c0": (490, -3),
        "Position 1 r1 c0": (510, -3),
        "A (2)": (7, 9),
        "b r0 c0": (7, -28),
        "b r0 c1": (7, 22),
    }


def test_wells_run_down_and_right_from_a1_and_turn_anticlockwise():
    assert list(places(**PLATE, wells="b2 - a1; C05, A2").items()) == [
        ("A1", (-200, 100)),
        ("A2", (-200, 9100)),
        ("B2", (8800, 9100)),
        ("B1", (8800, 100)),
        ("C5", (17800, 36100)),
    ]
    turned = places(**PLATE, wells=["A3", "B1"], plate_rotation_deg=90)
    assert turned == {"A3": (-18200, 100), "B1": (-200, 9100)}
    assert places(**PLATE, wells="H12", tiles_y=2)["H12 r1 c0"] == (62809, 99100)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(
    names=st.lists(st.sampled_from(["", " ", "a", "A", "a (2)", "a r0 c0", "A1"]), max_size=5),
    own_tiles=st.sampled_from([None, 1, 3]),
    tiles_y=st.integers(1, 2),
    plate=st.sampled_from([{}, PLATE | {"wells": "A1:B2, A1"}]),
)
def test_sites_are_as_many_as_counted_and_have_unique_names(names, own_tiles, tiles_y, plate):
    positions = [{"name": name, "tiles_x": own_tiles} for name in names]
    values = {"positions": positions, "tiles_y": tiles_y, **plate}
    assert len({name.lower() for name in places(**values)}) == Settings(**values).points


def test_the_duration_counts_sites_in_their_order():
    lapse = {"tiles_x": 3, "z_bottom_um": 0, "z_top_um": 0.5, "time_points": 4, "interval_s": 10}
    assert Settings(**lapse).duration_s(frames=5, frame_s=0.1) == 33
    assert Settings(**lapse, order="ptzc").duration_s(frames=5, frame_s=0.1) == 93


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"tiles_x": 1000, "tiles_y": 1000}, "make 1000000 places; .* at most 10000"),
        ({"tiles_x": 2, "field": None}, "pixel_um"),
        ({"tiles_y": 2, "home": Positions()}, r"tiles .* no \[stage\]"),
        ({"positions": "x=1", "home": Positions()}, r"positions .* no \[stage\]"),
        ({"z_top_um": 1, "z_bottom_um": 0, "home": Positions()}, r"no \[focus\]"),
        ({"z_top_um": 3}, "both z_bottom_um and z_top_um"),
        ({"z_top_um": 3, "z_bottom_um": 2, "z_slices": 5}, "make 3 slices, but z_slices is 5"),
        ({"z_top_um": 3000, "z_bottom_um": 0}, "6001 slices; a stack holds at most 2000"),
        ({"wells": "A1"}, "wells need a plate"),
        (PLATE, "needs the wells"),
        ({"plate": "6 wells", "wells": "A1"}, "needs a1_x_um and a1_y_um"),
        (PLATE | {"wells": "A13"}, "no well A13: its last is H12"),
        (PLATE | {"wells": "A1:"}, "is no well"),
        ({"plate": 95}, "did you mean '96-well'"),
    ],
)
def test_what_does_not_fit_is_refused_at_once(values, message):
    started_s = time.process_time()
    with pytest.raises(SettingsError, match=message):
        places(**values)
    assert time.process_time() - started_s < 2


@pytest.mark.parametrize(
    ("values", "depths_um"),
    [
        ({"z_bottom_um": 1, "z_top_um": 2.2}, [1, 1.5, 2, 2.5]),
        ({"z_bottom_um": 0.4, "z_top_um": 0.1, "z_step_um": 0.1}, [0.1, 0.2, 0.3, 0.4]),
        ({"z_bottom_um": 4, "z_top_um": 4}, [4]),
        ({"z_bottom_um": 1, "z_top_um": 1.5, "positions": "z=-3; x=5"}, [-3.25, -2.75, 1, 1.5]),
    ],
)
def test_a_stack_covers_its_ends_in_exact_steps(ism, values, depths_um):
    planned = experiment_on(ism, SCAN | values, 1).planned_segments()
    assert [segment.z_um for segment in planned] == pytest.approx(depths_um)


def test_the_stage_and_focus_go_back(ism):
    ism.accessories.move_to(HOME)
    run = Run(experiment_on(ism, SCAN | {"tiles_y": 2, "z_bottom_um": 4, "z_top_um": 4}, 1))
    run.start()
    assert run.wait(60).status == "complete"
    assert ism.accessories.positions().given() == HOME.given()


def test_the_live_view_stays_where_it_is():
    asked = PLATE | {"wells": "A1", "positions": "x=1", "tiles_x": 2, "z_top_um": 1}
    assert places(**for_live_view(asked)) == {"": (7, -3)}


def test_a_stack_that_is_given_now_replaces_a_loaded_one():
    ends = {"z_bottom_um": 0, "z_top_um": 1}
    assert changed(ends, {"z_slices": 5}) == {"z_slices": 5}
    assert changed({"z_slices": 5}, ends) == ends


def test_a_scan_s_field_follows_its_pan(ism):
    field = experiment_on(ism, SCAN | {"pan_x_um": 3, "pan_y_um": -2}, 1).plan.geometry.field
    assert field.size_um == pytest.approx((0.48, 0.64), rel=0.01)
    assert field.offset_um == pytest.approx((-2, 3), abs=0.03)


def test_transim_s_field_is_what_all_planes_share():
    with open_microscope(load_rig("sim-transim")) as microscope:
        geometry = experiment_on(microscope, {"pan_y_um": 5}, 1).plan.geometry
    staggered = {"stagger_um": (4, -2), "pixel_size_um": (1, 0.5), "alignment": None}
    field = geometry.model_copy(update=staggered).field  # of six planes of 256 x 200
    assert field.size_um == pytest.approx((236, 90))
    assert field.offset_um == pytest.approx((15, -5))


def test_neighbouring_tiles_show_the_same_in_their_overlap(tmp_path):
    mosaic = {"tiles_x": 2, "tiles_y": 2, "tile_overlap": 0.5, "stage_x_um": 2000}
    photonloom.record("sim-cameras", tmp_path / "tiles.h5", frames=1, settings=mosaic)
    corners = []
    for position, part in (0, np.s_[128:, 160:]), (2, np.s_[:128, :160]):
        with photonloom.open_file(tmp_path / "tiles.h5", position) as images:
            corners.append(images[0, 0, 0][part].astype(float))
    assert np.corrcoef(corners[0].ravel(), corners[1].ravel())[0, 1] > 0.8
    assert phase_cross_correlation(*corners, normalization=None)[0].tolist() == [0, 0]


@pytest.mark.parametrize(
    ("keys", "own_um"),
    [
        ({}, (2, 5)),
        ({"reverse_x": True}, (2, -5)),
        ({"swap_xy": True}, (5, 2)),
        ({"swap_xy": True, "reverse_y": True}, (5, -2)),
    ],
)
def test_a_turned_stage_is_sent_and_read_in_the_image_s_axes(ism, keys, own_um):
    own = SimulatedStage(ism.accessories.stage.bench)
    stage = StageAxes(**keys).oriented(own)
    stage.move_to(2, 5)
    assert (own.position_um(), stage.position_um()) == (own_um, (2, 5))


def test_the_rig_s_keys_turn_micro_manager_s_stage(edited_rig):
    folder = mm_test_adapters.device_adapter_path()
    table = f"""[stage]
    adapter = "DemoCamera"
    device = "DXYStage"
    folder = '{folder}'
    swap_xy = true
    reverse_x = true
    driver = "micromanager" """
    rig = edited_rig("sim-ism", {'[stage]\ndriver = "simulated"': table})
    with open_microscope(load_rig(rig)) as microscope:
        stage = microscope.accessories.stage
        stage.move_to(3, 6)
        assert stage.position_um() == pytest.approx((3, 6), abs=0.02)
        assert stage._real._stage.position_um() == pytest.approx((-6, 3), abs=0.02)


def test_a_place_beyond_the_limits_is_refused_by_its_name(edited_rig):
    rig = edited_rig("sim-ism", {"[stage]": '[stage]\nmax_x_um = "1 mm"\nmin_y_um = -20'})
    refusals = {
        "position 'far r0 c1': stage_x_um = 1000.2.* max_x_um = 1000": {
            "positions": "x=0; name=far x=1000 tiles_x=2"
        },
        "position 'deep': focus_um = 50.5": {"positions": "name=deep z=50", "z_slices": 3},
        "^stage_y_um = -21 is outside .* min_y_um = -20": {"stage_y_um": -21},
    }
    with open_microscope(load_rig(rig)) as microscope:
        for message, values in refusals.items():
            with pytest.raises(SettingsError, match=message):
                experiment_on(microscope, SCAN | values, 1)
        assert microscope.accessories.stage.position_um() == (0, 0)
