"""The options of `stitch`, and which files it fits."""

from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from acquisition.validation import Checked, OneOf
from app.jobs.offers import Fit, Offer, Values, known, stated_pixel

if TYPE_CHECKING:
    from acquisition.files.series import Series

_FLIPS = ("flip-x", "flip-y", "flip-xy")
STAGE_AXES = ("normal", *_FLIPS, "swap", *(f"swap-{flip}" for flip in _FLIPS))


class StitchOptions(Checked):
    """The options of `stitch`. Titles and descriptions are the window's and the help's."""

    flatten: bool = Field(
        True,
        title="Even out the light",
        description="Correct uneven illumination, if the overlaps clearly show it.",
    )
    keep_counts: bool = Field(
        False,
        title="Keep the counts",
        description="Copy each pixel as it was measured, with tiles at whole pixels and no "
        "blending. An ISM scan keeps its elements, so the mosaic can be reconstructed.",
    )
    refine: bool = Field(
        True,
        title="Refine the places",
        description="Find each tile's place from its overlaps. Without this, the stage's is used.",
    )
    max_shift_um: float | None = Field(
        None,
        gt=0,
        le=1e5,
        title="Largest shift",
        description="Look this far from where the stage puts two neighbours. Otherwise it is a "
        "tenth of a tile.",
    )
    stage_axes: Annotated[str | None, OneOf(STAGE_AXES)] = Field(
        None,
        title="Stage axes",
        description="Say how the stage's axes run in the image, where normal is down and to the "
        "right. Leave it out to have it found.",
    )
    pixel_um: float | None = Field(
        None,
        ge=1e-4,
        le=1e3,
        title="Pixel size",
        description="Give the size of a pixel if the file lacks it, or has it wrong.",
    )


def stitch_fit(series: "Series") -> Fit:
    """Only its first position is known here, so the others may lie far from that."""
    facts = series.provenance
    if facts.positions == 1 or facts.stage_um is None:
        return Fit.NO
    return Fit.USUAL if any(step.job == "stitch" for step in facts.steps) else Fit.LIKELY


def stitch_offer(series: "Series | None", values: Values) -> Offer:
    idle = set()
    if values["keep_counts"]:
        idle.add("flatten")
    if not values["refine"]:
        idle.add("max_shift_um")
    return Offer(
        idle=idle,
        needed={"pixel_um"} if series and not series.pixel_size_um else (),
        rare={"refine", "max_shift_um", "stage_axes", "pixel_um"},
        supplied=known({"pixel_um": stated_pixel(series) if series else ""}),
        idle_parts={"position"},
    )
