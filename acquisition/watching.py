"""Looking on at every frame as soon as it has arrived, without ever holding a run up."""

import logging
import threading
from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from acquisition.files.dark_levels import DarkLevel
from acquisition.files.hdf5 import Rows
from acquisition.plan import Plan
from acquisition.ring import Ring, Stamp

_MOST_BEHIND_S = 0.25  # beyond which it skips to the newest frame
_PATIENCE_S = 0.05

_log = logging.getLogger("photonloom")


class Glimpse(NamedTuple):
    """The pictures of one trigger, where they lie in the rings."""

    number: int
    time_s: float
    arrived_s: float  # by the computer's clock
    pictures: Mapping[str, NDArray[np.uint16]]
    is_whole: Callable[[], bool]  # to be asked after reading: a camera may have overwritten them


class Effects(NamedTuple):
    """What a watcher can do to its run."""

    keep: Callable[[Rows], None]  # in the recording, if there is one
    react: Callable[[NDArray[np.float32], float], None]  # to the cells' ΔF/F, which arrived then


class Watcher(Protocol):
    """Reads out cells. `hear` and `take_dark` come from another thread than the rest."""

    def take(self, glimpse: Glimpse, effects: Effects) -> None: ...

    def hear(self, rows: Rows) -> None:
        """Of the run's inputs and outputs. It only notes them."""

    def take_dark(self, levels: Mapping[str, DarkLevel]) -> None: ...

    def end(self) -> list[str]:
        """Let go of all that it holds, and return its warnings."""


class Watch:
    """Gives a watcher the frames of a run. One that fails ends only the watch."""

    def __init__(self, watcher: Watcher, plan: Plan, rings: Mapping[str, Ring]) -> None:
        self._watcher = watcher
        self._rings = {stream.name: rings[stream.name] for stream in plan.geometry.cell_streams}
        self._most_waiting = max(round(_MOST_BEHIND_S / plan.frame_period_s), 2)
        self._next_number = 0
        self._taken = self._skipped = 0
        self.warnings: list[str] = []

    def follow(
        self,
        arrival: threading.Event,
        done: threading.Event,
        started_s: Callable[[], float],
        effects: Effects,
    ) -> None:
        """`started_s` says from when the stamps' times count."""
        try:
            last_round = False
            while not last_round:
                arrival.wait(_PATIENCE_S)
                arrival.clear()
                last_round = done.is_set()
                for stamps in self._waiting():
                    self._watcher.take(self._glimpse(stamps, started_s()), effects)
        except Exception as error:
            _log.exception("reading out the live cells failed, and the run goes on")
            self.warnings.append(f"The live cells were read out no further: {error}")
        self.warnings += self._watcher.end()
        self._rings = {}
        if self._skipped:
            self.warnings.append(
                f"The live cells fell behind, and skipped {self._skipped} of "
                f"{self._taken + self._skipped} frames. That cost the recording nothing."
            )

    def _waiting(self) -> list[dict[str, Stamp]]:
        """The new triggers for which every camera has its picture."""
        new = {
            name: {each.number: each for each in ring.stamps() if each.number >= self._next_number}
            for name, ring in self._rings.items()
        }
        numbers = sorted(set.intersection(*map(set, new.values())))
        if not numbers:
            return []
        if len(numbers) > self._most_waiting:
            numbers = numbers[-1:]
        first_camera = next(iter(new.values()))
        self._taken += len(numbers)
        self._skipped = first_camera[numbers[-1]].position + 1 - self._taken
        self._next_number = numbers[-1] + 1
        return [{name: stamps[number] for name, stamps in new.items()} for number in numbers]

    def _glimpse(self, stamps: Mapping[str, Stamp], started_s: float) -> Glimpse:
        rings = self._rings
        first = next(iter(stamps.values()))
        return Glimpse(
            number=first.number,
            time_s=first.time_s,
            arrived_s=started_s + max(stamp.arrival_s for stamp in stamps.values()),
            pictures={name: rings[name].look(stamp) for name, stamp in stamps.items()},
            is_whole=lambda: all(rings[name].holds(stamp) for name, stamp in stamps.items()),
        )
