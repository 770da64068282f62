"""TranSIM's live volume as an analysis: what can be chosen of it, and what it shows."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from acquisition.calibrations import Alignment
from acquisition.validation import Checked
from app.analysis import LiveAnalysis, Result
from app.registry import Lazy

Planes = NDArray[np.uint16]  # (plane, y, x)


class VolumeOptions(Checked):
    """The options of the live volume."""

    network: bool = Field(
        False, title="Fill in planes", description="With the built-in network; slower."
    )
    destripe: bool = Field(
        False, title="Destripe", description="Only the picture: recordings stay raw."
    )


@dataclass(frozen=True, kw_only=True)
class VolumePicture(Result):
    """The planes of one volume, binned to fit the screen, and the volume itself."""

    planes: Planes  # in depth order, as the cameras saw them
    saturated: NDArray[np.bool_] | None  # where any of them is
    depths_um: list[float]
    sharpness: dict[str, float]  # by camera: the contrast of fine detail, in counts
    volume: Planes  # aligned. If it has more planes, those in between are inferred
    aligned_on_beads: bool
    pixel_size_um: tuple[float, float]
    binning: int = 1  # of the planes
    alignment: Alignment | None = None  # of the binned planes, that made the volume


VOLUME = LiveAnalysis(
    name="volume",
    title="Volume",
    start=Lazy("app.kinds.transim.live:LiveVolumes"),
    options=VolumeOptions,
    carries_over=True,
)
