"""The last half minute of a run's cells, inputs and outputs, in columns of time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.live.neurons.news import COLUMNS, Batch, Binned, column_at


class History:
    """Each array has a row for each column of time, the newest last. NaN is unknown."""

    def __init__(self, inputs: Sequence[str] = (), outputs: Sequence[str] = ()) -> None:
        """An output that is not named here is added when it first changes."""
        self.last_column = COLUMNS - 1  # so a run fills the plot from the left, and then scrolls
        self.rows: list[int] = []  # of the cells that are read out, among all
        self.dff = _unknown(0)
        self.inputs = {name: _unknown(2) for name in inputs}  # the least and the most volts
        self.outputs = {name: np.zeros(COLUMNS, bool) for name in outputs}
        self._on_since: dict[str, int] = {}

    @property
    def first_column(self) -> int:
        return self.last_column + 1 - COLUMNS

    def begin_cells(self, accepted: NDArray[np.bool_]) -> None:
        self.rows = np.flatnonzero(accepted).tolist()
        self.dff = _unknown(len(self.rows))

    def add(self, batch: Batch) -> None:
        now = column_at(batch.now_s)
        self._scroll_to(now)
        if batch.dff and self.rows:
            places, values = self._in_view(batch.dff)
            self.dff[places] = values
        for name, binned in batch.inputs.items():
            places, values = self._in_view(binned)
            least, most = self.inputs[name].T
            least[places] = np.fmin(least[places], values[:, 0])
            most[places] = np.fmax(most[places], values[:, 1])
        for name, changes in batch.changes.items():
            self.outputs.setdefault(name, np.zeros(COLUMNS, bool))
            for time_s, is_on in changes:
                self._change(name, time_s, is_on)
        for name, since in self._on_since.items():
            self.outputs[name][self._place(since) : self._place(now + 1)] = True

    def _change(self, name: str, time_s: float, is_on: bool) -> None:
        if is_on:
            self._on_since.setdefault(name, column_at(time_s))
        elif (since := self._on_since.pop(name, None)) is not None:
            stop = max(column_at(time_s), since + 1)  # so that the briefest pulse is seen
            self.outputs[name][self._place(since) : self._place(stop)] = True

    def _place(self, column: int) -> int:
        return max(column - self.first_column, 0)

    def _in_view(self, binned: Binned) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        places = binned.columns - self.first_column
        is_seen = (places >= 0) & (places < COLUMNS)
        return places[is_seen], binned.values[is_seen]

    def _scroll_to(self, column: int) -> None:
        steps = min(column - self.last_column, COLUMNS)
        if steps <= 0:
            return
        self.last_column = column
        for values in (self.dff, *self.inputs.values()):
            _scroll(values, steps, np.nan)
        for is_on in self.outputs.values():
            _scroll(is_on, steps, False)


def _unknown(width: int) -> NDArray[np.float32]:
    return np.full((COLUMNS, width), np.nan, np.float32)


def _scroll(values: NDArray[Any], steps: int, blank: float) -> None:
    values[: COLUMNS - steps] = values[steps:]
    values[COLUMNS - steps :] = blank
