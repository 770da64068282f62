"""Joining two slices (colour, y, x) along a cut, with the same weights for all colours.

Slices are large and seams are narrow, so only the pixels near a seam are filtered.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from reconstruction.filters import Image

Images = NDArray[Any]  # (colour, y, x)
_BLEND_PX = 7
_REACH_PX = _BLEND_PX  # of the guided filter, which takes two means
_SEAM_PX = 3  # the views' brightness is compared this far to either side of the cut
_LEVELLING_PX = 60  # and any step between them is spread this far
_STRIP_ROWS = 128
_SAMPLED_SIDE_PX = 256


class _Strip(NamedTuple):
    """Some rows of a slice."""

    rows: slice
    padded: slice  # with those that the filter needs on either side
    inner: slice  # the rows, counted from the first padded one


def joined_in_rows(left: Images, right: Images, cuts_px: Image) -> Image:
    """Two slices joined at one x in each row.

    Detail changes view within a few pixels; a step in brightness is spread over many.
    """
    _, height, width = left.shape
    half_steps = _steps(left, right, cuts_px) / 2  # each view goes half way
    contrast = _contrast(left, right)
    joined = np.empty_like(left, np.float32)
    for rows, padded, inner in _strips(height):
        cuts = cuts_px[padded, None]
        start = max(int(cuts.min()) - _LEVELLING_PX, 0)
        stop = min(int(cuts.max()) + _LEVELLING_PX + 1, width)
        beyond_px = np.arange(start, stop, dtype=np.float32) - cuts
        spread = (1 - abs(beyond_px) / _LEVELLING_PX).clip(0) * half_steps[:, padded, None]
        share = (0.5 - beyond_px).clip(0, 1)
        near = np.s_[:, padded, start:stop]
        blend = _blended(left[near] - spread, right[near] + spread, share, contrast)
        joined[:, rows, :start] = left[:, rows, :start]
        joined[:, rows, start:stop] = blend[:, inner]
        joined[:, rows, stop:] = right[:, rows, stop:]
    return joined


def joined_in_depth(near: Images, far: Images, cuts: Image, z: int) -> Image:
    """Two slices at depth z, where `cuts` (y, x) is the depth at which `far` takes over."""
    contrast = _contrast(near, far)
    joined = np.empty(near.shape, np.float32)
    for rows, padded, inner in _strips(len(cuts)):
        share = (0.5 + (cuts[padded] - z) / 2).clip(0, 1)
        if share.min() == 1:
            joined[:, rows] = near[:, rows]
        elif share.max() == 0:
            joined[:, rows] = far[:, rows]
        else:
            joined[:, rows] = _blended(near[:, padded], far[:, padded], share, contrast)[:, inner]
    return joined


def _strips(height: int) -> Iterator[_Strip]:
    for top in range(0, height, _STRIP_ROWS):
        bottom = min(top + _STRIP_ROWS, height)
        first = max(top - _REACH_PX, 0)
        yield _Strip(
            rows=slice(top, bottom),
            padded=slice(first, bottom + _REACH_PX),
            inner=slice(top - first, bottom - first),
        )


def _steps(left: Images, right: Images, cuts_px: Image) -> Image:
    """How much brighter the left slice is at the cut, as (colour, y), smoothly from row to row."""
    _, height, width = left.shape
    columns = np.ceil(cuts_px).astype(np.intp)[:, None] + np.arange(-_SEAM_PX, _SEAM_PX)
    at_seam = np.s_[:, np.arange(height)[:, None], columns.clip(0, width - 1)]
    steps = np.subtract(left[at_seam], right[at_seam], dtype=np.float32).mean(axis=-1)
    steps = ndimage.median_filter(steps, size=(1, 41))
    steps = ndimage.gaussian_filter1d(steps, sigma=10)
    # Where one view has all of the ray, there is no seam.
    from_edge_px = np.minimum(cuts_px, width - cuts_px)
    return steps * (from_edge_px / _LEVELLING_PX).clip(0, 1)


def _contrast(first: Images, second: Images) -> float:
    """The standard deviation of the guide over the whole slice, from a sample of its pixels."""
    step = max(min(first.shape[1:]) // _SAMPLED_SIDE_PX, 1)
    sample = np.s_[:, ::step, ::step]
    return float(_guide(first[sample], second[sample]).std())


def _guide(first: Images, second: Images) -> Image:
    """The sum of both views and all colours, so that a seam bends around structures."""
    return np.add(first, second, dtype=np.float32).sum(axis=0)


def _blended(first: Images, second: Images, share: Image, contrast: float) -> Image:
    """second + w (first − second), where w is the first view's `share` after a guided filter."""
    guide = _guide(first, second)
    guide -= guide.mean()
    guide /= contrast or 1
    weight = _guided(share, guide).clip(0, 1)
    # Away from the seam, each view's counts are passed on exactly.
    weight[weight <= 1e-4] = 0
    difference = np.subtract(first, second, dtype=np.float32)
    return np.where(weight > 0.9999, first, second + weight * difference)


def _guided(values: Image, guide: Image) -> Image:
    """The guided filter: `values` as a straight line in the guide, fitted in each small window."""
    mean_guide = _local_mean(guide)
    mean_value = _local_mean(values)
    slope = _local_mean(guide * values) - mean_guide * mean_value
    variance = _local_mean(guide**2) - mean_guide**2
    slope /= variance.clip(0) + 1
    intercept = mean_value - slope * mean_guide
    return _local_mean(slope) * guide + _local_mean(intercept)


def _local_mean(values: NDArray[np.floating]) -> Image:
    return np.asarray(cv2.blur(values, (_BLEND_PX, _BLEND_PX)))
