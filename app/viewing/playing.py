"""Which time point a playing movie shows, and where its markers lie."""

import numpy as np
from numpy.typing import NDArray

from acquisition.files.series import Series
from app.viewing.changes import changes_by_time
from app.viewing.matching import clock_s

_LONGEST_REAL_TIME_STEP_S = 1.0
_ROUNDING_S = 1e-8  # a stimulus that begins with a frame belongs to it


def time_at(clock: NDArray[np.float64], start: int, elapsed_s: float) -> int:
    """The time point that is due so long after `start`. After the last, it begins again."""
    if len(clock) < 2 or clock[-1] <= clock[0]:
        return start
    round_s = (clock[-1] - clock[0]) * len(clock) / (len(clock) - 1)  # the last gets its turn too
    due_s = clock[0] + (clock[start] - clock[0] + elapsed_s) % round_s
    return max(int(np.searchsorted(clock, due_s + 1e-9, side="right")) - 1, 0)


def suits_real_time(clock: NDArray[np.float64] | None) -> bool:
    """Nobody waits for a time-lapse."""
    if clock is None or len(clock) < 2:
        return False
    return bool(0 < np.median(np.diff(clock)) <= _LONGEST_REAL_TIME_STEP_S)


def markers_by_time(series: Series) -> dict[int, str]:
    """The texts of the markers, stimuli and changes that go with each time point."""
    clock = clock_s(series)
    if clock is None or len(clock) < 2:
        return {}
    step_s = float(np.diff(clock).max())
    texts: dict[int, list[str]] = {}
    for marker in series.provenance.markers:
        if clock[0] - step_s <= marker.time_s <= clock[-1] + step_s:  # a part has fewer
            time = max(int(np.searchsorted(clock, marker.time_s, side="right")) - 1, 0)
            texts.setdefault(time, []).append(marker.text)
    for given in series.provenance.stimuli:
        onsets_s, name = np.add(given.onsets_s, _ROUNDING_S), given.name
        onsets_s = onsets_s[(clock[0] <= onsets_s) & (onsets_s < clock[-1] + step_s)]
        for time in np.unique(np.searchsorted(clock, onsets_s, side="right") - 1).tolist():
            texts.setdefault(time, []).append(name)
    for time, changes in changes_by_time(series.provenance.changes, clock).items():
        texts.setdefault(time, []).extend(changes)
    return {time: "; ".join(each) for time, each in texts.items()}
