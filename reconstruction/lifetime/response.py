"""Each element's response to an instant of light, and its place in the period (thesis A.6)."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from reconstruction.errors import ReconstructionError
from reconstruction.lifetime.histograms import (
    Floats,
    dark_counts,
    delayed,
    phase_factors,
    with_decay,
)

_LEAST_PHOTONS = 2000
_LEAST_PHOTONS_IN_AN_ELEMENT = 100
_LEAST_MODULATION = 0.35  # the widest window, at 80 MHz, has 0.93


@dataclass(frozen=True)
class Response:
    histograms: Floats  # (bin, element), each summing to 1; noise may leave bins below zero
    laser_mhz: float
    trigger_rad: float | None = None  # the phase of the laser's trigger, if it was recorded

    @classmethod
    def measured(
        cls, counts: Floats, laser_mhz: float, trigger_rad: float | None, lifetime_ns: float = 0.0
    ) -> "Response":
        """From the histograms (bin, element) of a scatterer, or of a dye of that lifetime."""
        if counts.sum() < _LEAST_PHOTONS:
            raise ReconstructionError(
                f"it holds {counts.sum():.0f} photons, and a response needs {_LEAST_PHOTONS}"
            )
        period_ns = 1e3 / laser_mhz
        light = counts - (dark_counts(counts, period_ns) if lifetime_ns else _floor(counts))
        pooled = light.sum(axis=1, keepdims=True)
        # A nearly dark element's own noise would be worse than its skew.
        light = np.where(light.sum(axis=0) < _LEAST_PHOTONS_IN_AN_ELEMENT, pooled, light)
        histograms = with_decay(light, lifetime_ns, period_ns, power=-1)
        first = abs(phase_factors(len(counts)) @ histograms)
        if pooled.sum() < counts.sum() / 10 or np.median(first / light.sum(0)) < _LEAST_MODULATION:
            raise ReconstructionError("it shows no single laser pulse above the dark counts")
        return cls(histograms / histograms.sum(axis=0), laser_mhz, trigger_rad)

    @property
    def period_ns(self) -> float:
        return 1e3 / self.laser_mhz

    @property
    def phasors(self) -> NDArray[np.complex128]:
        """Of each element. Dividing by them calibrates a phasor (Eqs. A.13 and A.14)."""
        return phase_factors(len(self.histograms)) @ self.histograms

    def at(self, trigger_rad: float | None) -> "Response":
        """As it is in a recording whose laser trigger has that phase."""
        if trigger_rad is None or self.trigger_rad is None:
            return self
        moved = delayed(self.histograms, trigger_rad - self.trigger_rad)
        return Response(moved, self.laser_mhz, trigger_rad)

    def folded(self, matrix: NDArray[np.float32]) -> "Response":
        """With the pulses that `matrix` lays over each other."""
        pulses = matrix.shape[1] // matrix.shape[0]
        trigger_rad = self.trigger_rad and self.trigger_rad * pulses
        return Response(matrix @ self.histograms, self.laser_mhz * pulses, trigger_rad)

    def of(self, elements: slice | list[int]) -> "Response":
        return replace(self, histograms=self.histograms[:, elements])

    def decays(self, lifetime_ns: float) -> Floats:
        """What each element records of that dye: positive, and summing to 1."""
        expected = with_decay(self.histograms, lifetime_ns, self.period_ns).clip(0)
        return expected / expected.sum(axis=0)


def _floor(counts: Floats) -> Floats:
    """Each element's mean in the third of the period before the pulse, short of its foot."""
    bins = len(counts)
    peak = np.argmax(ndimage.uniform_filter1d(counts.sum(axis=1), bins // 8 + 1, mode="wrap"))
    return counts[(peak + np.arange(bins * 2 // 5, bins * 3 // 4)) % bins].mean(axis=0)
