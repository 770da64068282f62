"""The job `denoised`: the movie that a result's accepted neurons would make, with no noise."""

import tempfile
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from acquisition.errors import FileError
from acquisition.files.caveats import of_file
from acquisition.files.neurons.reading import NeuronResult
from acquisition.files.parts import part_of
from acquisition.files.series import DENOISED, Series
from acquisition.validation import Checked
from app.jobs.neurons.merging import resting_counts, timeline_of, trusted
from app.jobs.neurons.scratch import ScratchTable
from app.jobs.report import Report
from app.jobs.request import Request
from reconstruction.neurons.spikes import infer_spikes
from reconstruction.progress import Progress

_FRAMES_AT_ONCE = 1024
WARNING = (
    "The denoised movie is inferred from its neurons' footprints and traces. "
    "No pixel of it was measured, so it is for showing and not for analysis."
)


def denoised(request: Request[Checked]) -> Report:
    with request.open() as series:
        result = NeuronResult(series.path)
    count = len(result.neurons.accepted_rows)
    report = Report(
        {"method": "denoised", "neurons": count},
        f"The resting image, with the denoised activity of {count} accepted neurons.",
        warnings=of_file(result.path.name, [WARNING]),
    )
    folder = Path(tempfile.gettempdir())
    with ExitStack() as held:
        try:
            rises = held.enter_context(closing(ScratchTable.new(folder, result.frames)))
            movie = _movie(result, rises, request.setting_up(0.3))
        except OSError as error:
            raise FileError(f"cannot write in {folder}: {error.strerror}") from None
        return request.write(part_of(movie, request.part.cut_of(movie)), report)


def _movie(result: NeuronResult, rises: ScratchTable, progress: Progress) -> Series:
    neurons, rows = result.neurons, result.neurons.accepted_rows
    mean_rises = _fill(rises, result, progress)
    planes = neurons.plane[rows]
    places = [np.flatnonzero(planes == z) for z in range(neurons.shape[0])]
    footprints = [neurons.footprints[rows][own].T for own in places]  # (pixel, neuron)

    @lru_cache(maxsize=1)
    def above_the_mean(block: int) -> NDArray[np.float32]:
        times = range(result.frames)[block * _FRAMES_AT_ONCE :][:_FRAMES_AT_ONCE]
        values = np.array([rises.read(place, times) for place in range(len(rows))], np.float32)
        return values.reshape(len(rows), len(times)) - mean_rises[:, None]

    def read(time: int, z: int) -> NDArray[np.float32]:
        block, place = divmod(time, _FRAMES_AT_ONCE)
        change = footprints[z] @ above_the_mean(block)[places[z], place]
        return (result.mean_image[z] + change.reshape(neurons.shape[1:]))[None]

    movie = result.series.with_channels([(DENOISED, [0])], read)
    every_plane = tuple(range(movie.shape.z))
    return replace(movie, extras={}).with_facts(inferred_planes=every_plane)


def _fill(rises: ScratchTable, result: NeuronResult, progress: Progress) -> NDArray[np.float32]:
    """With each neuron's counts above rest at its brightest pixel. Returns their means in time.

    The mean image holds those means, so the resting image is the mean image less them.
    """
    neurons, rows = result.neurons, result.neurons.accepted_rows
    timeline = timeline_of(result)
    means = np.zeros(len(rows), np.float32)
    each = zip(rows, result.each_trace(rows, "fluorescence"), result.each_trace(rows), strict=True)
    for place, (row, fluorescence, dff) in enumerate(each):
        progress(place / len(rows))
        plane = neurons.plane[row]
        _, _, weights = neurons.pixels(row)
        # A trace is the mean of its pixels by these weights, and so is less than the peak.
        peak_per_mean = weights.sum() / max(weights @ weights, 1)
        counts = resting_counts(fluorescence, dff, result.offset_of(plane)) * peak_per_mean
        rise = infer_spikes(trusted(result, plane, dff), timeline).denoised * counts
        is_known = np.isfinite(rise)
        means[place] = rise[is_known].mean() if is_known.any() else 0
        rises.write(place, np.where(is_known, rise, 0))
    return means
