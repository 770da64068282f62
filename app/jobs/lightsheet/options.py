"""The options of `destripe`. Titles and descriptions are the window's and the help's."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from acquisition.validation import Checked, OneOf, Several

SIDES = ("left", "right", "top", "bottom")
Angles = Annotated[
    tuple[Annotated[float, Field(ge=-45, le=45)], ...],
    Several,
    Field(
        max_length=5,
        title="Stripe angles",
        description="List up to five angles, clockwise from the light's axis. Leave them out to "
        "have them found.",
    ),
]


class DestripeOptions(Checked):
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
        description="Raise this to remove shorter and fainter stripes, and with them more of "
        "what only looks like stripes.",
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
