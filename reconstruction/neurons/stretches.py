"""The stretches of a recording that have no gap in time, such as its trials."""

from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

# A few lost frames are no gap: a cell's light hardly changes across them.
_LEAST_GAP_PERIODS = 3.5
_LEAST_GAP_S = 0.1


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
        unknown_s = (np.diff(known) - 1) * period_s
        is_gap = steps_s - unknown_s > max(_LEAST_GAP_PERIODS * period_s, _LEAST_GAP_S)
        starts = known[1:][is_gap | (steps_s < 0)].tolist()
    return [range(*ends) for ends in pairwise([0, *starts, len(times)]) if ends[1]]
