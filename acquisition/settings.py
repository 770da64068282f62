"""The settings that every microscope has for a whole experiment."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field, JsonValue, model_validator

from acquisition.accessories import Positions
from acquisition.place_settings import (
    PLATE_SETTINGS,
    STACK_ENDS,
    STACK_SETTINGS,
    TILE_SETTINGS,
    PlaceSettings,
)
from acquisition.points import USUAL_ORDER
from acquisition.quantities import split_numbers
from acquisition.signals.rules import Rules
from acquisition.signals.stimuli import Stimuli
from acquisition.signals.typed import TypedTable, as_tables
from acquisition.validation import Keyword, NameOrPath, OneOf, Several, is_unset, listed

MOST_POINTS = 1_000_000
FIND = "find"  # as `live_cells`, in place of a file
# A stack and its colours belong to one time point, so only the positions can be outside time.
ORDERS = (USUAL_ORDER, "tpcz", "tcpz", "tzpc", "tczp", "tzcp", "ptzc", "ptcz")


class LiveSpot(TypedTable):
    """A round cell at a place that a user chose, in the pixels of its own plane."""

    plane: int = Field(0, ge=0)
    y_px: float = Field(ge=0)
    x_px: float = Field(ge=0)
    diameter_px: float = Field(10.0, ge=2, le=100)


Spots = Annotated[tuple[LiveSpot, ...], BeforeValidator(as_tables)]
_EmptyIfUnset = BeforeValidator(lambda value: "" if is_unset(value) else value)


class ExperimentSettings(PlaceSettings):
    """What a recording steps through: time points, positions, slices and colours."""

    order: Annotated[str, OneOf(ORDERS)] = Field(
        USUAL_ORDER,
        title="Order",
        description="Of time, position, z and colour, the last one named changes fastest.",
    )
    hold_focus: bool = Field(
        False, title="Hold focus", description="Keep each position's first plane in focus."
    )
    hold_position: bool = Field(
        False, title="Hold position", description="Keep each position's first field in place."
    )
    hold_range_um: float = Field(
        20.0,
        gt=0,
        le=1000,
        title="Hold within",
        description="Holding moves the focus and the stage at most this far from their start.",
    )
    time_points: int = Field(
        1,
        ge=1,
        le=MOST_POINTS,
        title="Time points",
        description="A time-lapse has this many time points.",
    )
    interval_s: float = Field(
        0.0,
        ge=0,
        le=1e5,
        title="Interval",
        description="Time points start this far apart, or with 0 as soon as they can.",
    )
    colours: Annotated[tuple[Keyword, ...], Several] = Field(
        (),
        max_length=8,
        title="Colours",
        description="List the rig's colours to take, in order. Live shows the first, or two that "
        "alternate.",
    )
    colour_mw: Annotated[tuple[Annotated[float, Field(ge=0)], ...], Several] = Field(
        (),
        title="Their powers",
        description="Give each colour a power in mW. Otherwise all get the laser power.",
    )
    alternate_colours: bool = Field(
        False,
        title="Alternate",
        description="Two colours take turns from frame to frame, each at half the cameras' rate.",
    )
    wait_for_trigger: bool = Field(
        False, title="Wait for trigger", description="Stay dark until the rig's input has an edge."
    )
    trigger_each_trial: bool = Field(
        False,
        title="Trigger each trial",
        description="Every time point waits for its own edge, which starts the DAQ in hardware.",
    )
    stimuli: Stimuli = Field(
        (),
        max_length=1000,
        title="Stimuli",
        description="Give trains of pulses, each with its output, start_s, duration_s, every_s, "
        "count and, if analog, volts.",
    )
    live_cells: Annotated[str, NameOrPath, _EmptyIfUnset] = Field(
        "",
        title="Live cells",
        description="Read out these cells from every frame: a result of traces, or 'find'.",
    )
    find_cells_s: float = Field(
        20.0,
        ge=5,
        le=120,
        title="Find them in",
        description="With 'find', the cells that fire in this first stretch are taken.",
    )
    live_spots: Spots = Field(
        (),
        max_length=1000,
        title="Live spots",
        description="Read out round spots too, each with its plane, y_px, x_px and diameter_px.",
    )
    rules: Rules = Field(
        (),
        max_length=100,
        title="Rules",
        description="Pulse an output when cells or an input pass a level. Each rule has cells or "
        "input, above or below, output, duration_s, rest_s and, if analog, volts.",
    )
    comment: str = Field(
        "", max_length=10_000, title="Comment", description="This text is saved with the data."
    )

    @model_validator(mode="before")
    @classmethod
    def _one_colour_has_one_power(cls, values: Any) -> Any:
        """So the comma of its 0,5 is a decimal one."""
        if isinstance(values, dict) and isinstance(text := values.get("colour_mw"), str):
            colours = listed(values.get("colours", ()))
            if isinstance(colours, list | tuple) and len(colours) == 1 and "." not in text:
                return values | {"colour_mw": split_numbers(text.replace(",", ".", 1))}
        return values


class Settings(Positions, ExperimentSettings):
    """All that a run is told. A field's title and description are its label and tooltip."""

    # The window's headings, and the settings under each. A kind adds its own.
    groups: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "Light": ("laser_mw", "filter_slot"),
        "Position": ("focus_um", "stage_x_um", "stage_y_um"),
        "Colours": ("colours", "colour_mw", "alternate_colours"),
        "Stack": STACK_SETTINGS,
        "Tiles": TILE_SETTINGS,
        "Plate": PLATE_SETTINGS,
        "Hold": ("hold_focus", "hold_position", "hold_range_um"),
        "Time": ("time_points", "interval_s", "order", "wait_for_trigger", "trigger_each_trial"),
        "Notes": ("comment",),
    }
    # They suit only the sample of the moment, so the window does not remember them.
    transient: ClassVar[frozenset[str]] = frozenset(
        {
            *Positions.model_fields,
            "positions",
            *PLATE_SETTINGS,
            *STACK_ENDS,
            "comment",
            "stimuli",
            "rules",
            "live_cells",
            "live_spots",
        }
    )

    laser_mw: float = Field(
        0.0,
        ge=0,
        le=1e4,
        title="Laser power",
        description="The laser gets this power. At 0 the run is dark, in every colour.",
    )

    @property
    def power_mw(self) -> float:
        """The power that the first colour gets."""
        return self.colour_mw[0] if self.colour_mw else self.laser_mw

    @property
    def power_setting(self) -> str:
        """The name of the setting that `power_mw` comes from."""
        return "colour_mw" if self.colour_mw else "laser_mw"

    def at_point(self, focus_um: float, colour: int) -> Self:
        """The settings of one point: at that focus, and with that colour as the only one.

        Colours that alternate share their point, so both stay.
        """
        focused = self.model_copy(update={"focus_um": focus_um, "positions": ()})
        if self.alternate_colours or not self.colours:
            return focused
        return focused._in_colour(colour)

    def turns(self) -> list[Self]:
        """Of one point's settings, those of each colour that its triggers light in turn."""
        if not self.alternate_colours:
            return [self]
        return [self._in_colour(colour) for colour in range(len(self.colours))]

    def _in_colour(self, colour: int) -> Self:
        own = {
            "colours": self.colours[colour : colour + 1],
            "colour_mw": self.colour_mw[colour : colour + 1],
            "alternate_colours": False,
        }
        return self.model_copy(update=own)

    def archived(self) -> dict[str, JsonValue]:
        """As recordings keep them. A position that was not given is left out."""
        not_given = Positions.model_fields.keys() - self.given().keys()
        return self.model_dump(mode="json", exclude=not_given)

    def duration_s(self, frames: int, frame_s: float) -> float:
        """Without the time that moving and switching the light take."""
        time_point_s = self.slices * max(len(self.colours), 1) * frames * frame_s
        lapses = 1
        if self.order.startswith("p"):  # each site has its whole time-lapse in turn
            lapses = self.site_count
        else:
            time_point_s *= self.site_count
        lapse_s = (self.time_points - 1) * max(self.interval_s, time_point_s) + time_point_s
        return lapses * lapse_s

    @property
    def points(self) -> int:
        stops = self.time_points * self.site_count * self.slices
        if self.alternate_colours:
            return stops
        return stops * max(len(self.colours), 1)
