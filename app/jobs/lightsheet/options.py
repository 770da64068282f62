"""The options of the light-sheet jobs. Titles and descriptions are the window's and the help's."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from acquisition.validation import Checked, OneOf, Several, flag

SIDES = ("left", "right", "top", "bottom")
Angles = Annotated[
    tuple[Annotated[float, Field(ge=-45, le=45)], ...],
    Several,
    Field(max_length=5, title="Stripe angles", description="Clockwise; by default found."),
]


class DestripeOptions(Checked):
    light_from: Annotated[str | None, OneOf((*SIDES, "left-right", "top-bottom"))] = Field(
        None, title="Light from", description="By default both ways along the stripes."
    )
    angles_deg: Angles = ()
    strength: float = Field(
        1.0, ge=0.1, le=10, title="Strength", description="More removes shorter, fainter stripes."
    )
    bright: bool = Field(False, title="Bright stripes", description="Stripes may also add light.")
    wavy: bool = Field(False, title="Wavy stripes", description="Stripes bend or fade.")
    mask: Path | None = Field(
        None, title="Mask", description="An image or stack: where it is not 0, nothing changes."
    )
    method: Annotated[str, OneOf(("direct", "leonardo"))] = Field(
        "direct", title="Method", description="leonardo fits the paper's network, and is slow."
    )


class FuseOptions(Checked):
    light_from: Annotated[str | None, OneOf(SIDES)] = Field(
        None, title="Light from", description="The first view's side; by default found."
    )
    along: Annotated[str, OneOf(("illumination", "detection"))] = Field(
        "illumination", title="Two views differ in", description="Four differ in both."
    )
    flip: Annotated[str, OneOf(("none", "x", "y", "z", "xz", "yz", "xy", "xyz"))] = Field(
        "none", title="Flip the back", description="The axes that are reversed in the back views."
    )
    registered: bool = Field(
        False, title="Already registered", description="The back views need no more than that flip."
    )
    registration: Path | None = Field(
        None, title="Registration", description="From an earlier fuse, such as of another colour."
    )
    voxel_um: Annotated[tuple[Annotated[float, Field(ge=1e-3, le=1e3)], ...], Several] = Field(
        (), title="Voxel size", description="In z, y and x, if the files do not say."
    )
    reduce: int | None = Field(
        None, ge=1, le=64, title="Reduce", description="Estimate on a copy that many times smaller."
    )
    destripe: bool = Field(False, title="Destripe", description="Remove stripes in the same pass.")
    angles_deg: Angles = ()

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if len(self.voxel_um) not in (0, 3):
            raise ValueError("--voxel-um takes three sizes: z, y and x")
        if self.angles_deg and not self.destripe:
            raise ValueError(f"{flag('angles_deg')} needs --destripe")
        return self
