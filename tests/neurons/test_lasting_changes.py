"""F₀ under responses that last, ceaseless firing and dimming, and under none of these."""

import numpy as np
import pytest

from reconstruction.neurons.change import relative_change
from tests.neurons.test_signals import calcium, timeline

TIME_S = np.arange(1200) / 10
CELLS = 12
RESTING = {
    "steady": np.ones(1200),
    "bleaching": np.exp(-TIME_S / 600),
    "early bleaching": 0.8 + 0.2 * np.exp(-TIME_S / 12),
}


def ramp(start_s, rising_s=1.0):
    return np.clip((TIME_S - start_s) / rising_s, 0, 1)


def errors(dff, resting=1.0, times=None, chance=0.01):
    """Of ΔF/F in each cell and each 10 s, as shares of the light, with transients and noise."""
    rng = np.random.default_rng(0)
    dff = dff + calcium(rng.random((CELLS, 1200)) < chance)
    light = 300 + 100 * resting * (1 + dff) + rng.normal(0, 4, dff.shape)
    found = relative_change(light, times or timeline(1200), 300).dff
    return abs(((found - dff) / (1 + dff)).reshape(CELLS, 12, -1).mean(axis=-1))


@pytest.mark.parametrize("resting", RESTING.values(), ids=RESTING)
@pytest.mark.parametrize(
    "response",
    [
        pytest.param(3 * ramp(70), id="step"),
        pytest.param(0.6 * ramp(70), id="small step"),
        pytest.param(1.5 * ramp(55, 20), id="slow rise"),
        pytest.param(2 * (ramp(20) - ramp(110, 3)), id="plateau"),
        pytest.param(2 * (ramp(25) - ramp(50) + ramp(70)), id="twice"),
    ],
)
def test_a_lasting_response_keeps_its_size(response, resting):
    worst = errors(response, resting).max(axis=1)
    assert np.median(worst) < 0.08 and worst.max() < 0.15


@pytest.mark.parametrize(("rate_hz", "trials"), [(1, 1), (30, 1), (10, 24)])
def test_it_does_so_at_other_rates_and_across_short_trials(rate_hz, trials):
    assert errors(2 * ramp(70), times=timeline(1200 // trials, rate_hz, trials)).max() < 0.1


@pytest.mark.parametrize(
    "resting",
    [*RESTING.values(), 1 + TIME_S / 400, 1 + 0.1 * np.sin(TIME_S / 25)],
    ids=[*RESTING, "brightening", "wandering"],
)
def test_bleaching_and_drift_alone_give_no_change(resting):
    assert errors(0, resting, chance=0).max() < 0.02


@pytest.mark.parametrize("first_s", [0, 20, 28])
def test_a_cell_that_fires_ceaselessly_rests_where_it_is_suppressed(first_s):
    is_firing = (TIME_S - first_s) % 40 > 10
    spikes = np.random.default_rng(1).poisson(0.8 * is_firing, (CELLS, 1200))
    worst = errors(0.2 * calcium(spikes), chance=0).max(axis=1)
    assert np.quantile(worst, 0.8) < 0.05


@pytest.mark.parametrize("step", [0, 2])
def test_a_dimming_is_neither_rest_nor_the_start_of_a_response(step):
    dff = -0.4 * (ramp(30) - ramp(42)) + step * ramp(80)
    assert np.quantile(errors(dff, chance=0.005).max(axis=1), 0.9) < 0.05


def test_light_that_comes_up_in_the_first_frames_is_no_response():
    assert errors(0, 1 - 0.5 * (TIME_S < 1))[:, 3:].max() < 0.05
