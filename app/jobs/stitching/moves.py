"""Where the stage put each tile in a round, after steering or holding has moved it."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from app.jobs.stitching.axes import ABSENT, Axes, Visit, runs_between
from reconstruction.stitching.layout import Floats


class Moves(NamedTuple):
    """Those from the first visit, in one round of the stage."""

    visit: Visit
    shared_um: Floats  # (z, y, x), by which the mosaic as a whole has moved
    own_um: Floats  # (tile, [y, x]), by which each tile has moved within it


def moves_of_rounds(axes: Axes) -> Iterator[Moves]:
    """A round during which a tile was moved, as within its movie or stack, becomes several."""
    shared_um = np.zeros(3)
    if all(tile.facts.moves_um is None for tile in axes.tiles):
        for visit in axes.visits():
            yield Moves(visit, shared_um, np.zeros((len(axes.tiles), 2)))
        return
    for whole in axes.visits():
        for visit in _parts_at_rest(axes, whole):
            tiles_um = np.fmin.reduce(_table_um(axes, visit), axis=(1, 2, 3))
            shared_um = _shared_um(tiles_um, shared_um)
            yield Moves(visit, shared_um, np.nan_to_num(tiles_um - shared_um)[:, 1:])


def _table_um(axes: Axes, visit: Visit) -> Floats:
    """As (tile, t, z, channel, [z, y, x]), with NaN for the planes that a tile lacks."""
    table_um = np.full((len(axes.tiles), *map(len, visit), 3), np.nan)
    for number, tile in enumerate(axes.tiles):
        has_time = axes.times[number, visit.times] != ABSENT
        has_plane = axes.planes[number, visit.planes] != ABSENT
        own = np.ix_(*axes.own_part(number, visit), visit.channels)
        moves_um = 0 if tile.facts.moves_um is None else tile.facts.moves_um[own]
        table_um[number][np.ix_(has_time, has_plane)] = moves_um
    return table_um


def _parts_at_rest(axes: Axes, visit: Visit) -> Iterator[Visit]:
    """Cut along time, then z, then the colours, wherever any tile moved sideways."""
    sideways_um = _table_um(axes, visit)[..., 1:]
    for axis, (name, span) in enumerate(visit._asdict().items(), start=1):
        has_moved = abs(np.diff(sideways_um, axis=axis)) > 0
        is_break = np.asarray(np.moveaxis(has_moved, axis, 0).any(axis=(1, 2, 3, 4)))
        if is_break.any():
            parts = [
                visit._replace(**{name: span[run.start : run.stop]})
                for run in runs_between(is_break)
            ]
            return itertools.chain.from_iterable(_parts_at_rest(axes, part) for part in parts)
    return iter([visit])


def _shared_um(tiles_um: Floats, before_um: Floats) -> Floats:
    """The median of the moves (tile, 3). If half have moved, the mosaic stays where it was."""
    in_order_um = np.sort(tiles_um[np.isfinite(tiles_um).all(axis=1)], axis=0)
    count = len(in_order_um)
    if not count:
        return before_um
    return np.asarray(np.clip(before_um, in_order_um[(count - 1) // 2], in_order_um[count // 2]))
