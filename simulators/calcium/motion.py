"""How the tissue moves: it drifts, breathes and twitches, both as a whole and in parts."""

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import signal

from reconstruction.filters import Image
from simulators.calcium.fields import grid_shape, scaled, smooth_noise
from simulators.calcium.scene import Scene

_DRIFT_S = 20.0
_SWAY_S = 0.25
_BREATHS_HZ = (1.2, 2.5)
_TWITCH_S = 0.15
_TWITCH_SIZE = 2.5  # beside a drift of 0.6, a breath of 0.7 and a sway of 0.5
_PATTERNS = 3
_GRID_DIAMETERS = 2.0
_PATTERN_STEPS = 3.0  # the blur of a pattern of deformation, in steps of that grid


class Motion:
    """What lies at p with the tissue at rest is seen at about p + shift + deformation(p)."""

    def __init__(self, rng: np.random.Generator, scene: Scene) -> None:
        self._shape = scene.shape
        self._moves = bool(scene.motion_px or scene.deformation_px)
        courses = _courses(rng, scene, 2 + _PATTERNS)
        # Each of the two axes has half of the mean square.
        self.shifts_px = scaled(courses[:, :2], scene.motion_px / 2)  # (time, 2)

        grid = grid_shape(scene.shape, _GRID_DIAMETERS * scene.diameter_px)
        patterns = np.array([smooth_noise(rng, grid, _PATTERN_STEPS) for _ in range(2 * _PATTERNS)])
        patterns -= patterns.mean(axis=(1, 2), keepdims=True)
        self._patterns = scaled(patterns, 1).transpose(1, 2, 0).reshape(*grid, 2, _PATTERNS)
        self._weights = scaled(courses[:, 2:], scene.deformation_px / 2 / np.sqrt(_PATTERNS))
        self._places_px = np.indices(scene.shape, np.float32)

    def deformation_px(self, time: int) -> Image:
        """As (y, x, 2), with the displacement along y first."""
        return self._enlarged(self._patterns @ self._weights[time])

    def apply(self, image: Image, time: int, *, quick: bool = False) -> Image:
        """Move an image of the tissue at rest. What comes into view mirrors what lies inside."""
        if not self._moves:
            return image
        coarse_px = self._patterns @ self._weights[time] + self.shifts_px[time]
        y, x = (self._places_px[axis] - self._enlarged(coarse_px[..., axis]) for axis in (0, 1))
        # Linear interpolation blurs in step with the motion, which shows in small cells.
        interpolation = cv2.INTER_LINEAR if quick else cv2.INTER_CUBIC
        moved = cv2.remap(image, x, y, interpolation, borderMode=cv2.BORDER_REFLECT)
        return np.asarray(moved)

    def _enlarged(self, coarse: Image) -> Image:
        return np.asarray(cv2.resize(coarse, self._shape[::-1], interpolation=cv2.INTER_LINEAR))


def _courses(rng: np.random.Generator, scene: Scene, count: int) -> NDArray[np.float64]:
    """As (time, count), about a mean of 0. All share the breaths and the moments of twitching."""
    periods, rate_hz = scene.tick_count, scene.rate_hz
    breaths_hz = rng.uniform(*_BREATHS_HZ) * (1 + 0.1 * smooth_noise(rng, (periods,), 2 * rate_hz))
    phase = 2 * np.pi * np.cumsum(breaths_hz) / rate_hz
    twitches = rng.random(periods) < scene.twitches_hz / rate_hz
    relaxing = [1, -np.exp(-1 / (_TWITCH_S * rate_hz))]
    courses = np.zeros((scene.frames, count))
    for course in courses.T:
        drift = 0.6 * smooth_noise(rng, (periods,), _DRIFT_S * rate_hz)
        sway = 0.5 * smooth_noise(rng, (periods,), _SWAY_S * rate_hz)
        breath = 0.7 * np.sin(phase + rng.uniform(0, 2 * np.pi))
        jerks = signal.lfilter([1], relaxing, twitches * rng.normal(0, _TWITCH_SIZE, periods))
        course[:] = (drift + sway + breath + jerks)[scene.ticks]
    return courses - courses.mean(axis=0)
