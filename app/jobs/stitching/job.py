"""From a file's positions to its mosaics, each of which is a position of the result."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from acquisition.errors import FileError
from acquisition.files.caveats import of_file
from acquisition.files.series import Series
from app.jobs.limits import check_fits
from app.jobs.report import Report
from app.jobs.request import Request
from app.jobs.stitching.axes import Axes
from app.jobs.stitching.fields import Fields
from app.jobs.stitching.mosaic import Mosaic
from app.jobs.stitching.options import StitchOptions
from app.jobs.stitching.registering import orientation_of, registered_rounds, shadings_of
from app.jobs.stitching.report import report_on
from app.jobs.stitching.sources import open_sources
from app.jobs.stitching.tiles import TileSet, tile_sets
from app.jobs.volumes.planes import aligned
from app.viewing.aligned import is_padded
from reconstruction.progress import Progress
from reconstruction.stitching.blending import Blender, Interpolation, rings_below_zero
from reconstruction.stitching.layout import Floats, touching_groups
from reconstruction.stitching.orientation import Verdict
from reconstruction.stitching.shading import Shading
from reconstruction.threads import on_one_thread

_BYTES_PER_PX = 40  # of each channel of a tile
_ORIENTING_SHARE = 0.1
_PLACING_SHARE = 0.5


class _Group(NamedTuple):
    """The tiles of one mosaic, before they are placed."""

    tile_set: TileSet
    fields: Fields
    verdict: Verdict
    stage_px: Floats


def stitch(request: Request[StitchOptions]) -> Report:
    with open_sources(request) as sources, on_one_thread():
        stored_at = sources.series_at
        started = sources.opened[0](0).provenance.started  # from which the times count
        sets = tile_sets(request, sources)
        groups: list[_Group] = []
        for number, tile_set in enumerate(sets):
            check_fits(tile_set.example, _BYTES_PER_PX * tile_set.example.shape.channel)
            stored = stored_at(tile_set.tiles[0].number)
            progress = request.progress.part(0, _ORIENTING_SHARE).nth(number, len(sets))
            groups += _groups(tile_set, stored, request.options, progress)
        _check_joined(sources.name, groups)
        groups.sort(key=lambda group: group.tile_set.tiles[0].number)

        placing = request.progress.part(_ORIENTING_SHARE, _ORIENTING_SHARE + _PLACING_SHARE)
        results = []
        for number, group in enumerate(groups):
            mosaic = _mosaic(group, request.options, placing.nth(number, len(groups)))
            report = report_on(
                mosaic,
                refined=request.options.refine,
                is_orientation_certain=group.verdict.is_certain,
            )
            report = _with_source_notes(request, report, stored_at(group.tile_set.tiles[0].number))
            series = mosaic.series().with_facts(position=number)
            if len(sources.files) > 1:
                series = series.with_facts(started=started)
                files = [sources.files[tile.file].name for tile in group.tile_set.tiles]
                report = replace(report, found={**report.found, "tile_files": files})
            results.append((series, report))
        request.write_positions(results)
    return _joined([report for _, report in results])


def _groups(
    tile_set: TileSet, stored: Series, options: StitchOptions, progress: Progress
) -> Iterator[_Group]:
    fields = Fields(tile_set, is_padded=bool(stored.provenance.staggered) or is_padded(stored))
    verdict = orientation_of(tile_set, fields, options, progress)
    stage_px = tile_set.stage_px(verdict.orientation)
    for numbers in touching_groups(stage_px, tile_set.example.shape.image):
        yield _Group(tile_set.only(numbers), fields, verdict, stage_px[numbers])


def _check_joined(name: str, groups: list[_Group]) -> None:
    joined = [group for group in groups if len(group.stage_px) > 1]
    if not joined:
        height, width = np.multiply(groups[0].fields.size, groups[0].tile_set.pixel_um)
        raise FileError(
            f"no two positions of {name} overlap, so there is nothing to stitch: "
            f"its fields are {height:.4g} x {width:.4g} µm"
        )
    if all(np.ptp(group.stage_px, axis=0).max() < 1 for group in joined):
        raise FileError(
            f"the positions of {name} that overlap all have the same place on the stage, "
            "so there is nothing to stitch"
        )


def _mosaic(group: _Group, options: StitchOptions, progress: Progress) -> Mosaic:
    tile_set, fields, verdict, _ = group
    axes = Axes.of(tile_set.tiles)
    rounds = registered_rounds(
        tile_set, fields, axes, verdict.orientation, options, progress.part(0, 0.9)
    )
    blender = _blender(tile_set, fields, options)
    if options.flatten and blender.interpolation != "none":
        shadings = shadings_of(tile_set, fields, axes, rounds, progress.part(0.9, 1))
        blender = replace(blender, shadings=shadings)
    return Mosaic(
        tile_set=tile_set,
        fields=fields,
        axes=axes,
        orientation=verdict.orientation,
        rounds=rounds,
        blender=blender,
    )


def _blender(tile_set: TileSet, fields: Fields, options: StitchOptions) -> Blender:
    """One that neither adds light nor loses any."""
    dtype, channels = tile_set.example.dtype, tile_set.example.shape.channel
    interpolation: Interpolation = "none"
    is_signed = dtype.kind == "i"
    is_light = len(tile_set.intensities) == channels  # a mean of lifetimes would need weights
    if is_light and len(tile_set.tiles) > 1 and not options.keep_counts:
        interpolation = "lanczos"
        for images in fields.samples(tile_set.tiles):
            is_signed |= bool(images.min() < 0)
            if any(map(rings_below_zero, images)):
                interpolation = "roots"
        # Fractions of a photon would be rounded away.
        if interpolation == "roots" or dtype.itemsize > 2:
            dtype = np.dtype(np.float32)
    flat: list[Shading | None] = [None] * channels
    return Blender(
        size=fields.size,
        dtype=dtype,
        shadings=flat,
        interpolation=interpolation,
        is_signed=is_signed,
    )


def _with_source_notes(request: Request[StitchOptions], report: Report, stored: Series) -> Report:
    """With what was done to the tiles first, and what they have that a mosaic lacks."""
    found: dict[str, Any] = dict(report.found)
    remarks = report.remarks or ""
    if stored.provenance.staggered:
        found |= aligned(request, stored, None)[1]
    if stored.provenance.detector and not request.options.keep_counts:
        remarks += (
            " The detector's elements were added up. For a sharper mosaic, "
            "`reconstruct` first and stitch the result."
        )
    left_out = []
    if stored.decays:
        left_out.append("A mosaic has no decays: for lifetimes, stitch the result of `lifetime`.")
    if stored.read_datasets and (names := stored.read_datasets().names):
        left_out.append(f"Its datasets {', '.join(names)} were left out of the mosaic.")
    warnings = (*report.warnings, *of_file(stored.path.name, left_out))
    return Report(found, remarks, warnings=warnings)


def _joined(reports: list[Report]) -> Report:
    """As for a job that is run on each position: the first one's, with those of all beside it."""
    if len(reports) == 1:
        return reports[0]
    by_position = {
        number: {**report.found, "remarks": report.remarks} for number, report in enumerate(reports)
    }
    return replace(reports[0], found={**reports[0].found, "by_position": by_position})
