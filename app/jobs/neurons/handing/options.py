"""The options of `neurons`, and which results it and `denoised` fit."""

import re
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BeforeValidator, Field

from acquisition.validation import Checked, OneOf
from app.jobs.offers import Fit, Offer, Values, known

if TYPE_CHECKING:
    from acquisition.files.series import Series

NWB, ROIS, CSV = ".nwb", ".zip", ".csv"
ENDING_OF = {"nwb": NWB, "rois": ROIS}
ENDING_OF |= dict.fromkeys(("dff", "spikes", "ratio", "fluorescence", "trials"), CSV)

_CUTS = ("channel", "times", "crop", "sum_frames")  # `neurons` hands on whole traces
_AMOUNT = r"\d+(?:\.\d+)?"
_DURATION = "P(?=.)" + "".join(f"(?:{_AMOUNT}{unit})?" for unit in "YMWD")
_DURATION += r"(?:T(?=\d)" + "".join(f"(?:{_AMOUNT}{unit})?" for unit in "HMS") + ")?"
_AGE_UNITS = {
    "PT{}H": ("h", "hpf", "hour", "hours"),
    "P{}D": ("d", "dpf", "day", "days"),
    "P{}W": ("w", "week", "weeks"),
    "P{}M": ("month", "months"),
    "P{}Y": ("y", "year", "years"),
}


def _age(value: Any) -> str:
    """As a duration in ISO 8601, or a range of two."""
    text = str(value).strip().replace(",", ".")
    if re.fullmatch(f"{_DURATION}(?:/(?:{_DURATION})?)?", text.upper()):
        return text.upper()
    if plain := re.fullmatch(rf"({_AMOUNT})\s*([a-z]+)", text.lower()):
        for form, units in _AGE_UNITS.items():
            if plain[2] in units:
                return form.format(plain[1])
    # A biologist's P30 is 30 days, but ISO 8601 needs the unit.
    raise ValueError(f"give a number and its unit, such as 6 days, 12 weeks or P30D, not '{value}'")


def _moment(value: Any) -> str:
    try:
        moment = datetime.fromisoformat(str(value).strip())
        is_past = moment.timestamp() <= datetime.now().timestamp()
    except (ValueError, OSError):
        raise ValueError(f"give a date and time, such as 2026-03-04 10:20, not '{value}'") from None
    if not is_past:
        raise ValueError(f"{value} is in the future")
    return moment.isoformat()


class HandingOptions(Checked):
    """The options of `neurons`. All but the first two are for NWB."""

    content: Annotated[str | None, OneOf(tuple(ENDING_OF))] = Field(
        None,
        title="Content",
        description="Say what to write. Otherwise the result's ending decides, "
        "and a CSV file holds ΔF/F.",
    )
    rate_hz: float | None = Field(
        None,
        gt=0,
        le=1e4,
        title="Frame rate",
        description="Give the time points a second of a result that has no times, for NWB.",
    )
    subject_id: str | None = Field(None, title="Subject", description="Name the animal or sample.")
    species: str | None = Field(
        None, title="Species", description="Give its Latin name, such as Danio rerio."
    )
    age: Annotated[str | None, BeforeValidator(_age)] = Field(
        None, title="Age", description="Give its age, such as 6 days, 12 weeks or P30D."
    )
    sex: Annotated[str | None, OneOf(("female", "male", "hermaphrodite", "other"))] = Field(
        None, title="Sex", description="Give its sex, if that is known."
    )
    indicator: str | None = Field(
        None, title="Indicator", description="Name the indicator, such as GCaMP6s."
    )
    location: str | None = Field(
        None, title="Location", description="Name the part of the brain that was imaged."
    )
    started: Annotated[str | None, BeforeValidator(_moment)] = Field(
        None,
        title="Started",
        description="Give when the recording began, such as 2026-03-04 10:20, "
        "if the file does not say.",
    )
    description: str | None = Field(
        None, title="Description", description="Say in a sentence what the session was."
    )
    experimenter: str | None = Field(
        None,
        title="Experimenter",
        description="Name who did it, as Last, First. Put a semicolon between two people.",
    )
    institution: str | None = Field(
        None, title="Institution", description="Name where it was done."
    )


FOR_NWB = tuple(name for name in HandingOptions.model_fields if name != "content")


def neurons_ending(values: Values) -> str:
    """A table is named for its content, since NAME_neurons.csv is the result's own list."""
    content = values.get("content") or ""
    ending = ENDING_OF.get(content, NWB)
    return f"_{content}{CSV}" if ending == CSV else ending


def neurons_fit(series: "Series") -> Fit:
    return Fit.MADE_FOR_IT if "rejected_neurons" in series.extras else Fit.NO


def denoised_fit(series: "Series") -> Fit:
    return min(neurons_fit(series), Fit.POSSIBLE)


def neurons_offer(series: "Series | None", values: Values) -> Offer:
    idle = set() if neurons_ending(values) == NWB else set(FOR_NWB)
    rare = ("description", "experimenter", "institution")
    if series is None:
        return Offer(idle=idle, rare=rare, idle_parts=_CUTS)
    facts = series.provenance
    if facts.times_s is not None:
        idle.add("rate_hz")
    return Offer(
        idle=idle,
        needed={"rate_hz"} - idle,
        rare=rare,
        supplied=known({"started": facts.started or ""}),
        idle_parts=_CUTS,
    )


def denoised_offer(series: "Series | None", values: Values) -> Offer:
    return Offer(idle_parts=("channel", "sum_frames"))
