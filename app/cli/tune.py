"""The command that tunes a TranSIM's galvos."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from app.cli.jobs import Overwrite
from app.cli.set_option import given_settings, set_option
from app.cli.terminal import cancellable_steps


def tune_galvos(
    rig: Annotated[str, Argument(metavar="RIG", help="Name a TranSIM's rig file, or sim-transim.")],
    out: Annotated[
        Path | None, Option("-o", "--out", help="Draw the curves in this new .png file.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        set_option("Change one of the rig's settings for the tuning."),
    ] = None,
    reach_us: Annotated[
        float | None,
        Option(help="Look this far from the present lag, either way, in place of 300 µs."),
    ] = None,
    save: Annotated[bool, Option(help="Save the values in the rig file, or only say them.")] = True,
    overwrite: Overwrite = False,
) -> None:
    """Find the lag and amplitude of each rescan galvo, and save them in the rig file.

    Put a steady, thick sample on the stage, such as a dye or beads in a gel. It is lit
    for about a hundred frames.
    """
    from app.live import tune
    from app.rigs.editing import is_editable
    from app.tuning import REACH_US

    given = given_settings(settings)
    with cancellable_steps() as begin_step:
        found = tune.tune_galvos(
            rig,
            out,
            settings=given,
            reach_us=REACH_US if reach_us is None else reach_us,
            save=save,
            overwrite=overwrite,
            on_progress=begin_step("Tune"),
        )
    print(found.describe())
    if out:
        print(f"The curves are in {out}.")
    if not is_editable(rig):
        print(f"{rig} is built in, so it is unchanged. `photonloom init` makes a copy to tune.")
    elif save:
        print(f"Saved in {rig}. `photonloom revert-calibration` brings back the earlier values.")
    else:
        print(f"{rig} is unchanged.")
