"""The size of a movie's cells, from searching a sample of it at one size after another."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from reconstruction.filters import Image
from reconstruction.neurons.sources.patches import Patches
from reconstruction.neurons.sources.plane import Sources

USUAL_DIAMETER_PX = 8.0
_RISING_DIAMETERS_PX = (10.0, 20.0, 40.0)
_SMALL_DIAMETER_PX = 5.0
_FRAGMENTS = 1.12  # what is found is this much wider than was sought if it is parts of cells
_LEAST_VISIBILITY = 0.25
_LEAST_CELL_SHARE = 0.3  # of the sources

# Gives the sources and the mean image of each piece of the sample, for a diameter.
Search = Callable[[float], list[tuple[Sources, Image]]]


def cell_diameter_px(search: Search) -> float:
    """With no cell at any size, it is the usual one."""
    diameter_px = None
    for tried_px in _RISING_DIAMETERS_PX:
        measured_px = _measured_px(search(tried_px), tried_px)
        diameter_px = measured_px or diameter_px
        if measured_px and measured_px < _FRAGMENTS * tried_px:
            break
        if not measured_px and tried_px == _RISING_DIAMETERS_PX[0]:
            small_px = _measured_px(search(_SMALL_DIAMETER_PX), _SMALL_DIAMETER_PX)
            if small_px and small_px < _FRAGMENTS * _SMALL_DIAMETER_PX:
                return small_px
    return diameter_px or USUAL_DIAMETER_PX


def _measured_px(pieces: list[tuple[Sources, Image]], tried_px: float) -> float | None:
    """None if what was found at that size is not mostly cells."""
    is_cell = np.concatenate([sources.is_cell for sources, _ in pieces])
    if not is_cell.any() or is_cell.mean() < _LEAST_CELL_SHARE:
        return None
    diameter_px = float(np.median(np.concatenate([sources.diameters_px for sources, _ in pieces])))
    if tried_px > _RISING_DIAMETERS_PX[0]:
        visibilities = [_visibilities(sources, mean, diameter_px) for sources, mean in pieces]
        if np.median(np.concatenate(visibilities)) < _LEAST_VISIBILITY:
            return None
    return diameter_px


def _visibilities(sources: Sources, mean: Image, diameter_px: float) -> NDArray[np.floating]:
    """The correlation of each cell's footprint with the mean image around it.

    A cell shows there even if it is dark at rest, and a wave in the neuropil does not.
    """
    cells = sources.only(sources.is_cell)
    if not cells.footprints.nnz:
        return np.zeros(0)
    patches = Patches(cells.centres_px, mean.shape, 0.8 * diameter_px)
    maps = np.stack([patches.of_footprints(cells.footprints), patches.of_image(mean)])
    maps -= maps.mean(axis=(2, 3), keepdims=True)
    maps /= np.sqrt((maps**2).sum(axis=(2, 3), keepdims=True)).clip(1e-20)
    return maps.prod(axis=0).sum(axis=(1, 2))
