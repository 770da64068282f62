"""The cable on which another instrument triggers the simulated trigger input and DAQ."""

import math
import time
from typing import Protocol

TERMINAL = "the simulated DAQ's trigger input"
USUAL_DELAY_S = 1.0


class Clock(Protocol):
    """A clock that an edge can start."""

    started_s: float


class TriggerCable:
    """Rising edges, at times on the computer's clock.

    Unless it `is_scripted`, it sends one by itself a second after a clock has begun to wait.
    """

    def __init__(self) -> None:
        self.is_scripted = False
        self._edges_s: list[float] = []
        self._waiting: Clock | None = None

    def send(self) -> float:
        """Give an edge, and return its time."""
        edge_s = time.perf_counter()
        self._edges_s.append(edge_s)
        if clock := self._waiting:
            clock.started_s = min(clock.started_s, edge_s)
        return edge_s

    def edges(self) -> int:
        """How many have come so far."""
        now_s = time.perf_counter()
        return sum(edge_s <= now_s for edge_s in self._edges_s)

    def start_at_next_edge(self, clock: Clock) -> None:
        clock.started_s = math.inf
        if not self.is_scripted:
            clock.started_s = time.perf_counter() + USUAL_DELAY_S
            self._edges_s.append(clock.started_s)
        self._waiting = clock

    def release(self) -> None:
        """The clock has stopped, so an edge that was still to come for it does not."""
        self._waiting = None
        now_s = time.perf_counter()
        self._edges_s = [edge_s for edge_s in self._edges_s if edge_s <= now_s]
