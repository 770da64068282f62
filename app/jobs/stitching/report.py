"""What `stitch` found of a mosaic, as data for its step and as sentences."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from acquisition.files.caveats import of_file
from app.jobs.report import Report
from app.jobs.stitching.mosaic import Mosaic
from app.jobs.stitching.registering import Round
from reconstruction.stitching.firmness import FIRM_PX

_NOTABLE_RESIDUAL_PX = 1.0
_AMPLE_OVERLAP_PX = 16


def report_on(mosaic: Mosaic, *, refined: bool, is_orientation_certain: bool) -> Report:
    residuals_px = np.concatenate([each.placement.residuals_px for each in mosaic.rounds])
    shadings = mosaic.blender.shadings
    found: dict[str, Any] = {
        "tiles": len(mosaic.tile_set.tiles),
        "size_px": list(mosaic.size),
        "placed_from_stage": max(map(_unmatched_count, mosaic.rounds)),
        "placed_loosely": max(map(_loose_count, mosaic.rounds)),
        "islands": max(each.placement.islands for each in mosaic.rounds),
        "overlaps": sum(len(each.pairs) for each in mosaic.rounds),
        "matched_overlaps": len(residuals_px),
        "contradicted_overlaps": sum(each.placement.contradicted for each in mosaic.rounds),
        "largest_residual_px": round(float(residuals_px.max()), 3) if len(residuals_px) else None,
        "stage_axes": mosaic.orientation.name,
        "interpolation": mosaic.blender.interpolation,
        "gain_ranges": [each and np.round(each.gain_range, 3).tolist() for each in shadings],
        "tile_positions": [tile.position for tile in mosaic.tile_set.tiles],
        "rounds": [_of_round(mosaic, each) for each in mosaic.rounds],
    }
    warnings = list(_warnings(mosaic, found, refined, is_orientation_certain))
    name = mosaic.tile_set.example.path.name
    return Report(found, " ".join(_remarks(mosaic, found, refined)), None, of_file(name, warnings))


def _unmatched_count(own: Round) -> int:
    return int(np.count_nonzero(own.is_present & ~own.placement.is_matched))


def _loose_count(own: Round) -> int:
    return int(np.count_nonzero(own.placement.is_matched & ~own.placement.is_firm))


def _tiles_text(count: int, mosaic: Mosaic) -> str:
    text = "1 tile" if count == 1 else f"{count} tiles"
    return text if len(mosaic.rounds) == 1 else f"In a round of the stage, up to {text}"


def _of_round(mosaic: Mosaic, own: Round) -> dict[str, Any]:
    """Each list has an item for every tile, which is None if that is not known."""

    def listed(values: Any, digits: int = 3) -> list[Any]:
        return [
            np.round(value, digits).tolist() if is_present and np.isfinite(value).all() else None
            for value, is_present in zip(values, own.is_present, strict=True)
        ]

    starts_s = np.full(len(own.is_present), np.nan)
    for number, tile in enumerate(mosaic.tile_set.tiles):
        times, planes = mosaic.axes.own_part(number, own.visit)
        if own.is_present[number] and tile.facts.times_s is not None:
            times_s = tile.facts.times_s[np.ix_(times, planes, own.visit.channels)]
            starts_s[number] = np.fmin.reduce(times_s, axis=None)
    places_px = own.placement.places_px
    return {
        **{axis: [span.start, span.stop] for axis, span in own.visit._asdict().items()},
        "places_px": listed(places_px - mosaic.origin_px),
        "shifts_um": listed((places_px - own.stage_px) * mosaic.tile_set.pixel_um, 4),
        "is_firm": own.placement.is_firm.tolist(),
        "residuals_px": listed(own.placement.tile_residuals_px),
        "starts_s": listed(starts_s, 6),
    }


def _remarks(mosaic: Mosaic, found: dict[str, Any], refined: bool) -> Iterator[str]:
    if found["tiles"] == 1:
        yield f"Position {found['tile_positions'][0]} overlaps no other, and stays by itself."
        return
    height, width = mosaic.size
    yield f"Joined {found['tiles']} tiles into {height} x {width} pixels."
    if not refined:
        yield "They lie where the stage says."
    elif found["matched_overlaps"]:
        matched = f"{found['matched_overlaps']} of {found['overlaps']} overlaps matched"
        if any(each.placement.has_loops for each in mosaic.rounds):
            matched += f", and agree to {found['largest_residual_px']:.2f} pixels"
        yield f"{matched}."
        if count := found["placed_from_stage"]:
            tiles = _tiles_text(count, mosaic)
            yield f"{tiles} had nothing to match, and went by the stage and the other tiles."
        if count := found["placed_loosely"]:
            tiles = _tiles_text(count, mosaic)
            yield f"{tiles} could not be placed to {FIRM_PX} pixels, so seams there may be wider."
            yield _advice_on_loose_tiles(mosaic)
        if found["islands"] > 1:
            yield f"The matches form {found['islands']} islands, which only the stage relates."
    if found["stage_axes"] != "normal":
        yield f"The stage's axes run otherwise than the image's: {found['stage_axes']}."
    if ranges := [each for each in found["gain_ranges"] if each]:
        yield f"Evened out illumination of {np.min(ranges):.0%} to {np.max(ranges):.0%}."


def _advice_on_loose_tiles(mosaic: Mosaic) -> str:
    widths_px = [
        (mosaic.fields.size - abs(own.stage_px[second] - own.stage_px[first])).min()
        for own in mosaic.rounds
        for first, second in own.pairs
    ]
    width_px = np.median(widths_px)
    if width_px >= _AMPLE_OVERLAP_PX - 0.5:
        return "Their overlaps have too little detail, or the specimen changed between them."
    return (
        f"The overlaps are only {width_px:.0f} pixels wide: "
        f"record with a `tile_overlap` that gives {_AMPLE_OVERLAP_PX} or more."
    )


def _warnings(
    mosaic: Mosaic, found: dict[str, Any], refined: bool, is_orientation_certain: bool
) -> Iterator[str]:
    if found["tiles"] == 1:
        return
    where = f"In the mosaic that begins at position {found['tile_positions'][0]}"
    if refined and not found["overlaps"]:
        yield f"{where}, the tiles do not overlap, so all lie where the stage says."
    elif refined and not found["matched_overlaps"]:
        yield (
            f"{where}, no overlap matched, so all {found['tiles']} tiles lie where the stage says. "
            "If they have detail, check the pixel size, or give a larger --max-shift-um."
        )
    # Photonloom's own recordings have triggers, and their axes are known.
    if not is_orientation_certain and mosaic.tile_set.example.provenance.triggers is None:
        yield (
            "The overlaps do not settle which way the stage's axes run, so they were taken as "
            f"{found['stage_axes']}. If the tiles are in the wrong order, give --stage-axes."
        )
    if (found["largest_residual_px"] or 0) > _NOTABLE_RESIDUAL_PX:
        yield (
            f"{where}, overlaps disagree by up to {found['largest_residual_px']:.1f} pixels, so "
            "seams may show. The specimen may have moved, or the field be distorted."
        )
    if count := found["contradicted_overlaps"]:
        yield f"{where}, {count} overlap(s) contradicted the others, and may show a seam."
    if mosaic.axes.has_holes():
        yield f"{where}, some tiles lack planes that others have. It is zero there."
    yield mosaic.axes.warning
