"""The neurons of an earlier result, laid on another recording of the same field."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from acquisition.errors import FileError
from acquisition.files.neurons.reading import NeuronResult
from acquisition.files.neurons.table import Neurons, Origin
from acquisition.files.series import Series
from reconstruction.filters import Image
from reconstruction.neurons.matching import displacement_px

_LEAST_INSIDE_SHARE = 0.7  # of a footprint's weight
_PIXELS_ALIKE_WITHIN = 0.02


def check_same_grid(earlier: NeuronResult, series: Series) -> None:
    """Refuse what can be seen without reading the movie."""
    if not earlier.neurons.accepted.any():
        raise FileError(f"--cells: {earlier.path} has no accepted neuron")
    shape = (series.shape.z, *series.shape.image)
    if earlier.neurons.shape != shape:
        raise FileError(
            f"--cells: {earlier.path} is of a field (plane, y, x) of {earlier.neurons.shape}, "
            f"and {series.path} of {shape}"
        )
    before, now = earlier.series.pixel_size_um, series.pixel_size_um
    if before and now and not np.allclose(before, now, rtol=_PIXELS_ALIKE_WITHIN):
        raise FileError(
            f"--cells: {earlier.path} has pixels of {before[1]:.3g} µm, "
            f"and {series.path} of {now[1]:.3g} µm"
        )


def reused(earlier: NeuronResult, series: Series, mean: Image) -> Neurons:
    """Every row, moved onto that mean image. Those that fall outside it are no longer accepted."""
    neurons = earlier.neurons
    moves_px = np.zeros((len(neurons), 2))
    for plane in np.unique(neurons.plane[neurons.accepted]).tolist():
        field_px = displacement_px(earlier.mean_image[plane], mean[plane])
        if field_px is None:
            where = f" in plane {plane}" if len(mean) > 1 else ""
            raise FileError(
                f"--cells: {series.path} does not show the field of {earlier.path}{where}: "
                "their mean images do not match"
            )
        rows = neurons.plane == plane
        y, x = np.nan_to_num(neurons.centre_px[rows]).round().astype(int).T
        moves_px[rows] = field_px[:, y, x].T
    footprints, inside_shares = _moved(neurons, moves_px)
    moved = Neurons.of(neurons.shape, neurons.plane, footprints, snr=0, origin=Origin.REUSED)
    is_inside = inside_shares >= _LEAST_INSIDE_SHARE
    return replace(moved, accepted=neurons.accepted & is_inside, parts=neurons.parts)


def _moved(
    neurons: Neurons, moves_px: NDArray[np.float64]
) -> tuple[sparse.csr_array, NDArray[np.float64]]:
    """The footprints, shifted by linear interpolation, and the share of each that stays inside."""
    _, height, width = neurons.shape
    entries = neurons.footprints.tocoo()
    corners = np.array([(0, 0), (0, 1), (1, 0), (1, 1)])[:, None]
    places = np.column_stack(np.divmod(entries.col, width)) + moves_px[entries.row]
    pixels = np.floor(places).astype(int) + corners  # (corner, entry, [y, x])
    weights = (entries.data * np.prod(1 - abs(pixels - places), axis=-1)).ravel()
    rows, pixels = np.tile(entries.row, len(corners)), pixels.reshape(-1, 2)
    nearest = pixels.clip(0, (height - 1, width - 1))
    is_inside = (nearest == pixels).all(axis=1)
    totals = np.bincount(rows, weights, len(neurons))
    shares = np.bincount(rows, weights * is_inside, len(neurons)) / totals.clip(min=1e-9)
    # A cell that has left keeps a mark on the edge, so that its row still has a place.
    weights *= is_inside | (shares[rows] < _LEAST_INSIDE_SHARE)
    columns = np.ravel_multi_index(tuple(nearest.T), (height, width))
    moved = sparse.csr_array((weights, (rows, columns)), shape=entries.shape)
    peaks = moved.max(axis=1).toarray().ravel()
    moved.data /= np.repeat(peaks, np.diff(moved.indptr))
    return moved, shares
