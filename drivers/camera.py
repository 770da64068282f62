"""An externally triggered camera with a rolling, light-sheet readout."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from drivers.connections import Device


@dataclass(frozen=True)
class CameraRequest:
    """The region is centred on the sensor and counted in unbinned pixels."""

    rows: int
    columns: int
    binning: int
    exposure_s: float
    line_interval_s: float


@dataclass(frozen=True)
class CameraSetup(CameraRequest):
    """What the camera accepted, read back from it."""

    trigger_delay_s: float  # from the edge to the start of the first row's exposure
    shortest_period_s: float  # a trigger that comes sooner is silently ignored
    counts_triggers: bool  # whether frame numbers skip a trigger whose frame was lost

    @property
    def frame_shape(self) -> tuple[int, int]:
        return self.rows // self.binning, self.columns // self.binning

    @property
    def sweep_s(self) -> float:
        return self.rows * self.line_interval_s


class Camera(Device, Protocol):
    def configure(self, request: CameraRequest) -> CameraSetup: ...

    def arm(self) -> None:
        """Forget any buffered frames and wait for rising edges."""

    def read_into(self, frame: NDArray[np.uint16], timeout_s: float) -> int | None:
        """Fill `frame` with the oldest unread one and return its number, from 0 at arming.

        Returns None if none came in time. An overflow of the driver's buffer raises.
        """

    def disarm(self) -> None:
        """Safe to repeat."""
