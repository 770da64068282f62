"""The `/signals` and `/outputs` of a recording: what its inputs read and its outputs did."""

from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from acquisition.files.hdf5 import Rows, create_blocks, storable
from acquisition.plan import SignalPlan

INPUTS = "signals"
STARTS = "signal_starts"
OUTPUTS = "outputs"
ACTIONS = "actions"
FORMAT_VERSION = 1
START = np.dtype([("segment", "i4"), ("sample", "i8"), ("time_s", "f8")])
CHANGE = np.dtype([("time_s", "f8"), ("level", "f8"), ("trigger", "i8")])
ACTION = np.dtype(
    [
        ("time_s", "f8"),
        ("output", h5py.string_dtype()),
        ("level", "f8"),
        ("cause", h5py.string_dtype()),
        ("value", "f8"),
        ("delay_s", "f8"),
    ]
)
_SAMPLE_CHUNK = 8192
_ROW_CHUNK = 256


def input_rows(name: str, volts: NDArray[np.float32]) -> Rows:
    return Rows(f"{INPUTS}/{name}", volts)


def start_row(segment: int, sample: int, time_s: float) -> Rows:
    """A point's samples begin with that one, which was taken then."""
    return Rows(STARTS, np.array([(segment, sample, time_s)], START))


def output_rows(name: str, times_s: Any, levels: Any, frames: Any) -> Rows:
    """Changes of an output, each during that frame."""
    return Rows(f"{OUTPUTS}/{name}", np.rec.fromarrays([times_s, levels, frames], CHANGE))


def action_row(
    time_s: float, output: str, level: float, cause: str, value: float, delay_s: float
) -> Rows:
    """An output was set on demand, so long after the computer could know of its cause."""
    return Rows(
        ACTIONS, np.array([(time_s, output, level, storable(cause), value, delay_s)], ACTION)
    )


def create_signals(file: h5py.File, plan: SignalPlan) -> None:
    if plan.inputs:
        group = file.create_group(INPUTS)
        group.attrs["format_version"] = FORMAT_VERSION
        create_blocks(file, STARTS, (_ROW_CHUNK,), (), dtype=START)
        for name in plan.inputs:
            samples = create_blocks(group, name, (_SAMPLE_CHUNK,), (), dtype="f4")
            samples.attrs.update(rate_hz=plan.input_rate_hz, unit="V")
    if plan.outputs:
        group = file.create_group(OUTPUTS)
        group.attrs["format_version"] = FORMAT_VERSION
        create_blocks(file, ACTIONS, (_ROW_CHUNK,), (), dtype=ACTION)
        for name, output in plan.outputs.items():
            changes = create_blocks(group, name, (_ROW_CHUNK,), (), dtype=CHANGE)
            changes.attrs.update(output.model_dump())
