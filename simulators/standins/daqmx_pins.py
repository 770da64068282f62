"""What the pins of the stand-in card do over time, counted from the start of its clock."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Times = NDArray[np.float64]
Driver = Callable[[Times], NDArray[np.float64]]  # the volts at those times


@dataclass
class Pin:
    """A terminal, which each of its drivers has until the next takes over."""

    drivers: list[tuple[float, Driver]] = field(default_factory=list)

    def drive(self, since_s: float, driver: Driver) -> None:
        self.drivers.append((since_s, driver))

    def hold(self, since_s: float, volts: float) -> None:
        self.drive(since_s, lambda times_s: np.full(len(times_s), volts))

    def forget(self) -> None:
        """The clock starts anew, and the last driver has been there ever since."""
        self.drivers = [(-math.inf, driver) for _, driver in self.drivers[-1:]]

    def volts(self, times_s: Times) -> NDArray[np.float64]:
        volts = np.zeros(len(times_s))
        for since_s, driver in self.drivers:
            volts = np.where(times_s >= since_s, driver(times_s), volts)
        return volts

    def volts_at(self, time_s: float) -> float:
        return float(self.volts(np.array([time_s]))[0])


def toggling_ticks(
    low_ticks: NDArray[np.uint32], high_ticks: NDArray[np.uint32]
) -> NDArray[np.int64]:
    """The ticks at which a counter rises and falls in turn. Each pulse is idle first."""
    return np.column_stack([low_ticks, high_ticks]).ravel().cumsum(dtype=np.int64)
