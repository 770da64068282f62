"""A recording whose points a script chooses one after the other."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

from acquisition.accounting import Outcome, Status
from acquisition.errors import AcquisitionError, SettingsError
from acquisition.experiment import Experiment
from acquisition.files.disk import size_text
from acquisition.preview import Frame
from acquisition.run import Run
from acquisition.scripted import ScriptedRecording
from app.kind import Kind
from app.live.observing import observers_of
from app.live.running import POLL_S, fits_in_memory


class Recording:
    """One file, into which a script takes whatever it chooses next. It is dark in between.

    Attributes:
        outcome: None until the block has been left, and then its `status`, `reason` and `warnings`.
    """

    def __init__(
        self,
        kind: Kind,
        path: Path,
        experiment_of: Callable[[Mapping[str, object], int], Experiment],
        playing: Callable[[Run], AbstractContextManager[None]],
    ) -> None:
        self._kind = kind
        self._file = ScriptedRecording(path)
        self._experiment_of = experiment_of
        self._playing = playing
        self.outcome: Outcome | Any = None

    def take(
        self, name: str = "", *, frames: int = 1, give_frames: bool = True, **settings: Any
    ) -> list[Frame]:
        """Record one point, or a whole stack, mosaic or time-lapse, and return once it is stored.

        Args:
            name: Of its position in the file. A name that was used before adds time points to
                that position, and then only the stage and focus may differ.
            frames: How many to take at each point.
            give_frames: With False nothing is returned, which suits what is too large for memory.
            **settings: Changes to the rig's settings. They hold for this call alone.

        Returns:
            The last `Frame` of each point, in the order in which they were taken.

        Raises:
            AcquisitionError: It was refused, and the recording can go on. Or it failed or was
                stopped, which ends the recording.

        Example:
            >>> with photonloom.open_rig("sim-ism") as rig, rig.recording("chosen.h5") as recording:
            ...     (first,) = recording.take("overview", pixels_y=16, pixels_x=24)
            ...     stack = recording.take("detail", pixels_y=8, pixels_x=8, z_slices=3)
            >>> [(frame.position, frame.z_um) for frame in stack]
            [(1, -0.5), (1, 0.0), (1, 0.5)]
        """
        experiment = self._experiment_of(settings, 1 if frames is None else frames)
        last_frames: dict[object, Frame] = {}

        def keep(frame: Frame) -> None:
            last_frames[frame.plan.point.index, frame.source] = frame

        if give_frames:
            _check_fits(experiment)
        observers = observers_of(self._kind, experiment, keep if give_frames else None)
        reel = self._file.reel_for(experiment, str(name))
        run = Run(experiment, reel, observers=observers)
        try:
            with self._playing(run):
                while run.wait(POLL_S) is None:
                    pass
        finally:
            outcome = run.finish()
            self._file.note_end(reel, outcome)
        if outcome.status in (Status.FAILED, Status.STOPPED):
            raise AcquisitionError(outcome.reason or "the recording was stopped")
        return [
            replace(frame, plan=frame.plan.at(frame.number, reel.stored(frame.plan.point)))
            for frame in last_frames.values()
        ]

    def _close(self, *, is_whole: bool) -> None:
        self.outcome = self._file.close(is_whole=is_whole)


def _check_fits(experiment: Experiment) -> None:
    plan = experiment.plan
    all_bytes = plan.extent.points * plan.turns * plan.geometry.whole_frame_bytes
    if not fits_in_memory(all_bytes):
        raise SettingsError(
            f"the frames of these {plan.extent.points} points, {size_text(all_bytes)}, do not fit "
            "in the free memory: take fewer at a time, or pass give_frames=False"
        )
