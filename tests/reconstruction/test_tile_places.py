"""Offsets between tiles, and the places that follow from them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from reconstruction.progress import ignore_progress
from reconstruction.stitching.layout import overlapping_pairs
from reconstruction.stitching.links import Link, Linker, usual_reach_px
from reconstruction.stitching.placing import placed
from reconstruction.stitching.registration import registered
from tests.mosaics import Grid, seams_px, texture

GRID = Grid((3, 3), (72, 96))


def placement_of(tiles, grid=GRID):
    linker = Linker(lambda n: tiles[n].astype(np.float32), grid.tile, usual_reach_px(grid.tile))
    pairs = overlapping_pairs(grid.nominal_px, grid.tile)
    return registered(linker, grid.nominal_px, pairs, ignore_progress)


def exact_links(grid, true_px):
    return [
        Link(pair, true_px[pair.second] - true_px[pair.first], np.eye(2) / 0.03**2)
        for pair in overlapping_pairs(grid.nominal_px, grid.tile)
    ]


@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(
    counts=st.sampled_from([(1, 2), (2, 1)]),
    tile=st.tuples(st.integers(60, 110), st.integers(60, 110)),
    error_px=st.tuples(st.floats(-5, 5), st.floats(-5, 5)),
)
def test_an_offset_is_found_to_a_tenth_of_a_pixel(counts, tile, error_px):
    grid = Grid(counts, tile, overlap=0.3)
    true_px = grid.nominal_px + np.array([(0, 0), error_px])
    (link,) = placement_of(grid.cut(texture(grid.scene_shape), true_px), grid).links
    np.testing.assert_allclose(link.offset_px, true_px[1] - true_px[0], atol=0.1)


@pytest.mark.parametrize("camera", ["noise", "hot", "specks", "lines", "vignette"])
def test_a_cameras_own_pattern_matches_nothing(camera):
    rng = np.random.default_rng(0)
    y, x = np.indices(GRID.tile)
    spots = 5000.0 * (rng.random(GRID.tile) < 0.004)
    pattern = {
        "noise": 0 * y,
        "hot": spots,
        "specks": ndimage.gaussian_filter(spots, 1.2),
        "lines": rng.uniform(0, 50, 72)[y] + rng.uniform(0, 50, 96)[x],
        "vignette": 3000 - 0.5 * np.hypot(y - 30, x - 50) ** 2,
    }[camera]
    tiles = rng.poisson(100 + pattern, (9, *GRID.tile))
    assert not placement_of(tiles).links
    tiles[:6] += GRID.cut(4 * texture(GRID.scene_shape), GRID.missed())[:6].astype(int)
    is_matched = np.isfinite(placement_of(tiles).tile_residuals_px)
    assert is_matched.tolist() == 6 * [True] + 3 * [False]


@pytest.mark.parametrize("period_px", [5, 9, 14])
def test_a_periodic_pattern_gives_no_false_shift(period_px):
    y, x = 2 * np.pi / period_px * np.indices(GRID.scene_shape)
    true_px = GRID.missed()
    for scene in (np.sin(y) * np.sin(x), np.sin(y + 0.4 * x)):
        tiles = np.random.default_rng(0).poisson(600 + 500 * GRID.cut(scene, true_px))
        for (first, second), offset_px, precision in placement_of(tiles).links:
            error_px = offset_px - (true_px[second] - true_px[first])
            assert error_px @ precision @ error_px < 5**2  # which is free along a grating


def test_two_lone_fibres_place_a_tile_once_the_others_have_shown_the_stages_scatter():
    scene, true_px = texture(GRID.scene_shape), GRID.missed()
    y, x = np.indices(GRID.scene_shape)
    fibres = np.exp(-((y - 0.3 * x - 130) ** 2) / 8) + np.exp(-((x + 0.2 * y - 90) ** 2) / 8)
    scene[120:, :125] = (500 + 600 * fibres)[120:, :125]  # all of tile 6, and a little more
    placement = placement_of(np.random.default_rng(0).poisson(GRID.cut(scene, true_px).clip(0)))
    assert np.ptp(placement.places_px - true_px, axis=0).max() < 0.2


def test_tiles_of_unrelated_scenes_match_nowhere():
    for sigma_px in (1.5, 4, 8):
        assert not placement_of([texture(GRID.tile, seed, sigma_px) for seed in range(9)]).links


def test_a_false_link_is_outvoted():
    grid = Grid((3, 4))
    true_px = grid.missed()
    links = exact_links(grid, true_px)
    links[7] = links[7]._replace(offset_px=links[7].offset_px + np.array([6, -4]))
    placement = placed(grid.nominal_px, links)
    assert placement.contradicted == 1
    assert np.ptp(placement.places_px - true_px, axis=0).max() < 0.01


def test_an_empty_tile_follows_the_turn_of_the_camera_that_the_others_show():
    grid = Grid((4, 5))
    true_px = grid.nominal_px @ np.array([[1, 0.02], [-0.02, 1.01]])
    links = [link for link in exact_links(grid, true_px) if 0 not in link.pair]
    placement = placed(grid.nominal_px, links)
    assert np.ptp(placement.places_px - true_px, axis=0).max() < 0.05
    assert np.isnan(placement.tile_residuals_px).tolist() == [True] + 19 * [False]


@pytest.mark.parametrize(("photons", "least_firm"), [(1, 15), (0.2, 0)])
def test_firm_neighbours_with_six_pixels_of_overlap_are_in_step(photons, least_firm):
    grid = Grid((4, 4), (64, 64), overlap=0.1)
    true_px = grid.missed(1.2)
    light = photons * grid.cut(texture(grid.scene_shape, sigma_px=2), true_px).clip(0)
    placement = placement_of(np.random.default_rng(0).poisson(light), grid)
    errors = np.where(placement.is_firm[:, None], placement.places_px - true_px, np.nan)
    assert placement.is_firm.sum() >= least_firm
    assert seams_px(errors, grid.counts).max(initial=0) < 0.5


def test_neighbours_that_only_the_stage_relates_are_not_both_firm():
    grid = Grid((2, 4))
    links = exact_links(grid, grid.missed())
    within_halves = [link for link in links if link.pair not in [(1, 2), (5, 6)]]
    is_firm = placed(grid.nominal_px, within_halves, [link.pair for link in links]).is_firm
    assert not is_firm[[1, 2]].all() and not is_firm[[5, 6]].all() and is_firm.sum() == 6


def test_a_leap_from_the_stages_place_needs_a_loop_to_bear_it_out():
    grid = Grid((3, 4))
    true_px = grid.missed()
    true_px[0] += (12, -9)
    links = exact_links(grid, true_px)
    pairs = [link.pair for link in links]
    assert placed(grid.nominal_px, links, pairs).is_firm.all()
    alone = placed(grid.nominal_px, links[1:], pairs)
    assert alone.contradicted == 1 and not alone.is_matched[0]
