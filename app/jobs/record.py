"""Running a microscope without a window."""

import queue
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acquisition.accounting import Outcome, Status
from acquisition.errors import AcquisitionError
from acquisition.experiment import Experiment
from acquisition.microscope import Microscope
from acquisition.plan import PlaneGeometry
from acquisition.preview import CameraFrames, PreviewSink, RawScan, ScanFrame
from acquisition.progress import Progress
from acquisition.run import Run
from app.jobs.catalogue import AnyPath
from app.rigs.devices import open_microscope
from app.rigs.files import load_rig

_POLL_S = 0.05


@dataclass(frozen=True)
class Frame:
    number: int
    data: NDArray[Any]  # ISM: counts (y, x, element). TranSIM: (plane, y, x), not aligned
    time_point: int
    z_um: float
    colour: int


class Running:
    """A run that is under way. Iterating gives its newest frame, again and again, until it ends."""

    def __init__(self, experiment: Experiment, path: Path | None) -> None:
        self._newest: queue.Queue[ScanFrame | CameraFrames] = queue.Queue(1)
        self._run = Run(experiment, path, self._offer)
        self._run.start()
        self.mark, self.stop, self.finish = self._run.mark, self._run.stop, self._run.finish
        self.outcome: Outcome | None = None

    def __iter__(self) -> Iterator[Frame]:
        while self._run.wait(0) is None or not self._newest.empty():
            with suppress(queue.Empty):
                yield _frame(self._newest.get(timeout=_POLL_S))
        self.outcome = self.finish()
        if self.outcome.status is Status.FAILED:
            raise AcquisitionError(self.outcome.reason)

    def _offer(self, newest: RawScan | ScanFrame | CameraFrames) -> None:
        if not isinstance(newest, RawScan):
            with suppress(queue.Empty):
                self._newest.get_nowait()
            self._newest.put(newest)


class OpenRig:
    def __init__(self, microscope: Microscope) -> None:
        self._microscope, self._busy = microscope, False

    @contextmanager
    def run(
        self, out: AnyPath | None = None, *, frames: int | None = None, **settings: Any
    ) -> Iterator[Running]:
        """Start an experiment, recording it if given a file. Leaving the block stops it."""
        if self._busy:
            raise AcquisitionError("this rig is running already")
        running = Running(
            Experiment(self._microscope, settings, frames), Path(out) if out else None
        )
        self._busy = True
        try:
            yield running
        finally:
            running.outcome, self._busy = running.finish(), False


@contextmanager
def open_rig(rig: AnyPath) -> Iterator[OpenRig]:
    """Connect to every device, with the light off, for any number of runs."""
    with open_microscope(load_rig(str(rig))) as microscope:
        yield OpenRig(microscope)


def record(
    rig: AnyPath,
    out: AnyPath,
    *,
    frames: int | None,
    settings: Mapping[str, Any] | None = None,
    faults: Mapping[str, int] | None = None,
    preview: PreviewSink | None = None,
    on_progress: Callable[[Progress], None] = lambda progress: None,
    should_stop: Callable[[], bool] = lambda: False,
) -> Outcome:
    """Record `frames` at each point, or with None until `should_stop`, and say how it ended.

    A run that is refused raises. Once it has begun, its ending is in the outcome and the file.
    """
    with open_microscope(load_rig(str(rig)), faults) as microscope:
        run = Run(Experiment(microscope, settings or {}, frames), Path(out), preview)
        run.start()
        try:
            while (outcome := run.wait(_POLL_S)) is None:
                on_progress(run.progress())
                if should_stop():
                    run.stop()
        finally:
            run.finish()
        on_progress(run.progress())
        return outcome


def _frame(newest: ScanFrame | CameraFrames) -> Frame:
    if isinstance(newest, ScanFrame):
        data: NDArray[Any] = newest.counts
    else:
        assert isinstance(newest.plan.geometry, PlaneGeometry)
        data = np.stack(newest.plan.geometry.split(newest.frames))
    point = newest.plan.segments[0]
    return Frame(newest.number, data, point.time_point, point.z_um, point.colour)
