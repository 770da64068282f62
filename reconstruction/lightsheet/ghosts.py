"""Ghosts: light that the specimen refracts to beyond its far edge, where one view alone has it.

Volumes here are reduced copies (slice, ray, along the ray), and the first view is lit from index 0.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.filters import threshold_otsu

from reconstruction.filters import Image
from reconstruction.lightsheet.evidence import Evidence

_GHOST_RATIO = 1.5  # a ghost is this much brighter than the other view is there
_DARKEST_SHARE = 0.02  # of the voxels, which are taken to show no light
_CLEAR_FAVOUR = 0.3  # below this, a view is no longer clearly the better
_LEAST_CROSSED_VOXELS = 2  # of such tissue, before a ghost can appear
_BODY_LENGTH = 0.15  # a body fills this share of each ray,
_BODY_BREADTH = 0.3  # on average over this share of a slice's rays
_DEFLECTED_RAYS = 4  # a ghost may lie this far beside the rays that crossed the tissue


def without_ghosts(evidence: Evidence) -> Image:
    """The favour, except that it never goes to a view for that view's ghosts."""
    favour, _, first, second = evidence
    of_first = _ghosts(first, second, favour)
    of_second = _ghosts(second[..., ::-1], first[..., ::-1], -favour[..., ::-1])[..., ::-1]
    favour = np.where(of_first, np.minimum(favour, 0), favour)
    return np.where(of_second, np.maximum(favour, 0), favour)


def _ghosts(view: Image, other: Image, favour: Image) -> NDArray[np.bool_]:
    """Light in `view` beyond the sample's far edge, as the view that lights that edge has it."""
    dark_in_view = np.quantile(view, _DARKEST_SHARE)
    dark_in_other = np.quantile(other, _DARKEST_SHARE)
    dark = float(min(dark_in_view, dark_in_other))
    view = (view - dark).clip(0)
    other = (other - dark).clip(0)

    roots = np.sqrt(other)
    sample = roots > threshold_otsu(roots.ravel())
    sample_ahead = np.logical_or.accumulate(sample[..., ::-1], axis=-1)[..., ::-1]

    bright = threshold_otsu(np.sqrt(view).ravel()) ** 2
    alone = view > _GHOST_RATIO * other + bright / 2
    within_slices = np.ones((1, 3, 3), bool)
    alone = ndimage.binary_dilation(alone, within_slices, iterations=2)
    refracted = _past_a_body(view > bright) | _past_its_reach(sample, favour)
    refracted = ndimage.maximum_filter1d(refracted, 2 * _DEFLECTED_RAYS + 1, axis=1)
    return alone & ~sample_ahead & refracted


def _past_a_body(lit: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Where a view's light has crossed a solid specimen, and not just scattered objects."""
    crossed = lit.cumsum(axis=-1, dtype=np.float32) / lit.shape[-1]
    side_by_side = max(round(_BODY_BREADTH * lit.shape[1]), 1)
    return ndimage.uniform_filter1d(crossed, side_by_side, axis=1) > _BODY_LENGTH


def _past_its_reach(sample: NDArray[np.bool_], favour: Image) -> NDArray[np.bool_]:
    """Where a view's light has crossed tissue that the other view shows about as well, or better.

    Before that, what one view alone shows is an object that the other's light does not reach.
    """
    lead = (sample * (favour - _CLEAR_FAVOUR)).cumsum(axis=-1)
    lost = np.maximum.accumulate(lead.clip(0), axis=-1) - lead
    return np.logical_or.accumulate(lost > _LEAST_CROSSED_VOXELS, axis=-1)
