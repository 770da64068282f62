"""The optional stages, wheel and trigger input. They move only between points of a run."""

from dataclasses import dataclass
from typing import Any

from pydantic import Field

from acquisition.errors import SettingsError
from acquisition.validation import Checked
from drivers.accessories import FilterWheel, TriggerInput, XyStage
from drivers.focus import Focus


class AccessorySettings(Checked):
    """None leaves a device where it is."""

    stage_x_um: float | None = Field(
        None, ge=-2e5, le=2e5, title="Stage x", description="Position of the sample stage."
    )
    stage_y_um: float | None = Field(
        None, ge=-2e5, le=2e5, title="Stage y", description="Position of the sample stage."
    )
    filter_slot: int | None = Field(
        None, ge=0, le=99, title="Filter", description="Slot of the filter wheel, from 0."
    )


@dataclass(frozen=True)
class Accessories:
    focus: Focus | None = None
    stage: XyStage | None = None
    filter_wheel: FilterWheel | None = None
    trigger: TriggerInput | None = None

    def positions(self) -> dict[str, Any]:
        """Where the stage and wheel are now, as settings."""
        found: dict[str, Any] = {}
        if self.stage:
            found["stage_y_um"], found["stage_x_um"] = self.stage.position_um()
        if self.filter_wheel:
            found["filter_slot"] = self.filter_wheel.slot()
        return found

    def targets(
        self, settings: AccessorySettings, focus_um: float, filter_slot: int | None
    ) -> dict[str, Any]:
        """The checked positions for a run. A colour's `filter_slot` overrides the setting."""
        if self.focus and not self.focus.travel_um[0] <= focus_um <= self.focus.travel_um[1]:
            nearest_um, farthest_um = self.focus.travel_um
            raise SettingsError(
                f"focus_um = {focus_um:g} is outside the stage's travel, "
                f"{nearest_um:g} to {farthest_um:g} µm"
            )
        asked = settings.model_dump(include=set(AccessorySettings.model_fields), exclude_none=True)
        asked |= {} if filter_slot is None else {"filter_slot": filter_slot}
        present = self.positions()
        for name in asked.keys() - present.keys():
            raise SettingsError(f"{name} is set, but this rig has no such device")
        if self.filter_wheel and asked.get("filter_slot", 0) >= (slots := self.filter_wheel.slots):
            raise SettingsError(f"filter_slot must be below the wheel's {slots} slots")
        return present | asked

    def move_to(self, settings: dict[str, Any]) -> None:
        if self.stage:
            self.stage.move_to(settings["stage_y_um"], settings["stage_x_um"])
        if self.filter_wheel:
            self.filter_wheel.select(settings["filter_slot"])
        if self.focus:
            self.focus.move_to(settings["focus_um"])
