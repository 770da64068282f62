"""Where the next recording would go, as areas of the slide."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from acquisition.accessories import Positions
from acquisition.errors import SettingsError
from acquisition.geometry import FieldOfView
from acquisition.listed_positions import ListedPosition
from acquisition.place_settings import PLATE_SETTINGS, TILE_SETTINGS
from acquisition.plates import Well, well_centres_um
from acquisition.settings import Settings
from acquisition.sites import sites_of
from acquisition.stage_axes import StageAxes
from acquisition.validation import UNSET, validated
from app.viewing.slide.area import Area, Areas, Pair, as_areas

ROUTE_SETTINGS = ("positions", *TILE_SETTINGS, *PLATE_SETTINGS)
_POINT = FieldOfView((0.0, 0.0))
_UM_PER_MM = 1e3
_NO_LIMIT_UM = 1e8  # beyond all that the map can show


def _no_areas() -> Areas:
    return as_areas([])


@dataclass(frozen=True)
class Plate:
    """All the wells of a plate, whether they are visited or not."""

    names: tuple[str, ...] = ()
    wells: Areas = field(default_factory=_no_areas)
    is_round: bool = True


@dataclass(frozen=True)
class Route:
    """The tiles of all sites, and the outline of each listed position in the list's order."""

    names: tuple[str, ...] = ()
    outlines: Areas = field(default_factory=_no_areas)
    tiles: Areas = field(default_factory=_no_areas)
    plate: Plate = Plate()

    def position_at(self, place_um: Pair, reach_um: float) -> int | None:
        """The smallest that is within reach, since it may lie inside a mosaic."""
        near = np.flatnonzero(Area.around(place_um, (0, 0)).grown(reach_um).touches(self.outlines))

        def rank(row: int) -> tuple[float, float]:
            outline = Area(*self.outlines[row])
            return round(sum(outline.size_um), 3), math.dist(outline.centre_um, place_um)

        return min(near.tolist(), key=rank, default=None)


def field_area(stage_um: Pair, view: FieldOfView | None) -> Area:
    """What is seen with the stage there. A field of unknown size is a point."""
    view = view or _POINT
    return Area.around(stage_um, view.size_um).moved(view.offset_um)


def travel_of(stage: StageAxes | None) -> Area:
    """Where the stage may go."""
    stage = stage or StageAxes()
    return Area(
        top_um=-_NO_LIMIT_UM if stage.min_y_um is None else stage.min_y_um,
        left_um=-_NO_LIMIT_UM if stage.min_x_um is None else stage.min_x_um,
        bottom_um=_NO_LIMIT_UM if stage.max_y_um is None else stage.max_y_um,
        right_um=_NO_LIMIT_UM if stage.max_x_um is None else stage.max_x_um,
    )


def follows_the_stage(values: Mapping[str, Any]) -> bool:
    """Whether the route of these settings depends on where the stage stands."""
    positions = values.get("positions", ())
    return not positions or any(None in (each.stage_y_um, each.stage_x_um) for each in positions)


def route_of(values: Mapping[str, Any], stage_um: Pair, view: FieldOfView | None) -> Route:
    """Of the ROUTE_SETTINGS. If a run would refuse them, it leaves out the wells or tiles."""
    home = Positions.of({"stage_y_um": stage_um[0], "stage_x_um": stage_um[1], "focus_um": 0.0})
    plate = _plate(values)
    without_wells = {name: value for name, value in values.items() if name not in PLATE_SETTINGS}
    for attempt in (values, without_wells):
        with suppress(SettingsError):
            return _route(validated(Settings, attempt, "settings"), home, view, plate)
    positions: tuple[ListedPosition, ...] = values.get("positions", ())
    plain = [each.model_copy(update={"tiles_y": 1, "tiles_x": 1}) for each in positions]
    return _route(Settings(positions=tuple(plain)), home, view, plate)


def _route(settings: Settings, home: Positions, view: FieldOfView | None, plate: Plate) -> Route:
    if settings.site_count == 1 and not (settings.positions or settings.wells):
        return Route(plate=plate)
    places = [site.targets.laid_over(home).given() for site in sites_of(settings, home, view)]
    tiles = as_areas([field_area((at["stage_y_um"], at["stage_x_um"]), view) for at in places])
    outlines = []
    first = 0
    for position in settings.positions:  # whose sites come first, each one's together
        last = first + math.prod(settings.tiles_at(position))
        outlines.append(Area.enclosing(tiles[first:last]))
        first = last
    names = tuple(position.name for position in settings.positions)
    return Route(names, as_areas(outlines), tiles, plate)


def _plate(values: Mapping[str, Any]) -> Plate:
    name = values.get("plate", UNSET)
    a1_y_um, a1_x_um = values.get("a1_y_um"), values.get("a1_x_um")
    if name == UNSET or a1_y_um is None or a1_x_um is None:
        return Plate()
    import useq  # which is slow

    layout = useq.WellPlate.from_str(name)
    wells = [Well(row, column) for row in range(layout.rows) for column in range(layout.columns)]
    centres_um = well_centres_um(name, wells, (a1_y_um, a1_x_um), values["plate_rotation_deg"])
    width_mm, height_mm = layout.well_size
    size_um = (_UM_PER_MM * height_mm, _UM_PER_MM * width_mm)
    areas = as_areas([Area.around(centre_um, size_um) for centre_um in centres_um])
    return Plate(tuple(well.name for well in wells), areas, layout.circular_wells)
