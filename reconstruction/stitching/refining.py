"""The offset between two tiles to a fraction of a pixel, with its error."""

from typing import NamedTuple

import cv2
import numpy as np

from reconstruction.filters import Image, moved_back
from reconstruction.stitching.layout import Floats, overlap
from reconstruction.stitching.matching import Rough, detail_of

_SIGMAS_PX = (1.0, 2.0, 3.5)
_MOST_STEPS = 8
_SETTLED_PX = 0.02
_LEAST_ERROR_PX = 0.02  # that of the interpolation
_GOOD_ERROR_PX = 0.06
_LARGEST_ERROR_PX = 0.8
_RIM_PX = 1  # at a tile's edge, which interpolation has to guess at


class Refined(NamedTuple):
    """Where the second image's first pixel lies in the first."""

    offset_px: Floats
    error_px: Floats  # one standard deviation along each axis


def refined(first: Image, second: Image, rough: Rough) -> Refined | None:
    """Dim images are smoothed more, for as long as that helps. None if they give no good peak."""
    best = None
    for sigma_px in _SIGMAS_PX:
        if sigma_px < rough.zoom / 2:  # it was not found at so fine a scale
            continue
        found = _at_peak(first, second, best.offset_px if best else rough.offset_px, sigma_px)
        if found is None or abs(found.offset_px - rough.offset_px).max() > 2 * rough.zoom:
            continue
        if best and found.error_px.sum() > best.error_px.sum():
            break
        best = found
        if best.error_px.max() < _GOOD_ERROR_PX:
            break
    return best if best and best.error_px.max() < _LARGEST_ERROR_PX else None


def _at_peak(first: Image, second: Image, offset_px: Floats, sigma_px: float) -> Refined | None:
    """By Newton's steps up their correlation, from that offset."""
    for _ in range(_MOST_STEPS):
        parts = _on_one_grid(first, second, offset_px)
        if parts is None:
            return None
        # Both are filtered within the same borders, which therefore favour no offset.
        step = _newton_step(detail_of(parts[0], sigma_px), detail_of(parts[1], sigma_px), sigma_px)
        if step is None:
            return None
        step_px, error_px = step
        offset_px = offset_px + step_px.clip(-sigma_px, sigma_px)
        if (abs(step_px) < np.maximum(_SETTLED_PX, error_px / 2)).all():
            break
    return Refined(offset_px, np.hypot(error_px, _LEAST_ERROR_PX))


def _on_one_grid(first: Image, second: Image, offset_px: Floats) -> tuple[Image, Image] | None:
    """Their overlap. Each is moved half of the way, so that both are interpolated alike."""
    first_box, second_box = overlap(offset_px, first.shape, second.shape)
    ours, theirs = first[first_box], second[second_box]
    if min(ours.shape) < 3:
        return None
    half_px = (offset_px - np.rint(offset_px)) / 2
    rim_y, rim_x = (_RIM_PX if side > 4 + 2 * _RIM_PX else 0 for side in ours.shape)
    inner = np.s_[rim_y : ours.shape[0] - rim_y, rim_x : ours.shape[1] - rim_x]
    return moved_back(ours, half_px)[inner], moved_back(theirs, -half_px)[inner]


def _newton_step(ours: Image, theirs: Image, sigma_px: float) -> tuple[Floats, Floats] | None:
    """How much further the second lies, and the error of that."""
    norms = cv2.norm(ours), cv2.norm(theirs)
    if not min(norms):
        return None
    ours, theirs = ours / norms[0], theirs / norms[1]
    our_slopes, their_slopes = _slopes(ours), _slopes(theirs)
    # The slopes of one times those of the other leave out the noise, which each has alone.
    curvature = (our_slopes @ their_slopes.T).astype(float)
    curvature = (curvature + curvature.T) / 2
    if np.linalg.eigvalsh(curvature).min() <= 0:
        return None
    slopes = (our_slopes + their_slopes) / 2
    differences = (theirs - ours).ravel()
    inverse = np.linalg.inv(curvature)
    step_px = inverse @ (slopes @ differences)
    misfits = differences - step_px.astype(np.float32) @ slopes
    grain_px = 2 * np.pi * sigma_px**2  # over which the filtered noise is alike
    pulls = slopes * misfits
    covariance = grain_px * inverse @ (pulls @ pulls.T) @ inverse
    return step_px, np.sqrt(np.diag(covariance))


def _slopes(image: Image) -> Image:
    """As ([y, x], pixel)."""
    down = cv2.Sobel(image, cv2.CV_32F, 0, 1, ksize=1, scale=0.5)
    across = cv2.Sobel(image, cv2.CV_32F, 1, 0, ksize=1, scale=0.5)
    return np.asarray(np.stack([down.ravel(), across.ravel()]), np.float32)
