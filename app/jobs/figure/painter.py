"""A still as a finished picture: enlarged, with its bars, its stamp and its warnings inside it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from acquisition.errors import SettingsError
from app.jobs.figure import lettering
from app.jobs.figure.lettering import Sprite
from app.jobs.figure.options import Style
from app.jobs.figure.sizing import Size, sizing_for
from app.viewing.captions import cautions_in
from app.viewing.layers import Layer
from app.viewing.scale import round_below
from app.viewing.still import Still, hues_of, painted
from reconstruction.display.colours import Look, Rgb

_SIMULATED = "SIMULATED"
_LINES_TO_A_SIDE = 30  # of text, in a square picture
_USUAL_LEAST_FONT_PX = 14
_LEAST_FONT_PX = 9
_LONGEST_BAR = 0.3  # of the width, unless a length is asked for
_SHORTEST_BAR_PX = 10  # so that rounding changes it by 5 % at most
# Each is the share of the spare room that lies above a sprite, and to its left.
_CORNERS = {"warnings": (0, 1), "scale bar": (1, 1), "stamp": (0, 0), "colour bar": (1, 0)}


def figure_of(still: Still, layers: Sequence[Layer], is_simulated: bool) -> Rgb:
    """With a scale bar, and a colour bar if it has hues. The layers must have levels."""
    size = sizing_for(still.shape, still.pixel_um).size
    return Painter(still, layers, size, Style(), Words(is_simulated)).picture(still)


@dataclass(frozen=True)
class Words:
    """What any picture of a figure may have to say, so that there is room for it in all."""

    is_simulated: bool = False
    inferred: str = ""  # how the planes of a later frame were inferred, if any were
    longest_stamp: str = ""


class _Box(NamedTuple):
    top: int
    left: int
    bottom: int
    right: int

    def overlaps(self, other: "_Box") -> bool:
        is_level = self.top < other.bottom and other.top < self.bottom
        return is_level and self.left < other.right and other.left < self.right


class Painter:
    """Paints stills that are like the first, all with lettering of one size."""

    def __init__(
        self, first: Still, layers: Sequence[Layer], size: Size, style: Style, words: Words
    ) -> None:
        self._layers = layers
        self._size = size
        self._is_simulated = words.is_simulated
        self.pixel_um = None  # (y, x) of the picture's own pixels
        if first.pixel_um:
            (y_um, x_um), (rows, columns) = first.pixel_um, first.shape
            self.pixel_um = y_um * rows / size[0], x_um * columns / size[1]
        self.bar_um = self._bar_length(style)
        self.hues = hues_of(first, layers)
        self._looks = _looks(first, layers, style.colour_bar)
        warnings = self._warnings(first)
        if words.inferred and not any("inferred" in each for each in warnings):
            warnings.append(words.inferred)
        self._font_px, self._sprites, self.left_out = self._laid_out(warnings, words.longest_stamp)
        if "warnings" in self.left_out:
            raise SettingsError(
                f"a picture of {size[1]} x {size[0]} pixels has no room to say "
                f"'{', '.join(warnings)}': raise --zoom"
            )
        if "scale bar" in self.left_out:
            self.bar_um = None

    def picture(self, still: Still, stamp: str = "") -> Rgb:
        rows, columns = self._size
        picture = painted(still, self._layers, size=self._reduced_size(still))
        if picture.shape[:2] != self._size:
            enlarged = cv2.resize(picture, (columns, rows), interpolation=cv2.INTER_NEAREST_EXACT)
            picture = np.asarray(enlarged, np.uint8)
        changing = _changing(self._warnings(still), stamp, self._font_px)
        sprites = self._sprites | changing
        sprites = {name: each for name, each in sprites.items() if name not in self.left_out}
        for name, box in reversed(self._boxes(sprites, self._font_px).items()):
            sprites[name].draw(picture, box.top, box.left)
        return picture

    def _reduced_size(self, still: Still) -> Size:
        return min(still.shape[0], self._size[0]), min(still.shape[1], self._size[1])

    def _warnings(self, still: Still) -> list[str]:
        said = [_SIMULATED] if self._is_simulated else []
        if still.is_blank:
            return [*said, "nothing recorded"]
        return said + cautions_in(still.title)

    def _bar_length(self, style: Style) -> float | None:
        if not style.scale_bar or self.pixel_um is None:
            return None
        pixel_um = self.pixel_um[1]
        width_um = self._size[1] * pixel_um
        if style.bar_um is None:
            length_um = round_below(_LONGEST_BAR * width_um)
            return length_um if length_um >= _SHORTEST_BAR_PX * pixel_um else None
        if not _SHORTEST_BAR_PX * pixel_um <= style.bar_um <= 0.9 * width_um:
            raise SettingsError(
                f"--bar-um {style.bar_um:g} does not suit this picture: give "
                f"{_SHORTEST_BAR_PX * pixel_um:.3g} to {0.9 * width_um:.3g} µm"
            )
        return style.bar_um

    def _laid_out(
        self, warnings: list[str], stamp: str
    ) -> tuple[int, dict[str, Sprite], list[str]]:
        """The largest font with which all fits, the bars in it, and what does not fit even so."""
        side_px = math.sqrt(math.prod(self._size))
        font_px = max(round(side_px / _LINES_TO_A_SIDE), _USUAL_LEAST_FONT_PX)
        while True:
            bars = self._bars(font_px)
            sprites = bars | _changing(warnings, stamp, font_px)
            left_out = self._without_room(sprites, font_px)
            if not left_out or font_px <= _LEAST_FONT_PX:
                return font_px, bars, left_out
            font_px = max(int(0.9 * font_px), _LEAST_FONT_PX)

    def _bars(self, font_px: int) -> dict[str, Sprite]:
        bars = {}
        if self.bar_um and self.pixel_um:
            length_px = round(self.bar_um / self.pixel_um[1])
            bars["scale bar"] = lettering.scale_bar(length_px, length_text(self.bar_um), font_px)
        if self._looks:
            each = [lettering.colour_bar(*named, font_px) for named in self._looks.items()]
            bars["colour bar"] = lettering.stacked(each, alignment=0, gap_px=font_px // 3)
        return bars

    def _without_room(self, sprites: dict[str, Sprite], font_px: int) -> list[str]:
        rows, columns = self._size
        placed: list[_Box] = []
        left_out = []
        for name, box in self._boxes(sprites, font_px).items():
            is_inside = min(box.top, box.left, rows - box.bottom, columns - box.right) >= 0
            if is_inside and not any(map(box.overlaps, placed)):
                placed.append(box)
            else:
                left_out.append(name)
        return left_out

    def _boxes(self, sprites: dict[str, Sprite], font_px: int) -> dict[str, _Box]:
        """With those that matter most first. In a narrow picture, warnings go under the stamp."""
        names = [name for name in _CORNERS if name in sprites]
        boxes = {name: self._box(name, sprites[name], font_px) for name in names}
        warnings, stamp = boxes.get("warnings"), boxes.get("stamp")
        if warnings and stamp and warnings.overlaps(stamp):
            bottom = stamp.bottom + warnings.bottom - warnings.top
            if bottom < self._size[0] / 2:
                boxes["warnings"] = warnings._replace(top=stamp.bottom, bottom=bottom)
        return boxes

    def _box(self, name: str, sprite: Sprite, font_px: int) -> _Box:
        margin_px = round(0.6 * font_px)
        top, left = (
            margin_px + share * (room - 2 * margin_px - length)
            for share, room, length in zip(_CORNERS[name], self._size, sprite.size, strict=True)
        )
        return _Box(top, left, top + sprite.size[0], left + sprite.size[1])


def length_text(length_um: float) -> str:
    if length_um < 1:
        return f"{length_um * 1e3:g} nm"
    return f"{length_um:g} µm" if length_um < 1e3 else f"{length_um / 1e3:g} mm"


def _changing(warnings: list[str], stamp: str, font_px: int) -> dict[str, Sprite]:
    sprites = {}
    if warnings:
        lines = [lettering.warning(line, font_px) for line in warnings]
        sprites["warnings"] = lettering.stacked(lines, alignment=1)
    if stamp:
        sprites["stamp"] = lettering.words(stamp, font_px)
    return sprites


def _looks(still: Still, layers: Sequence[Layer], is_wanted: bool | None) -> dict[str, Look]:
    """Hues mean nothing without their bar, so they have one unless it is refused."""
    if hues := hues_of(still, layers):
        return {} if is_wanted is False else {hues.label: hues.look}
    return {layer.name: layer.look for layer in layers if layer.is_shown and is_wanted}
