"""A card that plays analog and digital waveforms on one clock."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from drivers.connections import Device


@dataclass(frozen=True)
class Waveforms:
    """Equally long sample arrays, by the name of the output that plays each.

    There may be no analog channel at all, as when the card only triggers cameras.
    """

    sample_rate_hz: float
    analog_v: Mapping[str, NDArray[np.float64]]
    digital: Mapping[str, NDArray[np.bool_]]

    @property
    def samples(self) -> int:
        outputs = [*self.analog_v.values(), *self.digital.values()]
        return len(outputs[0])


@dataclass(frozen=True)
class WatchdogTrial:
    """Which of the raised lines read back high, at each stage of a deliberate expiration."""

    timeout_s: float
    expired: bool
    waited_s: float
    high_before: frozenset[str]
    high_after: frozenset[str]
    high_when_raised_again: frozenset[str]  # once the expiration was cleared


class WaveformOutput(Device, Protocol):
    """A DAQ card that plays waveforms on its own clock, with no software in the loop.

    Outputs keep their last value after a stop, an error or the end of the process.
    """

    def accepted_rate_hz(self, requested_hz: float) -> float:
        """The sample rate that the card's clock would really run at."""

    def load(self, waveforms: Waveforms, repeats: int | None) -> None:
        """Make ready to play them that many times, or until stopped. No output changes."""

    def start(self) -> None:
        """Start the clock, and return at once."""

    def samples_played(self) -> int:
        """Count them since the start. A running task's errors surface only here, so poll it."""

    def stop(self) -> None:
        """Stop the clock, then drive every digital line low. Safe to repeat."""

    def held_v(self, channel: str) -> float:
        """The voltage at which an analog output rests while the clock is stopped."""

    def try_watchdog(self, lines: Sequence[str]) -> WatchdogTrial | None:
        """Raise these lines and let the watchdog expire, or return None if there is none.

        The caller makes sure that they let no light out. It takes under a second, needs the
        clock stopped, and leaves every line low.
        """


class EdgeStart(Protocol):
    """A `WaveformOutput` whose clock an edge can start. Only `trigger_each_trial` needs it."""

    def has_terminal(self, terminal: str) -> bool:
        """Whether this `terminal` of a `CardTrigger` is one of the card's own."""

    def start_on_edge(self, terminal: str) -> None:
        """In place of `start`: return at once, and let the next rising edge start the clock.

        Until then no output changes and `samples_played` is 0. It must be polled all the same.
        """
