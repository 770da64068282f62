"""The stretches of a recording that have no gap in time, such as its trials."""

from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray

# A few lost frames are no gap: a cell's light hardly changes across them.
_LEAST_GAP_PERIODS = 3.5
_LEAST_GAP_S = 0.1
# Trials that follow each other at once leave only pauses, but those recur.
_LEAST_PAUSE_PERIODS = 1.5
_LEAST_LONGEST_PAUSE_PERIODS = 2.5  # some cameras drop one frame at regular times
_LEAST_TRIAL_FRAMES = 10
_LEAST_TRIALS = 3
_LEAST_RECURRING_SHARE = 0.6  # of the ends of trials: a lost frame puts one out of step


def frame_period_s(times_s: ArrayLike | None) -> float | None:
    """The usual time from one time point to the next, or None if the times do not tell."""
    if times_s is None:
        return None
    steps_s = np.diff(np.asarray(times_s, float))
    forward_s = steps_s[steps_s > 0]
    return float(np.median(forward_s)) if len(forward_s) else None


def stretches_of(times_s: ArrayLike) -> list[range]:
    """The ranges of time points between the gaps. Together they hold every time point.

    A clock that jumps back starts a stretch too. A time that is NaN counts as on time.
    """
    times = np.asarray(times_s, float)
    period_s = frame_period_s(times)
    starts: list[int] = []
    if period_s:
        known = np.flatnonzero(np.isfinite(times))
        steps_s = np.diff(times[known])
        periods = steps_s / period_s - (np.diff(known) - 1)
        is_gap = periods > max(_LEAST_GAP_PERIODS, _LEAST_GAP_S / period_s)
        is_gap |= _are_between_trials(known[1:], periods)
        starts = known[1:][is_gap | (steps_s < 0)].tolist()
    return [range(*ends) for ends in pairwise([0, *starts, len(times)]) if ends[1]]


def _are_between_trials(
    frames: NDArray[np.intp], periods: NDArray[np.float64]
) -> NDArray[np.bool_]:
    """Which frames follow a pause that comes every so many frames, given the step to each."""
    none = np.zeros(len(frames), bool)
    paused = frames[periods > _LEAST_PAUSE_PERIODS]
    lengths = np.diff(paused, prepend=0)
    lengths = lengths[lengths >= _LEAST_TRIAL_FRAMES]
    if len(lengths) < 2:
        return none
    trial_frames = np.bincount(lengths).argmax()
    ends = np.r_[0, paused, frames[-1] + 1]
    in_step = np.isin(paused - trial_frames, ends) | np.isin(paused + trial_frames, ends)
    is_between = np.isin(frames, paused[in_step])
    expected = frames[-1] // trial_frames
    recurs = np.count_nonzero(in_step) >= _LEAST_RECURRING_SHARE * expected
    is_repeated = np.count_nonzero(np.diff(ends) == trial_frames) >= _LEAST_TRIALS
    if recurs and is_repeated and periods[is_between].max() > _LEAST_LONGEST_PAUSE_PERIODS:
        return is_between
    return none
