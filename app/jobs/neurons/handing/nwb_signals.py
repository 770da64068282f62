"""A recording's stimuli as NWB's intervals, and its inputs as time series."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from hdmf.common import VectorData
from pynwb import H5DataIO, NWBFile, TimeSeries
from pynwb.epoch import TimeIntervals

from acquisition.files import hdf5
from acquisition.files.inputs import Input
from acquisition.files.provenance import Provenance
from acquisition.files.stored_signals import JOINED_WITHIN_S
from app.jobs.neurons.handing.nwb_times import Clock
from reconstruction.progress import Progress

_CHUNK_SAMPLES = 2**16
_COLUMNS = {
    "start_time": "When its first pulse began, in seconds.",
    "stop_time": "When its last pulse ended, in seconds.",
    "duration": "From its start to its stop, in seconds.",
    "condition": "Its output, and its volts if that is analog.",
    "output": "The output of the rig that gave it.",
    "volts": "The level of an analog output, or NaN for a digital one.",
    "pulses": f"How many pulses it has, each within {JOINED_WITHIN_S:g} s of the last.",
}


def add_stimuli(nwb: NWBFile, facts: Provenance, clock: Clock) -> None:
    """Those that overlap the result's time, which may be a part of the recording's."""
    first_s, last_s = clock.starts_s[0], clock.starts_s[-1] + clock.period_s
    if facts.times_s is not None:  # the slices of a stack follow its start
        last_s = np.nanmax(facts.times_s) + clock.period_s
    rows = []
    for given in facts.stimuli:
        alike = (given.name, given.output, np.nan if given.volts is None else given.volts)
        each = zip(given.onsets_s, given.durations_s, given.pulses, strict=True)
        for onset_s, duration_s, pulses in each:
            if onset_s < last_s and onset_s + duration_s > first_s:
                rows.append((onset_s, onset_s + duration_s, duration_s, *alike, pulses))
    if not rows:
        return
    table = dict(zip(_COLUMNS, zip(*sorted(rows), strict=True), strict=True))
    if np.isnan(table["volts"]).all():
        del table["volts"]
    columns = [
        VectorData(name=name, description=_COLUMNS[name], data=list(values))
        for name, values in table.items()
    ]
    description = "The stimuli that the rig's outputs gave."
    nwb.add_time_intervals(TimeIntervals(name="stimuli", description=description, columns=columns))


class InputSeries:
    """A time series for each input, whose samples are written after the rest of the file."""

    def __init__(self, nwb: NWBFile, inputs: Mapping[str, Input]) -> None:
        self._tables: list[tuple[Input, H5DataIO]] = []
        self._timestamps: H5DataIO | None = None  # which all share, if they have gaps
        timed: TimeSeries | None = None
        for name, each in inputs.items():
            if not each.samples:
                continue
            timing: dict[str, Any]
            if len(each.starts_s) == 1:
                timing = {"starting_time": float(each.starts_s[0]), "rate": each.rate_hz}
            elif timed is None:
                self._timestamps = _unfilled(each.samples, np.float64)
                timing = {"timestamps": self._timestamps}
            else:
                timing = {"timestamps": timed}
            table = _unfilled(each.samples, np.float32)
            description = f"The rig's analog input '{name}', sampled at {each.rate_hz:g} Hz."
            series = TimeSeries(
                name=name, data=table, unit="volts", description=description, **timing
            )
            nwb.add_acquisition(series)
            self._tables.append((each, table))
            if timed is None:
                timed = series

    def fill(self, transaction: hdf5.Transaction, progress: Progress) -> None:
        for number, (each, table) in enumerate(self._tables):
            for first, volts in each.blocks():
                progress((number + first / each.samples) / len(self._tables))
                stop = first + len(volts)
                table.dataset[first:stop] = volts
                if number == 0 and self._timestamps is not None:
                    self._timestamps.dataset[first:stop] = each.times_of(np.arange(first, stop))
                if transaction.error:
                    raise transaction.error


def _unfilled(samples: int, dtype: type) -> H5DataIO:
    return H5DataIO(shape=(samples,), dtype=np.dtype(dtype), chunks=(min(samples, _CHUNK_SAMPLES),))
