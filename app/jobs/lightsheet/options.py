"""The options of `destripe`. Titles and descriptions are the window's and the help's."""

import re
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from acquisition.validation import Checked, OneOf, Several, flag

SIDES = ("left", "right", "top", "bottom")
OF_LEONARDO = ("wedge_deg", "kernel_px")
_DECIMAL_OR_PAIR = re.compile(r"\s*([+-]?)([1-9]\d?),([1-9])\s*")
Angles = Annotated[
    tuple[Annotated[float, Field(ge=-45, le=45)], ...],
    Several,
    Field(
        max_length=5,
        title="Stripe angles",
        description="List up to five angles within 45°, clockwise from the light's axis, as in "
        "-7.5; 0; 7.5. Leave them out to have them found.",
    ),
]
Offset = Annotated[
    float | None,
    Field(
        ge=-1e9,
        le=1e9,
        title="Camera offset",
        description="Give what the camera reads in the dark. Otherwise a measured dark level is "
        "used, or else it is estimated from the stripes.",
    ),
]


class WithAngles(Checked):
    """Options among which are `angles_deg`."""

    @field_validator("angles_deg", mode="before", check_fields=False)
    @classmethod
    def _unmistakable(cls, typed: object) -> object:
        """A pair such as -5,5 or 0,5 is usual, but 11,9 may well have a decimal comma."""
        if isinstance(typed, str) and (found := _DECIMAL_OR_PAIR.fullmatch(typed)):
            sign, first, second = found.groups()
            if (sign, first) != ("-", second):
                one, two = f"{sign}{first}.{second}", f"{sign}{first}; {second}"
                raise ValueError(f"it could be one angle or two, so write {one} or else {two}")
        return typed


class DestripeOptions(WithAngles):
    """The options of `destripe`."""

    light_from: Annotated[str | None, OneOf((*SIDES, "left-right", "top-bottom"))] = Field(
        None,
        title="Light from",
        description="Name the side of the image where the sheet enters. Otherwise it is taken "
        "to enter at both ends of the stripes.",
    )
    angles_deg: Angles = ()
    strength: float = Field(
        1.0,
        ge=0.1,
        le=10,
        title="Strength",
        description="Raise this to have slices corrected on less evidence of stripes, and with "
        "them more that only look striped.",
    )
    bright: bool = Field(
        False,
        title="Bright stripes",
        description="Also remove stripes that are brighter than their surroundings. A fibre "
        "along the light goes with them.",
    )
    wavy: bool = Field(
        False,
        title="Wavy stripes",
        description="Choose this if the stripes bend or fade along their length.",
    )
    offset: Offset = None
    mask: Path | None = Field(
        None,
        title="Mask",
        description="Give an image or stack to protect structures. Where it is not 0, nothing "
        "changes.",
    )
    method: Annotated[str, OneOf(("direct", "leonardo"))] = Field(
        "direct",
        title="Method",
        description="direct suits most stacks. leonardo fits a network to each slice, which is "
        "far slower.",
    )
    wedge_deg: float = Field(
        29.0,
        ge=1,
        le=89,
        title="Wedge",
        description="For leonardo, give how far on either side of the stripes' direction the "
        "spectrum counts as spoilt. Widen it for wavy stripes.",
    )
    kernel_px: int = Field(
        49,
        ge=3,
        le=999,
        title="Kernel",
        description="For leonardo, give the length along the light over which the gain is kept "
        "smooth. Shorten it for short stripes.",
    )

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        for name in OF_LEONARDO:
            is_changed = getattr(self, name) != type(self).model_fields[name].default
            if is_changed and self.method != "leonardo":
                raise ValueError(f"{flag(name)} needs --method leonardo")
        return self
