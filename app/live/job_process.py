"""A file job in a process of its own, with progress and cancel, for the window."""

import contextlib
import time
import traceback
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from app.errors import Cancelled, describe
from app.live.processes import CONTEXT, start_child, yield_to_recording

RECOVER = "recover"
_REPORT_PERIOD_S = 0.05
_CLOSING_TIMEOUT_S = 10


@dataclass(frozen=True)
class Order:
    """A batch, if its one file is a folder."""

    job: str
    files: list[Path]
    out: Path
    options: dict[str, Any]


@dataclass(frozen=True)
class JobEnded:
    succeeded: bool
    message: str
    overview: str | None = None
    traceback: str = ""  # for the log


class JobProcess:
    def __init__(self, order: Order) -> None:
        self.order = order
        self._pipe, childs_end = CONTEXT.Pipe()
        self._process = start_child(order.job, _serve, childs_end, order)
        childs_end.close()

    def poll(self) -> float | JobEnded | None:
        """The newest share done, or the ending."""
        newest = None
        try:
            while not isinstance(newest, JobEnded) and self._pipe.poll():
                newest = self._pipe.recv()
        except (EOFError, OSError):
            return JobEnded(False, "the job's process ended unexpectedly")
        return newest

    def cancel(self) -> None:
        with contextlib.suppress(OSError):
            self._pipe.send(None)

    def close(self, *, wait: bool) -> None:
        """A job that is still running takes this as a cancel, and removes its partial file."""
        self._pipe.close()
        self._process.join(_CLOSING_TIMEOUT_S if wait else 0)


def _serve(pipe: Connection, order: Order) -> None:
    from app.jobs.batch import batch
    from app.jobs.catalogue import JOBS
    from app.jobs.convert import recover
    from app.wording import describe_batch, describe_recovery, describe_result

    yield_to_recording()
    reported_s = 0.0

    def report(share: float) -> None:
        nonlocal reported_s
        if pipe.poll():
            raise Cancelled
        if time.monotonic() - reported_s > _REPORT_PERIOD_S:
            reported_s = time.monotonic()
            pipe.send(share)

    try:
        if order.job == RECOVER:
            ending = JobEnded(True, describe_recovery(recover(order.files[0])))
        elif order.files[0].is_dir():
            found = batch(order.job, order.files, order.out, on_progress=report, **order.options)
            ending = JobEnded(not found["failed"], describe_batch(found))
        else:
            found = JOBS[order.job](order.files, order.out, on_progress=report, **order.options)
            ending = JobEnded(True, describe_result(order.out, found), found.get("overview"))
    except Exception as error:
        ending = JobEnded(False, describe(error), traceback=traceback.format_exc())
    with contextlib.suppress(OSError):
        pipe.send(ending)
