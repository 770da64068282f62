"""The pauses, moves and powers of a run, as texts on its time line."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from acquisition.files.events import BY_HOLDING, PAUSED, Change
from app.wording import duration_text

_MOST_HOLDING_MARKS = 10
_FORMS = {
    "focus_um": "focus {:g} µm",
    "stage_x_um": "stage x {:g} µm",
    "stage_y_um": "stage y {:g} µm",
    "laser_mw": "power {:g} mW",
}


def changes_by_time(changes: Sequence[Change], clock: NDArray[np.float64]) -> dict[int, list[str]]:
    """Each goes to the first time point that began after it.

    Holding corrects at almost every time point, so only a few marks say how far it had got.
    """
    step_s = float(np.diff(clock).max())
    shown = [each for each in changes if clock[0] - step_s <= each.time_s <= clock[-1] + step_s]
    times = np.searchsorted(clock, [each.time_s for each in shown]).clip(max=len(clock) - 1)
    by_user: dict[int, dict[str, str]] = {}  # of a setting's changes, only the last counts
    held: dict[int, dict[str, str]] = {}
    paused_s = None
    for time, change in zip(times.tolist(), shown, strict=True):
        text = ""
        if change.setting != PAUSED:
            text = _describe(change)
        elif change.value:
            text, paused_s = "paused", change.time_s
        elif paused_s is not None:
            text = f"paused for {duration_text(change.time_s - paused_s)}"
        if text:
            group = held if change.cause == BY_HOLDING else by_user
            group.setdefault(time, {})[change.setting] = text

    texts = {time: list(each.values()) for time, each in by_user.items()}
    stride = max(math.ceil(len(held) / _MOST_HOLDING_MARKS), 1)
    for time in list(held)[::-stride]:
        texts.setdefault(time, []).append(f"held at {', '.join(held[time].values())}")
    return texts


def _describe(change: Change) -> str:
    value = round(change.value, 3) if change.setting.endswith("_um") else change.value
    if change.setting in _FORMS:
        return _FORMS[change.setting].format(value)
    colour = change.setting.removeprefix("colour_mw[").removesuffix("]")
    return f"colour {colour} at {value:g} mW"
