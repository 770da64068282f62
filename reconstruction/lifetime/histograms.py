"""Delay histograms over one period of the laser. Their first axis is the bin."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage, optimize

Floats = NDArray[np.float64]
_TAIL_LIFETIMES_NS = np.geomspace(0.15, 10, 14)
_PLATEAU_CHI_SQUARED = 16.0


def phase_factors(bins: int, harmonic: int = 1) -> NDArray[np.complex128]:
    """What each bin adds to the phasor g + i s (Eq. A.11)."""
    return np.exp(2j * np.pi * harmonic * np.arange(bins) / bins)


def pulse_phase_rad(reference: NDArray[Any]) -> float | None:
    """Where the laser's trigger lies in the period, or None if the channel shows no pulse."""
    total, harmonic = float(reference.sum()), reference @ phase_factors(len(reference))
    clear = abs(harmonic) > max(0.2 * total, 0)
    return float(np.angle(harmonic)) if clear else None


def delayed(histograms: Floats, phase_rad: float) -> Floats:
    """Later by that part of the period, which need not be a whole number of bins."""
    turns = np.exp(-1j * phase_rad * np.arange(len(histograms) // 2 + 1))
    return fft.irfft(fft.rfft(histograms.T) * turns, len(histograms)).T


def with_decay(histograms: Floats, lifetime_ns: float, period_ns: float, power: int = 1) -> Floats:
    """Convolved with an exponential (Eq. 4.11), or with a `power` of -1 freed of it."""
    radians_per_ns = 2 * np.pi / period_ns * np.arange(len(histograms) // 2 + 1)
    transfer = (1 + 1j * radians_per_ns * lifetime_ns) ** -power
    return fft.irfft(fft.rfft(histograms.T) * transfer, len(histograms)).T


def folding(bins: int, pulses: int) -> NDArray[np.float32]:
    """The matrix (folded bin, bin) that lays equally spaced pulses over each other.

    Bins are shared out by area, since the pulses are seldom a whole number of bins apart.
    """
    folded = bins // pulses
    edges = np.arange(bins + 1) * folded * pulses / bins
    starts = np.arange(folded * pulses)[:, None]
    overlap = (np.minimum(edges[1:], starts + 1) - np.maximum(edges[:-1], starts)).clip(0)
    shares = overlap.reshape(pulses, folded, bins).sum(axis=0)
    return (shares / shares.sum(axis=0)).astype(np.float32)


def dark_counts(histograms: Floats, period_ns: float) -> Floats:
    """Per bin of each element: the plateau at the end of the decay that no fluorescence explains.

    A thousandth of the light in dark counts makes 0.5 ns read 6 % long. Where a slow decay hides
    the plateau this gives zero, and there dark counts hardly matter.
    """
    bins, total = len(histograms), histograms.sum(axis=1)
    smooth = ndimage.uniform_filter1d(total, 3, mode="wrap")
    # Clear of the flat top after the steepest rise, and of its foot before it.
    rise = int(np.argmax(np.roll(smooth, -1) - np.roll(smooth, 1)))
    after, before = (int(np.ceil(ns * bins / period_ns)) + 1 for ns in (4.0, 1.7))
    tail = (rise + np.arange(after, bins - before)) % bins
    if len(tail) < 8:
        return np.zeros(histograms.shape[1])
    delays_ns = np.arange(len(tail)) * period_ns / bins
    shapes = np.exp(-delays_ns[:, None] / np.append(_TAIL_LIFETIMES_NS, np.inf))
    noise = np.sqrt(smooth[tail] + 1)
    weighted, target = shapes / noise[:, None], total[tail] / noise
    amounts, misfit = optimize.nnls(weighted, target, maxiter=1000)
    without = optimize.nnls(weighted[:, :-1], target, maxiter=1000)[1]
    last = histograms[tail[len(tail) // 2 :]].sum(axis=0)
    if without**2 - misfit**2 < _PLATEAU_CHI_SQUARED or not last.any():
        return np.zeros(histograms.shape[1])
    # If the last half is flat it is all plateau, and its mean is more exact than the fit.
    early, late = (part.sum() for part in np.split(total[tail[-(len(tail) // 4 * 2) :]], 2))
    flat = early - late < 3 * np.sqrt(early + late)
    return (late / (len(tail) // 4) if flat else amounts[-1]) * last / last.sum()
