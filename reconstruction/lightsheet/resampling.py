"""A stack on another's grid, under a matrix of `registration`, without holding it whole."""

import itertools
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from reconstruction.filters import Image
from reconstruction.lightsheet.spots import Floats
from reconstruction.lightsheet.stacks import Shape, Stack
from reconstruction.progress import OnProgress, ignore_progress

# A tilted slice passes through many of the other stack's, and a tile of it through few.
_TILE_PX = 256


def resampled(
    moving: Stack,
    matrix: Floats,
    voxel_um: Floats,
    shape: Shape,
    on_progress: OnProgress = ignore_progress,
) -> Stack:
    """The moving stack on the fixed stack's grid, and NaN where it has nothing.

    One read may fetch many slices of `moving`, and reports how far through them it is.
    """
    depth, height, width = shape
    to_um = np.diag([*voxel_um, 1])
    in_voxels = np.linalg.inv(to_um) @ matrix @ to_um
    linear_xyz = np.flip(in_voxels[:3, :3])
    shift_xyz = np.flip(in_voxels[:3, 3])
    transform = sitk.AffineTransform(linear_xyz.ravel().tolist(), shift_xyz.tolist())
    held: dict[int, NDArray[Any]] = {}

    def hold(needed: range) -> None:
        for z in held.keys() - needed:
            del held[z]
        for number, z in enumerate(needed):
            if z not in held:
                on_progress(number / len(needed))
                held[z] = moving.read(z)
        on_progress(1)

    def fill(tile: Image, origin: tuple[int, int, int]) -> None:
        """Resample the tile (..., y, x) whose first voxel is at `origin`."""
        size = (1, *tile.shape[-2:])
        depths, rows, columns = _source(origin, size, in_voxels, moving.shape)
        window = np.s_[..., rows.start : rows.stop, columns.start : columns.stop]
        source = np.stack([held[z][window] for z in depths], axis=-3, dtype=np.float32)
        source_origin = np.array([depths.start, rows.start, columns.start])
        for colour in np.ndindex(tile.shape[:-2]):
            found = sitk.Resample(
                placed_volume(source[colour], step=np.ones(3), origin=source_origin),
                size[::-1],
                transform,
                sitk.sitkLinear,
                outputOrigin=origin[::-1],
                defaultPixelValue=np.nan,
            )
            tile[colour] = sitk.GetArrayViewFromImage(found)[0]

    def read(z: int) -> Image:
        depths, _, _ = _source((z, 0, 0), (1, height, width), in_voxels, moving.shape)
        hold(depths)
        colours = held[depths.start].shape[:-2]
        images = np.empty((*colours, height, width), np.float32)
        for top in range(0, height, _TILE_PX):
            for left in range(0, width, _TILE_PX):
                fill(images[..., top : top + _TILE_PX, left : left + _TILE_PX], (z, top, left))
        if z == depth - 1:  # a finished stack may be kept for long
            held.clear()
        return images

    return Stack(shape, read)


def corners_of(shape: Shape) -> Floats:
    """The eight corner voxels, as rows of (z, y, x, 1)."""
    ends = [(0, side - 1) for side in shape]
    return np.array(list(itertools.product(*ends, [1])), float)


def placed_volume(values: NDArray[Any], step: Floats, origin: Floats) -> sitk.Image:
    """SimpleITK's image of an array. All three arguments are in the order (z, y, x)."""
    volume = sitk.GetImageFromArray(values)
    volume.SetSpacing(np.flip(step).astype(float).tolist())
    volume.SetOrigin(np.flip(origin).astype(float).tolist())
    return volume


def _source(origin: Shape, size: Shape, in_voxels: Floats, moving: Shape) -> list[range]:
    """The z, y and x of the moving stack that are needed to interpolate a box of the fixed one."""
    corners = corners_of(size)
    corners[:, :3] += origin
    places = (corners @ in_voxels[:3].T).round(6)  # so that a tile needs no more than its slice
    last_voxel = np.subtract(moving, 1)
    firsts = np.floor(places.min(axis=0)).clip(0, last_voxel)
    lasts = np.ceil(places.max(axis=0)).clip(0, last_voxel)
    return [range(int(first), int(last) + 1) for first, last in zip(firsts, lasts, strict=True)]
