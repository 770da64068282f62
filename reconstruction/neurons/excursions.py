"""The long times for which a cell leaves its resting light, and what that light is meanwhile.

A smooth baseline would follow a response that lasts, and sag into a long dip. Both show in a
trace's floor, which is the trace without its noise and transients, as changes that bleaching and
drift cannot make: a large rise, or a sudden fall that is made up again.

A dip is a dimming if the cell is still around it, and its rest if the cell fires all that time.
Time is counted in steps of about a second, and light from the detector's offset.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

STEP_S = 1.0
_SMOOTHED_STEPS = 7  # by a median, which passes over what lasts less than half as long
_LASTING_STEPS = 15  # a rise that is shorter is a transient, and does not lift the floor
_SETTLING_STEPS = 3  # at the start, in which a lamp or a laser may still come up
_RISING_STEPS = 40
_FALLING_STEPS = 6
_LEAST_RISE = 1.25  # within the rising steps. What is smaller or slower counts as drift
_LEAST_FALL = 1.15  # within the falling steps
_SUDDENNESS = 1.5  # of a dip's fall, over the fall just before it
_BACK_WITHIN = 1.12  # of the level before a rise, which is then over
_EDGE_STEPS = 3  # after a dip is half made up, in which it may still show
_MOST_DIPPED_SHARE = 0.4  # if a cell is low for longer, the low level is its rest
_LEAST_RESTING_SHARE = 0.05  # and if it is low for less, that never is
_AT_REST_WITHIN = 1.03  # of the level before a rise, which has then not begun
_STILL_FALLING = 1.06  # over the steps of one level
# A cell at rest seldom falls short of its usual level by more than these two together.
_STILL_QUANTILE = 0.87
_STILL_SIGMAS = 1.5
_STILL_SHARE = 0.02
_FLOOR_SIGMAS = 3.5  # of one step's noise
_LEVEL_STEPS = 10  # whose quiet ones give one resting level

Values = NDArray[np.float64]
Mask = NDArray[np.bool_]


def bridges(light: Values, noise: Values) -> Iterator[tuple[int, Values]]:
    """Each cell that has excursions, with its resting light (step) in them and NaN elsewhere.

    `light` is (cell, step), and `noise` (cell) is its standard deviation.
    """
    if light.shape[1] <= _LASTING_STEPS:
        return
    for cell, (trace, sigma) in enumerate(zip(light, noise, strict=True)):
        trace = trace.clip(min=sigma)  # shares of what cannot be told from darkness mean nothing
        smooth = ndimage.median_filter(trace, _SMOOTHED_STEPS, mode="mirror")
        floors = _Floors(_floor(trace), _floor(smooth), _FLOOR_SIGMAS * sigma)
        is_raised, is_dipped = _raised_and_dipped(floors)
        if is_dipped.any() and _rests_in_dips(trace, smooth, sigma, is_dipped):
            first_rest = int(is_dipped.argmax()) + _FALLING_STEPS + 1
            is_raised, is_dipped = _raised_and_dipped(floors, first_rest, with_dips=False)
        is_away = is_raised | is_dipped
        is_quiet = ~is_away & (trace < floors.lowest + floors.margin)
        if is_away.any() and is_quiet.any():
            resting = _through(trace, is_quiet)
            np.minimum(resting, floors.lowest + floors.margin, out=resting, where=~is_dipped)
            yield cell, np.where(is_away, resting, np.nan)


class _Floors(NamedTuple):
    """Of one trace (step)."""

    lowest: Values  # it follows each moment of rest, however brief
    steady: Values  # it passes over brief dips
    margin: float  # by less, two of their values do not differ


def _floor(trace: Values) -> Values:
    floor = ndimage.grey_opening(trace, _LASTING_STEPS, mode="nearest")
    floor[:_SETTLING_STEPS] = floor[:_SETTLING_STEPS].clip(min=floor[_SETTLING_STEPS])
    return floor


def _rests_in_dips(trace: Values, smooth: Values, sigma: float, is_dipped: Mask) -> bool:
    """Whether the cell is active between its dips, and not dimmed in them."""
    share = is_dipped.mean()
    if not _LEAST_RESTING_SHARE < share < _MOST_DIPPED_SHARE:
        return bool(share >= _MOST_DIPPED_SHARE)
    # Transients only go up from rest. Ceaseless firing also goes down from its usual level.
    shortfall = (smooth - trace - _STILL_SIGMAS * sigma) / smooth
    return bool(np.quantile(shortfall[~is_dipped], _STILL_QUANTILE) > _STILL_SHARE)


def _raised_and_dipped(
    floors: _Floors, first_rest: int = 0, with_dips: bool = True
) -> tuple[Mask, Mask]:
    """One excursion after another, each against the rest before it."""
    floor, margin = floors.steady.copy(), floors.margin
    end = len(floor)
    is_raised, is_dipped = np.zeros((2, end), bool)
    is_raised[:first_rest] = True
    # A response that fades is not over until it has stopped falling.
    later = np.append(floor[_LEVEL_STEPS:], floor[-_LEVEL_STEPS:])
    has_settled = floor < _STILL_FALLING * later + margin / 2
    now = first_rest
    while now < end:
        lowest = _lowest_before(floor)
        rise = _first(floors.lowest > _LEAST_RISE * lowest + margin / 2, now)
        fall = _first(_falls_suddenly(floor, lowest, margin), now) if with_dips else end
        if rise < fall:
            level = lowest[rise]
            last_rest = _last(floor[: rise + 1] <= _AT_REST_WITHIN * level + margin / 3)
            start = max(last_rest - 1, _SETTLING_STEPS)
            back = _first(floors.lowest <= _BACK_WITHIN * level, rise)
            now = _first(has_settled, back)
            is_raised[start:now] = True
            level = floor[now : now + 1].min(initial=level)  # it may have bleached meanwhile
        elif fall < end:
            start = fall - _FALLING_STEPS
            level = lowest[start]
            halfway = (level + floor[fall : fall + _FALLING_STEPS].min()) / 2
            now = _first(floor > max(halfway, floor[fall]), fall)
            if now == end and not is_dipped.any():
                with_dips, now = False, fall  # it is a fall for good, which the baseline follows
                continue
            now += _EDGE_STEPS
            is_dipped[start:now] = True
        else:
            break
        floor[start:now] = level
    return is_raised, is_dipped


def _lowest_before(floor: Values) -> Values:
    """In the rising steps up to each one."""
    origin = (_RISING_STEPS - 1) // 2
    return ndimage.minimum_filter1d(floor, _RISING_STEPS, mode="nearest", origin=origin)


def _falls_suddenly(floor: Values, lowest: Values, margin: float) -> Mask:
    """To below where it has been. Bleaching does not, since it only ever slows down."""
    steps = _FALLING_STEPS
    earlier, before, after = lowest[: -2 * steps], lowest[steps:-steps], floor[2 * steps :]
    is_sudden = np.zeros(len(floor), bool)
    is_deep = before > _LEAST_FALL * after + margin
    is_sudden[2 * steps :] = is_deep & (before - after > _SUDDENNESS * (earlier - before))
    return is_sudden


def _first(is_met: Mask, start: int) -> int:
    """The first step from `start` on, or else one past the last of all."""
    return start + int(np.append(is_met[start:], True).argmax())


def _last(is_met: Mask) -> int:
    return int(np.flatnonzero(is_met)[-1])


def _through(trace: Values, is_quiet: Mask) -> Values:
    """A line through the levels of the quiet steps. Beyond them, it bleaches as it did in them."""
    quiet = np.flatnonzero(is_quiet)
    groups = []
    for rest in np.split(quiet, np.flatnonzero(np.diff(quiet) > _LEVEL_STEPS) + 1):
        groups += np.array_split(rest, max(len(rest) // _LEVEL_STEPS, 1))
    places = np.array([group.mean() for group in groups])
    levels = np.log([np.median(trace[group]) for group in groups])
    steps = np.arange(len(trace))
    resting = np.interp(steps, places, levels)
    span = places[-1] - places[0]
    if span >= _LEVEL_STEPS:
        lowest = np.minimum.accumulate(levels)
        middle = np.interp(places[0] + span / 2, places, lowest)
        # The lesser fall of the two halves, since an early one is soon over.
        fall = 2 * min(lowest[0] - middle, middle - lowest[-1])
        # It is trusted for about as long as it was seen.
        resting -= fall * np.tanh((steps - places[-1]).clip(min=0) / span)
        resting += fall * np.tanh((places[0] - steps).clip(min=0) / span)
    return np.exp(resting)
