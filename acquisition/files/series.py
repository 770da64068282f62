"""What any readable file becomes: images that are read one at a time, and what is known of them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acquisition.accounting import Status
from acquisition.plan import PlaneGeometry


@dataclass(frozen=True, kw_only=True)
class Series:
    """None stands for what the file does not say."""

    path: Path
    format: str
    shape: tuple[int, int, int, int, int]  # time, z, channel, y, x
    dtype: np.dtype[Any]
    # The images (channel, y, x) of one time point and z.
    read: Callable[[int, int], NDArray[Any]]
    # The same from every other time bin, where those are equal parts of the dwell.
    read_half: Callable[[int, int], NDArray[Any]] | None = None
    status: Status = Status.COMPLETE
    simulated: bool = False
    pixel_size_um: tuple[float, float] | None = None
    z_step_um: float | None = None
    times_s: NDArray[np.floating] | None = None
    triggers: NDArray[np.int64] | None = None
    lost: list[int] = field(default_factory=list)
    channel_names: list[str] | None = None
    optics: dict[str, float] = field(default_factory=dict)
    detector: str | None = None  # set when channels are known to be a detector's elements
    saved_pose: dict[str, Any] | None = None  # the detector's calibration, from the rig
    planes: PlaneGeometry | None = None  # set when z counts TranSIM planes
    details: dict[str, Any] = field(default_factory=dict)  # further facts, for `info`

    def summary(self) -> dict[str, Any]:
        """Plain data that JSON can hold."""
        return {
            "file": str(self.path),
            "format": self.format,
            "status": str(self.status),
            "simulated": self.simulated,
            "frames": self.shape[0],
            "lost": self.lost,
            "shape": dict(zip(("t", "z", "channel", "y", "x"), self.shape, strict=True)),
            "pixel_size_um": self.pixel_size_um and list(self.pixel_size_um),
            "z_step_um": self.z_step_um,
            "detector": self.detector,
            "optics": self.optics,
            **self.details,
        }


def element_names(count: int) -> list[str]:
    return [f"element {index}" for index in range(count)]
