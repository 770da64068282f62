"""Moving sharp or sparse light by a fraction of a pixel, with no blur and no negative values."""

import cv2
import numpy as np

from reconstruction.filters import Image, moved_back, reach_px
from reconstruction.stitching.layout import Floats

_NEAR_PX = 5  # within which the light is kept. Less would bring back some of the blur
ROOTS_REACH_PX = reach_px(1) + 2 * _NEAR_PX  # how far from a pixel its value is fetched


def moved_by_roots(image: Image, shift_px: Floats) -> Image:
    """The image (y, x), moved by up to a pixel each way.

    A spot's square root is wider than the spot, so Lanczos' kernel moves it faithfully where the
    spot itself would ring. Its square cannot be negative.
    """
    moved = _light_moved(np.maximum(image, 0), shift_px)
    if (image < 0).any():
        moved -= _light_moved(np.maximum(-image, 0), shift_px)
    return moved


def _light_moved(light: Image, shift_px: Floats) -> Image:
    sharp = moved_back(np.sqrt(light), -shift_px) ** 2
    # Linear interpolation blurs, but keeps the light. One Richardson-Lucy step scales each
    # neighbourhood to that, and leaves exactly its total.
    wanted, found = _nearby(_moved_linearly(light, shift_px)), _nearby(sharp)
    gains = np.divide(wanted, found, out=np.zeros_like(found), where=found > 0)
    return np.asarray(sharp * _nearby(gains), np.float32)


def _moved_linearly(image: Image, shift_px: Floats) -> Image:
    down, across = (np.maximum(1 - abs(np.arange(-1, 2) + shift), 0) for shift in shift_px)
    moved = cv2.sepFilter2D(image, cv2.CV_32F, across, down, borderType=cv2.BORDER_REFLECT)
    return np.asarray(moved, np.float32)


def _nearby(image: Image) -> Image:
    side_px = 2 * _NEAR_PX + 1
    means = cv2.GaussianBlur(image, (side_px, side_px), 0, borderType=cv2.BORDER_REFLECT)
    return np.asarray(means, np.float32)
