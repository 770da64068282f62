"""The glow of the axons and dendrites between the cells."""

import cv2
import numpy as np

from reconstruction.filters import Image
from simulators.calcium.activity import indicator
from simulators.calcium.fields import grid_shape, scaled, smooth_noise
from simulators.calcium.scene import Scene

_LOCAL_PATTERNS = 8
_PATTERN_DIAMETERS = 2.5  # the blur of the patterns in which it is active
_EVENTS_HZ = 1.0  # in each pattern
_DISPLACED = 0.35  # by a cell's body; the rest comes from above and below it
_VESSEL_SHADE = 0.5
# The blur of each layer of the texture, in cell diameters, and its contrast.
_TEXTURE = ((0.12, 0.15), (0.5, 0.12), (4.0, 0.2))


class Neuropil:
    """Of one plane: a fine texture, whose brightness changes in broad, overlapping patterns."""

    def __init__(
        self, rng: np.random.Generator, scene: Scene, bodies: Image, population: Image
    ) -> None:
        """`population` is the cells' mean ΔF/F, which the whole of it follows in part."""
        diameter_px = scene.diameter_px
        texture = np.exp(
            sum(
                contrast * smooth_noise(rng, scene.shape, diameters * diameter_px)
                for diameters, contrast in _TEXTURE
            )
        )
        # Blood vessels are dark, and wind along the zeros of a smooth field.
        from_vessel = smooth_noise(rng, scene.shape, 5 * diameter_px)
        texture *= 1 - _VESSEL_SHADE / (1 + (from_vessel / 0.06) ** 4)
        self.rest: Image = (texture / texture.mean() * (1 - _DISPLACED * bodies)).astype("f4")

        grid = grid_shape(scene.shape, diameter_px)
        local = [smooth_noise(rng, grid, _PATTERN_DIAMETERS) for _ in range(_LOCAL_PATTERNS)]
        self._patterns = np.stack([np.ones(grid, np.float32), *local], axis=-1)
        shape = (1 + _LOCAL_PATTERNS, scene.tick_count)
        events = rng.poisson(_EVENTS_HZ / scene.rate_hz, shape) * rng.exponential(1, shape)
        courses = indicator(events, scene, scene.decay_s)[:, scene.ticks]
        courses -= courses.mean(axis=1, keepdims=True)
        everywhere = scaled(courses[0], 1) + scaled(population - population.mean(), 1)
        # Half of the variance is common to the whole field.
        spread = scene.neuropil_dff / np.sqrt(2)
        self._courses = np.vstack(
            [scaled(everywhere, spread), scaled(courses[1:], spread / np.sqrt(_LOCAL_PATTERNS))]
        )

    def light(self, time: int) -> Image:
        """As (y, x). It is about 1 between the cells."""
        coarse = 1 + self._patterns @ self._courses[:, time]
        level = cv2.resize(coarse, self.rest.shape[::-1], interpolation=cv2.INTER_CUBIC)
        return self.rest * level
