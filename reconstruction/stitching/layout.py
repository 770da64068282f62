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
_LEAST_SHARE_OF_BEST = 0.6  # a corner adds little to the sides beside it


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
    """The largest overlap or two on each side of each tile."""
    pairs = _within(places_px, size, 1)
    offsets_px = places_px[pairs[:, 1]] - places_px[pairs[:, 0]]
    shared_px = size - abs(offsets_px)
    areas_px = shared_px.prod(axis=1) * (shared_px.min(axis=1) >= 1)
    taken_px: dict[tuple[int, int, bool], list[float]] = {}  # the areas, by tile and side
    chosen = []
    for number in np.argsort(-areas_px, kind="stable")[: np.count_nonzero(areas_px)]:
        pair, area_px = Pair(*pairs[number].tolist()), float(areas_px[number])
        axis = int(abs(offsets_px[number] / size).argmax())
        is_forward = bool(offsets_px[number, axis] > 0)
        sides = [
            taken_px.setdefault((pair.first, axis, is_forward), []),
            taken_px.setdefault((pair.second, axis, not is_forward), []),
        ]
        if any(_has_room(side, area_px) for side in sides):
            chosen.append(pair)
            for side in sides:
                side.append(area_px)
    return sorted(chosen)


def _has_room(taken_px: list[float], area_px: float) -> bool:
    """A second overlap on one side must be nearly as large as the first, as those of bricks are."""
    return not taken_px or (len(taken_px) == 1 and area_px > _LEAST_SHARE_OF_BEST * taken_px[0])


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
