"""Which blocks arrived, which were lost, and how a run ended."""

import math
import threading
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike, NDArray

from acquisition.geometry import Stream


class Status(StrEnum):
    """How a recording ended."""

    COMPLETE = "complete"
    INCOMPLETE = "incomplete"  # ran to the end, with gaps
    STOPPED = "stopped"
    FAILED = "failed"
    INTERRUPTED = "interrupted"  # what a file says until its run ends, so also after a crash
    RECORDING = "recording"  # never stored: reported while a writer holds the file


@dataclass(frozen=True)
class Account:
    """What a run asked for and got. Numbers count blocks, which for cameras are triggers."""

    clocked: int = 0  # asked of each stream
    delivered: int = 0  # by the stream that delivered fewest
    lost: int = 0
    surplus: int = 0
    uncertain_from: int | None = None
    saturated_bins: int = 0

    def describe_gaps(self) -> str:
        parts = []
        if self.lost:
            parts.append(f"{self.lost} {_frames(self.lost)} lost")
        if self.surplus:
            parts.append(f"{self.surplus} more {_frames(self.surplus)} than triggers")
        if self.uncertain_from is not None:
            parts.append(f"pairing is uncertain from trigger {self.uncertain_from}")
        return "; ".join(parts)


def _frames(count: int) -> str:
    return "frame" if count == 1 else "frames"


@dataclass(frozen=True)
class Outcome:
    """How a run ended, and why."""

    status: Status
    reason: str = ""
    account: Account = Account()
    warnings: tuple[str, ...] = ()  # about data that is all there, yet not as planned


@dataclass
class _Tally:
    counts_triggers: bool
    free_running: bool
    received: int = 0
    next_number: int = 0
    refused: int = 0  # numbered twice, or past the end of the plan
    ahead: int = 0  # the most it was ever ahead of the clock
    verified: int = 0  # blocks whose numbers are known to be their triggers'

    @property
    def surplus(self) -> int:
        return max(self.refused, self.ahead)  # one stray frame can show both ways


class Ledger:
    """Compares what the streams deliver with what the clock asked for. Thread-safe."""

    def __init__(self, streams: Iterable[Stream], planned: int | None) -> None:
        self._tallies = {
            stream.name: _Tally(stream.counts_triggers, stream.free_running) for stream in streams
        }
        self._planned = planned
        self._clocked = 0
        self._saturated_bins = 0
        self._closed = False
        self._is_cut_short = False
        self._lock = threading.Lock()

    def admit(self, stream: str, number: int, saturated_bins: int = 0) -> bool:
        """Count a block that arrived, and say whether it belongs in the recording."""
        with self._lock:
            tally = self._tallies[stream]
            unplanned = self._planned is not None and number >= self._planned
            if unplanned and (tally.free_running or self._is_cut_short):
                return False  # it runs on while a slower camera finishes, or until its clock stops
            if unplanned or number < tally.next_number:
                tally.refused += 1
                return False
            if self._closed and number >= self._clocked and not tally.free_running:
                return False  # still being exposed when the light went off
            tally.received += 1
            self._saturated_bins += saturated_bins
            tally.next_number = number + 1
            return True

    def received(self) -> dict[str, int]:
        with self._lock:
            return {name: tally.received for name, tally in self._tallies.items()}

    def note_clock(self, clocked: int, received_before: dict[str, int]) -> None:
        """Take a reading of the clock, and what `received` said just before it was read."""
        with self._lock:
            if self._closed:  # the light may be off already
                return
            self._clocked = clocked
            for name, tally in self._tallies.items():
                if tally.free_running:
                    continue
                if received_before[name] > clocked:
                    # Nothing can arrive before its exposure ends: a stray edge made a frame.
                    tally.ahead = max(tally.ahead, received_before[name] - clocked)
                elif received_before[name] == clocked and not tally.surplus:
                    tally.verified = clocked

    def reopen(self, planned: int | None) -> None:
        """For the next segment, which ends when that many blocks have been clocked in all."""
        with self._lock:
            self._closed = self._is_cut_short = False
            self._planned = planned

    def cut_short(self, first: int, of_round: int) -> int:
        """End the segment that began at `first` with the round of blocks that is under way.

        Returns how many blocks there will then have been in all.
        """
        with self._lock:
            arrived = (tally.next_number for tally in self._tallies.values())
            reached = max(self._clocked, first + 1, *arrived)
            end = math.ceil(reached / of_round) * of_round
            if self._planned is None or end < self._planned:
                self._planned, self._is_cut_short = end, True
            return self._planned

    def close(self) -> None:
        """Expect no blocks beyond those whose exposure is known to have ended."""
        with self._lock:
            self._closed = True
            for tally in self._tallies.values():
                if not tally.free_running:
                    self._clocked = max(self._clocked, tally.next_number)

    def awaits(self, stream: str) -> bool:
        return not self._closed or self._tallies[stream].next_number < self._clocked

    def has_all(self, stream: str) -> bool:
        """Whether the last block that was planned has arrived."""
        return self._planned is not None and self._tallies[stream].next_number >= self._planned

    def has(self, stream: str, first: int) -> bool:
        """Whether any block from that number on has arrived."""
        return self._tallies[stream].next_number > first

    def missing_at_end(self, stream: str) -> int:
        """How many blocks were clocked after the newest that arrived."""
        return self._clocked - self._tallies[stream].next_number

    @property
    def closed(self) -> bool:
        return self._closed

    def account(self, *, final: bool = False) -> Account:
        """Until `final`, blocks after a stream's newest are late, not lost."""
        with self._lock:
            tallies = self._tallies.values()
            doubts = [self._doubt(tally, final) for tally in tallies]
            return Account(
                clocked=self._clocked,
                delivered=min(tally.received for tally in tallies),
                lost=sum(self._lost(tally, final) for tally in tallies),
                saturated_bins=self._saturated_bins,
                surplus=sum(tally.surplus for tally in tallies),
                uncertain_from=min((first for first in doubts if first is not None), default=None),
            )

    def _lost(self, tally: _Tally, final: bool) -> int:
        expected = max(tally.next_number, self._clocked) if final else tally.next_number
        return expected - tally.received

    def _doubt(self, tally: _Tally, final: bool) -> int | None:
        """The first number that may not be its block's trigger."""
        if tally.free_running:
            return None  # it has no triggers to be paired with
        if tally.surplus:
            # A stray frame can also have made the counts agree, so nothing vouches for any.
            return 0
        if tally.counts_triggers or (final and tally.received == self._clocked):
            return None
        return tally.verified if tally.verified < tally.received else None


def paired_triggers(triggers_by_camera: Iterable[ArrayLike]) -> NDArray[np.int64]:
    """The triggers for which every camera has a frame, in order."""
    return reduce(np.intersect1d, (np.asarray(t, np.int64) for t in triggers_by_camera))
