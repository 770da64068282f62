"""Which tiles of one size touch, and where two of them overlap."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

Floats = NDArray[np.float64]
Size = tuple[int, int]
Box = tuple[slice, slice]
Item = TypeVar("Item")

_TOUCHING_GAP = 0.03  # of a tile's side, so that a grid with no overlap is still one mosaic
_MOST_NEIGHBOURS = 6
_LEAST_SHARE_OF_BEST = 0.35  # a corner adds little to the sides beside it


class Pair(NamedTuple):
    """The numbers of two tiles."""

    first: int
    second: int


def touching_groups(places_px: Floats, size: Size) -> list[list[int]]:
    """The tiles of each mosaic, in the order of their first ones. Places are (tile, 2)."""
    return joined_groups(_within(places_px, size, 1 + _TOUCHING_GAP), len(places_px))


def joined_groups(pairs: ArrayLike, count: int) -> list[list[int]]:
    """The groups that those pairs make of so many tiles."""
    firsts, seconds = np.asarray(pairs, int).reshape(-1, 2).T
    graph = coo_array((np.ones(len(firsts)), (firsts, seconds)), shape=(count, count))
    _, labels = connected_components(graph, directed=False)
    groups: dict[int, list[int]] = {}
    for tile, label in enumerate(labels.tolist()):
        groups.setdefault(label, []).append(tile)
    return list(groups.values())


def overlapping_pairs(places_px: Floats, size: Size) -> list[Pair]:
    """Each tile's few largest overlaps."""
    pairs = _within(places_px, size, 1)
    sides_px = size - abs(places_px[pairs[:, 1]] - places_px[pairs[:, 0]])
    areas_px = sides_px.prod(axis=1) * (sides_px.min(axis=1) >= 1)
    largest_px = np.zeros(len(places_px))
    taken = np.zeros(len(places_px), int)
    chosen = []
    for number in np.argsort(-areas_px, kind="stable")[: np.count_nonzero(areas_px)]:
        tiles, area_px = pairs[number], areas_px[number]
        largest_px[tiles] = np.maximum(largest_px[tiles], area_px)
        is_large = area_px >= _LEAST_SHARE_OF_BEST * largest_px[tiles]
        if (is_large & (taken[tiles] < _MOST_NEIGHBOURS)).any():
            taken[tiles] += 1
            chosen.append(Pair(*tiles.tolist()))
    return sorted(chosen)


def overlap(
    offset_px: ArrayLike, first: tuple[int, ...], second: tuple[int, ...], margin_px: int = 0
) -> tuple[Box, Box]:
    """What two images of those sizes share, as a box in each, if the second lies at that offset.

    The offset is rounded. Each box reaches `margin_px` further, as far as its image does.
    """
    offset = np.rint(offset_px).astype(int)

    def box(other_at: NDArray[np.int_], own: tuple[int, ...], other: tuple[int, ...]) -> Box:
        top, left = np.clip(other_at - margin_px, 0, own).tolist()
        bottom, right = np.clip(other_at + other + margin_px, 0, own).tolist()
        return slice(top, bottom), slice(left, right)

    return box(offset, first, second), box(-offset, second, first)


def corner_of(box: Box) -> NDArray[np.int_]:
    """The (y, x) of its first pixel."""
    rows, columns = box
    return np.array([rows.start, columns.start])


def spread(items: Sequence[Item], most: int) -> list[Item]:
    """At most so many, from the middles of equal parts."""
    count = min(len(items), most)
    return [items[int((part + 0.5) * len(items) / count)] for part in range(count)]


def _within(places_px: Floats, size: Size, sides: float) -> NDArray[np.intp]:
    """The pairs (pair, 2) that lie within so many sides of each other along both axes."""
    return KDTree(places_px / size).query_pairs(sides, p=np.inf, output_type="ndarray")
