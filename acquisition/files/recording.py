"""Reading Photonloom's own recordings, finished or not."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from operator import attrgetter
from pathlib import Path
from typing import TypeVar

import h5py
import numpy as np
from pydantic import JsonValue

from acquisition.accounting import Status
from acquisition.errors import FileError
from acquisition.files.arrangement import Arrangement
from acquisition.files.caveats import (
    blank_warning,
    change_warnings,
    ending_warning,
    frame_warnings,
    of_file,
    unreached_warning,
)
from acquisition.files.changes import RecordedChanges
from acquisition.files.events import Change, Event
from acquisition.files.header import GeometryOf, Header, read_header, shapes_in
from acquisition.files.locking import is_being_written
from acquisition.files.point_table import (
    EVERY_POSITION,
    POINTS,
    PointTable,
    grouped,
    read_names,
    read_warnings,
    rows_of_frames,
)
from acquisition.files.provenance import Provenance
from acquisition.files.series import Series, SeriesAt
from acquisition.files.stored_signals import RecordedSignals
from acquisition.files.trial_triggers import stored_trial_warnings
from acquisition.lateness import Lateness
from acquisition.plan import Plan

# Of markers, lost frames or changes to all positions. With more, a position has only its own.
_MOST_REPEATED = 100
Timed = TypeVar("Timed", Event, Change)


def open_recording(file: h5py.File, path: Path, geometry_of: GeometryOf) -> SeriesAt:
    first = read_header(file, path, geometry_of)
    shapes = [_Recorded(file, path, first)]
    for group in shapes_in(file)[1:]:
        header = read_header(group, path, geometry_of)
        of_the_file = replace(
            header, started=first.started, status=first.status, reason=first.reason
        )
        if len(group[POINTS]):  # or else the run ended before its first point
            shapes.append(_Recorded(group, path, of_the_file))
    # The run may have ended during the first frame of a new shape.
    shapes = [shape for shape in shapes if shape.begun] or shapes[:1]
    shape_of = {position: shape for shape in shapes for position in shape.positions}
    positions = sorted(shape_of)
    stored_names = read_names(file)
    names = tuple(stored_names[own] if own < len(stored_names) else "" for own in positions)
    planned = max(len(stored_names), first.plan.extent.shape.position)
    ending = _ending(first, shapes[0].status, unreached_warning(len(positions), planned))

    def series_at(position: int) -> Series:
        check_position(path, position, len(positions))
        own = positions[position]
        series = shape_of[own].at(own, is_alone=len(positions) == 1)
        return replace(series, position_names=names).with_facts(
            positions=len(positions),
            position=position,
            position_name=names[position],
            warnings=of_file(path.name, [ending, *series.provenance.warnings]),
        )

    return series_at


def _ending(header: Header, status: Status, unreached: str) -> str:
    # A run that was to last until Stop lacks nothing for having been stopped.
    if status is Status.STOPPED and header.plan.frames is None:
        return unreached
    return ending_warning(status, header.reason, unreached)


def check_position(path: Path, position: int, positions: int) -> None:
    if not 0 <= position < positions:
        raise FileError(f"{path} has no position {position}: it has {positions}, counted from 0")


class _Recorded:
    """Frames of one shape, and all that was stored with them."""

    def __init__(self, file: h5py.Group, path: Path, header: Header) -> None:
        self.header = header
        plan = header.plan
        self._flat = flat = plan.geometry.read(file, path, header)
        triggers = flat.provenance.triggers
        assert triggers is not None
        # What an unfinished run had not stored yet is missing from its end, not lost from within.
        begun = int(triggers.max(initial=-1)) + 1
        if header.status not in (Status.INTERRUPTED, Status.FAILED):
            begun = max(begun, header.triggers)
        self.begun = begun
        is_stored = np.zeros(begun, bool)
        is_stored[triggers] = True
        absent = np.flatnonzero(~is_stored).tolist()
        self.status = header.status
        if self.status is Status.INTERRUPTED and is_being_written(path):
            self.status = Status.RECORDING
        self._lost = tuple(sorted({*absent, *flat.provenance.lost}))
        self._arrangement = Arrangement(flat, plan, header.points, begun)
        self.positions = self._arrangement.positions
        self._lost_at = _by_position(self._lost, header.points)
        self._markers = tuple(sorted(header.markers, key=attrgetter("time_s")))
        self._extras = _extras(flat, header)
        self._changes = RecordedChanges(file)
        self._changes_to_all = self._changes.at(EVERY_POSITION)
        self._signals = RecordedSignals(file, path, header.points, _end_s(flat, plan))
        self._of_the_frames = [
            *frame_warnings(replace(flat.provenance, lost=self._lost)),
            plan.colour_doubt(header.uncertain_from),
        ]
        self._of_the_run = [
            _continuing(header),
            _lateness(flat, header),
            *stored_trial_warnings(file),
            *plan.signals.warnings,
            *read_warnings(file),
        ]

    def at(self, position: int, *, is_alone: bool) -> Series:
        """Its warnings do not name the file yet, nor say how the run ended."""
        header, plan = self.header, self.header.plan
        series = self._arrangement.at(position)
        own, to_all = self._changes.at(position), self._changes_to_all
        lost, markers, changes_to_all = self._lost, header.markers, to_all.listed
        # Thousands of these, repeated at thousands of positions, would swamp every result.
        if not is_alone and len(lost) > _MOST_REPEATED:
            lost = self._lost_at.get(position, ())
        if not is_alone and len(markers) > _MOST_REPEATED:
            markers = _during(self._markers, series.provenance)
        if not is_alone and len(changes_to_all) > _MOST_REPEATED:
            changes_to_all = _during(changes_to_all, series.provenance)
        series = series.with_facts(
            status=self.status,
            simulated=plan.simulated,
            lost=lost,
            started=header.started,
            comment=plan.comment,
            markers=markers,
            changes=tuple(sorted([*changes_to_all, *own.listed])),
            corrections=(*to_all.corrections, *own.corrections),
            stimuli=self._signals.stimuli_at(position),
            objective=plan.objective,
            optics=plan.optics,
            laser_mw=plan.laser_mw if len(plan.line_mw) < 2 else None,
            exposure_s=plan.geometry.exposure_s,
            calibration=plan.calibration,
        )
        sentences = (*self._warnings(series), *self._of_the_run, *series.provenance.warnings)
        series = replace(series, extras=self._extras, inputs=self._signals.inputs_at(position))
        return series.with_facts(warnings=sentences)

    def _warnings(self, series: Series) -> list[str]:
        frame = self._flat.shape
        sentences = []
        slices, planned = series.shape.z // frame.z, self.header.plan.extent.shape.z
        if series.shape.t and slices < planned:
            sentences.append(f"The stack was stopped after {slices} of its {planned} slices.")
        return [
            *sentences,
            *self._of_the_frames,
            blank_warning(series, frame.z, frame.channel),
            *change_warnings(series.provenance.changes),
        ]


def _by_position(triggers: Sequence[int], points: PointTable) -> dict[int, tuple[int, ...]]:
    frames = np.array(triggers, np.intp)
    positions = points["position"][rows_of_frames(points, frames)]
    return {position: tuple(own.tolist()) for position, own in grouped(positions, frames).items()}


def _during(events: tuple[Timed, ...], facts: Provenance) -> tuple[Timed, ...]:
    """Of events in order of time, those among a position's frames, and one on either side."""
    if facts.times_s is None or np.isnan(facts.times_s).all():
        return ()
    first = bisect_left(events, np.nanmin(facts.times_s), key=attrgetter("time_s"))
    stop = bisect_right(events, np.nanmax(facts.times_s), key=attrgetter("time_s"))
    return events[max(first - 1, 0) : stop + 1]


def _continuing(header: Header) -> str:
    earlier = header.plan.continues
    if earlier is None:
        return ""
    later = datetime.fromisoformat(header.started) - datetime.fromisoformat(earlier.started)
    return (
        f"It continues {earlier.file} from time point {header.plan.point.time_point}. "
        f"Its times count from its own start, {later.total_seconds():.0f} s after that one's."
    )


def _lateness(flat: Series, header: Header) -> str:
    """Each point's start is worked back from its earliest stored frame."""
    facts, points = flat.provenance, header.points
    times_s = facts.start_times_s
    assert facts.triggers is not None and times_s is not None
    rows, earliest = np.unique(rows_of_frames(points, facts.triggers), return_index=True)
    frames_before = facts.triggers[earliest] - points["first_frame"][rows]
    starts_s = times_s[earliest] - frames_before * header.plan.frame_period_s
    delays_s = starts_s - points["due_s"][rows]
    lateness = Lateness(header.plan.extent.interval_s)
    for delay_s in delays_s[delays_s > 0].tolist():
        lateness.note(delay_s)
    return lateness.warning


def _end_s(flat: Series, plan: Plan) -> float:
    """When the last stored frame ended."""
    times_s = flat.provenance.times_s
    assert times_s is not None
    return float(np.nanmax(times_s[-1:], initial=0)) + plan.frame_period_s


def _extras(flat: Series, header: Header) -> dict[str, JsonValue]:
    plan = header.plan
    extras: dict[str, JsonValue] = {
        "microscope": plan.geometry.microscope,
        "rig": plan.rig_name,
        "reason": header.reason,
        "planned_frames": None if plan.extent.is_scripted else plan.frames,
        "frame_period_s": plan.frame_period_s,
        "laser_mw": plan.laser_mw,
        **flat.extras,
        "settings": plan.settings,
    }
    if plan.alternates:
        extras["alternate_colours"] = True
    if plan.continues:
        extras["continues"] = plan.continues.model_dump()
    if plan.extent.points > 1 or plan.alternates or plan.extent.is_scripted:
        extras["stored_frames"] = flat.shape.t
    return extras
