"""The options of `fuse`. Titles and descriptions are the window's and the help's."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from acquisition.validation import OneOf, Several, flag
from app.jobs.lightsheet.options import SIDES, Angles, Offset, WithAngles


class FuseOptions(WithAngles):
    """The options of `fuse`."""

    light_from: Annotated[str | None, OneOf(SIDES)] = Field(
        None,
        title="Light from",
        description="Name the side from which the first view is lit. Leave it out to have it "
        "found.",
    )
    along: Annotated[str, OneOf(("illumination", "detection"))] = Field(
        "illumination",
        title="Two views differ in",
        description="Say whether two views were lit from opposite sides or seen from opposite "
        "sides. Four views differ in both.",
    )
    flip: Annotated[str, OneOf(("none", "x", "y", "z", "xz", "yz", "xy", "xyz"))] = Field(
        "none",
        title="Flip the back",
        description="Name the axes that are reversed in the views of the back camera.",
    )
    registered: bool = Field(
        False,
        title="Already registered",
        description="Skip the registration, since the flipped back views already lie on the "
        "front ones.",
    )
    registration: Path | None = Field(
        None,
        title="Registration",
        description="Give the registration file of an earlier fuse, such as of a brighter "
        "colour, to use it again.",
    )
    voxel_um: Annotated[tuple[Annotated[float, Field(ge=1e-3, le=1e3)], ...], Several] = Field(
        (), title="Voxel size", description="Give the sizes in z, y and x if the files lack them."
    )
    reduce: int | None = Field(
        None,
        ge=1,
        le=64,
        title="Reduce",
        description="Find the cut on a copy that is so many times smaller, which is faster. The "
        "result keeps its full size.",
    )
    sparse: bool = Field(
        False,
        title="Sparse sample",
        description="Take nothing for a ghost. Choose this if an object that only one view shows "
        "is missing from the result.",
    )
    destripe: bool = Field(False, title="Destripe", description="Also remove each view's stripes.")
    angles_deg: Angles = ()
    offset: Offset = None

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if len(self.voxel_um) not in (0, 3):
            raise ValueError("--voxel-um takes three sizes: z, y and x")
        if self.angles_deg and not self.destripe:
            raise ValueError(f"{flag('angles_deg')} needs --destripe")
        if self.offset is not None and not self.destripe:
            raise ValueError(f"{flag('offset')} needs --destripe")
        return self
