"""The slices that the destriper's network learns from, with and without shadows."""

from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from reconstruction.filters import Image, resized
from reconstruction.lightsheet.shadows.levels import levels_of
from reconstruction.lightsheet.shadows.network import GRID_PX
from simulators.shadows import fused_depth, random_depth
from simulators.slices import (
    peaking_at_one,
    random_pattern,
    view_of,
    with_anatomy,
    with_dim_borders,
)
from simulators.textures import Random, log_uniform

_MEASURED_SHARE = 0.4
_CLEAN_SHARE = 0.28
_ROW_NOISE_SHARE = 0.2
_MOST_PATTERNS = 2500
_NOISE_PX = 1024


class Example(NamedTuple):
    """One slice. Counts are shares of its brightest part."""

    image: Image
    mean: Image  # as it would be with no noise, as far as that is known
    truth: Image  # the mean with no shadows
    depth: Image  # of the shadows
    known: Image
    dark: float
    offset: float
    hints: tuple[bool, ...]


class Examples:
    """Makes a new slice at each call."""

    def __init__(self, rng: Random, measured: Sequence[Sequence[NDArray[Any]]]) -> None:
        self._rng = rng
        self._measured = [[_slices_of(part) for part in parts] for parts in measured]
        self._patterns: deque[Image] = deque(maxlen=_MOST_PATTERNS)
        self._noise = rng.standard_normal((_NOISE_PX, _NOISE_PX), np.float32)
        for _ in range(100):
            self.renew()

    def renew(self) -> None:
        self._patterns.extend(random_pattern(self._rng))

    def __call__(self, shape: tuple[int, int]) -> Example:
        rng = self._rng
        is_measured = bool(self._measured) and rng.random() < _MEASURED_SHARE
        light = self._measured_view(shape) if is_measured else self._simulated_view(shape)
        # Slices are padded to fit the network's grid.
        padding_px = rng.integers(0, np.minimum(GRID_PX, np.divide(shape, 2)).astype(int))
        rows, columns = (shape - padding_px * (rng.random() < 0.5)).tolist()
        known = self._known(shape, rows, columns)
        if rng.random() < 0.15:
            light = with_dim_borders(rng, light, (rows, columns))
        hints = tuple(rng.random(4) < (0.55, 0.13, 0.08, 0.1))
        one_sided, bright, wavy, offset_is_known = hints
        depth: Image = np.zeros(shape, np.float32)
        along = slice(None, None, -1 if not one_sided and rng.random() < 0.5 else 1)
        if rng.random() > _CLEAN_SHARE:
            if not one_sided and rng.random() < 0.25:
                depth = fused_depth(rng, light, bright=bright, wavy=wavy)
            else:
                both_sides = not one_sided and rng.random() < 0.2
                depth = random_depth(
                    rng, light[:, along], both_sides=both_sides, bright=bright, wavy=wavy
                )[:, along]
        offset = log_uniform(rng, 0.01, 6) * (rng.random() < 0.7 and not offset_is_known)
        stated = offset if offset_is_known else None
        recorded = self._recorded(light, np.exp(-depth), is_measured, offset, offset_is_known)
        floor, dark, top = levels_of(recorded[0], known, stated)
        image, mean, truth = (each - floor for each in recorded)
        top = max(top, 0.02 * float(truth.max()))  # rounding can leave an image blank
        image = (np.where(known, image, dark) / top).astype(np.float32)
        offset = np.clip(offset - floor, 0, dark)
        return Example(
            image, mean / top, truth / top, depth, known, dark / top, offset / top, hints
        )

    def _simulated_view(self, shape: tuple[int, int]) -> Image:
        rng = self._rng
        if rng.random() < 0.08:  # a solution of dye
            return np.ones(shape, np.float32)
        pattern = self._patterns[rng.integers(len(self._patterns))]
        return with_anatomy(rng, view_of(rng, pattern, shape, log_uniform(rng, 0.45, 2)))

    def _measured_view(self, shape: tuple[int, int]) -> Image:
        rng = self._rng
        parts = self._measured[rng.integers(len(self._measured))]
        slices = parts[rng.integers(len(parts))]
        image = slices[rng.integers(len(slices))]
        zoom = log_uniform(rng, 0.35, 2) if rng.random() < 0.5 else 1
        view = view_of(rng, image, shape, zoom).clip(0)
        return with_anatomy(rng, view) if rng.random() < 0.2 else view

    def _recorded(
        self, light: Image, passed: Image, noisy: bool, offset: float, offset_is_known: bool
    ) -> tuple[Image, Image, Image]:
        """The image, its mean, and the mean with no shadows. The light may be `noisy` already."""
        rng = self._rng
        light = light + log_uniform(rng, 0.002, 1.5) * (rng.random() < (0.4 if noisy else 0.75))
        photons = log_uniform(rng, 8, 20000)
        adds_noise = not noisy or rng.random() < 0.4
        noise = self._some_noise(light.shape) * adds_noise
        read_variance = rng.uniform(1, 9) / photons
        mean = light * passed
        if rng.random() < 0.7:
            image = mean + noise * np.sqrt((mean + read_variance) / photons)
        else:  # shadows in a slice that was blurred or denoised scale its grain too
            image = mean + passed * noise * np.sqrt((light + read_variance) / photons)
        if adds_noise and rng.random() < _ROW_NOISE_SHARE:
            grain = np.sqrt((mean.mean() + read_variance) / photons)
            lines = self._camera_lines(light.shape, grain)
            image, mean, light = image + lines, mean + lines, light + lines
        if not offset_is_known:
            image = (image + offset).clip(0)
        if rng.random() < 0.2:
            step = 1 / log_uniform(rng, 5, 250)
            image = step * np.rint(image / step)
        if rng.random() < 0.05:  # the black level was set too high
            image = image.clip(np.quantile(image[::4, ::4], rng.uniform(0.05, 0.6)))
        return image, mean + offset, light + offset

    def _camera_lines(self, shape: tuple[int, ...], grain: float) -> Image:
        """A sensor gives each row and column an offset of its own, well below a pixel's noise."""
        rng = self._rng
        height, width = shape
        rows = rng.uniform(0.05, 0.35) * rng.standard_normal((height, 1), np.float32)
        columns = rng.uniform(-0.3, 0.3) * rng.standard_normal(width, np.float32)
        return np.float32(grain) * (rows + columns * (rng.random() < 0.4))

    def _some_noise(self, shape: tuple[int, ...]) -> Image:
        rng = self._rng
        top, left = rng.integers(0, np.subtract(_NOISE_PX, shape))
        noise = self._noise[top : top + shape[0], left : left + shape[1]]
        if rng.random() < 0.2:
            noise = 1.5 * np.asarray(cv2.GaussianBlur(noise, (3, 3), rng.uniform(0.4, 0.9)))
        return noise

    def _known(self, shape: tuple[int, int], rows: int, columns: int) -> Image:
        """A slice of so many rows and columns, which may be sheared or partly masked."""
        rng = self._rng
        height, width = shape
        known = np.zeros(shape, np.float32)
        known[:rows, :columns] = 1
        if rng.random() < 0.1:
            rise_px = rng.uniform(-0.3, 0.3) * height
            first_row = np.linspace(0, rise_px, width) - min(rise_px, 0)
            below_first = np.arange(height)[:, None] - first_row
            known *= (below_first >= 0) & (below_first < height - abs(rise_px))
        if rng.random() < 0.07:
            known *= resized(rng.standard_normal((5, 5)), shape) < 0.9
        if rng.random() < 0.05:
            top, left = rng.integers(0, [rows // 2, columns])
            known[top : top + rng.integers(rows // 2), left : left + rng.integers(columns)] = 0
        return known


def _slices_of(measured: NDArray[Any]) -> list[Image]:
    """A slice, or some of a stack's, without the camera's offset."""
    values = measured.astype(np.float32)
    values -= np.quantile(values[..., ::4, ::4], 0.001)
    if values.ndim == 2:
        return [peaking_at_one(values)]
    spreads = values.std(axis=(1, 2))
    lively = values[spreads > 0.3 * spreads.max()]
    return [peaking_at_one(image) for image in lively[:: len(lively) // 16 + 1]]
