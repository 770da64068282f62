"""When cells fire, and how the indicator answers."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import signal

from simulators.calcium.scene import Scene

_ENSEMBLE_CELLS = 15
_JOINING_CHANCE = 0.6  # that a member fires when its ensemble does
_SPIKES_PER_BURST = 1.8
_SPIKE_INTERVAL_S = 0.06
_LATENCY_S = 0.1  # from a stimulus to the first spike
_SATURATION_SPIKES = 12.0  # so many at once give half of the indicator's greatest change


@dataclass(frozen=True)
class Activity:
    """What each cell does during the frames that are recorded."""

    spikes: NDArray[np.uint8]  # (cell, time)
    dff: NDArray[np.float32]  # (cell, time), of the cell's own light
    active: NDArray[np.bool_]  # the others never fire
    ensembles: NDArray[np.intp]  # from 1, and 0 for none
    responsive: NDArray[np.bool_]  # to the stimulus


def fire(rng: np.random.Generator, scene: Scene) -> Activity:
    """Bursts of each cell's own, of its ensemble, and in answer to the stimuli."""
    count, ticks = scene.cells, scene.ticks
    active = rng.permutation(count) >= round(scene.silent_share * count)
    members = active & (rng.random(count) < scene.ensemble_share)
    ensemble_count = max(1, round(members.sum() / _ENSEMBLE_CELLS))
    ensembles = members * rng.integers(1, ensemble_count + 1, count)
    together = [_events(rng, scene, scene.bursts_hz) for _ in range(ensemble_count)]
    responsive = np.zeros(count, bool)
    if scene.trials:
        responsive = active & (rng.random(count) < scene.trials.responsive_share)
    arousal = rng.lognormal(0, 0.3, len(scene.markers))  # of each trial, shared by the cells
    stimuli = ticks[scene.markers] + _LATENCY_S * scene.rate_hz

    spikes = np.zeros((count, scene.frames), np.uint8)
    dff = np.zeros((count, scene.frames), np.float32)
    for cell in np.flatnonzero(active):
        own = _events(rng, scene, scene.bursts_hz * rng.lognormal(0, 0.7))
        # One burst is sure to be recorded, or the cell could not be called active.
        starts = np.append(own, ticks[rng.integers(max(1, scene.frames * 9 // 10))])
        if members[cell]:
            shared = together[ensembles[cell] - 1]
            starts = np.append(starts, shared[rng.random(len(shared)) < _JOINING_CHANCE])
        sizes = rng.geometric(1 / _SPIKES_PER_BURST, len(starts))
        if scene.trials and responsive[cell]:
            answers = rng.random(len(stimuli)) < scene.trials.reliability
            strength = scene.trials.response_spikes * rng.lognormal(0, 0.3)
            starts = np.append(starts, stimuli)
            sizes = np.append(sizes, rng.poisson(strength * arousal) * answers)
        train = _spike_train(rng, scene, starts, sizes)
        calcium = indicator(train, scene, scene.decay_s * rng.lognormal(0, 0.15))
        bound = calcium * (1 + _SATURATION_SPIKES) / (calcium + _SATURATION_SPIKES)
        spikes[cell] = train[ticks]
        dff[cell] = scene.dff_per_spike * rng.lognormal(0, 0.3) * bound[ticks]
    return Activity(spikes, dff, active, ensembles, responsive)


def indicator(spikes: NDArray[np.number], scene: Scene, decay_s: float) -> NDArray[np.float64]:
    """Along the last axis: (1 − exp(−t / rise)) exp(−t / decay) for a spike, with a peak of 1."""
    # On average a spike comes half a period before its frame is read.
    after_s = (np.arange(np.ceil(10 * decay_s * scene.rate_hz)) + 0.5) / scene.rate_hz
    kernel = -np.expm1(-after_s / scene.rise_s) * np.exp(-after_s / decay_s)
    return signal.lfilter(kernel / kernel.max(), 1, spikes)


def _events(rng: np.random.Generator, scene: Scene, rate_hz: float) -> NDArray[np.float64]:
    """The moments of a Poisson process, in frame periods."""
    periods = scene.tick_count
    return rng.uniform(0, periods, rng.poisson(rate_hz * periods / scene.rate_hz))


def _spike_train(
    rng: np.random.Generator, scene: Scene, starts: NDArray[np.float64], sizes: NDArray[np.int64]
) -> NDArray[np.intp]:
    """The spikes in each frame period, of bursts with those starts and sizes."""
    interval = _SPIKE_INTERVAL_S * scene.rate_hz
    moments = [
        start + np.arange(size) * interval * rng.uniform(0.5, 1.5)
        for start, size in zip(starts, sizes, strict=True)
    ]
    periods = scene.tick_count
    return np.bincount(np.concatenate(moments).astype(int), minlength=periods)[:periods]
