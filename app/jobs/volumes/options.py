"""The options of the TranSIM jobs. Titles and descriptions are the window's and the help's."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from acquisition.validation import Checked, NameOrPath, OneOf

ZStep = Annotated[
    float | None,
    Field(
        ge=1e-3,
        le=1e3,
        title="z step",
        description="Give the distance between slices if the file lacks it or has it wrong.",
    ),
]
Pixel = Annotated[
    float | None,
    Field(
        ge=1e-3,
        le=1e3,
        title="Pixel size",
        description="Give a pixel's size in the sample if the file lacks it or has it wrong.",
    ),
]
NetworkName = Annotated[str, OneOf(("slim", "tinn", "tdnn"))]
AlignmentFile = Annotated[
    Path | None,
    Field(
        title="Alignment",
        description="Give a result of align to use in place of the recording's own.",
    ),
]


class AlignOptions(Checked):
    """The options of `align`."""

    z_step_um: ZStep = None
    pixel_um: Pixel = None
    dark: Path | None = Field(
        None,
        title="Dark frames",
        description="Give a recording with the laser off, to measure the dark level of each "
        "column.",
    )
    rig: Annotated[str | None, NameOrPath] = Field(
        None,
        title="Rig file",
        description="Name a rig file to keep the alignment in, so that later recordings hold it.",
    )


class BeadOptions(Checked):
    """The options of `beads`."""

    bead_um: float = Field(
        0.0,
        ge=0,
        le=100,
        title="Bead diameter",
        description="Give the beads' diameter to have it taken out of the measured widths.",
    )
    z_step_um: ZStep = None
    pixel_um: Pixel = None


class DensifyOptions(Checked):
    """The options of `densify`."""

    factor: int | None = Field(
        None,
        ge=2,
        le=32,
        title="Factor",
        description="Each gap between two planes is divided into so many steps. Leave it out to "
        "use what the model was trained for.",
    )
    model: Path | None = Field(
        None,
        title="Model",
        description="Give a result of train, in place of a built-in network.",
    )
    network: NetworkName = Field(
        "slim",
        title="Built-in network",
        description="slim suits most data. tinn and tdnn are the thesis's, and far slower; tdnn "
        "remembers earlier volumes, so that a movie flickers less.",
    )
    alignment: AlignmentFile = None

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.model and self.network != "slim":
            raise ValueError("--model has a network of its own, so leave --network out")
        return self


class TrainOptions(Checked):
    """The options of `train`."""

    factor: int = Field(
        8,
        ge=2,
        le=32,
        title="Factor",
        description="The network learns to fill in a stack from one slice in so many. Match it "
        "to the spacing of the planes that you will densify.",
    )
    network: NetworkName = Field(
        "slim",
        title="Network",
        description="Each starts from its built-in model. slim trains in minutes. tinn is "
        "slower, and tdnn also remembers earlier volumes.",
    )
    loss: Annotated[str, OneOf(("cosine-ssim", "mae", "mse"))] = Field(
        "cosine-ssim",
        title="Loss",
        description="cosine-ssim weighs the planes midway in a gap most, and suits most data. "
        "mae and mse are the plain absolute and squared errors.",
    )
    steps: int = Field(
        1500,
        ge=1,
        le=10**7,
        title="Steps",
        description="Train for so many updates. More take longer, and help if there is much data.",
    )
    validation: Path | None = Field(
        None,
        title="Validation stack",
        description="Give a dense stack to judge the network on. Otherwise part of the input is "
        "held out for that.",
    )
    clean: Path | None = Field(
        None,
        title="Clean stack",
        description="Give the validation stack taken again with less noise, to score against "
        "that too.",
    )
    beads: Path | None = Field(
        None,
        title="Bead stack",
        description="Give a dense stack of beads, to see how wide each method makes them.",
    )
    resume: bool = Field(
        False,
        title="Resume",
        description="Go on from the checkpoint that a cancelled or interrupted training left.",
    )
