"""A rig that a script keeps open, for any number of runs."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from acquisition.continuing import Continuation
from acquisition.errors import AcquisitionError, SettingsError
from acquisition.experiment import Experiment
from acquisition.run import Run
from acquisition.validation import AnyPath, as_path
from app.endings.signals import ScriptGuard
from app.kind import Kind
from app.live.recording import Recording
from app.live.running import Running
from app.live.script_sweeps import play_sweep
from app.log import keeping_log
from app.rigs.devices import open_microscope
from app.rigs.files import RigFile, load_rig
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
        with saving_result(self._kind, path, result, result_options, on_result_progress) as saving:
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


def saving_result(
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
