"""When things happened, as NWB has it: frames, markers, trials and spoilt frames."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pynwb import NWBFile, TimeSeries
from pynwb.event import EventsTable

from acquisition.files.hdf5 import storable
from acquisition.files.neurons.reading import NeuronResult
from app.jobs.neurons.events import marked_s
from reconstruction.neurons.motion.spoilt import Spoilt
from reconstruction.neurons.stretches import frame_period_s

_EVEN_WITHIN_S = 1e-6


class Clock:
    """The times of a result's frames. `rate_hz` is for one that has none."""

    def __init__(self, result: NeuronResult, rate_hz: float | None) -> None:
        self._planes_s = result.series.provenance.times_s
        if result.times_s is None:
            assert rate_hz
            self.starts_s = np.arange(result.frames) / rate_hz
        else:
            self.starts_s = _filled(result.times_s)
        self.period_s = frame_period_s(self.starts_s) or 0.0
        self._timed: dict[int, TimeSeries] = {}  # the first series of each plane

    def of_plane(self, plane: int) -> NDArray[np.float64]:
        """A blank frame gets the time at which it was due."""
        if self._planes_s is None:
            return self.starts_s
        return self.starts_s + _filled(self._planes_s[:, plane, 0] - self.starts_s)

    def series(self, kind: type, plane: int, **fields: Any) -> Any:
        """A TimeSeries with a rate if the frames are even, and else with shared timestamps."""
        times_s = self.of_plane(plane)
        even_s, step_s = np.linspace(times_s[0], times_s[-1], len(times_s), retstep=True)
        if abs(times_s - even_s).max() < _EVEN_WITHIN_S:
            return kind(starting_time=float(times_s[0]), rate=float(1 / step_s), **fields)
        series = kind(timestamps=self._timed.get(plane, times_s), **fields)
        self._timed.setdefault(plane, series)
        return series

    def span(self, times: range) -> dict[str, float]:
        start_s, last_s = self.starts_s[[times[0], times[-1]]].tolist()
        return {"start_time": start_s, "stop_time": last_s + self.period_s}


def _filled(values: NDArray[np.float64]) -> NDArray[np.float64]:
    known = np.flatnonzero(np.isfinite(values))
    if not len(known):
        return np.zeros(len(values))
    return np.interp(np.arange(len(values)), known, values[known])


def add_intervals(nwb: NWBFile, result: NeuronResult, clock: Clock) -> None:
    if len(result.stretches) > 1:
        for stretch in result.stretches:
            nwb.add_epoch(**clock.span(stretch), tags=["imaging"])
    _add_markers(nwb, result, clock)
    _add_trials(nwb, result, clock)
    _add_invalid_times(nwb, result, clock)


def _add_markers(nwb: NWBFile, result: NeuronResult, clock: Clock) -> None:
    facts = result.series.provenance
    markers = [(marked_s(each, facts, clock.starts_s), each.text) for each in facts.markers]
    if not markers:
        return
    table = EventsTable(name="markers", description="The markers that were set in the recording.")
    table.add_column("text", "What the marker says.")
    for time_s, text in sorted(markers):
        table.add_row(timestamp=time_s, text=storable(text))
    nwb.add_events_table(table)


def _add_trials(nwb: NWBFile, result: NeuronResult, clock: Clock) -> None:
    """Events that came at one moment make one trial."""
    trials = result.trials
    if trials is None or not len(trials.onset_s):
        return
    nwb.add_trial_column("onset_time", "When the event came, in seconds.")
    nwb.add_trial_column("condition", "The name of its stimulus, or the text of its marker.")
    for onset_s in np.unique(trials.onset_s).tolist():
        texts = [trials.conditions[each] for each in trials.condition[trials.onset_s == onset_s]]
        nwb.add_trial(
            start_time=onset_s + float(trials.lag_s[0]),
            stop_time=onset_s + float(trials.lag_s[-1]) + clock.period_s,
            onset_time=onset_s,
            condition="; ".join(texts),
        )


def _add_invalid_times(nwb: NWBFile, result: NeuronResult, clock: Clock) -> None:
    """A row for each run of time points in which the same is wrong with the same planes."""
    causes = {int(cause): cause.name.lower().replace("_", " ") for cause in Spoilt} | {-1: "blank"}
    states = np.where(result.series.blank[:, :, 0], -1, result.spoilt.astype(int))
    changes = np.flatnonzero(np.diff(states, axis=0).any(axis=1)) + 1
    edges = sorted({*changes.tolist(), *(each.start for each in result.stretches), result.frames})
    for start, stop in pairwise(edges):
        state = states[start].tolist()
        tags = [f"plane {z}: {causes[cause]}" for z, cause in enumerate(state) if cause]
        if tags:
            nwb.add_invalid_time_interval(**clock.span(range(start, stop)), tags=tags)
