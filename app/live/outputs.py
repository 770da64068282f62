"""The outputs that the window sets on demand, as the host follows them."""

import threading

from acquisition.errors import AcquisitionError
from acquisition.experiment import Experiment
from acquisition.microscope import Microscope
from acquisition.points import Point
from acquisition.progress import State
from acquisition.run import Run
from acquisition.settings import Settings


class HostedExperiment(Experiment):
    """Knows the levels that were set in the present point, however quickly points follow."""

    def __init__(self, microscope: Microscope, settings: Settings, frames: int | None) -> None:
        super().__init__(microscope, settings, frames)
        self._levels: dict[str, float] = {}
        self._noting = threading.Lock()

    def move_to(self, point: Point) -> None:
        with self._noting:
            self._levels = {}  # the last point's end made every output safe
        super().move_to(point)

    def set_output(self, run: Run, name: str, level: float) -> None:
        with self._noting:
            if not run.set_output(name, level):
                raise AcquisitionError(f"'{name}' was not set, since no frame was being taken")
            self._levels[name] = level

    def levels(self, run: Run) -> dict[str, float]:
        """The outputs that are left out are timed, or at their safe levels."""
        return dict(self._levels) if run.progress().state is State.RUNNING else {}
