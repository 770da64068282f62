"""Running the tasks of a batch, here or on a Dask cluster."""

import itertools
import math
import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from acquisition.errors import SettingsError
from app.errors import Cancelled, describe
from app.jobs.catalogue import JOBS
from app.opening import keeping_files_open
from reconstruction.progress import OnProgress, ignore_progress, nth_of

_POLL_S = 0.2
_CONNECT_S = 10
_NO_WORKERS_S = 60
_MOST_OPENINGS = 200  # of one file by a cluster: each reads the description of all its frames


@dataclass(frozen=True)
class Task:
    """The making of one result."""

    job: str
    file: Path
    out: Path
    times: range | None  # for a part of the file
    options: Mapping[str, Any]
    overwrite: bool

    def run(self, on_progress: OnProgress = ignore_progress) -> "Ending":
        try:
            found = JOBS[self.job](
                self.file,
                self.out,
                share=self.times,
                overwrite=self.overwrite,
                on_progress=on_progress,
                **self.options,
            )
        except Cancelled:
            raise
        except Exception as error:
            return Ending(self, problem=describe(error))
        return Ending(self, warnings=tuple(found.get("warnings", ())))


class Ending(NamedTuple):
    """How a task went."""

    task: Task
    problem: str = ""
    warnings: tuple[str, ...] = ()


def run_here(tasks: Sequence[Task], on_progress: OnProgress) -> Generator[Ending, None, None]:
    done = 0
    for of_one_file in _by_file(tasks):
        with keeping_files_open():
            for task in of_one_file:
                on_progress(done / len(tasks))
                yield task.run(nth_of(on_progress, done, len(tasks)))
                done += 1


def run_on_cluster(
    tasks: Sequence[Task], address: str, on_progress: OnProgress
) -> Generator[Ending, None, None]:
    try:
        import distributed
    except ImportError:
        raise SettingsError('--scheduler needs Dask: pip install ".[cluster]"') from None
    try:
        client: Any = distributed.Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError):
        raise SettingsError(f"no Dask scheduler answers at {address}") from None
    with closing(client):
        shares = list(_shares(tasks))
        running = {client.submit(_work_through, share, pure=False): share for share in shares}
        while running:
            try:
                client.wait_for_workers(1, timeout=_NO_WORKERS_S)
            except TimeoutError:
                raise SettingsError(f"the Dask scheduler at {address} has no workers") from None
            time.sleep(_POLL_S)
            for future in [future for future in running if future.done()]:
                # It may since have been lost with its worker, and is then made again.
                if future.status == "finished":
                    running.pop(future)
                    yield from future.result()
                elif future.status in ("error", "cancelled"):
                    yield from (Ending(task, "its workers died") for task in running.pop(future))
            on_progress(1 - len(running) / len(shares))


def _by_file(tasks: Sequence[Task]) -> Iterator[list[Task]]:
    for _, group in itertools.groupby(tasks, key=lambda task: task.file):
        yield list(group)


def _shares(tasks: Sequence[Task]) -> Iterator[list[Task]]:
    """What one worker does with one opening of a file."""
    for of_one_file in _by_file(tasks):
        length = math.ceil(len(of_one_file) / _MOST_OPENINGS)
        for first in range(0, len(of_one_file), length):
            yield of_one_file[first : first + length]


def _work_through(share: list[Task]) -> list[Ending]:
    # The batch saw no result there, so one that exists now was left by a worker that then died.
    tasks = [replace(task, overwrite=task.overwrite or task.out.exists()) for task in share]
    return list(run_here(tasks, ignore_progress))
