"""The events around which trials are averaged: given, recorded, or the trials' starts."""

import codecs
import csv
import os
import re
from collections import Counter
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from acquisition.errors import FileError, SettingsError
from acquisition.files.events import Event
from acquisition.files.provenance import Provenance
from acquisition.quantities import parse_number, split_numbers, unit_of
from acquisition.validation import as_path, suggestion
from app.jobs.neurons.event_columns import Columns, columns_named
from app.jobs.neurons.options import TraceOptions
from reconstruction.neurons.timeline import Timeline

Events = dict[str, list[float]]  # the times in seconds of each condition, by its text
_Rows = list[tuple[int, list[str]]]  # the number and the cells of each line

_UNNAMED = "event"
_STARTS = "start of trial"
_DECIMAL_COMMA = re.compile(r"[+-]?\d+(,\d+)?")
_MOST_BYTES = 10_000_000


def events_file(options: TraceOptions) -> Path | None:
    """The file that --events names, unless it holds the times themselves."""
    text = options.events
    if text is None:
        return None
    if os.path.isfile(text) or not re.match(r"\s*[-+.,]?\d[^/\\]*$", text):  # noqa: PTH113 (any text)
        return as_path(text)
    return as_path(text) if text.lower().endswith((".csv", ".tsv", ".txt")) else None


def events_of(options: TraceOptions, facts: Provenance, timeline: Timeline) -> Events:
    """From the first source that has any. A text that was marked only once is just a note."""
    if timeline.times_s is None:
        if options.events or options.marker is not None:
            raise SettingsError("events need the time of each frame: give --rate-hz")
        return {}
    if path := events_file(options):
        named = _in_file(path)
    elif options.events:
        named = _typed(options.events)
    else:
        named = [(each.text, marked_s(each, facts, timeline.times_s)) for each in facts.markers]
        counts = Counter(text for text, _ in named)
        if options.marker is None:
            named = [(text, time_s) for text, time_s in named if counts[text] > 1]
        named = _with_stimuli(named, facts)
    events: Events = {}
    for text, time_s in named:
        events.setdefault(text.strip() or "marker", []).append(time_s)
    if options.marker is not None:
        text = options.marker.strip()
        if text not in events:
            hint = suggestion(text, events) if events else "it has none"
            raise SettingsError(f"--marker: the recording has no marker '{text}'; {hint}")
        return {text: events[text]}
    if not events and len(timeline.stretches) > 1:
        return {_STARTS: [timeline.times_s[stretch.start] for stretch in timeline.stretches]}
    return events


def _with_stimuli(marked: list[tuple[str, float]], facts: Provenance) -> list[tuple[str, float]]:
    """A marker that is named like a stimulus is a condition of its own, since it is less exact."""
    onsets_s = {given.name: given.onsets_s for given in facts.stimuli}
    named = [(name, onset_s) for name, own_s in onsets_s.items() for onset_s in own_s]
    for text, time_s in marked:
        named.append((f"{text.strip()} (marker)" if text.strip() in onsets_s else text, time_s))
    return named


def marked_s(marker: Event, facts: Provenance, times_s: NDArray[np.float64]) -> float:
    """A marker goes with the frame that was being taken, since the computer's clock is another."""
    if facts.triggers is None or not facts.triggers[0] <= marker.trigger <= facts.triggers[-1]:
        return marker.time_s
    return float(times_s[np.searchsorted(facts.triggers, marker.trigger, "right") - 1])


def _seconds(text: str) -> float:
    return parse_number(text, unit_of("time_s"))


def _typed(text: str) -> list[tuple[str, float]]:
    try:
        return [(_UNNAMED, _seconds(item)) for item in split_numbers(text)]
    except ValueError as error:
        raise SettingsError(f"--events: {error}") from None


def _in_file(path: Path) -> list[tuple[str, float]]:
    """A time on each line, and perhaps a text. A first line of names may say where those are."""
    rows = _rows(path)
    columns = Columns()
    if rows and not re.match(r"[-+.,]?\d", rows[0][1][0]):
        names = rows.pop(0)[1]
        columns = _columns(path, names, rows)
    elif len(rows) == 1 and all(re.fullmatch(r"[\d.,\s]+", cell) for cell in rows[0][1]):
        line, cells = rows[0]
        rows = [(line, [item]) for cell in cells for item in cell.split()]
    if not rows:
        raise FileError(f"{path} holds no events: give a time in seconds on each line")
    named = []
    for line, cells in rows:
        by_column = dict(enumerate(cells))
        try:
            time = by_column.get(columns.time, "").replace(",", ".")
            time_s = _seconds(time)
        except ValueError as error:
            raise FileError(f"{path}, line {line}: {error}") from None
        if not time[-1].isalpha():  # a unit of its own goes before the column's
            time_s *= columns.unit_s
        text = None if columns.text is None else by_column.get(columns.text)
        named.append((text or _UNNAMED, time_s))
    return named


def _columns(path: Path, names: list[str], rows: _Rows) -> Columns:
    try:
        columns = columns_named(names)
    except ValueError as error:
        raise FileError(f"{path}: {error}") from None
    for line, cells in rows:
        is_too_long = len(names) > 1 and any(cells[len(names) :])
        if is_too_long and "".join(cells[columns.time : columns.time + 2]).isdecimal():
            raise FileError(
                f"{path}, line {line} has more columns than the first line names: "
                "write decimals with a point, or part the columns with ;"
            )
    if columns.text is None and len(names) == 2:
        other = 1 - columns.time
        # Words beside the times are conditions, whatever they are called. Numbers may be anything.
        if all(cells[other][:1].isalpha() for _, cells in rows if other < len(cells)):
            return columns._replace(text=other)
    return columns


def _rows(path: Path) -> _Rows:
    """The number and the cells of each line that is neither empty nor a comment."""
    try:
        with path.open("rb") as file:
            content = file.read(_MOST_BYTES)
    except OSError as error:
        raise FileError(f"cannot read the events in {path}: {error.strerror}") from None
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if is_wide else "utf-8-sig")
    except UnicodeDecodeError:  # as Excel saves it on Windows
        text = content.decode("cp1252", errors="replace")
    if "\0" in text or len(content) == _MOST_BYTES:
        raise FileError(f"{path} is no list of events: give a text or CSV file")
    numbered = enumerate(map(str.strip, text.splitlines()), start=1)
    lines = {number: line for number, line in numbered if line.strip(",;") and line[0] != "#"}
    first, *others = lines.values() or [""]
    delimiter = next((each for each in ";\t" if each in first), ",")
    is_one_column = "," not in first or _DECIMAL_COMMA.fullmatch(first)
    if delimiter == "," and is_one_column and all(map(_DECIMAL_COMMA.fullmatch, others)):
        _check_decimal_commas(path, [first, *others])
        delimiter = ";"
    try:
        return [
            (number, [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter))])
            for number, line in lines.items()
        ]
    except csv.Error as error:
        raise FileError(f"{path} is no list of events: {error}") from None


def _check_decimal_commas(path: Path, lines: list[str]) -> None:
    """Refuse lines that could as well be times and the numbers of their conditions."""
    after_commas = [line.partition(",")[2] for line in lines]
    if len(lines) == 1 or not all(after_commas):
        return
    is_padded = any(len(digits) > 1 and digits[0] == "0" for digits in after_commas)
    if is_padded or set(after_commas) == {"0"}:
        return
    line = next(line for line in lines if not line.endswith(",0"))
    time, condition = line.split(",")
    raise FileError(
        f"{path}: '{line}' could mean {time}.{condition} s, or condition {condition} at {time} s. "
        "Add a first line that says which: time_s for times alone, or else time_s,condition"
    )
