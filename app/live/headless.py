"""The live analyses of a run with no window: the preview, those named, and those of a result."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from acquisition.errors import AcquisitionError
from acquisition.preview import Frame, Piece
from app.kind import Kind
from app.live.mail import LiveMail
from app.live.reports import AnalysisFailed, Orders, Report, Tally
from app.live.results import describe_values
from app.live.worker import Worker

_START_TIMEOUT_S = 60.0
_CATCH_UP_TIMEOUT_S = 10.0  # once the light is off and the file is closed
_POLL_S = 0.02
_ONLY_RUN = 1


@dataclass
class _Heard:
    """What has come from an analysis that was named."""

    analysed: int = 0
    last_reports: dict[str, Report] = field(default_factory=dict)  # by source


class HeadlessAnalyses:
    """Runs the preview in one process and each named analysis in another, and sums them up."""

    def __init__(
        self,
        kind: Kind,
        named: Mapping[str, Mapping[str, object]],
        warn: Callable[[str, str], None],
        *,
        preview: bool = False,
        keep_in: Path | None = None,
    ) -> None:
        """`warn` is given what a warning is about, and its text.

        With `keep_in`, the kind's reconstruction runs too, and keeps its pictures in that folder.
        """
        self._kind = kind
        self._warn = warn
        self._named = named
        self._previewed = [analysis.name for analysis in kind.analyses] if preview else []
        self._keep_in = keep_in
        self._keeping = kind.piecewise_analyses if keep_in else []
        names = {*self._named, *self._previewed, *self._keeping}
        self._wants_pieces = not names.isdisjoint(kind.piecewise_analyses)
        self._wants_frames = not names.issubset(kind.piecewise_analyses)
        self._heard = {name: _Heard() for name in self._named}
        self._delays_s: list[float] = []
        self._frames_by_source: dict[str, int] = {}
        self._workers: list[Worker] = []
        self.wants_every_frame = any(kind.analysis_named(name).every_frame for name in names)
        self._mail = LiveMail()
        self._mail.frames.every_message_wanted = self.wants_every_frame

    def start(self, should_stop: Callable[[], bool]) -> None:
        """Starting takes a core for a second or two, which must not be during the recording."""
        groups = [[name] for name in self._named]
        groups.append(
            [name for name in self._previewed or self._keeping if name not in self._named]
        )
        for names in filter(None, groups):
            options = {name: self._named.get(name, {}) for name in names}
            orders = Orders(self._kind.name, _ONLY_RUN, options)
            uses_pytorch = any(self._kind.analysis_named(name).uses_pytorch for name in names)
            self._workers.append(Worker(self._mail, orders, load_pytorch=uses_pytorch))
        deadline_s = time.monotonic() + _START_TIMEOUT_S
        for worker in self._workers:
            while not (worker.is_ready or should_stop()):
                if not worker.is_alive() or time.monotonic() > deadline_s:
                    if not (self._named or self._previewed):
                        break  # the result is then made from the recording
                    raise AcquisitionError(f"{self._label(worker)} did not start")
                time.sleep(_POLL_S)
                self._hear(worker)

    def post(self, content: object) -> None:
        if isinstance(content, Frame):
            self._frames_by_source[content.source] = content.number // content.plan.turns + 1
            if self._wants_frames:
                self._mail.post(_ONLY_RUN, content)
        elif isinstance(content, Piece) and self._wants_pieces:
            self._mail.post(_ONLY_RUN, content, self._keep_in)

    def follow(self) -> None:
        for worker in self._workers:
            self._hear(worker)
            if not worker.is_alive():
                self._warn(self._label(worker), f"{self._label(worker)} ended unexpectedly")

    def let_catch_up(self) -> None:
        """Those that were named get a little while for the last frames."""
        deadline_s = time.monotonic() + _CATCH_UP_TIMEOUT_S
        for worker in self._workers:
            is_named = not self._named.keys().isdisjoint(worker.orders.options)
            while is_named and worker.is_behind and worker.is_alive():
                if time.monotonic() > deadline_s:
                    label = self._label(worker)
                    self._warn(label, f"{label} did not finish within {_CATCH_UP_TIMEOUT_S:g} s")
                    break
                time.sleep(_POLL_S)
                self.follow()
        self.follow()

    def finish_keeping(self, heartbeat: Callable[[], None]) -> None:
        """Wait for the pictures that are under way, unless `heartbeat` raises."""
        self.follow()
        for worker in self._workers:
            is_keeping = not worker.orders.options.keys().isdisjoint(self._keeping)
            while is_keeping and worker.is_catching_up:
                heartbeat()
                time.sleep(_POLL_S)
                self.follow()

    def summary(self) -> list[str]:
        lines = []
        if self._delays_s:
            count = len(self._delays_s)
            lines.append(f"Preview: {count} pictures, at most {max(self._delays_s):.2f} s behind")
        frames = sum(self._frames_by_source.values())
        for name, heard in self._heard.items():
            lines.append(
                f"{name}: {heard.analysed} frames analysed, {frames - heard.analysed} skipped"
            )
            for source, report in heard.last_reports.items():
                prefix = f"{source}: " if len(self._frames_by_source) > 1 else ""
                said = filter(None, [describe_values(report.result), report.result.remarks])
                lines += [f"  {prefix}{text}" for text in said]
        return lines

    def close(self) -> None:
        for worker in self._workers:
            worker.close()
        self._mail.remove()

    def _label(self, worker: Worker) -> str:
        name = next(iter(worker.orders.options))
        if name in self._named:
            return f"the analysis '{name}'"
        return "the preview" if self._previewed else "the live reconstruction"

    def _hear(self, worker: Worker) -> None:
        for news in worker.news():
            if isinstance(news, AnalysisFailed):
                self._warn(self._label(worker), f"{self._label(worker)} failed: {news.message}")
            elif isinstance(news, Tally) and news.analysis in self._heard:
                self._heard[news.analysis].analysed = news.analysed
            elif isinstance(news, Report):
                if news.analysis in self._previewed:
                    self._delays_s.append(time.time() - news.gathered_s)
                if news.analysis in self._heard:
                    self._heard[news.analysis].last_reports[news.source] = news
