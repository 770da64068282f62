"""The surface between two views, on whichever side and axis the first is the sharper."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from reconstruction.filters import Image, resized
from reconstruction.lightsheet.boundary import clarity, find_cut, smoothed
from reconstruction.lightsheet.evidence import Evidence
from reconstruction.lightsheet.ghosts import without_ghosts
from reconstruction.lightsheet.seams import Images, joined_in_depth, joined_in_rows
from reconstruction.lightsheet.stacks import Shape

SIDES = ("left", "right", "top", "bottom")
DEPTHS = ("front", "back")
Z, Y, X = range(3)
AXES = {"left": X, "right": X, "top": Y, "bottom": Y, "front": Z, "back": Z}
_FROM_THE_END = ("right", "bottom", "back")
_FAR_CLEARER = 4
_LEAST_CLEARNESS = 0.05  # for each voxel of tissue


@dataclass(frozen=True)
class Cut:
    """Where two views of one shape are joined."""

    side: str  # where the first view is the sharper
    voxels: Image  # how many of each ray go to the first view, in the reduced copies
    reduced: Shape
    full: Shape

    @cached_property
    def boundary(self) -> Image:
        """Its place along the side's axis, for each pixel of the other two axes.

        It is in voxels of the full stack, from the centre of the first.
        """
        axis = AXES[self.side]
        before = self.voxels
        if self.side in _FROM_THE_END:
            before = self.reduced[axis] - before
        across = tuple(size for other, size in enumerate(self.full) if other != axis)
        zoom = np.float32(self.full[axis] / self.reduced[axis])
        return resized(before, across) * zoom - 0.5

    def takes_first(self) -> NDArray[np.bool_]:
        """Whether each voxel (z, y, x) of the reduced copies goes to the first view."""
        taken = np.empty(self.reduced, bool)
        rays = _as_rays(taken, self.side)
        rays[...] = np.arange(rays.shape[-1]) + 0.5 < self.voxels[..., None]
        return taken

    def joined(self, first: Images, second: Images, z: int) -> Image:
        """The slice (colour, y, x) that the views' slices at z make. NaN is a gap in the second."""
        if second.dtype.kind == "f" and np.isnan(second.min()):
            second = np.where(np.isnan(second), first, second)
        first, second = _unless_empty(first, second), _unless_empty(second, first)
        if self.side in _FROM_THE_END:
            first, second = second, first
        axis = AXES[self.side]
        if axis == Z:
            return joined_in_depth(first, second, self.boundary, z)
        if axis == Y:
            return joined_in_rows(first.mT, second.mT, self.boundary[z]).mT
        return joined_in_rows(first, second, self.boundary[z])


def clearest_side(evidence: Sequence[Evidence], sides: Sequence[str]) -> str:
    """The side on which the first view of all these pairs is most clearly the sharper."""
    return max(sides, key=partial(_clearness, evidence))


def far_clearer_side(evidence: Sequence[Evidence], side: str) -> str | None:
    """Another of SIDES, if the views leave no doubt that the first is the sharper there."""
    clearest = clearest_side(evidence, SIDES)
    tissue = sum(float(each.presence.sum()) for each in evidence)
    least = max(_FAR_CLEARER * _clearness(evidence, side), _LEAST_CLEARNESS * tissue)
    return clearest if _clearness(evidence, clearest) > least else None


def _clearness(evidence: Sequence[Evidence], side: str) -> float:
    return sum(clarity(_as_rays(each.favour, side)) for each in evidence)


def cut_for(
    evidence: Evidence, side: str, full: Shape, *, sparse: bool, earlier: Cut | None
) -> Cut:
    """The cut through stacks of the shape `full`. If they are `sparse`, nothing is a ghost."""
    rays = Evidence(*(_as_rays(volume, side) for volume in evidence))
    favour = rays.favour if sparse else without_ghosts(rays)
    voxels = find_cut(favour, rays.presence, earlier.voxels if earlier else None)
    # Along z, both of the cut's axes are across the image.
    sigmas_voxels = (2, 2) if AXES[side] == Z else (0, 1)
    return Cut(side, smoothed(voxels, sigmas_voxels), evidence.favour.shape, full)


def opposite(side: str) -> str:
    """The other end of the same axis."""
    return next(other for other, axis in AXES.items() if axis == AXES[side] and other != side)


def _unless_empty(images: Images, others: Images) -> Images:
    """A colour that is all zeros is a frame that was dropped, so the other view's stands in."""
    is_empty = [not (image[len(image) // 2].any() or image.any()) for image in images]
    if not any(is_empty):
        return images
    return np.where(np.reshape(is_empty, (-1, 1, 1)), others, images)


def _as_rays(volume: Images, side: str) -> Images:
    """A view of the volume in which light from that side runs up the last axis."""
    rays = np.moveaxis(volume, AXES[side], -1)
    if side in _FROM_THE_END:
        return rays[..., ::-1]
    return rays
