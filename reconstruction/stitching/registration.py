"""From tiles and the stage's places to their true ones."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from reconstruction.progress import OnProgress, part_of
from reconstruction.stitching.layout import Floats, Pair, joined_groups
from reconstruction.stitching.links import Link, Linker
from reconstruction.stitching.placing import Placement, placed

_LEAST_FOR_SCATTER = 6  # links
_UNKNOWN_LEEWAY = 0.4  # of the reach, with fewer
_SCATTER_MEDIANS = 3  # of the distances in two dimensions, which chance seldom exceeds
_LEAST_LEEWAY_PX = 2.5
_LEAST_CORRELATION = 0.3
_CONSENSUS_CORRELATION = 0.9
_LEAST_FOR_CONSENSUS = 3  # links
_SEARCHING_SHARE = 0.7
_MOST_PASSES = 4
_NEW_PLACE_PX = 0.5  # an overlap is looked at again once other matches have moved it so far


def registered(
    linker: Linker, stage_px: Floats, pairs: Sequence[Pair], on_progress: OnProgress
) -> Placement:
    """The clear matches come first, and show how well the stage does.

    An overlap with only a spot or a fibre in it fits in many places. So it is then looked at
    only where those matches put it, and no further from there than the stage is seen to err.
    Each new match narrows down where its neighbours lie, so that is repeated.
    """
    searched = linker.searched(stage_px, pairs, part_of(on_progress, 0, _SEARCHING_SHARE))
    links = {link.pair: link for link in searched}
    placement = placed(stage_px, list(links.values()), pairs)
    ends = np.linspace(_SEARCHING_SHARE, 1, _MOST_PASSES + 1)
    if not placement.links:
        progress = part_of(on_progress, _SEARCHING_SHARE, 1)
        return placed(stage_px, _by_consensus(linker, stage_px, pairs, progress), pairs)
    tried_px: dict[Pair, Floats] = {}  # the offset near which each was last looked for
    for begin, end in pairwise(ends):
        places_px = placement.places_px
        leeways_px = {}
        for pair, leeway_px in _leeways_px(placement, pairs, linker.reach_px).items():
            offset_px = places_px[pair.second] - places_px[pair.first]
            if abs(offset_px - tried_px.get(pair, np.inf)).max() > _NEW_PLACE_PX:
                leeways_px[pair], tried_px[pair] = leeway_px, offset_px
        progress = part_of(on_progress, begin, end)
        further = list(linker.nearby(places_px, leeways_px, _LEAST_CORRELATION, progress))
        if not further:
            break
        links |= {link.pair: link for link in further}
        placement = placed(stage_px, list(links.values()), pairs)
    return placement


def _leeways_px(placement: Placement, pairs: Sequence[Pair], reach_px: int) -> dict[Pair, float]:
    """How far from those places the pairs may lie that have no full match yet."""
    stage_leeway_px = max(_SCATTER_MEDIANS * placement.scatter_px, _LEAST_LEEWAY_PX)
    matched = {link.pair for link in placement.links if link.holds_both_ways}
    if len(matched) < _LEAST_FOR_SCATTER:
        stage_leeway_px = max(stage_leeway_px, _UNKNOWN_LEEWAY * reach_px)
    groups = joined_groups(list(matched), len(placement.places_px))
    island_of = {tile: number for number, group in enumerate(groups) for tile in group}
    leeways_px = {}
    for pair in pairs:
        if pair in matched:
            continue
        leeways_px[pair] = _LEAST_LEEWAY_PX
        if island_of[pair.first] != island_of[pair.second]:  # only the stage relates them
            leeways_px[pair] = stage_leeway_px
    return leeways_px


def _by_consensus(
    linker: Linker, stage_px: Floats, pairs: Sequence[Pair], on_progress: OnProgress
) -> list[Link]:
    """For when no overlap is clear by itself. Chance does not make most of them fit well."""
    leeways_px = dict.fromkeys(pairs, _UNKNOWN_LEEWAY * linker.reach_px)
    links = list(linker.nearby(stage_px, leeways_px, _CONSENSUS_CORRELATION, on_progress))
    return links if len(links) >= max(_LEAST_FOR_CONSENSUS, len(pairs) / 2) else []
