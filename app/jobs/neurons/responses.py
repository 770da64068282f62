"""The trial averages of all neurons, for each condition, and which neurons respond."""

from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from acquisition.files.neurons.table import Trials
from app.jobs.neurons.events import Events
from reconstruction.neurons.timeline import Timeline
from reconstruction.neurons.trials import FALSE_DISCOVERY_RATE, TrialFrames, adjusted

Conditions = Mapping[str, TrialFrames]

_USUAL_BEFORE_S = 1.0


def conditions_of(
    events: Events, timeline: Timeline, before_s: float | None, after_s: float | None
) -> Conditions:
    """Those that have a trial within the movie."""
    third_s = _third_of_a_trial_s(events, timeline)
    before_s = third_s if before_s is None else before_s
    after_s = after_s or 2 * third_s
    found = {
        text: TrialFrames(times_s, timeline, before_s, after_s) for text, times_s in events.items()
    }
    return {text: frames for text, frames in found.items() if len(frames.events_s)}


def _third_of_a_trial_s(events: Events, timeline: Timeline) -> float:
    """Trials that overlap would have the last response in their time before."""
    intervals_s = [np.median(np.diff(np.sort(each))) for each in events.values() if len(each) > 1]
    third_s = float(min([_USUAL_BEFORE_S, *np.divide(intervals_s, 3)]))
    return max(third_s, min(timeline.period_s, _USUAL_BEFORE_S))


def trials_of(
    conditions: Conditions, timeline: Timeline, traces: Iterable[NDArray[np.float32]], count: int
) -> Trials:
    """Of so many traces of ΔF/F, which are NaN in spoilt frames. Lags that no trial has are cut."""
    each = list(conditions.values())
    is_seen = np.any([frames.is_seen for frames in each], axis=0)
    lags = each[0].lags[is_seen]
    average, error = np.empty((2, count, len(each), len(lags)), np.float32)
    response, p_value = np.empty((2, count, len(each)))
    for row, trace in enumerate(traces):
        for condition, frames in enumerate(each):
            found = frames.average(trace)
            place = row, condition
            average[place], error[place] = found.mean[is_seen], found.standard_error[is_seen]
            response[place], p_value[place] = found.response, found.p_value
    return Trials(
        conditions=tuple(conditions),
        condition=np.repeat(np.arange(len(each)), [len(frames.onsets) for frames in each]),
        onset=np.concatenate([frames.onsets for frames in each]),
        onset_s=np.concatenate([frames.events_s for frames in each]),
        lag=lags,
        lag_s=lags.astype(np.float64) * timeline.period_s,
        average=average,
        error=error,
        response=response,
        p_value=p_value,
        responsive=adjusted(p_value) <= FALSE_DISCOVERY_RATE,
    )
