"""Which way a stage's axes run in its images, as the overlaps of a few tiles show."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from reconstruction.filters import shrunken
from reconstruction.progress import OnProgress, nth_of, part_of
from reconstruction.stitching.layout import Floats, Pair, overlapping_pairs
from reconstruction.stitching.links import Linker, ReadTile
from reconstruction.stitching.matching import detail_of

_MOST_LOOKED_AT = 32  # tiles, to find one with something in it
_PROBED_TILES = 6
_CONVINCING_LINKS = 2
_THUMBNAIL_PX = 128


class Orientation(NamedTuple):
    """The stage's axes are swapped first. Then the image's may run against them."""

    swapped: bool = False
    flips_y: bool = False
    flips_x: bool = False

    @classmethod
    def named(cls, name: str) -> "Orientation":
        return next(each for each in ORIENTATIONS if each.name == name)

    @property
    def name(self) -> str:
        words = ["swap"] if self.swapped else []
        flipped = [axis for axis, flips in (("x", self.flips_x), ("y", self.flips_y)) if flips]
        if flipped:
            words += ["flip", "".join(flipped)]
        return "-".join(words) or "normal"

    @property
    def matrix(self) -> Floats:
        """Places (y, x) on the stage, times this, run down and to the right in the image."""
        signs = np.where([self.flips_y, self.flips_x], -1.0, 1.0)
        return np.eye(2)[::-1] * signs if self.swapped else np.diag(signs)


# The plainest come first, and win where the evidence is equal.
ORIENTATIONS = tuple(
    Orientation(swapped, flips_y, flips_x)
    for swapped in (False, True)
    for flips_y in (False, True)
    for flips_x in (False, True)
)


class Verdict(NamedTuple):
    """The orientation to use, and whether the overlaps rule out all that would look different."""

    orientation: Orientation
    is_certain: bool


def found_orientation(
    linker: Linker,
    glance: ReadTile,
    stage_um: Floats,
    pixel_um: tuple[float, float],
    on_progress: OnProgress,
) -> Verdict:
    """It is the usual one unless another is clearly better. `glance` reads a tile cheaply."""
    field_um = float(np.multiply(linker.size, pixel_um).max())
    tiles = _rich_neighbourhood(glance, stage_um, field_um, part_of(on_progress, 0, 0.2))
    if not tiles:
        return Verdict(Orientation(), is_certain=False)
    probing = replace(linker, read=cache(lambda number: linker.read(tiles[number])))
    places = {each: stage_um[tiles] @ each.matrix / pixel_um for each in ORIENTATIONS}
    scores = {}
    for number, (orientation, places_px) in enumerate(places.items()):
        progress = nth_of(part_of(on_progress, 0.2, 1), number, len(places))
        pairs = overlapping_pairs(places_px, linker.size)
        links = probing.searched(places_px, pairs, progress)
        matched = [link.pair for link in links]
        if _holds_both_ways(places_px / linker.size, pairs, matched):
            return Verdict(orientation, is_certain=True)
        scores[orientation] = len(matched)
    best = max(scores, key=lambda orientation: scores[orientation])
    if scores[best] < scores[Orientation()] + _CONVINCING_LINKS:
        best = Orientation()
    return Verdict(best, is_certain=False)


def _holds_both_ways(places: Floats, pairs: list[Pair], matched: list[Pair]) -> bool:
    """Whether tiles match both beside and below each other, where there are such.

    With one axis reversed, the neighbours along the other still match. Places are in tiles.
    """

    def count_along(axis: int, among: list[Pair]) -> int:
        moves = [abs(places[pair.second] - places[pair.first]) for pair in among]
        return sum(move.argmax() == axis and move.max() > 0.2 for move in moves)

    return bool(matched) and all(
        count_along(axis, matched) >= min(_CONVINCING_LINKS, count_along(axis, pairs) / 2)
        for axis in (0, 1)
    )


def _rich_neighbourhood(
    glance: ReadTile, stage_um: Floats, field_um: float, on_progress: OnProgress
) -> list[int]:
    """The tile with the most detail, and those nearest to it. Empty if none has a neighbour."""
    tree = KDTree(stage_um)
    distances_um, _ = tree.query(stage_um, k=2, p=np.inf)
    candidates = np.flatnonzero(distances_um[:, 1] < field_um)
    if not len(candidates):
        return []
    candidates = candidates[:: 1 + len(candidates) // _MOST_LOOKED_AT]
    details = []
    for number, tile in enumerate(candidates.tolist()):
        on_progress(number / len(candidates))
        image = glance(tile)
        thumbnail = shrunken(image, max(min(image.shape) // _THUMBNAIL_PX, 1))
        details.append(abs(detail_of(thumbnail, 1.0)).mean())
    richest_um = stage_um[candidates[np.argmax(details)]]
    _, nearest = tree.query(richest_um, k=min(_PROBED_TILES, len(stage_um)))
    return sorted(nearest.tolist())
