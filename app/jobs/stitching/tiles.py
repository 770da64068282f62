"""A file's positions as tiles, sorted into sets that can be joined."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acquisition.errors import FileError, SettingsError
from acquisition.files.provenance import Provenance
from acquisition.files.series import NOT_INTENSITIES, Series, SeriesAt, Shape, Window
from app.jobs.inputs import elements_of
from app.jobs.request import Request
from app.jobs.stitching.options import StitchOptions
from app.jobs.stitching.sources import Sources
from app.jobs.volumes.planes import aligned
from reconstruction.stitching.layout import Floats
from reconstruction.stitching.orientation import Orientation

_MOST_OPEN = 32  # each may hold a plane that it has read


@dataclass(frozen=True, eq=False)
class Tile:
    """What is known of a position while it is not open."""

    number: int  # among those that the job was given
    file: int  # the last that has it
    position: int  # in that file
    shape: Shape
    facts: Provenance

    @property
    def blank(self) -> NDArray[np.bool_]:
        blank = self.facts.blank
        return np.broadcast_to(False, self.shape.planes) if blank is None else blank


class TileSet(NamedTuple):
    """Tiles of one size, pixel size and type, with the same channels."""

    tiles: list[Tile]
    series_at: SeriesAt  # by a tile's `number`
    example: Series

    @property
    def pixel_um(self) -> tuple[float, float]:
        assert self.example.pixel_size_um
        return self.example.pixel_size_um

    @property
    def stage_um(self) -> Floats:
        return np.array([tile.facts.stage_um for tile in self.tiles], float)

    def stage_px(self, orientation: Orientation, moves_um: Floats | float = 0) -> Floats:
        """The places (tile, 2) along the image's axes, after those moves from the first visit."""
        return np.asarray((self.stage_um + moves_um) @ orientation.matrix / self.pixel_um)

    @property
    def intensities(self) -> list[int]:
        """The channels that hold light, and not a lifetime or a ratio."""
        others = tuple(NOT_INTENSITIES.values())
        names = self.example.channel_names or [""] * self.example.shape.channel
        return [channel for channel, name in enumerate(names) if not name.startswith(others)]

    def only(self, numbers: Sequence[int]) -> "TileSet":
        return self._replace(tiles=[self.tiles[number] for number in numbers])


def tile_sets(request: Request[StitchOptions], sources: Sources) -> list[TileSet]:
    """It refuses a file whose positions cannot be laid out."""
    if len(sources.origins) == 1:
        raise FileError(
            f"{sources.name} has images at only one position, so there is nothing to stitch"
        )

    @lru_cache(maxsize=_MOST_OPEN)
    def series_at(number: int) -> Series:
        return _as_tile(request, sources.series_at(number))

    sets: dict[object, TileSet] = {}
    for number, origins in enumerate(sources.origins):
        file, _, position = origins[-1]
        path = sources.files[file]
        series = series_at(number)
        stage_um, pixel_um = series.provenance.stage_um, series.pixel_size_um
        if stage_um is None or not np.isfinite(stage_um).all():
            raise FileError(f"{path} does not say where the stage was at position {position}")
        if pixel_um is None:
            raise SettingsError(f"{path} does not say how large its pixels are: give --pixel-um")
        sizes = tuple(f"{size_um:.4g}" for size_um in pixel_um)
        key = (series.shape[2:], sizes, series.dtype, series.channel_names, series.provenance.crop)
        if key not in sets:
            sets[key] = TileSet([], series_at, series)
        sets[key].tiles.append(Tile(number, file, position, series.shape, series.provenance))
    return list(sets.values())


def _as_tile(request: Request[StitchOptions], series: Series) -> Series:
    """As a picture of the specimen: on one grid, and with a detector's elements added up."""
    options = request.options
    if options.pixel_um:
        series = replace(series, pixel_size_um=(options.pixel_um, options.pixel_um))
    if series.provenance.staggered:
        series, _ = aligned(request, series, None)
    if series.provenance.detector and not options.keep_counts:
        series = _elements_summed(series)
    return series


def _elements_summed(series: Series) -> Series:
    elements = elements_of(series, ())
    channels = []
    for first in range(0, series.shape.channel, elements):
        colour = series.provenance.colour_of(first)
        name = colour.name if colour else "detector sum"
        channels.append((name, range(first, first + elements)))

    def read_window(time: int, z: int, window: Window) -> NDArray[Any]:
        counts = series.window(time, z, window._replace(channels=slice(None)))
        by_colour = counts.reshape(len(channels), elements, *counts.shape[1:])
        return np.asarray(by_colour[window.channels].sum(axis=1, dtype=np.float32))

    summed = series.with_channels(channels, lambda time, z: read_window(time, z, Window()))
    return replace(summed, dtype=np.dtype(np.float32), read_window=read_window)
