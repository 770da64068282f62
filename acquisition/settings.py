"""The settings that both microscopes have for a whole experiment."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field

from acquisition.accessories import AccessorySettings
from acquisition.validation import Checked, Keyword, Several, listed


class ExperimentSettings(Checked):
    """What a recording steps through: time points, within them slices, within those colours."""

    z_slices: int = Field(
        1, ge=1, le=2000, title="Slices", description="Of a z-stack, centred on the focus."
    )
    z_step_um: float = Field(
        0.5, ge=0.01, le=1000, title="z step", description="From one slice to the next."
    )
    time_points: int = Field(
        1, ge=1, le=10_000, title="Time points", description="Of a time-lapse."
    )
    interval_s: float = Field(
        0.0, ge=0, le=1e5, title="Interval", description="Between their starts; 0 does not wait."
    )
    colours: Annotated[tuple[Keyword, ...], Several] = Field(
        (), max_length=8, title="Colours", description="The rig's, in order. Live shows the first."
    )
    colour_mw: Annotated[tuple[Annotated[float, Field(ge=0)], ...], Several] = Field(
        (), title="Their powers", description="In mW, one each. By default the laser power."
    )
    wait_for_trigger: bool = Field(
        False, title="Wait for trigger", description="Stay dark until the rig's input has an edge."
    )
    comment: str = Field("", max_length=10_000, title="Comment", description="Saved with the data.")


def for_live_view(settings: Mapping[str, Any]) -> dict[str, Any]:
    """One point of their experiment: at the focus, in the first colour, and at once."""
    first = {name: listed(settings.get(name, ()))[:1] for name in ("colours", "colour_mw")}
    return {**settings, **ExperimentSettings().model_dump(), **first}


class Settings(AccessorySettings, ExperimentSettings):
    """A field's title and description are its label and tooltip in the window."""

    laser_mw: float = Field(
        0.0, ge=0, le=1e4, title="Laser power", description="At 0 the run is dark."
    )
    focus_um: float = Field(
        0.0, ge=-1e4, le=1e4, title="Focus", description="For TranSIM, of the first plane."
    )

    @property
    def power_mw(self) -> float:
        """Of the first colour."""
        return self.colour_mw[0] if self.colour_mw else self.laser_mw

    def duration_s(self, frames: int, frame_s: float) -> float:
        """Without the time that moving and switching the light take."""
        point_s = self.z_slices * max(len(self.colours), 1) * frames * frame_s
        return (self.time_points - 1) * max(self.interval_s, point_s) + point_s

    @property
    def points(self) -> int:
        return self.time_points * self.z_slices * max(len(self.colours), 1)
