"""The second reading of a movie: the light of its cells in every frame."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from app.jobs.neurons.corrected import CorrectedMovie
from app.jobs.neurons.scratch import ScratchTable
from reconstruction.filters import Image, shrunken
from reconstruction.neurons.sources.plane import Sources
from reconstruction.neurons.sources.readout import Readout
from reconstruction.neurons.sources.size import zoom_for
from reconstruction.neurons.sources.splines import SlowLevel
from reconstruction.neurons.stretches import frame_period_s
from reconstruction.progress import Progress

_SAMPLES_AT_ONCE = 2**23
_MOST_FRAMES_AT_ONCE = 64
_FRAMES_IN_A_WRITE = 1024
_LEAST_SHRUNKEN_PX = 100_000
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
        sampled_px = sum(reader.pixels for reader in readers)
        at_once = int(np.clip(_SAMPLES_AT_ONCE // sampled_px, 1, _MOST_FRAMES_AT_ONCE))
        for first in range(0, frames, _FRAMES_IN_A_WRITE):
            times = range(first, min(first + _FRAMES_IN_A_WRITE, frames))
            blocks = []
            for start in range(0, len(times), at_once):
                progress(times[start] / frames)
                some = times[start : start + at_once]
                # Time goes first, since the planes of a volume are read from the file together.
                by_time = [[reader.sample(time) for reader in readers] for time in some]
                by_plane = map(_PlaneReader.light_in, readers, zip(*by_time, strict=True))
                blocks.append(np.concatenate(list(by_plane), axis=1))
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
    """Reads one plane's cells."""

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
        zoom = _zoom(mean.size, diameter_px)
        self._readout = Readout(sources.shrunken(zoom), shrunken(mean, zoom), diameter_px / zoom)
        self.sample = movie.sampler(plane, self._readout.y, self._readout.x, channel, zoom)
        self.pixels = len(self._readout.y)

    def light_in(self, samples: Sequence[Image]) -> Image:
        """The fluorescence and the changes, as (2, cell, time)."""
        frames = np.asarray(cv2.transpose(np.stack(samples)), np.float32)
        both = np.stack([self._readout.fluorescence(frames), self._readout.changes(frames)])
        return both[:, self._is_cell]


def _zoom(image_px: int, diameter_px: float) -> int:
    """Large cells in large images are read from larger pixels, for speed."""
    return max(1, min(zoom_for(diameter_px), math.isqrt(image_px // _LEAST_SHRUNKEN_PX)))
