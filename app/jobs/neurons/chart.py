"""Plain plots on a page of pixels. Matplotlib would take a fifth of a short movie's whole time."""

import io
import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageDraw
from PIL.PngImagePlugin import PngInfo

from acquisition.files.hdf5 import storable
from acquisition.files.header import software
from app.jobs.figure.lettering import Colour, font_of
from app.viewing.scale import round_below

BLACK = (0, 0, 0)
WHITE = (255, 255, 255)
GREY = (190, 190, 190)
SMALL_PX, USUAL_PX, TITLE_PX = 12, 14, 16
_TICK_PX = 4
_MOST_TICK_STEP_PX = 110
_SUBPIXEL_BITS = 4


class Box(NamedTuple):
    """A rectangle of a page, in pixels."""

    left: int
    top: int
    width: int
    height: int

    @property
    def right(self) -> int:
        return self.left + self.width

    @property
    def bottom(self) -> int:
        return self.top + self.height


class Page:
    """Its words are written last, over the `pixels` (y, x, RGB)."""

    def __init__(self, width: int, height: int) -> None:
        self.pixels = np.full((height, width, 3), 255, np.uint8)
        self._words: list[tuple[tuple[float, float], str, str, int, Colour]] = []

    def within(self, box: Box) -> NDArray[np.uint8]:
        return self.pixels[box.top : box.bottom, box.left : box.right]

    def write(
        self,
        x: float,
        y: float,
        text: str,
        anchor: str,
        size_px: int = USUAL_PX,
        ink: Colour = BLACK,
    ) -> float:
        """Returns its width. The anchor is l, m or r, and then a (top), m or d (bottom)."""
        line = " ".join(storable(text).split())
        self._words.append(((x, y), line, anchor, size_px, ink))
        return font_of(size_px).getlength(line)

    def heading(self, box: Box, text: str) -> None:
        self.write(box.left + box.width / 2, box.top - 6, text, "md")

    def png(self) -> bytes:
        picture = Image.fromarray(self.pixels)
        pen = ImageDraw.Draw(picture)
        for place, text, anchor, size_px, ink in self._words:
            pen.text(place, text, ink, font_of(size_px), anchor)
        png = io.BytesIO()
        about = PngInfo()
        about.add_text("Software", software())  # by which curation knows that it may replace it
        picture.save(png, "png", compress_level=1, pnginfo=about)
        return png.getvalue()


class Plot:
    """A framed box of a page, which shows those ranges of x and y."""

    def __init__(
        self, page: Page, box: Box, x: tuple[float, float], y: tuple[float, float]
    ) -> None:
        self._page, self._box, self._x, self._y = page, box, x, y
        self._pixels = page.within(box)
        cv2.rectangle(page.pixels, (box.left - 1, box.top - 1), (box.right, box.bottom), BLACK)

    def line(self, x: ArrayLike, y: ArrayLike, ink: Colour) -> None:
        """It is broken wherever y is NaN."""
        points = np.column_stack([self._column(x), self._row(y)])
        is_known = np.isfinite(points).all(axis=1)
        fixed = (2**_SUBPIXEL_BITS * points[is_known].clip(-1e4, 1e4)).round().astype(np.int32)
        pieces = np.split(fixed, np.flatnonzero(np.diff(np.flatnonzero(is_known)) > 1) + 1)
        pieces = [piece.repeat(2, axis=0) if len(piece) == 1 else piece for piece in pieces]
        if len(fixed):
            cv2.polylines(self._pixels, pieces, False, ink, 1, cv2.LINE_AA, _SUBPIXEL_BITS)

    def shade(self, start: float, stop: float, ink: Colour) -> None:
        """From one x to another, and at least a pixel wide."""
        first, last = self._column([start, stop]).clip(0, self._box.width - 1).round().astype(int)
        self._pixels[:, first : max(last, first + 1)] = ink

    def label_y(self, y: float, text: str) -> None:
        row = self._box.top + float(self._row(y))
        self._page.write(self._box.left - _TICK_PX - 3, row, text, "rm", SMALL_PX)

    def y_axis(self) -> None:
        box = self._box
        for y in _ticks(*self._y, box.height):
            row = box.top + round(float(self._row(y)))
            self._page.pixels[row, box.left - _TICK_PX - 1 : box.left] = BLACK
            self.label_y(y, f"{y:g}")

    def x_axis(self, name: str) -> None:
        box = self._box
        for x in _ticks(*self._x, box.width):
            column = box.left + round(float(self._column(x)))
            self._page.pixels[box.bottom : box.bottom + _TICK_PX + 1, column] = BLACK
            self._page.write(column, box.bottom + _TICK_PX + 2, f"{x:g}", "ma", SMALL_PX)
        self._page.write(box.left + box.width / 2, box.bottom + 24, name, "ma", SMALL_PX)

    def _column(self, x: ArrayLike) -> NDArray[np.float64]:
        least, most = self._x
        return (np.asarray(x, float) - least) / (most - least) * (self._box.width - 1)

    def _row(self, y: ArrayLike) -> NDArray[np.float64]:
        least, most = self._y
        return (most - np.asarray(y, float)) / (most - least) * (self._box.height - 1)


def _ticks(least: float, most: float, length_px: int) -> list[float]:
    step = round_below((most - least) * min(_MOST_TICK_STEP_PX / length_px, 0.5))
    return [step * count for count in range(math.ceil(least / step), math.floor(most / step) + 1)]
