"""Writing a result. Its traces go to the disk a few neurons at a time."""

import json
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from itertools import islice
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from acquisition.files import hdf5
from acquisition.files.hdf5 import storable
from acquisition.files.neurons.access import TRACE_CHANNELS, VERSION, VERSION_KEY
from acquisition.files.neurons.inputs import store_inputs
from acquisition.files.neurons.table import COLUMNS, Neurons, Origin, Source, Traces, Trials
from acquisition.files.results import RESULT_GROUP, new_hdf5_result
from acquisition.files.series import Series

# With chunks of this shape, one neuron and one time point of all both cost some megabytes.
CHUNK_NEURONS = 16
CHUNK_FRAMES = 1024
MOST_RASTER_BINS = 8192


@dataclass(frozen=True, kw_only=True, eq=False)
class MovieFacts:
    """What was learnt of the movie. Curation changes none of it."""

    mean_image: NDArray[np.float32]  # (plane, y, x)
    shift_px: NDArray[np.float32]  # (time, plane, [y, x])
    motion_left_px: NDArray[np.float32]  # (time, plane)
    spoilt: NDArray[np.uint8]  # (time, plane); 0 is a good frame
    stretches: Sequence[range]  # the time points between gaps in time
    offset: float  # what the detector reads in the dark, in counts
    offset_source: str  # how that was come by
    source: Source
    store_motion: Callable[[h5py.Group], None] | None = None  # adds the piecewise part


def as_shown(series: Series, channel: int = 0) -> Series:
    """For the provenance of the movie that a result opens as, whose images are not stored."""
    return series.with_channels([(name, [channel]) for name in TRACE_CHANNELS], series.read)


def write_neurons(
    path: Path,
    shown: Series,
    facts: MovieFacts,
    neurons: Neurons,
    traces: Iterable[Traces],
    *,
    correlation: NDArray[np.float32],
    trials: Trials | None = None,
    with_ratio: bool = False,
) -> None:
    """A new result. `shown` is from `as_shown`, with the job's step.

    `traces` gives each neuron's in turn, and `correlation` is between the first so many.
    """
    with new_hdf5_result(shown, path) as transaction:
        file = transaction.file
        file.attrs["provenance"] = file[RESULT_GROUP].attrs["provenance"]
        _store_facts(file, shown, facts)
        store_inputs(transaction, shown.inputs)
        for name in Traces._fields:
            if name != "ratio" or with_ratio:
                create_rows(file, name, shown.shape.t)
        create_raster(file, shown.shape.t)
        append_traces(transaction, traces)
        if len(file["dff"]) != len(neurons):
            raise ValueError(f"{len(neurons)} neurons came with {len(file['dff'])} traces")
        store_table(file, neurons)
        positions_um = neurons.positions_um(shown)
        if positions_um is not None:
            file["position_um"] = positions_um
        store_correlation(file, correlation, range(len(correlation)))
        if trials:
            store_trials(file, trials)


def _store_facts(file: h5py.File, shown: Series, facts: MovieFacts) -> None:
    file.attrs["offset"] = facts.offset
    file.attrs["offset_source"] = facts.offset_source
    file.attrs["source"] = json.dumps(facts.source.model_dump())
    file["mean_image"] = facts.mean_image
    if shown.pixel_size_um:
        file["mean_image"].attrs["pixel_size_um"] = shown.pixel_size_um
    file["shift_px"] = facts.shift_px
    file["motion_left_px"] = facts.motion_left_px
    file["spoilt"] = facts.spoilt
    file["stretches"] = np.array([(each.start, each.stop) for each in facts.stretches], np.int64)
    if facts.store_motion:
        facts.store_motion(file)
    if shown.provenance.start_times_s is not None:
        file["time_s"] = shown.provenance.start_times_s
    if shown.provenance.triggers is not None:
        file["trigger"] = shown.provenance.triggers


def create_rows(file: h5py.File, name: str, length: int) -> h5py.Dataset:
    """A table (neuron, time) with no neuron yet."""
    # Equal chunks, so that the last is not nearly empty.
    chunk = (CHUNK_NEURONS, math.ceil(length / math.ceil(length / CHUNK_FRAMES)))
    dataset = hdf5.create_blocks(file, name, chunk, (length,), dtype=np.float32)
    dataset.attrs["axes"] = "neuron,time"
    return dataset


def create_raster(file: h5py.File, frames: int) -> None:
    """A long result keeps a shrunken copy of ΔF/F, so that all of it can be shown at once."""
    bin_frames = math.ceil(frames / MOST_RASTER_BINS)
    if bin_frames > 1:
        raster = create_rows(file, "raster", math.ceil(frames / bin_frames))
        raster.attrs["bin_frames"] = bin_frames


def binned(values: NDArray[np.float32], starts: NDArray[np.integer]) -> NDArray[np.float32]:
    """The means along the last axis from each start to the next. NaNs take no part."""
    is_known = ~np.isnan(values)
    sums = np.add.reduceat(np.where(is_known, values, 0), starts, axis=-1)
    counts = np.add.reduceat(is_known, starts, axis=-1, dtype=np.float32)
    return np.divide(sums, counts, out=np.full_like(sums, np.nan), where=counts > 0)


def append_traces(transaction: hdf5.Transaction, traces: Iterable[Traces]) -> None:
    file = transaction.file
    remaining = iter(traces)
    while some := list(islice(remaining, CHUNK_NEURONS)):
        for name in Traces._fields:
            if name not in file:
                continue
            block = np.stack([getattr(each, name) for each in some], dtype=np.float32)
            append_rows(file[name], block)
            if name == "dff" and "raster" in file:
                starts = np.arange(0, block.shape[1], file["raster"].attrs["bin_frames"])
                append_rows(file["raster"], binned(block, starts))
        if transaction.error:
            raise transaction.error


def append_rows(dataset: h5py.Dataset, block: NDArray[np.float32]) -> None:
    dataset.resize(len(dataset) + len(block), axis=0)
    dataset[-len(block) :] = block


def put(file: h5py.File, name: str, values: NDArray[Any]) -> None:
    """In the place of any dataset of that name, and in its room if the values fit there."""
    old = file.get(name)
    if old is not None and old.shape == values.shape and old.dtype == values.dtype:
        old[...] = values
        return
    if old is not None:
        del file[name]
    file[name] = values


def store_table(file: h5py.File, neurons: Neurons) -> None:
    file.attrs[VERSION_KEY] = VERSION
    for name in COLUMNS:
        put(file, name, getattr(neurons, name))
    file["origin"].attrs["names"] = [origin.name.lower() for origin in Origin]
    put(file, "labels", neurons.labels)
    for name in ("data", "indices", "indptr"):
        put(file, f"footprints/{name}", getattr(neurons.footprints, name))
    file["footprints"].attrs["shape"] = neurons.footprints.shape
    pairs = [(row, part) for row, parts in enumerate(neurons.parts) for part in parts]
    put(file, "merges", np.array(pairs, np.int64).reshape(-1, 2))


def store_correlation(
    file: h5py.File, correlation: NDArray[np.float32], rows: Sequence[int]
) -> None:
    put(file, "correlation", correlation)
    put(file, "correlation_rows", np.array(rows, np.int64))


def store_trials(file: h5py.File, trials: Trials) -> None:
    for each in fields(trials):
        if each.name != "conditions":
            put(file, f"trials/{each.name}", np.asarray(getattr(trials, each.name)))
    texts = [storable(text) for text in trials.conditions]
    put(file, "trials/conditions", np.array(texts, h5py.string_dtype()))
