"""Small image filters that several methods use."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.float32]


def blur(image: NDArray[Any], sigma_px: float) -> Image:
    return np.asarray(cv2.GaussianBlur(np.asarray(image, np.float32), (0, 0), sigma_px))


def band_pass(image: NDArray[Any], sigma_px: float) -> Image:
    """Strongest for a Gaussian spot 1.4 times as wide."""
    return blur(image, sigma_px) - blur(image, 2 * sigma_px)


def resized(image: NDArray[Any], shape: tuple[int, ...]) -> Image:
    """By area when shrinking, and linearly when enlarging."""
    how = cv2.INTER_AREA if np.prod(shape) < image.size else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(np.asarray(image, np.float32), shape[::-1], interpolation=how))


def robust_sigma(values: NDArray[Any]) -> float:
    """The standard deviation of their noise, which a few large ones do not sway."""
    return 1.4826 * float(np.median(abs(values - np.median(values))))


def as_type(values: NDArray[np.floating], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Rounded and clipped, where the type is an integer."""
    if dtype.kind == "f":
        return values.astype(dtype, copy=False)
    limits = np.iinfo(dtype)
    exact = values.astype(float) if limits.bits > 16 else values
    return np.rint(exact).clip(limits.min, limits.max).astype(dtype)
