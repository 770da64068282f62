"""The accepted neurons of a result as CSV, under their own numbers."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from acquisition.files.hdf5 import storable
from acquisition.files.neurons.reading import NeuronResult
from acquisition.files.neurons.table import Origin
from app.wording import spreadsheet_text
from reconstruction.progress import OnProgress

_FRAMES_AT_ONCE = 1024


def column_name(row: int) -> str:
    return f"neuron_{row + 1}"


def write_traces(result: NeuronResult, kind: str, path: Path, on_progress: OnProgress) -> None:
    """A line for each time point, and a column for each neuron."""
    rows = result.neurons.accepted_rows
    clock = "frame" if result.times_s is None else "time_s"
    moments = np.arange(result.frames) if result.times_s is None else result.times_s
    line = ",".join(["%.10g"] + ["%.4g" if kind != "fluorescence" else "%.7g"] * len(rows))
    with path.open("w", newline="\r\n", encoding="utf-8") as text:
        print(clock, *map(column_name, rows), sep=",", file=text)
        for first in range(0, result.frames, _FRAMES_AT_ONCE):
            on_progress(first / result.frames)
            times = range(result.frames)[first : first + _FRAMES_AT_ONCE]
            table = np.column_stack([moments[times], result.block(times, kind)[rows].T])
            text.writelines(f"{line % tuple(values.tolist())}\n" for values in table)


def write_neurons(result: NeuronResult, path: Path) -> None:
    """A line for each neuron."""
    columns = neuron_columns(result)
    rows = result.neurons.accepted_rows
    lines = zip(*(np.take(values, rows).tolist() for values in columns.values()), strict=True)
    # Excel reads a condition's accents rightly only after this encoding's mark.
    encoding = "utf-8" if "".join(columns).isascii() else "utf-8-sig"
    with path.open("w", newline="", encoding=encoding) as text:
        csv.writer(text).writerows([list(columns), *lines])


def neuron_columns(result: NeuronResult) -> dict[str, Any]:
    """For every row, accepted or not."""
    neurons = result.neurons
    y_px, x_px = neurons.centre_px.T.round(2)
    columns = {
        "neuron": np.arange(len(neurons)) + 1,
        "plane": neurons.plane,
        "y_px": y_px,
        "x_px": x_px,
        "snr": neurons.snr.round(1),
        "group": neurons.group,
        "p_value": [f"{p_value:.2g}" for p_value in neurons.p_value],
        "origin": [Origin(origin).name.lower() for origin in neurons.origin],
    }
    if trials := result.trials:
        for number, condition in enumerate(trials.conditions):
            name = " ".join(storable(condition).split())
            columns[f"response to {name}"] = [f"{each:.4g}" for each in trials.response[:, number]]
            columns[f"responsive to {name}"] = trials.responsive[:, number].astype(int)
    return columns


def write_trials(result: NeuronResult, path: Path, on_progress: OnProgress) -> None:
    """A line for each condition and lag, with each neuron's mean ΔF/F and its standard error."""
    trials, rows = result.trials, result.neurons.accepted_rows
    assert trials

    def lines() -> Iterator[list[str]]:
        names = [column_name(row) + ending for row in rows for ending in ("", "_sem")]
        yield ["condition", "lag_s", *names]
        for number, condition in enumerate(trials.conditions):
            on_progress(number / len(trials.conditions))
            for place, lag_s in enumerate(trials.lag_s):
                pairs = [table[rows, number, place] for table in (trials.average, trials.error)]
                values = [f"{value:.4g}" for value in np.column_stack(pairs).flat]
                yield [spreadsheet_text(storable(condition)), f"{lag_s:.10g}", *values]

    # Excel reads accents rightly only after this encoding's mark.
    with path.open("w", newline="", encoding="utf-8-sig") as text:
        csv.writer(text).writerows(lines())
