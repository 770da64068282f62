"""The words and bars of a figure, each as a small picture with a dark rim."""

from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from acquisition.files.hdf5 import storable
from reconstruction.display.colours import Look, Rgb, colour_table

Colour = tuple[int, int, int]
_WHITE = (255, 255, 255)
_AMBER = (255, 196, 64)
_RIM_OPACITY = 0.8
_LONGEST_NAME = 24


class Sprite(NamedTuple):
    """Ink on black, and how much of it covers each pixel."""

    ink: Rgb
    cover: NDArray[np.uint8]

    @property
    def size(self) -> tuple[int, int]:
        rows, columns = self.cover.shape
        return rows, columns

    def draw(self, picture: Rgb, top: int, left: int) -> None:
        """What reaches past the picture is cut off."""
        rows, columns = self.size
        under = picture[max(top, 0) : max(top + rows, 0), max(left, 0) : max(left + columns, 0)]
        if under.size:
            seen = np.s_[max(-top, 0) :, max(-left, 0) :]
            within = np.s_[: under.shape[0], : under.shape[1]]
            clear = cv2.cvtColor(255 - self.cover[seen][within], cv2.COLOR_GRAY2RGB)
            under[:] = cv2.add(cv2.multiply(under, clear, scale=1 / 255), self.ink[seen][within])


@cache
def font_of(size_px: int) -> ImageFont.FreeTypeFont:
    """Matplotlib's DejaVu is the same on every system. Importing Matplotlib for it is slow."""
    package = find_spec("matplotlib")
    assert package and package.origin
    path = Path(package.origin).parent / "mpl-data" / "fonts" / "ttf" / "DejaVuSans.ttf"
    with path.open("rb") as file:  # by name, FreeType cannot open every path on Windows
        return ImageFont.truetype(file, size_px, layout_engine=ImageFont.Layout.BASIC)


def _rim_px(font_px: int) -> int:
    return max(round(font_px / 10), 1)


def _rimmed(ink: Rgb, cover: NDArray[np.uint8], font_px: int) -> Sprite:
    """So that it can be read on a bright image too."""
    rim = _rim_px(font_px)
    cover = np.pad(cover, rim)
    around = cv2.dilate(cover, np.ones((2 * rim + 1, 2 * rim + 1), np.uint8))
    cover = np.maximum(cover, (_RIM_OPACITY * around).astype(np.uint8))
    return Sprite(np.pad(ink, ((rim, rim), (rim, rim), (0, 0))), cover)


@lru_cache(maxsize=64)
def words(text: str, font_px: int, colour: Colour = _WHITE) -> Sprite:
    """One line, which is as high whatever its letters are."""
    text = " ".join(storable(text).split())
    font = font_of(font_px)
    image = Image.new("L", (round(font.getlength(text)) + 1, sum(font.getmetrics())))
    ImageDraw.Draw(image).text((0, 0), text, fill=255, font=font)
    cover = np.asarray(image)
    ink = np.rint(cover[..., None] * (np.array(colour) / 255)).astype(np.uint8)
    return _rimmed(ink, cover, font_px)


def stacked(sprites: Sequence[Sprite], alignment: float, gap_px: int = 0) -> Sprite:
    """One under another. `alignment` is 0 for the left, 0.5 for the middle and 1 for the right."""
    width = max(sprite.size[1] for sprite in sprites)
    inks, covers = [], []
    for number, sprite in enumerate(sprites):
        spare = width - sprite.size[1]
        left = round(alignment * spare)
        margins = ((gap_px if number else 0, 0), (left, spare - left))
        inks.append(np.pad(sprite.ink, (*margins, (0, 0))))
        covers.append(np.pad(sprite.cover, margins))
    return Sprite(np.vstack(inks), np.vstack(covers))


def warning(text: str, font_px: int) -> Sprite:
    """On a dark plate, which no image can hide."""
    ink, cover = words(text, font_px, _AMBER)
    sides = ((0, 0), (font_px // 4, font_px // 4))
    plate = np.maximum(np.pad(cover, sides), round(255 * _RIM_OPACITY))
    return Sprite(np.pad(ink, (*sides, (0, 0))), plate)


def scale_bar(length_px: int, label: str, font_px: int) -> Sprite:
    """The white part has that length."""
    cover = np.full((max(round(font_px / 3.5), 2), length_px), 255, np.uint8)
    bar = _rimmed(np.dstack([cover] * 3), cover, font_px)
    return stacked([words(label, font_px), bar], alignment=0.5)


def colour_bar(name: str, look: Look, font_px: int) -> Sprite:
    """Its name over the colours, and the levels under their ends."""
    small_px = round(0.8 * font_px)
    if len(name) > _LONGEST_NAME:
        name = name[: _LONGEST_NAME - 1] + "…"
    black, white = (words(text, small_px) for text in level_texts(look))
    rim = _rim_px(font_px)
    width = max(7 * font_px, black.size[1] + white.size[1] + font_px)
    steps = np.linspace(0, 255, width - 2 * rim).round().astype(int)
    colours = np.tile(colour_table(look.colour_map)[steps], (font_px // 2, 1, 1))
    strip = _rimmed(colours, np.full(colours.shape[:2], 255, np.uint8), font_px)
    between = (0, width - black.size[1] - white.size[1])
    ends = Sprite(
        np.hstack([np.pad(black.ink, ((0, 0), between, (0, 0))), white.ink]),
        np.hstack([np.pad(black.cover, ((0, 0), between)), white.cover]),
    )
    return stacked([words(name, small_px), strip, ends], alignment=0)


def level_texts(look: Look) -> tuple[str, str]:
    """To about a thousandth of the span between them."""
    black, white = look.levels
    span = abs(white - black) or 1.0
    if not 1e-3 <= span < 1e7:
        return f"{black:.4g}", f"{white:.4g}"
    decimals = max(2 - int(np.floor(np.log10(span))), 0)
    low, high = (f"{round(level, decimals) + 0.0:.12g}" for level in (black, white))
    return low, high
