"""Specimens (z, y, x) with empty space in them, and views that fade with the tissue they cross."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, special

Floats = NDArray[np.floating]
Shape = tuple[int, int, int]
_PEAK_COUNTS = 1000
_OFFSET_COUNTS = 100
_READ_NOISE_COUNTS = 2


class Pair(NamedTuple):
    """Two views without noise, and whether the first is the better at each voxel."""

    first: Floats
    second: Floats
    first_is_better: NDArray[np.bool_]

    @property
    def best(self) -> Floats:
        return np.where(self.first_is_better, self.first, self.second)


def blobs(shape: Shape, count: int, radius_px: float, seed: int) -> Floats:
    """Grainy balls of unequal brightness: beads, cells or clumps of cells, by their radius."""
    rng = np.random.default_rng(seed)
    volume = np.zeros(shape, np.float32)
    z, y, x = (axis.astype(np.float32) for axis in np.indices(shape, sparse=True))
    for centre_z, centre_y, centre_x in rng.uniform(0, shape, (count, 3)).tolist():
        squares = (2 * (z - centre_z)) ** 2 + (y - centre_y) ** 2 + (x - centre_x) ** 2
        volume[squares < radius_px**2] = rng.uniform(0.3, 1)
    return _grainy(volume, rng)


def vessels(shape: Shape, count: int, seed: int) -> Floats:
    """Thin tubes that wander through the volume."""
    rng = np.random.default_rng(seed)
    volume = np.zeros(shape, np.float32)
    for _ in range(count):
        headings = rng.uniform(0, 7) + rng.normal(0, 0.08, 150).cumsum()
        steps = np.column_stack([np.full(150, 0.02), np.sin(headings), np.cos(headings)])
        path = (rng.uniform(0, shape) + steps.cumsum(axis=0)) % shape
        volume[tuple(path.astype(int).T)] = rng.uniform(0.3, 1)
    return _grainy(ndimage.maximum_filter(volume, (2, 3, 3)), rng)


def in_a_medium(truth: Floats, cut: Floats | float, loss: float, axis: int = 2) -> Pair:
    """Views from both ends of an axis, through unlabelled tissue.

    Past the `cut`, which broadcasts to the volume, a view blurs and loses that share of its light.
    """
    places: Floats = np.indices(truth.shape, np.float32, sparse=True)[axis]
    clear = special.expit(40 * (cut - places) / truth.shape[axis])
    clear = np.broadcast_to(clear, truth.shape)
    return Pair(_seen(truth, clear, loss), _seen(truth, 1 - clear, loss), clear > 0.5)


def through_itself(truth: Floats, free_path_px: float, loss: float) -> Pair:
    """Views from left and right, where only the labelled objects scatter."""
    scatters = ndimage.gaussian_filter(1.0 * (truth > 0.1 * truth.max()), (0, 2, 2))
    from_left = scatters.cumsum(axis=2) / free_path_px
    from_right = from_left[..., -1:] - from_left
    left = _seen(truth, np.exp(-from_left), loss)
    right = _seen(truth, np.exp(-from_right), loss)
    return Pair(left, right, from_left <= from_right)


def recorded(light: Floats, seed: int) -> NDArray[np.uint16]:
    """A camera's counts, with an offset, shot noise and read noise."""
    rng = np.random.default_rng(seed)
    sigmas = np.sqrt(light.clip(0) + _READ_NOISE_COUNTS**2)
    noise = sigmas * rng.standard_normal(light.shape, np.float32)
    return np.rint(_OFFSET_COUNTS + light + noise).astype(np.uint16)


def _grainy(volume: Floats, rng: np.random.Generator) -> Floats:
    grain = rng.random(volume.shape, np.float32) ** 2
    smooth = ndimage.gaussian_filter(volume * grain, (0, 1.2, 1.2))
    return smooth * (_PEAK_COUNTS / smooth.max())


def _seen(truth: Floats, clear: Floats, loss: float) -> Floats:
    """The truth where the way is `clear`, and elsewhere a dimmer and blurred copy."""
    blurred = ndimage.gaussian_filter(truth, (0, 5, 5))
    return clear * truth + (1 - clear) * (1 - loss) * blurred
