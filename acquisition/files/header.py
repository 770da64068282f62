"""The `/photonloom` group that every recording carries: the plan, and how the run ended."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version
from pathlib import Path

import h5py
import numpy as np

from acquisition.accounting import Outcome, Status
from acquisition.errors import FileError
from acquisition.files.provenance import Event
from acquisition.geometry import Geometry
from acquisition.plan import Plan

GROUP = "photonloom"
FORMAT_VERSION = 2  # only where colours alternate, which a reader of 1 would take for one colour
_USUAL_FORMAT_VERSION = 1
_CERTAIN = -1
_MARKERS = f"{GROUP}/markers"
_MARKER = np.dtype([("trigger", "i8"), ("time_s", "f8"), ("text", h5py.string_dtype())])

# Finds the class of a geometry by the name of its kind of microscope.
GeometryOf = Callable[[str], type[Geometry]]


@dataclass(frozen=True)
class Header:
    """What a recording says of itself."""

    plan: Plan
    started: str
    status: Status
    reason: str
    triggers: int  # frames that the clock asked for
    surplus: int
    uncertain_from: int | None
    markers: tuple[Event, ...]


def software() -> str:
    return f"Photonloom {version('photonloom')}"


def create_header(file: h5py.File, plan: Plan) -> None:
    group = file.create_group(GROUP)
    group.attrs["format_version"] = FORMAT_VERSION if plan.alternates else _USUAL_FORMAT_VERSION
    group.attrs["software"] = software()
    group.attrs["microscope"] = plan.geometry.microscope
    group.attrs["simulated"] = plan.simulated
    group.attrs["started"] = datetime.now().astimezone().isoformat(timespec="seconds")
    left_out = set() if plan.alternates else {"alternates"}
    group["plan"] = plan.model_dump_json(indent=1, exclude=left_out)
    file.create_dataset(_MARKERS, (0,), _MARKER, maxshape=(None,), chunks=(64,))
    store_outcome(file, plan, Outcome(Status.INTERRUPTED))


def store_outcome(file: h5py.File, plan: Plan, outcome: Outcome) -> None:
    attrs = file[GROUP].attrs
    account = outcome.account
    per_frame = plan.geometry.blocks_per_frame
    uncertain = _CERTAIN if account.uncertain_from is None else account.uncertain_from // per_frame
    attrs.modify("triggers", account.clocked // per_frame)
    attrs.modify("surplus", account.surplus)
    attrs.modify("saturated_bins", account.saturated_bins)
    attrs.modify("pairing_uncertain_from", uncertain)
    for name, text in (("status", str(outcome.status)), ("reason", outcome.reason)):
        if attrs.get(name) != text:  # each rewrite of a string takes new space
            attrs[name] = storable(text)


def storable(text: str) -> str:
    """Without what HDF5's strings cannot hold."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "")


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
    return Header(
        plan=Plan.from_stored(json.loads(group["plan"][()]), geometry_of(attrs["microscope"])),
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
