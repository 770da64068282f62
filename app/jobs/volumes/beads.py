"""How sharp each plane is, from the widths of beads."""

import csv
import io

import numpy as np

from acquisition.errors import FileError, SettingsError
from acquisition.files.series import Series
from app.jobs.limits import check_fits
from app.jobs.report import Report, json_bytes
from app.jobs.request import Request
from app.jobs.volumes.bead_stacks import SLICES_AND_PLANES, bead_stacks, gaps_of
from app.jobs.volumes.options import BeadOptions
from reconstruction.progress import Progress
from reconstruction.volumes.beads import BeadWidths, bead_widths, without_bead

_ANY_STACKS = SLICES_AND_PLANES | dict.fromkeys("?CT", "Z")
_NO_BEAD = "no bead that stands alone and passes through focus"
_A_BEAD_NEEDS = (
    "A bead must be clear of the noise, of the image's edge and of other beads, "
    "and fade to half its brightness both above and below its focus."
)
_LESS_LIGHT = "Record with less light or a shorter exposure."
_BYTES_PER_VOXEL = 12  # as read, and filtered to find the beads
_CLEAR_OF_BEAD_WIDTHS = 1.5  # further from its centre, a bead has no light left
_COLUMNS = [f"{kind}{axis}_um" for kind in ("", "observed_fwhm_", "fwhm_") for axis in "zyx"]


def widths(request: Request[BeadOptions]) -> Report:
    bead_um = request.options.bead_um
    rows = []
    medians = []
    lines = ["Median FWHM in x, y and z:"]
    with request.open(usual=_ANY_STACKS) as series:
        summary_file = request.companion("_report.json")
        measured = _measured(series, request.options, request.progress)
    for plane, (places_um, observed_um, _) in enumerate(measured):
        if not len(places_um):
            continue
        table = np.hstack([places_um, observed_um, without_bead(observed_um, bead_um)])
        rows += [[plane, *row] for row in table.round(4).tolist()]
        z, y, x = without_bead(np.median(observed_um, axis=0), bead_um).tolist()
        medians.append({"plane": plane, "beads": len(table), "fwhm_um": [z, y, x]})
        lines.append(f"Plane {plane}, {len(table)} beads: {x:.3g} x {y:.3g} x {z:.3g} µm")
    clipped = sum(each.clipped for each in measured)
    if not rows:
        if request.number == 0 and not _has_beads_later(request):
            if clipped:
                raise FileError(
                    f"{series.path} shows no bead to measure, since {_clipped_beads(clipped)} "
                    f"clipped and would read too wide. {_LESS_LIGHT}"
                )
            elsewhere = ", and no other position does" if request.positions[1:] else ""
            raise FileError(f"{series.path} shows {_NO_BEAD}{elsewhere}. {_A_BEAD_NEEDS}")
        position = request.positions[request.number]
        request.warn(
            f"{series.path.name}: Position {position} shows {_NO_BEAD}, so its table is empty."
        )
        lines = ["No bead was measured."]
    if clipped:
        place = ""
        if request.positions[1:]:
            place = f" at position {request.positions[request.number]}"
        request.warn(
            f"{series.path.name}: {_clipped_beads(clipped)} clipped{place} and left out. "
            f"{_LESS_LIGHT}"
        )
    if series.provenance.inferred_planes:
        request.warn(f"{series.path.name}: The widths in z rest on planes that were inferred.")
    text = io.StringIO()
    csv.writer(text).writerows([["plane", *_COLUMNS], *rows])
    report = Report({"planes": medians, "clipped_beads": clipped}, "\n".join(lines))
    request.save(text.getvalue().encode(), {summary_file: json_bytes(request.answer(report))})
    return report


def _clipped_beads(count: int) -> str:
    return "1 bead is" if count == 1 else f"{count} beads are"


def _measured(series: Series, options: BeadOptions, progress: Progress) -> list[BeadWidths]:
    """The beads of each plane, with their places and widths in µm."""
    stacks, step_um = bead_stacks(series, options)
    if stacks[0].pixel_size_um is None:
        raise SettingsError(f"{series.path} does not hold its pixel size: give --pixel-um")
    check_fits(stacks[0], _BYTES_PER_VOXEL * stacks[0].shape.z)
    voxel_um = np.array([step_um, *stacks[0].pixel_size_um])
    measured = []
    for plane, stack in enumerate(stacks):
        places, widths_px, clipped = _lone_beads(stack, progress.nth(plane, len(stacks)))
        measured.append(BeadWidths(places * voxel_um, widths_px * voxel_um, clipped))
    return measured


def _has_beads_later(request: Request[BeadOptions]) -> bool:
    """Whether a position after the first has any. If none has, nothing is to be written."""
    for number in range(1, len(request.positions)):
        with request.open(usual=_ANY_STACKS, number=number) as series:
            measured = _measured(series, request.options, request.progress.part(1, 1))
            if any(len(plane.places) for plane in measured):
                return True
    return False


def _lone_beads(stack: Series, progress: Progress) -> BeadWidths:
    """Those that no gap cuts through."""
    places, widths_px, clipped = bead_widths(stack.stack(0), progress)
    depths, lengths = places[:, :1], widths_px[:, :1]
    is_clear = (abs(depths - gaps_of(stack)) > _CLEAR_OF_BEAD_WIDTHS * lengths).all(axis=1)
    return BeadWidths(places[is_clear], widths_px[is_clear], clipped)
