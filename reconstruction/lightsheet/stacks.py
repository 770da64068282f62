"""Stacks that are read a slice at a time, and the reduced copies on which things are estimated."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reconstruction.filters import Image, resized
from reconstruction.progress import OnProgress

Shape = tuple[int, ...]
_USEFUL_SIDE_PX = 192
_LEAST_SIDE_PX = 4


def _light(image: NDArray[Any]) -> list[Image]:
    return [image]


@dataclass(frozen=True)
class Stack:
    """A volume that need not fit in memory: `read(z)` gives one slice, as (..., y, x)."""

    shape: Shape  # (z, y, x)
    read: Callable[[int], NDArray[Any]]

    def flipped(self, axes: str) -> "Stack":
        """The stack mirrored along the axes that are named, as in "zx"."""
        order = range(self.shape[0])
        if "z" in axes:
            order = order[::-1]
        in_slice = tuple(place for axis, place in (("y", -2), ("x", -1)) if axis in axes)

        def read(z: int) -> NDArray[Any]:
            return np.flip(self.read(order[z]), in_slice)

        return Stack(self.shape, read)

    def reduced(
        self,
        shape: Shape,
        on_progress: OnProgress,
        measure: Callable[[NDArray[Any]], list[Image]] = _light,
    ) -> Image:
        """The means over blocks of what `measure` makes of each slice, as (measure, z, y, x)."""
        depth = self.shape[0]
        reduced_depth, height, width = shape
        blocks = np.arange(depth) * reduced_depth // depth
        total = None
        for z, block in enumerate(blocks):
            on_progress(z / depth)
            measures = [resized(each, (height, width)) for each in measure(self.read(z))]
            if total is None:
                total = np.zeros((len(measures), *shape), np.float32)
            total[:, block] += measures
        assert total is not None
        total /= np.bincount(blocks)[:, None, None]
        return total


def reduced_shape(shape: Shape, least_factor: int, most_voxels: float) -> Shape:
    """A shape (z, y, x) of about `most_voxels` at most.

    Slices shrink first, and to no fewer than 192 pixels a side unless `least_factor` asks for it.
    """
    depth, height, width = shape
    needed = math.sqrt(math.prod(shape) / most_voxels)
    allowed = max(height, width) / _USEFUL_SIDE_PX
    factor = max(least_factor, min(needed, allowed))
    height = _shrunk(height, factor)
    width = _shrunk(width, factor)
    slices_in_block = math.ceil(depth * height * width / most_voxels)
    return math.ceil(depth / slices_in_block), height, width


def _shrunk(side: int, factor: float) -> int:
    return max(round(side / factor), min(side, _LEAST_SIDE_PX))
