"""The `/photonloom` group that every recording carries: the plan, and how the run ended."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from acquisition.accounting import Outcome, Status
from acquisition.errors import FileError
from acquisition.files.events import Event
from acquisition.files.hdf5 import storable
from acquisition.files.point_table import PointTable, create_tables, read_points
from acquisition.geometry import Geometry
from acquisition.plan import Extent, Plan, Segment

GROUP = "photonloom"
FORMAT_VERSION = 2  # only for a run that a reader of 1 would misunderstand
MOST_LISTED_POINTS = 10_000  # in the plan's `segments`
_USUAL_FORMAT_VERSION = 1
_CERTAIN = -1
_SHAPES = "shapes"
_MARKERS = f"{GROUP}/markers"
_MARKER = np.dtype([("trigger", "i8"), ("time_s", "f8"), ("text", h5py.string_dtype())])

# Finds the class of a geometry by the name of its kind of microscope.
GeometryOf = Callable[[str], type[Geometry]]


@dataclass(frozen=True)
class Header:
    """What a recording says of itself."""

    plan: Plan
    points: PointTable
    started: str
    status: Status
    reason: str
    triggers: int  # frames that the clock asked for
    surplus: int
    uncertain_from: int | None
    markers: tuple[Event, ...]


def software() -> str:
    return f"Photonloom {version('photonloom')}"


def create_header(file: h5py.Group, plan: Plan, segments: Sequence[Segment] | None) -> None:
    """`segments` are all of its points, if they are known beforehand and few enough to list."""
    group = file.create_group(GROUP)
    is_usual = segments and not plan.alternates
    group.attrs["format_version"] = _USUAL_FORMAT_VERSION if is_usual else FORMAT_VERSION
    group.attrs["software"] = software()
    group.attrs["microscope"] = plan.geometry.microscope
    group.attrs["simulated"] = plan.simulated
    group.attrs["started"] = datetime.now().astimezone().isoformat(timespec="seconds")
    left_out = set() if plan.alternates else {"alternates"}
    stored = plan.model_dump(mode="json", exclude=left_out)
    if segments:
        stored["segments"] = [segment.model_dump() for segment in segments]
    group["plan"] = json.dumps(stored, indent=1)
    create_tables(file)
    file.create_dataset(_MARKERS, (0,), _MARKER, maxshape=(None,), chunks=(64,))
    store_outcome(file, plan, Outcome(Status.INTERRUPTED))


def store_outcome(file: h5py.Group, plan: Plan, outcome: Outcome) -> None:
    attrs = file[GROUP].attrs
    account = outcome.account
    per_frame = plan.geometry.blocks_per_frame
    uncertain = _CERTAIN if account.uncertain_from is None else account.uncertain_from // per_frame
    attrs.modify("triggers", account.clocked // per_frame)
    attrs.modify("surplus", account.surplus)
    attrs.modify("saturated_bins", account.saturated_bins)
    attrs.modify("pairing_uncertain_from", uncertain)
    store_status(file, outcome)


def store_status(file: h5py.Group, outcome: Outcome) -> None:
    attrs = file[GROUP].attrs
    for name, text in (("status", str(outcome.status)), ("reason", outcome.reason)):
        if attrs.get(name) != text:  # each rewrite of a string takes new space
            attrs[name] = storable(text)


def add_shape(file: h5py.File) -> h5py.Group:
    """A group that is to be laid out as a recording of its own."""
    return file.create_group(f"{_SHAPES}/{len(file.get(_SHAPES, ())) + 1}")


def shapes_in(file: h5py.File) -> list[h5py.Group]:
    """A group for each shape of frame. The first is the file itself."""
    further = file.get(_SHAPES, {})
    return [file, *(further[str(number + 1)] for number in range(len(further)))]


def add_marker(file: h5py.File, trigger: int, time_s: float, text: str) -> None:
    markers = file[_MARKERS]
    markers.resize(len(markers) + 1, axis=0)
    markers[-1] = (trigger, time_s, storable(text))


def read_header(file: h5py.File, path: Path, geometry_of: GeometryOf) -> Header:
    group = file[GROUP]
    attrs = group.attrs
    if attrs["format_version"] > FORMAT_VERSION:
        raise FileError(
            f"{path} has recording format {attrs['format_version']}, and this Photonloom reads "
            f"up to {FORMAT_VERSION}: please upgrade"
        )
    uncertain = int(attrs["pairing_uncertain_from"])
    markers = file[_MARKERS][:] if _MARKERS in file else ()
    stored = json.loads(group["plan"][()])
    if "point" not in stored:
        stored |= _outline(stored["segments"])
    return Header(
        plan=Plan.from_stored(stored, geometry_of(attrs["microscope"])),
        points=read_points(file, stored.get("segments") or [stored["point"]]),
        started=attrs["started"],
        status=Status(attrs["status"]),
        reason=attrs["reason"],
        triggers=int(attrs["triggers"]),
        surplus=int(attrs["surplus"]),
        uncertain_from=None if uncertain == _CERTAIN else uncertain,
        markers=tuple(
            Event(trigger=int(trigger), time_s=float(time_s), text=text.decode())
            for trigger, time_s, text in markers
        ),
    )


def _outline(segments: list[dict[str, Any]]) -> dict[str, Any]:
    """What the plans of earlier releases say only through their segments."""
    # The first recordings give a slice's depth, and not its number.
    depths_um = sorted({segment["z_um"] for segment in segments})
    slice_at = {z_um: number for number, z_um in enumerate(depths_um)}
    segments = [{"z_slice": slice_at[each["z_um"]], **each} for each in segments]
    points = [Segment.model_validate(each) for each in segments]
    extent = Extent(
        points=len(points),
        shape=(np.max([point.index for point in points], axis=0) + 1).tolist(),
        interval_s=min((point.due_s for point in points if point.due_s), default=0.0),
    )
    return {"segments": segments, "point": points[0], "extent": extent}
