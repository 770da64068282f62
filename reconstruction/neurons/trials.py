"""Averages of traces around events, and whether a cell responds to them.

A trial's response is its mean after the event less its mean before. Their mean is tested with
Student's t. Slow activity makes nearby trials alike, so circular shifts of the trace, with the
average response taken out, say how many independent trials they are worth.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import fft, special

from reconstruction.neurons.timeline import Timeline

LEAST_TRIALS = 5  # for a verdict
FALSE_DISCOVERY_RATE = 0.05


class Average(NamedTuple):
    """One cell's trials. What they cannot tell is NaN."""

    mean: NDArray[np.float32]  # (lag)
    standard_error: NDArray[np.float32]
    response: float
    p_value: float  # of so large a rise, were the cell indifferent to the events


class TrialFrames:
    """The frames around some events. A trial takes frames from one stretch only."""

    def __init__(
        self, events_s: ArrayLike, timeline: Timeline, before_s: float, after_s: float
    ) -> None:
        """Events that no frame follows within `after_s` are left out."""
        assert timeline.times_s is not None
        period_s = timeline.period_s
        timed = np.flatnonzero(np.isfinite(timeline.times_s))
        times_s = timeline.times_s[timed]
        longest = max(map(len, timeline.stretches))
        before = min(round(before_s / period_s), longest)
        after = min(max(round(after_s / period_s), 1), longest)
        lags = np.arange(-before, after)

        events = np.sort(np.asarray(events_s, float))
        events = events[events - period_s / 2 <= times_s[-1]]
        nearest = np.searchsorted(times_s, events - period_s / 2)
        delays = np.floor((times_s[nearest] - events) / period_s + 0.5).clip(0, after).astype(int)
        following = timed[nearest]
        _, distinct = np.unique([following, delays], axis=1, return_index=True)
        used = np.sort(distinct[delays[distinct] < after])
        following, delays = following[used, None], delays[used, None]

        frames = following - delays + lags
        inside = frames.clip(0, timeline.frames - 1)
        stretch = timeline.stretch_of_frame
        is_taken = (frames == inside) & (stretch[inside] == stretch[following])
        self.events_s: NDArray[np.float64] = events[used]
        self.onsets: NDArray[np.intp] = (following - delays)[:, 0]  # the frames at a lag of 0
        self.lags: NDArray[np.intp] = lags
        self.is_seen: NDArray[np.bool_] = is_taken.any(axis=0)  # whether any trial has each lag
        self._frames, self._is_taken, self._is_after = inside, is_taken, lags >= 0

        # With zeros for padding, a transform is quick whatever the number of frames.
        self._length = fft.next_fast_len(timeline.frames, real=True)
        contrasts, is_whole = self._contrasts(self._is_taken)
        self.can_judge = bool(np.count_nonzero(is_whole) >= LEAST_TRIALS)
        if self.can_judge:
            of_all = np.bincount(self._frames.ravel(), contrasts.ravel(), self._length)
            self._gain_of_mean = abs(fft.rfft(of_all / np.count_nonzero(is_whole))) ** 2
            typical = contrasts[is_whole].mean(axis=0)
            self._gain_of_one = abs(fft.rfft(typical, self._length)) ** 2
            # For each frame, how long ago its trial began, counted from 1.
            firsts, every = frames[:, 0], np.arange(timeline.frames)
            latest = np.searchsorted(firsts, every, side="right") - 1
            self._phases = np.where(latest < 0, 0, every - firsts[latest] + 1)

    def average(self, trace: NDArray[np.floating]) -> Average:
        """Of one cell's trace (time)."""
        values = trace[self._frames].astype(float)
        has_value = self._is_taken & np.isfinite(values)
        values[~has_value] = 0
        counts = has_value.sum(axis=0)
        mean = values.sum(axis=0) / np.where(counts > 0, counts, np.nan)
        squares = np.sum((values - mean) ** 2, axis=0, where=has_value)
        error = np.sqrt(squares / np.where(counts > 1, counts * (counts - 1), np.nan))

        contrasts, is_whole = self._contrasts(has_value)
        responses = np.sum(contrasts * values, axis=1)[is_whole]
        response = float(responses.mean()) if len(responses) else math.nan
        p_value = math.nan
        if self.can_judge and len(responses) >= LEAST_TRIALS:
            p_value = self._p_value(responses, self._without_response(trace))
        return Average(mean.astype(np.float32), error.astype(np.float32), response, p_value)

    def _contrasts(
        self, has_value: NDArray[np.bool_]
    ) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """The weights (trial, lag) that give each response, and which trials have both sides."""
        after, before = has_value & self._is_after, has_value & ~self._is_after
        is_whole = np.asarray(after.any(axis=1) & before.any(axis=1))
        contrasts = after / after.sum(axis=1, keepdims=True).clip(min=1)
        contrasts -= before / before.sum(axis=1, keepdims=True).clip(min=1)
        return contrasts * is_whole[:, None], is_whole

    def _without_response(self, trace: NDArray[np.floating]) -> NDArray[np.float64]:
        """Around 0, and less its average course from one trial to the next, tail and all."""
        has_value = np.isfinite(trace)
        rest = np.where(has_value, trace - trace[has_value].mean(dtype=float), 0)
        counts = np.bincount(self._phases, has_value)
        course = np.bincount(self._phases, rest) / counts.clip(min=1)
        is_usual = 2 * counts > len(self.events_s)
        is_usual[0] = False  # the time before the first trial
        if is_usual.any():
            course = np.where(is_usual, course - course[is_usual].mean(), 0)
            rest -= course[self._phases] * has_value
        return rest

    def _p_value(self, responses: NDArray[np.float64], rest: NDArray[np.float64]) -> float:
        count = len(responses)
        # By Parseval's theorem, these are the variances over all circular shifts.
        power = 2 * abs(fft.rfft(rest, self._length)) ** 2 / (self._length * len(rest))
        of_mean, of_one = power @ self._gain_of_mean, power @ self._gain_of_one
        independent = count if count * of_mean <= of_one else of_one / of_mean
        error = math.sqrt(max(responses.var(ddof=1) / max(independent, 1), of_mean))
        if independent < 2 or responses.mean() == 0:
            return 1.0
        return float(special.stdtr(independent - 1, -responses.mean() / max(error, 1e-30)))


def adjusted(p_values: ArrayLike) -> NDArray[np.float64]:
    """For their number, by Benjamini and Hochberg's rule. NaN stays NaN, and does not count.

    SciPy's own function takes longer to import than a short movie's trials take to judge.
    """
    q_values = np.array(p_values, float)
    tested = np.count_nonzero(np.isfinite(q_values))
    largest_first = np.argsort(q_values, axis=None)[:tested][::-1]
    scaled = q_values.flat[largest_first] * tested / np.arange(tested, 0, -1)
    q_values.flat[largest_first] = np.minimum.accumulate(scaled)
    return q_values
