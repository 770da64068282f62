"""The specimen's dyes: which laser line excites each, and how its light arrives in a DFD scan."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from drivers.dfd import DfdScheme


@dataclass(frozen=True)
class Dye:
    lifetime_ns: float
    by_line: tuple[float, float, float, float]  # how well each laser line excites it


FILAMENT, SLOW_FILAMENT, BACKGROUND, VESICLE, GOLD = range(5)
DYES = (
    Dye(2.2, (1, 0.08, 1, 0.08)),
    Dye(3.6, (1, 0.08, 1, 0.08)),
    Dye(5.5, (1, 0.08, 1, 0.08)),
    Dye(1.2, (0, 1, 0, 1)),
    Dye(0.0, (1, 1, 1, 1)),
)
QUANTILES = 8192
_STEPS_PER_BIN = 16
_JITTER_NS = 0.2  # of the laser's pulse and the detector together
_SKEW_NS = 0.4  # either way, between the elements' cables


def arrival_bins(
    scheme: DfdScheme, lifetime_ns: float, pulses_ns: list[float], skews_ns: NDArray[np.float64]
) -> NDArray[np.intp]:
    """(element, quantile): an entry drawn at random is the bin in which a photon is counted."""
    windows = _windows(scheme)
    omega = 2e-3 * np.pi * scheme.laser_mhz * np.arange(len(windows) // 2 + 1)
    pulses = np.exp(-1j * omega * np.array(pulses_ns)[:, None]).sum(axis=0)
    spectrum = pulses * np.exp(-((omega * _JITTER_NS) ** 2) / 2) / (1 + 1j * omega * lifetime_ns)
    delays = fft.irfft(spectrum * np.exp(-1j * omega * skews_ns[:, None]), len(windows)).clip(0)
    below = np.cumsum(delays @ windows, axis=1)
    steps = (np.arange(QUANTILES) + 0.5) / QUANTILES
    return np.array([np.searchsorted(shares, steps * shares[-1]) for shares in below])


def element_skews_ns(seed: int, elements: int) -> NDArray[np.float64]:
    return np.random.default_rng([seed, 4]).uniform(-_SKEW_NS, _SKEW_NS, elements)


@lru_cache(maxsize=1)
def _windows(scheme: DfdScheme) -> NDArray[np.float64]:
    """(delay, bin): where a photon lands, over all the phases that the two clocks pass through."""
    period_ns, steps = 1e3 / scheme.laser_mhz, _STEPS_PER_BIN * scheme.bins
    times_ns = period_ns * ((np.arange(steps)[:, None] + 0.01) / steps + np.arange(scheme.bins - 1))
    hits = [np.bincount(bins, minlength=scheme.bins) for bins in scheme.bin_of(times_ns)]
    return np.array(hits, np.float64)
