"""The setting `stimuli`: trains of pulses, each on one of the rig's outputs."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from acquisition.signals.typed import TypedTable, as_tables

MOST_PULSES = 100_000  # of one output in one point
_LONGEST_S = 1e6


class Stimulus(TypedTable):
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


Stimuli = Annotated[tuple[Stimulus, ...], BeforeValidator(as_tables)]
