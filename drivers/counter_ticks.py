"""From an output's changes to the pulses of a counter that counts the waveforms' samples.

A counter changes on the last tick of each phase, and the first tick is sample 0. So a change at
sample s is made by tick s + 1.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from drivers.errors import DeviceError

_LEAST_TICKS = 2  # of either phase
_MOST_TICKS = 2**32 - 1


class Pulses(NamedTuple):
    """For how many ticks each pulse is first low, and then high."""

    low_ticks: NDArray[np.uint32]
    high_ticks: NDArray[np.uint32]


def line_pulses(samples: NDArray[np.int64], total: int | None) -> Pulses:
    """Pulses that rise and fall in turn at those samples, of a clock that plays `total`."""
    phases = np.diff(_ticks(samples, total, least_apart=_LEAST_TICKS), prepend=0)
    return _pulses(phases[0::2], phases[1::2])


def clock_pulses(samples: NDArray[np.int64], total: int | None) -> Pulses:
    """Short pulses, of which one rises at each of those samples."""
    rises = _ticks(samples, total, least_apart=2 * _LEAST_TICKS)
    low_ticks = np.diff(rises, prepend=0)
    low_ticks[1:] -= _LEAST_TICKS
    return _pulses(low_ticks, np.full(len(rises), _LEAST_TICKS))


def _ticks(samples: NDArray[np.int64], total: int | None, least_apart: int) -> NDArray[np.int64]:
    """The tick that makes each change, which is at most one from its own."""
    planned = samples + 1
    ticks = np.maximum(planned, _LEAST_TICKS)
    if total is not None:
        ticks[samples == total] = total  # the clock ends one tick too soon for this change
    # A change that was put off may push on those that follow it closely.
    room = least_apart * np.arange(len(ticks))
    ticks = np.maximum.accumulate(ticks - room) + room
    if abs(ticks - planned).max() > 1:
        raise DeviceError("its changes are too close together for a counter")
    return ticks


def _pulses(low_ticks: NDArray[np.int64], high_ticks: NDArray[np.int64]) -> Pulses:
    if max(low_ticks.max(), high_ticks.max()) > _MOST_TICKS:
        raise DeviceError("its changes are too far apart for a counter")
    return Pulses(low_ticks.astype(np.uint32), high_ticks.astype(np.uint32))
