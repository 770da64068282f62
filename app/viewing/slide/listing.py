"""Making and rearranging the positions of a list."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from itertools import count
from typing import Any

from acquisition.errors import SettingsError
from acquisition.geometry import FieldOfView
from acquisition.listed_positions import ListedPosition
from acquisition.quantities import parse_number
from acquisition.validation import validated
from app.viewing.slide.area import Area, Pair

_DECIMALS = 2  # of a micrometre, for a place that was pointed at
_TIMES = "\N{MULTIPLICATION SIGN}"
_AS_SET = "-"  # for one of the two counts of tiles


def changed(position: ListedPosition, values: Mapping[str, Any]) -> ListedPosition:
    return validated(ListedPosition, position.model_dump() | dict(values), "Positions")


def unused_name(stem: str, positions: Sequence[ListedPosition]) -> str:
    """Its number is its row, counted from 0 as the jobs do, unless that name is taken."""
    taken = {position.name.casefold() for position in positions}
    names = (f"{stem} {number}" for number in count(len(positions)))
    return next(name for name in names if name.casefold() not in taken)


def stage_to_show(place_um: Pair, field: FieldOfView | None) -> dict[str, float]:
    """The settings that bring that place to the middle of the field."""
    y_um, x_um = place_um
    offset_y_um, offset_x_um = field.offset_um if field else (0.0, 0.0)
    return {
        "stage_y_um": round(y_um - offset_y_um, _DECIMALS),
        "stage_x_um": round(x_um - offset_x_um, _DECIMALS),
    }


def mosaic_over(area: Area, field: FieldOfView | None, overlap: float) -> dict[str, float]:
    """The values of a position whose tiles cover the area."""
    if field is None or min(field.size_um) <= 0:
        raise SettingsError("A mosaic needs the size of the field, which is not known.")
    counts = []
    for side_um, field_um in zip(area.size_um, field.size_um, strict=True):
        steps = (side_um - field_um) / (field_um * (1 - overlap))
        counts.append(1 + max(math.ceil(steps), 0))
    rows, columns = counts
    return stage_to_show(area.centre_um, field) | {"tiles_y": rows, "tiles_x": columns}


def tiles_text(position: ListedPosition) -> str:
    """Across, and then down."""
    if position.tiles_x is None and position.tiles_y is None:
        return ""
    return f"{position.tiles_x or _AS_SET}{_TIMES}{position.tiles_y or _AS_SET}"


def typed_tiles(text: str) -> dict[str, float | None]:
    """From `3 x 2`, or `3` for a square. Nothing leaves both to the settings."""
    parts = [part.strip() for part in re.split(f"[xX*{_TIMES}]", text)]
    try:
        if len(parts) > 2:
            raise ValueError(f"'{text:.40}' has more than two numbers")
        counts = [
            None if part in ("", _AS_SET) else parse_number(part, None, whole=True)
            for part in parts
        ]
    except ValueError as error:
        raise SettingsError(f"Tiles: {error}. Give across and down, such as 3 x 2.") from None
    return {"tiles_x": counts[0], "tiles_y": counts[-1]}


def order_after_step(length: int, rows: Collection[int], *, is_up: bool) -> list[int]:
    """The old rows in their new order, once those have moved by one as far as they can."""
    order = list(range(length)) if is_up else list(reversed(range(length)))
    for place in range(1, length):
        if order[place] in rows and order[place - 1] not in rows:
            order[place - 1], order[place] = order[place], order[place - 1]
    return order if is_up else order[::-1]
