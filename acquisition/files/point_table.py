"""The tables that grow with a recording: its points, their positions, and how it was steered."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np
from numpy.typing import NDArray

from acquisition.files.hdf5 import Rows, create_blocks, storable

if TYPE_CHECKING:
    from acquisition.flow import Start

EVERY_POSITION = -1
POINTS = "photonloom/points"
_NAMES = "photonloom/position_names"
CHANGES = "photonloom/changes"
_WARNINGS = "photonloom/warnings"
_TEXT = h5py.string_dtype()
_POINT = np.dtype(
    [
        *[(name, "i8") for name in ("segment", "first_frame", "frames_before")],
        *[(name, "i4") for name in ("time_point", "position", "z_slice", "colour")],
        *[(name, "f8") for name in ("z_um", "stage_y_um", "stage_x_um", "laser_mw")],
        *[(name, "f8") for name in ("due_s", "start_s")],
    ]
)
# Its texts have fixed lengths, since millions of any other kind take seconds to read.
_CHANGE = np.dtype(
    [
        ("time_s", "f8"),
        ("trigger", "i8"),
        ("position", "i4"),
        ("setting", "S16"),
        ("value", "f8"),
        ("cause", "S8"),
        ("step_um", "f8"),
    ]
)
_ROW_CHUNK = 128

PointTable = NDArray[Any]  # a row for each point, and one more wherever it went on after a break


def create_tables(file: h5py.Group) -> None:
    for name, dtype in (POINTS, _POINT), (_NAMES, _TEXT), (CHANGES, _CHANGE), (_WARNINGS, _TEXT):
        create_blocks(file, name, (_ROW_CHUNK,), (), dtype=dtype)


def point_row(
    start: "Start", first_frame: int, frames_before: int, laser_mw: float, due_s: float
) -> Rows:
    point = start.point
    place = (point.z_um, *(point.stage_um or (math.nan, math.nan)))
    numbers = (start.segment, first_frame, frames_before, *point.index)
    return Rows(POINTS, np.array([(*numbers, *place, laser_mw, due_s, start.time_s)], _POINT))


def name_rows(names: Sequence[str]) -> Rows:
    return Rows(_NAMES, np.array([storable(name) for name in names], _TEXT))


def change_row(
    time_s: float,
    frame: int,
    position: int | None,
    setting: str,
    value: float,
    cause: str,
    step_um: float = 0.0,
) -> Rows:
    """`frame` is the first that was taken after it."""
    where = EVERY_POSITION if position is None else position
    return Rows(
        CHANGES, np.array([(time_s, frame, where, setting, value, cause, step_um)], _CHANGE)
    )


def warning_row(sentence: str) -> Rows:
    return Rows(_WARNINGS, np.array([storable(sentence)], _TEXT))


def read_points(file: h5py.Group, segments: Sequence[Mapping[str, Any]]) -> PointTable:
    """Those that were begun. A recording with no such table has the `segments` of its plan."""
    if POINTS in file and len(file[POINTS]):
        stored: PointTable = file[POINTS][:]
        return stored
    rows = []
    first_frame = 0
    for number, each in enumerate(segments):
        index = [each.get(axis, 0) for axis in ("time_point", "position", "z_slice", "colour")]
        place = (each["z_um"], *(each.get("stage_um") or (math.nan, math.nan)))
        due_s = math.nan if any(index[1:]) else each.get("due_s") or math.nan
        rows.append((number, first_frame, 0, *index, *place, math.nan, due_s, math.nan))
        first_frame += each["frames"] or 0
    return np.array(rows, _POINT)


def rows_of_frames(points: PointTable, frames: NDArray[np.integer]) -> NDArray[np.intp]:
    return np.searchsorted(points["first_frame"], frames, side="right") - 1


def grouped(keys: NDArray[np.integer], values: NDArray[np.intp]) -> dict[int, NDArray[np.intp]]:
    """The values of each key, with the keys in rising order."""
    order = np.argsort(keys, kind="stable")
    distinct, firsts = np.unique(keys[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(values[order], firsts)[1:], strict=True))


def read_names(file: h5py.Group) -> list[str]:
    return _texts(file, _NAMES)


def read_warnings(file: h5py.Group) -> list[str]:
    return _texts(file, _WARNINGS)


def _texts(file: h5py.Group, name: str) -> list[str]:
    return list(file[name].asstr()[:]) if name in file else []
