"""Accepting, rejecting, merging and adding neurons, with undo. Nothing here changes a file."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from acquisition.errors import SettingsError
from acquisition.files.neurons.reading import NeuronResult, raster_starts
from acquisition.files.neurons.table import Decision, Neurons, Origin, Traces
from acquisition.files.neurons.writing import binned
from app.jobs.neurons.merging import merged
from app.jobs.neurons.nearness import stray_part


class FarApart(SettingsError):
    """Neurons that are merged only on request, as the pieces of a dendrite may be."""


class Curation:
    """A result with the decisions made so far. Its methods take rows, which count from 0.

    A decision that cannot be made raises a SettingsError, and changes nothing. `merge` and the
    methods that give traces read the file, so they are not for the window's thread.
    """

    def __init__(self, result: NeuronResult) -> None:
        self.result = result
        self.neurons: Neurons = result.neurons  # a new value after each change
        self.decisions: list[Decision] = list(result.decisions)  # those that can be undone
        self.undone: list[Decision] = []  # those that can be redone, the next one last
        self._all = result.neurons  # with the unsaved rows that `redo` would bring back
        self._unsaved: list[Traces] = []  # of the rows after the result's own

    @property
    def is_changed(self) -> bool:
        """Whether there is anything to save."""
        return tuple(self.decisions) != self.result.decisions or bool(self.added)

    @property
    def added(self) -> list[Traces]:
        """The traces of the rows that the file does not have yet."""
        return self._unsaved[: len(self.neurons) - len(self.result.neurons)]

    def accept(self, rows: Iterable[int]) -> None:
        changing = tuple(row for row in self._checked(rows) if not self.neurons.accepted[row])
        self._check_counted_once(changing)
        if changing:
            self._decide(Decision(action="accept", accepted=changing))

    def reject(self, rows: Iterable[int]) -> None:
        changing = tuple(row for row in self._checked(rows) if self.neurons.accepted[row])
        if changing:
            self._decide(Decision(action="reject", rejected=changing))

    def merge(self, rows: Iterable[int], *, far_apart: bool = False) -> int:
        """Make one neuron of several accepted ones, and return its row."""
        parts = self._checked(rows)
        if len(parts) < 2:
            raise SettingsError("a merge takes at least two different neurons")
        for row in parts:
            if not self.neurons.accepted[row]:
                raise SettingsError(f"neuron {row + 1} is not accepted, so it cannot be merged")
        if len(set(self.neurons.plane[list(parts)])) > 1:
            numbers = ", ".join(str(row + 1) for row in parts)
            raise SettingsError(
                f"neurons {numbers} are not in one plane: "
                "if they are the same cell, keep the best and reject the rest"
            )
        if not far_apart and (stray := stray_part(self.neurons, parts)) is not None:
            raise FarApart(f"neurons {parts[0] + 1} and {stray + 1} are more than a cell apart")
        neuron, traces = merged(self.result, self.neurons, parts, [*map(self.traces, parts)])
        row = len(self.neurons)
        self._decide(Decision(action="merge", accepted=(row,), rejected=parts), (neuron, traces))
        return row

    def add_drawn(
        self,
        plane: int,
        footprint: NDArray[np.floating | np.bool_],
        traces: Traces,
        snr: float,
        decay_s: float = np.nan,
        dark_at_rest: bool = False,
    ) -> int:
        """Add a cell with that mask or those weights (y, x), and return its row."""
        shape = self.neurons.shape
        if footprint.shape != shape[1:] or not 0 <= plane < shape[0] or not footprint.any():
            raise SettingsError(f"the drawn cell covers no pixel of {self.result.path.name}")
        for kind in self.result.kinds:
            if np.shape(getattr(traces, kind)) != (self.result.frames,):
                raise ValueError(f"the drawn cell needs {self.result.frames} values of {kind}")
        weights = footprint.astype(np.float32).reshape(1, -1)
        footprints = sparse.csr_array(weights / weights.max())
        neuron = Neurons.of(
            shape,
            plane,
            footprints,
            snr=snr,
            decay_s=decay_s,
            dark_at_rest=dark_at_rest,
            origin=Origin.DRAWN,
        )
        row = len(self.neurons)
        self._decide(Decision(action="draw", accepted=(row,)), (neuron, traces))
        return row

    def undo(self) -> Decision:
        """Take back the latest decision, even a saved one, and return it."""
        if not self.decisions:
            raise SettingsError(f"{self.result.path.name} has no decision left to undo")
        decision = self.decisions.pop()
        self.undone.append(decision)
        self._mark(accepted=decision.rejected, rejected=decision.accepted)
        return decision

    def redo(self) -> Decision:
        if not self.undone:
            raise SettingsError("there is no decision to redo")
        decision = self.undone.pop()
        self.decisions.append(decision)
        self._mark(accepted=decision.accepted, rejected=decision.rejected)
        return decision

    def traces(self, row: int) -> Traces:
        saved = len(self.result.neurons)
        return self.result.traces(row) if row < saved else self._unsaved[row - saved]

    def trace(self, row: int, kind: str = "dff") -> NDArray[np.float32]:
        """As the result's own, and so are the next two, with the unsaved rows."""
        if row < len(self.result.neurons):
            return self.result.trace(row, kind)
        return getattr(self.traces(row), kind)

    def at_time(self, time: int, kind: str = "dff") -> NDArray[np.float32]:
        added = np.array([getattr(traces, kind)[time] for traces in self.added], np.float32)
        return np.append(self.result.at_time(time, kind), added)

    def raster(self, columns: int, times: range | None = None) -> NDArray[np.float32]:
        times = range(self.result.frames) if times is None else times
        raster = self.result.raster(columns, times)
        starts = raster_starts(len(times), raster.shape[1])
        added = [binned(traces.dff[times.start : times.stop], starts) for traces in self.added]
        return np.vstack([raster, *added])

    def saved_as(self, result: NeuronResult) -> None:
        """Go on from the result that these decisions have just been saved in."""
        self._unsaved = self._unsaved[len(self.added) :]
        waiting = self._all.after(len(self.neurons))
        self.result = result
        self.neurons = result.neurons
        self._all = result.neurons.followed_by(waiting)

    def _checked(self, rows: Iterable[int]) -> tuple[int, ...]:
        unique = tuple(dict.fromkeys(map(int, rows)))
        for row in unique:
            if not 0 <= row < len(self.neurons):
                raise SettingsError(
                    f"{self.result.path.name} has no neuron {row + 1}: "
                    f"it has {len(self.neurons)}, counted from 1"
                )
        return unique

    def _check_counted_once(self, rows: tuple[int, ...]) -> None:
        """A merged neuron and a part of it hold the same light."""
        holder = {piece: row for row in self.neurons.accepted_rows for piece in self._pieces(row)}
        for row in rows:
            for piece in self._pieces(row):
                if holder.setdefault(piece, row) != row:
                    other = holder[piece] + 1
                    raise SettingsError(
                        f"neurons {row + 1} and {other} share their light since a merge, "
                        f"so only one can be accepted: reject {other} first"
                    )

    def _pieces(self, row: int) -> list[int]:
        """The rows that were never merged, of which this one consists."""
        return [piece for part in self.neurons.parts[row] for piece in self._pieces(part)] or [row]

    def _decide(self, decision: Decision, new: tuple[Neurons, Traces] | None = None) -> None:
        self._unsaved = self.added
        self._all = self.neurons
        if new:
            neuron, traces = new
            self._all = self._all.followed_by(neuron)
            self._unsaved.append(traces)
        self.undone = [decision]
        self.redo()

    def _mark(self, *, accepted: tuple[int, ...], rejected: tuple[int, ...]) -> None:
        is_accepted = self._all.accepted.copy()
        is_accepted[list(accepted)] = True
        is_accepted[list(rejected)] = False
        self._all = replace(self._all, accepted=is_accepted)
        # An unsaved row is there only while the decision that made it stands.
        made = [row + 1 for decision in self.decisions for row in decision.accepted]
        self.neurons = self._all.first(max([len(self.result.neurons), *made]))
