"""A calcium movie, made a frame at a time, and the truth behind it."""

import numpy as np
from numpy.typing import NDArray

from reconstruction.filters import Image
from simulators.calcium.activity import fire
from simulators.calcium.anatomy import grow
from simulators.calcium.detectors import Camera
from simulators.calcium.motion import Motion
from simulators.calcium.neuropil import Neuropil
from simulators.calcium.scene import Scene

_BRIGHTNESS_SPREAD = 0.35  # of its logarithm, from cell to cell


class CalciumMovie:
    """The same scene and seed give the same frames, in whatever order they are asked for.

    The truth is in `anatomy` (centres and footprints), `activity` (ΔF/F and spikes), `motion`,
    `times_s`, `scene.markers` and `scene.detector.offset`. Scenes that differ only in their
    motion, light or detector hold the same cells, which fire alike.
    """

    def __init__(self, scene: Scene, seed: int = 0) -> None:
        self.scene = scene
        self._seed = seed
        growing, firing, moving, glowing = np.random.default_rng(seed).spawn(4)
        self.anatomy = grow(growing, scene)
        self.activity = fire(firing, scene)
        self.motion = Motion(moving, scene)
        self.times_s = scene.ticks / scene.rate_hz

        spread = glowing.lognormal(0, _BRIGHTNESS_SPREAD, scene.cells)
        self._brightness = (scene.cell_contrast * spread).astype(np.float32)
        population = self.activity.dff.sum(axis=0)
        self._neuropil = [
            Neuropil(glowing, scene, bodies, population) for bodies in self.anatomy.bodies
        ]
        self._cells_by_pixel = [footprints.T for footprints in self.anatomy.footprints]
        at_rest = np.mean([self.at_rest(plane) for plane in range(scene.planes)])
        left = (1 - scene.bleaching) ** np.linspace(0, 1, scene.frames)  # it bleaches only when lit
        self._exposures = (scene.photons / at_rest * left).astype(np.float32)

    def at_rest(self, plane: int = 0) -> Image:
        """The tissue, still and silent, where the neuropil is about 1."""
        return self._neuropil[plane].rest + self._cell_light(plane, self._brightness)

    def photons(self, time: int, plane: int = 0) -> Image:
        """The light that each pixel expects, with no noise."""
        light = self._neuropil[plane].light(time)
        light += self._cell_light(plane, self._brightness * (1 + self.activity.dff[:, time]))
        light *= self._exposures[time]
        detector = self.scene.detector
        quick = isinstance(detector, Camera) and detector.quick
        return self.motion.apply(light, time, quick=quick).clip(0)

    def frame(self, time: int, plane: int = 0) -> NDArray[np.uint16]:
        """What the detector reads, as (y, x)."""
        rng = np.random.default_rng([self._seed, 1 + time, plane])
        return self.scene.detector.read(rng, self.photons(time, plane))

    def array(self) -> NDArray[np.uint16]:
        """Every frame, as (time, plane, y, x)."""
        scene = self.scene
        frames = np.empty((scene.frames, scene.planes, *scene.shape), np.uint16)
        for time, plane in np.ndindex(scene.frames, scene.planes):
            frames[time, plane] = self.frame(time, plane)
        return frames

    def _cell_light(self, plane: int, brightness: Image) -> Image:
        return (self._cells_by_pixel[plane] @ brightness).reshape(self.scene.shape)
