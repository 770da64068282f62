"""The time points and depths of a mosaic, and which of its own each tile has there."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from acquisition.files.provenance import Provenance
from app.jobs.stitching.splicing import all_markers, time_points_of
from app.jobs.stitching.tiles import Tile

ABSENT = -1
_SAME_DEPTH_UM = 1e-3
_NOTABLE_STEPS = 0.25
Table = NDArray[np.int_]


class Visit(NamedTuple):
    """Some planes of a mosaic."""

    times: range
    planes: range
    channels: range


@dataclass(frozen=True)
class Axes:
    """A mosaic has every time point and depth that any of its tiles has."""

    tiles: Sequence[Tile]
    times: Table  # (tile, t): the tile's own, or ABSENT
    planes: Table  # (tile, z)
    time_points: Table
    depths_um: tuple[float, ...] | None
    warning: str

    @classmethod
    def of(cls, tiles: Sequence[Tile]) -> "Axes":
        own_points = [time_points_of(tile.facts, tile.shape.t) for tile in tiles]
        time_points = np.unique(np.concatenate(own_points))
        times = _table([np.searchsorted(time_points, own) for own in own_points])
        depths_um, places, warning = _common_depths(tiles)
        return cls(tiles, times, _table(places), time_points, depths_um, warning)

    def visits(self) -> list[Visit]:
        """What was taken at each tile in one round of the stage, and so shares a place.

        That is usually a time point. It may be a whole movie, or only one slice or colour.
        """
        starts_s = np.full(self.times.shape, np.nan)
        for row, tile, own in zip(starts_s, self.tiles, self.times, strict=True):
            if (own_s := tile.facts.start_times_s) is not None:
                row[own != ABSENT] = own_s[own[own != ABSENT]]
        stood_still = np.fmin.reduce(starts_s[:, 1:]) < np.fmax.reduce(starts_s[:, :-1])
        times = runs_between(~stood_still & (len(self.tiles) > 1))

        first_s = np.full((*self.planes.shape, self.tiles[0].shape.channel), np.nan)
        for plane_s, tile, own in zip(first_s, self.tiles, self.planes, strict=True):
            # Other programs may count each position's times from its own start.
            is_timed = tile.facts.triggers is not None and len(self.tiles) > 1
            if is_timed and tile.facts.times_s is not None:
                plane_s[own != ABSENT] = tile.facts.times_s[0, own[own != ABSENT]]
        planes = runs_between(_are_apart(first_s[:, :, 0]))
        channels = runs_between(_are_apart(first_s[:, 0, :]))
        return list(itertools.starmap(Visit, itertools.product(times, planes, channels)))

    def own_part(self, number: int, visit: Visit) -> tuple[list[int], list[int]]:
        """That tile's own time points and z in a visit."""
        times, planes = self.times[number, visit.times], self.planes[number, visit.planes]
        return times[times != ABSENT].tolist(), planes[planes != ABSENT].tolist()

    def provenance(self) -> Provenance:
        """A plane has the time of its earliest tile, and is blank if all of them are."""
        fullest = max(self.tiles, key=lambda tile: tile.shape.z)
        shape = (self.times.shape[1], self.planes.shape[1], fullest.shape.channel)
        times_s, blank = np.full(shape, np.nan), np.ones(shape, bool)
        triggers = np.full(shape[0], np.iinfo(np.int64).max)
        inferred: set[int] = set()
        for tile, own_times, own_planes in zip(self.tiles, self.times, self.planes, strict=True):
            times, planes = (
                np.flatnonzero(own_times != ABSENT),
                np.flatnonzero(own_planes != ABSENT),
            )
            here, own = np.ix_(times, planes), np.ix_(own_times[times], own_planes[planes])
            blank[here] &= tile.blank[own]
            if tile.facts.times_s is not None:
                times_s[here] = np.fmin(times_s[here], tile.facts.times_s[own])
            if tile.facts.triggers is not None:
                triggers[times] = np.minimum(triggers[times], tile.facts.triggers[own_times[times]])
            inferred.update(
                np.flatnonzero(np.isin(own_planes, tile.facts.inferred_planes)).tolist()
            )
        facts = fullest.facts
        return replace(
            facts,
            times_s=None if np.isnan(times_s).all() else times_s,
            blank=blank if blank.any() else None,
            triggers=None if facts.triggers is None else triggers,
            time_points=self.time_points.astype(np.int64),
            markers=all_markers([tile.facts for tile in self.tiles]),
            depths_um=self.depths_um,
            moves_um=None,  # they are known once the tiles are placed
            inferred_planes=tuple(sorted(inferred)),
            dark_counts=facts.dark_counts if fullest.shape.z == shape[1] else (),
        )

    def has_holes(self) -> bool:
        """Whether a tile lacks a plane that another has."""
        is_absent = (self.times == ABSENT).any() or (self.planes == ABSENT).any()
        first = self.tiles[0].blank
        return bool(is_absent) or any((tile.blank != first).any() for tile in self.tiles)


def _are_apart(times_s: NDArray[np.float64]) -> NDArray[np.bool_]:
    """For times (tile, step), whether all tiles had one step before any had the one beside it."""
    earliest_s, latest_s = np.fmin.reduce(times_s), np.fmax.reduce(times_s)
    is_apart = (earliest_s[1:] > latest_s[:-1]) | (latest_s[1:] < earliest_s[:-1])
    is_shared = latest_s > earliest_s  # by several tiles
    return np.asarray(is_apart & is_shared[1:] & is_shared[:-1])


def runs_between(is_break: NDArray[np.bool_]) -> list[range]:
    """Of the steps along an axis, given whether there is a break between each two."""
    edges = [0, *(np.flatnonzero(is_break) + 1).tolist(), len(is_break) + 1]
    return list(itertools.starmap(range, itertools.pairwise(edges)))


def _table(places: Sequence[Table]) -> Table:
    """From where in the mosaic each of a tile's own lies, to the reverse."""
    table = np.full((len(places), 1 + max(own.max() for own in places)), ABSENT)
    for row, own in zip(table, places, strict=True):
        row[own] = np.arange(len(own))
    return table


def _common_depths(tiles: Sequence[Tile]) -> tuple[tuple[float, ...] | None, list[Table], str]:
    """The mosaic's depths, the z in it of each tile's slices, and a warning."""
    fullest = max(tiles, key=lambda tile: tile.shape.z).facts
    in_order = [np.arange(tile.shape.z) for tile in tiles]
    if fullest.depths_um is None or any(tile.facts.depths_um is None for tile in tiles):
        return fullest.depths_um, in_order, ""
    own_um = [np.array(tile.facts.depths_um) for tile in tiles]
    depths_um = np.array(fullest.depths_um)
    tolerance_um = _SAME_DEPTH_UM
    spread_um = float(np.ptp([each[0] for each in own_um]))
    if fullest.z_step_um and _SAME_DEPTH_UM < spread_um <= np.ptp(depths_um):
        depths_um = _extended(depths_um, np.concatenate(own_um))
        tolerance_um += fullest.z_step_um / 2
    places = [abs(each[:, None] - depths_um).argmin(axis=1) for each in own_um]
    off_um = max(abs(depths_um[at] - own).max() for at, own in zip(places, own_um, strict=True))
    if off_um <= tolerance_um and all(len(set(at)) == len(at) for at in places):
        warning = ""
        if off_um > _NOTABLE_STEPS * (fullest.z_step_um or np.inf):
            warning = (
                "The tiles differ in focus. Each slice was put at the nearest depth, "
                f"up to {off_um:.3g} µm from its own."
            )
        return tuple(depths_um.tolist()), places, warning
    warning = ""
    if spread_um > _SAME_DEPTH_UM:
        warning = (
            f"The tiles differ in focus by up to {spread_um:.3g} µm. They were joined slice by "
            "slice, and the mosaic has the depths of its first tile."
        )
    return fullest.depths_um, in_order, warning


def _extended(even_um: NDArray[np.float64], wanted_um: NDArray[np.float64]) -> NDArray[np.float64]:
    """With as many more steps at each end as reach all that are wanted."""
    step_um = (even_um[-1] - even_um[0]) / (len(even_um) - 1)
    steps = np.rint((wanted_um - even_um[0]) / step_um)
    return np.round(even_um[0] + step_um * np.arange(steps.min(), steps.max() + 1), 9)
