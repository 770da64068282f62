"""What a detector reads without light, from how a movie's noise grows with its brightness.

For a camera or a photomultiplier, with m the mean of a pixel,

    variance = a (m - offset) + read noise²        third moment = b (m - offset)

The variance reaches zero at the offset or below it, which cannot overstate ΔF/F. The third moment
knows no read noise, and so makes up the rest, but it can be measured only where photons are few.

Both are read from the finest detail of the difference between consecutive frames, in small blocks.
That holds no fixed pattern, and little activity or motion.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.fft import dct

BLOCK_PX = 4
LEAST_RUN_FRAMES = 4  # a pair, and a frame on each side that tells how bright it is

_COSINES = dct(np.eye(BLOCK_PX), norm="ortho", axis=0)
_DETAILS = np.kron(_COSINES, _COSINES).astype(np.float32)  # (detail, pixel of a block)
_FINENESS = np.add.outer(range(BLOCK_PX), range(BLOCK_PX)).ravel()
_BANDS = np.array([np.isin(_FINENESS, band) for band in ((1, 2), (3,), (4, 5, 6))], np.float32)
_BANDS /= _BANDS.sum(axis=1, keepdims=True)  # the means of coarse, middle and fine details
_HIGH_PASS = _DETAILS[_FINENESS >= 3].T @ _DETAILS[_FINENESS >= 3]

# Groups are smaller towards the darkest and the brightest, which say most about a line.
_GROUP_EDGES = 1 / (1 + np.exp(-np.linspace(-6, 6, 25)))
_LEAST_GROUP = 50
_LEAST_GROUPS = 5
_MOST_COARSE = 3.5  # times what noise gives. A block with more has moved or fired
_OVERLAP = 1.25  # consecutive pairs share a frame, which widens the error of their mean
_LINEAR_WITHIN = 0.005  # no detector is better
_LEAST_FINE_SHARE = 0.03  # of the coarse noise. With less, the images were smoothed
_MOST_SLOW_NOISE = 1.3  # between frames further apart, over that between consecutive ones
_MOST_UNREST = 0.08
_LEAK_SHARE = 0.5  # of what motion adds to the middle details, that it may add to the fine ones
_MOST_READ_VARIANCE = 100  # in electrons², as of an old CCD
_MOST_MADE_UP = 12  # of that, by the third moment
_USUAL_READ_VARIANCE = 2.5
_MOST_ERROR_SHARE = 0.2  # of the light in the brighter half of the image
_MOST_DOUBTFUL_SHARE = 2 / 3
_MOST_LIGHT_IN_THE_DARK = 0.1
_MOST_PATTERN_IN_THE_DARK = 0.05


class Basis(Enum):
    """What an estimate stands on."""

    NOISE = "noise against brightness"
    DARK_FRAMES = "its dark frames"
    NOTHING = "nothing"


@dataclass(frozen=True)
class Estimate:
    """An offset in counts. If it stands on nothing, it is the lowest that the movie allows."""

    counts: float
    error: float  # a standard error, or else the distance to `at_most`
    at_most: float  # what the darkest place or frame reads
    basis: Basis
    lit_from: float = math.inf  # above this level, there is more noise than any read noise


class _Pairs(NamedTuple):
    """One value for each block in each pair of consecutive frames."""

    guide: NDArray[Any]  # the brightness just before and after, whose noise is not the pair's
    level: NDArray[Any]
    coarse: NDArray[Any]  # this and the next two are variances
    middle: NDArray[Any]
    fine: NDArray[Any]
    slow: NDArray[Any]  # as `fine`, between the frames before and after
    third: NDArray[Any]
    unrest: NDArray[Any]  # of the whole image's noise from pair to pair, beyond chance
    texture: NDArray[Any]  # of the run's mean
    lowest: NDArray[Any]  # of the pixels before and after
    highest: NDArray[Any]

    def only(self, chosen: NDArray[Any]) -> "_Pairs":
        return _Pairs(*(values[chosen] for values in self))


class _Zero(NamedTuple):
    """The brightness at which a line reaches zero."""

    counts: float
    error: float
    slope: float
    read_variance: float = _MOST_READ_VARIANCE  # at most, in electrons², that it does not allow for


def blocks_of(image: NDArray[Any], every: int = 1) -> NDArray[Any]:
    """As (pixel of a block, block), from one row of blocks in so many."""
    rows, columns = (side // BLOCK_PX for side in image.shape)
    whole = image[: rows * BLOCK_PX, : columns * BLOCK_PX]
    blocks = whole.reshape(rows, BLOCK_PX, columns, BLOCK_PX)[every // 2 :: every]
    return blocks.transpose(1, 3, 0, 2).reshape(BLOCK_PX**2, -1)


def estimate_offset(planes: Sequence[NDArray[np.float32]]) -> Estimate:
    """From planes that share a detector, each as runs of frames (run, frame, *`blocks_of`)."""
    runs = [run for plane in planes for run in plane if run.size]
    if not runs:
        return Estimate(0.0, math.inf, math.inf, Basis.NOTHING)
    pairs = _Pairs(*map(np.concatenate, zip(*map(_pairs_of, runs), strict=True)))
    least = min(float(pairs.lowest.min()), 0.0)
    pairs = _unclipped(pairs)
    groups = _groups(pairs)
    if not groups:
        at_most = min(float(run.mean()) for run in runs)
        return Estimate(least, at_most - least, at_most, Basis.NOTHING)

    at_most = min(float(group.level.mean()) for group in groups)
    dark = np.concatenate([_dark_levels(plane) for plane in planes if plane.size])
    # Frames that are evenly lit, by a stimulus say, have no pattern either.
    darkish = at_most + _MOST_LIGHT_IN_THE_DARK * (pairs.level.mean() - at_most)
    if len(dark) and np.median(dark) <= darkish:
        level = float(np.median(dark))
        return Estimate(level, float(dark.std()), level, Basis.DARK_FRAMES)

    zero = _zero_of_noise(groups)
    if zero is None or zero.counts - 3 * zero.error > at_most:
        return Estimate(least, at_most - least, at_most, Basis.NOTHING)
    light = float(np.quantile(pairs.guide, 0.75)) - zero.counts
    counts = zero.counts
    error = math.hypot(zero.error, min(zero.read_variance, _USUAL_READ_VARIANCE) * zero.slope)
    # Photon counters read just 0, and so does a movie whose offset has been subtracted.
    if abs(counts) < 2 * zero.error:
        counts = 0.0
    is_doubtful = counts != 0 and _may_be_read_noise(zero, at_most, light)
    if is_doubtful or error > _MOST_ERROR_SHARE * light:
        least = min(max(least, zero.counts - 2 * zero.error), at_most)
        return Estimate(least, at_most - least, at_most, Basis.NOTHING)
    lit_from = zero.counts + 3 * zero.error + _MOST_READ_VARIANCE * zero.slope
    return Estimate(min(counts, at_most), error, at_most, Basis.NOISE, lit_from)


def _may_be_read_noise(zero: _Zero, darkest: float, light: float) -> bool:
    """Whether most of what seems to be light could be a noisy camera's read noise."""
    return _MOST_DOUBTFUL_SHARE * light < darkest - zero.counts < zero.read_variance * zero.slope


def _pairs_of(run: NDArray[np.float32]) -> _Pairs:
    before, first, second, after = slice(-3), slice(1, -2), slice(2, -1), slice(3, None)
    levels, lowest, highest = run.mean(axis=1), run.min(axis=1), run.max(axis=1)
    changes = run - run[0]  # small numbers, which single precision holds well
    details = _DETAILS @ changes
    coarse, middle, fine = (_BANDS @ (details[second] - details[first]) ** 2 / 2).swapaxes(0, 1)
    sharp = _HIGH_PASS @ changes
    excess = sharp[first] + sharp[second] - sharp[before] - sharp[after]
    texture = _BANDS[0] @ (_DETAILS @ run.mean(axis=0)) ** 2
    pairs = _Pairs(
        guide=(levels[before] + levels[after]) / 2,
        level=(levels[first] + levels[second]) / 2,
        coarse=coarse,
        middle=middle,
        fine=fine,
        slow=_BANDS[-1] @ (details[after] - details[before]) ** 2 / 2,
        third=((sharp[second] - sharp[first]) ** 2 * excess).mean(axis=1),
        unrest=np.broadcast_to(_unrest(fine), fine.shape),
        texture=np.broadcast_to(texture, fine.shape),
        lowest=np.minimum(lowest[before], lowest[after]),
        highest=np.maximum(highest[before], highest[after]),
    )
    return _Pairs(*(values.ravel() for values in pairs))


def _unrest(fine: NDArray[Any]) -> float:
    """A detector's noise is steady. Not so what a low-rank denoiser or registration leaves."""
    noise = np.median(fine, axis=1)
    if len(noise) < 2 or not noise.all():
        return 0.0
    by_chance = 1.5 / math.sqrt(fine.shape[1])
    return float(np.median(abs(np.diff(np.log(noise))))) - by_chance


def _unclipped(pairs: _Pairs) -> _Pairs:
    """Without saturation and padding, and without blocks at the floor unless most are."""
    usable = (pairs.highest < pairs.highest.max()) & (pairs.highest > pairs.lowest)
    above_floor = usable & (pairs.lowest > pairs.lowest.min())
    return pairs.only(above_floor if above_floor.sum() > usable.sum() / 4 else usable)


def _groups(pairs: _Pairs) -> list[_Pairs]:
    """By brightness. Sorting by their own would mistake noise for a range of brightness."""
    edges = (_GROUP_EDGES * len(pairs.guide)).astype(int)
    members = np.split(np.argsort(pairs.guide), edges)
    return [pairs.only(chosen) for chosen in members if len(chosen) >= _LEAST_GROUP]


def _dark_levels(plane: NDArray[np.float32]) -> NDArray[Any]:
    """Of the frames that hold noise, but nothing of the sample's pattern."""
    frames = plane.mean(axis=2).reshape(-1, plane.shape[-1])
    levels = frames.mean(axis=1)
    frames -= levels[:, None]
    pattern = frames[levels >= np.median(levels)].mean(axis=0)
    power = float(pattern @ pattern)
    spreads = frames.std(axis=1)
    most_of_pattern = abs(frames @ pattern) + 2 * spreads * math.sqrt(power)
    return levels[(most_of_pattern < _MOST_PATTERN_IN_THE_DARK * power) & (spreads > 0)]


def _zero_of_noise(groups: list[_Pairs]) -> _Zero | None:
    """None if what changes from frame to frame is not a detector's noise."""
    groups = [group for group in groups if group.fine.any() and group.coarse.any()]
    if len(groups) < _LEAST_GROUPS:
        return None
    # Noise may be correlated between pixels. Its own proportions show in the calmest groups.
    coarse_per_fine = np.quantile([np.median(g.coarse) / g.fine.mean() for g in groups], 0.2)
    slow_per_fine = np.median([group.slow.mean() / group.fine.mean() for group in groups])
    if coarse_per_fine * _LEAST_FINE_SHARE > 1 or slow_per_fine > _MOST_SLOW_NOISE:
        return None
    if np.median(groups[len(groups) // 2].unrest) > _MOST_UNREST:
        return None
    calm = [g.only(g.coarse < _MOST_COARSE * coarse_per_fine * g.fine.mean()) for g in groups]
    calm = [group for group in calm if len(group.level) >= _LEAST_GROUP and group.fine.any()]
    if len(calm) < _LEAST_GROUPS:
        return None

    levels = np.array([group.level.mean(dtype=float) for group in calm])
    fine = _zero_of(levels, [group.fine for group in calm])
    middle = _zero_of(levels, [group.middle for group in calm])
    if fine is None or middle is None:
        return None
    # What is left of motion and activity is stronger in the middle details, and so shows itself.
    unexplained = (middle.counts - fine.counts) ** 2 - middle.error**2 - fine.error**2
    leak = _LEAK_SHARE * math.sqrt(max(unexplained, 0))
    zero = _Zero(fine.counts - leak, math.hypot(fine.error, leak), fine.slope)

    # Motion has a third moment too, except where the sample is even.
    even = [group.only(group.texture <= np.median(group.texture)) for group in groups]
    even_levels = np.array([group.level.mean(dtype=float) for group in even])
    third = _zero_of(even_levels, [group.third for group in even])
    if third is None:
        return zero
    error = math.hypot(third.error, zero.error)
    gap = third.counts - zero.counts
    if gap > _MOST_MADE_UP * zero.slope:  # what is left of motion can do that too
        return zero
    if gap > 2 * error:  # it is noisy, and too high is worse than too low
        return _Zero(third.counts - error / 2, error, zero.slope, read_variance=0.0)
    return zero._replace(read_variance=min((max(gap, 0) + error) / zero.slope, zero.read_variance))


def _zero_of(levels: NDArray[Any], moments: list[NDArray[Any]]) -> _Zero | None:
    """Of a straight line through the groups' means, unless it does not clearly rise."""
    means = np.array([values.mean(dtype=float) for values in moments])
    errors = np.array([_OVERLAP * values.std() / math.sqrt(len(values)) for values in moments])
    errors = np.hypot(errors, _LINEAR_WITHIN * means)
    if not errors.all():
        return None
    weights = errors**-2
    centre, height = np.average(levels, weights=weights), np.average(means, weights=weights)
    leverage = weights @ (levels - centre) ** 2
    if not leverage:
        return None
    slope = weights @ ((levels - centre) * means) / leverage
    misfit = weights @ (means - height - slope * (levels - centre)) ** 2 / (len(levels) - 2)
    misfit = max(misfit, 1)
    if slope < 4 * math.sqrt(misfit / leverage):
        return None
    reach = height / slope
    error = math.sqrt(misfit * (1 / weights.sum() + reach**2 / leverage)) / slope
    return _Zero(float(centre - reach), float(error), float(slope))
