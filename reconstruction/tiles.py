"""Overlapping tiles of one size, so that large images fit in memory and tiles can share a model."""

import itertools
import math
from typing import NamedTuple

import numpy as np

Window = tuple[slice, slice]


class Tile(NamedTuple):
    read: Window
    kept: Window  # in the whole image
    within: Window  # the same pixels, in the tile


def tiles(shape: tuple[int, ...], side: int, overlap: int, zoom: int = 1) -> list[Tile]:
    """`kept` and `within` are for a result with `zoom` times the pixels each way."""
    rows, columns = (_spans(size, side, overlap, zoom) for size in shape)
    return [Tile(*zip(row, column, strict=True)) for row in rows for column in columns]


def _spans(size: int, side: int, overlap: int, zoom: int) -> list[tuple[slice, slice, slice]]:
    count = 1 if size <= side else math.ceil((size - 2 * overlap) / (side - 2 * overlap))
    length = math.ceil((size - 2 * overlap) / count) + 2 * overlap
    starts = np.linspace(0, size - length, count).round().astype(int).tolist()
    cuts = [0, *((a + length + b) // 2 for a, b in itertools.pairwise(starts)), size]
    return [
        (
            slice(start, start + length),
            slice(zoom * first, zoom * stop),
            slice(zoom * (first - start), zoom * (stop - start)),
        )
        for start, (first, stop) in zip(starts, itertools.pairwise(cuts), strict=True)
    ]
