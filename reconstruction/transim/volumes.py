"""Staggered planes onto one grid, and a picture of the volume coloured by depth."""

import colorsys
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray


def stagger_matrices(planes: int, stagger_px: tuple[float, float]) -> NDArray[np.float64]:
    """Per plane, the 3 x 3 matrix taking its pixel (x, y, 1) to plane 0's. Stagger is (y, x)."""
    matrices = np.tile(np.eye(3), (planes, 1, 1))
    matrices[:, :2, 2] = np.outer(np.arange(planes), stagger_px[::-1])
    return matrices


class PlaneAligner:
    """Resamples planes onto the smallest part of plane 0's grid that holds them all."""

    def __init__(self, matrices: NDArray[np.float64], plane_shape: tuple[int, int]) -> None:
        last_y, last_x = plane_shape[0] - 1, plane_shape[1] - 1
        corners = matrices[:, :2] @ [[0, last_x, 0, last_x], [0, 0, last_y, last_y], [1, 1, 1, 1]]
        first = np.floor(corners.min(axis=(0, 2)) + 1e-6)
        width, height = np.ceil(corners.max(axis=(0, 2)) - 1e-6) - first + 1
        self.shape = (len(matrices), int(height), int(width))
        self._matrices = matrices[:, :2].copy()
        self._matrices[:, :, 2] -= first

    def __call__(self, planes: Sequence[NDArray[np.uint16]]) -> NDArray[np.uint16]:
        """The volume (plane, y, x), zero where a plane saw nothing."""
        volume = np.zeros(self.shape, np.uint16)
        for plane, matrix, target in zip(planes, self._matrices, volume, strict=True):
            size = (self.shape[2], self.shape[1])
            cv2.warpAffine(plane, matrix, size, target, cv2.INTER_LINEAR, cv2.BORDER_TRANSPARENT)
        return volume


def depth_colours(planes: int) -> NDArray[np.float32]:
    """RGB from 0 to 1 for each plane: red nearest the objective, through to violet."""
    hues = np.linspace(0, 0.75, planes)
    return np.array([colorsys.hsv_to_rgb(hue, 0.8, 1) for hue in hues], np.float32)


def depth_coloured_projection(
    volume: NDArray[np.uint16], levels: tuple[float, float]
) -> NDArray[np.uint8]:
    """The maximum along depth (y, x, RGB), with each plane in its own colour."""
    black, white = levels
    channels = np.zeros((3, *volume.shape[1:]), np.uint8)
    for plane, colour in zip(volume, depth_colours(len(volume)), strict=True):
        above_black = np.maximum(plane, np.uint16(black)) - np.uint16(black)
        grey = cv2.convertScaleAbs(above_black, alpha=255 / max(white - black, 1))
        for channel, share in zip(channels, colour, strict=True):
            np.maximum(channel, cv2.convertScaleAbs(grey, alpha=float(share)), out=channel)
    return np.ascontiguousarray(channels.transpose(1, 2, 0))
