"""A DAQ card's further outputs and inputs, which keep time with its waveforms."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

LEAST_SAMPLES_APART = 4  # of two changes: a counter needs two ticks high and two low


@dataclass(frozen=True)
class OutputWiring:
    """Where an output is. The level of a digital one is 0 or 1, and of an analog one its volts."""

    terminal: str  # such as "pfi12", "ao0" or, on another card, "dev2/ao0"
    is_analog: bool = False
    safe_level: float = 0.0
    counter: str | None = None  # which times it. Without one, it is set on demand only


@dataclass(frozen=True)
class InputWiring:
    """Where an analog input is."""

    channel: str
    range_v: float = 10.0
    wiring: str = "differential"  # or "rse" or "nrse"


class Changes(NamedTuple):
    """What a timed output does. It starts at its safe level, and the last change returns there."""

    samples: NDArray[np.int64]  # of the waveforms' clock, rising, and counted from its start
    levels: NDArray[np.float64]


class SignalCard(Protocol):
    """A `WaveformOutput` that also serves the `outputs` and `inputs` of its `Connections`.

    Connecting, `stop` and `close` bring every output to its safe level. No sample is written
    during a run, so a busy computer can delay neither a stimulus nor a trigger.
    """

    def accepted_input_rate_hz(self, requested_hz: float) -> float:
        """The rate at which the card would really sample all the inputs."""

    def load_signals(self, changes: Mapping[str, Changes], input_rate_hz: float) -> None:
        """After `load`, so that they begin with its first sample. No output changes yet."""

    def read_inputs(self) -> NDArray[np.float32]:
        """The volts (input, sample) that are new, without waiting. After `stop`, the last ones."""

    def set_output(self, name: str, level: float) -> None:
        """At once. It is for an output that has no changes loaded, and safe from any thread."""
