"""An FPGA that steers the beam and counts photons on a detector array."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

EXTRA_CHANNELS = 2  # digital inputs that follow the detector's elements in every sample


@dataclass(frozen=True)
class Raster:
    """Pairs are (y, x)."""

    start_v: tuple[float, float]
    step_v: tuple[float, float]
    shape: tuple[int, int]
    time_bins: int  # per pixel
    bin_s: float
    frames: int | None  # None scans until stopped
    laser_gate: bool  # whether the laser line is high while scanning


class PhotonScanner(Protocol):
    @property
    def elements(self) -> int: ...

    def configure(self, raster: Raster) -> Raster:
        """Return the raster as read back, with volts and times as the hardware rounded them."""

    def arm(self) -> None:
        """Empty the FIFO. Nothing moves yet."""

    def start(self) -> None: ...

    def read_lines(self, lines: NDArray[np.uint16], timeout_s: float) -> bool:
        """Fill all of `lines` (line, x, time bin, channel), or consume nothing and return False.

        A FIFO overflow raises: the stream has no markers, so nothing after one can be placed.
        """

    def stop(self) -> None:
        """Drop the laser line and end the scan. Safe to repeat."""

    def close(self) -> None: ...
