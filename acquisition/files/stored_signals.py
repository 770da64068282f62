"""Reading the inputs and stimuli of a recording, and the inputs that a result keeps of it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from numpy.typing import NDArray

from acquisition.errors import FileError
from acquisition.files.events import GivenStimuli
from acquisition.files.inputs import Input
from acquisition.files.point_table import PointTable, grouped, rows_of_frames
from acquisition.files.signals import FORMAT_VERSION, INPUTS, OUTPUTS, STARTS

JOINED_WITHIN_S = 0.2  # from the end of one pulse to the start of the next
_TIME_DECIMALS = 9
_VOLT_DECIMALS = 4  # finer than the steps of a DAQ, and few enough for a name to show them all
_NONE = np.empty(0, np.intp)

Reopen = Callable[[], AbstractContextManager[h5py.Group]]


class _Pulses(NamedTuple):
    """The times for which an output held one level that is not its safe one, as columns."""

    level: NDArray[np.float64]
    onset_s: NDArray[np.float64]
    end_s: NDArray[np.float64]
    trigger: NDArray[np.int64]
    row: NDArray[np.intp]  # of its point

    def at(self, rows: NDArray[Any]) -> "_Pulses":
        return _Pulses(*(column[rows] for column in self))


class RecordedSignals:
    """Each position has the inputs and the stimuli of its own points."""

    def __init__(self, file: h5py.File, path: Path, points: PointTable, last_s: float) -> None:
        """`last_s` is when the last stored frame ended."""
        self._inputs = read_inputs(file, path)
        outputs = _datasets(file, OUTPUTS, path)
        self._pulses = {name: _pulses(changes, points, last_s) for name, changes in outputs.items()}
        self._analog = {name for name, changes in outputs.items() if changes.attrs["is_analog"]}

        def by_position(rows: NDArray[np.intp]) -> dict[int, NDArray[np.intp]]:
            return grouped(points["position"].take(rows, mode="clip"), np.arange(len(rows)))

        # Sorted out once, so that a position costs no more in a file that has thousands.
        self._stretches_at = {
            name: by_position(np.searchsorted(points["segment"], whole.segments))
            for name, whole in self._inputs.items()
        }
        self._pulses_at = {name: by_position(pulses.row) for name, pulses in self._pulses.items()}

    def inputs_at(self, position: int) -> dict[str, Input]:
        return {
            name: whole.in_stretches(self._stretches_at[name].get(position, _NONE))
            for name, whole in self._inputs.items()
        }

    def stimuli_at(self, position: int) -> tuple[GivenStimuli, ...]:
        given: list[GivenStimuli] = []
        for name, pulses in self._pulses.items():
            own = pulses.at(self._pulses_at[name].get(position, _NONE))
            for alike in _by_level(own):
                volts = float(alike.level[0]) if name in self._analog else None
                given.append(_joined(name, volts, alike))
        return tuple(given)


def read_inputs(file: h5py.Group, path: Path, reopen: Reopen | None = None) -> dict[str, Input]:
    """`reopen` gives the file for each reading, where it does not stay open."""
    datasets = _datasets(file, INPUTS, path)
    if not datasets:
        return {}

    def read(name: str, first: int, stop: int) -> NDArray[np.float32]:
        if reopen is None:
            return datasets[name][first:stop]
        with reopen() as current:
            return current[INPUTS][name][first:stop]

    starts = file[STARTS][:]
    # A commit may have come between the samples of one input and those of the next.
    stored = min(map(len, datasets.values()))
    counts = np.diff(np.minimum(starts["sample"], stored), append=stored)
    inputs = {}
    for name, dataset in datasets.items():
        whole = Input(
            rate_hz=float(dataset.attrs["rate_hz"]),
            starts_s=starts["time_s"],
            counts=counts,
            segments=starts["segment"],
            stored_at=starts["sample"],
            read_stored=partial(read, name),
        )
        inputs[name] = whole.shortened(counts)
    return inputs


def _datasets(file: h5py.Group, name: str, path: Path) -> dict[str, h5py.Dataset]:
    """Files of earlier releases have no such group."""
    if name not in file:
        return {}
    version = file[name].attrs["format_version"]
    if version > FORMAT_VERSION:
        raise FileError(
            f"{path} has its inputs and stimuli in format {version}, and this Photonloom reads "
            f"up to {FORMAT_VERSION}: please upgrade"
        )
    return dict(file[name].items())


def _pulses(dataset: h5py.Dataset, points: PointTable, last_s: float) -> _Pulses:
    changes = dataset[:]
    safe_level = np.round(dataset.attrs["safe_level"], _VOLT_DECIMALS)
    times_s = changes["time_s"]
    # A pulse has no end in a recording that was killed during it, or is still being written.
    ends_s = np.maximum(np.append(times_s, last_s)[1:], times_s)
    pulses = _Pulses(
        level=np.round(changes["level"], _VOLT_DECIMALS) + 0.0,  # which makes -0 into 0
        onset_s=times_s,
        end_s=ends_s,
        trigger=changes["trigger"],
        row=rows_of_frames(points, changes["trigger"]),
    )
    return pulses.at(pulses.level != safe_level)


def _by_level(pulses: _Pulses) -> Iterator[_Pulses]:
    order = np.argsort(pulses.level, kind="stable")
    _, firsts = np.unique(pulses.level[order], return_index=True)
    return map(pulses.at, np.split(order, firsts)[1:])


def _joined(output: str, volts: float | None, pulses: _Pulses) -> GivenStimuli:
    """Pulses of one point that follow one another closely are one stimulus."""
    gaps_s = np.round(pulses.onset_s[1:] - pulses.end_s[:-1], _TIME_DECIMALS)
    is_apart = (gaps_s > JOINED_WITHIN_S) | (np.diff(pulses.row) != 0)
    firsts = np.flatnonzero(np.append(True, is_apart))
    lasts = np.flatnonzero(np.append(is_apart, True))
    onsets_s = pulses.onset_s[firsts]
    return GivenStimuli(
        output=output,
        volts=volts,
        onsets_s=np.round(onsets_s, _TIME_DECIMALS).tolist(),
        durations_s=np.round(pulses.end_s[lasts] - onsets_s, _TIME_DECIMALS).tolist(),
        triggers=pulses.trigger[firsts].tolist(),
        pulses=(lasts - firsts + 1).tolist(),
    )
