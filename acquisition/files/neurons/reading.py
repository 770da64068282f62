"""Reading a result. It holds no file open, and any thread may use it."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from acquisition.errors import FileError
from acquisition.files.neurons.access import SameResult, between_saves
from acquisition.files.neurons.table import COLUMNS, Decision, Neurons, Source, Traces, Trials
from acquisition.files.neurons.writing import CHUNK_NEURONS, MOST_RASTER_BINS, binned
from acquisition.files.results import is_result, open_result
from acquisition.files.series import Series

_OF_EACH_NEURON = ("average", "error", "response", "p_value", "responsive")
_LEAST_RASTER_SHARE = 0.25  # of the columns asked for, that the stored raster must be able to fill


class NeuronResult:
    """A result of `traces` as it was when this was made. Large arrays are read when asked for.

    Results of version 1 have no spikes, trials, spoilt frames or source.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        with between_saves(path) as file:
            if not is_result(file) or "dff" not in file:
                raise FileError(f"{path} holds no neurons: give a result of `traces`")
            self.series: Series = open_result(file, path)(0)  # with its provenance
            self.same = SameResult(file, path)
            self.neurons = _neurons(file)
            self.frames: int = file["dff"].shape[1]
            self.kinds = tuple(name for name in Traces._fields if name in file)  # of its traces
            self.times_s: NDArray[np.float64] | None = self.series.provenance.start_times_s
            self.offset = float(file.attrs["offset"])
            self.offset_source: str = file.attrs.get("offset_source", "")
            self.source = _source(file)
            self.revision = int(file.attrs.get("revision", 0))  # how often it has been saved
            stored = json.loads(file.attrs.get("decisions", "[]"))
            self.decisions = tuple(map(Decision.model_validate, stored))
            self.correlation: NDArray[np.float32] = file["correlation"][:]
            rows = file.get("correlation_rows", np.arange(len(self.correlation)))
            self.correlation_rows: list[int] = rows[:].tolist()
            ends = file.get("stretches", np.array([(0, self.frames)]))
            self.stretches = [range(start, stop) for start, stop in ends[:].tolist()]

    def array(self, name: str) -> NDArray[Any] | None:
        """A whole dataset, such as "shift_px" or "motion_left_px", if the result has it."""
        with self.same.opened() as file:
            return file[name][()] if name in file else None

    def offset_of(self, plane: int) -> float:
        """What that plane's detector reads in the dark."""
        return self.source.offsets[plane] if self.source and self.source.offsets else self.offset

    @cached_property
    def mean_image(self) -> NDArray[np.float32]:
        """As (plane, y, x)."""
        with self.same.opened() as file:
            return file["mean_image"][:]

    @cached_property
    def spoilt(self) -> NDArray[np.uint8]:
        """As (time, plane), with 0 for a good frame."""
        spoilt = self.array("spoilt")
        return np.zeros(self.series.shape[:2], np.uint8) if spoilt is None else spoilt

    @cached_property
    def shifts_px(self) -> NDArray[np.float32]:
        """The rigid motion, as (time, plane, [y, x])."""
        with self.same.opened() as file:
            return file["shift_px"][:]

    @cached_property
    def motion_left_px(self) -> NDArray[np.float32]:
        """As (time, plane). It is NaN if it was not measured."""
        left_px = self.array("motion_left_px")
        return np.full(self.series.shape[:2], np.nan, np.float32) if left_px is None else left_px

    @cached_property
    def trials(self) -> Trials | None:
        with self.same.opened() as file:
            if "trials" not in file:
                return None
            group = file["trials"]
            values = {each.name: group[each.name][()] for each in fields(Trials)}
            values["conditions"] = tuple(group["conditions"].asstr()[:])
        for name in _OF_EACH_NEURON:  # a later save may have added rows
            values[name] = values[name][: len(self.neurons)]
        return Trials(**values)

    def trace(self, row: int, kind: str = "dff") -> NDArray[np.float32]:
        """One neuron's values in time, of one of the `kinds`."""
        with self.same.opened() as file:
            return file[kind][row]

    def traces(self, row: int) -> Traces:
        return Traces(**{kind: self.trace(row, kind) for kind in self.kinds})

    def at_time(self, time: int, kind: str = "dff") -> NDArray[np.float32]:
        """Every row's value at one time point."""
        return self.block(range(time, time + 1), kind)[:, 0]

    def block(self, times: range, kind: str = "dff") -> NDArray[np.float32]:
        """Every row's values (neuron, time) at some consecutive time points."""
        with self.same.opened() as file:
            return file[kind][: len(self.neurons), times.start : times.stop]

    def each_trace(self, rows: Sequence[int], kind: str = "dff") -> Iterator[NDArray[np.float32]]:
        """As `trace` for each row, and much quicker for rows in rising order."""
        held = None
        for row in rows:
            number, place = divmod(row, CHUNK_NEURONS)
            if number != held:
                with self.same.opened() as file:
                    block = file[kind][row - place : row - place + CHUNK_NEURONS]
                held = number
            yield block[place]

    def raster(self, columns: int, times: range | None = None) -> NDArray[np.float32]:
        """Every row's mean ΔF/F in at most so many equal parts of `times`, by default of all."""
        times = range(self.frames) if times is None else times
        name = "dff"
        with self.same.opened() as file:
            bin_frames = int(file["raster"].attrs["bin_frames"]) if "raster" in file else 1
        is_fine_enough = len(times) / bin_frames >= _LEAST_RASTER_SHARE * columns
        if len(times) > MOST_RASTER_BINS and is_fine_enough and bin_frames > 1:
            name = "raster"
            times = range(times.start // bin_frames, -(-times.stop // bin_frames))
        starts = raster_starts(len(times), columns)
        count = len(self.neurons)
        raster = np.empty((count, len(starts)), np.float32)
        at_once = 8 * CHUNK_NEURONS if len(times) < 2**16 else CHUNK_NEURONS
        for first in range(0, count, at_once):
            rows = slice(first, min(first + at_once, count))
            with self.same.opened() as file:
                block = file[name][rows, times.start : times.stop]
            raster[rows] = binned(block, starts)
        return raster


def raster_starts(length: int, columns: int) -> NDArray[np.int64]:
    """Where each of at most so many nearly equal parts begins."""
    columns = min(columns, length)
    return np.arange(columns) * length // columns


def _source(file: h5py.File) -> Source | None:
    if "source" not in file.attrs:
        return None
    return Source.model_validate(json.loads(file.attrs["source"]))


def _neurons(file: h5py.File) -> Neurons:
    shape = file["mean_image"].shape
    count = len(file["snr"])
    size = (count, shape[1] * shape[2])
    if "footprints" in file:
        arrays = tuple(file[f"footprints/{name}"][:] for name in ("data", "indices", "indptr"))
        footprints = sparse.csr_array(arrays, shape=size)
    else:
        labels = file["labels"][:].reshape(shape[0], -1)
        plane, pixel = np.nonzero(labels)
        weights = np.ones(len(pixel), np.float32)
        footprints = sparse.csr_array((weights, (labels[plane, pixel] - 1, pixel)), shape=size)
    parts: list[tuple[int, ...]] = [()] * count
    for row, part in file["merges"][:].tolist() if "merges" in file else ():
        parts[row] += (part,)
    with np.errstate(invalid="ignore"):  # a neuron of version 1 may have no pixel to its name
        plain = Neurons.of(shape, file["plane"][:], footprints, snr=file["snr"][:])
    stored = {name: file[name][:] for name in COLUMNS if name in file}
    return replace(plain, parts=tuple(parts), **stored)
