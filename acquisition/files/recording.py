"""Reading Photonloom's own recordings, finished or not."""

from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
from pydantic import JsonValue

from acquisition.accounting import Status
from acquisition.errors import FileError
from acquisition.files.arrangement import Arrangement, StoredFrames
from acquisition.files.caveats import blank_warning, ending_warning, frame_warnings, of_file
from acquisition.files.header import GeometryOf, Header, read_header
from acquisition.files.locking import is_being_written
from acquisition.files.series import Series, SeriesAt
from acquisition.files.stored_signals import RecordedSignals
from acquisition.files.trial_triggers import stored_trial_warnings
from acquisition.plan import Plan


def open_recording(file: h5py.File, path: Path, geometry_of: GeometryOf) -> SeriesAt:
    header = read_header(file, path, geometry_of)
    plan = header.plan
    positions = len({segment.position for segment in plan.segments})
    frames = plan.geometry.read(file, path, header)
    triggers = frames.series.provenance.triggers
    assert triggers is not None
    # What an unfinished run had not stored yet is missing from its end, not lost from within it.
    begun = int(triggers.max(initial=-1)) + 1
    if header.status not in (Status.INTERRUPTED, Status.FAILED):
        begun = max(begun, header.triggers)
    absent = np.setdiff1d(np.arange(begun), triggers).tolist()
    status = header.status
    if status is Status.INTERRUPTED and is_being_written(path):
        status = Status.RECORDING
    lost = tuple(sorted({*absent, *frames.series.provenance.lost}))
    arrangement = Arrangement(frames, plan, begun)
    extras = _extras(frames.series, header)
    planned_slices = len({segment.z_slice for segment in plan.segments})
    lateness = plan.lateness(_segment_starts_s(frames, plan))
    of_trials = stored_trial_warnings(file)
    signals = RecordedSignals(file, path, plan, _end_s(frames, plan))

    def series_at(position: int) -> Series:
        check_position(path, position, positions)
        series = arrangement.at(position).with_facts(
            status=status,
            simulated=plan.simulated,
            lost=lost,
            started=header.started,
            comment=plan.comment,
            markers=header.markers,
            stimuli=signals.stimuli_at(position),
            positions=positions,
            objective=plan.objective,
            optics=plan.optics,
            laser_mw=plan.laser_mw if len(plan.line_mw) < 2 else None,
            exposure_s=plan.geometry.exposure_s,
            calibration=plan.calibration,
        )
        sentences = _warnings(series, frames, header, planned_slices)
        sentences += [lateness, *of_trials, *plan.signals.warnings, *series.provenance.warnings]
        series = replace(series, extras=extras, inputs=signals.inputs_at(position))
        return series.with_facts(warnings=of_file(path.name, sentences))

    return series_at


def check_position(path: Path, position: int, positions: int) -> None:
    if not 0 <= position < positions:
        raise FileError(f"{path} has no position {position}: it has {positions}, counted from 0")


def _warnings(
    series: Series, frames: StoredFrames, header: Header, planned_slices: int
) -> list[str]:
    facts, frame = series.provenance, frames.series.shape
    is_planned = header.plan.segments[0].frames is not None
    sentences = []
    # A run that was to last until Stop lacks nothing for having been stopped.
    if facts.status is not Status.STOPPED or is_planned:
        sentences.append(ending_warning(facts.status, header.reason))
    slices = series.shape.z // frame.z
    if series.shape.t and slices < planned_slices:
        sentences.append(f"The stack was stopped after {slices} of its {planned_slices} slices.")
    return [
        *sentences,
        *frame_warnings(facts),
        header.plan.colour_doubt(header.uncertain_from),
        blank_warning(series, frame.z, frame.channel),
    ]


def _segment_starts_s(frames: StoredFrames, plan: Plan) -> dict[int, float]:
    """Worked back from each segment's earliest stored frame."""
    facts = frames.series.provenance
    times_s = facts.start_times_s
    assert facts.triggers is not None and times_s is not None
    segments, earliest = np.unique(frames.segments, return_index=True)
    frames_before = facts.triggers[earliest] - np.array(plan.first_frames)[segments]
    starts_s = times_s[earliest] - frames_before * plan.frame_period_s
    return dict(zip(segments.tolist(), starts_s.tolist(), strict=True))


def _end_s(frames: StoredFrames, plan: Plan) -> float:
    """When the last stored frame ended."""
    times_s = frames.series.provenance.times_s
    assert times_s is not None
    return float(np.nanmax(times_s[-1:], initial=0)) + plan.frame_period_s


def _extras(flat: Series, header: Header) -> dict[str, JsonValue]:
    plan = header.plan
    extras: dict[str, JsonValue] = {
        "microscope": plan.geometry.microscope,
        "rig": plan.rig_name,
        "reason": header.reason,
        "planned_frames": plan.frames,
        "frame_period_s": plan.frame_period_s,
        "laser_mw": plan.laser_mw,
        **flat.extras,
        "settings": plan.settings,
    }
    if plan.alternates:
        extras["alternate_colours"] = True
    if len(plan.segments) > 1 or plan.alternates:
        extras["stored_frames"] = flat.shape.t
    return extras
