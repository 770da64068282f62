"""What happened during a run: its markers, changes and stimuli."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import JsonValue

from acquisition.validation import Stored

BY_USER, BY_HOLDING = "user", "hold"  # the causes of a change
BY_EARLIER = "earlier"  # carried over from the recording that this one continues
PAUSED = "paused"  # in place of a setting, with 1 as a pause begins and 0 as it ends


class Event(Stored):
    """A marker that someone set during the run."""

    trigger: int  # -1 if no frame was being taken
    time_s: float
    text: str


class Change(NamedTuple):
    """A new focus, stage position or power during the run, or the start or end of a pause."""

    time_s: float
    trigger: int  # of the first frame after it
    setting: str  # or PAUSED
    value: float
    cause: str


class Corrections(Stored):
    """All that holding did to one setting at one position. Values are in the setting's unit."""

    setting: str
    count: int
    first_s: float
    last_s: float
    lowest: float
    highest: float
    last: float


def stimulus_name(output: str, volts: float | None) -> str:
    return output if volts is None else f"{output} {volts:g} V"


class GivenStimuli(Stored):
    """The stimuli that one output gave at one level. Each tuple has a value for each of them."""

    output: str
    volts: float | None  # None for a digital output
    onsets_s: tuple[float, ...]  # on the clock of the frames
    durations_s: tuple[float, ...]  # from the start of its first pulse to the end of its last
    triggers: tuple[int, ...]  # of the frame in which it began
    pulses: tuple[int, ...]

    @property
    def name(self) -> str:
        """Of the condition that they are."""
        return stimulus_name(self.output, self.volts)

    @property
    def spans_s(self) -> NDArray[np.float64]:
        """As (stimulus, [onset, end])."""
        return np.column_stack([self.onsets_s, np.add(self.onsets_s, self.durations_s)])

    def summary(self) -> dict[str, JsonValue]:
        """What `info` says. It is as short for 100,000 as for one."""
        return {
            "name": self.name,
            "output": self.output,
            "volts": self.volts,
            "count": len(self.onsets_s),
            "pulses": sum(self.pulses),
            "first_s": self.onsets_s[0],
            "last_s": self.onsets_s[-1],
            "shortest_s": min(self.durations_s),
            "longest_s": max(self.durations_s),
        }
