"""A result's first frame as a picture for people."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from acquisition.files.opening import open_series
from reconstruction.transim.volumes import depth_coloured_projection

_LEAST_WIDTH_PX = 600
_MOST_PLANES = 32


def full_levels(values: NDArray[Any], black_quantile: float = 0.001) -> tuple[float, float]:
    """Black and white points from a sample of the values."""
    sample = values.reshape(-1)[:: values.size // 50_000 | 1]
    sample = sample[np.isfinite(sample)]
    black, white = np.quantile(sample, [black_quantile, 0.999]) if len(sample) else (0, 0)
    return float(black), float(white if white > black else black + 1)


def display_levels(counts: NDArray[Any], black_quantile: float) -> tuple[float, float]:
    """A dark frame should look dark, not have its noise stretched over the whole range."""
    black, white = full_levels(counts, black_quantile)
    return black, max(white, black + 5, black * 2)


def lifetime_range_ns(lifetimes_ns: NDArray[Any]) -> tuple[float, float]:
    """For a colour bar, in steps of 0.5 ns so that it holds still from frame to frame."""
    known = lifetimes_ns[np.isfinite(lifetimes_ns)]
    low, high = np.quantile(known, [0.02, 0.98]) if len(known) else (1, 4)
    return max(np.floor(2 * low - 0.2) / 2, 0), np.ceil(2 * high + 0.2) / 2


def lifetime_coloured(
    intensity: NDArray[Any], lifetimes_ns: NDArray[Any], span_ns: tuple[float, float]
) -> NDArray[np.uint8]:
    """RGB (y, x, 3), with the lifetime as hue and the light as brightness."""
    place = np.interp(np.nan_to_num(lifetimes_ns), span_ns, (0, 255)).astype(np.uint8)
    light = (intensity / max(np.quantile(intensity, 0.995), 1e-12)).clip(0, 1) ** 0.7
    return (cv2.applyColorMap(place, cv2.COLORMAP_TURBO)[..., ::-1] * light[..., None]).astype("u1")


def _picture_of(result: Path) -> NDArray[np.uint8]:
    """RGB (y, x, 3): a single plane in false colour, or a stack coloured by depth."""
    with open_series(result) as series:
        depths = range(0, series.shape[1], series.shape[1] // _MOST_PLANES + 1)
        stack = np.stack([series.read(0, z).sum(axis=0, dtype=np.float32) for z in depths])
    stack *= 65535 / max(stack.max(), 1)
    if len(stack) > 1:
        # Aligned volumes are zero where a plane saw nothing.
        levels = display_levels(stack[stack > 0], 0.3) if stack.any() else (0, 1)
        return depth_coloured_projection(stack.astype(np.uint16), levels)
    grey = cv2.convertScaleAbs(stack[0], alpha=255 / display_levels(stack, 0)[1])
    return np.ascontiguousarray(cv2.applyColorMap(grey, cv2.COLORMAP_MAGMA)[..., ::-1], np.uint8)


def save_picture(result: Path, png: Path) -> None:
    picture = _picture_of(result)
    zoom = -(-_LEAST_WIDTH_PX // picture.shape[1])
    enlarged = picture.repeat(zoom, axis=0).repeat(zoom, axis=1)
    png.write_bytes(cv2.imencode(".png", enlarged[..., ::-1])[1].tobytes())
