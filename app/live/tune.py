"""Tuning a rig's galvos without a window."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from acquisition.errors import AcquisitionError, FileError
from acquisition.files.atomic import check_name, save_bytes
from acquisition.validation import AnyPath, as_path
from app.jobs.figures import page, png_of
from app.live.open_rig import OpenRig
from app.live.script_sweeps import play_sweep
from app.rigs.editing import is_editable, save_in_rig
from app.rigs.files import load_rig
from app.tuning import REACH_US, GalvoTuning
from reconstruction.progress import OnProgress, ignore_progress


def tune_galvos(
    rig: AnyPath,
    out: AnyPath | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    reach_us: float = REACH_US,
    save: bool = True,
    overwrite: bool = False,
    on_progress: OnProgress | None = None,
) -> GalvoTuning:
    """Find the lag and amplitude of a TranSIM's rescan galvos, and save them in its rig file.

    It lights the sample for about a hundred frames. Whatever ends it, the laser is off.

    Args:
        rig: The path of a rig file, or "sim-transim", which is measured but cannot be changed.
        out: A new .png file for the curves.
        settings: Changes to the rig's settings, such as {"laser_mw": 5}.
        reach_us: How far the true lag may be from the present one.
        save: Whether the rig file gets the values. `revert_calibration` undoes that.
        overwrite: Whether `out` may replace a file.
        on_progress: It is given the share that is done, and cancels the tuning by raising.

    Returns:
        The `lag_us` and `amplitude` by camera, and the `sweeps` with their curves.

    Raises:
        AcquisitionError: It was refused, or the curves show no best value. Nothing was saved.

    Example:
        >>> found = photonloom.tune_galvos("sim-transim", settings={"rows": 256, "binning": 4})
        >>> round(found.lag_us["camera1"], -1)
        150.0
    """
    file = load_rig(str(rig))
    tune = file.kind.load_tuning()
    picture = as_path(out) if out else None
    if picture:
        if picture.suffix.lower() != ".png":
            raise FileError(f"the curves are saved as a picture, so {picture} must end in .png")
        check_name(picture, overwrite=overwrite)
    chosen = file.rig.settings_with(settings or {})
    with OpenRig()._connected(file, None) as opened:
        play = partial(play_sweep, opened, on_progress or ignore_progress)
        found = tune(opened._microscope, chosen, play, reach_us)
    if found.problem:
        raise AcquisitionError(found.problem)
    if picture:
        save_bytes(picture, _drawn(found))
    if save and is_editable(file.origin):
        save_in_rig(file.origin, found.rig_values)
    return found


def _drawn(found: GalvoTuning) -> bytes:
    figure, panels = page(found.describe(), 1, len(found.sweeps))
    for panel, sweep in zip(panels, found.sweeps, strict=True):
        for number, curve in enumerate(sweep.curves):
            panel.plot(curve.tried, curve.light, f"C{number}.-", label=curve.camera)
            panel.axvline(curve.best, color=f"C{number}", linestyle="--")
        panel.set(title=sweep.title, xlabel=sweep.axis, ylabel="light, counts")
    panels[0].legend(fontsize="small")
    return png_of(figure)
