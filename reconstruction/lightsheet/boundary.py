"""Where one view stops being the sharper: one cut on each ray, smooth from ray to ray.

Volumes here are reduced copies (slice, ray, along the ray). A ray is a line of voxels along which
the light travels, and the first view's enters at index 0.
"""

import numpy as np
from scipy import ndimage

from reconstruction.filters import Image

# What it costs to move the cut across one voxel of tissue, in voxels of clear evidence.
_JUMP_COST_BETWEEN_RAYS = 0.3
_JUMP_COST_BETWEEN_SLICES = 0.1
_JUMP_COST_BETWEEN_TIMES = 0.1
_EMPTY_VOXEL = 0.03  # counts as so much tissue, so that separate objects each get their own cut
_MOST_SMOOTHED_VOXELS = 1.5
_PULL_TO_THE_MIDDLE = 1e-4  # so slight that it decides only where there is no evidence


def clarity(favour: Image) -> float:
    """How much a cut along the last axis gains over taking all of each ray from one view."""
    scores = favour.cumsum(axis=-1)
    best_cut = scores.max(axis=-1)
    uncut = scores[..., -1].clip(0)
    return float((best_cut - uncut).sum())


def find_cut(favour: Image, presence: Image, earlier: Image | None) -> Image:
    """How many voxels of each ray go to the first view, as (slice, ray).

    The cut leaves that of an `earlier` time point only for evidence, so noise cannot shake it.
    """
    length = favour.shape[-1]
    costs = -_sums_before(favour)  # a cut at k gains the evidence of the k voxels before it
    tissue = _sums_before(np.maximum(presence, _EMPTY_VOXEL))
    if earlier is None:
        cuts = np.arange(length + 1, dtype=np.float32)
        costs += _PULL_TO_THE_MIDDLE * abs(cuts - length / 2)
    else:
        places = np.rint(earlier).astype(np.intp)[..., None]
        moved = abs(tissue - np.take_along_axis(tissue, places, axis=-1))
        costs += _JUMP_COST_BETWEEN_TIMES * moved
    _add_neighbours_costs(costs.swapaxes(0, 1), _JUMP_COST_BETWEEN_RAYS * tissue.swapaxes(0, 1))
    _add_neighbours_costs(costs, _JUMP_COST_BETWEEN_SLICES * tissue)
    return costs.argmin(axis=-1).astype(np.float32)


def smoothed(cut: Image, sigmas_voxels: tuple[float, float]) -> Image:
    """The cut without its small steps. Jumps stay, or they would sweep through nearby objects."""
    smooth = ndimage.gaussian_filter(cut, sigmas_voxels, mode="nearest")
    return smooth.clip(cut - _MOST_SMOOTHED_VOXELS, cut + _MOST_SMOOTHED_VOXELS)


def _sums_before(values: Image) -> Image:
    """For each cut of each ray, from 0 to its length, the sum of the values before it."""
    return np.insert(values, 0, 0, axis=-1).cumsum(axis=-1)


def _add_neighbours_costs(costs: Image, ramps: Image) -> None:
    """Add what each cut costs the rays on both sides of it, along the first axis.

    A jump between two cuts costs the difference between their `ramps`.
    """
    before = _costs_before(costs, ramps)
    after = _costs_before(costs[::-1], ramps[::-1])[::-1]
    costs += before + after


def _costs_before(costs: Image, ramps: Image) -> Image:
    """For each cut of each ray, the least that the rays before it must then pay (Viterbi)."""
    paid = np.zeros_like(costs)
    for ray in range(1, len(costs)):
        ramp = (ramps[ray - 1] + ramps[ray]) / 2
        last = costs[ray - 1] + paid[ray - 1]
        upwards = np.minimum.accumulate(last - ramp, axis=-1) + ramp
        from_far_end = (last + ramp)[..., ::-1]
        downwards = np.minimum.accumulate(from_far_end, axis=-1)[..., ::-1] - ramp
        least = last.min(axis=-1, keepdims=True)  # taken off, so that the sums stay small
        paid[ray] = np.minimum(upwards, downwards) - least
    return paid
