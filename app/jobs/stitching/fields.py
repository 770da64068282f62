"""Reading what each plane of a tile saw. TranSIM's planes each fill only a part of their grid."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acquisition.files.series import Window
from app.jobs.stitching.tiles import Tile, TileSet
from reconstruction.filters import Image
from reconstruction.measuring.noise import noise_of
from reconstruction.stitching.layout import Box, Size, spread

_SAMPLED_TILES = 5
_SAMPLED_ROWS = 16
_MOST_PLANES = 64  # in the picture that a tile is matched by
_MOST_FRAMES = 8


class Fields:
    """The tiles of a set as images of one `size`, each plane of which has an origin in its tile."""

    def __init__(self, tile_set: TileSet, *, is_padded: bool) -> None:
        self._series_at = tile_set.series_at
        self.size: Size = tile_set.example.shape.image
        self._origins_px: dict[int, NDArray[np.int_]] = {}  # (z, 2), by the length of a stack
        if is_padded:
            self._find_origins(tile_set.tiles)
        self._weights = np.zeros(tile_set.example.shape.channel, np.float32)
        channels = tile_set.intensities or list(range(len(self._weights)))
        # By their noise, so that a bright channel with nothing in it hides no dim one.
        noise = np.mean([_noise(images) for images in self.samples(tile_set.tiles)], axis=0)
        if tile_set.example.provenance.detector or not noise[channels].all():
            noise[:] = 1
        self._weights[channels] = 1 / noise[channels]

    def origin_px(self, tile: Tile, z: int) -> NDArray[np.int_]:
        if not self._origins_px:
            return np.zeros(2, int)
        return np.asarray(self._origins_px[tile.shape.z][z])

    def read(self, tile: Tile, time: int, z: int, box: Box | None = None) -> NDArray[Any]:
        """As (channel, y, x), at the tile's own time and z."""
        rows, columns = box or (slice(0, self.size[0]), slice(0, self.size[1]))
        top, left = self.origin_px(tile, z).tolist()
        window = Window(
            rows=slice(top + rows.start, top + rows.stop),
            columns=slice(left + columns.start, left + columns.stop),
        )
        return self._series_at(tile.number).window(time, z, window)

    def finite(self, tile: Tile, time: int, z: int, box: Box | None = None) -> Image:
        """As `read`, with zero for what is no number."""
        images = self.read(tile, time, z, box).astype(np.float32, copy=False)
        if np.isfinite(images.sum()):
            return images
        return np.nan_to_num(images, posinf=0, neginf=0)

    def samples(self, tiles: Sequence[Tile]) -> Iterator[Image]:
        """The middle plane (channel, y, x) of a few tiles, one after another."""
        return (self.finite(tile, 0, tile.shape.z // 2) for tile in spread(tiles, _SAMPLED_TILES))

    def picture(
        self, tile: Tile, times: Sequence[int], planes: Sequence[int], channels: range | None = None
    ) -> Image:
        """One image (y, x) of those time points, depths and colours, to match it by."""
        planes = spread(planes, _MOST_PLANES)
        frames = spread(times, min(_MOST_PLANES // len(planes), _MOST_FRAMES))
        total = np.zeros(self.size, np.float32)
        for time, z in itertools.product(frames, planes):
            images = self.finite(tile, time, z)
            for channel in channels or range(len(images)):
                total += self._weights[channel] * images[channel]
        return total

    def _find_origins(self, tiles: Sequence[Tile]) -> None:
        """Zero stands for what a plane did not see, and that is the same in every tile."""
        sizes = []
        for count in {tile.shape.z for tile in tiles}:
            alike = spread([tile for tile in tiles if tile.shape.z == count], _SAMPLED_TILES)
            origins = []
            for z in range(count):
                is_seen = np.zeros(self.size, bool)
                for tile in alike:
                    is_seen |= self._series_at(tile.number).read(0, z).any(axis=0)
                rows, columns = _inscribed(is_seen)
                origins.append((rows.start, columns.start))
                sizes.append((len(rows), len(columns)))
            self._origins_px[count] = np.array(origins)
        height, width = np.min(sizes, axis=0).tolist()
        self.size = (height, width)


def _noise(images: Image) -> list[float]:
    rows = images[:, :: 1 + images.shape[1] // _SAMPLED_ROWS]
    return [noise_of(lines.ravel().astype(float)) for lines in rows]


def _inscribed(is_seen: NDArray[np.bool_]) -> tuple[range, range]:
    """The rows and columns of a rectangle within what was seen, which may be slightly turned."""
    if not is_seen.any():
        return range(is_seen.shape[0]), range(is_seen.shape[1])
    seen_rows, seen_columns = (np.flatnonzero(is_seen.any(axis=axis)) for axis in (1, 0))
    bounds = range(seen_rows[0], seen_rows[-1] + 1), range(seen_columns[0], seen_columns[-1] + 1)
    rows, columns = bounds
    while 2 * len(rows) * len(columns) > len(bounds[0]) * len(bounds[1]):
        inner = is_seen[rows.start : rows.stop, columns.start : columns.stop]
        shares = [edge.mean() for edge in (inner[0], inner[-1], inner[:, 0], inner[:, -1])]
        if min(shares) == 1:
            return rows, columns
        trimmed = [
            (rows[1:], columns),
            (rows[:-1], columns),
            (rows, columns[1:]),
            (rows, columns[:-1]),
        ]
        rows, columns = trimmed[int(np.argmin(shares))]
    return bounds  # its zeros are darkness, then
