"""The `/signals` and `/outputs` of a recording: what its inputs read and its outputs did."""

from collections import defaultdict
from typing import Any, NamedTuple

import h5py
import numpy as np
from numpy.typing import NDArray

from acquisition.files.hdf5 import create_blocks
from acquisition.files.header import storable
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
_CHUNK_BYTES = 32_768


class Rows(NamedTuple):
    """Further values for the end of one dataset."""

    dataset: str
    values: NDArray[Any]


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


class SignalLog:
    """Gathers rows, and writes each dataset's together."""

    def __init__(self, file: h5py.File) -> None:
        self._file = file
        self._waiting: dict[str, list[NDArray[Any]]] = defaultdict(list)

    @property
    def has_news(self) -> bool:
        return bool(self._waiting)

    def add(self, rows: Rows) -> None:
        if len(rows.values):
            self._waiting[rows.dataset].append(rows.values)

    def flush(self) -> None:
        for name, pieces in self._waiting.items():
            values = np.concatenate(pieces)
            dataset = self._file.get(name) or self._create(name, values)
            dataset.resize(len(dataset) + len(values), axis=0)
            dataset[-len(values) :] = values
        self._waiting.clear()

    def _create(self, name: str, like: NDArray[Any]) -> h5py.Dataset:
        """One whose width was not known when the recording began."""
        row = like.shape[1:]
        rows = max(_CHUNK_BYTES // like[:1].nbytes, 1)
        dataset = create_blocks(self._file, name, (rows, *row), row, dtype=like.dtype)
        dataset.parent.attrs["format_version"] = FORMAT_VERSION
        return dataset
