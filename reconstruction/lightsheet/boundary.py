"""Where one view stops being the sharper: one cut on each ray, smooth from ray to ray."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.filters import threshold_otsu

from reconstruction.filters import Image, blur

_JUMP_COSTS = (0.1, 0.3)  # between slices and between rays, in voxels of clear evidence
_GHOST_RATIO = 1.5


def light_and_saliency(image: Image) -> list[Image]:
    """Saliency is the energy of the à-trous scales that noise leaves mostly alone."""
    fine = blur(image, 1)
    return [image, (fine - blur(fine, 3)) ** 2]


def evidence(first: Image, second: Image) -> Image:
    """From 1 where only the first view shows detail to -1, given both views' saliency."""
    a, b = (ndimage.gaussian_filter(view, (0, 0.8, 0.8)) for view in (first, second))
    return (a - b) / (a + b + 0.05 * np.median(a + b) + 1e-4 * (a + b).mean() + 1e-30)


def clarity(favour: Image) -> float:
    """How much a cut along the last axis gains over taking either view whole."""
    scores = favour.cumsum(axis=-1)
    return float((scores.max(axis=-1) - scores[..., -1].clip(0)).sum())


def find_cut(favour: Image, first: Image, second: Image) -> Image:
    """How many voxels of each ray, which is the last axis, go to the first view.

    `first` and `second` are the views' light, and the first one's enters at index 0.
    """
    favour = np.where(_ghosts(first, second), np.minimum(favour, 0), favour)
    favour = np.where(
        _ghosts(second[..., ::-1], first[..., ::-1])[..., ::-1], favour.clip(0), favour
    )
    costs = -np.pad(favour, ((0, 0), (0, 0), (1, 0))).cumsum(axis=-1)
    # With no evidence at all, the middle.
    costs += 1e-4 * abs(np.arange(costs.shape[-1], dtype=np.float32) - favour.shape[-1] / 2)
    for axis in (1, 0):
        along = np.moveaxis(costs, axis, 0)
        along += (
            _from_before(along, _JUMP_COSTS[axis])
            + _from_before(along[::-1], _JUMP_COSTS[axis])[::-1]
        )
    return ndimage.gaussian_filter1d(
        costs.argmin(axis=-1).astype(np.float32), 1.0, axis=1, mode="nearest"
    )


def _ghosts(view: Image, other: Image) -> NDArray[np.bool_]:
    """Light in `view` beyond the sample's far edge, as the view that lights that edge has it."""
    floor = float(min(np.quantile(view, 0.02), np.quantile(other, 0.02)))
    view, other = ((each - floor).clip(0) for each in (view, other))
    roots = np.sqrt(other)
    sample = roots > threshold_otsu(roots.ravel())
    beyond = ~np.logical_or.accumulate(sample[..., ::-1], axis=-1)[..., ::-1]
    alone = view > _GHOST_RATIO * other + threshold_otsu(np.sqrt(view).ravel()) ** 2 / 2
    return beyond & ndimage.binary_dilation(alone, np.ones((1, 3, 3), bool), iterations=2)


def _from_before(costs: Image, jump_cost: float) -> Image:
    """For each cut of each ray, the least that the rays before it must then pay (Viterbi)."""
    ramp = jump_cost * np.arange(costs.shape[-1], dtype=np.float32)
    paid = np.zeros_like(costs)
    for ray in range(1, len(costs)):
        last = costs[ray - 1] + paid[ray - 1]
        upwards = np.minimum.accumulate(last - ramp, axis=-1) + ramp
        downwards = np.minimum.accumulate((last + ramp)[..., ::-1], axis=-1)[..., ::-1] - ramp
        paid[ray] = np.minimum(upwards, downwards) - last.min(axis=-1, keepdims=True)
    return paid
