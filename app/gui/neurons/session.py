"""The decisions on one result. They are made and saved in turn, on a thread."""

import copy
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, QTimer, Signal

from acquisition.files.neurons.reading import NeuronResult
from acquisition.files.neurons.table import Decision
from app.errors import describe
from app.jobs.neurons.companions import stale_tables
from app.jobs.neurons.curation import Curation
from app.jobs.neurons.saving import save, save_decisions
from app.viewing.neurons.outlines import Outline, outline_of

_LEAST_PAUSE_S = 1.5  # in the deciding, after which it saves
_PAUSE_PER_SAVE = 3  # decisions wait during a save, so slow ones must be rare


@dataclass(frozen=True, eq=False)
class State:
    """A curation at one moment. Any thread may read it, and none changes it."""

    curation: Curation
    outlines: Sequence[Outline]
    last: Decision | None  # that `undo` takes back
    undone: Decision | None  # that `redo` makes again
    is_changed: bool


# The new state unless the work failed, what to call, and with what.
_Ending = tuple[State | None, Callable[[Any], None], Any]


class Session(QObject):
    """Signals and results come on the window's thread."""

    changed = Signal()  # its state
    saving_changed = Signal()
    deciding = Signal()
    written = Signal()  # its file has new decisions
    opened = Signal(object)  # the names of the tables beside it that lack some decisions
    failed = Signal(str)
    _ended = Signal(object)

    def __init__(self, path: Path, thread: Executor) -> None:
        """With one `thread` for all sessions, a file is read only once earlier ones are saved."""
        super().__init__()
        self.path = path
        self.state: State | None = None  # until the file has been read
        self.problem = ""  # why the last save failed
        self._thread = thread
        self._curation: Curation  # this and the next belong to the thread
        self._outlines: Sequence[Outline] = ()
        self._saving_s = 0.0
        self._waiting = 0
        self._soon = QTimer(self, singleShot=True)

        self._ended.connect(self._deliver)
        self._soon.timeout.connect(self.save)
        self._run(self._open, self.opened.emit, self.failed.emit)

    @property
    def is_busy(self) -> bool:
        return self._waiting > 0

    @property
    def is_saved(self) -> bool:
        return self.state is None or not (self.is_busy or self.state.is_changed)

    def decide(
        self, act: Callable[[Curation], Any], then: Callable[[Any], None] | None = None
    ) -> None:
        """`then` is given what `act` returns, once the state has followed."""
        self._run(lambda: act(self._curation), then or (lambda _: None), self.failed.emit)
        self._soon.start(int(1000 * max(_LEAST_PAUSE_S, _PAUSE_PER_SAVE * self._saving_s)))
        self.deciding.emit()
        self.saving_changed.emit()

    def save(self, then: Callable[[], object] = lambda: None) -> None:
        """All that was decided so far. `then` is called even if that fails."""

        def end(problem: str) -> None:
            self.problem = problem
            if problem:
                self.failed.emit(f"The decisions on {self.path.name} are not saved: {problem}")
            self.saving_changed.emit()
            then()

        def succeed(was_changed: bool) -> None:
            if was_changed:
                self.written.emit()
            end("")

        self._soon.stop()
        if self.state is None:
            then()
        else:
            self._run(self._save, succeed, end)

    def save_copy(self, out: Path, then: Callable[[], object], *, overwrite: bool) -> None:
        """`then` is called only if that succeeds, and must end the use of this session."""

        def succeed(warnings: list[str]) -> None:
            then()
            if warnings:
                self.failed.emit(" ".join(warnings))

        self._soon.stop()
        self._run(lambda: save(self._curation, out, overwrite=overwrite), succeed, self.failed.emit)

    def shut_down(self) -> None:
        """What was asked for is still done, but nobody hears of it."""
        self._soon.stop()
        self._ended.disconnect(self._deliver)

    def _open(self) -> list[str]:
        self._curation = Curation(NeuronResult(self.path))
        return stale_tables(self._curation.result)

    def _save(self) -> bool:
        if not self._curation.is_changed:
            return False
        started_s = time.monotonic()
        save_decisions(self._curation)
        self._saving_s = time.monotonic() - started_s
        return True

    def _run(
        self, work: Callable[[], Any], then: Callable[[Any], None], fail: Callable[[str], None]
    ) -> None:
        def attempt() -> None:
            ending: _Ending
            try:
                outcome = work()
                ending = self._snapshot(), then, outcome
            except Exception as error:
                ending = None, fail, describe(error)
            with suppress(RuntimeError):  # the window has gone meanwhile
                self._ended.emit(ending)

        self._waiting += 1
        self._thread.submit(attempt)

    def _snapshot(self) -> State:
        curation = self._curation
        neurons = curation.neurons
        known = self._outlines[: len(neurons)]  # a row keeps its footprint for as long as it lasts
        new = [
            outline_of(int(neurons.plane[row]), *neurons.body(row)[:2])
            for row in range(len(known), len(neurons))
        ]
        if new or len(known) < len(self._outlines):
            self._outlines = [*known, *new]
        return State(
            copy.copy(curation),
            self._outlines,
            last=next(reversed(curation.decisions), None),
            undone=next(reversed(curation.undone), None),
            is_changed=curation.is_changed,
        )

    def _deliver(self, ending: _Ending) -> None:
        state, then, outcome = ending
        self._waiting -= 1
        if state:
            self.state = state
            self.changed.emit()
        then(outcome)
        self.saving_changed.emit()
