"""The optional stages, wheel and trigger input. They move only between points of a run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic import Field

from acquisition.errors import SettingsError
from acquisition.stage_axes import StageAxes
from acquisition.validation import Checked
from drivers.accessories import FilterWheel, TriggerInput, XyStage
from drivers.focus import Focus

STAGE = {"stage_y_um", "stage_x_um"}
SHIFTED = ("focus_um", "stage_y_um", "stage_x_um")  # the settings that a Shift's axes move


class Shift(NamedTuple):
    """A move of the focus and stage."""

    z_um: float = 0.0
    y_um: float = 0.0
    x_um: float = 0.0

    def plus(self, other: "Shift") -> "Shift":
        return Shift(*(own + more for own, more in zip(self, other, strict=True)))

    def minus(self, other: "Shift") -> "Shift":
        return Shift(*(own - less for own, less in zip(self, other, strict=True)))

    def within(self, range_um: float) -> "Shift":
        return Shift(*(min(max(own, -range_um), range_um) for own in self))


NO_SHIFT = Shift()
_DECIMALS = 6  # of a micrometre. Sums of shifts then give back the numbers that were typed.


class Positions(Checked):
    """Where the focus, stage and wheel are, or are to go. None leaves a device where it is."""

    focus_um: float | None = Field(
        None,
        ge=-1e5,
        le=1e5,
        title="Focus",
        description="The focus goes here. Of several planes, this is the first one's.",
    )
    stage_x_um: float | None = Field(
        None, ge=-2e5, le=2e5, title="Stage x", description="The sample stage goes here along x."
    )
    stage_y_um: float | None = Field(
        None, ge=-2e5, le=2e5, title="Stage y", description="The sample stage goes here along y."
    )
    filter_slot: int | None = Field(
        None,
        ge=0,
        le=99,
        title="Filter",
        description="The filter wheel turns to this slot, counted from 0.",
    )

    @staticmethod
    def of(places: Mapping[str, Any]) -> "Positions":
        """From values that were checked before, or that are facts."""
        return Positions.model_construct(**places)

    def laid_over(self, fallback: "Positions") -> "Positions":
        """These positions, and those of `fallback` where there are none."""
        return Positions.of(fallback.given() | self.given())

    def given(self) -> dict[str, float]:
        """Those that are not None, as settings."""
        places = ((name, getattr(self, name)) for name in Positions.model_fields)
        return {name: place for name, place in places if place is not None}

    def shifted(self, shift: Shift, fallback: "Positions") -> "Positions":
        """An axis that is shifted and has no position here starts from that of `fallback`."""
        if shift == NO_SHIFT:
            return self
        start = fallback.given() | self.given()
        steps_um = zip(SHIFTED, shift, strict=True)
        moved = {name: round(start[name] + um, _DECIMALS) for name, um in steps_um if um}
        return self.model_copy(update=moved)

    def shift_to(self, goal: "Positions") -> Shift:
        """Along the axes on which `goal` has a position."""
        start, end = self.given(), goal.given()
        return Shift(*(end[name] - start[name] if name in end else 0.0 for name in SHIFTED))


@dataclass(frozen=True)
class Accessories:
    """The devices that a hand can move too, so they are asked where they are, not remembered."""

    focus: Focus | None = None
    stage: XyStage | None = None
    filter_wheel: FilterWheel | None = None
    trigger: TriggerInput | None = None
    stage_axes: StageAxes | None = None  # for its limits of travel

    def positions(self) -> Positions:
        y_um, x_um = self.stage.position_um() if self.stage else (None, None)
        # Unchecked, since these are facts: a wheel between two slots may say -1.
        return Positions.model_construct(
            focus_um=self.focus.position_um() if self.focus else None,
            stage_x_um=x_um,
            stage_y_um=y_um,
            filter_slot=self.filter_wheel.slot() if self.filter_wheel else None,
        )

    def check(self, targets: Positions) -> None:
        """Refuse a move that a device could not make."""
        wheel = self.filter_wheel
        devices = {
            "focus_um": self.focus,
            "stage_x_um": self.stage,
            "stage_y_um": self.stage,
            "filter_slot": wheel,
        }
        for name in targets.given():
            if devices[name] is None:
                raise SettingsError(f"{name} is set, but this rig has no such device")
        if self.focus and targets.focus_um is not None:
            nearest_um, farthest_um = self.focus.travel_um
            if not nearest_um <= targets.focus_um <= farthest_um:
                raise SettingsError(
                    f"focus_um = {targets.focus_um:g} is outside the stage's travel, "
                    f"{nearest_um:g} to {farthest_um:g} µm"
                )
        if self.stage_axes:
            self.stage_axes.check_travel(targets.stage_y_um, targets.stage_x_um)
        if wheel and targets.filter_slot is not None and targets.filter_slot >= wheel.slots:
            raise SettingsError(f"filter_slot must be below the wheel's {wheel.slots} slots")

    def move_to(self, targets: Positions) -> None:
        y_um, x_um = targets.stage_y_um, targets.stage_x_um
        if self.stage and (y_um is not None or x_um is not None):
            present_y_um, present_x_um = self.stage.position_um()
            self.stage.move_to(
                present_y_um if y_um is None else y_um, present_x_um if x_um is None else x_um
            )
        if self.filter_wheel and targets.filter_slot is not None:
            self.filter_wheel.select(targets.filter_slot)
        if self.focus and targets.focus_um is not None:
            self.focus.move_to(targets.focus_um)
