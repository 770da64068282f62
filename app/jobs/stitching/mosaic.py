"""A mosaic as a series, any window of which is blended when it is read."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acquisition.files.provenance import as_moves_um
from acquisition.files.series import WHOLE, Series, Shape, Window
from app.jobs.stitching.axes import ABSENT, Axes
from app.jobs.stitching.fields import Fields
from app.jobs.stitching.registering import Round
from app.jobs.stitching.tiles import TileSet
from reconstruction.stitching.blending import Blender, PlacedTile
from reconstruction.stitching.layout import Floats, Size
from reconstruction.stitching.orientation import Orientation

_SQUARE_VALUES = 2**20  # in all channels of a square, unless a tile has more
_SQUARE_STEP_PX = 256


@dataclass(frozen=True, kw_only=True)
class Mosaic:
    """Tiles with their places, on one canvas for all time points."""

    tile_set: TileSet
    fields: Fields
    axes: Axes
    orientation: Orientation
    rounds: list[Round]
    blender: Blender

    @cached_property
    def origin_px(self) -> Floats:
        """Of the canvas. The first tile lies at whole pixels, so it is not interpolated."""
        anchor_px = self.rounds[0].placement.places_px[0]
        return np.asarray(anchor_px + np.rint(self._all_places_px() - anchor_px).min(axis=0))

    @cached_property
    def size(self) -> Size:
        last_px = np.rint(self._all_places_px() - self.origin_px).max(axis=0).astype(int)
        height, width = (last_px + self.tile_set.example.shape.image).tolist()
        return height, width

    def series(self) -> Series:
        example = self.tile_set.example
        shape = Shape(
            self.axes.times.shape[1], self.axes.planes.shape[1], example.shape.channel, *self.size
        )
        facts = replace(
            self.axes.provenance(),
            crop=None,
            stage_um=self._centre_um(),
            position_name=self._name(),
            moves_um=self._moves_um(shape),
        )
        return Series(
            path=example.path,
            format=example.format,
            shape=shape,
            dtype=self.blender.dtype,
            read=lambda time, z: self.read_window(time, z, WHOLE),
            read_window=self.read_window,
            square_px=self._square_px(),
            pixel_size_um=example.pixel_size_um,
            channel_names=example.channel_names,
            provenance=facts,
        )

    def read_window(self, time: int, z: int, window: Window) -> NDArray[Any]:
        rows, columns = range(self.size[0])[window.rows], range(self.size[1])[window.columns]
        size = (len(rows), len(columns))
        placed: list[PlacedTile] = []
        for own in self._rounds_at[time]:
            if z in own.visit.planes:
                places_px = own.placement.places_px - self.origin_px - (rows.start, columns.start)
                placed += self._placed(time, z, own.visit.channels, places_px, size)
        return self.blender(size, placed)[window.channels]

    def _placed(
        self, time: int, z: int, channels: range, places_px: Floats, window: Size
    ) -> Iterator[PlacedTile]:
        """The tiles that have something in a window, from whose first pixel the places count."""
        is_near = _reach_into(window, places_px, self.tile_set.example.shape.image)
        own_times, own_planes = self.axes.times[:, time], self.axes.planes[:, z]
        for number in np.flatnonzero(is_near & (own_times != ABSENT) & (own_planes != ABSENT)):
            tile = self.tile_set.tiles[number]
            own_time, own_z = int(own_times[number]), int(own_planes[number])
            place_px = places_px[number] + self.fields.origin_px(tile, own_z)
            measured = [each for each in channels if not tile.blank[own_time, own_z, each]]
            if measured and _reach_into(window, place_px, self.fields.size):
                yield PlacedTile(
                    place_px, partial(self.fields.read, tile, own_time, own_z), measured
                )

    @cached_property
    def _rounds_at(self) -> dict[int, list[Round]]:
        by_time: dict[int, list[Round]] = {}
        for own in self.rounds:
            for time in own.visit.times:
                by_time.setdefault(time, []).append(own)
        return by_time

    def _moves_um(self, shape: Shape) -> Floats | None:
        """The canvas goes along with the moves that its tiles share."""
        moves_um = np.zeros((*shape.planes, 3))
        for own in self.rounds:
            moves_um[np.ix_(*own.visit)] = own.shared_um
        return as_moves_um(moves_um)

    def _all_places_px(self) -> Floats:
        return np.concatenate([each.placement.places_px[each.is_present] for each in self.rounds])

    def _name(self) -> str:
        """The words that the names of all its tiles begin with, such as their well's."""
        names = [tile.facts.position_name.split() for tile in self.tile_set.tiles]
        alike = takewhile(lambda words: len(set(words)) == 1, zip(*names, strict=False))
        return " ".join(words[0] for words in alike)

    def _centre_um(self) -> tuple[float, float]:
        """Where the stage would be, for the middle of the canvas to be that of its field."""
        example = self.tile_set.example
        crop = example.provenance.crop
        middle_px = np.divide(example.shape.image, 2)
        if crop:
            middle_px = np.divide(crop.whole_px, 2) - crop.origin_px
        centre_px = self.origin_px + np.divide(self.size, 2) - middle_px
        y_um, x_um = (centre_px * self.tile_set.pixel_um @ self.orientation.matrix.T).tolist()
        return round(y_um, 6), round(x_um, 6)

    def _square_px(self) -> int | None:
        """No smaller than a tile, since most files give only whole ones. None if one is enough."""
        shape = self.tile_set.example.shape
        side_px = max(math.sqrt(_SQUARE_VALUES / shape.channel), *shape.image)
        side_px = _SQUARE_STEP_PX * math.ceil(side_px / _SQUARE_STEP_PX)
        return side_px if math.prod(self.size) > side_px**2 else None


def _reach_into(window: Size, places_px: Floats, size: Size) -> NDArray[np.bool_]:
    """Whether images of that size, at those places from a window's first pixel, show in it."""
    whole_px = np.rint(places_px)
    return np.asarray(((whole_px < window) & (whole_px + size > 0)).all(axis=-1))
