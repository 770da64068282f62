"""What follows from the accepted neurons, and so is worked out anew when they change."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acquisition.files.neurons.table import Trials
from app.jobs.neurons.curation import Curation
from app.jobs.neurons.grouping import groups_of
from app.jobs.neurons.merging import timeline_of, trusted
from app.jobs.neurons.responses import conditions_of, trials_of
from reconstruction.neurons.trials import FALSE_DISCOVERY_RATE, adjusted
from reconstruction.progress import Progress


def regrouped(
    curation: Curation, progress: Progress
) -> tuple[NDArray[np.float32], list[int], NDArray[np.int32]]:
    """The correlation, the rows that it is between, and every neuron's group.

    The correlation keeps its rows and gains the new ones. Only accepted neurons form groups.
    """
    result, neurons = curation.result, curation.neurons
    rows = result.correlation_rows + list(range(len(result.neurons), len(neurons)))
    given = timeline_of(result), result.shifts_px, result.motion_left_px
    correlation = result.correlation
    if curation.added:
        correlation, _ = groups_of(_trusted_dff(curation, rows, progress.part(0, 0.5)), *given)
    accepted = [row for row in rows if neurons.accepted[row]]
    groups = np.zeros(len(neurons), np.int32)
    _, groups[accepted] = groups_of(_trusted_dff(curation, accepted, progress.part(0.5, 1)), *given)
    return correlation, rows, groups


def revised_trials(curation: Curation) -> Trials | None:
    """With the new rows. False discoveries are counted among the accepted neurons alone."""
    trials, timeline = curation.result.trials, timeline_of(curation.result)
    if trials is None:
        return None
    rows = range(len(curation.result.neurons), len(curation.neurons))
    events = {
        text: trials.onset_s[trials.condition == number].tolist()
        for number, text in enumerate(trials.conditions)
    }
    before_s, after_s = -trials.lag_s[0], trials.lag_s[-1] + timeline.period_s
    conditions = conditions_of(events, timeline, before_s, after_s)
    new = trials_of(conditions, timeline, _trusted_dff(curation, rows, Progress(None)), len(rows))
    tables: dict[str, Any] = {
        name: np.concatenate([getattr(trials, name), getattr(new, name)])
        for name in ("average", "error", "response", "p_value")
    }
    p_values = np.where(curation.neurons.accepted[:, None], tables["p_value"], np.nan)
    return replace(trials, **tables, responsive=adjusted(p_values) <= FALSE_DISCOVERY_RATE)


def _trusted_dff(
    curation: Curation, rows: Sequence[int], progress: Progress
) -> Iterator[NDArray[np.float32]]:
    """Of rows in rising order."""
    result = curation.result
    saved = [row for row in rows if row < len(result.neurons)]
    traces = chain(result.each_trace(saved), map(curation.trace, rows[len(saved) :]))
    for done, (row, dff) in enumerate(zip(rows, traces, strict=True)):
        progress(done / len(rows))
        yield trusted(result, curation.neurons.plane[row], dff)
