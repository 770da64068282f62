"""Which frames show something other than the cells' activity."""

from collections.abc import Iterator
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

_USUAL_PERIOD_S = 0.1  # where none is known
_LEAST_FRAMES = 6
_SIGMAS_PER_MEDIAN_STEP = 1.048  # for Gaussian noise

_DARK_GAIN = 0.15
_LIT_GAIN = 0.4
_DARK_SHARE = 0.3  # of the gain before, which a shutter leaves at most
_PARTLY_DARK = 0.7
_SWITCHING_S = 0.04  # that a shutter takes
_HELD_S = 1.0  # for which the light is steady before it closes
_LEAST_HELD_FRAMES = 5
_LEAST_HELD_GAIN = 0.3

_STRAY_SIGMAS = 10.0
_STRAY_SPREADS = 6.0
_LEAST_REGIONS = 2  # that a lamp lights, unless it dazzles
_AROUND_FRAMES = 100
_FAINTEST_STRAY = 1.0  # of the rms of a frame's detail
_SATURATING = 10.0  # in the same unit
_TAIL_SHARE = 0.15  # of a fall, which may follow it
_FAST_PERIOD_S = 0.12
_LONGEST_STRAY_S = 30.0
_CELLS_CHANGE = 0.25  # if the cells change by this share too, it is activity or motion

_MOST_LEFT_PX = 1.0
_MOVED_SIGMAS = 5.0
_FADED_SHARE = 0.8
_BASELINE_S = 30.0
_LEAST_BASELINE_FRAMES = 60
_RESTING_PERCENTILE = 30


class Spoilt(IntEnum):
    """What is wrong with a frame. Results store these numbers."""

    NO = 0
    MOTION = 1  # that could not be undone, in the plane or along z
    DARK = 2
    STRAY_LIGHT = 3


def spoilt_frames(
    signs: NDArray[np.void],
    stretches: list[range],
    period_s: float | None,
    *,
    still: bool = False,
    rests_dark: bool = False,
) -> NDArray[np.uint8]:
    """Judge the frames of one plane by their `SIGNS`. The stretches index those.

    Calcium rises at once but falls slowly, and only adds light to the cells at rest. A shutter
    or a lamp switches both ways at once, and motion takes light away from the cells.
    Where the cells are dark at rest, only stray light can be told from their activity.
    """
    period_s = period_s or _USUAL_PERIOD_S
    spoilt = np.zeros(len(signs), np.uint8)
    if len(signs) < _LEAST_FRAMES:
        return spoilt
    if not rests_dark:
        spoilt[_dark(signs, stretches, period_s)] = Spoilt.DARK
    is_lit = spoilt == Spoilt.NO
    # The neuropil's changes are smooth, so they show better across two frames than across one.
    floor_noise = np.maximum(*(_noise(signs["floors"][is_lit][::step]) for step in (1, 2)))
    contrast = np.sqrt(np.median(signs["power"][is_lit]))
    floor_noise = floor_noise.clip(min=_FAINTEST_STRAY * contrast / _STRAY_SIGMAS)
    for stretch in stretches:
        lit = stretch.start + np.flatnonzero(is_lit[stretch.start : stretch.stop])
        spoilt[lit[_stray(signs[lit], floor_noise, period_s)]] = Spoilt.STRAY_LIGHT
    others = np.flatnonzero(spoilt == Spoilt.NO)
    if not (still or rests_dark) and len(others) >= _LEAST_FRAMES:
        spoilt[others[_moved(signs[others], period_s)]] = Spoilt.MOTION
    return spoilt


def _noise(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """The standard deviation of what changes from frame to frame, along the first axis."""
    steps = abs(np.diff(values, axis=0))
    if not len(steps):
        return np.zeros(values.shape[1:], np.float32)
    return np.asarray(_SIGMAS_PER_MEDIAN_STEP * np.median(steps, axis=0))


def _runs(is_in: NDArray[np.bool_]) -> list[list[int]]:
    """The start and stop of each run of True."""
    edges = np.flatnonzero(np.diff(is_in, prepend=False, append=False))
    return list(edges.reshape(-1, 2).tolist())


def _dark(signs: NDArray[np.void], stretches: list[range], period_s: float) -> NDArray[np.bool_]:
    """Frames that show nothing, unless the cells get there by fading, as those dark at rest do."""
    gain = signs["gain"]
    is_dark = gain < np.clip(4 * _noise(gain), _DARK_GAIN, _LIT_GAIN)
    is_lit = gain > _LIT_GAIN
    if not (is_dark.any() and is_lit.any()) or _noise(gain) > _DARK_GAIN:
        return np.zeros(len(gain), bool)
    # Neither other cells in their place nor a flash that saturates is darkness.
    power_of_noise = np.median(signs["power"][is_lit] - 0.5 * gain[is_lit] ** 2)
    is_dark &= signs["power"] < power_of_noise
    is_dark &= signs["light"] < np.median(signs["light"][is_lit])

    switching = max(1, round(_SWITCHING_S / period_s))
    held = max(_LEAST_HELD_FRAMES, round(_HELD_S / period_s))
    switches = fades = 0
    for stretch in stretches:
        within = slice(stretch.start, stretch.stop)
        gains, is_off = gain[within], is_dark[within]
        runs = _runs(is_off)
        for number, (start, stop) in enumerate(runs):
            if start:
                last_stop = runs[number - 1][1] if number else 0
                before = gains[max(start - switching - held, last_stop) : start][::-1]
                before = before[min(switching, len(before) - 1) :]
                after = gains[start : min(start + switching + 1, stop)].min()
                is_switch = _is_held(before) and after < _DARK_SHARE * before[0]
                switches += is_switch and len(before) >= _LEAST_HELD_FRAMES
                fades += not is_switch
            elif len(runs) == 1:
                later = gains[stop + switching : stop + switching + 3 * held]
                switches += len(later) > 0 and _is_held(later) and _is_held(later[::-1])
    is_between = ~is_dark & (gain < _LIT_GAIN)
    is_whole_trial = any(is_dark[each.start : each.stop].all() for each in stretches)
    if switches <= fades and not (is_whole_trial and not fades and not is_between.any()):
        return np.zeros(len(gain), bool)
    # The frames in which the shutter moved are partly dark.
    is_beside = ndimage.binary_dilation(is_dark, iterations=switching)
    nearby = ndimage.maximum_filter1d(ndimage.median_filter(gain, 3), 4 * switching + 1)
    return np.asarray(is_dark | (is_beside & (gain < _PARTLY_DARK * nearby)))


def _is_held(gains: NDArray[np.float32]) -> bool:
    """Whether the first of them is lit, and about as strongly as the others."""
    return bool(gains[0] > max(_LEAST_HELD_GAIN, 0.6 * np.median(gains)))


def _stray(
    signs: NDArray[np.void], noise: NDArray[np.float32], period_s: float
) -> NDArray[np.bool_]:
    """Frames of one stretch in which the light between the cells is switched on and off."""
    count = len(signs)
    if count < _LEAST_FRAMES:
        return np.zeros(count, bool)
    regions = np.zeros(count, int)
    # Where frames are slow, calcium itself is gone after two of them.
    lag = 2 if period_s <= _FAST_PERIOD_S else 1
    longest = min(round(_LONGEST_STRAY_S / period_s), count // 2)
    gain = signs["gain"]
    gain_noise = float(_noise(gain))
    for floor, sigma in zip(signs["floors"].T, noise, strict=True):
        votes = np.zeros(count, int)
        for first, last, level in _pulses(floor, float(sigma), lag, longest):
            outside = gain[[max(first - lag, 0), min(last + lag, count - 1)]]
            inside = gain[first : last + 1]
            margin = _CELLS_CHANGE * abs(outside.min()) + 4 * gain_noise
            have_risen = np.median(inside) > outside.min() + margin
            have_faded = inside.max() < outside.min() - margin
            is_dazzling = floor[last] - level > _SATURATING
            if (have_risen or have_faded) and not is_dazzling:
                continue
            near = slice(max(first - lag + 1, 0), last + lag)
            votes[near][floor[near] > level] = _LEAST_REGIONS if is_dazzling else 1
        regions += votes
    return regions >= _LEAST_REGIONS


def _pulses(
    floor: NDArray[np.float32], sigma: float, lag: int, longest: int
) -> Iterator[tuple[int, int, float]]:
    """The first and last frame of each square pulse, and the level above which it is on."""
    count = len(floor)
    padded = np.pad(floor, (0, lag + 2), mode="edge")
    after = padded[lag : lag + count]
    falls = floor - after
    tails = after - np.minimum(padded[lag + 1 : -1], padded[lag + 2 :])
    is_edge = (falls > _STRAY_SIGMAS * sigma) & (tails < _TAIL_SHARE * falls)
    for last in np.flatnonzero(is_edge).tolist():
        fall, low = float(falls[last]), float(after[last])
        earliest = max(last - longest, 0)
        below = np.flatnonzero(floor[earliest:last] < low + fall / 2)
        if earliest and not len(below):
            continue
        first = earliest + int(below[-1]) + 1 if len(below) else 0
        rise = floor[first : min(first + 2, last + 1)].max() - floor[max(first - lag, 0)]
        is_square = floor[first : last + 1].max() < low + 2 * fall
        # Unless it is seen to rise, or to stay level, it could be the last of a decay.
        is_seen = rise > 0.6 * fall
        if not first:
            is_level = last > lag and np.ptp(floor[: last + 1]) < _TAIL_SHARE * fall + 4 * sigma
            is_plain = is_level and fall > 2 * _STRAY_SIGMAS * sigma
            is_seen = last + lag + 2 < count and (is_plain or fall > _SATURATING)
        if is_square and is_seen and _stands_out(floor, first, last):
            yield first, last, low + max(_TAIL_SHARE * fall, 4 * sigma)
    # One that is still on at the end must have stayed level for longer than calcium does.
    rise = float(floor[-1] - np.median(floor[-2 * longest :]))
    if rise > _STRAY_SIGMAS * sigma:
        first = int(np.flatnonzero(floor < floor[-1] - rise / 2)[-1]) + 1
        top = floor[first + 1 :]
        is_level = _LEAST_HELD_FRAMES <= len(top) <= longest and np.ptp(top) < _TAIL_SHARE * rise
        if is_level and top[0] - floor[max(first - lag, 0)] > 0.8 * rise:
            yield first, count - 1, float(floor[-1]) - (1 - _TAIL_SHARE) * rise


def _stands_out(floor: NDArray[np.float32], first: int, last: int) -> bool:
    """Whether a pulse is far higher than a restless neuropil gets around it."""
    before = floor[max(first - _AROUND_FRAMES, 0) : first]
    around = np.append(before, floor[last + 1 : last + 1 + _AROUND_FRAMES])
    lowest, low = np.quantile(around, (0.05, 0.3))
    return bool(np.median(floor[first : last + 1]) - low > _STRAY_SPREADS * (low - lowest))


def _moved(signs: NDArray[np.void], period_s: float) -> NDArray[np.bool_]:
    """Frames that are still displaced, or whose cells are dimmer than at rest and not alone."""
    left_px = signs["left_px"]
    usual_px = np.median(left_px)
    spread_px = np.quantile(left_px, 0.75) - usual_px
    gain = signs["resting_gain"]
    window = min(max(round(_BASELINE_S / period_s), _LEAST_BASELINE_FRAMES), len(gain))
    resting = ndimage.percentile_filter(gain, _RESTING_PERCENTILE, window, mode="reflect")
    noise = _noise(gain)
    shows_cells = resting > _MOVED_SIGMAS * noise
    is_displaced = left_px > max(_MOST_LEFT_PX, usual_px + 2 * _MOVED_SIGMAS * spread_px)
    has_faded = gain < np.minimum(_FADED_SHARE * resting, resting - _MOVED_SIGMAS * noise)
    # When activity or the laser's power falls, the light and all detail fall with the cells.
    unexplained = signs["power"] - signs["gain"] ** 2
    usual = ndimage.median_filter(unexplained, window, mode="reflect")
    has_others = unexplained > usual + 3 * _noise(unexplained)
    return np.asarray(shows_cells & (is_displaced | (has_faded & has_others)))
