"""The cells of a movie and their light, whether they are found in it or given."""

import functools
import math
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from app.jobs.neurons.corrected import CorrectedMovie
from app.jobs.neurons.light import Light
from app.jobs.neurons.options import TraceOptions
from app.jobs.neurons.search import search
from app.jobs.neurons.survey import Survey
from reconstruction.filters import Image
from reconstruction.neurons.sources.patches import Footprints, centres_of
from reconstruction.neurons.sources.plane import Sources, peaking_at_one
from reconstruction.neurons.sources.significance import are_significant, p_value
from reconstruction.neurons.sources.size import USUAL_DIAMETER_PX
from reconstruction.neurons.sources.twins import are_twins
from reconstruction.progress import Progress

_LEAST_TESTED_BINS = 200  # a short movie is tested in shorter bins than it was searched in
_TESTED_BIN_FRAMES_MOST = 25


@dataclass(frozen=True, kw_only=True, eq=False)
class Cells:
    """Leaving it as a context removes its scratch files."""

    planes: NDArray[np.intp]
    footprints: Footprints  # (cell, y * x), each peaking at 1
    p_values: NDArray[np.float64]  # NaN for those that were given
    diameter_px: float
    light: Light
    rows: NDArray[np.intp]  # of each cell in `light`
    focus_moves: bool = False
    twins: int = 0  # second views of a cell, which were left out

    def fluorescence(self, cell: int) -> Image:
        """The weighted mean of its pixels in each frame, in counts."""
        return self.light.fluorescence(self.rows[cell])

    def own(self, cell: int) -> Image:
        """That, less the changes of the neuropil and of other cells."""
        return self.light.own(self.rows[cell])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.light.close()


def find_cells(survey: Survey, options: TraceOptions, folder: Path, progress: Progress) -> Cells:
    """Those that pass the test against the movie's own noise, each in one plane only."""
    movie = survey.movie
    shape = movie.series.shape.image
    found, diameter_px = search(survey, options.diameter_px, options.still, progress.part(0, 0.5))
    of_planes = [sources.footprints[sources.is_cell] for sources in found.values()]
    none = sparse.csr_array((0, math.prod(shape)), dtype=np.float32)
    footprints = sparse.vstack([none, *of_planes], "csr")
    planes = np.repeat(np.array(list(found), np.intp), [each.shape[0] for each in of_planes])
    with ExitStack() as on_failure:
        light = on_failure.enter_context(closing(Light(movie, movie.channel, planes, folder)))
        light.read(found, survey.mean, diameter_px, progress.part(0.5, 0.95))
        bins = _Bins(survey, light, planes)
        p_values = np.ones(len(planes))
        for row in range(len(planes)):
            progress(0.95 + 0.05 * row / len(planes))
            p_values[row] = p_value(bins.of(row)[0])
        places = len(found) * math.prod(shape) / diameter_px**2  # in each, chance had its try
        rows = np.flatnonzero(are_significant(p_values, places))

        facts = movie.series.provenance
        centres_px = centres_of(footprints[rows], shape)
        if facts.staggered:
            centres_px = facts.staggered.on_common_grid_px(planes[rows], centres_px)
        depths = np.take(facts.depths_um or range(len(survey.mean)), list(found))
        ranks = np.argsort(np.argsort(depths))[np.searchsorted(list(found), planes[rows])]
        is_twin = are_twins(centres_px, ranks, diameter_px, lambda *pair: bins.of(*rows[[*pair]]))
        rows = rows[~is_twin]
        on_failure.pop_all()
    return Cells(
        planes=planes[rows],
        footprints=footprints[rows],
        p_values=p_values[rows],
        diameter_px=diameter_px,
        light=light,
        rows=rows,
        focus_moves=any(sources.focus_moves for sources in found.values()),
        twins=int(is_twin.sum()),
    )


def read_cells(
    movie: CorrectedMovie,
    mean: Image,
    planes: NDArray[np.intp],
    footprints: Footprints,
    folder: Path,
    progress: Progress,
    channel: int | None = None,
) -> Cells:
    """The light in footprints (cell, y * x) that are given. None of them may be empty."""
    planes = np.asarray(planes, np.intp)
    given = {
        plane: Sources.given(footprints[planes == plane], mean.shape[1:])
        for plane in np.unique(planes).tolist()
    }
    diameters_px = [size for sources in given.values() for size in sources.diameters_px]
    diameter_px = max(float(np.median(diameters_px or USUAL_DIAMETER_PX)), 3)
    with ExitStack() as on_failure:
        light = Light(movie, movie.channel if channel is None else channel, np.sort(planes), folder)
        on_failure.enter_context(closing(light)).read(given, mean, diameter_px, progress)
        on_failure.pop_all()
    return Cells(
        planes=planes,
        footprints=peaking_at_one(footprints),
        p_values=np.full(len(planes), np.nan),
        diameter_px=diameter_px,
        light=light,
        rows=np.argsort(np.argsort(planes, kind="stable")),
    )


class _Bins:
    """The cells' own light in short bins of the frames that are not spoilt."""

    def __init__(self, survey: Survey, light: Light, planes: NDArray[np.intp]) -> None:
        self._is_good = survey.movie.good
        self._bin_frames = min(survey.binned.bin_frames, _TESTED_BIN_FRAMES_MOST)
        self._light = light
        self._planes = planes

    def of(self, *rows: int) -> Image:
        """As (row, bin), of the frames that all of them have."""
        is_good = functools.reduce(np.logical_and, self._is_good.T[self._planes[[*rows]]])
        values = np.stack([self._light.own(row)[is_good] for row in rows])
        frames = values.shape[1]
        bin_frames = max(min(self._bin_frames, frames // _LEAST_TESTED_BINS), 1)
        whole = values[:, : frames - frames % bin_frames]
        return whole.reshape(len(rows), frames // bin_frames, bin_frames).mean(axis=-1)
