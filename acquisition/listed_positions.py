"""The setting `positions`, in the forms in which people and scripts give it."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from itertools import islice
from numbers import Real
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, field_validator, model_validator

from acquisition.quantities import number_text
from acquisition.signals.typed import TypedTable
from acquisition.validation import is_unset

MOST_SITES = 10_000  # positions, wells and their tiles together
MOST_TILES = 1000  # along one axis
OTHER_KEYS = {
    "x": "stage_x_um",
    "x_um": "stage_x_um",
    "y": "stage_y_um",
    "y_um": "stage_y_um",
    "z": "focus_um",
    "z_um": "focus_um",
    "focus": "focus_um",
}
_EXAMPLE = "'name=a x=100 y=-50 z=2; name=b x=300 y=0'"
_KEY = r"[A-Za-z_]+\s*="
_PAIR = re.compile(
    rf"""(?P<key>[A-Za-z_]+)\s*=[ \t]*
    (?: (?P<quote>["'])(?P<quoted>(?:(?!(?P=quote)).|(?P=quote){{2}})*)(?P=quote)
      | (?P<plain>[^;=\n]*?) )
    (?: [ \t,]*(?P<end>[;\r\n][\s;]*|\Z) | [ \t,]+(?={_KEY}) )""",
    re.VERBOSE,
)


class ListedPosition(TypedTable):
    """One of the setting `positions`. What it leaves out is taken from the other settings."""

    name: str = Field("", max_length=200)
    stage_x_um: float | None = Field(None, ge=-2e5, le=2e5)
    stage_y_um: float | None = Field(None, ge=-2e5, le=2e5)
    focus_um: float | None = Field(None, ge=-1e5, le=1e5)
    tiles_x: int | None = Field(None, ge=1, le=MOST_TILES)
    tiles_y: int | None = Field(None, ge=1, le=MOST_TILES)

    def __str__(self) -> str:
        """As it is typed."""
        numbers = self.model_dump(exclude={"name"}, exclude_none=True)
        pairs = [f"{key}={number_text(value)}" for key, value in numbers.items()]
        if self.name or not pairs:
            quoted = self.name.replace('"', '""')
            pairs.insert(0, f'name="{quoted}"')
        return " ".join(pairs)

    @model_validator(mode="before")
    @classmethod
    def _with_full_keys(cls, given: Any) -> Any:
        if isinstance(given, ListedPosition):
            return given
        if _is_useq(given):
            given = _from_useq(given)
        if not isinstance(given, Mapping):
            raise ValueError(
                f"{given!r:.40} does not say which number is x and which is y: "
                "give each with its key, as in {'x': 100, 'y': -50}"
            )
        return _table(given.items())

    @field_validator("name", mode="before")
    @classmethod
    def _name_is_text(cls, name: Any) -> Any:
        if name is None:
            return ""
        if isinstance(name, Real):
            return str(name)
        # Neither HDF5 nor OME's XML can hold these.
        if isinstance(name, str) and {"Cc", "Cs"} & set(map(unicodedata.category, name)):
            raise ValueError(f"{name!r:.40} must be one line of text, with no tabs")
        return name


def _table(pairs: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
    table = {}
    for typed_key, value in pairs:
        key = str(typed_key).strip().lower()
        key = OTHER_KEYS.get(key, key)
        if key in table:
            raise ValueError(f"{key} is given twice; in text, put ; between two positions")
        table[key] = value
    return table


def _is_useq(value: object) -> bool:
    """Without importing useq, which is slow."""
    return any(kind.__module__.startswith("useq.") for kind in type(value).__mro__)


def _from_useq(position: Any) -> dict[str, Any]:
    if not hasattr(position, "x") or position.is_relative:
        raise ValueError("of useq's values, give absolute positions, such as its `stage_positions`")
    if position.sequence or getattr(position, "properties", None):
        raise ValueError("a useq position cannot bring a sequence or properties of its own")
    return {key: getattr(position, key) for key in ("name", "x", "y", "z")}


def _tables_in(text: str) -> list[dict[str, Any]]:
    """A name in quotes may hold anything. A quote within it is doubled."""
    text = text.strip().lstrip("; ")
    tables = []
    pairs = []
    start = 0
    while start < len(text):
        pair = _PAIR.match(text, start)
        if not pair:
            raise ValueError(
                f"cannot read '{text[start:]:.40}': give each number with its key, as in "
                f"{_EXAMPLE}, and a name that has = or ; in quotes; or name a .csv or .pos file"
            )
        if quote := pair["quote"]:
            pairs.append((pair["key"], pair["quoted"].replace(2 * quote, quote)))
        else:
            pairs.append((pair["key"], pair["plain"]))
        if pair["end"] is not None:
            tables.append(_table(pairs))
            pairs = []
        start = pair.end()
    return tables


def _as_list(value: Any) -> Any:
    if value is None or is_unset(value):
        return []
    if isinstance(value, str):
        return _tables_in(value)
    is_useq_position = _is_useq(value) and hasattr(value, "x")
    if isinstance(value, Mapping | ListedPosition) or is_useq_position:
        return [value]
    if not isinstance(value, Iterable):
        raise ValueError(f"give a list, the name of a file, or text such as {_EXAMPLE}")
    items = list(islice(value, MOST_SITES + 1))
    if len(items) > MOST_SITES:
        raise ValueError(f"one recording holds at most {MOST_SITES}")
    positions: list[Any] = []
    for item in items:
        positions += _tables_in(item) if isinstance(item, str) else [item]
    return positions


ListedPositions = Annotated[tuple[ListedPosition, ...], BeforeValidator(_as_list)]
