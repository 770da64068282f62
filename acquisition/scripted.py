"""One recording of many runs, each of which a script chooses after seeing the ones before."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from acquisition.accounting import Account, Ledger, Outcome, Status
from acquisition.errors import AcquisitionError, SettingsError
from acquisition.experiment import Experiment
from acquisition.files.writer import RecordingWriter, check_fits_on_disk, check_new_recording
from acquisition.plan import Plan
from acquisition.reel import Reel
from acquisition.settings import MOST_POINTS

MOST_SHAPES = 1000
_NOT_IN_A_SCRIPT = ("trigger_each_trial", "live_cells", "live_spots")


class _Shape(NamedTuple):
    number: int
    reel: Reel


@dataclass
class _Position:
    number: int
    shape: str
    time_points: int = 0


class ScriptedRecording:
    """Runs whose frames are alike share a group of the file. The file is made for the first run."""

    def __init__(self, path: Path) -> None:
        check_new_recording(path)
        self._path = path
        self._writer: RecordingWriter | None = None
        self._shapes: dict[str, _Shape] = {}
        self._named: dict[str, _Position] = {}
        self._positions = self._points = 0
        self._started_s = 0.0
        self._outcome = Outcome(Status.COMPLETE)
        self._is_open = True

    def reel_for(self, experiment: Experiment, name: str) -> Reel:
        """A name that was used before adds time points to that position."""
        extent = experiment.plan.extent.model_copy(update={"is_scripted": True})
        plan = experiment.plan.model_copy(update={"extent": extent})
        likeness = _likeness(plan)
        names = [" ".join(filter(None, (name, site.name))) for site in experiment.sites]
        self._check(experiment, likeness, names)
        if self._writer is None:
            self._writer = RecordingWriter(self._path, plan)
        elif likeness not in self._shapes:
            self._writer.add_shape(plan)
        if likeness not in self._shapes:
            reel = Reel(Ledger(plan.geometry.streams, None), self._writer, stays_open=True)
            self._shapes[likeness] = _Shape(len(self._shapes), reel)
        number, reel = self._shapes[likeness]
        self._writer.turn_to_shape(number)
        reel.places = [self._place(each, likeness, extent.shape.time) for each in names]
        reel.first_segment = self._points
        reel.started_s = self._started_s
        self._points += extent.points
        return reel

    def note_end(self, reel: Reel, outcome: Outcome) -> None:
        """Of a run. One that ended early may have left half a frame, so none can follow it."""
        self._started_s = reel.started_s
        warnings = tuple(dict.fromkeys([*self._outcome.warnings, *outcome.warnings]))
        worse = self._outcome if outcome.status is Status.COMPLETE else outcome
        self._outcome = Outcome(worse.status, worse.reason, outcome.account, warnings)

    def close(self, *, is_whole: bool) -> Outcome:
        """`is_whole` says whether the script took all that it meant to."""
        self._is_open = False
        outcome = self._outcome
        if not is_whole and outcome.status is not Status.FAILED:
            outcome = Outcome(Status.STOPPED, outcome.reason, outcome.account, outcome.warnings)
        if self._writer is None:
            return Outcome(Status.STOPPED, "nothing was taken, so no file was made", Account())
        self._writer.finish(outcome)
        return outcome

    def _check(self, experiment: Experiment, likeness: str, names: list[str]) -> None:
        if not self._is_open or self._outcome.status in (Status.STOPPED, Status.FAILED):
            raise AcquisitionError(f"the recording of {self._path} has ended")
        for setting in _NOT_IN_A_SCRIPT:
            if getattr(experiment.settings, setting):
                raise SettingsError(f"{setting} needs a recording of its own: use `rig.run`")
        experiment.plan.geometry.check_recordable()
        check_fits_on_disk(self._path, experiment.plan)
        if self._points + experiment.plan.extent.points > MOST_POINTS:
            raise SettingsError(f"one recording holds at most {MOST_POINTS} points")
        if likeness not in self._shapes and len(self._shapes) == MOST_SHAPES:
            raise SettingsError(
                f"one recording holds at most {MOST_SHAPES} kinds of frame: "
                "move the stage and focus, and keep the other settings"
            )
        for name in names:
            if name in self._named and self._named[name].shape != likeness:
                raise SettingsError(
                    f"'{name}' was taken with other settings before. Only its stage and focus "
                    "may change from one time point to the next, so give this another name"
                )

    def _place(self, name: str, likeness: str, time_points: int) -> tuple[int, int]:
        assert self._writer
        position = self._named.get(name)
        if position is None:
            position = _Position(self._positions, likeness)
            self._positions += 1
            self._writer.add_positions([name])
            if name:
                self._named[name] = position
        position.time_points += time_points
        return position.number, position.time_points - time_points


def _likeness(plan: Plan) -> str:
    """Equal for runs that one plan describes, wherever and however often they were taken."""
    shared = plan.model_dump_json(exclude={"point", "extent", "settings", "rig"})
    slices = plan.extent.shape.z
    step_um = plan.settings["z_step_um"] if slices > 1 else 0
    return repr((shared, plan.comment, plan.point.frames, plan.point.light, slices, step_um))
