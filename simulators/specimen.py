"""Seeded samples for both microscopes. Positions are (z, y, x) in micrometres."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from simulators import dyes

Floats = NDArray[np.float64]

_ACTIVITY_LOOP_S = 60.0
_CALCIUM_RISE_S = 0.05
_CALCIUM_DECAY_S = 0.6


@dataclass(frozen=True)
class Emitters:
    """Points far smaller than any PSF."""

    position_um: Floats
    brightness: Floats
    dye: NDArray[np.intp]

    @classmethod
    def alike(cls, position_um: Floats, brightness: float, dye: int) -> "Emitters":
        return cls(
            position_um, np.full(len(position_um), brightness), np.full(len(position_um), dye)
        )

    def only(self, chosen: NDArray[np.bool_]) -> "Emitters":
        return Emitters(self.position_um[chosen], self.brightness[chosen], self.dye[chosen])


@dataclass(frozen=True)
class Cells:
    """Gaussian bodies whose brightness jumps at each of their spikes."""

    position_um: Floats
    sigma_um: Floats
    resting: Floats
    spikes_s: Floats  # (cell, spike), within a loop that repeats
    spike_gain: Floats  # ΔF/F of one spike

    @classmethod
    def beads(cls, position_um: Floats, sigma_um: float) -> "Cells":
        ones = np.ones(len(position_um))
        return cls(position_um, sigma_um * ones, 10 * ones, np.zeros((len(ones), 0)), 0 * ones)

    def brightness(self, time_s: float, chosen: NDArray[np.intp]) -> Floats:
        age_s = (time_s - self.spikes_s[chosen]) % _ACTIVITY_LOOP_S
        calcium = np.exp(-age_s / _CALCIUM_DECAY_S) - np.exp(-age_s / _CALCIUM_RISE_S)
        return self.resting[chosen] * (1 + self.spike_gain[chosen] * calcium.sum(axis=1))


class Specimen(Protocol):
    @property
    def emitters(self) -> Emitters:
        """The fine structure, which the point scanner resolves."""

    @property
    def cells(self) -> Cells:
        """The coarse structure, which the cameras see."""


@dataclass(frozen=True)
class Tissue:
    """Filaments and vesicles around the focal plane, and neurons that flash in groups."""

    seed: int

    @cached_property
    def emitters(self) -> Emitters:
        rng = np.random.default_rng([self.seed, 0])
        filaments, points, step_um, half_field_um = 900, 700, 0.02, 32
        curvature = np.cumsum(rng.normal(0, 2e-4, (filaments, points)), axis=1)
        heading = rng.uniform(0, 2 * np.pi, (filaments, 1)) + np.cumsum(curvature / 2, axis=1)
        path = step_um * np.cumsum([np.sin(heading), np.cos(heading)], axis=-1)
        y, x = path + rng.uniform(-half_field_um, half_field_um, (2, filaments, 1))
        in_focus = rng.random((filaments, 1)) < 0.4
        away_um = rng.choice([-1, 1], (filaments, 1)) * rng.uniform(0.55, 1.1, (filaments, 1))
        z = np.where(in_focus, 0, away_um) + rng.normal(0, 0.08, (filaments, 1))
        z = z + rng.normal(0, 0.1, (filaments, 1)) * np.linspace(-1, 1, points)
        brightness = rng.uniform(0.6, 1.4, (filaments, 1)) * np.where(in_focus, 1, 5)
        position = np.stack([z, y, x], axis=-1).reshape(-1, 3)
        kinds = rng.choice([dyes.FILAMENT, dyes.SLOW_FILAMENT], (filaments, 1), p=[0.6, 0.4])
        dye = np.where(in_focus, kinds, dyes.BACKGROUND)
        vesicles = Emitters.alike(_vesicles_um(rng, half_field_um), 0.7, dyes.VESICLE)
        return Emitters(
            np.concatenate([position, vesicles.position_um]),
            np.append(np.repeat(brightness, points), vesicles.brightness),
            np.append(np.repeat(dye, points), vesicles.dye),
        )

    @cached_property
    def cells(self) -> Cells:
        rng = np.random.default_rng([self.seed, 1])
        neurons, haze, groups, spikes = 7000, 400, 10, 12
        count = neurons + haze
        position = rng.uniform([-60, -450, -220], [180, 450, 220], (count, 3))
        group_spikes = rng.uniform(0, _ACTIVITY_LOOP_S, (groups, spikes))
        own_spikes = rng.uniform(0, _ACTIVITY_LOOP_S, (count, spikes))
        in_step = rng.random((count, spikes)) < 0.7
        is_neuron = np.arange(count) < neurons
        return Cells(
            position_um=position,
            sigma_um=np.where(is_neuron, rng.uniform(1.8, 2.8, count), rng.uniform(15, 30, count)),
            resting=np.where(is_neuron, rng.uniform(0.4, 1, count), 0.03),
            spikes_s=np.where(in_step, group_spikes[rng.integers(0, groups, count)], own_spikes),
            spike_gain=np.where(is_neuron, rng.uniform(1, 3.5, count), 0),
        )


@dataclass(frozen=True)
class Beads:
    """Beads at known places, for checking distances and orientation."""

    position_um: tuple[tuple[float, float, float], ...]

    @property
    def emitters(self) -> Emitters:
        return Emitters.alike(np.array(self.position_um), 60.0, dyes.FILAMENT)

    @property
    def cells(self) -> Cells:
        return Cells.beads(np.array(self.position_um), 1.0)


@dataclass(frozen=True)
class ReferenceSheet:
    """A flat layer: gold particles for the point scanner, and beads for the cameras."""

    seed: int
    centre_x_um: float

    @cached_property
    def emitters(self) -> Emitters:
        return Emitters.alike(self._scattered_um(20_000, 32, 32), 15.0, dyes.GOLD)

    @cached_property
    def cells(self) -> Cells:
        return Cells.beads(self._scattered_um(1600, 450, 220), 0.9)

    def _scattered_um(self, count: int, y_um: float, x_um: float) -> Floats:
        places = np.random.default_rng([self.seed, 5]).uniform(-1, 1, (count, 3))
        return places * (0, y_um, x_um) + (0, 0, self.centre_x_um)


@dataclass(frozen=True)
class Grid:
    """Lines 1 µm apart for the point scanner, and dots 10 µm apart for the cameras."""

    centre_x_um: float

    @cached_property
    def emitters(self) -> Emitters:
        across, along = np.mgrid[-32:33, -32:32:0.025].reshape(2, -1)
        y, x = np.append(across, along), np.append(along, across)
        return Emitters.alike(np.stack([0 * y, y, x + self.centre_x_um], 1), 1.0, dyes.FILAMENT)

    @cached_property
    def cells(self) -> Cells:
        y, x = np.mgrid[-450:451:10.0, -220:221:10.0].reshape(2, -1)
        return Cells.beads(np.stack([0 * y, y, x + self.centre_x_um], 1), 0.9)


def _vesicles_um(rng: np.random.Generator, half_field_um: float) -> Floats:
    """Points on the membranes of small spheres."""
    count, points = 1500, 120
    centres = rng.uniform(-1, 1, (count, 1, 3)) * (0.6, half_field_um, half_field_um)
    outwards = rng.normal(size=(count, points, 3))
    outwards /= np.linalg.norm(outwards, axis=-1, keepdims=True)
    return (centres + outwards * rng.uniform(0.15, 0.4, (count, 1, 1))).reshape(-1, 3)
