"""From the expected photons in each pixel to the counts that a detector reads."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from reconstruction.filters import Image, as_type

_COUNTS = np.dtype(np.uint16)
_STORED_NOISE_VALUES = 2**24


@dataclass(frozen=True)
class Photomultiplier:
    """Each photon gives a pulse of random height, so the noise has a long tail."""

    offset: float = 200.0
    gain: float = 40.0  # counts for a mean photon
    pulse_spread: float = 0.5  # the standard deviation of a pulse, over its mean
    read_noise: float = 8.0  # in counts

    def read(self, rng: np.random.Generator, photons: Image) -> NDArray[np.uint16]:
        variance = self.pulse_spread**2
        pulses = rng.standard_gamma(rng.poisson(photons) / variance) * variance
        noise = rng.normal(self.offset, self.read_noise, photons.shape)
        return as_type(self.gain * pulses + noise, _COUNTS)


@dataclass(frozen=True)
class Camera:
    """Shot noise and read noise, as in a scientific CMOS camera."""

    offset: float = 100.0
    gain: float = 2.2  # counts for a photon
    read_noise: float = 3.0  # in counts
    # For huge movies, ten times as quick: the shot noise is Gaussian, which is right above some
    # 20 photons, and is cut from a random place in one long, stored sequence.
    quick: bool = False

    def read(self, rng: np.random.Generator, photons: Image) -> NDArray[np.uint16]:
        if self.quick:
            return self._read_quickly(rng, photons)
        noise = rng.normal(self.offset, self.read_noise, photons.shape)
        return as_type(self.gain * rng.poisson(photons) + noise, _COUNTS)

    def _read_quickly(self, rng: np.random.Generator, photons: Image) -> NDArray[np.uint16]:
        first = rng.integers(_STORED_NOISE_VALUES - photons.size)
        counts = np.sqrt(photons + (self.read_noise / self.gain) ** 2)
        counts *= _stored_noise()[first : first + photons.size].reshape(photons.shape)
        counts += photons
        counts *= self.gain
        counts += self.offset
        return as_type(counts, _COUNTS)


@cache
def _stored_noise() -> Image:
    return np.random.default_rng(0).standard_normal(_STORED_NOISE_VALUES, np.float32)
