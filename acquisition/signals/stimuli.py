"""The setting `stimuli`: trains of pulses, each on one of the rig's outputs."""

import re
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from acquisition.quantities import number_text
from acquisition.validation import Checked

MOST_PULSES = 100_000  # of one output in one point
_LONGEST_S = 1e6


class Stimulus(Checked):
    """One train of pulses. Its times count from the start of each point."""

    output: str = Field(title="Output", description="This output of the rig gives the pulses.")
    start_s: float = Field(
        0.0, ge=0, le=_LONGEST_S, title="Start", description="The first pulse begins then."
    )
    duration_s: float = Field(
        gt=0, le=_LONGEST_S, title="Duration", description="Each pulse lasts this long."
    )
    every_s: float | None = Field(
        None, gt=0, le=_LONGEST_S, title="Every", description="Pulses begin this far apart."
    )
    count: int | None = Field(
        None,
        ge=1,
        le=MOST_PULSES,
        title="Count",
        description="Give this many pulses. Otherwise they repeat until the point ends.",
    )
    volts: float | None = Field(
        None, title="Volts", description="An analog output has this level during a pulse."
    )

    @model_validator(mode="after")
    def _pulses_are_apart(self) -> Self:
        if self.every_s is None and self.count not in (None, 1):
            raise ValueError(f"{self.count} pulses need every_s")
        if self.every_s and self.count != 1 and self.duration_s >= self.every_s:
            raise ValueError("duration_s must be shorter than every_s")
        return self

    def __str__(self) -> str:
        """As it is typed."""
        given = {key: value for key, value in self if value is not None}
        return " ".join(
            f"{key}={number_text(value) if isinstance(value, float) else value}"
            for key, value in given.items()
        )


def _tables(value: Any) -> Any:
    """From one table, or from text such as `output=puff start_s=2 duration_s=0.5; output=...`."""
    if isinstance(value, dict | BaseModel):
        return [value]
    if isinstance(value, str):
        return [_table(train) for train in value.split(";") if train.strip()]
    return value


def _table(text: str) -> dict[str, str]:
    before, *parts = re.split(r"([A-Za-z_]+)\s*=", text)
    if before.strip():
        raise ValueError(
            "give pairs such as 'output=puff start_s=2 duration_s=0.5', "
            f"and not '{before.strip():.40}'"
        )
    keys = [key.lower() for key in parts[::2]]
    if len(set(keys)) < len(keys):
        raise ValueError("a key is given twice: put ; between two trains")
    return {key: value.strip(" \t\n,") for key, value in zip(keys, parts[1::2], strict=True)}


Stimuli = Annotated[tuple[Stimulus, ...], BeforeValidator(_tables)]
