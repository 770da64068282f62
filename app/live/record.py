"""Recording one experiment without a window, from opening the rig to closing it."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from acquisition.accounting import Outcome, Status
from acquisition.errors import SettingsError
from acquisition.experiment import Experiment
from acquisition.preview import MakePreview, Onlooker
from acquisition.progress import Progress
from acquisition.run import Run
from acquisition.validation import AnyPath, as_path
from app.errors import Cancelled
from app.kind import Kind
from app.live.continuing import what_is_left
from app.live.neurons.starting import live_cells_of
from app.live.observing import observers_of
from app.live.open_rig import OpenRig, saving_result
from app.live.running import POLL_S, to_each
from app.log import log
from app.rigs.files import RigFile, load_rig
from drivers.errors import DeviceError
from reconstruction.progress import OnProgress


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
    with saving_result(
        file.kind, as_path(out), result, result_options, on_result_progress
    ) as saving:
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
