"""The commands. Each imports its work only when called, so that `--help` answers at once."""

import io
import json
import os
import sys
from contextlib import closing
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from acquisition.errors import AcquisitionError
from app.cli.autofocus import autofocus
from app.cli.help import FILE_HELP, RecordCommand, command, laid_out
from app.cli.jobs import Axes, Overwrite, batch, command_for
from app.cli.set_option import given_settings, set_option
from app.cli.terminal import cancellable_steps, parse_faults
from app.cli.tune import tune_galvos
from app.cli.window import has_display, open_window
from app.errors import Cancelled, describe
from app.jobs.catalogue import JOBS

cli = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Run `photonloom COMMAND -h` to see a command's options and an example.",
)

_RIG_HELP = "Name a simulated rig, such as sim-ism or sim-transim, or a rig file."
Rig = Annotated[str, Argument(metavar="RIG", help=_RIG_HELP)]
File = Annotated[Path, Argument(metavar="FILE", help=FILE_HELP)]
Faults = Annotated[
    list[str] | None,
    Option(
        metavar="NAME=N",
        help="Simulate lose-frame, late-camera, camera-error, stray-frame or fifo-overflow.",
    ),
]


def _show_version(asked: bool) -> None:
    if asked:
        print(f"Photonloom {metadata.version('photonloom')}")
        raise typer.Exit


@cli.callback()
def _before_any_command(
    version: Annotated[
        bool,
        Option(
            "--version", callback=_show_version, is_eager=True, help="Show the version and exit."
        ),
    ] = False,
) -> None:
    """Run fluorescence microscopes, record every frame, and reconstruct live."""


@command(cli, "photonloom demo --no-window")
def demo(
    window: Annotated[
        bool, Option(help="Open a window, or else save pictures of ISM and TranSIM.")
    ] = True,
) -> None:
    """Watch a simulated microscope live, or with no display save pictures of two."""
    if window and has_display():
        open_window(["sim-ism"], {}, live=True)
        return
    from app.cli.demo import run_demo

    with cancellable_steps() as begin_step:
        folder = run_demo(Path.cwd(), begin_step)
    print("Recorded and reconstructed on two simulated microscopes. Pictures:")
    for picture in sorted(folder.glob("*.png")):
        print(f"  {picture}")


@command(cli, "photonloom gui sim-transim")
def gui(
    names: Annotated[
        list[str] | None,
        Argument(
            metavar="[RIG] [FILE]",
            help="Name a rig to run, such as sim-ism or a rig file; or a file, folder or pattern "
            "to look at, which needs no rig. With neither, the last rig opens.",
        ),
    ] = None,
    fault: Faults = None,
) -> None:
    """Open the window. The laser stays off until you press Live, Snap or Record."""
    if not (has_display() or os.environ.get("QT_QPA_PLATFORM")):
        raise AcquisitionError("there is no display to open a window on; `record` needs none")
    open_window(names or [], parse_faults(fault), live=False)


@command(cli, "photonloom init ism -o rig.toml")
def init(
    rig: Annotated[
        str,
        Argument(
            metavar="RIG",
            help="Name a kind of microscope (ism, transim or cameras) for real hardware, "
            "or a simulated rig to copy.",
        ),
    ],
    out: Annotated[Path, Option("-o", "--out", help="Write the new rig file here.")],
    source: Annotated[
        Path | None,
        Option("--from", metavar="FILE", help="Take the devices from this Micro-Manager .cfg."),
    ] = None,
) -> None:
    """Write a commented rig file to edit."""
    from app.rigs.files import write_rig

    write_rig(rig, out, source)
    print(f"Wrote {out}")


@command(cli, "photonloom check rig.toml --exercise")
def check(
    rig: Rig,
    folder: Annotated[Path, Option(help="Test this folder, where recordings will go.")] = Path(),
    exercise: Annotated[
        bool,
        Option(
            "--exercise",
            help="Also test the devices in a short dark acquisition, and save a report. "
            "The mirrors move; the stage, wheel and focus do not.",
        ),
    ] = False,
    report: Annotated[
        Path | None,
        Option(metavar="FILE", help="Save the report as this new text file, and not in --folder."),
    ] = None,
) -> None:
    """Open every device with the light off, and say what was found and what to fix."""
    from app.endings.signals import stop_requests
    from app.instrument import check as job

    faulty = []

    def show(finding: job.Finding) -> None:
        print(finding, flush=True)
        if not finding.good:
            faulty.append(finding.part)

    with stop_requests() as stop:
        findings = job.check(
            rig,
            folder.absolute(),
            exercise=exercise,
            report=report,
            should_stop=lambda: stop.requested,
        )
        saved = None
        with closing(findings):
            for finding in findings:
                if finding.part == job.REPORT:
                    saved = finding  # the report's name is the last line
                else:
                    show(finding)
        if not stop.requested:
            for finding in job.check_compute():
                show(finding)
        if saved:
            show(saved)
    if stop.requested:
        raise Cancelled(f"{rig} was not fully checked")
    if faulty:
        raise AcquisitionError(f"{rig} is not ready: see {', '.join(faulty)}")


@command(cli, "photonloom record sim-ism -o cell.h5 --frames 3 --set pixel_nm=30", RecordCommand)
def record(
    rig: Rig,
    out: Annotated[Path, Option("-o", "--out", help="Record into this new .h5 file.")],
    frames: Annotated[
        int | None,
        Option(
            help="Take this many frames, scans or volumes at each point. Without it, a single "
            "point lasts until Ctrl-C, and each point of an experiment gets one."
        ),
    ] = None,
    settings: Annotated[
        list[str] | None,
        set_option("Change one of the settings listed below."),
    ] = None,
    settings_from: Annotated[
        Path | None, Option(help="Start from a settings file, or the settings of a recording.")
    ] = None,
    result: Annotated[
        Path | None,
        Option(
            metavar="OUT",
            help="Save the live reconstruction of every frame too, in this new .ome.tif, "
            ".ome.zarr or .h5 file.",
        ),
    ] = None,
    preview: Annotated[bool, Option("--preview", help="Run the live reconstruction too.")] = False,
    analysis: Annotated[
        list[str] | None,
        Option(
            metavar="NAME[.KEY=VALUE]",
            help="Run this live analysis too, or set one of its options. It may be repeated.",
        ),
    ] = None,
    fault: Faults = None,
) -> None:
    """Record with no window. The exit code is 0 only if the run was completed or stopped."""
    from app.cli.recording import record_in_terminal
    from app.rigs.settings_files import changed, load_settings

    given = given_settings(settings)
    chosen = changed(load_settings(settings_from) if settings_from else {}, given)
    faults = parse_faults(fault)
    record_in_terminal(rig, out, frames, chosen, faults, preview, analysis or [], result)


@command(cli, "photonloom continue sim-ism night.h5 -o night-2.h5", name="continue")
def continue_recording(
    rig: Rig,
    file: Annotated[Path, Argument(metavar="FILE", help="Name the recording that ended early.")],
    out: Annotated[Path, Option("-o", "--out", help="Record the rest into this new .h5 file.")],
) -> None:
    """Record what is left of an experiment that was interrupted, stopped or failed."""
    from app.cli.recording import continue_in_terminal

    continue_in_terminal(rig, file, out)


@command(cli, "photonloom settings sim-transim")
def settings(rig: Rig) -> None:
    """List the keys that `record --set` takes on a rig, with the values that it starts with.

    No device is opened.
    """
    from app.cli.setting_keys import example_of_stimuli, keys_of_rig
    from app.rigs.files import load_rig

    described = load_rig(rig).rig
    print(laid_out(keys_of_rig(described)))
    if example := example_of_stimuli(described):
        print(f"\n{example}")


@command(cli, "photonloom info cell.h5 --json")
def info(
    file: File,
    as_json: Annotated[bool, Option("--json", help="Print it as JSON.")] = False,
    position: Annotated[
        int, Option(min=0, help="Describe this stage position, counted from 0.")
    ] = 0,
    axes: Axes = None,
) -> None:
    """Say what a file holds and how its recording ended."""
    from app.jobs import convert
    from app.wording import describe_file

    summary = convert.info(file, position=position, axes=axes)
    print(json.dumps(summary) if as_json else describe_file(summary))


@command(cli, "photonloom recover cell.h5")
def recover(file: Annotated[Path, Argument(metavar="FILE", help="Name the recording.")]) -> None:
    """Make an interrupted or failed recording whole, under its own name."""
    from app.endings.signals import stop_requests
    from app.jobs import convert
    from app.wording import describe_recovery

    with stop_requests():  # it is one short commit, so let it finish
        print(describe_recovery(convert.recover(file)))


def _numbers(metavar: str, meaning: str) -> Any:
    return Option(metavar=metavar, help=f"{meaning} It may be repeated.")


@command(cli, "photonloom curate traces.h5 --reject 3,7 --merge 4+9")
def curate(
    file: Annotated[Path, Argument(metavar="FILE", help="Name a result of traces.")],
    reject: Annotated[list[str] | None, _numbers("3,7,10-12", "Reject these neurons.")] = None,
    accept: Annotated[list[str] | None, _numbers("3,7,10-12", "Accept these again.")] = None,
    merge: Annotated[list[str] | None, _numbers("4+9", "Make one new neuron of these.")] = None,
    far_apart: Annotated[
        bool, Option("--far-apart", help="Merge them even if they are more than a cell apart.")
    ] = False,
    undo: Annotated[
        int, Option(min=0, metavar="N", help="First take back so many of the latest decisions.")
    ] = 0,
    out: Annotated[
        Path | None,
        Option("-o", "--out", help="Save a curated copy here, and leave the result as it is."),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Accept, reject or merge the neurons of a result.

    Neurons have the numbers that the CSV files and the window show, from 1. The CSV files and the
    overview beside the result are brought up to date.
    """
    from app.jobs.neurons.curate import curate as run
    from app.wording import describe_curation

    with cancellable_steps() as begin_step:
        found = run(
            file,
            out,
            reject=",".join(reject or ()),
            accept=",".join(accept or ()),
            merge=",".join(merge or ()),
            far_apart=far_apart,
            undo=undo,
            overwrite=overwrite,
            on_progress=begin_step("Curate"),
        )
    print(describe_curation(found))


command(cli, "photonloom tune-galvos rig.toml -o curves.png --set laser_mw=5", name="tune-galvos")(
    tune_galvos
)


command(cli, "photonloom autofocus rig.toml --range-um 5 --set laser_mw=0.05")(autofocus)


@command(cli, "photonloom revert-calibration rig.toml", name="revert-calibration")
def revert_calibration(
    rig: Annotated[str, Argument(metavar="RIG", help="Name the rig file.")],
    which: Annotated[
        str | None,
        Option(
            metavar="response|pose|tuning",
            help="Bring back this one, and not the one that changed last.",
        ),
    ] = None,
) -> None:
    """Give a rig the response, pose or tuning of its galvos that it had before."""
    from app.rigs import editing

    name = editing.revert_calibration(rig, which)
    print(f"{rig} has its earlier {name} again. Run this once more to undo that.")


command(
    cli,
    "photonloom batch reconstruct monday -o results --method apr",
    context_settings={"ignore_unknown_options": True},
)(batch)


def add_job_commands(asked: str) -> None:
    """Only what may be needed is loaded, so that no other package's job can slow a command."""
    commands = {each.name for each in cli.registered_commands}
    if asked in commands or asked == "--version":
        return
    jobs = [JOBS[asked]] if asked in JOBS else JOBS.working().values()
    for job in jobs:
        if job.name not in commands:
            command(cli, job.example, name=job.name, summary=job.summary)(command_for(job))


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # Windows pipes lack many letters
    try:
        add_job_commands(asked=sys.argv[1] if sys.argv[1:] else "")
        # On Windows, Click would itself expand a pattern of slices into many arguments.
        cli(prog_name="photonloom", windows_expand_args=False)
    except Exception as error:
        if os.environ.get("PHOTONLOOM_DEBUG"):
            raise
        print(f"Error: {describe(error)}", file=sys.stderr, flush=True)
        if isinstance(error, Cancelled):
            sys.stdout.flush()
            os._exit(1)  # every file is closed, and Python would wait for work that was abandoned
        sys.exit(1)
