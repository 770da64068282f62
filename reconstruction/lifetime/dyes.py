"""What known dyes look like in time, under one laser pulse or several (thesis Eq. 4.8)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import optimize

from reconstruction.errors import ReconstructionError
from reconstruction.lifetime.histograms import Floats, delayed
from reconstruction.lifetime.response import Response

_DISTINCT_LIFETIMES = 1.3  # closer ones cannot be told apart by their decays alone
_UNLISTED_NS = np.geomspace(0.3, 12, 40)
_UNLISTED_COST = 30.0  # in chi squared


def pulse_decays(
    response: Response, lifetimes_ns: Sequence[float], pulses_ns: Sequence[float]
) -> Floats:
    """(dye, pulse, bin, element), for pulses that long after the one that was calibrated."""
    phases_rad = 2 * np.pi * np.array(pulses_ns) / response.period_ns
    decays = [[delayed(response.decays(t), phase) for phase in phases_rad] for t in lifetimes_ns]
    return np.clip(decays, 1e-9, None)


def excitation_shares(
    response: Response, lifetimes_ns: Sequence[float], pulses_ns: Sequence[float], counts: Floats
) -> Floats:
    """The share of each dye's light (dye, pulse) due to each pulse, from counts (bin, element)."""
    dyes, pulses = len(lifetimes_ns), len(pulses_ns)
    ordered = np.sort(lifetimes_ns)
    distinct = (ordered[1:] > _DISTINCT_LIFETIMES * ordered[:-1]).all()
    if pulses == 1 or not counts.any():
        return np.ones((dyes, pulses))
    if not distinct and dyes == pulses:
        return np.eye(dyes)
    if not distinct:
        raise ReconstructionError("these lifetimes are too alike to find which pulse excites each")
    total = counts.sum(axis=1)
    noise = np.sqrt(total + 1)

    def fit(fitted_ns: Sequence[float]) -> tuple[Floats, float]:
        shapes = pulse_decays(response, fitted_ns, pulses_ns) @ (counts.sum(axis=0) / counts.sum())
        shapes = np.vstack([*shapes, np.ones(len(counts))]).T
        amounts, misfit = optimize.nnls(shapes / noise[:, None], total / noise, maxiter=2000)
        return amounts[: dyes * pulses], misfit**2 + _UNLISTED_COST * (len(fitted_ns) - dyes)

    # A background whose dye was not listed would otherwise be put down to the wrong pulses.
    unlisted = [t for t in _UNLISTED_NS if abs(np.log(t / ordered.clip(0.01))).min() > 0.25]
    fits = [fit(lifetimes_ns), *(fit([*lifetimes_ns, t]) for t in unlisted)]
    amounts = min(fits, key=lambda found: found[1])[0]
    shares = amounts.reshape(dyes, pulses) + 1e-9
    return shares / shares.sum(axis=1, keepdims=True)


def side_by_side(psfs_by_dye: Sequence[NDArray[np.float32]]) -> NDArray[np.float32]:
    """Each dye's PSFs (plane, y, x, element) in one box: (plane, dye, y, x, element)."""
    box = np.max([psfs.shape for psfs in psfs_by_dye], axis=0)
    margins = [(box - psfs.shape)[:, None] // 2 * [1, 1] for psfs in psfs_by_dye]
    return np.stack(list(map(np.pad, psfs_by_dye, margins)), axis=1)
