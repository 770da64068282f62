"""Reading a run's changes. Holding may correct millions of times, so those are summed up."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import h5py
import numpy as np
from numpy.typing import NDArray

from acquisition.files.events import BY_HOLDING, Change, Corrections
from acquisition.files.point_table import CHANGES, grouped

_MOST_OF_A_RECORDING = 1000  # corrections of one setting at one position
_MOST_OF_A_RESULT = 10  # which show on a time line how far holding had got


class Changes(NamedTuple):
    """Those of one position, or those that were made to all positions."""

    listed: tuple[Change, ...] = ()  # all of the user's, and an even choice of holding's
    corrections: tuple[Corrections, ...] = ()


class RecordedChanges:
    """The table of changes, whose rows are looked at only for a position that is asked for."""

    def __init__(self, file: h5py.Group) -> None:
        self._rows_at: dict[int, NDArray[np.intp]] = {}
        if CHANGES in file:
            self._table = file[CHANGES][:]
            self._rows_at = grouped(self._table["position"], np.arange(len(self._table)))

    def at(self, position: int) -> Changes:
        if position not in self._rows_at:
            return Changes()
        rows = self._rows_at[position]
        is_held = self._table["cause"][rows] == BY_HOLDING.encode()
        listed = [rows[~is_held]]
        corrections = []
        for setting, own in self._by_setting(rows[is_held]):
            listed.append(own[_spread(len(own), _MOST_OF_A_RECORDING)])
            times_s, values = self._table["time_s"][own], self._table["value"][own]
            corrections.append(_summed_up(setting, times_s, values))
        in_order = self._table[np.sort(np.concatenate(listed))]
        return Changes(tuple(map(_change, in_order.tolist())), tuple(corrections))

    def steps_um(self, setting: str) -> dict[int, float]:
        """By position, how far that setting was moved in all."""
        if not self._rows_at:
            return {}
        steps_um = np.where(self._table["setting"] == setting.encode(), self._table["step_um"], 0)
        return {position: float(steps_um[rows].sum()) for position, rows in self._rows_at.items()}

    def _by_setting(self, rows: NDArray[np.intp]) -> Iterator[tuple[str, NDArray[np.intp]]]:
        """There are only a few settings, so this is far quicker than sorting the texts."""
        settings = self._table["setting"][rows]
        is_left = np.ones(len(rows), bool)
        while is_left.any():
            setting = settings[is_left.argmax()]
            is_same = settings == setting
            is_left &= ~is_same
            yield setting.decode(), rows[is_same]


def for_a_result(changes: Sequence[Change]) -> tuple[Change, ...]:
    """All of the user's, and a few of holding's for each setting."""
    kept = [change for change in changes if change.cause != BY_HOLDING]
    held: dict[str, list[Change]] = {}
    for change in changes:
        if change.cause == BY_HOLDING:
            held.setdefault(change.setting, []).append(change)
    for own in held.values():
        kept += [own[number] for number in _spread(len(own), _MOST_OF_A_RESULT)]
    return tuple(sorted(kept))


def _spread(count: int, most: int) -> NDArray[np.intp]:
    """The numbers of at most so many of `count` things, evenly from the first to the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.intp)


def _change(row: tuple[Any, ...]) -> Change:
    time_s, trigger, _, setting, value, cause, *_ = row
    return Change(time_s, trigger, setting.decode(), value, cause.decode())


def _summed_up(setting: str, times_s: NDArray[Any], values: NDArray[Any]) -> Corrections:
    return Corrections(
        setting=setting,
        count=len(values),
        first_s=float(times_s[0]),
        last_s=float(times_s[-1]),
        lowest=float(values.min()),
        highest=float(values.max()),
        last=float(values[-1]),
    )
