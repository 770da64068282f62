"""Motion in fields that hold one cell or a few."""

import numpy as np
import pytest
from scipy import signal

import photonloom
from tests.neurons.movies import counts, transients

FRAMES = 160
STILL_PX = np.zeros((FRAMES, 2))
STRIP = (16, 96), [(8, 12), (7, 35), (9, 60), (8, 82)]


def wandering_px():
    steps = np.random.default_rng(0).normal(size=(FRAMES, 2))
    path = signal.lfilter([1], [1, -0.7], steps, axis=0)
    return (1.3 * path / path.std()).clip(-3, 3)


def at_random(cells):
    return transients(np.random.default_rng(1).random((cells, FRAMES)).argsort(axis=1) < 5)


def in_turn(cells):
    return transients(np.arange(FRAMES) % (12 * cells) == 12 * np.arange(cells)[:, None])


def traces(shape, centres_px, shifts_px, activity, resting):
    y, x = np.indices(shape)
    places_px = np.array(centres_px)[:, None] + shifts_px  # (cell, time, [y, x])
    down, across = np.moveaxis(places_px, -1, 0)[..., None, None]
    discs = 1 / (1 + np.exp(2 * (np.hypot(y - down, x - across) - 3.5)))
    light = 20 + np.einsum("ct,ctyx->tyx", resting + 80 * activity, discs)
    return photonloom.traces(counts(light), axes="TYX", rate_hz=10, offset=100)


def assert_finds_only(result, centres_px):
    assert result["neurons"] == len(centres_px)
    apart_px = np.linalg.norm(result.datasets["centre_px"][:, None] - centres_px, axis=-1)
    assert apart_px.min(axis=0).max() < 1.5


@pytest.mark.parametrize(
    ("shape", "centres_px", "resting", "most_error_px"),
    [
        ((16, 18), [(8, 9)], 40, 0.15),
        ((28, 24), [(8, 8), (19, 16)], 40, 0.15),
        (*STRIP, 40, 0.25),
        (*STRIP, 10, 0.4),
    ],
    ids=["one cell", "two cells", "strip", "dim strip"],
)
def test_a_few_moving_cells_are_followed(shape, centres_px, resting, most_error_px):
    true_px = wandering_px()
    result = traces(shape, centres_px, true_px, at_random(len(centres_px)), resting)
    errors_px = result.datasets["shift_px"][:, 0] - true_px
    assert errors_px.std(axis=0).max() < most_error_px
    assert_finds_only(result, centres_px - errors_px.mean(axis=0))


def test_a_cell_that_moves_along_one_line_is_not_taken_for_two():
    true_px = wandering_px() * [0, 1]
    result = traces((16, 18), [(8, 9)], true_px, at_random(1), resting=40)
    assert (result.datasets["shift_px"][:, 0] - true_px).std(axis=0).max() < 0.15
    assert result["neurons"] == 1


@pytest.mark.parametrize("resting", [0, 10, 40])
@pytest.mark.parametrize(
    ("shape", "centres_px"), [((16, 20), [(8, 7), (8, 13)]), ((24, 28), [(11, 12), (13, 16)])]
)
def test_still_neighbours_that_fire_in_turn_are_not_moved(shape, centres_px, resting):
    result = traces(shape, centres_px, STILL_PX, in_turn(2), resting)
    assert not result.datasets["shift_px"].any() and not result["spoilt_frames"]
    assert_finds_only(result, centres_px)


def test_dark_cells_in_a_strip_are_not_laid_on_each_other():
    centres_px = [(10.3, 65.3), (4.6, 74.1), (4.1, 63.9)]
    result = traces((16, 96), centres_px, STILL_PX, in_turn(3), resting=0)
    assert not result.datasets["shift_px"].any()
    assert_finds_only(result, centres_px)


def test_a_tiny_field_of_noise_is_not_moved():
    result = traces((16, 18), [(8, 9)], STILL_PX, np.zeros((1, FRAMES)), resting=0)
    assert not result.datasets["shift_px"].any() and result["neurons"] == 0
