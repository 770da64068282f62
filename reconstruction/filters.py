"""Small image filters that several methods use."""

import math
from collections.abc import Iterable
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.float32]

_SIGMAS_PER_MEDIAN_DEVIATION = 1.4826  # for Gaussian noise
_MOST_BITS_EXACT_IN_FLOAT32 = 16
_LANCZOS_LOBES = 4


def blur(image: NDArray[Any], sigma_px: float) -> Image:
    """Convolve an image (y, x) with a Gaussian of that standard deviation."""
    values = np.asarray(image, np.float32)
    blurred = cv2.GaussianBlur(values, ksize=(0, 0), sigmaX=sigma_px)
    return np.asarray(blurred)


def band_pass(image: NDArray[Any], sigma_px: float, background_px: float | None = None) -> Image:
    """A difference of Gaussians. The wider is twice the other, unless `background_px` says.

    It then responds most to a spot 1.4 times as wide as `sigma_px`.
    """
    return blur(image, sigma_px) - blur(image, background_px or 2 * sigma_px)


def resized(image: NDArray[Any], shape: tuple[int, ...]) -> Image:
    """Resample an image to `shape` (y, x): by area when shrinking, linearly when enlarging."""
    height, width = shape
    interpolation = cv2.INTER_LINEAR
    if height * width < image.size:
        interpolation = cv2.INTER_AREA
    values = np.asarray(image, np.float32)
    result = cv2.resize(values, (width, height), interpolation=interpolation)
    return np.asarray(result)


def shrunken(image: NDArray[Any], zoom: int) -> NDArray[Any]:
    """The means of squares of so many pixels each way. What fills no square is dropped."""
    if zoom == 1:
        return image
    height, width = (side // zoom for side in image.shape)
    return resized(image[: zoom * height, : zoom * width], (height, width))


def reach_px(shift_px: float) -> int:
    """How far from a pixel its light is fetched, when an image is moved by so much."""
    return math.ceil(abs(shift_px)) + _LANCZOS_LOBES - 1


def _shifting_kernel(shift_px: float) -> NDArray[np.float32]:
    """A Lanczos kernel that moves an image back by so much. Linear interpolation would blur it."""
    reach = reach_px(shift_px)
    distance = np.arange(-reach, reach + 1) - shift_px
    kernel = np.sinc(distance) * np.sinc(distance / _LANCZOS_LOBES)
    kernel[abs(distance) >= _LANCZOS_LOBES] = 0
    return (kernel / kernel.sum()).astype(np.float32)


def moved_back(image: Image, shift_px: Iterable[float]) -> Image:
    """What lay so far (y, x) from each pixel comes to lie on it. The edges are mirrored."""
    down, across = map(_shifting_kernel, shift_px)
    moved = cv2.sepFilter2D(image, cv2.CV_32F, across, down, borderType=cv2.BORDER_REFLECT)
    return np.asarray(moved, np.float32)


def robust_sigma(values: NDArray[Any]) -> float:
    """The standard deviation of the values' noise, which a few large values do not sway."""
    deviations = abs(values - np.median(values))
    return _SIGMAS_PER_MEDIAN_DEVIATION * float(np.median(deviations))


def as_type(values: NDArray[np.floating], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Convert values to `dtype`, rounding and clipping them if it is an integer type."""
    if dtype.kind == "f":
        return values.astype(dtype, copy=False)
    limits = np.iinfo(dtype)
    if limits.bits > _MOST_BITS_EXACT_IN_FLOAT32:
        values = values.astype(float)
    return np.rint(values).clip(limits.min, limits.max).astype(dtype)
