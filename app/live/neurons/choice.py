"""Which cells a run reads out: those of a result of `traces`, and spots that a user chose."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from acquisition.errors import SettingsError
from acquisition.files.neurons.reading import NeuronResult
from acquisition.files.neurons.table import Neurons, Origin
from acquisition.settings import LiveSpot
from reconstruction.filters import Image
from reconstruction.neurons.live.reading import disc
from reconstruction.neurons.sources.plane import peaking_at_one

Shape = tuple[int, int, int]  # (plane, y, x)


class Field(NamedTuple):
    """A mean image, and the cells on it."""

    mean: Image  # (plane, y, x)
    neurons: Neurons
    offsets: NDArray[np.float64]  # of each plane


def field_in(path: Path, shape: Shape) -> Field:
    result = NeuronResult(path)
    if result.neurons.shape != shape:
        raise SettingsError(
            f"live_cells: {path} is of a field (plane, y, x) of {result.neurons.shape}, "
            f"and these settings give {shape}"
        )
    summed = result.series.provenance.summed_frames
    offsets = np.array([result.offset_of(plane) for plane in range(shape[0])]) / summed
    return Field(result.mean_image, result.neurons, offsets)


def check_spots(spots: Sequence[LiveSpot], shape: Shape) -> None:
    for number, spot in enumerate(spots, start=1):
        if not np.less_equal((spot.plane, spot.y_px, spot.x_px), np.subtract(shape, 1)).all():
            raise SettingsError(
                f"live_spots.{number} lies outside the field (plane, y, x) of {shape}"
            )


def with_spots(neurons: Neurons | None, spots: Sequence[LiveSpot], shape: Shape) -> Neurons | None:
    """The spots are numbered on from the neurons. None if there is no cell to read."""
    if spots:
        discs = [disc(shape[1:], (spot.y_px, spot.x_px), spot.diameter_px) for spot in spots]
        footprints = peaking_at_one(sparse.vstack(discs, "csr"))
        planes = [spot.plane for spot in spots]
        drawn = Neurons.of(shape, planes, footprints, snr=0, origin=Origin.DRAWN)
        neurons = drawn if neurons is None else neurons.followed_by(drawn)
    return neurons if neurons and neurons.accepted.any() else None
