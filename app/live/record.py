"""Running a microscope without a window."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import psutil

from acquisition.accounting import Outcome, Status
from acquisition.errors import AcquisitionError, SettingsError
from acquisition.experiment import Experiment
from acquisition.files.disk import size_text
from acquisition.preview import Frame, Onlooker
from acquisition.progress import Progress
from acquisition.run import Run
from acquisition.signals.loop import Cause
from acquisition.validation import AnyPath, as_path
from app.endings.signals import ScriptGuard
from app.errors import Cancelled
from app.kind import Kind
from app.live.neurons.activity import Activity, ActivityQueue
from app.live.neurons.starting import live_cells_of
from app.log import keeping_log, log
from app.processes.link import Backlog
from app.rigs.devices import open_microscope
from app.rigs.files import RigFile, load_rig
from drivers.errors import DeviceError
from reconstruction.progress import OnProgress

if TYPE_CHECKING:
    from app.live.result import ScriptResult
    from reconstruction.neurons.live.averages import Responses

_ACTIVITY_HELD_S = 10.0
_POLL_S = 0.05
_ENDING_PATIENCE_S = 3.0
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
        spare_bytes = _SHARE_OF_FREE_MEMORY * psutil.virtual_memory().available
        self._frames_fit = _FRAMES_HELD * self._frame_bytes <= spare_bytes
        show = _to_each(result.post if result else None, self._offer)
        onlooker = Onlooker(show, wants_whole_frames=True, wants_pieces=result is not None)
        preview = kind.preview_into(onlooker)
        held = max(round(_ACTIVITY_HELD_S / experiment.plan.frame_period_s), 1)
        self._activity = ActivityQueue(held)
        self._cells = live_cells_of(experiment, self._activity.put)
        self._run = Run(experiment, path, preview if self._frames_fit else None, self._cells)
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

    def stop(self) -> None:
        """Ask the run to end, and return at once. It is safe from any thread."""
        self._run.stop()

    def wait(self, timeout_s: float | None = None) -> Outcome | None:
        """Wait for the run to end, and return its outcome, or None if the time ran out first."""
        deadline_s = time.monotonic() + (math.inf if timeout_s is None else timeout_s)
        # In short waits, since Windows interrupts no long one for Ctrl-C.
        while (outcome := self._run.wait(_POLL_S)) is None and time.monotonic() < deadline_s:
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

    def _until_the_end(self, waiting: Backlog | ActivityQueue) -> Iterator[Any]:
        while self._run.wait(0) is None or len(waiting) > 0:
            item = waiting.take(_POLL_S)
            if item is not None:
                yield item
        self.outcome = self.finish()
        if self.outcome.status is Status.FAILED:
            raise AcquisitionError(self.outcome.reason)

    def _offer(self, newest: object) -> None:
        if isinstance(newest, Frame):
            self._newest.put(newest)


class OpenRig:
    """A rig's devices, connected. Whatever ends the script, its run ends dark and `stopped`."""

    def __init__(self) -> None:
        self._guard = ScriptGuard(self._end_run)
        self._run: Run | None = None

    @contextmanager
    def run(
        self,
        out: AnyPath | None = None,
        *,
        frames: int | None = None,
        result: AnyPath | None = None,
        result_options: Mapping[str, object] | None = None,
        on_result_progress: OnProgress | None = None,
        **settings: Any,
    ) -> Iterator[Running]:
        """Start an experiment, in a `with` block. Leaving the block stops it, with the light off.

        Args:
            out: A new .h5 file to record into. Without one, nothing is saved.
            frames: How many to take at each point. With None, a single point lasts until it is
                stopped, and each point of an experiment gets one.
            result: A new file for the reconstruction of every frame, as `record` saves it. It
                is there once the block has been left, or else `outcome.warnings` say why not.
            result_options: As for `record`.
            on_result_progress: As for `record`.
            **settings: Changes to the rig's settings, each in the unit that ends its name, such
                as `laser_mw=0.5`. The command `photonloom settings RIG` lists them.

        Yields:
            The run. Loop over it for its frames, or call its `wait()`.

        Raises:
            AcquisitionError: The run was refused, before anything moved or lit.

        Example:
            >>> with photonloom.open_rig("sim-ism") as rig:
            ...     with rig.run(z_slices=2, focus_um=1, pixels_y=16, pixels_x=24) as run:
            ...         *_, last = run
            >>> last.z_slice, last.z_um
            (1, 1.25)
        """
        if self._run:
            raise AcquisitionError("this rig is running already")
        path = as_path(out) if out else None
        experiment = self._experiment(settings, frames)
        with _saving(self._kind, path, result, result_options, on_result_progress) as saving:
            running = Running(self._kind, experiment, path, saving)
            if saving:
                saving.has_recording = True
            try:
                with self._playing(running._run):
                    yield running
            finally:
                running.outcome = running.finish()
        if saving:
            running.outcome = saving.told_in(running.outcome)

    def _experiment(self, changes: Mapping[str, object], frames: int | None) -> Experiment:
        return Experiment(self._microscope, self._microscope.rig.settings_with(changes), frames)

    @contextmanager
    def _connected(self, file: RigFile, faults: Mapping[str, int] | None) -> Iterator[Self]:
        with keeping_log(), self._guard.guarding(), ExitStack() as devices:
            self._kind = file.kind
            self._microscope = devices.enter_context(open_microscope(file, faults))
            try:
                yield self
            finally:
                with self._guard.uninterrupted():
                    if self._run:  # its own block was never left
                        self._run.finish()
                    devices.close()

    @contextmanager
    def _playing(self, run: Run) -> Iterator[None]:
        self._run = run
        try:
            if self._guard.system_is_ending:
                raise SystemExit("Windows is ending this program, so no run starts")
            with self._guard.uninterrupted():
                run.start()
            yield
        finally:
            with self._guard.uninterrupted():
                run.finish()
                self._run = None
        if self._guard.system_is_ending:  # or a loop would light the next run, and be killed lit
            raise SystemExit("Windows is ending this program")

    def _end_run(self) -> None:
        """It waits a little, since a script's own signal handler may exit without unwinding."""
        run = self._run
        if run:
            run.stop()
            run.wait(_ENDING_PATIENCE_S)


def open_rig(rig: AnyPath) -> AbstractContextManager[OpenRig]:
    """Connect to every device of a rig, with the light off, for any number of runs.

    Use it in a `with` block, on the main thread. Whatever ends the script, a run ends dark and
    the devices are closed.

    Args:
        rig: The name of a simulated rig, such as "sim-ism", or the path of a rig file.

    Returns:
        A context manager. It gives the open rig, whose `run` starts an experiment.

    Example:
        >>> with photonloom.open_rig("sim-cameras") as rig:
        ...     with rig.run(frames=2, rows=32, columns=48) as run:
        ...         *_, last = run
        >>> last.number, last.data.shape  # (camera, y, x)
        (1, (2, 32, 48))
    """
    return OpenRig()._connected(load_rig(str(rig)), None)


def record(
    rig: AnyPath,
    out: AnyPath,
    *,
    frames: int | None,
    settings: Mapping[str, Any] | None = None,
    result: AnyPath | None = None,
    result_options: Mapping[str, object] | None = None,
    faults: Mapping[str, int] | None = None,
    preview: Callable[[Any], None] | None = None,
    preview_every_frame: bool = False,
    on_progress: Callable[[Progress], None] = lambda progress: None,
    should_stop: Callable[[], bool] = lambda: False,
    on_result_progress: OnProgress | None = None,
) -> Outcome:
    """Record an experiment into a new file, and say how it ended.

    Args:
        rig: The name of a simulated rig, such as "sim-ism", or the path of a rig file.
        out: A new .h5 file. A recording never replaces one.
        frames: How many to take at each point. With None, a single point lasts until
            `should_stop`, and each point of an experiment gets one.
        settings: Changes to the rig's settings, each in the unit that ends its name. The command
            `photonloom settings RIG` lists them.
        result: A new .ome.tif, .ome.zarr or .h5 file for the reconstruction of every frame. What
            was not made live is made after the run. If that fails, the `warnings` say so.
        result_options: For ISM, its `method` and the elements to `exclude`, as in `reconstruct`.
        faults: What a simulated rig is to get wrong, such as {"lose-frame": 3}.
        preview: It is given what the live view would get, on a thread of the run. A script that
            wants the frames uses `open_rig`.
        preview_every_frame: Whether `preview` gets every camera frame, and not only the newest.
        on_progress: It is given the run's progress, with its `frames` so far, 20 times a second.
        should_stop: It is asked as often, and the run stops once it returns True.
        on_result_progress: After the run, it is given the share of the result that is saved. If
            it raises, the result is given up.

    Returns:
        The outcome, with `status`, `reason` and `warnings`. A run that fails once it has begun
        does not raise, so check that the status is "complete".

    Raises:
        AcquisitionError: The run was refused, before anything moved or lit.
        DeviceError: A device could not be opened.

    Example:
        >>> small = {"pixels_y": 16, "pixels_x": 24}
        >>> print(photonloom.record("sim-ism", "small.h5", frames=2, settings=small).status)
        complete
    """
    file = load_rig(str(rig))
    outcome = None
    with _saving(file.kind, as_path(out), result, result_options, on_result_progress) as saving:
        make_preview = None
        if preview or (saving and saving.is_made_live):
            show = _to_each(saving.post if saving else None, preview)
            make_preview = file.kind.preview_into(Onlooker(show, lambda: preview_every_frame))
        try:
            with OpenRig()._connected(file, faults) as opened:
                experiment = opened._experiment(settings or {}, frames)
                run = Run(experiment, as_path(out), make_preview, live_cells_of(experiment))
                if saving:
                    saving.has_recording = True
                outcome = _play(opened, run, _never_failing(on_progress), should_stop)
        except DeviceError as error:
            if outcome is None:
                raise
            if outcome.status is not Status.FAILED:  # a device failed only as it was closed
                outcome = replace(outcome, status=Status.FAILED, reason=str(error))
    return saving.told_in(outcome) if saving else outcome


def _saving(
    kind: Kind,
    out: Path | None,
    result: AnyPath | None,
    options: Mapping[str, object] | None,
    on_progress: OnProgress | None,
) -> "AbstractContextManager[ScriptResult | None]":
    if result is None and options:
        raise SettingsError("result_options are for a result, so name that too")
    if result is None:
        return nullcontext()
    if out is None:
        raise SettingsError("a result is made of a recording, so name that too")
    from app.live.result import ScriptResult  # a plain recording starts sooner

    return ScriptResult(kind, out, as_path(result), options or {}, on_progress)


def _to_each(*onlookers: Callable[[Any], None] | None) -> Callable[[Any], None]:
    def show(content: object) -> None:
        for onlooker in filter(None, onlookers):
            onlooker(content)

    return show


def _play(
    opened: OpenRig, run: Run, report: Callable[[Progress], None], should_stop: Callable[[], bool]
) -> Outcome:
    if should_stop():  # while the devices were connecting
        run.stop()
    with opened._playing(run):
        while (outcome := run.wait(_POLL_S)) is None:
            report(run.progress())
            if should_stop():
                run.stop()
    report(run.progress())
    return outcome


def _never_failing(on_progress: Callable[[Progress], None]) -> Callable[[Progress], None]:
    """A display that breaks, as when its terminal has gone, must not end a recording."""
    logged = False

    def report(progress: Progress) -> None:
        nonlocal logged
        try:
            on_progress(progress)
        except Cancelled:
            raise
        except Exception:
            if not logged:
                log.exception("showing the progress failed, and the run goes on")
            logged = True

    return report
