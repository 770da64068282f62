"""The positions of one file, or of several that continue each other, on the first one's clock."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from acquisition.errors import SettingsError
from acquisition.files.caveats import of_file
from acquisition.files.provenance import Provenance
from acquisition.files.series import Series, SeriesAt
from app.jobs.request import STACKS, Request
from app.jobs.stitching.options import StitchOptions
from app.jobs.stitching.splicing import spliced

_START_KNOWN_TO_S = 1.0  # a recording's date has no fractions of a second


class Origin(NamedTuple):
    """A position of one of the files."""

    file: int
    number: int  # among those of that file that the job was given
    position: int


@dataclass(frozen=True)
class Sources:
    """Positions of the same name in different files are one."""

    files: Sequence[Path]
    origins: list[list[Origin]]  # of each position, in the order of the files
    opened: list[SeriesAt]  # of each file
    delays_s: list[float]  # of each file's clock after the first's; NaN if that is unknown

    @property
    def name(self) -> str:
        """For messages."""
        return " with ".join(map(str, self.files))

    def series_at(self, number: int) -> Series:
        parts = []
        for origin in self.origins[number]:
            series = self.opened[origin.file](origin.number)
            if origin.file:
                facts = _delayed(series.provenance, self.delays_s[origin.file])
                series = replace(series, provenance=facts)
            parts.append(series)
        return spliced(parts)


@contextmanager
def open_sources(request: Request[StitchOptions]) -> Iterator[Sources]:
    files = request.files
    if request.part.position is not None:
        raise SettingsError("stitch joins all positions: leave out --position")
    if request.part.times is not None and len(files) > 1:
        raise SettingsError("--times counts within one file: leave it out, and `export` a part")
    with ExitStack() as stack:
        opened = [stack.enter_context(request.open_positions(path, usual=STACKS)) for path in files]
        origins: list[list[Origin]] = []
        named: dict[str, list[Origin]] = {}  # in the files so far
        ends_s = []
        for file, (path, series_at) in enumerate(zip(files, opened, strict=True)):
            unclaimed, end_s = dict(named), 0.0
            for number, position in enumerate(request.positions_of(path)):
                facts = series_at(number).provenance
                own = unclaimed.pop(facts.position_name, [])
                if not own:
                    origins.append(own)
                own.append(Origin(file, number, position))
                if facts.position_name:
                    named.setdefault(facts.position_name, own)
                if facts.times_s is not None:
                    end_s = np.fmax.reduce(facts.times_s, axis=None, initial=end_s)
            ends_s.append(end_s)
        starts = [series_at(0).provenance.started for series_at in opened]
        delays_s = _delays_s(starts, ends_s)
        request.warn(*_clock_warnings(files, delays_s))
        yield Sources(files, origins, opened, delays_s)


def _delays_s(starts: Sequence[str | None], ends_s: Sequence[float]) -> list[float]:
    """From the date of each file, and the time of its last plane on its own clock."""
    dates_s = [_timestamp_s(started) for started in starts]
    delays_s = [0.0]
    for date_s, last_s in zip(dates_s[1:], ends_s, strict=False):
        delay_s, end_before_s = date_s - dates_s[0], delays_s[-1] + last_s
        # The rounding of the dates must not put a file before the end of the one that it follows.
        if 0 <= end_before_s - delay_s < _START_KNOWN_TO_S:
            delay_s = float(np.floor(end_before_s)) + _START_KNOWN_TO_S
        delays_s.append(delay_s)
    return delays_s


def _timestamp_s(started: str | None) -> float:
    try:
        return datetime.fromisoformat(started or "").timestamp()
    except (ValueError, OSError):
        return np.nan


def _clock_warnings(files: Sequence[Path], delays_s: Sequence[float]) -> Iterator[str]:
    first = files[0].name
    for (before, before_s), (path, delay_s) in pairwise(zip(files, delays_s, strict=True)):
        if np.isnan(delay_s):
            sentences = [
                f"How long after {first} it began is unknown, so its planes have no times."
            ]
        else:
            sentences = [
                f"In the mosaic, its times are on the clock of {first}: "
                f"{delay_s:.0f} s were added, which is right to about a second."
            ]
        if delay_s < before_s:
            sentences.append(
                f"It is older than {before.name}, but was given after it, "
                "so its time points replace those that they share."
            )
        yield from of_file(path.name, sentences)


def _delayed(facts: Provenance, delay_s: float) -> Provenance:
    """With so much added to every time."""
    if np.isnan(delay_s):
        return replace(facts, times_s=None, markers=(), changes=(), corrections=(), stimuli=())
    markers = [each.model_copy(update={"time_s": each.time_s + delay_s}) for each in facts.markers]
    changes = [each._replace(time_s=each.time_s + delay_s) for each in facts.changes]
    corrections = [
        each.model_copy(update={"first_s": each.first_s + delay_s, "last_s": each.last_s + delay_s})
        for each in facts.corrections
    ]
    stimuli = [
        each.model_copy(update={"onsets_s": tuple(at_s + delay_s for at_s in each.onsets_s)})
        for each in facts.stimuli
    ]
    return replace(
        facts,
        times_s=None if facts.times_s is None else facts.times_s + delay_s,
        markers=tuple(markers),
        changes=tuple(changes),
        corrections=tuple(corrections),
        stimuli=tuple(stimuli),
    )
