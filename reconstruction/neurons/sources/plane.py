"""The sources of one plane, as they are handed from finding them to reading them out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from reconstruction.filters import Image, resized, shrunken
from reconstruction.neurons.sources.patches import Footprints, Places, centres_of, owners_of
from reconstruction.tiles import Tile, Window

_SEAM_PX = 2  # two tiles may differ by this much on where a source lies
_SAME_SHAPE = 0.6  # the cosine of the two footprints that they give it
_DIAMETER_PER_RADIUS = 2.55  # of a cell, over the root mean square radius of its footprint


@dataclass(frozen=True, kw_only=True)
class Sources:
    """All that lights up in a plane. What is no cell is kept too, to be told from the cells."""

    footprints: Footprints  # in counts, each peaking at 1
    is_cell: NDArray[np.bool_]
    noise: Image  # (y, x), of which only the ratios matter
    neuropil: sparse.csr_array  # (pattern, pixel), in counts: those of its shared courses
    focus_moves: bool = False

    @classmethod
    def given(cls, footprints: Footprints, shape: tuple[int, ...]) -> Self:
        """Cells that were not found in this movie, of whose pixels nothing more is known."""
        even = np.ones(shape, np.float32)
        is_cell = np.ones(footprints.shape[0], bool)
        none = sparse.csr_array((0, even.size), dtype=np.float32)
        return cls(
            footprints=peaking_at_one(footprints), is_cell=is_cell, noise=even, neuropil=none
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return self.noise.shape

    @property
    def centres_px(self) -> Places:
        return centres_of(self.footprints, self.shape)

    @property
    def diameters_px(self) -> NDArray[np.floating]:
        """Of the cells."""
        squares = self.footprints[self.is_cell].power(2)
        owners = owners_of(squares)
        places_px = np.column_stack(np.unravel_index(squares.indices, self.shape))
        apart_px2 = ((places_px - centres_of(squares, self.shape)[owners]) ** 2).sum(axis=1)
        moments = np.bincount(owners, squares.data * apart_px2, squares.shape[0])
        return _DIAMETER_PER_RADIUS * np.sqrt(moments / squares.sum(axis=1))

    def only(self, chosen: NDArray[np.bool_]) -> Self:
        return replace(self, footprints=self.footprints[chosen], is_cell=self.is_cell[chosen])

    def placed_in(self, window: Window, shape: tuple[int, int]) -> Self:
        """For a movie of `shape` of which they cover that window. The rest is never read."""
        pixels = np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
        noise = np.full(shape, np.inf, np.float32)
        noise[window] = self.noise
        return replace(
            self,
            footprints=_placed(self.footprints, pixels, window),
            noise=noise,
            neuropil=_placed(self.neuropil, pixels, window),
        )

    def enlarged(self, zoom: int, shape: tuple[int, int]) -> Self:
        """For a movie of `shape` that was shrunk by `zoom`, and lost what did not fill a pixel."""
        if zoom == 1:
            return self
        down, across = (_enlarging(side, zoom) for side in shape)
        enlarging = sparse.kron(down, across, "csr")
        return replace(
            self,
            footprints=peaking_at_one(self.footprints @ enlarging),
            noise=resized(self.noise, shape),
            neuropil=self.neuropil @ enlarging,
        )

    def shrunken(self, zoom: int) -> Self:
        """For the movie when each square of so many pixels is averaged."""
        if zoom == 1:
            return self
        down, across = (_shrinking(side, zoom) for side in self.shape)
        shrinking = sparse.kron(down, across, "csr")
        return replace(
            self,
            footprints=peaking_at_one(self.footprints @ shrinking),
            noise=shrunken(self.noise, zoom),
            neuropil=self.neuropil @ shrinking,
        )


def peaking_at_one(footprints: Footprints) -> Footprints:
    scaled = sparse.csr_array(footprints, dtype=np.float32).sorted_indices()
    if scaled.nnz:
        scaled.data /= scaled.max(axis=1).toarray()[owners_of(scaled)]
    return scaled


def stitched(pieces: Sequence[tuple[Tile, Sources]], shape: tuple[int, int]) -> Sources:
    """Those of overlapping tiles as one plane's, in which each source counts once."""
    noise = np.empty(shape, np.float32)
    pixels = np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
    placed = []
    are_cells = []
    neuropil = []
    for tile, sources in pieces:
        noise[tile.kept] = sources.noise[tile.within]
        of_tile = np.arange(sources.noise.size).reshape(sources.shape)[tile.within].ravel()
        neuropil.append(_placed(sources.neuropil[:, of_tile], pixels, tile.kept))
        first_px, last_px = np.transpose([(span.start, span.stop - 1) for span in tile.within])
        centres_px = sources.centres_px
        is_within = (centres_px > first_px - _SEAM_PX) & (centres_px < last_px + _SEAM_PX)
        own = sources.only(is_within.all(axis=1))
        placed.append(_placed(own.footprints, pixels, tile.read))
        are_cells.append(own.is_cell)
    footprints = sparse.vstack(placed, "csr")
    is_cell = np.concatenate(are_cells)
    whole = Sources(
        footprints=footprints,
        is_cell=is_cell,
        noise=noise,
        neuropil=sparse.vstack(neuropil, "csr"),
        focus_moves=any(sources.focus_moves for _, sources in pieces),
    )
    tile_numbers = np.repeat(np.arange(len(pieces)), list(map(len, are_cells)))
    return whole.only(~_are_repeats(whole, tile_numbers))


def _placed(maps: sparse.csr_array, pixels: NDArray[np.int32], window: Window) -> sparse.csr_array:
    """From (map, pixel of the window) to (map, pixel of the plane)."""
    entries = (maps.data, pixels[window].ravel()[maps.indices], maps.indptr)
    return sparse.csr_array(entries, (maps.shape[0], pixels.size))


def _are_repeats(sources: Sources, tile_numbers: NDArray[np.integer]) -> NDArray[np.bool_]:
    products = (sources.footprints @ sources.footprints.T).tocoo()
    norms = np.sqrt(products.diagonal())
    first, second = products.coords
    is_pair = tile_numbers[first] < tile_numbers[second]
    is_pair &= products.data > _SAME_SHAPE * norms[first] * norms[second]
    repeats = np.where(sources.is_cell[first], second, first)[is_pair]
    return np.isin(np.arange(len(norms)), repeats)


def _enlarging(length: int, zoom: int) -> sparse.csr_array:
    """Linear interpolation, as (shrunken pixel, pixel)."""
    count = length // zoom
    places = ((np.arange(length) + 0.5) / zoom - 0.5).clip(0, count - 1)
    weights = 1 - abs(np.arange(count)[:, None] - places)
    return sparse.csr_array(weights.clip(0).astype(np.float32))


def _shrinking(length: int, zoom: int) -> sparse.csr_array:
    """As (pixel, shrunken pixel). Those that fill none count for the last."""
    count = length // zoom
    owners = np.minimum(np.arange(length) // zoom, count - 1)
    return sparse.csr_array(np.eye(count, dtype=np.float32)[owners] / zoom)
