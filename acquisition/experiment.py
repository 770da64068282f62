"""Z-stacks, time-lapses and colour sequences, as points that the microscope takes one by one."""

import itertools
from collections.abc import Mapping
from typing import Any

from acquisition.errors import SettingsError
from acquisition.microscope import Microscope, Sequencer
from acquisition.plan import Illumination, Segment
from acquisition.settings import Settings

MOST_POINTS = 10_000


class Experiment:
    """`frames` are taken at each point. With None, a single point lasts until Stop.

    Every colour and both ends of the stack are checked at once, before anything moves.
    """

    def __init__(
        self, microscope: Microscope, changes: Mapping[str, Any], frames: int | None
    ) -> None:
        self._microscope = microscope
        self._settings = settings = microscope.rig.settings_with(changes)
        self.trigger = microscope.accessories.trigger if settings.wait_for_trigger else None
        if settings.wait_for_trigger and not self.trigger:
            raise SettingsError("wait_for_trigger is set, but this rig has no [trigger]")
        _check(settings, frames)
        self._frames = frames or (1 if settings.points > 1 else None)
        depths_um = [
            settings.focus_um + (index - (settings.z_slices - 1) / 2) * settings.z_step_um
            for index in range(settings.z_slices)
        ]
        colours = range(max(len(settings.colours), 1))
        ends = itertools.product({depths_um[0], depths_um[-1]}, colours)
        # The first point is prepared last, so the devices are left set for it.
        tried = {point: self._prepare(*point) for point in sorted(ends, reverse=True)}
        self._first = tried[depths_um[0], 0]
        plans = [tried[depths_um[0], colour].plan for colour in colours]
        self.plan = plans[0].model_copy(
            update={
                "segments": tuple(
                    Segment(
                        frames=self._frames,
                        time_point=time,
                        colour=colour,
                        z_um=z_um,
                        light=plans[colour].segments[0].light,
                        due_s=time * settings.interval_s,
                    )
                    for time in range(settings.time_points)
                    for z_um in depths_um
                    for colour in colours
                ),
                "colours": tuple(
                    Illumination(name=name, optics=plan.optics, laser_mw=plan.laser_mw)
                    for name, plan in zip(settings.colours, plans, strict=False)
                ),
                "settings": plans[0].settings | settings.model_dump(exclude_none=True),
            }
        )

    def sequencer(self, index: int) -> Sequencer:
        """Configure the microscope for that segment. Ask for them in order."""
        segment = self.plan.segments[index]
        return self._prepare(segment.z_um, segment.colour) if index else self._first

    def _prepare(self, z_um: float, colour: int) -> Sequencer:
        settings, chosen = self._settings, slice(colour, colour + 1)
        point = {
            "focus_um": z_um,
            "colours": settings.colours[chosen],
            "colour_mw": settings.colour_mw[chosen],
        }
        return self._microscope.prepare(settings.model_dump() | point, self._frames)


def _check(settings: Settings, frames: int | None) -> None:
    if frames is not None and not 1 <= frames <= 10**12:
        raise SettingsError(f"frames must be from 1 to 10^12, not {frames}")
    if settings.points > MOST_POINTS:
        raise SettingsError(
            f"time_points, z_slices and colours make {settings.points} points; "
            f"one recording holds at most {MOST_POINTS}"
        )
    if settings.colour_mw and len(settings.colour_mw) != len(settings.colours):
        raise SettingsError(
            f"colour_mw needs one power for each of {len(settings.colours)} colours"
        )
