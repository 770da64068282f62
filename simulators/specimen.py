"""One seeded sample for both microscopes. Positions are (z, y, x) in micrometres."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_ACTIVITY_LOOP_S = 60.0
_CALCIUM_RISE_S = 0.05
_CALCIUM_DECAY_S = 0.6


@dataclass(frozen=True)
class Emitters:
    """Points far smaller than any PSF."""

    position_um: Floats
    brightness: Floats


@dataclass(frozen=True)
class Cells:
    """Gaussian bodies whose brightness jumps at each of their spikes."""

    position_um: Floats
    sigma_um: Floats
    resting: Floats
    spikes_s: Floats  # (cell, spike), within a loop that repeats
    spike_gain: Floats  # ΔF/F of one spike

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
    """Filaments in and around the focal plane, and a volume of neurons that flash in groups."""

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
        return Emitters(position, np.repeat(brightness, points))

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
        return Emitters(np.array(self.position_um), np.full(len(self.position_um), 60.0))

    @property
    def cells(self) -> Cells:
        ones = np.ones(len(self.position_um))
        return Cells(
            np.array(self.position_um), ones, 10 * ones, np.zeros((len(ones), 0)), 0 * ones
        )
