"""From a cell's light to its ΔF/F, and to the ratio of two colours."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reconstruction.neurons.baseline import baselines, stated_baselines
from reconstruction.neurons.noise import frame_noise, peak_and_noise
from reconstruction.neurons.timeline import Timeline, Traces

_OFFSET_ERRORS = 2.0
_LEAST_RESTING_SHARE = 0.02  # of a cell's peak: no indicator is darker at rest
_MOST_UNKNOWN_DFF = 5.0  # the peak that is given to a cell whose resting light is not known
_LEAST_REFERENCE_SIGMAS = 4.0  # below this, a ratio has no mean


class Change(NamedTuple):
    """The ΔF/F of some cells."""

    dff: NDArray[np.float32]  # (cell, time)
    snr: NDArray[np.float64]  # the tallest transients over the noise in 0.2 s
    is_dark: NDArray[np.bool_]  # the resting light is not known, so ΔF/F is a lower bound


def relative_change(
    light: Traces,
    timeline: Timeline,
    offset: float,
    offset_error: float = 0.0,
    is_good: NDArray[np.bool_] | bool = True,
    resting_frames: range | None = None,
) -> Change:
    """ΔF/F = (F − F₀) / (F₀ − offset), where F is the light (cell, time) and F₀ its baseline.

    All are in counts. Where F₀ cannot be told from the offset, the divisor is raised. Only
    the frames (cell, time) that are good take part in the baseline and the SNR. If
    `resting_frames` are given, F₀ is the mean in them.
    """
    trusted = np.where(is_good, light, np.nan)
    if resting_frames is None:
        baseline = baselines(trusted, timeline, offset)
    else:
        baseline = stated_baselines(trusted, resting_frames)
    peaks, noises = peak_and_noise(trusted - baseline, timeline)
    resting = baseline - np.float32(offset)
    least = np.maximum(noises, _LEAST_RESTING_SHARE * peaks).clip(_OFFSET_ERRORS * offset_error)
    is_dark = np.any((resting < least[:, None]) & np.isfinite(trusted), axis=1)
    least[is_dark] = np.maximum(least, peaks / _MOST_UNKNOWN_DFF)[is_dark]
    dff = (light - baseline) / np.maximum(resting, least[:, None].astype(np.float32))
    return Change(dff.astype(np.float32, copy=False), peaks / noises, is_dark)


def ratio_of(
    light: NDArray[np.floating], offset: float, reference: NDArray[np.floating], its_offset: float
) -> NDArray[np.float32]:
    """One cell's light (time) over that in a second colour, each less its own offset.

    It is NaN wherever the second colour is within its noise of darkness.
    """
    divisor = reference - its_offset
    least = _LEAST_REFERENCE_SIGMAS * frame_noise(reference)
    is_lit = divisor > least
    if 2 * np.count_nonzero(is_lit) < np.count_nonzero(np.isfinite(divisor)):
        is_lit[:] = False  # those few frames are the peaks of its noise
    ratio = np.full(len(light), np.nan, np.float32)
    return np.divide(light - offset, divisor, out=ratio, where=is_lit)
