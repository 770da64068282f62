"""The timing of DFD, in which a slightly detuned clock samples the decay (ISM thesis A.2)."""

import re
from pathlib import PureWindowsPath
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_WINDOW_CLOCK_MHZ = 410.0  # about; every known firmware is within 10 MHz of it


class DfdScheme(NamedTuple):
    laser_mhz: float
    bins: int  # the thesis's k

    @property
    def sampling_mhz(self) -> float:
        return self.laser_mhz * self.bins / (self.bins - 1)

    @property
    def windows(self) -> int:
        """The thesis's n: into how many a sampling period is cut."""
        dividing = (n for n in range(1, self.bins) if (self.bins - 1) % n == 0)
        return min(dividing, key=lambda n: abs(n * self.sampling_mhz - _WINDOW_CLOCK_MHZ))

    @property
    def slots(self) -> int:
        """The moments in a period at which the sequencer can fire a laser."""
        return 12 if self.laser_mhz < 20 else 6

    def bin_of(self, time_ns: NDArray[np.floating]) -> NDArray[np.intp]:
        """Eq. A.1, for photons that long after both clocks were in phase."""
        ticks = np.floor(time_ns * 1e-3 * self.sampling_mhz * self.windows).astype(np.intp)
        cycle, window = np.divmod(ticks, self.windows)
        return ((self.bins - 1) // self.windows * window - cycle) % self.bins


def dfd_scheme(bitfile: str) -> DfdScheme | None:
    """From a token such as 40M91 in the name of the firmware's file."""
    match = re.search(
        r"(?<!\d)(\d\d?)M(\d{1,3})(?!\d)", PureWindowsPath(bitfile).name, re.IGNORECASE
    )
    if not match or min(int(match[1]), int(match[2])) < 4:
        return None
    return DfdScheme(110 / 3 if match[1] == "37" else float(match[1]), int(match[2]))
