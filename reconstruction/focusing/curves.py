"""Where the scores of a sweep of the focus peak, if they do."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

LEAST_ERRORS = 5.0  # a score, or a rise of it, counts from so many standard errors
_LEAST_RISE = 0.15  # of a peak above the valleys on both sides, as a share of its height
_RIVAL_HEIGHT = 0.5  # a peak that has this share of the highest score is as good a focus
_MOST_DISAGREEMENT = 0.5  # between the tops that two passes show, in steps


class Peak(NamedTuple):
    """A peak of a coarse sweep."""

    depth_um: float
    half_width_um: float  # at half its rise, on its steeper side


def clear_peaks(depths_um: Floats, scores: Floats, errors: Floats) -> list[Peak]:
    """The peaks that stand clear of the noise, and that no score is much higher than.

    The depths are even and ascending. A peak needs a fall on both sides, so none is at an end.
    """
    highest = (scores - 2 * errors).max()  # a frame with little light may score high by chance
    peaks = []
    for top in range(1, len(scores) - 1):
        height = scores[top]
        if height <= 0 or height < _RIVAL_HEIGHT * highest:
            continue
        sides = [_until_higher(scores[top::-1]), _until_higher(scores[top:])]
        rise = height - max(0, *(side.min() for side in sides))
        if rise < max(_LEAST_RISE * height, LEAST_ERRORS * errors[top]):
            continue
        step_um = depths_um[1] - depths_um[0]
        steps_to_half = min(np.argmax(side <= height - rise / 2) for side in sides)
        before, _, after = scores[top - 1 : top + 2]
        offset = (after - before) / (2 * (2 * height - before - after) or 1)
        peaks.append(Peak(float(depths_um[top] + offset * step_um), float(steps_to_half * step_um)))
    return peaks


def rising_end(scores: Floats, errors: Floats) -> int | None:
    """Which end, 0 or -1, the scores clearly rise towards, if they do."""
    for end in (0, -1):
        rise = scores[end] - max(scores.min(), 0)
        is_clear = rise > max(_LEAST_RISE * scores[end], LEAST_ERRORS * errors[end])
        if is_clear and scores[end] >= scores.max() - 2 * errors[end]:
            return end
    return None


def confirmed_top_um(depths_um: Floats, scores: Floats) -> float | None:
    """The top of a peak that was swept twice, or None unless both passes show it.

    The scores are (pass, depth), in the order in which they were taken. The second pass is weaker
    by as much as the dye has faded, which would otherwise pull the top towards the first depth.
    """
    totals = scores.sum(axis=1)
    if (totals <= 0).any():
        return None
    fading_per_frame = (totals[1] / totals[0]) ** (1 / len(depths_um))
    unfaded = scores / fading_per_frame ** np.arange(scores.size).reshape(scores.shape)
    first_um, second_um = (_top_um(depths_um, each) for each in unfaded)
    if first_um is None or second_um is None:
        return None
    if abs(first_um - second_um) > _MOST_DISAGREEMENT * (depths_um[1] - depths_um[0]):
        return None
    return (first_um + second_um) / 2


def _until_higher(scores: Floats) -> Floats:
    """From the first score up to one that is higher."""
    higher = np.flatnonzero(scores > scores[0])
    return scores[: higher[0]] if len(higher) else scores


def _top_um(depths_um: Floats, scores: Floats) -> float | None:
    """Of a Gaussian through the scores, if that lies among the depths."""
    is_positive = scores > 0
    if is_positive.sum() < 3:
        return None
    middle_um = depths_um.mean()
    heights = scores[is_positive]
    # The weights are those of even noise, and keep the tails from swaying the top.
    curvature, slope, _ = np.polyfit(
        depths_um[is_positive] - middle_um, np.log(heights), deg=2, w=heights / heights.max()
    )
    if curvature >= 0:
        return None
    top_um = float(middle_um - slope / (2 * curvature))
    return top_um if depths_um[0] < top_um < depths_um[-1] else None
