"""The delay histograms of a DFD scan, read a part at a time: one frame can be gigabytes."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from drivers.dfd import DfdScheme

Place = tuple[int, int, int]  # time, z, colour
_SLAB_BYTES = 32_000_000


@dataclass(frozen=True)
class Decays:
    counts: Any  # indexed as BrightEyes' /data
    extra: Any | None  # likewise, if its channel 1 holds the laser's trigger
    bins: int
    laser_mhz: float | None
    # The bins that a period has before BrightEyes folds them, where it did.
    unfolded_bins: int
    sequence: tuple[int, ...] = (1,)  # the laser that fires in each slot, or 0
    stored_at: Callable[[Place], tuple[int, int]] = lambda place: place[:2]
    guard: Callable[[], AbstractContextManager[None]] = nullcontext  # around each read

    def read(self, place: Place, rows: slice, columns: slice = slice(None)) -> NDArray[Any]:
        """Counts (y, x, bin, element)."""
        rows = slice(*rows.indices(self.counts.shape[2]))
        width = len(range(self.counts.shape[3])[columns])
        shape = (rows.stop - rows.start, width, self.bins, self.counts.shape[-1])
        counts = np.empty(shape, self.counts.dtype)
        for lines in slabs(self.counts, rows):
            slab = self._lines(self.counts, place, lines)[:, columns]
            counts[lines.start - rows.start : lines.stop - rows.start] = slab
        # Folding 91 bins in two leaves one over, which lands on bin 0. It is thinned out again.
        pulses, spare = divmod(self.unfolded_bins, self.bins)
        if spare:
            first = counts[:, :, :spare].astype(np.int64)
            counts[:, :, :spare] = np.random.default_rng(0).binomial(first, pulses / (pulses + 1))
        return counts

    def trigger(self, place: Place) -> NDArray[np.float64]:
        """The histogram of the laser's trigger, all zero if it was not recorded."""
        total = np.zeros(self.bins)
        if self.extra is None:
            return total
        for lines in slabs(self.extra):
            slab = self._lines(self.extra, place, lines)
            total += slab[..., 1].sum(axis=(0, 1))
        return total

    def _lines(self, dataset: Any, place: Place, lines: slice) -> NDArray[Any]:
        """With the points of an orbit summed."""
        with self.guard():
            slab = dataset[*self.stored_at(place), lines]
        orbits = slab.reshape(*slab.shape[:2], -1, self.bins, slab.shape[-1])
        return orbits[:, :, 0] if orbits.shape[2] == 1 else orbits.sum(axis=2)


def slabs(counts: Any, rows: slice = slice(None)) -> list[slice]:
    """Runs of lines that are quick to read and small."""
    first, stop, _ = rows.indices(counts.shape[2])
    step = max(1, _SLAB_BYTES // (2 * math.prod(counts.shape[3:])))
    if chunks := getattr(counts, "chunks", None):
        step = max(step // chunks[2] * chunks[2], min(step, chunks[2]))
    return [slice(top, min(top + step, stop)) for top in range(first, stop, step)]


def whole_sequence(sequence: Sequence[int], laser_mhz: float | None) -> tuple[int, ...]:
    """The sequencer's slots of one period, with those that were left out dark."""
    slots = DfdScheme(laser_mhz or 40, 91).slots
    return (*map(int, sequence), *[0] * slots)[:slots]


def pulses_in(sequence: tuple[int, ...]) -> int:
    """How many times a whole sequence repeats itself within the period."""
    slots = len(sequence)
    return next(slots // k for k in range(1, slots + 1) if sequence[k:] + sequence[:k] == sequence)
