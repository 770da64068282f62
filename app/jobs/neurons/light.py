"""The second reading of a movie: the light of its cells in every frame."""

from collections.abc import Mapping
from pathlib import Path
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from app.jobs.neurons.corrected import CorrectedMovie
from app.jobs.neurons.scratch import ScratchTable
from reconstruction.filters import Image
from reconstruction.neurons.sources.plane import Sources
from reconstruction.neurons.sources.readout import Readout
from reconstruction.neurons.sources.splines import SlowLevel
from reconstruction.neurons.stretches import frame_period_s
from reconstruction.progress import Progress

_SAMPLES_AT_ONCE = 2**20  # of one plane, which then stay in the processor's cache
_MOST_FRAMES_AT_ONCE = 64
_FRAMES_IN_A_WRITE = 1024
_SLOW_S = 300.0  # the neuropil's changes that are slower belong to the resting level
_USUAL_PERIOD_S = 0.1


class Light:
    """Each cell has a row, plane after plane. Closing it removes its scratch files."""

    def __init__(
        self, movie: CorrectedMovie, channel: int, planes: NDArray[np.intp], folder: Path
    ) -> None:
        self._movie = movie
        self._channel = channel
        self._planes = planes
        frames = movie.series.shape.t
        self._fluorescence = ScratchTable.new(folder, frames)
        self._changes = ScratchTable.new(folder, frames)
        period_s = frame_period_s(movie.series.provenance.start_times_s) or _USUAL_PERIOD_S
        self._slow = [SlowLevel(is_good, _SLOW_S / period_s) for is_good in movie.good.T]

    def read(
        self, found: Mapping[int, Sources], mean: Image, diameter_px: float, progress: Progress
    ) -> Self:
        """`mean` is (plane, y, x)."""
        readers = [
            _PlaneReader(self._movie, self._channel, plane, sources, mean[plane], diameter_px)
            for plane, sources in sorted(found.items())
            if sources.is_cell.any()
        ]
        if not readers:
            return self
        frames = self._movie.series.shape.t
        most_px = max(reader.pixels for reader in readers)
        at_once = int(np.clip(_SAMPLES_AT_ONCE // most_px, 1, _MOST_FRAMES_AT_ONCE))
        for first in range(0, frames, _FRAMES_IN_A_WRITE):
            times = range(first, min(first + _FRAMES_IN_A_WRITE, frames))
            blocks = []
            for start in range(0, len(times), at_once):
                progress(times[start] / frames)
                some = times[start : start + at_once]
                blocks.append(np.concatenate([reader(some) for reader in readers], axis=1))
            fluorescence, changes = np.concatenate(blocks, axis=2)
            self._fluorescence.write_columns(first, fluorescence)
            self._changes.write_columns(first, changes)
        return self

    def fluorescence(self, row: int) -> Image:
        """The weighted mean of its pixels."""
        return self._blanked(self._fluorescence.read(row), row)

    def own(self, row: int) -> Image:
        """That, with the light of the neuropil and of other cells held at its slow level."""
        changes = self._changes.read(row)
        foreign = self._fluorescence.read(row) - changes
        return self._blanked(changes + self._slow[self._planes[row]](foreign), row)

    def close(self) -> None:
        self._fluorescence.close()
        self._changes.close()

    def _blanked(self, values: Image, row: int) -> Image:
        values[self._movie.series.blank[:, self._planes[row], self._channel]] = np.nan
        return values


class _PlaneReader:
    """Gives the fluorescence and the changes of one plane's cells, as (2, cell, time)."""

    def __init__(
        self,
        movie: CorrectedMovie,
        channel: int,
        plane: int,
        sources: Sources,
        mean: Image,
        diameter_px: float,
    ) -> None:
        self._is_cell = sources.is_cell
        self._readout = Readout(sources, mean, diameter_px)
        self._sample = movie.sampler(plane, self._readout.y, self._readout.x, channel)
        self.pixels = len(self._readout.y)

    def __call__(self, times: range) -> Image:
        frames = np.stack([self._sample(time) for time in times])
        frames = np.asarray(cv2.transpose(frames), np.float32)
        both = np.stack([self._readout.fluorescence(frames), self._readout.changes(frames)])
        return both[:, self._is_cell]
