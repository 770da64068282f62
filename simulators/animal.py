"""How the simulated animal answers its stimulus: some neurons fire, and it may flick its tail."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from simulators.signals import History
from simulators.specimen import Floats, Tissue, calcium_after

STIMULUS = "stimulus"  # the output that it feels
TAIL = "tail"  # the input that watches it
_RESPONDING_SHARE = 0.2
_LATENCY_S = 0.03
_MEMORY_S = 5.0  # after which nothing is left of a response
_MOST_CALCIUM = 2.0  # times that of one pulse: a quick train saturates the indicator
_TRIALS = 64  # after which their strengths repeat
_FIRST_SWIM_S = 6.0
_SWIMS_APART_S = 9.0
_STARTLE_S = 0.1
_SWIM_S = 0.4
_BEAT_HZ = 6.0
_TAIL_V = 2.0
_PULL_UM = np.array([1.5, 0.8])  # of the brain along (y, x), by a full beat of the tail
_RANDOM_STREAM = 7
_SKIP_S = 22.9  # the golden section of the cells' loop, so that no two trials begin alike


@dataclass(frozen=True)
class Animal:
    """Times count from the start of the clock, as those of the outputs' histories do."""

    tissue: Tissue

    @cached_property
    def gains(self) -> Floats:
        """The size of each cell's usual response, which is 0 for most."""
        rng = np.random.default_rng([self.tissue.seed, _RANDOM_STREAM, 0])
        spike_gain = self.tissue.cells.spike_gain
        return spike_gain * (rng.random(len(spike_gain)) < _RESPONDING_SHARE)

    @cached_property
    def _strengths(self) -> Floats:
        """Of the responses (cell, trial)."""
        rng = np.random.default_rng([self.tissue.seed, _RANDOM_STREAM, 1])
        return rng.gamma(9, 1 / 9, (len(self.gains), _TRIALS))

    def own_time_s(self, outputs: Mapping[str, History], time_s: float) -> float:
        """For its spontaneous firing, which would seem a response if each trial repeated it."""
        return time_s + _SKIP_S * _earlier_trials(outputs)

    def evoked_dff(
        self, outputs: Mapping[str, History], time_s: float, chosen: NDArray[np.intp]
    ) -> Floats:
        onsets_s = _onsets_s(outputs) + _LATENCY_S
        trials = np.arange(*np.searchsorted(onsets_s, [time_s - _MEMORY_S, time_s]))
        strengths = self._strengths[np.ix_(chosen, (trials + _earlier_trials(outputs)) % _TRIALS)]
        calcium = strengths @ calcium_after(time_s - onsets_s[trials])
        return self.gains[chosen] * _MOST_CALCIUM * np.tanh(calcium / _MOST_CALCIUM)

    def tail_v(self, outputs: Mapping[str, History], times_s: Floats) -> Floats:
        return _TAIL_V * self._bend(outputs, times_s)

    def shift_um(self, outputs: Mapping[str, History], time_s: float) -> Floats:
        """Of the brain, as (y, x)."""
        return _PULL_UM * self._bend(outputs, np.array([time_s]))

    def _bend(self, outputs: Mapping[str, History], times_s: Floats) -> Floats:
        """From -1 to 1. It swims now and then, and is startled by every third stimulus."""
        since_own_s = (times_s - _FIRST_SWIM_S) % _SWIMS_APART_S
        bend = _swim(np.where(times_s < _FIRST_SWIM_S, -1, since_own_s))
        startles_s = _onsets_s(outputs)[-_earlier_trials(outputs) % 3 :: 3] + _STARTLE_S
        if len(startles_s):
            latest = (np.searchsorted(startles_s, times_s) - 1).clip(0)
            bend += _swim(times_s - startles_s[latest])
        return bend.clip(-1, 1)


def _swim(since_s: Floats) -> Floats:
    swelling = np.sin(np.pi * since_s / _SWIM_S) * (since_s > 0) * (since_s < _SWIM_S)
    return swelling * np.sin(2 * np.pi * _BEAT_HZ * since_s)


def _onsets_s(outputs: Mapping[str, History]) -> Floats:
    return outputs[STIMULUS].onsets_s if STIMULUS in outputs else np.zeros(0)


def _earlier_trials(outputs: Mapping[str, History]) -> int:
    return outputs[STIMULUS].earlier_onsets if STIMULUS in outputs else 0
