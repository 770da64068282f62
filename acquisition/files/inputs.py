"""An analog input that was sampled beside the frames. Its samples are read when asked for."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

BLOCK_SAMPLES = 2**18
_ROUNDING_SAMPLES = 1e-4  # a sample this near to a time was taken at that time


@dataclass(frozen=True, kw_only=True, eq=False)
class Input:
    """Volts on the clock of the frames, in stretches of even samples: one for each point."""

    rate_hz: float
    # These have a value for each stretch, and no stretch is empty.
    starts_s: NDArray[np.float64] = field(repr=False)
    counts: NDArray[np.int64] = field(repr=False)
    segments: NDArray[np.int32] = field(repr=False)  # of the plan
    stored_at: NDArray[np.int64] = field(repr=False)  # where the file has its first sample
    read_stored: Callable[[int, int], NDArray[np.float32]] = field(repr=False)

    @cached_property
    def edges(self) -> NDArray[np.int64]:
        """The number of each stretch's first sample, and then how many there are in all."""
        return np.append(0, np.cumsum(self.counts))

    @property
    def samples(self) -> int:
        return int(self.edges[-1])

    @property
    def volts(self) -> NDArray[np.float32]:
        """Every sample. To read fewer, use `between` first."""
        return self.read(0, self.samples)

    @property
    def times_s(self) -> NDArray[np.float64]:
        """Of every sample."""
        return self.times_of(np.arange(self.samples))

    def times_of(self, samples: ArrayLike) -> NDArray[np.float64]:
        """In seconds, from their numbers."""
        numbers = np.asarray(samples, np.int64)
        stretch = np.searchsorted(self.edges, numbers, side="right") - 1
        return self.starts_s[stretch] + (numbers - self.edges[stretch]) / self.rate_hz

    def read(self, first: int, stop: int) -> NDArray[np.float32]:
        """The volts of the samples with those numbers."""
        edges = np.clip(self.edges, first, stop)
        is_needed = edges[1:] > edges[:-1]
        if not is_needed.any():
            return np.zeros(0, np.float32)
        shifts = self.stored_at - self.edges[:-1]
        firsts, stops = (edges[:-1] + shifts)[is_needed], (edges[1:] + shifts)[is_needed]
        # A stack has a stretch for each slice, and neighbours in the file are read as one.
        is_apart = firsts[1:] != stops[:-1]
        firsts, stops = firsts[np.append(True, is_apart)], stops[np.append(is_apart, True)]
        return np.concatenate(list(map(self.read_stored, firsts.tolist(), stops.tolist())))

    def blocks(self, length: int = BLOCK_SAMPLES) -> Iterator[tuple[int, NDArray[np.float32]]]:
        """All the volts, so many at a time, each after the number of its first sample."""
        for first in range(0, self.samples, length):
            yield first, self.read(first, first + length)

    def between(self, start_s: float, stop_s: float) -> Self:
        """Only the samples that were taken from `start_s` on, and before `stop_s`."""
        skipped = self.count_before(start_s)
        later = replace(
            self,
            starts_s=self.starts_s + skipped / self.rate_hz,
            stored_at=self.stored_at + skipped,
        )
        return later.shortened(self.count_before(stop_s) - skipped)

    def count_before(self, time_s: float | NDArray[np.float64]) -> NDArray[np.int64]:
        """How many samples each stretch has before one time, or before a time of its own."""
        elapsed = np.ceil((time_s - self.starts_s) * self.rate_hz - _ROUNDING_SAMPLES)
        return np.clip(elapsed, 0, self.counts).astype(np.int64)

    def shortened(self, counts: NDArray[np.int64]) -> Self:
        """With only the first so many samples of each stretch."""
        return replace(self, counts=counts).in_stretches(np.flatnonzero(counts > 0))

    def in_stretches(self, numbers: NDArray[np.intp]) -> Self:
        """With only the stretches of those numbers."""
        return replace(
            self,
            starts_s=self.starts_s[numbers],
            counts=self.counts[numbers],
            segments=self.segments[numbers],
            stored_at=self.stored_at[numbers],
        )

    def summary(self) -> dict[str, Any]:
        """What `info` says."""
        first_s = last_s = None
        if self.samples:
            first_s, last_s = self.times_of([0, self.samples - 1]).tolist()
        sampling = {"unit": "V", "rate_hz": self.rate_hz, "samples": self.samples}
        return sampling | {"first_s": first_s, "last_s": last_s}
