"""The rows of a new result: which cell each neuron is, and what is known of it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from acquisition.files.neurons.table import Neurons, Traces
from app.jobs.neurons.activity import Activity
from app.jobs.neurons.cells import Cells


@dataclass(frozen=True, eq=False)
class Rows:
    """A neuron that is not accepted was not read, and its traces are NaN."""

    neurons: Neurons
    cells: dict[int, int]  # of the accepted rows, their numbers in `activity`
    activity: Activity
    frames: int

    @classmethod
    def best_first(
        cls,
        cells: Cells,
        activity: Activity,
        shape: tuple[int, int, int],
        frames: int,
        min_snr: float,
    ) -> Self:
        """Of cells that were found."""
        kept = np.count_nonzero(activity.snr >= min_snr)
        order = np.argsort(-activity.snr, kind="stable")[:kept]
        neurons = Neurons.of(
            shape,
            cells.planes[order],
            cells.footprints[order],
            snr=activity.snr[order],
            p_value=cells.p_values[order],
            decay_s=activity.decay_s[order],
            dark_at_rest=activity.dark_at_rest[order],
        )
        return cls(neurons, dict(enumerate(order.tolist())), activity, frames)

    @classmethod
    def as_numbered(cls, neurons: Neurons, activity: Activity, frames: int) -> Self:
        """Of reused neurons, the accepted ones of which are the cells of `activity`."""
        columns = {}
        for name in ("snr", "decay_s", "dark_at_rest"):
            columns[name] = getattr(neurons, name).copy()
            columns[name][neurons.accepted] = getattr(activity, name)
        cells = {row: cell for cell, row in enumerate(neurons.accepted_rows)}
        return cls(replace(neurons, **columns), cells, activity, frames)

    def trusted_dff(self, row: int) -> NDArray[np.float32]:
        return self.activity.trusted_dff(self.cells[row]) if row in self.cells else self._empty()

    def traces(self, row: int) -> Traces:
        if row in self.cells:
            return self.activity.traces(self.cells[row])
        return Traces(*(self._empty() for _ in Traces._fields))

    def _empty(self) -> NDArray[np.float32]:
        return np.full(self.frames, np.nan, np.float32)
