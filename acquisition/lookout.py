"""Showing a run's frames to those who steer it, who must not miss the last of any point."""

import logging
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace

from acquisition.accessories import Shift
from acquisition.accounting import Ledger
from acquisition.crew import Crew
from acquisition.flow import Flow, Start
from acquisition.holding import Holder, Look, Visit
from acquisition.lasers import Lasers
from acquisition.microscope import Sequencer
from acquisition.plan import Plan, Segment
from acquisition.preview import Frame, MakePreview, Onlooker, Preview
from acquisition.ring import Ring, rings_for
from acquisition.taking import Taker

_PERIOD_S = 0.04

_log = logging.getLogger("photonloom")


@dataclass(frozen=True)
class Observers:
    """Who is to see a run's frames, and how its kind of microscope makes them."""

    preview_into: Callable[[Onlooker], MakePreview]
    holder: Holder | None = None
    keep: Callable[[Frame], None] | None = None  # must not wait

    def frames_into(self, take: Callable[[Frame], None]) -> MakePreview:
        def show(content: object) -> None:
            if isinstance(content, Frame):
                take(content)

        is_whole = self.keep is not None  # a holder needs only the middle of a large scan
        return self.preview_into(Onlooker(show, wants_whole_frames=is_whole, wants_pieces=False))


class Lookout:
    """Serves a run's observers. A holder that fails is dropped, and the run goes on."""

    def __init__(self, observers: Observers, plan: Plan, rings: Mapping[str, Ring]) -> None:
        self._observers = observers
        self._holder = observers.holder
        self._preview: Preview | None = observers.frames_into(self._show)(plan, rings)
        self._failure = ""
        self._lock = threading.Lock()
        self.wants_break = False
        self.started_s = 0.0  # when the frames' clock did, on the computer's

    def follow(self, done: threading.Event) -> None:
        while not done.wait(_PERIOD_S):
            self.catch_up()
        self.catch_up()
        self._preview = None  # and with it the rings

    def catch_up(self) -> None:
        """If frames cannot be made, that ends the run only where they were to be kept."""
        with self._lock, nullcontext() if self._observers.keep else self._holding_may_fail():
            if self._preview and (self._holder or self._observers.keep):
                self._preview.update()

    def correction(self, visit: Visit, look: Look | None) -> Shift:
        self.wants_break = False
        with self._lock, self._holding_may_fail():
            if self._holder:
                return self._holder.before(visit, look)
        return Shift()

    def note_move(self, position: int | None, step: Shift) -> None:
        with self._lock, self._holding_may_fail():
            if self._holder:
                self._holder.note_move(position, step)

    @property
    def warnings(self) -> list[str]:
        holder = self._observers.holder
        return list(filter(None, [*(holder.warnings if holder else ()), self._failure]))

    def look(
        self,
        crew: Crew,
        lasers: Lasers,
        sequencer: Sequencer,
        point: Segment,
        wait: Callable[[], None],
    ) -> list[Frame]:
        """Take a prepared point outside the recording, once `wait` returns.

        A device that fails ends the run.
        """
        plan = sequencer.plan
        frames: list[Frame] = []
        flow = Flow(plan, Ledger(plan.geometry.streams, None), rings_for(plan, keep_all=False))
        preview = self._observers.frames_into(frames.append)(plan, flow.rings)
        taker = Taker(crew, lasers, flow, sequencer)

        def gather() -> bool:
            preview.update()  # a scan may be longer than its ring
            return False

        def take() -> None:
            taker.arm()
            wait()
            if not crew.must_end() and taker.light():
                flow.started_s = taker.start_clock()
                taker.follow(Start(0, point, 0.0), gather)

        crew.attempt(take)
        taker.end_for_now()
        gather()
        return [_counted_from(flow.started_s, frame) for frame in frames]

    def _show(self, frame: Frame) -> None:
        if self._observers.keep:
            self._observers.keep(frame)
        with self._holding_may_fail():
            if self._holder and self._holder.see(_counted_from(self.started_s, frame)):
                self.wants_break = True

    @contextmanager
    def _holding_may_fail(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            _log.exception("holding the focus or field failed, and the run goes on")
            self._failure = f"The focus and field were held no further: {error}"
            self._holder = None


def _counted_from(started_s: float, frame: Frame) -> Frame:
    return replace(frame, time_s=started_s + frame.time_s)
