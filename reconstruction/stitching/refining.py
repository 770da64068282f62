"""The offset between two tiles to a fraction of a pixel, with its precision in each direction."""

import itertools
import math
from typing import NamedTuple

import cv2
import numpy as np

from reconstruction.filters import Image, blur, moved_back, reach_px
from reconstruction.stitching.layout import Box, Floats, overlap
from reconstruction.stitching.matching import LEAST_OVERLAP_PX, significance, smooth_trend

_MOST_STEPS = 10
_SETTLED_PX = 0.02
_SETTLED_SIGMAS = 0.5
_LEAST_ERROR_PX = 0.03  # that of the interpolation, and of fields that are not quite alike
_EDGE_ERROR_PX = 0.4  # of a row at a tile's edge, beyond which the interpolation has to guess
_GOOD_ERROR_PX = 0.1
_LARGEST_ERROR_PX = 1.1  # a direction that is known less well counts as unknown
_LEAST_SIGMAS = 5.0
_NARROW_PX = 16  # an overlap below this width is scanned, pixel by pixel
_MOST_SCANNED_PX = 6  # each way, since every offset is filtered anew


class Band(NamedTuple):
    """The detail that is compared: the image smoothed, less its mean over a wider square."""

    sigma_px: float
    background_px: int

    @property
    def grain_px(self) -> float:
        """The area over which the filtered noise is alike."""
        return 2 * np.pi * self.sigma_px**2

    def of(self, image: Image) -> Image:
        # Uneven light tilts the two sides of an overlap opposite ways.
        image = image - smooth_trend(image, degree=1)
        side = (self.background_px, self.background_px)
        return np.asarray(blur(image, self.sigma_px) - cv2.blur(image, side), np.float32)


# Coarse detail helps dim images, but uneven light pulls at it, so the finest band comes first.
_BANDS = (Band(1.0, 11), Band(1.5, 41), Band(3.0, 81))


class Refined(NamedTuple):
    """Where the second image's first pixel lies in the first."""

    offset_px: Floats
    precision: Floats  # the inverse of its covariance (2, 2). A lone fibre gives none along itself
    correlation: float
    band: Band
    sigmas: float  # the significance of the correlation


def refined(
    first: Image, second: Image, near_px: Floats, within_px: float, finest_px: float = 1.0
) -> Refined | None:
    """The peak of their correlation near that offset. Dim images are smoothed while that helps."""
    best = None
    for band in _BANDS:
        if band.sigma_px < finest_px:
            continue
        found = _at_peak(first, second, best.offset_px if best else near_px, band)
        if found is None or np.linalg.norm(found.offset_px - near_px) > within_px:
            continue
        if found.sigmas < _LEAST_SIGMAS:
            continue
        if best and _worth(found) < _worth(best):
            continue
        best = found
        if np.linalg.eigvalsh(best.precision).min() > _GOOD_ERROR_PX**-2:
            break
    return best


def refined_within(
    first: Image, second: Image, near_px: Floats, leeway_px: float
) -> Refined | None:
    """As `refined`, when the peak may be further away than Newton's steps can find it.

    A narrow overlap changes much from one offset to the next, and has false peaks at wrong widths.
    """
    first_box, _ = overlap(near_px, first.shape, second.shape)
    if min(first[first_box].shape) >= _NARROW_PX:
        return refined(first, second, near_px, leeway_px)
    starts_px = [near_px, _best_whole_offset(first, second, near_px, leeway_px)]
    peaks = [refined(first, second, start_px, 2 * leeway_px) for start_px in starts_px]
    found = filter(None, peaks)
    within = [each for each in found if np.linalg.norm(each.offset_px - near_px) <= leeway_px]
    return max(within, key=_worth, default=None)


def _best_whole_offset(first: Image, second: Image, near_px: Floats, leeway_px: float) -> Floats:
    """That at which the finest detail agrees furthest beyond chance."""
    reach = min(math.ceil(leeway_px), _MOST_SCANNED_PX)
    steps = range(-reach, reach + 1)
    finest = _BANDS[0]
    best, best_px = 0.0, near_px
    for step_px in itertools.product(steps, steps):
        offset_px = np.rint(near_px) + step_px
        first_box, _ = overlap(offset_px, first.shape, second.shape)
        is_too_narrow = min(first[first_box].shape) < LEAST_OVERLAP_PX - 1
        if is_too_narrow or np.linalg.norm(offset_px - near_px) > leeway_px:
            continue
        correlation = correlation_at(first, second, offset_px, finest)
        count_px = first[first_box].size
        sigmas = significance(np.array(correlation), np.array(count_px), finest.grain_px)
        if sigmas > best:
            best, best_px = float(sigmas), offset_px
    return best_px


def correlation_at(first: Image, second: Image, offset_px: Floats, band: Band) -> float:
    """Of their detail, at the nearest whole offset."""
    first_box, second_box = overlap(offset_px, first.shape, second.shape)
    ours, theirs = band.of(first[first_box]), band.of(second[second_box])
    norm = float(np.linalg.norm(ours) * np.linalg.norm(theirs))
    return float(np.vdot(ours, theirs)) / norm if norm else 0.0


def _worth(found: Refined) -> float:
    """It rises with the precision in both directions."""
    return float(np.linalg.det(found.precision + np.eye(2)))


def _at_peak(first: Image, second: Image, offset_px: Floats, band: Band) -> Refined | None:
    """By Newton's steps from that offset. None if they do not settle."""
    for _ in range(_MOST_STEPS):
        first_box, second_box = overlap(offset_px, first.shape, second.shape)
        width_px = min(first[first_box].shape)
        if width_px < LEAST_OVERLAP_PX - 1:
            return None
        # Each is moved half of the way, so that both are interpolated alike.
        half_px = (offset_px - np.rint(offset_px)) / 2
        ours = _with_slopes(_moved_part(first, first_box, half_px), band)
        theirs = _with_slopes(_moved_part(second, second_box, -half_px), band)
        step = _newton_step(ours, theirs, band, width_px)
        if step is None:
            return None
        step_px = step.offset_px
        offset_px = offset_px + step_px / max(np.linalg.norm(step_px) / band.sigma_px, 1)
        if (
            abs(step_px).max() < _SETTLED_PX
            or step_px @ step.precision @ step_px < _SETTLED_SIGMAS**2
        ):
            return step._replace(offset_px=offset_px)
    return None


def _moved_part(image: Image, box: Box, shift_px: Floats) -> Image:
    """Interpolated from what lies around the box, so that a narrow overlap keeps its outer pixels.

    Beyond the tile's edge its slopes go on. A mirror would hold the edge in place.
    """
    margin_px = reach_px(1)
    spans, missing_px = [], []
    for span, side in zip(box, image.shape, strict=True):
        first, stop = span.start - margin_px, span.stop + margin_px
        spans.append(slice(max(first, 0), stop))
        missing_px.append((max(-first, 0), max(stop - side, 0)))
    around = np.pad(image[tuple(spans)], missing_px, "reflect", reflect_type="odd")
    return moved_back(around, shift_px)[margin_px:-margin_px, margin_px:-margin_px]


def _with_slopes(image: Image, band: Band) -> Image:
    """Its detail, and how that changes with a move down and across, as (3, pixel).

    Both images of a pair are filtered within the same borders, which so favour no offset.
    """
    layers = [image, *np.gradient(image)]
    return np.stack([band.of(layer).ravel() for layer in layers])


def _newton_step(ours: Image, theirs: Image, band: Band, width_px: int) -> Refined | None:
    """With the step as its offset."""
    our_norm, their_norm = np.linalg.norm(ours[0]), np.linalg.norm(theirs[0])
    if not (our_norm and their_norm):
        return None
    ours, theirs = ours / our_norm, theirs / their_norm
    # What a move does to an image's brightness as a whole cannot be told from a change of gain.
    our_slopes = ours[1:] - np.outer(ours[1:] @ ours[0], ours[0])
    their_slopes = theirs[1:] - np.outer(theirs[1:] @ theirs[0], theirs[0])
    # The slopes of one times those of the other leave out the noise, which each has alone.
    crossed = (our_slopes @ their_slopes.T).astype(float)
    curvatures, directions = np.linalg.eigh((crossed + crossed.T) / 2)
    if curvatures.max() <= 0:
        return None
    directions, curvatures = directions[:, curvatures > 0], curvatures[curvatures > 0]
    slopes = directions.T.astype(np.float32) @ (our_slopes + their_slopes) / 2
    differences = theirs[0] - ours[0]
    steps_px = slopes @ differences / curvatures
    misfits = differences - steps_px.astype(np.float32) @ slopes
    # Against slopes that are smoother than itself, the noise adds up over twice its grain.
    errors_px = np.sqrt(2 * band.grain_px) * np.linalg.norm(slopes * misfits, axis=1) / curvatures
    is_known = errors_px < _LARGEST_ERROR_PX
    if not is_known.any():
        return None
    known = directions[:, is_known]
    least_px = np.hypot(_LEAST_ERROR_PX, _EDGE_ERROR_PX / width_px)
    precision = known / (errors_px[is_known] ** 2 + least_px**2) @ known.T
    correlation = float(ours[0] @ theirs[0])
    sigmas = float(significance(np.array(correlation), np.array(len(misfits)), band.grain_px))
    return Refined(known @ steps_px[is_known], precision, correlation, band, sigmas)
