"""The places on the slide that an experiment visits: its positions, its wells and their tiles."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from acquisition.accessories import STAGE, Positions, Shift
from acquisition.errors import SettingsError
from acquisition.geometry import FieldOfView
from acquisition.listed_positions import MOST_SITES, ListedPosition
from acquisition.place_settings import MOST_SLICES
from acquisition.plates import well_centres_um, wells_in
from acquisition.settings import Settings
from acquisition.validation import UNSET


class Site(NamedTuple):
    """A listed position or a well, or one tile of it. Each is a series of its own."""

    name: str
    targets: Positions  # at the centre of its stack


class _Tile(NamedTuple):
    row: int
    column: int
    shift: Shift  # from the centre of its grid


def sites_of(settings: Settings, home: Positions, field: FieldOfView | None) -> list[Site]:
    """Every site, in the order of the visits. No device is touched.

    `home` is where the devices stand, and has None for those that the rig lacks. A site's targets
    name only what the experiment steps, so its place is `site.targets.laid_over(home)`.
    """
    if settings.site_count > MOST_SITES:
        raise SettingsError(
            f"positions, wells and tiles make {settings.site_count} places; "
            f"one recording holds at most {MOST_SITES}"
        )
    centres = [*_named(settings.positions), *_wells(settings)] or [ListedPosition()]
    usual = _usual_targets(settings, centres, home)
    sites = []
    for centre in centres:
        own = Positions.of(centre.model_dump(include={*STAGE, "focus_um"}))
        site = Site(centre.name, own.laid_over(usual))
        sites += _tiles_of(site, settings.tiles_at(centre), settings.tile_overlap, field)
    return _with_unique_names(sites)


def _named(positions: tuple[ListedPosition, ...]) -> Iterator[ListedPosition]:
    for number, position in enumerate(positions):
        yield position.model_copy(update={"name": position.name.strip() or f"Position {number}"})


def _wells(settings: Settings) -> list[ListedPosition]:
    if settings.plate == UNSET and not settings.wells:
        return []
    if settings.plate == UNSET:
        raise SettingsError("wells need a plate, such as 96-well")
    if not settings.wells:
        raise SettingsError("plate needs the wells to visit, such as 'A1:B3, C5'")
    if settings.a1_y_um is None or settings.a1_x_um is None:
        raise SettingsError("plate needs a1_x_um and a1_y_um, the stage's place at A1's centre")
    wells = wells_in(settings.wells)
    a1_um = (settings.a1_y_um, settings.a1_x_um)
    centres_um = well_centres_um(settings.plate, wells, a1_um, settings.plate_rotation_deg)
    return [
        ListedPosition.model_construct(name=well.name, stage_y_um=y_um, stage_x_um=x_um)
        for well, (y_um, x_um) in zip(wells, centres_um, strict=True)
    ]


def _usual_targets(settings: Settings, centres: list[ListedPosition], home: Positions) -> Positions:
    """For a site that does not give its own: what one site moves, the others must move back."""
    usual = {}
    is_tiled = settings.site_count > len(centres)
    if is_tiled or any(getattr(centre, axis) is not None for centre in centres for axis in STAGE):
        if home.stage_y_um is None or home.stage_x_um is None:
            cause = "tiles" if is_tiled else "wells" if settings.wells else "positions"
            raise SettingsError(f"{cause} have to move the sample, but this rig has no [stage]")
        usual = home.model_dump(include=STAGE)
    stack_centre_um = _stack_centre_um(settings)
    if stack_centre_um is not None:
        if home.focus_um is None:
            raise SettingsError("z_top_um has to move the focus, but this rig has no [focus]")
        usual["focus_um"] = stack_centre_um
    elif settings.slices > 1 or any(centre.focus_um is not None for centre in centres):
        usual["focus_um"] = home.focus_um
    return Positions.of(usual)


def _stack_centre_um(settings: Settings) -> float | None:
    """Of a stack that is set by its ends, so that its first slice is at the lower one."""
    bottom_um, top_um = settings.z_bottom_um, settings.z_top_um
    if bottom_um is None and top_um is None:
        return None
    if bottom_um is None or top_um is None:
        raise SettingsError("a stack needs both z_bottom_um and z_top_um, or neither")
    made = f"z_bottom_um, z_top_um and z_step_um make {settings.slices} slices"
    if settings.slices > MOST_SLICES:
        raise SettingsError(f"{made}; a stack holds at most {MOST_SLICES}")
    if settings.z_slices not in (1, settings.slices):
        raise SettingsError(
            f"{made}, but z_slices is {settings.z_slices}: set it to 1, or unset both ends"
        )
    return min(bottom_um, top_um) + (settings.slices - 1) / 2 * settings.z_step_um


def _tiles_of(
    centre: Site, shape: tuple[int, int], overlap: float, field: FieldOfView | None
) -> list[Site]:
    if shape == (1, 1):
        return [centre]
    if field is None:
        raise SettingsError(
            "tiles need the size of the field, and the size of the pixels in the sample is "
            "unknown: give every camera the same pixel_um in the rig file"
        )
    if min(field.size_um) <= 0:
        raise SettingsError("tiles need a field that all planes share, and these share none")
    return [
        Site(
            f"{centre.name or 'Tile'} r{tile.row} c{tile.column}",
            centre.targets.shifted(tile.shift, centre.targets),
        )
        for tile in _grid(shape, field.size_um, overlap)
    ]


@lru_cache(maxsize=32)
def _grid(shape: tuple[int, int], size_um: tuple[float, float], overlap: float) -> list[_Tile]:
    """In a snake along the rows, from the top left."""
    import useq

    rows, columns = shape
    height_um, width_um = size_um
    grid = useq.GridRowsColumns(
        rows=rows,
        columns=columns,
        fov_height=height_um,
        fov_width=width_um,
        overlap=(100 * overlap, 100 * overlap),
        mode=useq.OrderMode.row_wise_snake,
    )
    # Its y points up, and the stage's down.
    return [_Tile(at.grid_row or 0, at.grid_col or 0, Shift(0.0, -at.y, at.x)) for at in grid]


def _with_unique_names(sites: list[Site]) -> list[Site]:
    """A name that comes again gets a number. Files are named so too, so case does not count."""
    taken = {site.name.casefold() for site in sites}
    last_numbers: dict[str, int] = {}
    unique = []
    for site in sites:
        name = site.name
        folded = name.casefold()
        if folded not in last_numbers:
            last_numbers[folded] = 1
        else:
            while name.casefold() in taken:
                last_numbers[folded] += 1
                name = f"{site.name} ({last_numbers[folded]})"
            taken.add(name.casefold())
        unique.append(site._replace(name=name))
    return unique
