"""The search of a binned movie for its sources, a tile at a time."""

import math
from collections.abc import Sequence

import numpy as np

from app.jobs.neurons.survey import Survey
from reconstruction.filters import Image, band_pass
from reconstruction.neurons.sources.finding import find_sources
from reconstruction.neurons.sources.plane import Sources, stitched
from reconstruction.neurons.sources.size import (
    USUAL_DIAMETER_PX,
    Size,
    cell_sizes,
    typical_diameter_px,
    zoom_for,
)
from reconstruction.progress import Progress
from reconstruction.tiles import Window, tiles

_LEAST_BINS = 10
_LEAST_DIAMETER_PX = 3.0
_TILE_DIAMETERS = 30
_TILE_VALUES = 60e6
_OVERLAP_DIAMETERS = 1.5
_SIZING_SIDE_PX = 160
_SIZING_BINS = 400
_MOST_SIZING_WINDOWS = 12
_ENOUGH_CELLS_TO_MEASURE = 12


def search(
    survey: Survey, diameter_px: float | None, still: bool, progress: Progress
) -> tuple[dict[int, Sources], float]:
    """The sources of each plane that was measured, and the diameter of their cells."""
    inferred = survey.movie.series.provenance.inferred_planes
    planes = [
        plane
        for plane in range(len(survey.mean))
        if plane not in inferred and len(survey.binned.times(plane)) >= _LEAST_BINS
    ]
    diameter_px = diameter_px or _diameter_px(survey, planes, progress.part(0, 0.1))
    diameter_px = max(diameter_px, _LEAST_DIAMETER_PX)
    searching = progress.part(0.1, 1)
    found = {
        plane: _in_plane(survey, plane, diameter_px, still, searching.nth(number, len(planes)))
        for number, plane in enumerate(planes)
    }
    return found, diameter_px


def _in_plane(
    survey: Survey, plane: int, diameter_px: float, still: bool, progress: Progress
) -> Sources:
    field = survey.movie.steady_window(plane)
    height, width = (span.stop - span.start for span in field)
    zoom = zoom_for(min(diameter_px, height, width))
    shape = (height // zoom, width // zoom)
    diameter_px /= zoom
    fitting_px = math.sqrt(_TILE_VALUES / len(survey.binned.times(plane)))
    side_px = round(min(_TILE_DIAMETERS * diameter_px, fitting_px))
    overlap_px = min(math.ceil(_OVERLAP_DIAMETERS * diameter_px), side_px // 4)
    parts = tiles(shape, side_px, overlap_px, multiple=1)
    pieces = []
    for number, tile in enumerate(parts):
        of_tile = progress.nth(number, len(parts))
        movie = _shrunken(
            survey, plane, _within(field, tile.read, zoom), zoom, of_tile.part(0, 0.1)
        )
        pieces.append((tile, find_sources(movie, diameter_px, of_tile.part(0.1, 1), still)))
    return (
        stitched(pieces, shape)
        .enlarged(zoom, (height, width))
        .placed_in(field, survey.binned.shape)
    )


def _shrunken(survey: Survey, plane: int, window: Window, zoom: int, progress: Progress) -> Image:
    """A window of the movie (y, x, bin), shrunken. It is read in strips, to save memory."""
    rows, columns = window
    strips = []
    for part in np.array_split(np.arange(rows.start, rows.stop, zoom), zoom**2):
        progress.heartbeat()
        if not len(part):
            continue
        strip = survey.binned.tile(plane, slice(part[0], part[-1] + zoom), columns)
        if zoom == 1:
            return strip
        strips.append(_pooled(strip, zoom))
    return np.concatenate(strips)


def _diameter_px(survey: Survey, planes: Sequence[int], progress: Progress) -> float:
    """From the windows that show the most structure."""
    windows = []
    for plane in planes:
        progress.heartbeat()
        structure = band_pass(survey.mean[plane], USUAL_DIAMETER_PX / 4)
        field = survey.movie.steady_window(plane)
        for tile in tiles(structure[field].shape, _SIZING_SIDE_PX, overlap=0, multiple=1):
            window = _within(field, tile.read)
            windows.append((float(structure[window].std()), plane, window))
    windows.sort(key=lambda window: -window[0])

    sizes: list[Size] = []
    for number, (_, plane, window) in enumerate(windows[:_MOST_SIZING_WINDOWS]):
        progress(number / _MOST_SIZING_WINDOWS)
        movie = survey.binned.tile(plane, *window, most_bins=_SIZING_BINS)
        sizes += cell_sizes(movie)
        if len(sizes) >= _ENOUGH_CELLS_TO_MEASURE:
            break
    return typical_diameter_px(sizes)


def _within(field: Window, window: Window, zoom: int = 1) -> Window:
    """Where a window of the shrunken field lies in the image."""
    rows, columns = (
        slice(outer.start + zoom * inner.start, outer.start + zoom * inner.stop)
        for outer, inner in zip(field, window, strict=True)
    )
    return rows, columns


def _pooled(movie: Image, zoom: int) -> Image:
    """A new movie (y, x, bin), each pixel of which is the mean of so many each way."""
    height, width = movie.shape[0] // zoom, movie.shape[1] // zoom
    whole = movie[: zoom * height, : zoom * width]
    return whole.reshape(height, zoom, width, zoom, -1).mean(axis=(1, 3))
