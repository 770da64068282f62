"""What is left of an experiment whose recording ended early."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from acquisition.accessories import SHIFTED, Shift
from acquisition.accounting import Status
from acquisition.errors import FileError, SettingsError
from acquisition.files import hdf5
from acquisition.files.changes import RecordedChanges
from acquisition.files.events import Change
from acquisition.files.header import GeometryOf, Header, read_header
from acquisition.files.locking import is_being_written
from acquisition.files.point_table import EVERY_POSITION
from acquisition.plan import Earlier, Plan
from acquisition.points import USUAL_ORDER, strides_of


@dataclass(frozen=True)
class Continuation:
    """Give its `settings` and `frames` to the experiment that goes on."""

    earlier: Earlier
    plan: Plan  # of the earlier recording
    settings: dict[str, Any]  # with the powers that it had at its end
    frames: int | None
    first_point: int
    shifts: Mapping[int | None, Shift]  # from steering and holding, by position, or of all

    def check_goes_on_with(self, plan: Plan) -> None:
        """Refuse a rig that has changed so much that the two files would not belong together."""
        traits: dict[str, Callable[[Plan], object]] = {
            "points": lambda each: each.extent.shape,
            "frames": lambda each: [stream.block_shape for stream in each.geometry.streams],
            "pixels": lambda each: each.geometry.field and each.geometry.field.size_um,
            "optics": lambda each: each.optics,
        }
        for name, trait in traits.items():
            if trait(plan) != trait(self.plan):
                raise SettingsError(
                    f"the rig has changed, and would have other {name} than {self.earlier.file}: "
                    "restore its file, or begin a new recording"
                )

    def describe(self) -> str:
        """What is left, as a sentence."""
        points = self.plan.extent.all_points
        if points > 1:
            left = f"{points - self.first_point} of its {points} points are left"
        elif self.frames is None:
            left = "it goes on until Stop"
        else:
            left = f"{self.frames} of its frames are left"
        return f"Continuing {self.earlier.file}: {left}."


def continuation_of(path: Path, geometry_of: GeometryOf) -> Continuation:
    """Of a file that is known to be a recording."""
    if is_being_written(path):
        raise FileError(f"{path} is still being recorded")
    with hdf5.reading(path) as file:
        header = read_header(file, path, geometry_of)
        triggers = header.plan.geometry.read(file, path, header).provenance.triggers
        changes = RecordedChanges(file)
    assert triggers is not None
    plan, stored = header.plan, int(triggers.max(initial=-1)) + 1
    if plan.extent.is_scripted:
        raise FileError(f"a script chose the points of {path}, so only a script can go on with it")
    if header.status in (Status.COMPLETE, Status.INCOMPLETE) or stored == plan.frames:
        raise FileError(f"{path} reached its end, so nothing is left to record")
    is_movie = plan.extent.all_points == 1
    return Continuation(
        earlier=Earlier(file=path.name, started=header.started),
        plan=plan,
        settings=_with_last_powers(plan.settings, changes.at(EVERY_POSITION).listed),
        frames=_frames_left(plan, stored if is_movie else 0),
        first_point=0 if is_movie else _first_point(header, stored),
        shifts=_shifts(changes),
    )


def _frames_left(plan: Plan, taken: int) -> int | None:
    """Of a point that has had so many triggers, in each colour if two alternate."""
    if plan.point.frames is None:
        return None
    return plan.point.frames // plan.turns - taken // plan.turns


def _first_point(header: Header, stored: int) -> int:
    """The time point that was cut short is taken again, and of the last one only that position."""
    plan = header.plan
    assert plan.point.frames
    unfinished = int(header.points["segment"][0]) + stored // plan.point.frames
    order = str(plan.settings.get("order", USUAL_ORDER))
    strides = strides_of(plan.extent.shape, order)
    is_last_round = unfinished // strides.time == plan.extent.shape.time - 1
    whole = strides.position if is_last_round and order.startswith("tp") else strides.time
    return unfinished - unfinished % whole


def _with_last_powers(settings: Mapping[str, Any], changes: Sequence[Change]) -> dict[str, Any]:
    latest = {**settings, "colour_mw": list(settings.get("colour_mw", ()))}
    for change in changes:
        if of_colour := re.fullmatch(r"colour_mw\[(\d+)\]", change.setting):
            colour = int(of_colour[1])
            latest["colour_mw"][colour : colour + 1] = [change.value]
        elif change.setting == "laser_mw":
            latest |= {"laser_mw": change.value, "colour_mw": []}
    return latest


def _shifts(changes: RecordedChanges) -> dict[int | None, Shift]:
    by_axis = [changes.steps_um(setting) for setting in SHIFTED]
    return {
        None if position == EVERY_POSITION else position: Shift(*(um[position] for um in by_axis))
        for position in by_axis[0]
    }
