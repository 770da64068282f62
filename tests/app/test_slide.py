"""The map of the slide, without the window."""

import numpy as np
import pytest

import photonloom
from acquisition.errors import SettingsError
from acquisition.geometry import FieldOfView
from acquisition.listed_positions import ListedPosition
from acquisition.points import Index
from app.viewing.slide.area import Area, Framing, as_areas
from app.viewing.slide.canvas import UNSEEN, Canvas
from app.viewing.slide.glimpses import Glimpse, Glimpser, Overview
from app.viewing.slide.listing import mosaic_over, order_after_step, typed_tiles
from app.viewing.slide.placing import Placer
from app.viewing.slide.route import route_of
from app.viewing.slide.seen import Seen

FIELD = FieldOfView((20.0, 30.0), offset_um=(3.0, -7.0))


def tile(centre_um, value=100.0, shape=(20, 30)):
    return Overview.of(np.full(shape, value, np.float32), (20 / shape[0], 30 / shape[1]), centre_um)


def painted(seen, framing):
    canvas = Canvas(framing, seen.within(framing.area))
    while canvas.waiting:
        canvas.paint(7)
    return canvas


def test_pictures_lie_at_their_places_and_sizes_with_the_newest_on_top():
    seen = Seen()
    ramp = np.arange(600, dtype=np.float32).reshape(20, 30)
    seen.lay(Overview.of(ramp, (1, 1), (110, -35)))
    seen.lay(tile((120, -15), 1000))
    expected = np.full((40, 60), np.nan, np.float32)
    expected[:20, :30] = ramp
    expected[10:30, 20:50] = 1000
    canvas = painted(seen, Framing((120, -20), 1.0, (40, 60)))
    np.testing.assert_array_equal(canvas.values, expected)
    np.testing.assert_array_equal(canvas.greys(seen.levels()) == UNSEEN, np.isnan(expected))
    close = painted(seen, Framing((103.5, -44.5), 0.002, (40, 60)))
    assert (close.values == ramp[3, 5]).all()
    far = painted(seen, Framing((0, 0), 1000.0, (40, 60)))
    assert np.isfinite(far.values).sum() == 1


def test_a_zoom_keeps_the_place_under_the_pointer():
    framing = Framing((120, -20), 3.0, (40, 60))
    assert framing.zoomed(2.5, (7, 51)).place_um((7, 51)) == pytest.approx(
        framing.place_um((7, 51))
    )


def test_memory_is_bounded_and_the_newest_stay_sharp():
    seen = Seen(most_bytes=200_000, most_pictures=150)
    for visit in range(50):  # a time-lapse that wanders a little
        seen.lay(tile((0.1 * (visit % 2), 0)))
    assert len(seen.pictures) == 1
    for number in range(200):
        seen.lay(tile((0, 27 * number), shape=(40, 60)))
        assert sum(each.pixels.nbytes for each in seen.pictures) == seen.nbytes <= 200_000
    assert len(seen.pictures) == len(seen.areas) == 150
    assert seen.pictures[0].pixels.size < seen.pictures[-1].pixels.size
    assert seen.pictures[0].area == Area.around((0, 27 * 50), (20, 30))


def test_the_contrast_suits_a_small_specimen_on_a_large_slide_with_some_dirt():
    seen = Seen()
    for number, value in enumerate([100] * 200 + [900] * 4 + [60_000]):
        seen.lay(tile((0, 27 * number), value))
    assert seen.levels() == (100, 900)


def test_a_frame_is_laid_only_where_the_stage_stood_throughout():
    placer = Placer()
    placer.begin_run(1, Index(1, 1, 1, 1), is_recording=False)

    def places(began_s, reading_um, run=1):
        """Of a frame that takes a second, and is followed by that reading."""
        assert placer.take(Glimpse(run, tile((0, 0)), (5, 9), 0, began_s, began_s + 1)) == []
        return [each.area.centre_um for each in placer.note_reading(reading_um, began_s + 1.5)]

    assert places(0, (5.5, 9)) == [(5.5, 9)]  # a stage may miss its target
    assert places(2, (5.5, 40)) == []  # a hand moves it
    assert places(4, (5.5, 40)) == [(5.5, 40)]
    placer.note_reading((5.5, 70), 6.5)  # there and back within one slow frame
    assert places(6, (5.5, 40)) == []
    placer.begin_run(2, Index(1, 1, 1, 1), is_recording=False)
    assert places(8, (5.5, 40), run=2) == []  # moved before the run's first reading


def test_a_recordings_stack_leaves_its_middle_slice_unless_a_hand_moved_the_stage():
    placer = Placer()
    placer.begin_run(1, Index(1, 1, 5, 1), is_recording=True)
    laid = [len(placer.take(Glimpse(1, tile((0, 0)), (5, 9), z, 0, 1))) for z in range(5)]
    assert laid == [1, 1, 1, 0, 0]
    assert placer.misplaced((5, 30)) == Area.around((5, 9), (20, 30))
    placer.take(Glimpse(1, tile((0, 0)), (5, 9), 0, 0, 1))
    assert placer.misplaced((5.5, 9)) is None and placer.misplaced((5, 30)) is None


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("sim-ism", {"pixels_y": 16, "pixels_x": 24, "pan_x_um": 3, "pan_y_um": -1}),
        ("sim-transim", {"pan_y_um": 20}),
    ],
)
def test_a_glimpse_holds_the_kinds_field(name, settings):
    with photonloom.open_rig(name) as rig, rig.run(frames=1, stage_x_um=40, **settings) as run:
        (frame,) = run
    glimpser = Glimpser()
    glimpse = glimpser.glimpse(1, frame)
    field = frame.plan.geometry.field
    assert glimpse.stage_um == (0, 40)
    assert glimpse.overview.area.size_um == pytest.approx(
        np.multiply(frame.image_shape, frame.pixel_size_um)
    )
    shared = as_areas([Area.around(field.offset_um, field.size_um)])
    assert glimpse.overview.area.grown(1e-6).holds(shared).all()
    assert glimpser.glimpse(1, frame) is None  # too soon for another of that point


def test_a_mosaic_has_just_enough_tiles_to_cover_its_rectangle():
    area = Area(100, -50, 150, 70)
    position = ListedPosition(**mosaic_over(area, FIELD, 0.2))
    assert (position.tiles_y, position.tiles_x) == (3, 5)
    route = route_of({"positions": (position,), "tile_overlap": 0.2}, (0, 0), FIELD)
    assert len(route.tiles) == 15
    assert route.outlines[0] == pytest.approx(Area.around(area.centre_um, (52, 126)))
    with pytest.raises(SettingsError, match="size of the field"):
        mosaic_over(area, None, 0.2)


def test_a_route_shows_what_it_can_of_settings_that_a_run_would_refuse():
    positions = (ListedPosition(stage_x_um=50, tiles_x=3), ListedPosition(stage_x_um=51))
    plate = {"plate": "6-well", "a1_x_um": 1e3, "a1_y_um": -2e3, "plate_rotation_deg": 0}
    route = route_of({"positions": positions, **plate}, (8, 0), FIELD)  # with no wells yet
    assert len(route.tiles) == 4 and route.plate.names == ("A1", "A2", "A3", "B1", "B2", "B3")
    assert Area(*route.plate.wells[0]).centre_um == pytest.approx((-2e3, 1e3))
    assert [route.position_at((11, x_um), 1) for x_um in (43, 70, 200)] == [1, 0, None]
    assert len(route_of({"positions": positions}, (8, 0), None).tiles) == 2


def test_rows_step_together_and_stop_at_the_ends():
    assert order_after_step(5, {0, 2, 3}, is_up=True) == [0, 2, 3, 1, 4]
    assert order_after_step(5, {0, 3, 4}, is_up=False) == [1, 0, 2, 3, 4]
    assert typed_tiles("4") == {"tiles_x": 4, "tiles_y": 4}
    assert typed_tiles("") == {"tiles_x": None, "tiles_y": None}
