"""The two readings of a movie: one to find its neurons, and one to read out their light."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acquisition.files.series import Series
from app.jobs.neurons.options import TraceOptions
from app.jobs.neurons.scratch import ScratchTable
from reconstruction.filters import Image
from reconstruction.neurons.finding import DIAMETER_PER_SIGMA, NeuronFinder, Neurons, cell_sigma_px
from reconstruction.neurons.motion.rigid import MotionTracker, moved_back
from reconstruction.progress import Progress

# The binned movie is searched a part at a time, of about this size and within these lengths.
_PART_BYTES = 600e6
_LEAST_PART_BINS = 40
_MOST_PART_BINS = 300
_TEMPLATE_FRAMES = 30
_SIZING_SIDE_PX = 200  # the size of cells is judged on the centre of about three planes
_SIZING_PLANES = 3
_FRAMES_AT_ONCE = 1024


@dataclass(frozen=True)
class Survey:
    """What the first reading finds."""

    neurons: list[Neurons]  # of each plane
    shifts_px: Image  # (time, plane, [y, x])
    mean: Image  # (plane, y, x)
    sigma_px: float

    @property
    def counts(self) -> list[int]:
        """Of the neurons in each plane."""
        return [len(neurons.centres_px) for neurons in self.neurons]


def least_bytes_per_px(series: Series) -> int:
    """A part of the binned movie of every plane, and a few copies of one while it is searched."""
    return np.dtype(np.float32).itemsize * _LEAST_PART_BINS * (series.shape.z + 2)


def survey_of(series: Series, options: TraceOptions, bin_frames: int, progress: Progress) -> Survey:
    """Of the first channel. A plane's blank frames take no part."""
    shape = series.shape
    is_measured = ~series.blank[:, :, 0]
    trackers = {} if options.still else _trackers(series, progress.part(0, 0.05))
    shifts_px = np.zeros((shape.t, shape.z, 2), np.float32)
    total = np.zeros((shape.z, *shape.image))
    sigma_px = options.diameter_px / DIAMETER_PER_SIGMA if options.diameter_px else None
    finders: list[NeuronFinder] = []
    parts = _parts(series, bin_frames)
    for number, bins in enumerate(parts):
        of_part = progress.part(0.05, 0.95).nth(number, len(parts))
        movies = np.zeros((shape.z, len(bins), *shape.image), np.float32)
        frames = np.array([is_measured[times].sum(axis=0) for times in bins]).T  # (plane, bin)
        for place, times in enumerate(bins):
            for time in times:
                for plane in np.flatnonzero(is_measured[time]).tolist():
                    image = series.finite(time, plane)[0]
                    if trackers:
                        shifts_px[time, plane] = trackers[plane].shift_px(image)
                    movies[plane, place] += moved_back(image, shifts_px[time, plane])
            total += movies[:, place]
            movies[:, place] /= frames[:, place, None, None].clip(min=1)
            of_part(0.7 * place / len(bins))
        measured = [_without_empty_bins(*each) for each in zip(movies, frames, strict=True)]
        sigma_px = sigma_px or _cell_size(measured, of_part.part(0.7, 0.8))
        finders = finders or [NeuronFinder(shape.image, sigma_px) for _ in movies]
        for plane, (finder, movie) in enumerate(zip(finders, measured, strict=True)):
            if plane in series.provenance.inferred_planes:  # it repeats its neighbours' cells
                movie.fill(0)
            finder.add(movie, of_part.part(0.8, 1).nth(plane, shape.z))
    assert sigma_px
    listing = progress.part(0.95, 1)
    neurons = [finder.neurons(listing.nth(z, shape.z)) for z, finder in enumerate(finders)]
    mean = total / is_measured.sum(axis=0).clip(min=1)[:, None, None]
    return Survey(neurons, shifts_px, mean.astype(np.float32), sigma_px)


def read_out(
    series: Series, survey: Survey, own: ScratchTable, neuropil: ScratchTable, progress: Progress
) -> None:
    """Fill the tables (neuron, time) with the light in each neuron and around it."""
    frames = series.shape.t
    for first in range(0, frames, _FRAMES_AT_ONCE):
        own_columns = []
        neuropil_columns = []
        for time in range(first, min(first + _FRAMES_AT_ONCE, frames)):
            images = map(moved_back, series.stack(time), survey.shifts_px[time])
            planes = [
                (each, image.ravel()) for each, image in zip(survey.neurons, images, strict=True)
            ]
            own_columns.append(np.concatenate([each.weights @ light for each, light in planes]))
            neuropil_columns.append(
                np.concatenate([each.neuropil @ light for each, light in planes])
            )
            progress(time / frames)
        own.write_columns(first, np.transpose(own_columns))
        neuropil.write_columns(first, np.transpose(neuropil_columns))


def _trackers(series: Series, progress: Progress) -> dict[int, MotionTracker]:
    """For each plane that has any frame."""
    trackers = {}
    for plane in range(series.shape.z):
        times = np.flatnonzero(~series.blank[:, plane, 0])
        if len(times):
            spread = np.linspace(0, len(times) - 1, min(_TEMPLATE_FRAMES, len(times))).astype(int)
            sample = np.stack([series.finite(time, plane)[0] for time in times[spread].tolist()])
            trackers[plane] = MotionTracker(sample, progress.nth(plane, series.shape.z))
    return trackers


def _parts(series: Series, bin_frames: int) -> list[list[list[int]]]:
    """The time points of each bin of each part."""
    shape = series.shape
    bins = [times.tolist() for times in np.array_split(np.arange(shape.t), shape.t // bin_frames)]
    bin_bytes = np.dtype(np.float32).itemsize * shape.z * shape.y * shape.x
    most_bins = np.clip(_PART_BYTES / bin_bytes, _LEAST_PART_BINS, _MOST_PART_BINS)
    parts = np.array_split(np.arange(len(bins)), math.ceil(len(bins) / most_bins))
    return [[bins[number] for number in part] for part in parts]


def _without_empty_bins(movie: Image, frames: NDArray[Any]) -> Image:
    """A plane with too few bins to show any change gives a dark movie, and so no neuron."""
    if frames.all():
        return movie
    if np.count_nonzero(frames) < len(frames) / 4:
        return np.zeros_like(movie)
    return movie[frames > 0]


def _cell_size(movies: list[Image], progress: Progress) -> float:
    _, height, width = movies[0].shape
    reach = _SIZING_SIDE_PX // 2
    rows = slice(max(height // 2 - reach, 0), height // 2 + reach)
    columns = slice(max(width // 2 - reach, 0), width // 2 + reach)
    chosen = movies[:: len(movies) // _SIZING_PLANES + 1]
    return cell_sigma_px([movie[:, rows, columns] for movie in chosen], progress)
