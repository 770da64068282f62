"""How a result holds its provenance: as JSON, beside a few tables of numbers."""

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from acquisition.accounting import Status
from acquisition.errors import FileError
from acquisition.files.caveats import ending_warning, frame_warnings, of_file
from acquisition.files.changes import for_a_result
from acquisition.files.events import GivenStimuli
from acquisition.files.header import software
from acquisition.files.provenance import Colour, Provenance, Step
from acquisition.files.series import Series, Shape
from acquisition.optics import KnownOptics

FORMAT_VERSION = 1
JSON_START = '{"software": "Photonloom'
TABLES = ("trigger", "time_point", "time_s", "plane_time_s", "blank", "plane_move_um")
POSITION_NAMES = (
    "position_names"  # of a result with several, so that none need be opened to find one
)
Tables = Mapping[str, NDArray[Any]]

# These fields are keys of the JSON itself, where people look. The others are under "facts".
_OF_THE_RUN = ("simulated", "lost", "pairing_uncertain_from", "warnings", "comment", "markers")
_OUTER = (*_OF_THE_RUN, "steps", "inferred_planes", "depths_um")
_ARRAYS = {"triggers", "time_points", "times_s", "blank", "moves_um"}
_INFERRED_SOMEWHERE = (
    "It was cut from a stack with inferred planes, and which those are is unknown."
)


def provenance_json(series: Series) -> str:
    """All but the tables. What the latest job found is there under its own keys too."""
    provenance = replace(series.provenance, changes=for_a_result(series.provenance.changes))
    facts = _adapter().dump_python(provenance, mode="json", exclude=_ARRAYS)
    for seldom_known in ("stated_rgb", "dark_counts", "stimuli", "changes", "corrections"):
        if not facts[seldom_known]:
            del facts[seldom_known]
    outer = {name: facts.pop(name) for name in _OUTER}
    step = _telling_step(provenance.steps)
    opening = {"software": software(), "format_version": FORMAT_VERSION, "source": step.source}
    defaults = {"method": step.job, "optics": facts["optics"], "detector": provenance.detector}
    closing = {"source_status": facts["status"], **outer}
    if provenance.status is Status.RECORDING:  # the result itself is not being written to
        facts["status"] = Status.INCOMPLETE
    closing["facts"] = facts | {"shape": series.shape.planes}
    # The second `opening` keeps a job's own keys from replacing those.
    return json.dumps(opening | defaults | step.found | opening | closing)


def provenance_tables(series: Series) -> dict[str, NDArray[Any]]:
    provenance = series.provenance
    tables: dict[str, NDArray[Any] | None] = {
        "trigger": provenance.triggers,
        "time_point": provenance.time_points,
        "time_s": provenance.start_times_s,
    }
    if provenance.times_s is not None:
        tables["plane_time_s"] = _compact(provenance.times_s)
    if series.blank.any():
        tables["blank"] = _compact(series.blank)
    if provenance.moves_um is not None:
        tables["plane_move_um"] = _compact(provenance.moves_um)
    return {name: table for name, table in tables.items() if table is not None}


def with_stored_provenance(series: Series, text: str, tables: Tables) -> Series:
    """A result as its format's own fields describe it, with all that it stored besides."""
    stored = json.loads(text)
    if stored["format_version"] > FORMAT_VERSION:
        raise FileError(f"{series.path} was written by a newer Photonloom: please upgrade")
    facts = stored.pop("facts", {})
    # Other programs keep the JSON when they save part of a result, and --axes can reshape one.
    if tuple(facts.get("shape", ())) == series.shape.planes:
        provenance = _adapter().validate_python(facts | {name: stored[name] for name in _OUTER})
        provenance = replace(provenance, times_s=series.provenance.times_s)
        provenance = _with_tables(provenance, tables, series.shape)
    else:
        provenance = _recovered(series, stored)
        stimuli = tuple(map(GivenStimuli.model_validate, facts.get("stimuli", ())))
        provenance = replace(provenance, stimuli=stimuli)
        # The format's own fields say which channel has which colour now, but some are our choice.
        stated = [tuple(rgb) for rgb in facts.get("stated_rgb", ()) if rgb]
        rgbs = [rgb if rgb in stated else None for rgb in series.provenance.stated_rgb]
        provenance = replace(provenance, stated_rgb=tuple(rgbs) if any(rgbs) else ())
        _, written_z, _ = facts.get("shape", series.shape.planes)
        if stored.get("inferred_planes") and written_z != series.shape.z:
            provenance = replace(provenance, inferred_planes=())
            provenance = provenance.warned(*of_file(series.path.name, [_INFERRED_SOMEWHERE]))
    provenance = replace(provenance, positions=series.provenance.positions)  # those of this file
    extras = {"optics": stored["optics"], **series.extras, "provenance": stored}
    return replace(series, provenance=provenance, extras=extras)


@cache
def _adapter() -> TypeAdapter[Provenance]:
    return TypeAdapter(Provenance)


def _telling_step(steps: tuple[Step, ...]) -> Step:
    """An export or a curation changes no value, so `method` stays that of the job before it."""
    changing = [step for step in steps if step.job not in ("export", "curate")]
    return changing[-1] if changing else steps[0]


def _compact(table: NDArray[Any]) -> NDArray[Any]:
    """With a length of 1 along z and channel, where all are alike."""
    for axis in (1, 2):
        first = table.take([0], axis)
        if np.array_equal(table, np.broadcast_to(first, table.shape), equal_nan=True):
            table = first
    return table


def _with_tables(provenance: Provenance, tables: Tables, shape: Shape) -> Provenance:
    if "plane_time_s" in tables:
        times_s = np.broadcast_to(tables["plane_time_s"], shape.planes)
        provenance = replace(provenance, times_s=times_s)
    if "blank" in tables:
        provenance = replace(provenance, blank=np.broadcast_to(tables["blank"], shape.planes))
    if "plane_move_um" in tables:
        moves_um = np.broadcast_to(tables["plane_move_um"], (*shape.planes, 3))
        provenance = replace(provenance, moves_um=moves_um)
    return replace(provenance, triggers=tables.get("trigger"), time_points=tables.get("time_point"))


def _recovered(series: Series, stored: dict[str, Any]) -> Provenance:
    """From the outer keys alone, which are all that 0.1.0 and 0.2.0 wrote."""
    shape = series.shape
    outer = {name: stored[name] for name in (*_OF_THE_RUN, "steps") if name in stored}
    run = _adapter().validate_python(outer)
    status = Status(stored["source_status"])
    if "warnings" not in stored:
        run = run.warned(*of_file(stored["source"], [ending_warning(status), *frame_warnings(run)]))
    depths_um = stored.get("depths_um") or ()
    inferred = stored.get("inferred_planes", ())
    found = {name: value for name, value in stored.items() if name not in _OUTER}
    step = Step(job=stored["method"], source=stored["source"], found=found)
    colours = _reconstructed_colours(stored, shape.channel)
    each = shape.channel // max(len(colours), 1)
    return replace(
        run,
        status=Status.INCOMPLETE if status is Status.RECORDING else status,
        depths_um=tuple(depths_um) if len(depths_um) == shape.z else series.provenance.depths_um,
        inferred_planes=tuple(z for z in inferred if z < shape.z),
        optics=KnownOptics.model_validate(stored["optics"]),
        colours=colours,
        colour_of_channel=tuple(number for number in range(len(colours)) for _ in range(each)),
        detector=stored["detector"] if stored["method"] == "export" else None,
        steps=run.steps or (step,),
        position=series.provenance.position,
        position_name=series.provenance.position_name,
        triggers=series.provenance.triggers,
        times_s=series.provenance.times_s,
    )


def _reconstructed_colours(stored: dict[str, Any], channels: int) -> tuple[Colour, ...]:
    """A reconstruction lists what it used for each colour, if it had several."""
    listed = stored.get("colours", ())
    if not listed or channels % len(listed):
        return ()
    return tuple(
        Colour(name=f"colour {number}", optics=used["optics"])
        for number, used in enumerate(listed, start=1)
    )
