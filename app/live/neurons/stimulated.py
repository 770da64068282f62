"""The running trial averages of each kind of stimulus that a run gives."""

from copy import deepcopy

from acquisition.files.events import stimulus_name
from acquisition.files.hdf5 import Rows
from acquisition.files.signals import OUTPUTS
from acquisition.files.stored_signals import JOINED_WITHIN_S
from acquisition.plan import SignalPlan
from app.live.neurons.activity import Activity
from reconstruction.neurons.live.averages import Responses, RunningAverage

_MOST_KINDS = 16


class Stimulated:
    """Only timed outputs count: a pulse that cells set off would seem to have caused them."""

    def __init__(self, plan: SignalPlan, cells: int, period_s: float) -> None:
        self._outputs = plan.outputs
        self._averages: dict[str, RunningAverage] = {}
        self._pulsing: dict[str, RunningAverage | None] = {}  # by output
        # It has the frames before a new kind's first pulse.
        self._spare = RunningAverage(cells, period_s, JOINED_WITHIN_S)

    def hear(self, rows: Rows) -> None:
        name = rows.dataset.removeprefix(f"{OUTPUTS}/")
        output = self._outputs[name]
        if not output.is_timed:
            return
        for time_s, level, _ in rows.values.tolist():
            if ending := self._pulsing.pop(name, None):
                ending.end_pulse(time_s)
            if level != output.safe_level:
                kind = stimulus_name(name, level if output.is_analog else None)
                self._pulsing[name] = average = self._average_of(kind)
                if average:
                    average.begin_pulse(time_s)

    def add(self, activity: Activity) -> None:
        for average in (self._spare, *self._averages.values()):
            average.add(activity.time_s, activity.dff)

    def finish(self) -> None:
        for average in self._averages.values():
            average.finish()

    def responses(self) -> dict[str, Responses]:
        return {kind: average.responses() for kind, average in self._averages.items()}

    def _average_of(self, kind: str) -> RunningAverage | None:
        if kind not in self._averages and len(self._averages) < _MOST_KINDS:
            self._averages[kind] = deepcopy(self._spare)
        return self._averages.get(kind)
