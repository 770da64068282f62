"""The commands. Each imports its work only when called, so that `--help` answers at once."""

import io
import itertools
import json
import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from acquisition.errors import AcquisitionError
from app.cli.terminal import cancellable_steps, parse_faults, parse_pairs
from app.errors import describe

cli = typer.Typer(
    help="Run ISM and TranSIM microscopes, record every frame, and reconstruct live.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

_RIG_HELP = "sim-ism, sim-transim, sim-transim-full, or the path of a rig file."
Rig = Annotated[str, Argument(help=_RIG_HELP)]
File = Annotated[Path, Argument(help="A recording, BrightEyes file or TIFF.")]
Result = Annotated[Path, Option("-o", "--out", help="Ends in .ome.tif or .h5.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the result if it exists.")]
Axes = Annotated[str | None, Option(help="A TIFF's axes, if it does not name them, such as ZCYX.")]
Faults = Annotated[
    list[str] | None,
    Option(
        metavar="NAME=N",
        help="Simulate lose-frame, late-camera, camera-error, stray-frame or fifo-overflow.",
    ),
]


@cli.command()
def demo(
    window: Annotated[bool, Option(help="Without one, save pictures of both microscopes.")] = True,
) -> None:
    """Watch a simulated microscope live, or with no display save pictures of both."""
    if window and _has_display():
        _open_window("sim-ism", {}, live=True)
        return
    from app.jobs.demo import run_demo

    with cancellable_steps() as begin_step:
        folder = run_demo(Path.cwd(), begin_step)
    print("Recorded and reconstructed on both simulated microscopes. Pictures:")
    for picture in sorted(folder.glob("*.png")):
        print(f"  {picture}")


@cli.command()
def gui(rig: Annotated[str, Argument(help=_RIG_HELP)] = "sim-ism", fault: Faults = None) -> None:
    """Open the window. The laser stays off until you press Live or Record."""
    if not (_has_display() or os.environ.get("QT_QPA_PLATFORM")):
        raise AcquisitionError("there is no display to open a window on; `record` needs none")
    _open_window(rig, parse_faults(fault), live=False)


@cli.command()
def init(
    rig: Annotated[str, Argument(help="ism or transim, for real hardware; or a simulated rig.")],
    out: Annotated[Path, Option("-o", "--out", help="The new rig file.")],
) -> None:
    """Write a commented rig file to edit."""
    from app.rigs.files import write_rig

    write_rig(rig, out)
    print(f"Wrote {out}")


@cli.command()
def check(
    rig: Rig, folder: Annotated[Path, Option(help="Where recordings will go.")] = Path()
) -> None:
    """Open every device with the light off, and say what was found and what to fix."""
    from app.jobs import check as job
    from app.signals import stop_requests

    faulty = []
    with stop_requests():  # devices must close in order, and that takes seconds at most
        for finding in itertools.chain(job.check(rig, folder.absolute()), job.check_compute()):
            print(
                f"{finding.part:<18}{'ok' if finding.good else 'FIX':<5}{finding.text}", flush=True
            )
            faulty += [finding.part] * (not finding.good)
    if faulty:
        raise AcquisitionError(f"{rig} is not ready: see {', '.join(faulty)}")


@cli.command()
def record(
    rig: Rig,
    out: Annotated[Path, Option("-o", "--out", help="A new .h5 file.")],
    frames: Annotated[int | None, Option(help="Scans or volumes. Default: until Ctrl-C.")] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting.")
    ] = None,
    preview: Annotated[bool, Option("--preview", help="Run the live reconstruction too.")] = False,
    fault: Faults = None,
) -> None:
    """Record with no window. Exits 0 only if the file is complete or was stopped on request."""
    from app.cli.recording import record_in_terminal

    record_in_terminal(
        rig, out, frames, parse_pairs("--set", settings), parse_faults(fault), preview
    )


@cli.command()
def info(
    file: File,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    axes: Axes = None,
) -> None:
    """Say what a file holds and how its recording ended."""
    from app.jobs import convert

    summary = convert.info(file, axes=axes)
    if as_json:
        print(json.dumps(summary))
        return
    for key, value in summary.items():
        if value not in (None, "", {}):
            print(f"{key + ':':<24}{_readable(value)}")


@cli.command()
def recover(file: Annotated[Path, Argument(help="A recording.")]) -> None:
    """Make an interrupted or failed recording whole, under its own name."""
    from app.jobs import convert
    from app.signals import stop_requests
    from app.wording import describe_recovery

    with stop_requests():  # it is one short commit, so let it finish
        print(describe_recovery(convert.recover(file)))


@cli.command()
def export(file: File, out: Result, axes: Axes = None, overwrite: Overwrite = False) -> None:
    """Convert a file's images to OME-TIFF or HDF5, with their axes, sizes and times."""
    from app.jobs import convert

    with cancellable_steps() as begin_step:
        convert.export(
            file, out, axes=axes, overwrite=overwrite, on_progress=begin_step("Exporting")
        )
    print(f"Wrote {out}")


def _text(help: str) -> Any:
    """Passed on as typed, so that it is checked in one place, `app.jobs.options`."""
    return Option(None, help=help)


@cli.command()
def reconstruct(
    context: typer.Context,
    file: File,
    out: Result,
    method: str | None = _text("For ISM: s2ism (default), mid, focus, apr, confocal or sum."),
    iterations: str | None = _text("A number, or a stopping rule: auto (default), flux or snr."),
    excitation_nm: str | None = _text("Laser wavelength; for several colours, such as 488,640."),
    emission_nm: str | None = _text("Detected wavelength, likewise."),
    na: str | None = _text("Numerical aperture."),
    refractive_index: str | None = _text(
        "Of the immersion. Default: air, water or oil, by the NA."
    ),
    detector: str | None = _text("spad5x5, spad7x7 or airyscan32."),
    pixel_nm: str | None = _text("Pixel size of the scan."),
    regulariser: str | None = _text("tikhonov, tv, l1, consensus or bm3d."),
    strength: str | None = _text("Of the regulariser. Default: found from the data."),
    upsample: bool = Option(False, "--upsample", help="Twice the pixels each way."),
    planes: str | None = _text("Planes of s2ism, the first in focus. Default: 2."),
    keep: str | None = _text("Iterations to save as further channels, such as 5,10."),
    exact: bool = Option(
        False, "--exact", help="The thesis's updates one by one, which is slower."
    ),
    element_shape: str | None = _text("square, round or hexagon."),
    exclude: str | None = _text("Elements to leave out, from 0, such as 3,17."),
    aberrations: str | None = _text("Zernike modes in rad, such as spherical=0.3,coma-x=-0.2."),
    psf_stack: str | None = _text("A z-stack of one bead, for measured PSFs."),
    rig: str | None = _text("A rig file, for its optics and saved calibration."),
    save_calibration: bool = Option(False, "--save-calibration", help="Into that rig file."),
    report: bool = Option(False, "--report", help="Write a PNG of quality measures beside it."),
    axes: Axes = None,
    overwrite: Overwrite = False,
) -> None:
    """Make the in-focus ISM image, or aligned TranSIM volumes. Options override the file."""
    from app.jobs.reconstruct import reconstruct as run
    from app.wording import describe_calibration

    with cancellable_steps() as begin_step:
        parameters = run(**context.params, on_progress=begin_step("Reconstructing"))
    also = f" and {parameters['report']}" if report else ""
    print(f"Wrote {out}{also}. {describe_calibration(parameters)}".strip())


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # Windows pipes lack many letters
    try:
        cli(prog_name="photonloom")
    except Exception as error:
        if os.environ.get("PHOTONLOOM_DEBUG"):
            raise
        sys.exit(f"Error: {describe(error)}")


def _has_display() -> bool:
    if os.environ.get("QT_QPA_PLATFORM") in ("offscreen", "minimal"):
        return False
    names = ("DISPLAY", "WAYLAND_DISPLAY")
    return sys.platform != "linux" or any(os.environ.get(name) for name in names)


def _open_window(rig: str, faults: dict[str, int], *, live: bool) -> None:
    from app.rigs.files import load_rig

    load_rig(rig)  # a mistyped name is answered here, where it was typed
    try:
        from app.gui.application import run_window
    except ImportError as error:
        raise AcquisitionError(
            f"Qt cannot start ({error}); `python bootstrap.py setup` installs its system libraries"
        ) from None
    run_window(rig, faults, live=live)


def _readable(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}={_readable(item)}" for key, item in value.items())
    if isinstance(value, list):
        more = f" and {len(value) - 20} more" * (len(value) > 20)
        return ", ".join(map(_readable, value[:20])) + more or "none"
    return f"{value:.6g}" if isinstance(value, float) else str(value)
