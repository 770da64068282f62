"""Well plates: which wells are meant, and where on the stage they lie."""

import re
from string import ascii_uppercase
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, BeforeValidator

from acquisition.errors import SettingsError
from acquisition.validation import UNSET, OneOf, is_unset

# As useq names them. They are listed here so that help and forms need not import it.
PLATES = ("6-well", "12-well", "24-well", "48-well", "96-well", "384-well", "1536-well")
_ROWS = (*ascii_uppercase, *(f"A{letter}" for letter in ascii_uppercase))
_WELL = re.compile(r"(A?[A-Z])0?([1-9]\d?)")


class Well(NamedTuple):
    """A well's row and column, counted from 0."""

    row: int
    column: int

    @property
    def name(self) -> str:
        return f"{_ROWS[self.row]}{self.column + 1}"


def wells_in(text: str) -> list[Well]:
    """Those of text such as `A1:B3, C5`, each once. A block is visited in a snake."""
    blocks = re.sub(r"\s*[:\-\N{EN DASH}]\s*", ":", text.upper())
    wells: dict[Well, None] = {}
    for block in re.findall(r"[^\s,;]+", blocks):
        first, colon, last = block.partition(":")
        corners = (_well(first), _well(last if colon else first))
        top, bottom = sorted(corner.row for corner in corners)
        left, right = sorted(corner.column for corner in corners)
        columns = list(range(left, right + 1))
        for row in range(top, bottom + 1):
            wells |= dict.fromkeys(Well(row, column) for column in columns)
            columns.reverse()
    return list(wells)


def _well(name: str) -> Well:
    match = _WELL.fullmatch(name)
    if not match:
        raise ValueError(f"'{name:.20}' is no well: give wells and blocks such as 'A1:B3, C5'")
    return Well(_ROWS.index(match[1]), int(match[2]) - 1)


def well_centres_um(
    plate: str, wells: list[Well], a1_um: tuple[float, float], rotation_deg: float
) -> list[tuple[float, float]]:
    """The stage's (y, x) for each. Unturned, the letters run along +y and the numbers along +x."""
    import useq

    layout = useq.WellPlate.from_str(plate)
    for well in wells:
        if well.row >= layout.rows or well.column >= layout.columns:
            last = Well(layout.rows - 1, layout.columns - 1)
            raise SettingsError(f"a {plate} plate has no well {well.name}: its last is {last.name}")
    # Its y points up, and the stage's down.
    plan = useq.WellPlatePlan(plate=layout, a1_center_xy=(0, 0), rotation=rotation_deg)
    from_a1_um = 1e3 * plan.all_well_coordinates.reshape(*layout.shape, 2) * (-1, 1)
    centres_um = (from_a1_um + a1_um).round(3).tolist()
    return [tuple(centres_um[well.row][well.column]) for well in wells]


def _plate_name(value: Any) -> Any:
    """From 96, '96 wells' or '96-well plate'."""
    text = str(value or UNSET).strip().lower()
    count = re.fullmatch(r"(\d+)(?:[ _-]*wells?)?(?:[ _-]*plate)?", text)
    return f"{count[1]}-well" if count else text


def _wells_text(value: Any) -> Any:
    if value is None or is_unset(value):
        return ""
    return ", ".join(map(str, value)) if isinstance(value, list | tuple) else value


def _checked_wells(text: str) -> str:
    wells_in(text)
    return text.strip()


PlateName = Annotated[str, OneOf((UNSET, *PLATES)), BeforeValidator(_plate_name)]
Wells = Annotated[str, BeforeValidator(_wells_text), AfterValidator(_checked_wells)]
