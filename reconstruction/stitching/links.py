"""Measuring the offsets between neighbouring tiles."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from reconstruction.filters import Image, blur
from reconstruction.progress import OnProgress
from reconstruction.stitching.layout import Box, Floats, Pair, Size, corner_of, overlap, spread
from reconstruction.stitching.matching import repeats_within, rough_match, without_spikes
from reconstruction.stitching.refining import Refined, correlation_at, refined, refined_within

ReadTile = Callable[[int], Image]

_REACH_SHARE = 0.1  # of a tile's longer side
_LEAST_REACH_PX = 12
_SAMPLED_LINES = 64
_STRIPE_SIGMA_PX = 4
_STRIPE_TILES = 4
_MOST_OF_THE_CAMERA = 0.5  # of a match
_MOST_WITHIN_A_TILE = 0.9


class Link(NamedTuple):
    """How far the second tile of a pair was measured to lie from the first."""

    pair: Pair
    offset_px: Floats
    precision: Floats  # the inverse of its covariance (2, 2)

    @property
    def holds_both_ways(self) -> bool:
        """One along a lone fibre or edge does not."""
        return bool(np.linalg.matrix_rank(self.precision, 1e-6) == 2)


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
    """The parts of two tiles that may overlap."""

    pair: Pair
    overlapping: tuple[Image, Image]
    exchanged: tuple[Image, Image]  # the same pixels of the camera, each from the other tile
    between_px: Floats  # to add to an offset between the strips, for that between the tiles
    near_px: Floats  # the offset that is expected between the strips

    def is_of_the_camera(self, match: Refined) -> bool:
        """Dust and hot pixels match just as well once the tiles have changed places."""

        def share_in(first: Image, second: Image) -> float:
            return correlation_at(first, second, match.offset_px, match.band) / match.correlation

        if share_in(*self.exchanged) > _MOST_OF_THE_CAMERA:
            return True
        # Detail on one tile's far side hides that. The other tile then matches itself.
        first_alone = share_in(self.overlapping[0], self.exchanged[1])
        second_alone = share_in(self.exchanged[0], self.overlapping[1])
        return max(first_alone, second_alone) > _MOST_WITHIN_A_TILE

    def link(self, match: Refined) -> Link:
        return Link(self.pair, match.offset_px + self.between_px, match.precision)


@dataclass(frozen=True)
class Linker:
    """Compares tiles of one size, which `read` gives as images (y, x)."""

    read: ReadTile
    size: Size
    reach_px: int

    def searched(
        self, places_px: Floats, pairs: Sequence[Pair], on_progress: OnProgress
    ) -> Iterator[Link]:
        """Those of the pairs that match in one place within reach, and in no other."""
        for strips in self._strips(places_px, pairs, on_progress):
            rough = rough_match(*strips.overlapping, strips.near_px, self.reach_px)
            if rough is None:
                continue
            fine = refined(*strips.overlapping, rough.offset_px, 3 * rough.zoom, rough.zoom / 3)
            if fine and not strips.is_of_the_camera(fine):
                yield strips.link(fine)

    def nearby(
        self,
        places_px: Floats,
        leeways_px: Mapping[Pair, float],
        least_correlation: float,
        on_progress: OnProgress,
    ) -> Iterator[Link]:
        """The pairs that match so near to those places, if only across a fibre or an edge."""
        for strips in self._strips(places_px, list(leeways_px), on_progress):
            leeway_px = min(leeways_px[strips.pair], self.reach_px)
            fine = refined_within(*strips.overlapping, strips.near_px, leeway_px)
            if (
                fine is None
                or fine.correlation < least_correlation
                or strips.is_of_the_camera(fine)
            ):
                continue
            if not repeats_within(*strips.overlapping, strips.near_px, math.ceil(leeway_px)):
                yield strips.link(fine)

    def _strips(
        self, places_px: Floats, pairs: Sequence[Pair], on_progress: OnProgress
    ) -> Iterator[_Strips]:
        """Each tile is read once, and only the strips along one front are held at a time."""
        if not pairs:
            return
        pairs_of: dict[int, list[Pair]] = {}
        for pair in pairs:
            for tile in pair:
                pairs_of.setdefault(tile, []).append(pair)
        longer = np.ptp(places_px / self.size, axis=0).argmax()  # along which the front moves
        tiles = sorted(pairs_of, key=lambda tile: places_px[tile, longer])
        stripes = _Stripes.shared_by(map(self.read, spread(tiles, _STRIPE_TILES)))
        waiting: dict[Pair, list[Image]] = {}
        for done, tile in enumerate(tiles):
            image = self.read(tile)
            for pair in pairs_of[tile]:
                on_progress(done / len(tiles))
                near_px = places_px[pair.second] - places_px[pair.first]
                boxes = overlap(near_px, self.size, self.size, self.reach_px)
                if not image[boxes[0]].size:
                    continue
                own = [without_spikes(stripes.removed_from(image, box)) for box in boxes]
                if pair not in waiting:
                    waiting[pair] = own
                    continue
                other = waiting.pop(pair)
                first, second = (own, other) if tile == pair.first else (other, own)
                between_px = (corner_of(boxes[0]) - corner_of(boxes[1])).astype(float)
                yield _Strips(
                    pair=pair,
                    overlapping=(first[0], second[1]),
                    exchanged=(second[0], first[1]),
                    between_px=between_px,
                    near_px=near_px - between_px,
                )
