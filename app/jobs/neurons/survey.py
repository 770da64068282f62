"""The first reading of a movie: its motion, its spoilt frames, its mean and its bins."""

import math
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from acquisition.files.disk import check_room
from acquisition.files.series import Series
from app.jobs.neurons.binned import BinnedMovie, bin_frames_for, bins_of
from app.jobs.neurons.corrected import CorrectedMovie
from app.jobs.neurons.mending import Mended, Mending
from app.jobs.neurons.scratch_file import ScratchFile
from app.jobs.neurons.surveyed_plane import SurveyedPlane
from reconstruction.filters import Image
from reconstruction.neurons.motion.grid import knot_counts
from reconstruction.neurons.motion.signs import SIGNS
from reconstruction.neurons.stretches import frame_period_s, stretches_of
from reconstruction.progress import Progress

OnFrame = Callable[[int, int, NDArray[Any]], None]  # gets the time, the plane and the raw image

_BYTES_PER_PX_OF_A_PLANE = 48
_BYTES_PER_PX_OF_ONE_WARP = 64
# Beyond this many pixels a second, frames share a bend, but for no longer than this.
_BENT_PX_PER_S = 45e6
_LONGEST_BEND_S = 0.1
_MOST_BEND_BYTES = 200e6  # in a very long movie they share one for longer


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
    return _BYTES_PER_PX_OF_ONE_WARP + _BYTES_PER_PX_OF_A_PLANE * series.shape.z


def survey_of(
    series: Series,
    channel: int,
    *,
    still: bool,
    folder: Path,
    progress: Progress,
    on_frame: OnFrame | None = None,
) -> Survey:
    """Of one channel. `on_frame` sees each frame that is not blank once, in order of time."""
    shape = series.shape
    times_s = series.provenance.start_times_s
    period_s = frame_period_s(times_s)
    stretches = [range(shape.t)] if times_s is None else stretches_of(times_s)
    bin_frames = bin_frames_for(shape.t, period_s)
    bins = bins_of(stretches, bin_frames)
    step_frames = _step_frames(series, period_s)
    mending = Mending.needed_by(series, channel, progress.heartbeat)
    movie = _unmoved(series, channel, mending, [len(step) for step in bins_of(bins, step_frames)])
    scratch_bytes = len(bins) * movie.mean.nbytes + movie.spoilt.size * SIGNS.itemsize
    check_room(folder / "the binned movie", scratch_bytes)

    with ExitStack() as on_failure:
        binned = BinnedMovie(folder, shape.z, shape.image, bin_frames)
        on_failure.callback(binned.close)
        with closing(ScratchFile(folder)) as signs:
            starting = progress.part(0, 0.05)
            planes = [
                SurveyedPlane(movie, z, signs, still, starting.nth(z, shape.z))
                for z in range(shape.z)
                if not series.blank[:, z, channel].all()
            ]
            reading = progress.part(0.05, 0.93)
            for times in bins:
                for step in bins_of([times], step_frames):
                    _read_step(movie, planes, step, on_frame, reading)
                for plane in planes:
                    binned.put(plane.z, times, plane.measured_in(times), plane.sum.take())
            for number, plane in enumerate(planes):
                judging = progress.part(0.93, 1).nth(number, len(planes))
                plane.judge(stretches, period_s)
                plane.leave_out_spoilt(binned, bins, judging)
                movie.mean[plane.z] = binned.mean(plane.z, judging.heartbeat)
                plane.note_borders()
        on_failure.pop_all()
    if not movie.unseen_shares:
        movie = replace(movie, mending=replace(mending, borders=None))
    return Survey(movie, stretches, binned)


def _step_frames(series: Series, period_s: float | None) -> int:
    """How many frames share one bend."""
    shape = series.shape
    for_speed = 1.0
    if period_s:
        px_per_s = shape.z * shape.y * shape.x / period_s
        for_speed = min(px_per_s / _BENT_PX_PER_S, _LONGEST_BEND_S / period_s)
    bend_bytes = 2 * math.prod(knot_counts(shape.image)) * np.dtype(np.float16).itemsize
    return max(int(for_speed), math.ceil(shape.t * shape.z * bend_bytes / _MOST_BEND_BYTES))


def _unmoved(series: Series, channel: int, mending: Mending, steps: list[int]) -> CorrectedMovie:
    """With room for all that the reading finds. `steps` are the numbers of frames in each bend."""
    shape = series.shape
    return CorrectedMovie(
        series=series,
        channel=channel,
        mean=np.zeros((shape.z, *shape.image), np.float32),
        shifts_px=np.zeros((shape.t, shape.z, 2), np.float32),
        bends_px=np.zeros((len(steps), shape.z, 2, *knot_counts(shape.image)), np.float16),
        bend_steps=np.arange(len(steps), dtype=np.int32).repeat(steps),
        motion_left_px=np.zeros((shape.t, shape.z), np.float32),
        spoilt=np.zeros((shape.t, shape.z), np.uint8),
        mending=mending,
    )


def _read_step(
    movie: CorrectedMovie,
    planes: list[SurveyedPlane],
    step: range,
    on_frame: OnFrame | None,
    progress: Progress,
) -> None:
    """Frames are read in the order in which they were taken."""
    series, channel = movie.series, movie.channel
    images: dict[int, dict[int, Mended]] = {plane.z: {} for plane in planes}
    for time in step:
        for z, of_plane in images.items():
            progress(time / series.shape.t)
            if not series.blank[time, z, channel]:
                recorded = series.read(time, z)
                of_plane[time] = movie.mended(time, z, channel, recorded)
                if on_frame:
                    on_frame(time, z, recorded[channel])
    for plane in planes:
        progress.heartbeat()
        plane.follow(step, images[plane.z])
