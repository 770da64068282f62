"""The setting `rules`: when cells or an input pass a level, pulse an output."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, PositiveInt, model_validator

from acquisition.signals.typed import TypedTable, as_tables
from acquisition.validation import Several


class Rule(TypedTable):
    """One cause and its effect. It acts again only after the level has been passed anew."""

    cells: Annotated[tuple[PositiveInt, ...], Several] = Field(
        (), title="Cells", description="Watch the mean ΔF/F of the live cells with these numbers."
    )
    input: str | None = Field(None, title="Input", description="Or watch the volts of this input.")
    above: float | None = Field(None, title="Above", description="Act when it rises past this.")
    below: float | None = Field(None, title="Below", description="Or when it falls past this.")
    output: str = Field(title="Output", description="This output of the rig gives the pulse.")
    duration_s: float = Field(
        gt=0, le=3600, title="Duration", description="The pulse lasts this long."
    )
    volts: float | None = Field(
        None, title="Volts", description="An analog output has this level during the pulse."
    )
    rest_s: float = Field(
        1.0, ge=0, le=1e5, title="Rest", description="After a pulse, the rule rests this long."
    )

    @model_validator(mode="after")
    def _has_one_cause(self) -> Self:
        if bool(self.cells) == bool(self.input):
            raise ValueError("give either cells or an input")
        if (self.above is None) == (self.below is None):
            raise ValueError("give either above or below")
        return self


Rules = Annotated[tuple[Rule, ...], BeforeValidator(as_tables)]
