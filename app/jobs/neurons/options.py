"""The options of the jobs on neurons. Titles and descriptions are the window's and the help's."""

from os import PathLike, fspath
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from acquisition.quantities import number_text, parse_number, unit_of
from acquisition.validation import Checked


def _events_text(value: Any) -> Any:
    """A script may give a path, or the times themselves."""
    if isinstance(value, PathLike):
        return fspath(value)
    if hasattr(value, "tolist"):  # an array, or a column of a table
        value = value.tolist()
    if isinstance(value, int | float):
        value = [value]
    if isinstance(value, list | tuple | range):
        value = "; ".join(map(str, value))
    if isinstance(value, str):
        value = value.strip().strip('"')  # Windows copies a path with quotes
        if not value:
            raise ValueError("give at least one time, or the name of a file")
    return value


def _period_text(value: Any) -> str | None:
    """From A:B or a pair, in seconds. Either end may be left out."""
    if value is None:
        return None
    ends = value.split(":") if isinstance(value, str) else value
    if not hasattr(ends, "__len__") or len(ends) != 2:
        raise ValueError(f"give A:B in seconds, such as 0:60, and not '{value}'")
    start, stop = ("" if end is None else str(end).strip() for end in ends)
    seconds = unit_of("time_s")
    start_s = parse_number(start or "0", seconds)
    if not stop:
        return f"{number_text(start_s)}:"
    stop_s = parse_number(stop, seconds)
    if stop_s <= start_s:
        raise ValueError(f"{start}:{stop} is empty: its end must come after its start")
    return f"{number_text(start_s)}:{number_text(stop_s)}"


class TraceOptions(Checked):
    """The options of `traces`."""

    diameter_px: float | None = Field(
        None,
        ge=2,
        le=200,
        title="Cell diameter",
        description="Give the width of a typical cell, or leave it out to have it found.",
    )
    rate_hz: float | None = Field(
        None,
        gt=0,
        le=1e4,
        title="Frame rate",
        description="Give the time points a second if the file does not hold its times. "
        "It replaces any times that the file has.",
    )
    min_snr: float = Field(
        2.0,
        ge=0,
        le=1e3,
        title="Least SNR",
        description="A neuron is kept if its tallest transients are so many times the noise. "
        "Raise it for fewer, surer neurons.",
    )
    offset: float | None = Field(
        None,
        title="Camera offset",
        description="Give what the camera reads in the dark. Otherwise a measured dark "
        "level is used, or else it is estimated from the movie's noise.",
    )
    baseline_s: Annotated[str | None, BeforeValidator(_period_text)] = Field(
        None,
        title="Resting period",
        description="Give the seconds A:B in which the cells rest, such as 0:60, to take each "
        "one's mean there as its F0 throughout. Otherwise F0 is found, and follows bleaching.",
    )
    still: bool = Field(
        False,
        title="Still sample",
        description="Skip the motion correction, for a sample that does not move or change focus.",
    )
    cells: Path | None = Field(
        None,
        title="Reuse cells of",
        description="Give an earlier result of the same field, to read its accepted neurons "
        "under the same numbers instead of looking for new ones.",
    )
    ratio_channel: int | None = Field(
        None,
        ge=0,
        title="Ratio to channel",
        description="Also divide each neuron's light by its light in this channel, counted from 0.",
    )
    ratio_offset: float | None = Field(
        None,
        title="Offset of that channel",
        description="Give what the ratio's channel reads in the dark. Otherwise it is measured "
        "or estimated.",
    )
    events: Annotated[str | None, BeforeValidator(_events_text)] = Field(
        None,
        title="Events",
        description="Average trials around these times in seconds, such as 10; 20.5; 31, or "
        "around those in a text or CSV file. Otherwise the recording's stimuli and markers are "
        "used, or the starts of its trials.",
    )
    marker: str | None = Field(
        None,
        title="Marker",
        description="Average only around the stimuli, markers or events that have this text.",
    )
    before_s: float | None = Field(
        None,
        ge=0,
        le=3600,
        title="Before an event",
        description="A trial starts so many seconds before its event. By default it is 1, "
        "or a third of the time between events if that is less.",
    )
    after_s: float | None = Field(
        None,
        gt=0,
        le=3600,
        title="After an event",
        description="A trial ends so many seconds after its event. By default it is 2, "
        "or two thirds of the time between events. "
        "A neuron responds if it is brighter in this time than before the event.",
    )
    corrected: bool = Field(
        False,
        title="Save corrected movie",
        description="Also write the movie with its motion undone, beside the result.",
    )
