"""Rectangles on the slide, and the part of it that a screen shows. Pairs are (y, x)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Pair = tuple[float, float]
Areas = NDArray[np.float64]  # (area, edge), with the edges in the order of an Area's

_UM_PER_PX_RANGE = (0.002, 2000.0)  # from a part of an ISM field to the travel of any stage
_FARTHEST_UM = 1e6
_FILLED_SHARE = 0.88  # of the screen, by an area that is fitted to it


class Area(NamedTuple):
    """In the stage's coordinates, which grow downwards and to the right."""

    top_um: float
    left_um: float
    bottom_um: float
    right_um: float

    @classmethod
    def around(cls, centre_um: Pair, size_um: Pair) -> "Area":
        y_um, x_um = centre_um
        height_um, width_um = size_um
        top_um = y_um - height_um / 2
        left_um = x_um - width_um / 2
        return cls(top_um, left_um, top_um + height_um, left_um + width_um)

    @classmethod
    def between(cls, corner_um: Pair, opposite_um: Pair) -> "Area":
        top_um, bottom_um = sorted((corner_um[0], opposite_um[0]))
        left_um, right_um = sorted((corner_um[1], opposite_um[1]))
        return cls(top_um, left_um, bottom_um, right_um)

    @classmethod
    def enclosing(cls, areas: Areas) -> "Area":
        top_um, left_um, _, _ = areas.min(axis=0).tolist()
        _, _, bottom_um, right_um = areas.max(axis=0).tolist()
        return cls(top_um, left_um, bottom_um, right_um)

    @property
    def centre_um(self) -> Pair:
        return (self.top_um + self.bottom_um) / 2, (self.left_um + self.right_um) / 2

    @property
    def size_um(self) -> Pair:
        return self.bottom_um - self.top_um, self.right_um - self.left_um

    def moved(self, by_um: Pair) -> "Area":
        y_um, x_um = by_um
        return Area(
            self.top_um + y_um, self.left_um + x_um, self.bottom_um + y_um, self.right_um + x_um
        )

    def grown(self, by_um: float) -> "Area":
        """On every side."""
        return Area(
            self.top_um - by_um, self.left_um - by_um, self.bottom_um + by_um, self.right_um + by_um
        )

    def touches(self, areas: Areas) -> NDArray[np.bool_]:
        top_um, left_um, bottom_um, right_um = areas.T
        shares_rows = (top_um <= self.bottom_um) & (bottom_um >= self.top_um)
        return shares_rows & (left_um <= self.right_um) & (right_um >= self.left_um)

    def holds(self, areas: Areas) -> NDArray[np.bool_]:
        top_um, left_um, bottom_um, right_um = areas.T
        holds_rows = (top_um >= self.top_um) & (bottom_um <= self.bottom_um)
        return holds_rows & (left_um >= self.left_um) & (right_um <= self.right_um)


def as_areas(areas: Sequence[Area]) -> Areas:
    return np.array(areas, float).reshape(-1, len(Area._fields))


class Framing(NamedTuple):
    """What a screen of that shape shows."""

    centre_um: Pair
    um_per_px: float
    shape: tuple[int, int]

    @classmethod
    def fitted(cls, area: Area, shape: tuple[int, int]) -> "Framing":
        um_per_px = np.divide(area.size_um, shape).max() / _FILLED_SHARE
        return cls(area.centre_um, float(np.clip(um_per_px, *_UM_PER_PX_RANGE)), shape)

    @property
    def area(self) -> Area:
        rows, columns = self.shape
        return Area.around(self.centre_um, (rows * self.um_per_px, columns * self.um_per_px))

    def place_um(self, pixel: Pair) -> Pair:
        row, column = pixel
        area = self.area
        return area.top_um + row * self.um_per_px, area.left_um + column * self.um_per_px

    def edges_px(self, areas: Areas) -> NDArray[np.float64]:
        top_um, left_um, _, _ = self.area
        return (areas - [top_um, left_um, top_um, left_um]) / self.um_per_px

    def dragged(self, by_px: Pair) -> "Framing":
        """So that the slide follows the pointer."""
        centre_um = np.subtract(self.centre_um, np.multiply(by_px, self.um_per_px))
        y_um, x_um = centre_um.clip(-_FARTHEST_UM, _FARTHEST_UM).tolist()
        return self._replace(centre_um=(y_um, x_um))

    def zoomed(self, factor: float, pixel: Pair) -> "Framing":
        """What lies under that pixel stays there."""
        um_per_px = float(np.clip(self.um_per_px / factor, *_UM_PER_PX_RANGE))
        row, column = pixel
        rows, columns = self.shape
        centred = Framing(self.place_um(pixel), um_per_px, self.shape)
        return centred.dragged((row - rows / 2, column - columns / 2))
