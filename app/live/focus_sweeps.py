"""Taking a frame at each of a row of depths, and keeping only how well it is focused."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from acquisition.accounting import Status
from acquisition.errors import AcquisitionError
from acquisition.experiment import Experiment
from acquisition.microscope import Microscope
from acquisition.preview import Frame
from acquisition.run import Run
from app.errors import Cancelled
from app.focusing import FocusGauge
from app.kind import Kind
from app.live.observing import observers_of
from app.tuning import Play
from reconstruction.focusing.curves import Floats
from reconstruction.focusing.scores import Score

_SWEEPS = 2  # a coarse one and a fine one
_MOST_AT_RIM = 0.9  # of the score. An even specimen has less than half there
_INWARDS = 1 - 1e-9  # so that rounding cannot take a sweep's ends beyond the travel


@dataclass(frozen=True)
class Sweep:
    """The scores of one or more passes through the same depths."""

    depths_um: Floats
    plane_scores: Floats  # (pass, depth, plane), as are the errors
    plane_errors: Floats
    is_saturated: bool
    is_at_rim: bool  # nearly all that it shows is at the rim of the field

    @classmethod
    def of(cls, depths_um: Floats, frames: Sequence[Sequence[Score]]) -> "Sweep":
        """From the scores of each frame's planes, in the order in which they were taken."""
        shape = (-1, len(depths_um), len(frames[0]), len(Score._fields))
        table = np.array(frames, float).reshape(shape)
        scores, errors, saturated, at_rim = np.moveaxis(table, -1, 0)
        is_at_rim = at_rim.sum() > _MOST_AT_RIM * scores.sum() > 0
        return cls(depths_um, scores, errors, bool(saturated.any()), bool(is_at_rim))

    @property
    def scores(self) -> Floats:
        """(pass, depth), of all the planes together."""
        return self.plane_scores.sum(axis=-1)

    @property
    def errors(self) -> Floats:
        return np.sqrt(np.square(self.plane_errors).sum(axis=-1))


class Sweeper:
    """Plays sweeps as z-stacks, and remembers them. Each goes upwards, so backlash is the same."""

    def __init__(self, kind: Kind, microscope: Microscope, gauge: FocusGauge, play: Play) -> None:
        self._kind = kind
        self._microscope = microscope
        self._gauge = gauge
        self._play = play
        self.sweeps: list[Sweep] = []
        self.has_moved = False

    def sweep(self, lowest_um: float, highest_um: float, slices: int, passes: int = 1) -> Sweep:
        stack = {
            "focus_um": (lowest_um + highest_um) / 2,
            "z_slices": slices,
            "z_step_um": (highest_um - lowest_um) / (slices - 1) * _INWARDS,
            "time_points": passes,
        }
        settings = self._gauge.settings.model_copy(update=stack)
        taken = self._take(Experiment(self._microscope, settings, frames=1))
        if len(taken) < passes * slices:
            raise AcquisitionError("the computer was too busy to measure every frame")
        depths_um = np.linspace(lowest_um, highest_um, slices)
        self.sweeps.append(Sweep.of(depths_um, [taken[index] for index in sorted(taken)]))
        return self.sweeps[-1]

    def _take(self, experiment: Experiment) -> dict[tuple[int, int], list[Score]]:
        """The scores by pass and slice."""
        first_stream = experiment.plan.geometry.streams[0].name
        taken = {}

        def keep(frame: Frame) -> None:
            if first_stream in frame.streams:  # a camera that runs freely has frames of its own
                taken[frame.time_point, frame.z_slice] = list(self._gauge.score(frame))

        run = Run(experiment, observers=observers_of(self._kind, experiment, keep))
        self.has_moved = True
        try:
            self._play(run, len(self.sweeps), _SWEEPS)
        finally:
            outcome = run.finish()
        if outcome.status is Status.STOPPED:
            raise Cancelled
        if outcome.status is not Status.COMPLETE:
            raise AcquisitionError(f"autofocus ended early: {outcome.reason}")
        return taken
