"""A run that is under way, as a script sees it."""

import math
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil

from acquisition.accounting import Outcome, Status
from acquisition.errors import AcquisitionError, SettingsError
from acquisition.experiment import Experiment
from acquisition.files.disk import size_text
from acquisition.preview import Frame, Onlooker
from acquisition.progress import Progress
from acquisition.run import Run
from acquisition.signals.loop import Cause
from app.kind import Kind
from app.live.neurons.activity import Activity
from app.live.neurons.starting import live_cells_of
from app.live.observing import observers_of
from app.processes.link import Backlog

if TYPE_CHECKING:
    from app.live.result import ScriptResult
    from reconstruction.neurons.live.averages import Responses

_ACTIVITY_HELD_S = 10.0
POLL_S = 0.05
_FRAMES_HELD = 3  # the one that fills, the newest, and the one that the script has
_SHARE_OF_FREE_MEMORY = 1 / 2  # the rest is left to the rings and the writer


class Running:
    """A run that is under way. Iterating gives its newest `Frame`, again and again, until it ends.

    A slow loop skips frames and never holds up the recording, which has them all. Cameras that
    have frames of their own take turns. If the run fails, the loop raises an AcquisitionError.

    Attributes:
        outcome: None until the run has ended, and then its `status`, `reason` and `warnings`.

    Example:
        >>> with photonloom.open_rig("sim-ism") as rig:
        ...     with rig.run(frames=1, pixels_y=16, pixels_x=24) as run:
        ...         for frame in run:
        ...             print(frame.number, frame.time_s, frame.data.shape)
        0 0.0 (16, 24, 25)
        >>> print(run.outcome.status)
        complete
    """

    def __init__(
        self, kind: Kind, experiment: Experiment, path: Path | None, result: "ScriptResult | None"
    ) -> None:
        self._newest = Backlog(supersedes=lambda new, old: new.source == old.source)
        self._frame_bytes = experiment.plan.geometry.whole_frame_bytes
        self._frames_fit = fits_in_memory(_FRAMES_HELD * self._frame_bytes)
        show = to_each(result.post if result else None, self._offer)
        onlooker = Onlooker(show, wants_whole_frames=True, wants_pieces=result is not None)
        preview = kind.preview_into(onlooker)
        held = max(round(_ACTIVITY_HELD_S / experiment.plan.frame_period_s), 1)
        self._activity = Backlog(most=held)
        self._cells = live_cells_of(experiment, self._activity.put)
        observers = observers_of(kind, experiment)
        self._run = Run(
            experiment,
            path,
            preview if self._frames_fit else None,
            self._cells,
            observers=observers,
        )
        # It is None at first. With Any, a script need not rule that out once the run has ended.
        self.outcome: Outcome | Any = None

    def mark(self, text: object) -> None:
        """Save an event in the recording, with its time and the frame that is being taken."""
        self._run.mark(text)

    def set_output(
        self,
        name: str,
        level: float,
        duration_s: float | None = None,
        cause: Activity | str = "script",
    ) -> bool:
        """Set one of the rig's outputs at once, and save the change in the recording.

        Every output goes back to its safe level when the point ends, however that happens.

        Args:
            name: An output that this run's `stimuli` do not use.
            level: 0 or 1 for a digital output, and volts for an analog one.
            duration_s: For how long. By default the level holds for the output's `longest_s` in
                the rig file, so that a script that hangs leaves it safe. Each call renews it.
            cause: Why, for the recording. Given an `Activity`, the delay from its frame is saved.

        Returns:
            Whether it was set. It is not, unless frames are being taken.
        """
        why = Cause(str(cause))
        if isinstance(cause, Activity):
            why = Cause(f"frame {cause.number}", known_s=cause.arrived_s)
        return self._run.set_output(name, level, duration_s, why)

    def activity(self) -> Iterator[Activity]:
        """The live cells in every frame, in order, until the run ends.

        It needs the setting `live_cells` or `live_spots`. A loop that falls over ten seconds
        behind skips frames, and never holds up the recording.
        """
        if self._cells is None:
            raise SettingsError("this run has no live cells: set live_cells or live_spots")
        return self._until_the_end(self._activity)

    def responses(self) -> "dict[str, Responses]":
        """The live cells' trial averages so far, for each kind of stimulus by its name."""
        return self._cells.responses() if self._cells else {}

    def pause(self) -> None:
        """Ask the run to go dark after the frame that is under way, and to wait for `resume`."""
        self._run.pause()

    def resume(self) -> None:
        """Go on from where it was paused. Time points that are overdue move back, with the rest."""
        self._run.resume()

    def steer(self, position: int | None = None, **changes: Any) -> None:
        """Change the run between two frames, save that as an event, and return once it holds.

        Args:
            position: The number of the one position that is to move. Without it, the values are
                those of the settings themselves, and every position moves by as much as they do.
            **changes: Any of `focus_um`, `stage_x_um`, `stage_y_um`, `laser_mw` and `colour_mw`.

        Raises:
            AcquisitionError: The change was refused or came too late. The run goes on as it was.

        Example:
            >>> with photonloom.open_rig("sim-ism") as rig, rig.run(pixels_y=16) as run:
            ...     run.steer(focus_um=1.5)
            ...     print(next(frame for frame in run if frame.z_um).z_um)
            1.5
        """
        answer = self._run.steer(changes, position)
        while not futures.wait([answer], POLL_S).done:  # Windows interrupts no long wait
            pass
        answer.result()

    def progress(self) -> Progress:
        """Its `state` and `frames` so far, and a `timeline` with the seconds to the end."""
        return self._run.progress()

    def stop(self) -> None:
        """Ask the run to end, and return at once. It is safe from any thread."""
        self._run.stop()

    def wait(self, timeout_s: float | None = None) -> Outcome | None:
        """Wait for the run to end, and return its outcome, or None if the time ran out first."""
        deadline_s = time.monotonic() + (math.inf if timeout_s is None else timeout_s)
        # In short waits, since Windows interrupts no long one for Ctrl-C.
        while (outcome := self._run.wait(POLL_S)) is None and time.monotonic() < deadline_s:
            pass
        self.outcome = outcome
        return outcome

    def finish(self) -> Outcome:
        """Stop the run, wait until it is dark and its file is closed, and return its outcome."""
        return self._run.finish()

    def __iter__(self) -> Iterator[Frame]:
        if not self._frames_fit:
            raise AcquisitionError(
                f"frames of {size_text(self._frame_bytes)} do not fit in the free memory: "
                "take fewer pixels, or call `wait()` in place of the loop and read the file"
            )
        yield from self._until_the_end(self._newest)

    def _until_the_end(self, waiting: Backlog) -> Iterator[Any]:
        while self._run.wait(0) is None or len(waiting) > 0:
            item = waiting.take(POLL_S)
            if item is not None:
                yield item
        self.outcome = self.finish()
        if self.outcome.status is Status.FAILED:
            raise AcquisitionError(self.outcome.reason)

    def _offer(self, newest: object) -> None:
        if isinstance(newest, Frame):
            self._newest.put(newest)


def fits_in_memory(frames_bytes: int) -> bool:
    return bool(frames_bytes <= _SHARE_OF_FREE_MEMORY * psutil.virtual_memory().available)


def to_each(*onlookers: Callable[[Any], None] | None) -> Callable[[Any], None]:
    def show(content: object) -> None:
        for onlooker in filter(None, onlookers):
            onlooker(content)

    return show
