"""`stitch` on runs that were steered, held or continued."""


import numpy as np
import pytest

import photonloom
from tests.mosaics import PIXEL_UM, Grid, as_tile, texture
from tests.results import write_positions

GRID = Grid(overlap=0.3)
SCENE = texture(np.add(GRID.scene_shape, 40)).astype(np.float32)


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
