"""Seeded samples for the simulated microscopes. Positions are (z, y, x) in micrometres."""

from collections.abc import Hashable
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
_HALF_FIELD_UM = 32  # of the fine structure
_HALF_HEIGHT_UM = 450  # of the coarse structure
_HALF_WIDTH_UM = 220
_DOT_SIGMA_UM = 0.9


@dataclass(frozen=True, eq=False)  # so that caches can tell them apart by identity
class Emitters:
    """Points far smaller than any PSF."""

    position_um: Floats
    brightness: Floats
    dye: NDArray[np.intp]

    @classmethod
    def alike(cls, position_um: Floats, brightness: float, dye: int) -> "Emitters":
        """Emitters that differ only in their positions."""
        count = len(position_um)
        return cls(position_um, np.full(count, brightness), np.full(count, dye))

    def only(self, chosen: NDArray[np.bool_]) -> "Emitters":
        position_um = self.position_um.compress(chosen, axis=0)  # far quicker than a mask of rows
        return Emitters(position_um, self.brightness[chosen], self.dye[chosen])

    def within(self, lowest_um: Floats, highest_um: Floats) -> "Emitters":
        """Those between two corners (y, x), at any depth, found without looking at the rest."""
        order, y_um, x_um = self._by_y
        first, end = np.searchsorted(y_um, [lowest_um[0], highest_um[0]])
        x_um = x_um[first:end]
        chosen = order[first:end][(x_um >= lowest_um[1]) & (x_um < highest_um[1])]
        position_um = self.position_um.take(chosen, axis=0)
        return Emitters(position_um, self.brightness[chosen], self.dye[chosen])

    @cached_property
    def _by_y(self) -> tuple[NDArray[np.intp], Floats, Floats]:
        """The emitters' order along y, and their y and x in that order."""
        _, y_um, x_um = self.position_um.T
        order = np.argsort(y_um)
        return order, y_um[order], x_um[order]


@dataclass(frozen=True, eq=False)
class Cells:
    """Gaussian bodies whose brightness jumps at each of their spikes."""

    position_um: Floats
    sigma_um: Floats
    resting: Floats
    spikes_s: Floats  # (cell, spike), within a loop that repeats
    spike_gain: Floats  # ΔF/F of one spike

    @classmethod
    def beads(cls, position_um: Floats, sigma_um: float) -> "Cells":
        """Bright bodies that never fire."""
        count = len(position_um)
        return cls(
            position_um=position_um,
            sigma_um=np.full(count, sigma_um),
            resting=np.full(count, 10.0),
            spikes_s=np.zeros((count, 0)),
            spike_gain=np.zeros(count),
        )

    def brightness(self, time_s: float, chosen: NDArray[np.intp]) -> Floats:
        """resting × (1 + gain Σ (exp(−age / decay) − exp(−age / rise))), over each one's spikes."""
        age_s = (time_s - self.spikes_s[chosen]) % _ACTIVITY_LOOP_S
        calcium = calcium_after(age_s)
        return self.resting[chosen] * (1 + self.spike_gain[chosen] * calcium.sum(axis=1))


def calcium_after(age_s: Floats) -> Floats:
    """What is left of one spike."""
    return np.exp(-age_s / _CALCIUM_DECAY_S) - np.exp(-age_s / _CALCIUM_RISE_S)


class Specimen(Hashable, Protocol):
    """What lies on the slide, at the two scales at which it is imaged."""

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
        filaments = _filaments(rng)
        vesicles = Emitters.alike(_vesicles_um(rng), brightness=0.7, dye=dyes.VESICLE)
        return Emitters(
            np.concatenate([filaments.position_um, vesicles.position_um]),
            np.concatenate([filaments.brightness, vesicles.brightness]),
            np.concatenate([filaments.dye, vesicles.dye]),
        )

    @cached_property
    def cells(self) -> Cells:
        rng = np.random.default_rng([self.seed, 1])
        neurons = 7000
        haze = 400  # large, dim bodies that never fire
        groups = 10
        spikes = 12
        count = neurons + haze
        lowest_um = (-60, -_HALF_HEIGHT_UM, -_HALF_WIDTH_UM)
        highest_um = (180, _HALF_HEIGHT_UM, _HALF_WIDTH_UM)
        position = rng.uniform(lowest_um, highest_um, (count, 3))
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

    @cached_property
    def emitters(self) -> Emitters:
        return Emitters.alike(np.array(self.position_um), brightness=60.0, dye=dyes.FILAMENT)

    @cached_property
    def cells(self) -> Cells:
        return Cells.beads(np.array(self.position_um), sigma_um=1.0)


@dataclass(frozen=True)
class ReferenceSheet:
    """A flat layer: gold particles for the point scanner, and beads for the cameras."""

    seed: int
    centre_x_um: float

    @cached_property
    def emitters(self) -> Emitters:
        places_um = self._scattered_um(20_000, y_um=_HALF_FIELD_UM, x_um=_HALF_FIELD_UM)
        return Emitters.alike(places_um, brightness=15.0, dye=dyes.GOLD)

    @cached_property
    def cells(self) -> Cells:
        places_um = self._scattered_um(1600, y_um=_HALF_HEIGHT_UM, x_um=_HALF_WIDTH_UM)
        return Cells.beads(places_um, _DOT_SIGMA_UM)

    def _scattered_um(self, count: int, y_um: float, x_um: float) -> Floats:
        """Places in the focal plane, up to this far from the centre either way."""
        rng = np.random.default_rng([self.seed, 5])
        places = rng.uniform(-1, 1, (count, 3))
        return places * (0, y_um, x_um) + (0, 0, self.centre_x_um)


@dataclass(frozen=True)
class Grid:
    """Lines 1 µm apart for the point scanner, and dots 10 µm apart for the cameras."""

    centre_x_um: float

    @cached_property
    def emitters(self) -> Emitters:
        edge = _HALF_FIELD_UM
        across, along = np.mgrid[-edge : edge + 1, -edge:edge:0.025].reshape(2, -1)
        y = np.append(across, along)
        x = np.append(along, across)
        return Emitters.alike(self._placed_um(y, x), brightness=1.0, dye=dyes.FILAMENT)

    @cached_property
    def cells(self) -> Cells:
        rows_um = np.arange(-_HALF_HEIGHT_UM, _HALF_HEIGHT_UM + 1, 10.0)
        columns_um = np.arange(-_HALF_WIDTH_UM, _HALF_WIDTH_UM + 1, 10.0)
        y, x = np.meshgrid(rows_um, columns_um, indexing="ij")
        return Cells.beads(self._placed_um(y.ravel(), x.ravel()), _DOT_SIGMA_UM)

    def _placed_um(self, y: Floats, x: Floats) -> Floats:
        return np.column_stack([0 * y, y, x + self.centre_x_um])


def _filaments(rng: np.random.Generator) -> Emitters:
    """Gently bending lines. Those that are out of focus are brighter, and of another dye."""
    count = 900
    points = 700
    step_um = 0.02
    each = (count, 1)
    curvature = np.cumsum(rng.normal(0, 2e-4, (count, points)), axis=1)
    heading = rng.uniform(0, 2 * np.pi, each) + np.cumsum(curvature / 2, axis=1)
    path = step_um * np.cumsum([np.sin(heading), np.cos(heading)], axis=-1)
    y, x = path + rng.uniform(-_HALF_FIELD_UM, _HALF_FIELD_UM, (2, *each))

    in_focus = rng.random(each) < 0.4
    away_um = rng.choice([-1, 1], each) * rng.uniform(0.55, 1.1, each)
    middle_um = np.where(in_focus, 0, away_um) + rng.normal(0, 0.08, each)
    tilt_um = rng.normal(0, 0.1, each)
    z = middle_um + tilt_um * np.linspace(-1, 1, points)

    brightness = rng.uniform(0.6, 1.4, each) * np.where(in_focus, 1, 5)
    kinds = rng.choice([dyes.FILAMENT, dyes.SLOW_FILAMENT], each, p=[0.6, 0.4])
    dye = np.where(in_focus, kinds, dyes.BACKGROUND)
    position_um = np.stack([z, y, x], axis=-1).reshape(-1, 3)
    return Emitters(position_um, np.repeat(brightness, points), np.repeat(dye, points))


def _vesicles_um(rng: np.random.Generator) -> Floats:
    """Points on the membranes of small spheres."""
    count = 1500
    points = 120
    centres = rng.uniform(-1, 1, (count, 1, 3)) * (0.6, _HALF_FIELD_UM, _HALF_FIELD_UM)
    outwards = rng.normal(size=(count, points, 3))
    outwards /= np.linalg.norm(outwards, axis=-1, keepdims=True)
    radii_um = rng.uniform(0.15, 0.4, (count, 1, 1))
    return (centres + outwards * radii_um).reshape(-1, 3)
