"""The command that focuses a microscope."""

from typing import Annotated

from typer import Argument, Option

from acquisition.errors import AcquisitionError
from app.cli.set_option import given_settings, set_option
from app.cli.terminal import cancellable_steps


def autofocus(
    rig: Annotated[str, Argument(metavar="RIG", help="Name a rig file, or a simulated rig.")],
    range_um: Annotated[
        float | None,
        Option(help="Move the focus at most this far either way. Without it, the optics decide."),
    ] = None,
    settings: Annotated[
        list[str] | None,
        set_option("Change one of the rig's settings, such as the focus_um to start from."),
    ] = None,
) -> None:
    """Find where the specimen is sharpest, and leave the focus there.

    It lights the specimen for about two dozen frames, which on an ISM are coarse and quick.
    If it finds no focus, it says why, puts the focus back, and ends with an error.
    """
    from app.live.open_rig import open_rig

    given = given_settings(settings)
    with cancellable_steps() as begin_step, open_rig(rig) as opened:
        # Checked first, so that no key can be taken for an argument.
        opened._microscope.rig.settings_with(given)
        found = opened.autofocus(range_um, on_progress=begin_step("Focus"), **given)
    if found.focus_um is None:
        raise AcquisitionError(found.message)
    print(found.message)
    print(f"To record there, give --set focus_um={found.focus_um:g}")
