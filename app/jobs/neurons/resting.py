"""The resting period that a user states, as frames."""

import math

import numpy as np
from numpy.typing import NDArray

from acquisition.errors import SettingsError
from reconstruction.neurons.timeline import Timeline

_SAME_WITHIN_S = 1e-6


def resting_frames(text: str | None, timeline: Timeline) -> range | None:
    """Of --baseline-s A:B, on the clock of the frames' times."""
    if text is None:
        return None
    times_s = timeline.times_s
    if times_s is None:
        raise SettingsError("--baseline-s needs the time of each frame: give --rate-hz")
    start, stop = text.split(":")
    start_s, stop_s = float(start), float(stop or math.inf)
    rounded_s = times_s + _SAME_WITHIN_S
    frames = np.flatnonzero((rounded_s >= start_s) & (rounded_s < stop_s))
    if not len(frames):
        raise SettingsError(
            f"--baseline-s {text} holds none of the frames, "
            f"which go from {np.nanmin(times_s):.6g} to {np.nanmax(times_s):.6g} s"
        )
    return range(int(frames[0]), int(frames[-1]) + 1)


def check_has_good_frames(frames: range | None, is_good: NDArray[np.bool_]) -> None:
    """`is_good` is (time, plane). A plane that has no good frame at all has no neuron either."""
    if frames is None:
        return
    has_rest = is_good[frames.start : frames.stop].any(axis=0)
    if (is_good.any(axis=0) & ~has_rest).any():
        raise SettingsError("--baseline-s holds only blank or spoilt frames: give another period")
