"""The files that go beside a result: its tables and a picture. Nobody else's file is replaced."""

import csv
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from acquisition.errors import FileError
from acquisition.files.atomic import atomic_write, beside, check_name
from acquisition.files.neurons.reading import NeuronResult
from acquisition.files.neurons.table import Neurons
from app.errors import Cancelled
from app.jobs.neurons import csv_tables
from app.jobs.neurons.corrected import CorrectedMovie
from app.jobs.neurons.figures import MOST_TRACES, draw_activity
from app.jobs.neurons.merging import timeline_of
from reconstruction.progress import Progress

_LONGEST_LINE = 2**20
_OVERVIEW_MAKERS = ("Photonloom", "Matplotlib")  # the second drew those of version 1
_TRIALS_HEADER = re.compile(r"condition,lag_s(,neuron_\d+(_sem)?)*")
_TRACES_HEADER = re.compile(r"(time_s|frame)(,neuron_\d+)*")
_NEURONS_HEADER = re.compile(r"neuron|plane|[yx]_px|snr|group|p_value|origin|respons(iv)?e to .*")


def update_companions(result: NeuronResult, known: Neurons | None, progress: Progress) -> list[str]:
    """Returns a sentence for each that was left as it was.

    `known` are the neurons of the result that had this name before, if one did.
    """

    def write_overview(path: Path) -> None:
        path.write_bytes(_overview(result))

    def write_traces(path: Path) -> None:
        csv_tables.write_traces(result, "dff", path, progress.part(0.4, 1))

    def write_trials(path: Path) -> None:
        csv_tables.write_trials(result, path, progress.part(0.2, 0.3))

    companions: dict[str, tuple[Callable[[Path], None], Callable[[Path, Neurons], bool]]] = {
        "_neurons.csv": (lambda path: csv_tables.write_neurons(result, path), _lists_neurons),
        "_overview.png": (write_overview, _is_overview),
    }
    if result.trials:
        companions["_trials.csv"] = write_trials, partial(_has_columns, _TRIALS_HEADER)
    companions[".csv"] = write_traces, partial(_has_columns, _TRACES_HEADER)
    problems = []
    for number, (ending, (write, is_ours)) in enumerate(companions.items()):
        path = beside(result.path, ending)
        try:
            progress(0.1 * number)
            if path.exists() and not (known is not None and _asking(is_ours, path, known)):
                raise FileError("Photonloom did not write it for this result, or it was edited")
            check_name(path, overwrite=True)
            with atomic_write(path) as hidden:
                write(hidden)
        except FileError as error:
            problems.append(f"{path.name} was not brought up to date: {error}.")
        except Cancelled:
            problems.append(f"{path.name} was not brought up to date, since that was cancelled.")
    return problems


def stale_tables(result: NeuronResult) -> list[str]:
    """The names of our tables that have other neurons than are accepted, as after a crash."""
    accepted = {row + 1 for row in result.neurons.accepted_rows}
    names = []
    for ending in (".csv", "_neurons.csv", "_trials.csv"):
        path = beside(result.path, ending)
        with suppress(OSError, LookupError, ValueError, csv.Error):
            if _numbers_in(path) not in (None, accepted):
                names.append(path.name)
    return names


def _numbers_in(path: Path) -> set[int] | None:
    """Of the neurons in a table, if it has our columns."""
    with path.open(newline="", encoding="utf-8-sig") as text:
        header = text.readline(_LONGEST_LINE).strip()
        if _TRACES_HEADER.fullmatch(header) or _TRIALS_HEADER.fullmatch(header):
            return set(map(int, re.findall(r"\d+", header)))
        if header.startswith("neuron,plane,"):
            return {int(line[0]) for line in csv.reader(text)}
    return None


def _asking(is_ours: Callable[[Path, Neurons], bool], path: Path, known: Neurons) -> bool:
    try:
        return is_ours(path, known)
    except (OSError, LookupError, ValueError, csv.Error):
        return False


def _lists_neurons(path: Path, known: Neurons) -> bool:
    with path.open(newline="", encoding="utf-8-sig") as text:
        header, *lines = csv.reader(text)
    if not all(map(_NEURONS_HEADER.fullmatch, header)) or header[:1] != ["neuron"]:
        return False
    if any(len(line) != len(header) for line in lines):
        return False
    rows = [int(line[0]) - 1 for line in lines]
    centres_px = np.array([line[2:4] for line in lines], float).reshape(-1, 2)
    return np.allclose(centres_px, known.centre_px[rows], atol=0.01)


def _has_columns(expected: re.Pattern[str], path: Path, known: Neurons) -> bool:
    with path.open(encoding="utf-8-sig") as text:
        header, first = (text.readline(_LONGEST_LINE).strip() for _ in range(2))
    (values,) = csv.reader([first])
    if not expected.fullmatch(header) or len(values) != len(header.split(",")):
        return False
    return all(int(number) <= len(known) for number in re.findall(r"\d+", header))


def _is_overview(path: Path, known: Neurons) -> bool:
    """A program that edits a picture drops or replaces this mark."""
    with Image.open(path) as picture:
        return str(picture.info.get("Software")).startswith(_OVERVIEW_MAKERS)


def _overview(result: NeuronResult) -> bytes:
    neurons, facts = result.neurons, result.series.provenance
    marks = ["SIMULATED"] if facts.simulated else []
    if facts.warnings:
        marks.append("see its warnings")
    name = result.path.name + (f" ({', '.join(marks)})" if marks else "")
    rows = neurons.accepted_rows
    title = f"{name}\n{len(rows)} of {len(neurons)} neurons are accepted."
    for step in facts.steps:
        if step.job == "traces" and step.remarks:
            title += f"\nBefore curation: {step.remarks}"
    shown = sorted(sorted(rows, key=lambda row: -neurons.snr[row])[:MOST_TRACES])
    traces = dict(zip(shown, result.each_trace(shown), strict=True))
    in_place = sum(row == place for place, row in enumerate(result.correlation_rows))
    correlation = result.correlation[:in_place, :in_place]
    movie = CorrectedMovie(  # no frame is drawn, so it needs no piecewise motion
        series=result.series,
        channel=0,
        mean=result.mean_image,
        shifts_px=result.shifts_px,
        bends_px=np.empty(0, np.float16),
        bend_steps=np.empty(0, np.int32),
        motion_left_px=result.motion_left_px,
        spoilt=result.spoilt,
    )
    timeline = timeline_of(result)
    return draw_activity(title, movie, timeline, neurons, traces, correlation, result.trials)
