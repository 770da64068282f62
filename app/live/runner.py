"""Giving one analysis its frames, counting them, and passing on what it makes of them."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from acquisition.preview import Frame, Piece, Spot
from acquisition.validation import validated
from app.analysis import Analyse, LiveAnalysis, Result
from app.errors import describe
from app.kind import KINDS
from app.live.mail import Posted
from app.live.reports import AnalysisFailed, Orders, Report, Tally
from app.live.results import checked_result, ready_to_show
from app.log import log
from app.processes.mailbox import Mailbox, Reader

_REPORT_PERIOD_S = 0.04  # while more frames wait; nobody could see results come faster


class Runner(ABC):
    """One analysis at work. Whatever it raises is told once, and it is tried on the next frame."""

    def __init__(
        self,
        name: str,
        orders: Orders,
        inputs: Mailbox,
        results: Mailbox,
        tell: Callable[[AnalysisFailed], None],
    ) -> None:
        self._name = name
        self._results = results
        self._tell = tell
        self._reader = Reader(inputs)
        self._run = orders.first_run
        self._options: Mapping[str, object] | None = None
        # By source, so that no history mixes cameras that do not keep step.
        self._previous: dict[str, Any] = {}
        self._started: dict[str, Any] = {}
        self._reported_s = 0.0
        self._begin_anew()
        self._analysis: LiveAnalysis | None = None
        with self._failure_told():
            analysis = KINDS[orders.kind].analysis_named(name)
            analysis.load_start()  # now, and not while the first frames wait
            self._analysis = analysis
        self._waiting = self._take_earlier()
        self._has_moved_on = self._reader.passed > 0

    def use(self, options: Mapping[str, object]) -> None:
        """With new options it starts anew from the last frame, even if the run has ended."""
        if self._options is not None and options != self._options:
            self._waiting = self._to_do_again()
            self._begin_anew()
        self._options = options

    @abstractmethod
    def step(self) -> bool:
        """Analyse what is next. Returns whether there was anything."""

    @abstractmethod
    def _take_earlier(self) -> list[Posted]:
        """What it is to work on, of all that was posted before it began."""

    @abstractmethod
    def _to_do_again(self) -> list[Posted]:
        """What it is to work on when its options change."""

    def _begin_anew(self) -> None:
        self._previous |= self._started
        self._started = {}
        self._has_failed = False
        self._analysed = 0
        self._failed = 0
        # All by source.
        self._first_numbers: dict[str, int] = {}
        self._last_given: dict[str, Frame | Piece] = {}
        self._unreported: dict[str, tuple[Frame | Piece, Result]] = {}

    def _note_given(self, given: Frame | Piece) -> None:
        self._first_numbers.setdefault(given.source, given.number)
        self._last_given[given.source] = given

    def _started_for(self, analysis: LiveAnalysis, source: str) -> Any:
        """What the analysis's `start` returned."""
        if source not in self._started:
            options = validated(analysis.options, self._options or {}, self._name)
            earlier = [self._previous.get(source)] if analysis.carries_over else []
            self._started[source] = analysis.load_start()(options, *earlier)
        return self._started[source]

    def _report(self) -> None:
        self._reported_s = time.monotonic()
        keep = 2 * len(self._last_given) + 2  # so that no source pushes out another's result
        for source, (frame, result) in self._unreported.items():
            with self._failure_told():
                report = Report(
                    analysis=self._name,
                    run=self._run,
                    source=source,
                    number=frame.number,
                    time_s=frame.time_s,
                    gathered_s=frame.gathered_s,
                    result=ready_to_show(result, frame),
                    spot=Spot.of(frame.plan),
                )
                self._results.put(report, topic=f"{self._name} of {source}", keep=keep)
        self._unreported = {}
        self._results.put(self._tally(), topic=self._name)

    def _tally(self) -> Tally:
        frames = sum(
            (frame.number - self._first_numbers[source]) // frame.plan.turns + 1
            for source, frame in self._last_given.items()
        )
        return Tally(
            analysis=self._name,
            run=self._run,
            first_number=min(self._first_numbers.values(), default=0),
            analysed=self._analysed,
            skipped=frames - self._analysed,
            failed=self._failed,
            frames_passed=self._reader.passed,
        )

    @contextmanager
    def _failure_told(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self._has_failed:
                log.exception("the live analysis '%s' failed", self._name)
                self._tell(AnalysisFailed(self._name, describe(error)))
            self._has_failed = True


class FrameRunner(Runner):
    """For an analysis of whole frames: the newest, or all."""

    def step(self) -> bool:
        if not (self._waiting or self._has_moved_on or self._reader.is_behind):
            return False
        for run, frame in self._take():
            if run > self._run:
                self._run = run
                self._begin_anew()
            if run == self._run:
                self._analyse_frame(frame)
        is_due = time.monotonic() - self._reported_s > _REPORT_PERIOD_S
        if is_due or not (self._wants_every_frame and self._reader.is_behind):
            self._report()
        return True

    @property
    def _wants_every_frame(self) -> bool:
        return self._analysis is not None and self._analysis.every_frame

    def _take(self) -> list[Posted]:
        waiting = self._waiting
        self._waiting = []
        self._has_moved_on = False
        if self._wants_every_frame:
            return waiting or self._reader.take_next()
        fresh = self._reader.take_newest()
        newest_by_source = {posted.content.source: posted for posted in waiting + fresh}
        return list(newest_by_source.values())

    def _take_earlier(self) -> list[Posted]:
        return self._reader.take_newest()

    def _to_do_again(self) -> list[Posted]:
        return self._waiting or [Posted(self._run, frame) for frame in self._last_given.values()]

    def _analyse_frame(self, frame: Frame) -> None:
        self._note_given(frame)
        self._failed += 1  # until it has gone well
        if self._analysis is None:
            return
        with self._failure_told():
            analyse: Analyse = self._started_for(self._analysis, frame.source)
            result = analyse(frame)
            if result is not None:
                self._unreported[frame.source] = frame, checked_result(result)
            self._failed -= 1
            self._analysed += 1
