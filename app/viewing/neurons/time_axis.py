"""Traces along their time, at no more than the screen's resolution, and with their gaps."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Span = tuple[float, float]


class TimeAxis:
    """When each time point begins and ends: in seconds, or in frames if no times are known."""

    def __init__(
        self, count: int, clock_s: NDArray[np.float64] | None, stretches: Sequence[range] = ()
    ) -> None:
        """`stretches` are the time points between gaps. With none, there is no gap."""
        self.unit = "" if clock_s is None else "s"
        self.starts = np.arange(count, dtype=float) if clock_s is None else clock_s
        steps = np.diff(self.starts)
        self.step = float(np.median(steps)) if count > 1 else 1.0
        self._after_gaps = np.array([each.start for each in stretches[1:]], int)
        self.ends = np.append(self.starts[1:], self.starts[-1] + self.step)
        self.ends[self._after_gaps - 1] = self.starts[self._after_gaps - 1] + self.step

    @property
    def whole(self) -> Span:
        return float(self.starts[0]), float(self.ends[-1])

    def time_point_at(self, moment: float) -> int:
        """The nearest."""
        return int(abs(self.starts - moment).argmin())

    def within(self, span: Span) -> slice:
        """The time points in it, and one more on each side, so that a line runs to its edges."""
        first, stop = np.searchsorted(self.starts, span).tolist()
        return slice(max(first - 1, 0), min(stop + 1, len(self.starts)))

    def spans_of(self, marked: NDArray[np.bool_]) -> NDArray[np.float64]:
        """The start and end (run, 2) of each run of marked time points. A gap ends a run."""
        goes_on = marked[:-1] & marked[1:]
        goes_on[self._after_gaps - 1] = False
        firsts = marked & ~np.append(False, goes_on)
        lasts = marked & ~np.append(goes_on, False)
        return np.column_stack([self.starts[firsts], self.ends[lasts]])

    def line(
        self, trace: NDArray[Any], span: Span, columns: int
    ) -> tuple[NDArray[np.float64], NDArray[Any]]:
        """The points (x, y) of its curve, with NaN wherever the pen must lift.

        Where a column of the screen holds many time points, its extremes stand for them.
        """
        seen = self.within(span)
        gaps = self._after_gaps[(self._after_gaps > seen.start) & (self._after_gaps < seen.stop)]
        each = (seen.stop - seen.start) // columns
        if each <= 2:
            x, y, breaks = self.starts[seen], trace[seen], gaps - seen.start
        else:
            firsts = np.union1d(np.arange(seen.start, seen.stop, each), gaps)
            part = trace[: seen.stop]
            extremes = np.fmin.reduceat(part, firsts), np.fmax.reduceat(part, firsts)
            x, y = np.repeat(self.starts[firsts], 2), np.column_stack(extremes).ravel()
            breaks = 2 * np.searchsorted(firsts, gaps)
        return np.insert(x, breaks, x[breaks]), np.insert(y, breaks, np.nan)


class Columns:
    """Equal steps of time across a span, for a raster."""

    def __init__(self, axis: TimeAxis, span: Span, most: int) -> None:
        self.span = span
        seen = axis.within(span)
        self.times = range(seen.start, seen.stop)
        edges = np.linspace(*span, most + 1)
        starts, ends = axis.starts[seen], axis.ends[seen]
        firsts = np.searchsorted(ends, edges[:-1], side="right")
        stops = np.searchsorted(starts, edges[1:])
        self._is_known = stops > firsts
        self._middles = np.clip((firsts + stops - 1) // 2, 0, len(starts) - 1)
        self.parts = max(int(self._is_known.sum()), 1)  # of `times`, that are worth reading

    def spread(self, parts: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """From equal parts of `times` along the last axis to columns, with 0 in the gaps."""
        places = ((self._middles + 1) * parts.shape[-1] - 1) // len(self.times)
        return parts.take(places, axis=-1) * self._is_known
