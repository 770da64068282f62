"""The window's jobs, which run one after another."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from PySide6.QtCore import QObject, QTimer, Signal

from app.errors import Cancelled, describe
from app.jobs.process import JobEnded, JobProcess, Order

_POLL_MS = 50
_MOST_FINISHED = 50


class State(StrEnum):
    """How far an entry of the queue has come."""

    WAITING = "Waiting"
    RUNNING = "Running"
    CANCELLING = "Cancelling"
    DONE = "Done"
    FAILED = "Failed"
    CANCELLED = "Cancelled"


@dataclass(eq=False)
class Entry:
    """A job in the queue."""

    order: Order
    is_ready: Callable[[], bool] | None = None  # until it is, later jobs go first
    state: State = State.WAITING
    ended: JobEnded | None = None


class JobQueue(QObject):
    """Every order that is added is `ended` once, unless the queue is shut down first."""

    changed = Signal()  # its entries, or their states
    starting = Signal(object)  # Order, whose process gets to work when `begin` is called
    progressed = Signal(object)  # JobProgress
    ended = Signal(object, object)  # Order, JobEnded

    def __init__(self, parent: QObject, reworded: Callable[[Order, JobEnded], JobEnded]) -> None:
        super().__init__(parent)
        self.entries: list[Entry] = []
        self.process: JobProcess | None = None
        self._reworded = reworded
        self._timer = QTimer(self, interval=_POLL_MS)
        self._timer.timeout.connect(self._poll)

    @property
    def unfinished(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.ended is None]

    @property
    def running(self) -> Entry | None:
        return next((each for each in self.unfinished if each.state is not State.WAITING), None)

    def losses(self) -> str:
        """What shutting down now would cost, if anything."""
        sentences = []
        if self.running:
            sentences.append("A job is running; its unfinished result is not kept.")
        waiting = sum(entry.state is State.WAITING for entry in self.entries)
        if waiting:
            counted = "One job is" if waiting == 1 else f"{waiting} jobs are"
            sentences.append(f"{counted} waiting, and will not be run.")
        return " ".join(sentences)

    def is_taken(self, order: Order) -> bool:
        """Whether an unfinished job writes the same result. Batches of two jobs share a folder."""
        for other in (entry.order for entry in self.unfinished):
            shares_folder = order.is_batch and other.is_batch and order.job != other.job
            if _key(other.out) == _key(order.out) and not shares_folder:
                return True
        return False

    def add(self, order: Order, is_ready: Callable[[], bool] | None = None) -> None:
        is_taken = self.is_taken(order)
        entry = Entry(order, is_ready)
        self.entries.append(entry)
        self._timer.start()
        if is_taken:
            problem = f"{order.out} is the result of another job in the queue; choose another name"
            self._end(entry, State.FAILED, JobEnded(False, problem))
        elif is_ready is None:
            self._start_next()
        self.changed.emit()

    def begin(self, order: Order) -> None:
        if self.process and self.process.order is order:
            self.process.begin()

    def refuse(self, order: Order, problem: str) -> None:
        """In place of `begin`."""
        if self.process and self.running and self.process.order is order:
            self.process.cancel()
            self.process = None
            self._end(self.running, State.FAILED, JobEnded(False, problem))

    def cancel(self, entry: Entry) -> None:
        """One that is still waiting leaves the list."""
        if entry.state is State.WAITING:
            self.entries.remove(entry)
            self._end(entry, State.CANCELLED, JobEnded(False, describe(Cancelled())))
        elif entry.state is State.RUNNING and self.process:
            entry.state = State.CANCELLING
            self.process.cancel()
            self.changed.emit()

    def shut_down(self) -> None:
        self._timer.stop()
        self.entries.clear()
        if self.process:
            self.process.cancel()
            self.process = None

    def _start_next(self) -> None:
        if self.process:
            return
        for entry in self.unfinished:
            if entry.is_ready is None or entry.is_ready():
                self.process = JobProcess(entry.order)
                entry.state = State.RUNNING
                self.changed.emit()
                self.starting.emit(entry.order)
                return

    def _poll(self) -> None:
        news = self.process.poll() if self.process else None
        entry = self.running
        if entry and isinstance(news, JobEnded):
            self.process = None
            failure = State.CANCELLED if entry.state is State.CANCELLING else State.FAILED
            self._end(entry, State.DONE if news.succeeded else failure, news)
        elif news is not None:
            self.progressed.emit(news)
        self._start_next()
        if not self.unfinished:
            self._timer.stop()

    def _end(self, entry: Entry, state: State, ended: JobEnded) -> None:
        entry.state = state
        entry.ended = self._reworded(entry.order, ended)
        finished = [each for each in self.entries if each.ended]
        for old in finished[:-_MOST_FINISHED]:
            self.entries.remove(old)
        self.changed.emit()
        self.ended.emit(entry.order, entry.ended)


def _key(path: Path) -> str:
    """The same for every name of one file. Unlike Path's, this never raises for a loop of links."""
    return os.path.normcase(os.path.realpath(path))
