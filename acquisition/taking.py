"""Taking the frames of one prepared point: its light, its clock and its readers."""

import math
import threading
import time
from collections.abc import Callable
from functools import partial

from acquisition.crew import Crew
from acquisition.flow import Flow, Start
from acquisition.lasers import Lasers
from acquisition.microscope import Sequencer
from acquisition.signals.playing import Signals
from drivers.errors import DeviceError

_POLL_S = 0.01
_LAST_POLL_S = 0.001  # once the blocks are in, the clock is about to end
_WATCH_S = 0.5


class Taker:
    """Call `arm`, `light`, `start_clock`, `follow` and `end` for each `sequencer` in turn."""

    def __init__(
        self,
        crew: Crew,
        lasers: Lasers,
        flow: Flow,
        sequencer: Sequencer,
        signals: Signals | None = None,
    ) -> None:
        self.sequencer = sequencer
        self.next_block = 0
        self._crew = crew
        self._lasers = lasers
        self._flow = flow
        self._ledger = flow.ledger
        self._signals = signals
        self._readers: list[threading.Thread] = []
        self._point_over = threading.Event()
        self._clock_ends_s = math.inf  # when the last frame's period is over

    @property
    def next_frame(self) -> int:
        return self.next_block // self.sequencer.plan.geometry.blocks_per_frame

    @property
    def frames_clocked(self) -> int:
        return self._ledger.account().clocked // self.sequencer.plan.geometry.blocks_per_frame

    def arm(self) -> None:
        self.sequencer.approach()
        if self._signals:
            self._signals.load()
        for source in self.sequencer.sources:
            source.arm()

    def light(self, *, behind_gates: bool = False) -> bool:
        """Returns whether the run goes on, since a laser can take seconds to light."""
        sequencer = self.sequencer
        self._ledger.reopen(self._last_block)
        self._point_over.clear()
        if sequencer.plan.point.light:
            must_end = self._crew.must_end
            self._lasers.switch_on(sequencer.lit_lasers, must_end, behind_gates=behind_gates)
            self.watch("laser watch", self._confirm_lasers)
        return not self._crew.must_end()

    def watch(self, name: str, check: Callable[[], None]) -> None:
        """Call it twice a second until the point ends, on a thread of that name."""

        def keep_checking() -> None:
            while not self._point_over.wait(_WATCH_S):
                check()

        self._readers.append(self._crew.spawn(name, keep_checking))

    def start_clock(self) -> float:
        """Returns when, on the computer's clock."""
        now_s = time.perf_counter()
        self.sequencer.start_clock()
        return now_s

    def follow(self, start: Start, is_to_break: Callable[[], bool]) -> bool:
        """Read until the last frame, or the end of the one under way once `is_to_break`.

        Returns False if the run is to end first.
        """
        sequencer, first_block = self.sequencer, self.next_block
        self._flow.listen_until_s = math.inf
        for source in sequencer.sources:
            read = partial(self._flow.read, source, first_block, start, self._crew.wake)
            self._readers.append(self._crew.spawn(source.streams[0], read))
        last_block, is_cut = self._last_block, False
        streams = [stream.name for stream in sequencer.plan.geometry.streams]
        pause_s = _POLL_S
        while self._crew.goes_on_after(pause_s):
            if all(map(self._ledger.has_all, streams)):
                pause_s = _LAST_POLL_S
            received = self._ledger.received()
            clocked = first_block + sequencer.blocks_clocked()
            if last_block is not None and is_cut:
                clocked = min(clocked, last_block)
            self._ledger.note_clock(clocked, received)
            if self._signals:
                self._signals.follow()
            if clocked == last_block and not (self._signals and self._signals.is_pending):
                self.next_block = clocked
                played_s = (clocked - first_block) * sequencer.plan.block_period_s
                self._clock_ends_s = self._flow.started_s + start.time_s + played_s
                return True
            if not is_cut and is_to_break():
                of_round = sequencer.plan.geometry.blocks_per_frame * sequencer.plan.turns
                last_block, is_cut = self._ledger.cut_short(first_block, of_round), True
        return False

    def stop_clock(self) -> None:
        if self._signals:
            self._signals.stopping()
        self.sequencer.stop_clock()

    def end(self, *ways_to_go_dark: Callable[[], None]) -> None:
        """A step that fails is reported, and the rest still run. Safe to repeat."""
        attempt = self._crew.attempt
        self._point_over.set()
        self._ledger.close()
        for step in ways_to_go_dark:
            attempt(step)
        if self._signals:
            attempt(self._signals.end)
        attempt(self.sequencer.park)
        self._crew.join(self._readers)
        self._readers = []
        for source in self.sequencer.sources:
            attempt(source.disarm)

    def expect_another(self) -> None:
        """Frames beyond the last are then awaited only until a camera must have read one out."""
        self._flow.listen_until_s = self._clock_ends_s

    def end_for_now(self) -> None:
        """Another point follows, so lasers that are slow to light are only blanked."""
        self.expect_another()
        self.end(self._lasers.blank, self.stop_clock)

    @property
    def _last_block(self) -> int | None:
        """One past it, or None if the point lasts until Stop."""
        blocks = self.sequencer.plan.blocks
        return None if blocks is None else self.next_block + blocks

    def _confirm_lasers(self) -> None:
        """An opened interlock must not leave a dark recording that says it is complete."""
        try:
            self._lasers.confirm(self.sequencer.lit_lasers)
        except DeviceError:
            if not self._ledger.closed:  # else it was we who switched it off
                raise
