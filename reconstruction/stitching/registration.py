"""From tiles and the stage's places to their true ones."""

from collections.abc import Sequence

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
_SEARCHING_SHARE = 0.8


def registered(
    linker: Linker, stage_px: Floats, pairs: Sequence[Pair], on_progress: OnProgress
) -> Placement:
    """The clear matches come first, and show how well the stage does.

    An overlap with only a spot or a fibre in it fits in many places. So it is then looked at
    only where those matches put it, and no further from there than the stage is seen to err.
    """
    links = list(linker.searched(stage_px, pairs, part_of(on_progress, 0, _SEARCHING_SHARE)))
    first = placed(stage_px, links)
    progress = part_of(on_progress, _SEARCHING_SHARE, 1)
    if not first.links:
        return placed(stage_px, _by_consensus(linker, stage_px, pairs, progress))
    stage_leeway_px = max(_SCATTER_MEDIANS * first.scatter_px, _LEAST_LEEWAY_PX)
    if len(first.links) < _LEAST_FOR_SCATTER:
        stage_leeway_px = max(stage_leeway_px, _UNKNOWN_LEEWAY * linker.reach_px)
    matched = {link.pair for link in first.links}
    groups = joined_groups(list(matched), len(stage_px))
    island_of = {tile: number for number, group in enumerate(groups) for tile in group}
    leeways_px = {}
    for pair in pairs:
        if pair in matched:
            continue
        leeways_px[pair] = _LEAST_LEEWAY_PX
        if island_of[pair.first] != island_of[pair.second]:  # only the stage relates them
            leeways_px[pair] = stage_leeway_px
    further = list(linker.nearby(first.places_px, leeways_px, _LEAST_CORRELATION, progress))
    if not further:
        return first
    retried = {link.pair for link in further}
    return placed(stage_px, [*(link for link in links if link.pair not in retried), *further])


def _by_consensus(
    linker: Linker, stage_px: Floats, pairs: Sequence[Pair], on_progress: OnProgress
) -> list[Link]:
    """For when no overlap is clear by itself. Chance does not make most of them fit well."""
    leeways_px = dict.fromkeys(pairs, _UNKNOWN_LEEWAY * linker.reach_px)
    links = list(linker.nearby(stage_px, leeways_px, _CONSENSUS_CORRELATION, on_progress))
    return links if len(links) >= max(_LEAST_FOR_CONSENSUS, len(pairs) / 2) else []
