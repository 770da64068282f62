"""Measuring the offsets between neighbouring tiles."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from reconstruction.filters import Image, blur
from reconstruction.progress import OnProgress
from reconstruction.stitching.layout import Box, Floats, Pair, Size, corner_of, overlap, spread
from reconstruction.stitching.matching import likeness, rough_match, without_spikes
from reconstruction.stitching.refining import refined

ReadTile = Callable[[int], Image]

_REACH_SHARE = 0.1  # of a tile's longer side
_LEAST_REACH_PX = 12
_SAMPLED_LINES = 64
_STRIPE_SIGMA_PX = 4
_STRIPE_TILES = 4
_MOST_OF_THE_CAMERA = 0.5  # of a match


class Link(NamedTuple):
    """How far the second tile of a pair was measured to lie from the first."""

    pair: Pair
    offset_px: Floats
    error_px: Floats
    is_widespread: bool  # whether it rests on more than a spot or two


def usual_reach_px(size: Size) -> int:
    """How far two neighbours are looked for from where the stage puts them."""
    return max(round(_REACH_SHARE * max(size)), _LEAST_REACH_PX)


class _Stripes(NamedTuple):
    """What the camera adds to each row and column of every tile."""

    rows: Image
    columns: Image

    @classmethod
    def shared_by(cls, tiles: Iterable[Image]) -> "_Stripes":
        """Their median, and zero wherever they differ in sign."""

        def profile(lines: Image) -> Image:
            medians = np.median(lines[:, :: 1 + lines.shape[1] // _SAMPLED_LINES], axis=1)
            return np.asarray(medians - blur(medians[None], _STRIPE_SIGMA_PX)[0])

        def shared(profiles: Sequence[Image]) -> Image:
            agree = np.min(profiles, axis=0) * np.max(profiles, axis=0) > 0
            return np.asarray(np.median(profiles, axis=0) * agree)

        rows, columns = zip(*[(profile(tile), profile(tile.T)) for tile in tiles], strict=True)
        return cls(shared(rows), shared(columns))

    def removed_from(self, tile: Image, box: Box) -> Image:
        rows, columns = box
        return tile[box] - self.rows[rows, None] - self.columns[columns]


class _Strips(NamedTuple):
    """Of one tile of a pair: the part that the other may overlap, and the other's such part."""

    own: Image
    opposite: Image


@dataclass(frozen=True)
class Linker:
    """Compares tiles of one size, which `read` gives as images (y, x)."""

    read: ReadTile
    size: Size
    reach_px: int

    def links(
        self, places_px: Floats, pairs: Sequence[Pair], on_progress: OnProgress
    ) -> Iterator[Link]:
        """Those of the pairs that match. Only the strips along one front are held at a time."""
        if not pairs:
            return
        pairs_of: dict[int, list[Pair]] = {}
        for pair in pairs:
            for tile in pair:
                pairs_of.setdefault(tile, []).append(pair)
        tiles = self._in_sweeping_order(places_px, list(pairs_of))
        stripes = _Stripes.shared_by(map(self.read, spread(tiles, _STRIPE_TILES)))
        waiting: dict[Pair, _Strips] = {}
        for done, tile in enumerate(tiles):
            image = self.read(tile)
            for pair in pairs_of[tile]:
                on_progress(done / len(tiles))
                near_px = places_px[pair.second] - places_px[pair.first]
                boxes = overlap(near_px, self.size, self.size, self.reach_px)
                own, opposite = boxes if tile == pair.first else boxes[::-1]
                strips = _Strips(*(stripes.removed_from(image, box) for box in (own, opposite)))
                if pair not in waiting:
                    waiting[pair] = strips
                    continue
                other = waiting.pop(pair)
                first, second = (strips, other) if tile == pair.first else (other, strips)
                between_px = corner_of(boxes[0]) - corner_of(boxes[1])
                if link := self._link(pair, first, second, near_px - between_px):
                    yield link._replace(offset_px=link.offset_px + between_px)

    def _in_sweeping_order(self, places_px: Floats, tiles: list[int]) -> list[int]:
        """Along the mosaic's longer side, which keeps the front short."""
        longer = np.ptp(places_px / self.size, axis=0).argmax()
        return sorted(tiles, key=lambda tile: places_px[tile, longer])

    def _link(self, pair: Pair, first: _Strips, second: _Strips, near_px: Floats) -> Link | None:
        """With the offset between the strips."""
        ours, theirs = without_spikes(first.own), without_spikes(second.own)
        rough = rough_match(ours, theirs, near_px, self.reach_px)
        if rough is None:
            return None
        # What belongs to the camera matches just as well once the tiles have changed places.
        changed = without_spikes(second.opposite), without_spikes(first.opposite)
        if likeness(*changed, rough) > _MOST_OF_THE_CAMERA * rough.correlation:
            return None
        fine = refined(ours, theirs, rough)
        return Link(pair, fine.offset_px, fine.error_px, rough.is_widespread) if fine else None
