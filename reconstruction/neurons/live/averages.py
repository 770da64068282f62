"""Trial averages that build up while the trials come."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

from reconstruction.filters import Image
from reconstruction.neurons.trials import FALSE_DISCOVERY_RATE, LEAST_TRIALS, adjusted

BEFORE_S = 0.5
AFTER_S = 2.0
_RESPONSE_S = 0.75
_FINEST_LAG_S = 0.05
_LATEST_NEWS_S = 1.0  # by then, a stimulus has been heard of


@dataclass(frozen=True)
class Responses:
    """How the live cells have answered one kind of stimulus so far.

    Attributes:
        trials: How many there have been.
        lag_s: The times from the stimulus.
        average: Of ΔF/F, as (cell, lag).
        response: Each cell's mean ΔF/F for 0.75 s after a stimulus, less that for 0.5 s before.
        responsive: Whether that is a rise beyond chance. It takes five trials to tell.
    """

    trials: int
    lag_s: NDArray[np.float64]
    average: NDArray[np.float32]
    response: NDArray[np.float64]
    responsive: NDArray[np.bool_]


class RunningAverage:
    """Of one kind of stimulus. Its memory does not grow with the trials."""

    def __init__(self, cells: int, period_s: float, joined_within_s: float) -> None:
        """A pulse that follows another so soon belongs to its train."""
        self._joined_within_s = joined_within_s
        self._lag_s = max(period_s, _FINEST_LAG_S)
        self._before_s = max(BEFORE_S, period_s)
        self._response_s = max(_RESPONSE_S, 2 * period_s)
        self._after_s = max(AFTER_S, self._response_s)
        self._first_lag = -math.ceil(self._before_s / self._lag_s)
        lags = math.ceil(self._after_s / self._lag_s) - self._first_lag
        self._sums, self._counts = np.zeros((lags, cells)), np.zeros(lags)
        self._moments = np.zeros((2, cells))  # of the responses
        self._trials = 0
        self._last_end_s = -math.inf
        self._onsets_s: deque[float] = deque()
        self._recent: deque[tuple[float, Image]] = deque()

    def begin_pulse(self, time_s: float) -> None:
        if time_s - self._last_end_s > self._joined_within_s:
            self._onsets_s.append(time_s)

    def end_pulse(self, time_s: float) -> None:
        self._last_end_s = time_s

    def add(self, time_s: float, dff: Image) -> None:
        while self._onsets_s and time_s >= self._onsets_s[0] + self._after_s:
            self._add_trial(self._onsets_s.popleft())
        self._recent.append((time_s, dff))
        oldest_s = min([time_s - _LATEST_NEWS_S, *self._onsets_s]) - self._before_s
        while self._recent[0][0] < oldest_s:
            self._recent.popleft()

    def finish(self) -> None:
        """Take what there is of the last trials."""
        while self._onsets_s:
            self._add_trial(self._onsets_s.popleft())

    def responses(self) -> Responses:
        count = self._trials
        mean, mean_square = self._moments / max(count, 1)
        responsive = np.zeros(len(mean), bool)
        if count >= LEAST_TRIALS:
            error = np.sqrt((mean_square - mean**2).clip(1e-20) / (count - 1))
            responsive = adjusted(special.stdtr(count - 1, -mean / error)) < FALSE_DISCOVERY_RATE
        average = self._sums.T / np.where(self._counts > 0, self._counts, np.nan)
        lag_s = (self._first_lag + np.arange(len(self._counts)) + 0.5) * self._lag_s
        return Responses(count, lag_s, average.astype(np.float32), mean, responsive)

    def _add_trial(self, onset_s: float) -> None:
        """It counts only if it has frames on both sides of its stimulus."""
        since_s = np.array([time_s - onset_s for time_s, _ in self._recent]) + 1e-9
        is_before = (since_s >= -self._before_s) & (since_s < 0)
        is_after = (since_s >= 0) & (since_s < self._response_s)
        if not (is_before.any() and is_after.any()):
            return
        dff = np.array([values for _, values in self._recent])
        response = dff[is_after].mean(axis=0) - dff[is_before].mean(axis=0)
        self._moments += response, response**2
        self._trials += 1
        lags = np.floor(since_s / self._lag_s) - self._first_lag
        in_lag = (lags == np.arange(len(self._counts))[:, None]).astype(np.float32)
        self._sums += in_lag @ dff
        self._counts += in_lag.sum(axis=1)
