"""The offset between two tiles to a fraction of a pixel, with its precision in each direction."""

from typing import NamedTuple

import cv2
import numpy as np

from reconstruction.filters import Image, blur, moved_back
from reconstruction.stitching.layout import Floats, overlap
from reconstruction.stitching.matching import LEAST_OVERLAP_PX, significance, smooth_trend

_MOST_STEPS = 10
_SETTLED_PX = 0.02
_LEAST_ERROR_PX = 0.03  # that of the interpolation, and of fields that are not quite alike
_GOOD_ERROR_PX = 0.07
_LARGEST_ERROR_PX = 0.8  # a direction that is known less well counts as unknown
_LEAST_SIGMAS = 5.0
_RIM_PX = 1  # at a tile's edge, which interpolation has to guess at


class Band(NamedTuple):
    """The detail that is compared: the image smoothed, less its mean over a wider square."""

    sigma_px: float
    background_px: int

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
        if min(first[first_box].shape) < LEAST_OVERLAP_PX - 1:
            return None
        # Each is moved half of the way, so that both are interpolated alike.
        half_px = (offset_px - np.rint(offset_px)) / 2
        ours = _with_slopes(moved_back(first[first_box], half_px), band)
        theirs = _with_slopes(moved_back(second[second_box], -half_px), band)
        step = _newton_step(ours, theirs, band)
        if step is None:
            return None
        step_px = step.offset_px
        offset_px = offset_px + step_px / max(np.linalg.norm(step_px) / band.sigma_px, 1)
        if abs(step_px).max() < _SETTLED_PX or step_px @ step.precision @ step_px < 1:
            return step._replace(offset_px=offset_px)
    return None


def _with_slopes(image: Image, band: Band) -> Image:
    """Its detail, and how that changes with a move down and across, as (3, pixel).

    Both images of a pair are filtered within the same borders, which so favour no offset.
    """
    down = cv2.Sobel(image, cv2.CV_32F, 0, 1, ksize=1, scale=0.5)
    across = cv2.Sobel(image, cv2.CV_32F, 1, 0, ksize=1, scale=0.5)
    inner = np.s_[_RIM_PX:-_RIM_PX, _RIM_PX:-_RIM_PX]
    layers = [np.asarray(layer[inner], np.float32) for layer in (image, down, across)]
    return np.stack([band.of(layer).ravel() for layer in layers])


def _newton_step(ours: Image, theirs: Image, band: Band) -> Refined | None:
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
    grain_px = 2 * np.pi * band.sigma_px**2  # over which the filtered noise is alike
    errors_px = np.sqrt(grain_px) * np.linalg.norm(slopes * misfits, axis=1) / curvatures
    is_known = errors_px < _LARGEST_ERROR_PX
    if not is_known.any():
        return None
    known = directions[:, is_known]
    precision = known / (errors_px[is_known] ** 2 + _LEAST_ERROR_PX**2) @ known.T
    correlation = float(ours[0] @ theirs[0])
    sigmas = float(significance(np.array(correlation), np.array(len(misfits)), grain_px))
    return Refined(known @ steps_px[is_known], precision, correlation, band, sigmas)
