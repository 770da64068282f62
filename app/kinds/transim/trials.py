"""Trying the galvos at a series of timings, and measuring the light that passes each slit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from acquisition.accounting import Status
from acquisition.errors import AcquisitionError
from acquisition.experiment import Experiment
from acquisition.kinds.transim.rig import SweepTuning, TransimSettings
from acquisition.microscope import Microscope
from acquisition.points import Point
from acquisition.preview import Frame, Onlooker
from acquisition.run import Run
from acquisition.settings import Settings
from app.kinds.transim.preview import VolumePreview

Trial = Mapping[str, SweepTuning]  # by channel, as the setting `sweeps` has it

# As shares of the rows. The outermost are left out, since the laser's gate cuts into them.
BANDS = {"top": (0.08, 0.28), "middle": (0.4, 0.6), "bottom": (0.72, 0.92)}
_FRAMES = 2  # of each trial; their difference shows the noise


@dataclass(frozen=True)
class BandLight:
    """The mean counts in one band of a camera's rows, at each trial."""

    counts: NDArray[np.float64]
    noise: float  # the standard error of each


class _Trials(Experiment):
    """A time point for each trial. In one run, a laser that is slow to light does so only once."""

    def __init__(
        self, microscope: Microscope, settings: TransimSettings, trials: Sequence[Trial]
    ) -> None:
        self._trials = trials
        first = {"sweeps": trials[0], "time_points": len(trials)}
        super().__init__(microscope, settings.model_copy(update=first), _FRAMES)

    def _settings_at(self, point: Point) -> Settings:
        trial = self._trials[point.index.time]
        return super()._settings_at(point).model_copy(update={"sweeps": trial})


class TrialRun:
    """A run through some trials, which keeps no pictures but only the light in their bands."""

    def __init__(
        self, microscope: Microscope, settings: TransimSettings, trials: Sequence[Trial]
    ) -> None:
        experiment = _Trials(microscope, settings, trials)
        self._counts = {
            (stream.name, band): np.full((len(trials), _FRAMES), np.nan)
            for stream in experiment.plan.geometry.streams
            for band in BANDS
        }
        onlooker = Onlooker(self._measure, wants_every_frame=lambda: True)
        self.run = Run(experiment, preview=lambda plan, rings: VolumePreview(plan, rings, onlooker))

    def light(self) -> dict[tuple[str, str], BandLight]:
        """By camera and band, once the run has been played."""
        outcome = self.run.finish()
        if outcome.status is not Status.COMPLETE:
            raise AcquisitionError(f"the tuning ended early: {outcome.reason}")
        light = {}
        for key, counts in self._counts.items():
            if np.isnan(counts).any():
                raise AcquisitionError("the computer was too busy to measure every frame")
            noise = np.sqrt(counts.var(axis=1, ddof=1).mean() / _FRAMES)
            light[key] = BandLight(counts.mean(axis=1), float(noise))
        return light

    def _measure(self, frame: Frame) -> None:
        trial, repeat = divmod(frame.number, _FRAMES)
        for camera, picture in frame.streams.items():
            rows = len(picture)
            for band, (start, end) in BANDS.items():
                pixels = picture[round(start * rows) : round(end * rows)]
                self._counts[camera, band][trial, repeat] = pixels.mean()
