"""How a real stage's axes lie in the image, and how far it may go."""

import math
from typing import Any, Self

from pydantic import model_validator

from acquisition.errors import SettingsError
from acquisition.quantities import number_text
from acquisition.validation import Checked
from drivers.accessories import XyStage


class StageAxes(Checked):
    """The keys of [stage] that every driver has. Their x and y are those of the image."""

    swap_xy: bool = False
    reverse_x: bool = False
    reverse_y: bool = False
    min_x_um: float | None = None
    max_x_um: float | None = None
    min_y_um: float | None = None
    max_y_um: float | None = None

    def check_travel(self, y_um: float | None, x_um: float | None) -> None:
        for axis, place_um in ("x", x_um), ("y", y_um):
            least_um, most_um = self._travel_um(axis)
            if place_um is None or least_um <= place_um <= most_um:
                continue
            end, limit_um = ("min", least_um) if place_um < least_um else ("max", most_um)
            raise SettingsError(
                f"stage_{axis}_um = {number_text(place_um)} is outside the stage's travel: "
                f"the rig has {end}_{axis}_um = {number_text(limit_um)}"
            )

    def from_own(self, y_um: float, x_um: float) -> tuple[float, float]:
        """From the (y, x) that the stage itself reports."""
        if self.swap_xy:
            y_um, x_um = x_um, y_um
        return self._reversed(y_um, x_um)

    def to_own(self, y_um: float, x_um: float) -> tuple[float, float]:
        y_um, x_um = self._reversed(y_um, x_um)
        return (x_um, y_um) if self.swap_xy else (y_um, x_um)

    def oriented(self, stage: XyStage) -> Any:
        """That stage, in the image's axes."""
        if self.swap_xy or self.reverse_x or self.reverse_y:
            return _OrientedStage(stage, self)
        return stage

    def _travel_um(self, axis: str) -> tuple[float, float]:
        least_um, most_um = getattr(self, f"min_{axis}_um"), getattr(self, f"max_{axis}_um")
        return -math.inf if least_um is None else least_um, math.inf if most_um is None else most_um

    def _reversed(self, y_um: float, x_um: float) -> tuple[float, float]:
        # Subtracted from 0, so that a stage at 0 is not shown at -0.
        return (0 - y_um if self.reverse_y else y_um, 0 - x_um if self.reverse_x else x_um)

    @model_validator(mode="after")
    def _has_room_to_move(self) -> Self:
        for axis in "xy":
            least_um, most_um = self._travel_um(axis)
            if least_um >= most_um:
                raise ValueError(f"max_{axis}_um must be larger than min_{axis}_um")
        return self


class _OrientedStage:
    def __init__(self, stage: XyStage, axes: StageAxes) -> None:
        self._stage = stage
        self._axes = axes

    def position_um(self) -> tuple[float, float]:
        return self._axes.from_own(*self._stage.position_um())

    def move_to(self, y_um: float, x_um: float) -> None:
        self._stage.move_to(*self._axes.to_own(y_um, x_um))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stage, name)
