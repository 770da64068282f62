"""The `/trial_triggers` of a recording: when edges started its trials, and which were missed."""

from collections.abc import Mapping, Sequence

import h5py
import numpy as np

from acquisition.files.hdf5 import Rows

_STARTS = "trial_triggers/starts"
_MISSED = "trial_triggers/missed"
_START = np.dtype([("time_point", "i4"), ("time_s", "f8"), ("error_s", "f8")])
_MISS = np.dtype([("trials_begun", "i4"), ("edges", "i8")])
_TOLERATED_ERROR_S = 0.01
_MOST_NAMED = 5


def trial_row(time_point: int, time_s: float, error_s: float) -> Rows:
    """A trial's edge came then, give or take that error."""
    return Rows(_STARTS, np.array([(time_point, time_s, error_s)], _START))


def missed_row(trials_begun: int, edges: int) -> Rows:
    """Those edges started nothing, and came when that many trials had begun."""
    return Rows(_MISSED, np.array([(trials_begun, edges)], _MISS))


def stored_trial_warnings(file: h5py.File) -> list[str]:
    missed = dict(file[_MISSED][:].tolist()) if _MISSED in file else {}
    errors_s = file[_STARTS]["error_s"].tolist() if _STARTS in file else []
    return trial_warnings(missed, errors_s)


def trial_warnings(missed: Mapping[int, int], errors_s: Sequence[float]) -> list[str]:
    """`missed` counts edges by the number of trials that had begun."""
    sentences = []
    if missed:
        places = [f"{edges} {_when(begun)}" for begun, edges in missed.items()]
        if len(places) > _MOST_NAMED:
            places[_MOST_NAMED:] = ["more later"]
        sentences.append(
            f"{sum(missed.values())} of the trigger's edges started no trial, because one was "
            f"running or the next was not yet armed: {', '.join(places)}."
        )
    doubtful_s = [error_s for error_s in errors_s if error_s > _TOLERATED_ERROR_S]
    if doubtful_s:
        sentences.append(
            f"The computer was held up as {len(doubtful_s)} of the trials began, so their start "
            f"times may be wrong by up to {max(doubtful_s):.2g} s. Times within a trial are right."
        )
    return sentences


def _when(trials_begun: int) -> str:
    if trials_begun:
        return f"after the start of time point {trials_begun - 1}"
    return "before the first trial"
