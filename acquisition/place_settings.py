"""The settings that say where an experiment goes: positions, tiles, wells and slices."""

import math
from typing import Any

from pydantic import Field, model_validator

from acquisition.listed_positions import MOST_SITES, MOST_TILES, ListedPosition, ListedPositions
from acquisition.plates import PlateName, Wells, wells_in
from acquisition.quantities import parse_number
from acquisition.validation import UNSET, Checked

MOST_SLICES = 2000
TILE_SETTINGS = ("tiles_x", "tiles_y", "tile_overlap")
PLATE_SETTINGS = ("plate", "wells", "a1_x_um", "a1_y_um", "plate_rotation_deg")
STACK_ENDS = ("z_bottom_um", "z_top_um")
STACK_SETTINGS = ("z_slices", "z_step_um", *STACK_ENDS)


class PlaceSettings(Checked):
    """A form is filled in one by one, so only `sites_of` checks that these fit together."""

    positions: ListedPositions = Field(
        (),
        max_length=MOST_SITES,
        title="Positions",
        description="Visit these places, each with its name, x, y and z, or those of a .csv or "
        ".pos file.",
    )
    tiles_x: int = Field(
        1,
        ge=1,
        le=MOST_TILES,
        title="Tiles across",
        description="A grid with this many columns is centred on each position.",
    )
    tiles_y: int = Field(
        1, ge=1, le=MOST_TILES, title="Tiles down", description="That grid has this many rows."
    )
    tile_overlap: float = Field(
        0.1,
        ge=0,
        le=0.9,
        title="Overlap",
        description="Neighbouring tiles share this part of the field: 0.1 is a tenth.",
    )
    plate: PlateName = Field(UNSET, title="Plate", description="The wells are on such a plate.")
    wells: Wells = Field(
        "", title="Wells", description="Visit these wells of the plate, as in 'A1:B3, C5'."
    )
    a1_x_um: float | None = Field(
        None,
        ge=-2e5,
        le=2e5,
        title="A1 x",
        description="The centre of well A1 is at this x of the stage.",
    )
    a1_y_um: float | None = Field(
        None,
        ge=-2e5,
        le=2e5,
        title="A1 y",
        description="The centre of well A1 is at this y of the stage.",
    )
    plate_rotation_deg: float = Field(
        0.0,
        ge=-360,
        le=360,
        title="Rotation",
        description="The plate is turned this far about A1, anticlockwise in the image.",
    )
    z_slices: int = Field(
        1,
        ge=1,
        le=MOST_SLICES,
        title="Slices",
        description="A z-stack has this many slices, centred on the focus.",
    )
    z_step_um: float = Field(
        0.5,
        ge=0.01,
        le=1000,
        title="z step",
        description="The slices of a z-stack are this far apart.",
    )
    z_bottom_um: float | None = Field(
        None,
        ge=-1e5,
        le=1e5,
        title="Bottom",
        description="In place of a number of slices, the stack starts at this focus.",
    )
    z_top_um: float | None = Field(
        None,
        ge=-1e5,
        le=1e5,
        title="Top",
        description="That stack goes on until it has reached this focus.",
    )

    @model_validator(mode="before")
    @classmethod
    def _overlap_may_be_in_percent(cls, values: Any) -> Any:
        text = values.get("tile_overlap") if isinstance(values, dict) else None
        if isinstance(text, str) and text.strip().endswith("%"):
            return values | {"tile_overlap": parse_number(text.strip()[:-1], None) / 100}
        return values

    @property
    def slices(self) -> int:
        """Of the stack, whether its ends or `z_slices` set it."""
        if self.z_bottom_um is None or self.z_top_um is None:
            return self.z_slices
        steps = abs(self.z_top_um - self.z_bottom_um) / self.z_step_um
        return math.ceil(round(steps, 6)) + 1  # so that the noise of a division adds no slice

    @property
    def steps_focus(self) -> bool:
        """Whether the stack leaves the focus at which the experiment starts."""
        return self.z_slices > 1 or self.z_top_um is not None

    def tiles_at(self, position: ListedPosition) -> tuple[int, int]:
        """The rows and columns of its grid."""
        return position.tiles_y or self.tiles_y, position.tiles_x or self.tiles_x

    @property
    def site_count(self) -> int:
        """How many places are visited, counted without making them."""
        of_positions = sum(math.prod(self.tiles_at(position)) for position in self.positions)
        usual_tiles = self.tiles_y * self.tiles_x
        return of_positions + len(wells_in(self.wells)) * usual_tiles or usual_tiles
