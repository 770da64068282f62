"""Checking that a recording can be continued on a rig."""

from dataclasses import replace
from pathlib import Path

from acquisition.continuing import Continuation, continuation_of
from acquisition.errors import FileError
from app.kind import geometry_of
from app.opening import archived_settings, open_series
from app.rigs.files import RigFile
from app.rigs.settings_files import without_idle_zero


def what_is_left(earlier: Path, file: RigFile) -> Continuation:
    """No device is asked or opened."""
    with open_series(earlier):  # which says why a file cannot be read
        if archived_settings(earlier) is None:
            raise FileError(f"{earlier} is not a Photonloom recording, so it cannot be continued")
    left = continuation_of(earlier, geometry_of)
    plan, rig = left.plan, file.rig
    taken_on = (plan.rig_name, plan.geometry.microscope, plan.simulated)
    if taken_on != (rig.name, file.kind.name, rig.simulated):
        raise FileError(
            f"{earlier} was recorded on the rig '{plan.rig_name}', and {file.origin} is another: "
            "the places that it stored mean nothing there"
        )
    return replace(left, settings=without_idle_zero(left.settings))
