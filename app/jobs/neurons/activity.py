"""From the light of cells to their signals. Only a few cells are in memory at a time."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from acquisition.files.neurons.table import Source, Traces
from app.jobs.neurons.cells import Cells, read_cells
from app.jobs.neurons.corrected import CorrectedMovie, Spoilt
from app.jobs.neurons.scratch import ScratchTable
from reconstruction.neurons.change import ratio_of, relative_change
from reconstruction.neurons.spikes import infer_spikes
from reconstruction.neurons.timeline import Timeline
from reconstruction.progress import Progress

_VALUES_AT_ONCE = 2_000_000


class Activity:
    """The signals of cells, by their number in `cells`. Leaving it removes its scratch files."""

    def __init__(
        self, cells: Cells, movie: CorrectedMovie, timeline: Timeline, source: Source, folder: Path
    ) -> None:
        count = len(cells.planes)
        self.snr = np.zeros(count)
        self.decay_s = np.full(count, np.nan)
        self.dark_at_rest = np.zeros(count, bool)
        self._cells = cells
        self._movie = movie
        self._timeline = timeline
        self._source = source
        self._folder = folder
        self._is_good = np.ascontiguousarray(movie.good.T)  # (plane, time), and so is the next
        self._is_unlit = np.isin(movie.spoilt.T, (Spoilt.DARK, Spoilt.STRAY_LIGHT))
        self._table = ScratchTable.new(folder, timeline.frames)  # each cell's ΔF/F, then its spikes
        self._reference: Cells | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._reference:
            self._reference.light.close()
        self._table.close()

    def measure(self, chosen: Sequence[int], progress: Progress) -> None:
        """Work out the signals of those cells. A ratio takes another reading of the movie."""
        cells, movie, timeline, source = self._cells, self._movie, self._timeline, self._source
        if source.ratio_channel is not None and len(chosen):
            reading, progress = progress.part(0, 0.9), progress.part(0.9, 1)
            self._reference = self._in_channel(source.ratio_channel, reading)
        at_once = max(_VALUES_AT_ONCE // timeline.frames, 1)
        resting = range(*source.baseline_frames) if source.baseline_frames else None
        done = 0
        for plane in range(len(movie.mean)):
            in_plane = [cell for cell in chosen if cells.planes[cell] == plane]
            for first in range(0, len(in_plane), at_once):
                some = in_plane[first : first + at_once]
                light = np.stack([self._lit(cells, cell) for cell in some])
                offset, error = source.offsets[plane], source.offset_errors[plane]
                change = relative_change(
                    light, timeline, offset, error, self._is_good[plane], resting
                )
                self.snr[some], self.dark_at_rest[some] = change.snr, change.is_dark
                for cell, dff in zip(some, change.dff, strict=True):
                    progress(done / len(chosen))
                    self._keep(cell, dff)
                    done += 1

    def dff(self, cell: int) -> NDArray[np.float32]:
        return self._table.read(2 * cell)

    def trusted_dff(self, cell: int) -> NDArray[np.float32]:
        """With NaN in the frames that motion has spoilt too."""
        return np.where(self._is_good[self._cells.planes[cell]], self.dff(cell), np.nan)

    def traces(self, cell: int) -> Traces:
        ratio = None
        if self._reference:
            plane = self._cells.planes[cell]
            light, reference = self._lit(self._cells, cell), self._lit(self._reference, cell)
            offsets = self._source.offsets[plane], self._source.ratio_offsets[plane]
            ratio = ratio_of(light, offsets[0], reference, offsets[1])
        spikes = self._table.read(2 * cell + 1)
        return Traces(self._cells.fluorescence(cell), self.dff(cell), spikes, ratio)

    def _keep(self, cell: int, dff: NDArray[np.float32]) -> None:
        self._table.write(2 * cell, dff)
        inferred = infer_spikes(self.trusted_dff(cell), self._timeline)
        self._table.write(2 * cell + 1, inferred.spikes)
        if self._timeline.times_s is not None:
            self.decay_s[cell] = inferred.decay_frames * self._timeline.period_s

    def _lit(self, cells: Cells, cell: int) -> NDArray[np.float32]:
        """Its own light, which is NaN in darkness and under stray light."""
        return np.where(self._is_unlit[cells.planes[cell]], np.nan, cells.own(cell))

    def _in_channel(self, channel: int, progress: Progress) -> Cells:
        movie, cells = self._movie, self._cells
        mean = np.stack([movie.mean_of(plane, channel) for plane in range(len(movie.mean))])
        return read_cells(
            movie, mean, cells.planes, cells.footprints, self._folder, progress, channel
        )
