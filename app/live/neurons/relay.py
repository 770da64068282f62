"""Gathering a run's cells, inputs and outputs into batches for the window."""

import math
import time
from collections import defaultdict, deque
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from acquisition.experiment import Experiment
from acquisition.files.hdf5 import Rows
from acquisition.files.signals import INPUTS, OUTPUTS, STARTS
from app.live.neurons.activity import Activity
from app.live.neurons.news import (
    COLUMN_S,
    COLUMNS,
    Averaged,
    Batch,
    Binned,
    CellsKnown,
    News,
    column_at,
)
from app.live.neurons.starting import live_cells_of

if TYPE_CHECKING:
    from acquisition.files.neurons.table import Neurons

_PERIOD_S = 0.09  # the host looks every 50 ms, so this gives ten batches a second
_AVERAGING_PERIOD_S = 0.5
_MOST_UNSENT = 4000  # frames, and pieces of signals
_MOST_CHANGES = 200  # of one output in a batch


class Relay:
    """The run's threads only append to queues that forget. Whoever asks for `news` works."""

    def __init__(self, run: int, experiment: Experiment, keep_cells_as: Path | None) -> None:
        self._run = run
        self._plan = experiment.plan
        self._activities: deque[Activity] = deque(maxlen=_MOST_UNSENT)
        self._rows: deque[Rows] = deque(maxlen=_MOST_UNSENT)
        self.hear = self._rows.append
        self.cells = live_cells_of(experiment, self._activities.append, keep_cells_as)
        self._accepted: NDArray[np.bool_] | None = None  # once the window has been told
        self._held: list[Activity] = []  # of a column that has frames still to come
        self._next_number: int | None = None
        self._skipped = 0
        self._is_field_lost = False
        self._sample_s: dict[str, float] = {}  # when each input's next is taken
        self._now_s = 0.0
        self._serial = 0
        self._sent_s = self._averaged_s = -math.inf
        self._trials = 0

    def news(self, frames: int, *, is_running: bool, is_last: bool = False) -> list[News]:
        """Nothing, until it is time for a batch. `frames` is how many the run has taken."""
        signals = self._plan.signals
        is_due = is_last or time.monotonic() - self._sent_s >= _PERIOD_S
        if not (is_due and (self.cells or signals.inputs or signals.outputs)):
            return []
        self._sent_s = time.monotonic()
        activities = _taken_from(self._activities)  # first, so their cells are known below
        news: list[News] = []
        if self._accepted is None and self.cells and (cells := self.cells.cells):
            self._accepted = cells.accepted
            news.append(_known(self._run, cells, self.cells.found_in))
        dff = self._binned(activities)
        inputs, changes = self._signals()
        self._now_s = max(self._now_s, frames * self._plan.frame_period_s)
        self._serial += 1
        state = self._state(is_running)
        news.append(Batch(self._run, self._serial, self._now_s, dff, inputs, changes, *state))
        if is_last or self._sent_s - self._averaged_s >= _AVERAGING_PERIOD_S:
            self._averaged_s = self._sent_s
            news += self._averages()
        return news

    def _binned(self, new: list[Activity]) -> Binned | None:
        if not new:
            return None
        last = new[-1]
        first_number = new[0].number if self._next_number is None else self._next_number
        self._next_number = last.number + 1
        self._skipped += self._next_number - first_number - len(new)
        self._is_field_lost = bool(np.isnan(last.shift_px).any())
        period_s = self._plan.frame_period_s
        self._now_s = max(self._now_s, last.time_s + period_s)
        unfinished = column_at(last.time_s + period_s)
        by_column = defaultdict(list)
        activities, self._held = [*self._held, *new], []
        for activity in activities:
            first = column_at(activity.time_s)
            if first >= unfinished:
                self._held.append(activity)
                continue
            # A slow frame fills all the columns until the next.
            stop = max(column_at(activity.time_s + period_s), first + 1)
            for column in range(max(first, unfinished - COLUMNS), stop):
                by_column[column].append(activity.dff)
        if not by_column:
            return None
        means = np.array([np.mean(frames, axis=0) for frames in by_column.values()])
        return Binned(np.array(list(by_column)), means[:, self._accepted])

    def _signals(self) -> tuple[dict[str, Binned], dict[str, list[tuple[float, bool]]]]:
        plan = self._plan.signals
        samples = defaultdict(list)
        changes: dict[str, list[tuple[float, bool]]] = defaultdict(list)
        for dataset, values in _taken_from(self._rows):
            group, _, name = dataset.partition("/")
            if group == STARTS:
                self._sample_s = dict.fromkeys(plan.inputs, float(values["time_s"][0]))
            elif group == INPUTS and len(values) and name in self._sample_s:
                times_s = self._sample_s[name] + np.arange(len(values)) / plan.input_rate_hz
                self._sample_s[name] += len(values) / plan.input_rate_hz
                samples[name].append((times_s, values))
            elif group == OUTPUTS:
                safe = plan.outputs[name].safe_level
                changes[name] += [(time_s, level != safe) for time_s, level, _ in values.tolist()]
        ends_s = [*self._sample_s.values(), *(each[-1][0] for each in changes.values())]
        self._now_s = max([self._now_s, *ends_s])
        inputs = {
            name: _extremes(*map(np.concatenate, zip(*pieces, strict=True)))
            for name, pieces in samples.items()
        }
        return inputs, {name: each[-_MOST_CHANGES:] for name, each in changes.items()}

    def _averages(self) -> list[Averaged]:
        responses = self.cells.responses() if self.cells else {}
        trials = sum(each.trials for each in responses.values())
        if trials == self._trials:
            return []
        self._trials = trials
        return [Averaged(self._run, responses)]

    def _state(self, is_running: bool) -> tuple[str, bool]:
        """In sentences, and whether any of them is a warning."""
        if self.cells is None:
            return "", False
        warnings = list(self.cells.warnings)
        if self.cells.has_ended and is_running:
            warnings = ["The readout has failed, and the run goes on. The log says why."]
        if self._is_field_lost:
            warnings.append("The field is not recognised, so there is no ΔF/F.")
        if self._skipped:
            warnings.append(f"{self._skipped:,} frames were skipped; a recording still has them.")
        if warnings:
            return " ".join(warnings), True
        return self.cells.doing, False


def _taken_from(queue: deque[Any]) -> list[Any]:
    return [queue.popleft() for _ in range(len(queue))]


def _extremes(times_s: NDArray[np.float64], volts: NDArray[np.float32]) -> Binned:
    """The least and the most in each column, so that no brief pulse is lost."""
    columns, starts = np.unique((times_s / COLUMN_S).astype(np.int64), return_index=True)
    least, most = np.minimum.reduceat(volts, starts), np.maximum.reduceat(volts, starts)
    return Binned(columns[-COLUMNS:], np.column_stack([least, most])[-COLUMNS:])


def _known(run: int, cells: "Neurons", found_in: Path | None) -> CellsKnown:
    from app.viewing.neurons.outlines import outline_of

    outlines = []
    for row, plane in enumerate(cells.plane.tolist()):
        y, x, _ = cells.body(row)
        if not cells.accepted[row]:
            y, x = y[:0], x[:0]
        outlines.append(outline_of(plane, y, x))
    return CellsKnown(run, outlines, cells.accepted, found_in)
