"""Reading a file of positions: a CSV table, or a position list of Micro-Manager 1.4 or 2."""

import json
import re
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from acquisition.errors import FileError
from acquisition.files.position_csv import tables_in_csv
from acquisition.listed_positions import MOST_SITES, ListedPosition
from acquisition.stage_axes import StageAxes
from acquisition.validation import as_path, validated

_ENDINGS = (".csv", ".tsv", ".txt", ".pos")
_LARGEST_BYTES = 50_000_000
_TYPED_POSITION = re.compile(r"\s*[A-Za-z_]+\s*=")


class OwnCoordinates(NamedTuple):
    """How a rig's stage and focus relate to the numbers that Micro-Manager shows for them."""

    axes: StageAxes | None = None
    has_focus: bool = True
    focus_label: str = ""  # Micro-Manager's name of the rig's focus, if the rig file gives it
    focus_zero_um: float = 0.0


class _Entry(NamedTuple):
    """One position of Micro-Manager's list."""

    label: str
    places_um: dict[str, list[float]]  # by device: [z] or [x, y]
    default_stage: str
    default_focus: str


def file_named_by(positions: object) -> Path | None:
    """The file, if the setting `positions` names one."""
    if isinstance(positions, PathLike):
        return as_path(positions)
    if not isinstance(positions, str) or _TYPED_POSITION.match(positions):
        return None
    name = positions.strip()
    return as_path(name) if name.lower().endswith(_ENDINGS) else None


def read_positions(path: Path, own: OwnCoordinates) -> tuple[ListedPosition, ...]:
    """In Photonloom's coordinates, which a CSV has already. `Rig.read_positions` knows `own`."""
    text = _text_of(path)
    if path.suffix.lower() == ".pos":
        tables = _tables_in_pos(path, text, own)
    else:
        tables = tables_in_csv(path, text)
    if not 1 <= len(tables) <= MOST_SITES:
        raise FileError(f"{path} holds {len(tables)} positions; it needs 1 to {MOST_SITES}")
    return tuple(validated(ListedPosition, table, where) for where, table in tables.items())


def _text_of(path: Path) -> str:
    if not path.is_file():
        raise FileError(f"there is no file of positions {path}")
    if path.stat().st_size > _LARGEST_BYTES:
        raise FileError(f"{path} is too large to be a list of positions")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise FileError(f"{path} is not UTF-8 text: save it as UTF-8, or 'CSV UTF-8'") from None


def _tables_in_pos(path: Path, text: str, own: OwnCoordinates) -> dict[str, dict[str, object]]:
    tables = {}
    try:
        document = json.loads(text)
        entries = _entries_of_1(document) if "POSITIONS" in document else _entries_of_2(document)
        for number, entry in enumerate(entries):
            where = f"{path}, position {number}"
            tables[where] = _table_of(entry, own, where)
    except (ValueError, LookupError, TypeError, AttributeError):
        raise FileError(f"{path} is not a position list as Micro-Manager saves it") from None
    return tables


def _entries_of_1(document: Any) -> Iterator[_Entry]:
    for entry in document["POSITIONS"]:
        places_um = {}
        for device in entry["DEVICES"]:  # one with a single axis has its place under X
            places_um[device["DEVICE"]] = [device[axis] for axis in "XY"[: device["AXES"]]]
        defaults = (entry.get(key, "") for key in ("DEFAULT_XY_STAGE", "DEFAULT_Z_STAGE"))
        yield _Entry(entry.get("LABEL", ""), places_um, *defaults)


def _entries_of_2(document: Any) -> Iterator[_Entry]:
    for entry in document["map"]["StagePositions"]["array"]:
        places_um = {
            device["Device"]["scalar"]: device["Position_um"]["array"]
            for device in entry["DevicePositions"]["array"]
        }
        keys = ("Label", "DefaultXYStage", "DefaultZStage")
        label, stage, focus = (entry.get(key, {}).get("scalar", "") for key in keys)
        yield _Entry(label, places_um, stage, focus)


def _table_of(entry: _Entry, own: OwnCoordinates, where: str) -> dict[str, object]:
    table: dict[str, object] = {"name": entry.label}
    stages = {name: at for name, at in entry.places_um.items() if len(at) == 2}
    if stages:
        x_um, y_um = map(float, _chosen(stages, entry.default_stage, where))
        if own.axes:
            y_um, x_um = own.axes.from_own(y_um, x_um)
        table |= {"stage_y_um": y_um, "stage_x_um": x_um}
    drives = {name: at for name, at in entry.places_um.items() if len(at) == 1}
    if drives and own.has_focus:
        if own.focus_label and own.focus_label not in drives:
            raise FileError(
                f"{where} has the focus of {', '.join(drives)}, "
                f"but this rig's [focus] is {own.focus_label}"
            )
        (z_um,) = _chosen(drives, own.focus_label or entry.default_focus, where)
        table["focus_um"] = round(float(z_um) - own.focus_zero_um, 6)
    return table


def _chosen(places_um: dict[str, list[float]], label: str, where: str) -> list[float]:
    if label in places_um:
        return places_um[label]
    if len(places_um) > 1:
        raise FileError(
            f"{where} does not say which of {', '.join(places_um)} is meant: "
            "save the list with only that one ticked"
        )
    return next(iter(places_um.values()))
