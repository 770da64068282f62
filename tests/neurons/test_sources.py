"""Telling cells from each other, from the neuropil and from noise."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, signal, sparse

import photonloom
from app.jobs.neurons import search
from reconstruction.neurons.sources.finding import find_sources
from reconstruction.neurons.sources.plane import Sources
from reconstruction.neurons.sources.readout import Readout
from reconstruction.neurons.sources.significance import are_significant, p_value
from reconstruction.neurons.sources.size import USUAL_DIAMETER_PX, cell_sizes, typical_diameter_px

SHAPE = (56, 72)
SCATTERED_PX = np.array([(12, 14), (15, 40), (11, 60), (38, 12), (43, 33), (35, 55)])


def rings(centres_px, diameter_px=9, shape=SHAPE):
    y, x = np.indices(shape)
    radii = np.array([np.hypot(y - down, x - right) for down, right in centres_px]) / diameter_px
    return ndimage.gaussian_filter((radii < 0.5) - 0.6 * (radii < 0.25), 0.7, axes=(1, 2))


def transients(rng, count, bins=240, chance=0.025):
    return signal.lfilter([1], [1, -0.75], rng.random((count, bins)) < chance)


def neuropil(rng, bins=240, shape=SHAPE):
    """As (y, x, bin): four broad, uneven patterns on one fine texture."""
    broad = ndimage.gaussian_filter(rng.normal(size=(*shape, 4)), 12, axes=(0, 1))
    texture = ndimage.gaussian_filter(rng.normal(size=(*shape, 1)), 1.5, axes=(0, 1))
    patterns = np.exp(0.6 * broad / broad.std() + 0.2 * texture / texture.std())
    return patterns @ (1 + 0.6 * transients(rng, 4, bins, chance=0.1)) / 4


def imaged(rng, footprints, dff, photons=40):
    light = neuropil(rng, dff.shape[1], footprints.shape[1:])
    return photons * (light + np.moveaxis(footprints, 0, -1) @ (1 + dff))


def cells_in(rng, light):
    sources = find_sources(rng.poisson(light).astype(np.float32), 9)
    return sources.only(sources.is_cell)


def order_of(found_px, true_px, within_px=1.5):
    """The find for each cell. There must be exactly one, and no other."""
    apart_px = np.linalg.norm(true_px[:, None] - found_px, axis=-1)
    assert len(found_px) == len(true_px)
    assert apart_px.min(axis=1).max() < within_px
    return apart_px.argmin(axis=1)


def traces_of(light, rng, **options):
    """`light` is (plane, y, x, time)."""
    movie = np.moveaxis(rng.poisson(light), -1, 0).astype(np.uint16)
    return photonloom.traces(movie, axes="TZYX", rate_hz=4, offset=0, still=True, **options)


def test_cells_that_overlap_by_half_do_not_show_in_each_other():
    rng = np.random.default_rng(0)
    centres_px = np.array([(20, 22), (22, 27), (25, 22), (40, 55)])
    dff = transients(rng, 4)
    found = traces_of(imaged(rng, rings(centres_px), dff, photons=150)[None], rng).datasets
    traces = found["dff"][order_of(found["centre_px"], centres_px)]
    causes = np.vstack([dff, np.ones(dff.shape[1])])
    shares = np.linalg.lstsq(causes.T, traces.T)[0][:4]
    assert abs(shares / shares.diagonal() - np.eye(4)).max() < 0.06


def test_cells_that_always_fire_together_are_not_taken_for_neuropil():
    rng = np.random.default_rng(1)
    dff = np.tile(2 * transients(rng, 1), (6, 1))
    order_of(cells_in(rng, imaged(rng, rings(SCATTERED_PX), dff)).centres_px, SCATTERED_PX)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("flicker", [0, 0.3])
def test_silent_cells_in_an_active_neuropil_and_unsteady_light_are_not_found(seed, flicker):
    rng = np.random.default_rng(seed)
    light = imaged(rng, 3 * rings(SCATTERED_PX), np.zeros((6, 240)), photons=10 ** (1 + seed))
    light *= (1 + flicker * transients(rng, 1)[0]) * np.linspace(1, 0.7, 240)
    assert not cells_in(rng, light).footprints.nnz


@pytest.mark.parametrize("zoom", [0.5, 1, 2.5])
def test_the_size_of_cells_is_found(zoom):
    rng = np.random.default_rng(2)
    centres_px = zoom * SCATTERED_PX
    footprints = rings(centres_px, 9 * zoom, np.multiply(SHAPE, zoom).astype(int))
    light = 20 + 40 * np.moveaxis(footprints, 0, -1) @ (1 + transients(rng, 6, 150, 0.04))
    found = traces_of(light[None], rng)
    assert found["diameter_px"] == pytest.approx(9 * zoom, rel=0.15, abs=2)  # blur adds to it
    order_of(found.datasets["centre_px"], centres_px)


def test_a_cell_on_the_seam_of_two_tiles_counts_once(monkeypatch):
    monkeypatch.setattr(search, "_TILE_DIAMETERS", 6.5)
    rng = np.random.default_rng(3)
    centres_px = np.array([(8, 33), (18, 35.5), (28, 36), (38, 37), (48, 39), (25, 12)])
    light = imaged(rng, rings(centres_px), transients(rng, 6))
    order_of(traces_of(light[None], rng, diameter_px=9).datasets["centre_px"], centres_px)


def test_a_cell_in_two_planes_counts_once_and_the_cell_below_another_counts_too():
    rng = np.random.default_rng(4)
    footprints, dff = rings(SCATTERED_PX[:3]), transients(rng, 4)
    upper = imaged(rng, footprints * [[[1]], [[0.5]], [[1]]], dff[:3])
    lower = imaged(rng, footprints * [[[0.5]], [[1]], [[1]]], dff[[0, 1, 3]])
    found = traces_of(np.stack([upper, lower]), rng).datasets
    columns = found["centre_px"][:, 1].round(-1)
    assert sorted(zip(found["plane"], columns, strict=True)) == [(0, 10), (0, 60), (1, 40), (1, 60)]


def test_the_readout_gives_each_cell_its_own_change_in_counts():
    footprints = rings([(20, 22), (22, 27)])
    footprints /= footprints.max(axis=(1, 2), keepdims=True)
    y, x = np.indices(SHAPE)
    frame = 50 + 30 * footprints[0] + 0.4 * y - 0.2 * x
    given = Sources.given(sparse.csr_array(footprints.reshape(2, -1)), SHAPE)
    readout = Readout(given, np.full(SHAPE, 20, np.float32), 9)
    changes = readout.changes(frame[readout.y, readout.x, None].astype(np.float32))
    own = np.average(30 * footprints[0], weights=footprints[0])
    assert changes[:, 0] == pytest.approx([own, 0], abs=0.05)


@settings(max_examples=8, derandomize=True, deadline=None)
@given(bins=st.integers(20, 600), tail=st.floats(0, 3), seed=st.integers(0, 99))
def test_values_in_a_random_order_are_seldom_significant_however_long_their_tail(bins, tail, seed):
    rng = np.random.default_rng(seed)
    values = np.exp(tail * rng.normal(size=bins)) + rng.normal(size=bins)
    p_values = np.array([p_value(rng.permutation(values)) for _ in range(100)])
    assert np.count_nonzero(p_values < 0.05) <= 10
    assert p_values.min() > 1e-4


def test_the_p_value_is_the_share_of_all_orders_that_are_as_clustered():
    trace = np.tile([0, 0.1], 4) - np.arange(8) / 1000
    trace[2:5] = 5, 6, 5.5
    orders = list(itertools.combinations(range(8), 3))
    in_one_run = [chosen for chosen in orders if np.ptp(chosen) == 2]
    assert p_value(trace) == pytest.approx(len(in_one_run) / len(orders))


def test_a_faint_cell_counts_among_many_sure_ones_and_not_alone():
    assert not are_significant(np.array([1e-3]), tests=500).any()
    assert are_significant(np.append(np.full(99, 1e-9), 1e-3), tests=500).all()


def test_silent_cells_on_a_dark_ground_under_a_wavering_laser_are_not_found():
    rng = np.random.default_rng(5)
    wavering = 1 + 0.15 * ndimage.gaussian_filter1d(rng.normal(size=240), 2)
    light = 500 * rings(SCATTERED_PX).sum(axis=0)[..., None] * wavering
    assert not cells_in(rng, light + 2).footprints.nnz


@pytest.mark.parametrize("ground", [2, 300])
def test_very_bright_cells_that_never_rest_and_fire_in_groups_are_found(ground):
    rng = np.random.default_rng(6)
    trial = np.array([[4, 3, 2, 1.5, 1], [1, 1, 3, 2.5, 2]])
    light = np.moveaxis(rings(SCATTERED_PX), 0, -1) @ np.tile(trial[[0, 0, 0, 1, 1, 1]], 10)
    order_of(cells_in(rng, ground + 3000 * light).centres_px, SCATTERED_PX)


@pytest.mark.parametrize(
    ("is_cell", "diameter_px"), [(True, pytest.approx(26, rel=0.2)), (False, USUAL_DIAMETER_PX)]
)
def test_a_lone_large_spot_gives_the_size_only_if_it_has_an_edge(is_cell, diameter_px):
    rng = np.random.default_rng(0)
    y, x = np.indices((100, 130))
    radii = np.hypot(y - 45, x - 70) / 13
    spot = 1.0 * (radii < 1) if is_cell else np.exp(-(radii**2))
    light = 30 + 40 * spot[..., None] * transients(rng, 1)
    sizes = cell_sizes(rng.poisson(light).astype(np.float32))
    assert len(sizes) == 1
    assert typical_diameter_px(sizes) == diameter_px
