"""What a simulated DAQ's further outputs do, and what its inputs read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from drivers.signals import Changes, InputWiring, OutputWiring

DIGITAL_HIGH_V = 5.0
NOISE_V = 0.002


@dataclass
class History:
    """The level of one output, with times from the start of the clock."""

    safe_level: float
    changes: tuple[NDArray[np.float64], NDArray[np.float64]] = (np.zeros(0), np.zeros(0))
    earlier_onsets: int = 0  # before this start of the clock

    @classmethod
    def timed(cls, safe_level: float, changes: Changes, rate_hz: float) -> "History":
        return cls(safe_level, (changes.samples / rate_hz, changes.levels))

    @property
    def onsets_s(self) -> NDArray[np.float64]:
        times_s, levels = self.changes
        return times_s[levels != self.safe_level]

    def add(self, time_s: float, level: float) -> None:
        times_s, levels = self.changes
        self.changes = (np.append(times_s, time_s), np.append(levels, level))

    def at(self, times_s: NDArray[Any]) -> NDArray[np.float64]:
        changed_s, levels = self.changes
        if not len(levels):
            return np.full(len(times_s), self.safe_level)
        last = np.searchsorted(changed_s, times_s + 1e-10) - 1
        return np.where(last < 0, self.safe_level, levels[last])


# The volts at those times, given the histories of the outputs by name.
Sensor = Callable[[Mapping[str, History], NDArray[np.float64]], NDArray[np.float64]]


@dataclass(frozen=True)
class Wiring:
    """A rig's outputs and inputs. An input with no sensor reads only noise."""

    outputs: Mapping[str, OutputWiring] = field(default_factory=dict)
    inputs: Mapping[str, InputWiring] = field(default_factory=dict)
    sensors: Mapping[str, Sensor] = field(default_factory=dict)  # by input


def cable_from(name: str, output: OutputWiring) -> Sensor:
    """What an input reads that is wired to that output."""
    volts_per_level = 1.0 if output.is_analog else DIGITAL_HIGH_V
    return lambda histories, times_s: volts_per_level * histories[name].at(times_s)
