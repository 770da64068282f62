"""When the lasers fire within the period of a scan."""

import math
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from reconstruction.errors import ReconstructionError
from reconstruction.lifetime.histograms import Floats, folding, pulse_phase_rad
from reconstruction.lifetime.response import Response


@dataclass(frozen=True)
class Pulses:
    laser_mhz: float  # of the whole period
    bins: int
    sequence: tuple[int, ...]  # the laser that fires in each slot, or 0
    repeats: int  # of the sequence within the period; these are laid over each other

    @property
    def folded_mhz(self) -> float:
        return self.laser_mhz * self.repeats

    @property
    def times_ns(self) -> list[float]:
        """Of the pulses in one repeat, from the first."""
        slot_ns = 1e3 / self.laser_mhz / len(self.sequence)
        return [(slot - self._slots[0]) * slot_ns for slot in self._slots]

    def folded(self, counts: NDArray[Any]) -> NDArray[Any]:
        """Its last axes are (bin, element)."""
        return counts if self.repeats == 1 else folding(self.bins, self.repeats) @ counts

    def first_rad(self, trigger: Floats) -> float | None:
        """The first pulse's phase in the folded period, from the histogram of the trigger."""
        phase_rad = pulse_phase_rad(self.folded(trigger[:, None])[:, 0])
        later_rad = 2 * math.pi * self._slots[0] * self.repeats / len(self.sequence)
        return None if phase_rad is None else phase_rad + later_rad

    def fitted(self, response: Response, elements: int) -> Response:
        """The response of a single pulse is folded to match; any other mismatch is refused."""
        if self.repeats > 1 and len(response.histograms) == self.bins:
            response = response.folded(folding(self.bins, self.repeats))
        bins, theirs = response.histograms.shape
        ours = (self.bins // self.repeats, elements)
        if (bins, theirs) != ours or abs(response.laser_mhz / self.folded_mhz - 1) > 0.015:
            raise ReconstructionError(
                f"it has {bins} bins and {theirs} elements at {response.laser_mhz:.4g} MHz, "
                f"and the scan {ours[0]} and {elements} at {self.folded_mhz:.4g} MHz"
            )
        return response

    @property
    def _slots(self) -> list[int]:
        one_repeat = self.sequence[: len(self.sequence) // self.repeats]
        return [slot for slot, laser in enumerate(one_repeat) if laser] or [0]
