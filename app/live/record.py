"""Running a microscope without a window."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from acquisition.accounting import Outcome, Status
from acquisition.continuing import Continuation
from acquisition.errors import AcquisitionError, SettingsError
from acquisition.experiment import Experiment
from acquisition.preview import MakePreview, Onlooker
from acquisition.progress import Progress
from acquisition.run import Run
from acquisition.validation import AnyPath, as_path
from app.endings.signals import ScriptGuard
from app.errors import Cancelled
from app.kind import Kind
from app.live.continuing import what_is_left
from app.live.neurons.starting import live_cells_of
from app.live.observing import observers_of
from app.live.recording import Recording
from app.live.running import POLL_S, Running, to_each
from app.live.script_sweeps import play_sweep
from app.log import keeping_log, log
from app.rigs.devices import open_microscope
from app.rigs.files import RigFile, load_rig
from drivers.errors import DeviceError
from reconstruction.progress import OnProgress, ignore_progress

if TYPE_CHECKING:
    from app.focusing import FoundFocus
    from app.live.result import ScriptResult

_ENDING_PATIENCE_S = 3.0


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

    def autofocus(
        self,
        range_um: float | None = None,
        *,
        on_progress: OnProgress | None = None,
        **settings: Any,
    ) -> "FoundFocus":
        """Move the focus to where the specimen is sharpest. If none is found, it goes back.

        Args:
            range_um: How far the focus may go either way. Without it, the optics decide.
            on_progress: It is given the share that is done, and cancels by raising.
            **settings: Changes to the rig's settings, as for `run`. The first colour is used.

        Returns:
            Its `focus_um`, which is None if nothing was found, a `message`, and the curve.

        Raises:
            AcquisitionError: It was refused before anything moved or lit, or a device failed.

        Example:
            >>> with photonloom.open_rig("sim-cameras") as rig:
            ...     found = rig.autofocus(5, focus_um=3, stage_x_um=2000, rows=64, rate_hz=40)
            >>> abs(found.focus_um) < 0.2
            True
        """
        from app.live.autofocus import find_focus  # a plain recording starts sooner

        if self._run:
            raise AcquisitionError("this rig is running already")
        chosen = self._microscope.rig.settings_with(settings)
        play = partial(play_sweep, self, on_progress or ignore_progress)
        return find_focus(self._kind, self._microscope, chosen, play, range_um)

    @contextmanager
    def recording(self, out: AnyPath) -> Iterator[Recording]:
        """Begin a file, in a `with` block, whose points the script chooses as it goes.

        Args:
            out: A new .h5 file. It is made as the first point is taken.

        Yields:
            The recording. Each call of its `take` adds to the file, and returns what was seen.

        Example:
            >>> with photonloom.open_rig("sim-cameras") as rig, rig.recording("few.h5") as few:
            ...     for x_um in (0, 40):
            ...         (frame,) = few.take(stage_x_um=x_um, rows=32, columns=48)
            >>> photonloom.info("few.h5")["positions"]
            2
        """
        recording = Recording(self._kind, as_path(out), self._experiment, self._playing)
        is_whole = False
        try:
            yield recording
            is_whole = True
        finally:
            with self._guard.uninterrupted():
                recording._close(is_whole=is_whole)

    def _experiment(
        self,
        changes: Mapping[str, object],
        frames: int | None,
        continuation: Continuation | None = None,
    ) -> Experiment:
        if self._run:
            raise AcquisitionError("this rig is running already")
        settings = self._microscope.rig.settings_with(changes)
        return Experiment(self._microscope, settings, frames, continuation)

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
    should_pause: Callable[[], bool] = lambda: False,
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
        should_pause: It is asked with `should_stop`. While it returns True, the run waits in the
            dark. A last point with stimuli or a trigger of its own goes on to its end.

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
    with _saving(file.kind, as_path(out), result, result_options, on_result_progress) as saving:
        make_preview = None
        if preview or (saving and saving.is_made_live):
            show = to_each(saving.post if saving else None, preview)
            make_preview = file.kind.preview_into(Onlooker(show, lambda: preview_every_frame))

        def make_run(opened: OpenRig) -> Run:
            experiment = opened._experiment(settings or {}, frames)
            run = _run_of(file.kind, experiment, as_path(out), make_preview)
            if saving:
                saving.has_recording = True
            return run

        outcome = _open_and_play(file, faults, make_run, on_progress, should_stop, should_pause)
    return saving.told_in(outcome) if saving else outcome


def continue_recording(
    rig: AnyPath,
    earlier: AnyPath,
    out: AnyPath,
    *,
    on_progress: Callable[[Progress], None] = lambda progress: None,
    should_stop: Callable[[], bool] = lambda: False,
    should_pause: Callable[[], bool] = lambda: False,
) -> Outcome:
    """Record what is left of an experiment that was interrupted, stopped or failed.

    Args:
        rig: The rig that it was recorded on.
        earlier: Its recording, which is left as it is.
        out: A new .h5 file for the rest.
        on_progress: As for `record`.
        should_stop: As for `record`.
        should_pause: As for `record`.

    Returns:
        The outcome, as `record` does.

    Example:
        >>> lapse = {"pixels_y": 16, "pixels_x": 24, "time_points": 3}
        >>> at_once = {"should_stop": lambda: True}
        >>> stopped = photonloom.record("sim-ism", "1.h5", frames=1, settings=lapse, **at_once)
        >>> print(photonloom.continue_recording("sim-ism", "1.h5", "2.h5").status)
        complete
    """
    file = load_rig(str(rig))
    left = what_is_left(as_path(earlier), file)

    def make_run(opened: OpenRig) -> Run:
        experiment = opened._experiment(left.settings, left.frames, left)
        return _run_of(file.kind, experiment, as_path(out), None)

    return _open_and_play(file, None, make_run, on_progress, should_stop, should_pause)


def _run_of(kind: Kind, experiment: Experiment, out: Path, preview: MakePreview | None) -> Run:
    observers = observers_of(kind, experiment)
    return Run(experiment, out, preview, live_cells_of(experiment), observers=observers)


def _open_and_play(
    file: RigFile,
    faults: Mapping[str, int] | None,
    make_run: Callable[[OpenRig], Run],
    on_progress: Callable[[Progress], None],
    should_stop: Callable[[], bool],
    should_pause: Callable[[], bool],
) -> Outcome:
    outcome = None
    try:
        with OpenRig()._connected(file, faults) as opened:
            report = _never_failing(on_progress)
            outcome = _play(opened, make_run(opened), report, should_stop, should_pause)
    except DeviceError as error:
        if outcome is None:
            raise
        if outcome.status is not Status.FAILED:  # a device failed only as it was closed
            outcome = replace(outcome, status=Status.FAILED, reason=str(error))
    return outcome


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


def _play(
    opened: OpenRig,
    run: Run,
    report: Callable[[Progress], None],
    should_stop: Callable[[], bool],
    should_pause: Callable[[], bool],
) -> Outcome:
    if should_stop():  # while the devices were connecting
        run.stop()
    with opened._playing(run):
        while (outcome := run.wait(POLL_S)) is None:
            report(run.progress())
            if should_stop():
                run.stop()
            elif should_pause():
                with suppress(SettingsError):  # its progress shows that it goes on
                    run.pause()
            else:
                run.resume()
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
