"""Adding up the decays of a detector's elements, once they are aligned in time and in space."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reconstruction.filters import reach_px
from reconstruction.ism.shifts import register_elements
from reconstruction.lifetime.decays import PixelDecays, Timing
from reconstruction.lifetime.histograms import Floats
from reconstruction.lifetime.timing.scans import ScanTiming
from reconstruction.progress import Progress

_SLAB_COUNTS = 2_000_000  # as floats, so many stay in a CPU's cache
_LEAST_LINES_PER_REACH = 8  # or a slab that is to be reassigned would be mostly margin
_ALIGNED_WITHIN_BINS = 1e-6


@dataclass(frozen=True)
class Alignment:
    """How each element's bins are moved by its skew.

    They are shared out between two where that is not a whole number. Its response is treated
    alike, so the sum has a response that is exact.
    """

    moves: dict[int, Floats]  # by whole bins earlier, the weight (element,) that moves so far
    timing: Timing  # of the sum

    @classmethod
    def of(cls, timing: ScanTiming, histograms: Floats, weights: Floats) -> "Alignment":
        """For a scan with those histograms (bin, element), whose elements have these weights."""
        dark_totals = timing.dark * timing.covered.sum()
        photons = (histograms.sum(axis=0) - dark_totals).clip(0) + np.finfo(float).tiny
        shares = photons * weights / (photons @ weights)
        moves = _moves(_skews_bins(timing, shares), weights)
        response = _summed(timing.response.histograms * photons, moves)
        covered = np.all([np.roll(timing.covered, -bins_early) for bins_early in moves], axis=0)
        kept = sum(moved**2 @ photons for moved in moves.values()) / (weights**2 @ photons)
        pooled = replace(
            timing.pooled(shares),
            response=response / response.sum(),
            covered=covered,
            bin_variance_share=float(kept),
        )
        return cls(moves, pooled)

    def summed(self, histograms: Floats) -> Floats:
        """The sum (bin,) of histograms (bin, element)."""
        return _summed(histograms, self.moves)


@dataclass(frozen=True)
class Combination:
    """How a linear method adds up the elements."""

    weights: Floats  # (element,), and 0 for those that it does not use
    shifts_px: Floats | None = None  # (used element, 2), by which it moves their images back

    def __call__(
        self,
        read: Callable[[slice], NDArray[Any]],
        shape: tuple[int, int],
        histograms: Floats,
        timing: ScanTiming,
        progress: Progress,
    ) -> PixelDecays:
        """`read` gives the counts (y, x, bin, element) of some lines. `histograms` sum them all."""
        alignment = Alignment.of(timing, histograms, self.weights)
        counts = np.zeros((*shape, len(histograms)), np.float32)
        self._add_up(read, alignment.moves, counts, progress)
        counts[..., ~alignment.timing.covered] = 0
        dark = float(timing.dark @ self.weights) / (shape[0] * shape[1])
        return PixelDecays(counts, alignment.timing, dark)

    def _add_up(
        self,
        read: Callable[[slice], NDArray[Any]],
        moves: dict[int, Floats],
        counts: NDArray[np.float32],
        progress: Progress,
    ) -> None:
        height, width, bins = counts.shape
        weights = np.array(list(moves.values()), np.float32)  # (move, element)
        reach = 0 if self.shifts_px is None else reach_px(abs(self.shifts_px).max())
        lines = _SLAB_COUNTS // (width * bins * len(self.weights))
        lines = max(lines, _LEAST_LINES_PER_REACH * reach, 1)
        for top in range(0, height, lines):
            progress(top / height)
            first = max(top - reach, 0)
            slab = read(slice(first, min(top + lines + reach, height)))
            by_move = self._sums(slab, weights, progress)
            own = by_move[:, top - first :][:, :lines]
            for bins_early, part in zip(moves, own, strict=True):
                counts[top : top + lines] += np.roll(part, -bins_early, axis=-1)

    def _sums(
        self, slab: NDArray[Any], weights: NDArray[np.float32], progress: Progress
    ) -> NDArray[np.float32]:
        """The sums (move, y, x, bin) of counts (y, x, bin, element) by weights (move, element)."""
        if self.shifts_px is None:
            return np.tensordot(weights, slab.astype(np.float32), axes=(1, 3))
        used = np.flatnonzero(self.weights)
        sums = []
        for of_bin in np.moveaxis(slab, 2, 0):
            progress.heartbeat()
            registered = register_elements(of_bin[..., used], self.shifts_px)
            sums.append(np.tensordot(weights[:, used], registered, axes=1))
        return np.moveaxis(np.stack(sums), 0, -1)


def _summed(histograms: Floats, moves: dict[int, Floats]) -> Floats:
    moved = [np.roll(histograms @ weights, -bins_early) for bins_early, weights in moves.items()]
    return np.sum(moved, axis=0)


def _skews_bins(timing: ScanTiming, shares: Floats) -> Floats:
    """How much later each element responds than their mean, which has these shares of them."""
    phasors = timing.response.phasors
    skews_rad = np.angle(phasors / (phasors @ shares))
    skews = skews_rad / (2 * np.pi) * len(timing.covered)
    return np.where(abs(skews) < _ALIGNED_WITHIN_BINS, 0, skews)


def _moves(skews_bins: Floats, weights: Floats) -> dict[int, Floats]:
    """For each whole number of bins, the weight of each element that moves so much earlier."""
    reach = int(np.ceil(abs(skews_bins).max()))
    moves = {}
    for bins_early in range(-reach, reach + 1):
        parts = weights * (1 - abs(skews_bins - bins_early)).clip(0)
        if parts.any():
            moves[bins_early] = parts
    return moves
