"""A file job in a process of its own, with progress and cancel, for the window."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from app.errors import Cancelled, describe
from app.log import log
from app.processes.child import Child, yield_to_recording
from app.processes.link import PipeEnd, same_kind

RECOVER = "recover"
COMPANIONS = "companions"  # of a result whose neurons were curated in the window
_REPORT_PERIOD_S = 0.05
_CLOSING_TIMEOUT_S = 10


@dataclass(frozen=True)
class Order:
    """A job to run."""

    job: str
    files: list[Path]
    out: Path
    options: dict[str, Any]
    is_batch: bool = False  # on each file of a folder


@dataclass(frozen=True)
class JobProgress:
    """How far a job is."""

    share: float
    size_bytes: int | None  # of its result, once that is known


@dataclass(frozen=True)
class JobEnded:
    """How a job went, and the page of figures that it drew, if any."""

    succeeded: bool
    message: str
    overview: str | None = None
    sources: tuple[str, ...] = ()  # the files of a batch that its message names


class JobProcess:
    """A job that is cancelled, or whose window closes, removes its partial file and leaves."""

    def __init__(self, order: Order) -> None:
        self.order = order
        self.child = Child(
            order.job, _serve, patience_s=_CLOSING_TIMEOUT_S, received=same_kind(JobProgress)
        )

    def begin(self) -> None:
        self.child.send(self.order)

    def poll(self) -> JobProgress | JobEnded | None:
        """The newest progress, or the ending."""
        was_alive = self.child.is_alive()
        if messages := self.child.messages():
            return messages[-1]
        return None if was_alive else JobEnded(False, "the job's process ended unexpectedly")

    def cancel(self) -> None:
        self.child.dismiss()


def _serve(window: PipeEnd, outgoing: PipeEnd) -> None:
    from app.jobs.batch import batch
    from app.jobs.catalogue import JOBS
    from app.jobs.convert import recover
    from app.wording import describe_batch, describe_recovery, describe_result

    yield_to_recording()
    reported_s = 0.0
    size_bytes = None

    def note_size(of_result: int) -> None:
        nonlocal size_bytes
        size_bytes = of_result

    def report(share: float) -> None:
        nonlocal reported_s
        if _has_closed(window):
            raise Cancelled
        if time.monotonic() - reported_s > _REPORT_PERIOD_S:
            reported_s = time.monotonic()
            outgoing.send(JobProgress(float(share), size_bytes))

    try:
        order = _receive_order(window)
        if order.job == RECOVER:
            ending = JobEnded(True, describe_recovery(recover(order.files[0])))
        elif order.job == COMPANIONS:
            ending = _update_companions(order.out, report)
        elif order.is_batch:
            found = batch(order.job, order.files, order.out, on_progress=report, **order.options)
            named = (*found["failed"], *found["warnings"])
            ending = JobEnded(not found["failed"], describe_batch(found), sources=named)
        else:
            job = partial(JOBS[order.job], on_progress=report, on_size=note_size)
            found = job(order.files, order.out, **order.options)
            ending = JobEnded(True, describe_result(order.out, found), found.get("overview"))
    except Exception as error:
        log.info("the job ended early", exc_info=error)
        ending = JobEnded(False, describe(error))
    with contextlib.suppress(OSError):
        outgoing.send(ending)


def _update_companions(path: Path, on_progress: Callable[[float], None]) -> JobEnded:
    from acquisition.files.neurons.reading import NeuronResult
    from app.jobs.neurons.companions import update_companions
    from reconstruction.progress import Progress

    result = NeuronResult(path)
    problems = update_companions(result, result.neurons, Progress(on_progress))
    return JobEnded(not problems, " ".join(problems))


def _receive_order(window: PipeEnd) -> Order:
    try:
        return window.recv()
    except (EOFError, BrokenPipeError):
        raise Cancelled from None


def _has_closed(window: PipeEnd) -> bool:
    """It sends nothing after the order."""
    try:
        return window.poll()
    except BrokenPipeError:  # as Windows says it
        return True
