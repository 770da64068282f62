"""Which way the light and its stripes run."""

from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np
import scipy  # scipy.signal is slow to import, and is loaded only if angles are sought
from numpy.typing import NDArray
from scipy import fft, ndimage

from reconstruction.filters import Image, robust_sigma
from reconstruction.progress import OnProgress

Curve = NDArray[np.float64]  # a value for each angle
_EVIDENT_SIGMAS = 6.0  # how far the power at an angle must stand out for stripes to be evident
_ANGLES_DEG = np.arange(-300, 301) / 10
_SAME_ANGLE_STEPS = 20  # peaks within 2° of each other are one
_TREND_STEPS = 201  # the specimen's own power is the median over 20°
_MOST_ANGLES = 3
_LARGEST_SIDE_PX = 1024  # of the middle part of a slice, in which angles are sought
_LOWEST_FREQUENCY = 3  # in waves across the slice; below it are the specimen and the taper
_PIXELS_AT_ONCE = 100_000


def lit_from_left(image: NDArray[Any], side: str) -> NDArray[Any]:
    """A view of the image (..., y, x), turned but not mirrored, so that angles stay clockwise."""
    return np.rot90(image, _quarter_turns(side), axes=(-2, -1))


def turned_back(image: NDArray[Any], side: str) -> NDArray[Any]:
    """Undo `lit_from_left`."""
    return np.rot90(image, -_quarter_turns(side), axes=(-2, -1))


def logarithm(image: NDArray[Any]) -> Image:
    """ln(light + 1 % of its mean), in which a shadow is an offset and darkness stays finite."""
    light = np.asarray(image, np.float32).clip(0)
    floor = np.float32(0.01 * light.mean() + 1e-30)
    return np.log(light + floor)


def stripe_angles(curves: Sequence[Curve]) -> list[float]:
    """The angles of the stripes in slices, from the `power_by_angle` of each.

    They are in degrees clockwise from the rows, the clearest first. None may stand out.
    """
    sigmas = in_sigmas(curves)
    peaks, _ = scipy.signal.find_peaks(
        sigmas,
        height=max(_EVIDENT_SIGMAS, sigmas.max() / 4),
        distance=_SAME_ANGLE_STEPS,
        prominence=_EVIDENT_SIGMAS,
    )
    clearest = sorted(peaks, key=lambda peak: -sigmas[peak])[:_MOST_ANGLES]
    return [_angle_deg(sigmas, peak) for peak in clearest]


def in_sigmas(curves: Sequence[Curve]) -> Curve:
    """How far the slices' mean power at each angle stands out from the specimen's own."""
    curve = np.mean(curves, axis=0)
    excess = curve - ndimage.median_filter(curve, _TREND_STEPS, mode="mirror")
    return excess / (robust_sigma(excess) + 1e-9)


def middle_of(images: NDArray[Any]) -> NDArray[Any]:
    """The part of images (..., y, x) that is enough to tell which way their stripes run."""
    height, width = images.shape[-2:]
    return images[..., _middle(height), _middle(width)]


def sheared(image: Image, angle_deg: float, back_to_rows: int | None = None) -> Image:
    """The image (y, x) with its columns slid so that stripes at that angle lie along the rows.

    That adds rows. Given `back_to_rows`, the number that it had before, they are slid back again.
    """
    if not angle_deg:
        return image
    height, width = image.shape
    slope = np.tan(np.radians(angle_deg))
    added_rows = int(np.ceil(abs(slope) * width))
    first_row = added_rows if slope > 0 else 0
    matrix = np.array([[1, 0, 0], [-slope, 1, first_row]], float)
    if back_to_rows:
        size = (width, back_to_rows)
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    else:
        size = (width, height + added_rows)
        flags = cv2.INTER_CUBIC
    slid = cv2.warpAffine(image, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(slid)


def filter_rows(
    row_filter: Callable[[Image], Image], image: Image, on_progress: OnProgress
) -> Image:
    """Apply a slow filter that works along each row, to a few rows at a time."""
    filtered = np.empty_like(image)
    height, width = image.shape
    step = max(_PIXELS_AT_ONCE // width, 1)
    for top in range(0, height, step):
        on_progress(top / height)
        rows = slice(top, top + step)
        filtered[rows] = row_filter(image[rows])
    return filtered


def _quarter_turns(side: str) -> int:
    first_side = side.split("-")[0]
    return ("left", "top", "right", "bottom").index(first_side)


def _angle_deg(sigmas: NDArray[np.float64], peak: int) -> float:
    """A peak's angle, or 0 if that is close by and nearly as clear: it needs no shearing."""
    straight = len(sigmas) // 2
    is_close = abs(peak - straight) < _SAME_ANGLE_STEPS
    if is_close and sigmas[straight] > 0.7 * sigmas[peak]:
        return 0.0
    return float(_ANGLES_DEG[peak])


def power_by_angle(image: NDArray[Any]) -> Curve:
    """For each of _ANGLES_DEG, the mean log power on one line through the spectrum's origin.

    The slice is lit from the left. Stripes put all their power on the line at right angles to them.
    """
    edges = _edges_across_rows(image)
    height = len(edges)
    width = 2 * edges.shape[1]  # padded, for finer angles
    spectrum = fft.rfft2(edges, s=(width, height), axes=(1, 0))
    power = abs(fft.fftshift(spectrum, axes=1)) ** 2

    stop = max(len(power), _LOWEST_FREQUENCY + 1)
    rows = np.arange(_LOWEST_FREQUENCY, stop)[:, None]
    slopes = np.tan(np.radians(_ANGLES_DEG))
    columns = width // 2 - slopes * rows / height * width
    places = np.broadcast_arrays(rows, columns)
    lines = ndimage.map_coordinates(power, places, order=1)  # (frequency, angle)

    usual = ndimage.uniform_filter1d(np.median(lines, axis=1), size=3)
    whitened = np.log1p(lines / (usual[:, None] + 1e-20))
    weights = rows.ravel() ** -0.5
    return np.average(whitened, axis=0, weights=weights)


def _edges_across_rows(image: NDArray[Any]) -> Image:
    """The steps in the logarithm from row to row, in the image's middle, tapered for an FFT."""
    middle = middle_of(image)
    edges = np.diff(logarithm(middle - min(middle.min(), 0)), axis=0)
    limit = 3 * robust_sigma(edges)  # so that the specimen's outline counts for little
    edges = edges.clip(-limit, limit)
    tapers = [scipy.signal.windows.tukey(side, alpha=0.5) for side in edges.shape]
    taper = np.outer(*tapers).astype(np.float32)
    return (edges - edges.mean()) * taper


def _middle(side: int) -> slice:
    first = (side - _LARGEST_SIDE_PX) // 2
    return slice(max(first, 0), first + _LARGEST_SIDE_PX)
