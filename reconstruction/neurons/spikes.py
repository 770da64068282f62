"""Spikes inferred from a trace, by non-negative deconvolution.

Calcium c jumps by s ≥ 0 and then decays: c[t] = c[t − 1] exp(−1 / τ) + s[t]. So c exp(t / τ) never
falls, and the best fit is a weighted isotonic regression. That proposes the jumps. Those that the
noise can explain are then dropped, and the others are fitted again, so that none is shrunk.

A frame's `age` is its time in units of τ. A frame with no value is left out, and a gap adds so
much age that nothing outlasts it.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression

from reconstruction.neurons.noise import frame_noise
from reconstruction.neurons.timeline import Timeline

_PENALTY_SIGMAS = 2.0  # a lone jump that is smaller is not proposed
_LEAST_JUMP_SIGMAS = 3.3  # of its own standard error
_USUAL_DECAY_S = 0.6
_LONGEST_DECAY_S = 5.0
_SHORTEST_DECAY_S = 0.07
_SHORTEST_DECAY_FRAMES = 0.5
_OCTAVE_STEPS = (1.0, 0.5, 0.25)  # of the search for the decay
_FORGOTTEN_AGE = 16.0
_PIECE_AGE = 560.0  # exp(±age) must fit in 64 bits, with a margin on each side

Values = NDArray[np.float64]


class Inferred(NamedTuple):
    """What a trace is explained by. Both rows (time) are in its units, and NaN where it is."""

    spikes: NDArray[np.float32]  # the jump in each frame, which is no count of action potentials
    denoised: NDArray[np.float32]
    decay_frames: float  # NaN if there is no transient to tell it


def infer_spikes(dff: NDArray[np.floating], timeline: Timeline) -> Inferred:
    """Of one trace (time) that rests at 0. What a stretch begins with counts as no spike."""
    spikes, denoised = np.full((2, len(dff)), np.nan, np.float32)
    frames = np.flatnonzero(np.isfinite(dff))
    if not len(frames):
        return Inferred(spikes, denoised, math.nan)
    noise = frame_noise(dff)
    values = dff[frames].astype(float) / noise
    gaps_age = _FORGOTTEN_AGE * timeline.stretch_of_frame[frames]

    def fit(octaves: float) -> Values:
        return _penalised_fit(values, frames / 2**octaves + gaps_age, 2**octaves)

    octaves, proposed = _best_decay(fit, timeline.period_s)
    age = frames / 2**octaves + gaps_age
    calcium, jumps = _significant_fit(values, age, proposed)
    # A rise that happened unseen cannot be given a time.
    unseen_age = np.diff(age, prepend=-np.inf) - 1 / 2**octaves
    jumps[unseen_age > 0.5] = 0
    spikes[frames], denoised[frames] = jumps * noise, calcium * noise
    return Inferred(spikes, denoised, 2**octaves if calcium.any() else math.nan)


def _best_decay(fit: Callable[[float], Values], period_s: float) -> tuple[float, Values]:
    """The base-2 logarithm of the decay in frames that costs least, and its fit.

    A fit is a projection on a cone, so the one with the largest norm has the least cost.
    """
    shortest = math.log2(max(_SHORTEST_DECAY_S / period_s, _SHORTEST_DECAY_FRAMES))
    longest = max(math.log2(_LONGEST_DECAY_S / period_s), 1)
    octaves = round(max(math.log2(_USUAL_DECAY_S / period_s), 0.0), 9)
    best = fit(octaves)
    tried = {octaves}
    for step in _OCTAVE_STEPS:
        moves = [step, -step]
        while moves:
            move = moves.pop()
            candidate = round(octaves + move, 9)
            if candidate in tried or not shortest <= candidate <= longest:
                continue
            tried.add(candidate)
            calcium = fit(candidate)
            if calcium @ calcium > best @ best:
                octaves, best, moves = candidate, calcium, [move]
    return octaves, best


def _penalised_fit(values: Values, age: Values, decay_frames: float) -> Values:
    """The calcium that minimises ½ Σ (values − c)² + λ Σ s, for noise of 1."""
    kept = np.exp(age[:-1] - age[1:])
    penalty = _PENALTY_SIGMAS / math.sqrt(-math.expm1(-2 / decay_frames))
    lowered = values - penalty
    lowered[:-1] += penalty * kept
    calcium = np.empty_like(values)
    start = 0
    while start < len(values):
        reach = np.array([-_FORGOTTEN_AGE, _PIECE_AGE, _PIECE_AGE + _FORGOTTEN_AGE])
        first, stop, last = np.searchsorted(age, age[start] + reach)
        scale = np.exp(age[start] + _PIECE_AGE / 2 - age[first:last])
        rising = isotonic_regression(lowered[first:last] / scale, weights=scale * scale).x
        calcium[start:stop] = (rising * scale)[start - first : stop - first]
        start = stop
    return np.maximum(calcium, 0, out=calcium)


def _significant_fit(values: Values, age: Values, proposed: Values) -> tuple[Values, Values]:
    """The calcium and its jumps, by least squares on the proposed jumps that are significant.

    A pool is the frames from one jump to the next. Its height is its sum over its weight.
    """
    is_start = proposed > 0
    is_start[1:] = proposed[1:] - proposed[:-1] * np.exp(age[:-1] - age[1:]) > 1e-6
    # A first pool that is certainly empty stands for the time before any jump.
    age, values = np.append(age[0] - _FORGOTTEN_AGE, age), np.append(0, values)
    starts = np.arange(len(age))
    sums, weights = values, np.append(1e12, np.ones(len(proposed)))
    is_kept = np.append(True, is_start)
    while True:
        kept = np.flatnonzero(is_kept)
        pool_age = age[starts]
        left = np.exp(pool_age[kept][np.cumsum(is_kept) - 1] - pool_age)
        sums = np.add.reduceat(sums * left, kept)
        weights = np.add.reduceat(weights * left * left, kept)
        starts, pool_age = starts[kept], pool_age[kept]
        heights = sums / weights
        left = np.exp(pool_age[:-1] - pool_age[1:])
        jumps = heights[1:] - left * np.maximum(heights[:-1], 0)
        sigmas = np.full(len(starts) + 1, np.inf)
        sigmas[1:-1] = jumps / np.sqrt(1 / weights[1:] + left * left / weights[:-1])
        # Two halves of one spike both look weak, so only the weaker of neighbours goes at once.
        is_kept = sigmas[:-1] >= _LEAST_JUMP_SIGMAS
        if is_kept.all():
            break
        is_kept[1:] |= (sigmas[1:-1] >= sigmas[:-2]) | (sigmas[1:-1] > sigmas[2:])
    heights[0] = 0
    pools = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(age)))
    calcium = heights[pools] * np.exp(pool_age[pools] - age)
    by_frame = np.zeros(len(age))
    by_frame[starts[1:]] = jumps
    return calcium[1:], by_frame[1:]
