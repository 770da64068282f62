"""A file job in a process of its own, with progress and cancel, for the window."""

import contextlib
import time
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from app.errors import Cancelled, describe
from app.live.processes import CONTEXT, start_child

_REPORT_PERIOD_S = 0.05
_CLOSING_TIMEOUT_S = 10

Action = Literal["reconstruct", "export", "recover"]


@dataclass(frozen=True)
class JobEnded:
    succeeded: bool
    message: str
    picture: NDArray[np.uint8] | None = None


class JobProcess:
    def __init__(self, action: Action, file: Path, out: Path, options: dict[str, Any]) -> None:
        self._pipe, childs_end = CONTEXT.Pipe()
        self._process = start_child(action, _serve, childs_end, action, file, out, options)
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


def _serve(
    pipe: Connection, action: Action, file: Path, out: Path, options: dict[str, Any]
) -> None:
    from app.jobs.convert import export, recover
    from app.jobs.pictures import picture_of
    from app.jobs.reconstruct import reconstruct
    from app.wording import describe_calibration, describe_recovery

    reported_s = 0.0

    def report(share: float) -> None:
        nonlocal reported_s
        if pipe.poll():
            raise Cancelled
        if time.monotonic() - reported_s > _REPORT_PERIOD_S:
            reported_s = time.monotonic()
            pipe.send(share)

    try:
        if action == "recover":
            ending = JobEnded(True, describe_recovery(recover(file)))
        else:
            job = reconstruct if action == "reconstruct" else export
            found = describe_calibration(job(file, out, on_progress=report, **options))
            ending = JobEnded(True, f"Wrote {out}. {found}", picture_of(out))
    except Exception as error:
        ending = JobEnded(False, describe(error))
    with contextlib.suppress(OSError):
        pipe.send(ending)
