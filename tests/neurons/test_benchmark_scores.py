"""The benchmark's scorer gives known answers."""

import numpy as np
import pytest

from benchmarks.neuron_scores import Neurons, Truth, score
from simulators.calcium import CalciumMovie, Scene


@pytest.fixture(scope="module")
def truth():
    return Truth.of(CalciumMovie(Scene(frames=150, cells=50, silent_share=0)))


def test_a_shifted_and_bent_reference_and_bleaching_cost_nothing(truth):
    centres_px = truth.centres_px * (1.03, 0.98) + (5, -4)
    traces = 7 * truth.dff + np.linspace(100, 60, 150)
    found = Neurons(np.zeros(50), centres_px, traces).only(np.arange(50)[::-1])
    result = score(found, truth)
    assert (result.f1, result.correlation) == pytest.approx((1, 1))


def test_a_cell_found_twice_or_in_another_plane_is_false(truth):
    found = Neurons(np.zeros(50), truth.centres_px, truth.dff).only(np.r_[:45, 0, 1])
    found.planes[10] = 1
    result = score(found, truth)
    assert (result.hits, result.misses, result.false_finds) == (44, 6, 3)


def test_finding_nothing_misses_all(truth):
    result = score(Neurons(np.zeros(0), np.zeros((0, 2)), np.zeros((0, 150))), truth)
    assert (result.f1, result.misses, result.false_finds) == (0, 50, 0)
