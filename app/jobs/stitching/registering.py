"""Where the tiles of a mosaic lie in each round of the stage, and how evenly they are lit."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.jobs.stitching.axes import ABSENT, Axes, Visit
from app.jobs.stitching.fields import Fields
from app.jobs.stitching.moves import Moves, moves_of_rounds
from app.jobs.stitching.options import StitchOptions
from app.jobs.stitching.tiles import TileSet
from reconstruction.filters import Image
from reconstruction.progress import Progress
from reconstruction.stitching.layout import Floats, Pair, overlap, overlapping_pairs, spread
from reconstruction.stitching.links import Linker, usual_reach_px
from reconstruction.stitching.orientation import Orientation, Verdict, found_orientation
from reconstruction.stitching.placing import Placement
from reconstruction.stitching.registration import registered
from reconstruction.stitching.shading import Readings, Shading, found_shading

_SHADING_OVERLAPS = 40
_SHADING_PLANES = 3


class Round(NamedTuple):
    """One visit of the stage to each tile."""

    visit: Visit
    is_present: NDArray[np.bool_]  # whether each tile was reached
    pairs: list[Pair]  # of those, that overlap
    placement: Placement
    stage_px: Floats  # (tile, 2): where the stage put them, less the move that they share
    shared_um: Floats  # that move (z, y, x), from the first visit


def orientation_of(
    tile_set: TileSet, fields: Fields, options: StitchOptions, progress: Progress
) -> Verdict:
    if options.stage_axes or not options.refine:
        return Verdict(Orientation.named(options.stage_axes or "normal"), is_certain=True)
    tiles = tile_set.tiles
    linker = _linker(tile_set, fields, options)

    def glance(number: int) -> Image:
        return fields.picture(tiles[number], [0], [tiles[number].shape.z // 2])

    return found_orientation(linker, glance, tile_set.stage_um, tile_set.pixel_um, progress)


def registered_rounds(
    tile_set: TileSet,
    fields: Fields,
    axes: Axes,
    orientation: Orientation,
    options: StitchOptions,
    progress: Progress,
) -> list[Round]:
    linker = _linker(tile_set, fields, options)
    first_px = tile_set.stage_px(orientation)
    first_pairs = overlapping_pairs(first_px, fields.size)

    def one_round(moves: Moves, progress: Progress) -> Round:
        visit, stage_px, all_pairs = moves.visit, first_px, first_pairs
        if moves.own_um.any():
            stage_px = tile_set.stage_px(orientation, moves.own_um)
            all_pairs = overlapping_pairs(stage_px, fields.size)
        parts = [axes.own_part(number, visit) for number in range(len(stage_px))]
        is_present = np.array([bool(times and planes) for times, planes in parts])
        pairs = [pair for pair in all_pairs if is_present[list(pair)].all()]

        def read(number: int) -> Image:
            return fields.picture(tile_set.tiles[number], *parts[number], visit.channels)

        compared = pairs if options.refine else []
        placement = registered(replace(linker, read=read), stage_px, compared, progress)
        return Round(visit, is_present, pairs, placement, stage_px, moves.shared_um)

    rounds = list(moves_of_rounds(axes))
    return [one_round(moves, progress.nth(n, len(rounds))) for n, moves in enumerate(rounds)]


def shadings_of(
    tile_set: TileSet, fields: Fields, axes: Axes, rounds: list[Round], progress: Progress
) -> list[Shading | None]:
    """Of each channel, from some overlaps of the fullest round."""
    fullest = max(rounds, key=lambda each: len(each.pairs))
    places_px = fullest.placement.places_px
    channels = tile_set.example.shape.channel
    overlaps: list[list[tuple[Readings, Readings]]] = [[] for _ in range(channels)]
    pairs = spread(fullest.pairs, _SHADING_OVERLAPS)
    for number, pair in enumerate(pairs):
        progress(number / len(pairs))
        offset_px = places_px[pair.second] - places_px[pair.first]
        readings = _readings(fields, axes, fullest.visit, pair, offset_px)
        for channel, of_both in readings.items():
            overlaps[channel].append(of_both)
    facts = tile_set.example.provenance
    darks = np.full(channels, np.nan)
    if facts.dark_counts:
        darks = facts.summed_frames * np.array(facts.dark_counts, float).mean(axis=0)
    return [
        found_shading(own, None if np.isnan(dark) else float(dark))
        for own, dark in zip(overlaps, darks, strict=True)
    ]


def _readings(
    fields: Fields, axes: Axes, visit: Visit, pair: Pair, offset_px: Floats
) -> dict[int, tuple[Readings, Readings]]:
    """By channel, the overlap in a few planes that both tiles have."""
    times, planes = axes.times[list(pair), visit.times[0]], axes.planes[list(pair)][:, visit.planes]
    shared = spread(np.flatnonzero((planes != ABSENT).all(axis=0)).tolist(), _SHADING_PLANES)
    if ABSENT in times or not shared or (abs(offset_px) > np.subtract(fields.size, 1)).any():
        return {}
    boxes = overlap(offset_px, fields.size, fields.size)
    sides = []
    is_blank = np.False_
    for number, own_time, own_planes, box in zip(
        pair, times, planes[:, shared], boxes, strict=True
    ):
        tile = axes.tiles[number]
        is_blank = is_blank | tile.blank[own_time, own_planes].any(axis=0)
        stack = [fields.finite(tile, int(own_time), z, box) for z in own_planes.tolist()]
        sides.append([Readings.of(image, box, fields.size) for image in np.mean(stack, axis=0)])
    measured = np.flatnonzero(~is_blank).tolist()
    return {channel: (sides[0][channel], sides[1][channel]) for channel in measured}


def _linker(tile_set: TileSet, fields: Fields, options: StitchOptions) -> Linker:
    """It reads each tile's first time point."""
    reach_px = usual_reach_px(fields.size)
    if options.max_shift_um:
        reach_px = min(round(options.max_shift_um / min(tile_set.pixel_um)) + 1, max(fields.size))

    def read(number: int) -> Image:
        tile = tile_set.tiles[number]
        return fields.picture(tile, [0], range(tile.shape.z))

    return Linker(read, fields.size, reach_px)
