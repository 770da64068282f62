"""The first reading of a movie: its motion, its spoilt frames, its mean and its bins."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from acquisition.files.series import Series
from app.jobs.neurons.binned import BinnedMovie, bin_frames_for, bins_of
from app.jobs.neurons.corrected import CorrectedMovie
from reconstruction.filters import Image
from reconstruction.neurons.motion.rigid import MotionTracker
from reconstruction.neurons.motion.warping import moved_back
from reconstruction.neurons.stretches import frame_period_s, stretches_of
from reconstruction.progress import Progress

OnFrame = Callable[[int, int, NDArray[Any]], None]  # gets the time, the plane and the raw image

_TEMPLATE_FRAMES = 30
_BYTES_PER_PX_OF_A_PLANE = 40
_BYTES_PER_PX_FOR_A_TEMPLATE = 300


@dataclass(frozen=True)
class Survey:
    """What the first reading finds. Leaving it as a context removes its scratch file."""

    movie: CorrectedMovie
    stretches: list[range]  # of the time points between gaps
    binned: BinnedMovie

    @property
    def mean(self) -> Image:
        """Of the good frames, as (plane, y, x)."""
        return self.movie.mean

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.binned.close()


def least_bytes_per_px(series: Series) -> int:
    """The memory that the first reading needs for each pixel of one image."""
    return _BYTES_PER_PX_FOR_A_TEMPLATE + _BYTES_PER_PX_OF_A_PLANE * series.shape.z


def survey_of(
    series: Series,
    channel: int,
    *,
    still: bool,
    folder: Path,
    progress: Progress,
    on_frame: OnFrame | None = None,
) -> Survey:
    """Read one channel once. `on_frame` sees every frame that is not blank, in order of time."""
    shape = series.shape
    times_s = series.provenance.start_times_s
    stretches = [range(shape.t)] if times_s is None else stretches_of(times_s)
    bin_frames = bin_frames_for(shape.t, frame_period_s(times_s))
    binned = BinnedMovie(folder, shape.z, shape.image, bin_frames)
    movie = CorrectedMovie(
        series=series,
        channel=channel,
        mean=np.zeros((shape.z, *shape.image), np.float32),
        shifts_px=np.zeros((shape.t, shape.z, 2), np.float32),
        bends_px=np.zeros((1, shape.z, 2, 4, 4), np.float16),
        bend_steps=np.zeros(shape.t, np.int32),
        motion_left_px=np.zeros((shape.t, shape.z), np.float32),
        spoilt=np.zeros((shape.t, shape.z), np.uint8),
    )
    good = movie.good
    trackers = {}
    for plane in range(0 if still else shape.z):
        times = np.flatnonzero(good[:, plane])
        if len(times):
            chosen = times[:: len(times) // _TEMPLATE_FRAMES + 1].tolist()
            sample = np.stack([series.finite(time, plane)[channel] for time in chosen])
            trackers[plane] = MotionTracker(sample, progress.part(0, 0.05).nth(plane, shape.z))
    for span in bins_of(stretches, bin_frames):
        sums = np.zeros_like(movie.mean)
        for time in span:
            progress(0.05 + 0.95 * time / shape.t)
            for plane in np.flatnonzero(good[time]).tolist():
                image = series.finite(time, plane)[channel]
                if on_frame:
                    on_frame(time, plane, image)
                if trackers:
                    movie.shifts_px[time, plane] = trackers[plane].shift_px(image)
                sums[plane] += moved_back(image, movie.shifts_px[time, plane], movie.bends_px[0, 0])
        for plane, count in enumerate(good[span].sum(axis=0).tolist()):
            movie.mean[plane] += sums[plane] / max(good[:, plane].sum(), 1)
            if 2 * count >= len(span):
                binned.append(plane, span, count, sums[plane] / count)
    return Survey(movie, stretches, binned)
