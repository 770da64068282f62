"""`stitch` on runs that were steered, held or continued."""

import numpy as np
import pytest

import photonloom
from acquisition.errors import FileError, SettingsError
from acquisition.files.events import Event
from tests.mosaics import PIXEL_UM, Grid, as_tile, texture
from tests.results import write_positions

GRID = Grid(overlap=0.3)
SCENE = texture(np.add(GRID.scene_shape, 60)).astype(np.float32)


def cut(place_px, size=GRID.tile):
    top, left = np.rint(place_px).astype(int)
    return SCENE[top : top + size[0], left : left + size[1]]


def moved_tiles(moves_px, shape, tile_s, step_s):
    """From moves (step, tile, 2), whose steps lie along one of the axes (t, z, channel)."""
    tiles = []
    for number, (place_px, own_px) in enumerate(
        zip(GRID.nominal_px, moves_px.swapaxes(0, 1), strict=True)
    ):
        images = np.reshape([cut(place_px + each) for each in own_px], (*shape, *GRID.tile))
        moves_um = np.pad(own_px * PIXEL_UM, [(0, 0), (1, 0)]).reshape(*shape, 3)
        times_s = (number * tile_s + step_s * np.arange(len(own_px))).reshape(shape)
        tiles.append(as_tile(images, place_px, moves_um=moves_um, times_s=times_s))
    return tiles


@pytest.mark.parametrize(
    ("shape", "tile_s", "step_s"),
    [((3, 1, 1), 1.0, 60), ((3, 1, 1), 60.0, 1), ((1, 3, 1), 60.0, 1), ((1, 1, 3), 60.0, 1)],
    ids=["time-lapse", "movies", "stacks", "colours"],
)
def test_steered_tiles_lie_at_their_own_places_and_a_shared_move_shifts_nothing(
    tmp_path, shape, tile_s, step_s
):
    moves_px = np.zeros((3, 6, 2))
    moves_px[1, 4:] = moves_px[2] = (5, 30)  # beyond the reach of a search
    tiles = moved_tiles(moves_px, shape, tile_s, step_s)
    result = photonloom.stitch(write_positions(tmp_path / "tiles.h5", tiles))
    first_px, steered_px, last_px = (np.array(each["places_px"]) for each in result["rounds"])
    np.testing.assert_allclose(steered_px - first_px, moves_px[1], atol=0.05)
    np.testing.assert_allclose(last_px, first_px, atol=0.05)
    shared_um = result.images.series.moves_um.reshape(3, 3)[:, 1:]
    np.testing.assert_allclose(shared_um, moves_px[:, 0] * PIXEL_UM)
    for image, move_px in zip(result.image, moves_px[:, 0], strict=True):
        wanted = cut(GRID.nominal_px[0] + move_px, image.shape)
        np.testing.assert_allclose(image[image > 0], wanted[image > 0], atol=15)


def piece(path, minute, points_of, slices=2, move_px=(0, 0), size=GRID.tile):
    """A file with those time points at those tiles, whose light is that many times the scene's."""
    tiles = []
    for number, points in points_of.items():
        place_px = GRID.nominal_px[number] + move_px
        images = np.tile(minute * cut(place_px, size), (len(points), slices, 1, 1, 1))
        times_s = number + 10.0 * (np.array(points) - points[0])
        facts = {
            "position_name": f"tile {number}",
            "started": f"2026-01-01T10:0{minute}:00+00:00",
            "markers": (Event(trigger=0, time_s=1, text=path.name),),
            "depths_um": (0, 2)[:slices],
            "time_points": np.array(points),
            "times_s": np.tile(times_s[:, None, None], (1, slices, 1)),
        }
        tiles.append(as_tile(images, place_px, **facts))
    return write_positions(path, tiles)


def test_later_files_replace_and_extend_the_tiles_of_their_name(tmp_path):
    files = [
        piece(tmp_path / "k.h5", 1, {number: [0, 1][: 1 + (number < 2)] for number in range(6)}),
        piece(tmp_path / "k2.ome.tif", 2, {number: [1] for number in range(6)}, move_px=(0, 20)),
        piece(tmp_path / "k3.h5", 3, {0: [2]}, slices=1, move_px=(0, 20)),
    ]
    result = photonloom.stitch(files)
    images = result.images
    assert images.shape[:2] == (3, 2) and result["tile_files"][:2] == ["k3.h5", "k2.ome.tif"]
    assert images.times_s.tolist() == [0, 60, 120] and "10:01:00" in images.metadata["started"]
    assert [each["time_s"] for each in images.metadata["markers"]] == [1, 61, 121]
    assert images.moves_um[:, 2].tolist() == [0, 20 * PIXEL_UM[1], 20 * PIXEL_UM[1]]
    for time, move_px in enumerate([(0, 0), (0, 20)]):
        wanted = cut(GRID.nominal_px[0] + move_px, images.shape[-2:])
        np.testing.assert_allclose(images[time, 1, 0] / (1 + time), wanted, atol=15)
    assert images[2, 0].any() and not images[2, 1].any()


def test_files_that_do_not_continue_each_other_are_refused_or_warned_of(tmp_path):
    first = piece(tmp_path / "k.h5", 1, {0: [0], 1: [0]})
    later = piece(tmp_path / "k2.h5", 2, {1: [0], 2: [0]})
    assert any("older than k2.h5" in each for each in photonloom.stitch([later, first])["warnings"])
    with pytest.raises(FileError, match=r"'tile 1' of .* cannot continue"):
        photonloom.stitch([first, piece(tmp_path / "other.h5", 2, {1: [0]}, size=(32, 32))])
    with pytest.raises(SettingsError, match="--times counts within one file"):
        photonloom.stitch([first, later], times="0")
