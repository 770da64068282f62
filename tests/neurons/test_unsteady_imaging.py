"""Changes of the imaging that pass for activity, and slow activity that looks like them."""

import numpy as np
import pytest
from scipy import ndimage

import photonloom
from tests.neurons.movies import counts, transients

SHAPE = (72, 104)
FRAMES = 360
RATE_HZ = 4
CELLS = 24
TIMES_S = np.arange(FRAMES) / RATE_HZ
Y, X = np.indices(SHAPE)
SILENT = np.zeros((CELLS, FRAMES))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def wavering(rng, count=1, frames=2.0):
    courses = ndimage.gaussian_filter1d(rng.normal(size=(count, FRAMES)), frames)
    return courses / courses.std(axis=1, keepdims=True)


def firing(rng, count=CELLS):
    return transients(rng.random((count, FRAMES)).argsort(axis=1) < 6, decay_frames=4)


def tissue(rng, dff, neuropil=1.0):
    """The light (time, y, x) of cells of 9 pixels on neuropil, a quarter as bright."""
    places_px = 11 + 16 * np.argwhere(np.ones((4, 6))) + rng.uniform(-2, 2, (CELLS, 2))
    discs = [1.0 * (np.hypot(Y - down, X - across) < 4.5) for down, across in places_px]
    bodies = ndimage.gaussian_filter(discs, (0, 0.8, 0.8))
    grain = ndimage.gaussian_filter(rng.normal(size=SHAPE), 2)
    ground = 25 * (1 + 0.1 * grain / grain.std())
    return np.tensordot(100 * (1 + dff.T), bodies, 1) + np.reshape(neuropil, (-1, 1, 1)) * ground


def defocused(rng, dff, depths):
    """`depths` is how far the focus wanders, in standard deviations of a cell's depth profile."""
    centres = np.linspace(-1, 1, CELLS)[rng.permutation(CELLS), None]
    focus = depths * wavering(rng)
    return (1 + dff) * np.exp((centres**2 - (focus - centres) ** 2) / 2) - 1


def distances_from_line(angle, through_px):
    down, across = through_px
    return abs((Y - down) * np.cos(angle) - (X - across) * np.sin(angle))


def traces(light, **options):
    return photonloom.traces(counts(light), axes="TYX", rate_hz=RATE_HZ, offset=100, **options)


def warns_of_focus(result):
    return any("focus" in warning for warning in result["warnings"])


@pytest.mark.parametrize("depths", [0.1, 0.4])
def test_silent_cells_in_a_moving_focus_are_no_neurons(rng, depths):
    result = traces(tissue(rng, defocused(rng, SILENT, depths)))
    assert result["neurons"] == 0
    assert warns_of_focus(result)


def test_cells_that_fire_in_a_moving_focus_are_told_from_the_silent(rng):
    dff = firing(rng) * (np.arange(CELLS) % 2)[:, None]
    result = traces(tissue(rng, defocused(rng, dff, 0.15)))
    assert result["neurons"] == CELLS // 2
    assert warns_of_focus(result)


def test_a_wavering_laser_makes_no_neuron(rng):
    light = tissue(rng, SILENT, neuropil=1 + 0.2 * firing(rng, 1))
    assert traces(light * (1 + 0.1 * wavering(rng)[0])[:, None, None])["neurons"] == 0


@pytest.mark.parametrize("along", ["rows", "columns"])
def test_the_shadows_of_a_light_sheet_make_no_neuron(rng, along):
    shape = (FRAMES, SHAPE[0], 1) if along == "rows" else (FRAMES, 1, SHAPE[1])
    shadows = ndimage.gaussian_filter(rng.normal(size=shape), (2, 3, 3))
    assert traces(tissue(rng, SILENT) * (1 + 0.12 * shadows / shadows.std()))["neurons"] == 0


def test_dendrites_are_no_neurons(rng):
    lines = [distances_from_line(0.5, (20, 50)), distances_from_line(2, (40, 70))]
    dendrites = np.tensordot(0.3 + 2 * firing(rng, 2).T, np.exp(-np.square(lines) / 3), 1)
    assert traces(tissue(rng, SILENT) + 50 * dendrites)["neurons"] == 0


def test_a_pulsing_vessel_makes_no_neuron(rng):
    radii_px = 3.5 * (1 + 0.15 * wavering(rng, frames=4)[0])
    beyond_px = distances_from_line(0.4, (33, 50)) - radii_px[:, None, None]
    shade = 0.75 / (1 + np.exp(1.5 * beyond_px))
    assert traces(tissue(rng, SILENT) * (1 - shade))["neurons"] == 0


def taking_turns(rng, dff):
    phases = np.pi * (rng.permutation(CELLS) % 2)[:, None]
    return dff * (1 + np.sin(2 * np.pi * TIMES_S / 5 + phases)) / 2


SLOW_KINDS = {
    "taking turns": lambda rng: taking_turns(rng, 2.0),
    "in long states": lambda rng: rng.choice(1 + np.tanh(2 * wavering(rng, 6, 12)), CELLS),
    "in one wave each": lambda rng: np.exp(
        -(((TIMES_S - rng.uniform(15, 75, (CELLS, 1))) / 6) ** 2)
    ),
}


@pytest.mark.parametrize("kind", SLOW_KINDS)
def test_slow_cells_without_transients_are_found(rng, kind):
    result = traces(tissue(rng, SLOW_KINDS[kind](rng)))
    assert result["neurons"] == CELLS
    assert not warns_of_focus(result)


def test_in_a_still_sample_cells_that_take_turns_faintly_are_no_focus(rng):
    light = tissue(rng, taking_turns(rng, 0.5))
    assert warns_of_focus(traces(light))
    assert traces(light, still=True)["neurons"] == CELLS


def test_cells_that_fire_with_the_neuropil_keep_their_size(rng):
    bursts = firing(rng, 1)
    result = traces(tissue(rng, np.repeat(bursts, CELLS, axis=0), neuropil=1 + 0.4 * bursts))
    assert result["neurons"] == CELLS
    sizes = result.datasets["dff"] @ bursts[0] / np.sum(bursts**2)
    # The neuropil's resting light is a fifth of F0.
    assert np.median(sizes) == pytest.approx(0.8, abs=0.1)
