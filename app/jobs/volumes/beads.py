"""What beads tell of the instrument: where its planes lie, and how sharp each is."""

import csv
import io
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acquisition.calibrations import Alignment
from acquisition.errors import FileError, SettingsError
from acquisition.files.provenance import Provenance
from acquisition.files.series import Series
from acquisition.validation import validated
from app.jobs.gaps import bridged, fullest_time
from app.jobs.limits import check_fits
from app.jobs.report import Report, json_bytes
from app.jobs.request import STACKS, Request
from app.jobs.volumes.figures import draw_alignment
from app.jobs.volumes.offers import LEAST_BEAD_SLICES
from app.jobs.volumes.options import AlignOptions, BeadOptions
from app.jobs.volumes.planes import piezo_stacks
from app.rigs.editing import check_editable, save_in_rig
from app.rigs.files import load_rig
from reconstruction.errors import ReconstructionError
from reconstruction.progress import Progress
from reconstruction.volumes.alignment import PlaneFit, beads_in_focus, fit_planes, sharpness
from reconstruction.volumes.beads import Beads, bead_widths, without_bead

Floats = NDArray[np.float64]
# Whatever a TIFF calls its two leading axes, they are the scan's slices and then the planes.
_SLICES_AND_PLANES = dict.fromkeys(("??", "Z?", "ZC", "TC", "TZ"), "ZC")
_ANY_STACKS = _SLICES_AND_PLANES | dict.fromkeys("?CT", "Z")
_NO_BEAD = "no bead that stands alone and passes through focus"
_A_BEAD_NEEDS = (
    "A bead must be clear of the noise, of the image's edge and of other beads, "
    "and fade to half its brightness both above and below its focus."
)
_BYTES_PER_VOXEL = 12  # as read, and filtered to find the beads
_BYTES_PER_PX_TO_ALIGN = 100
_MOST_DARK_FRAMES = 100
_LEAST_SIDE_PX = 16
_CLEAR_OF_FOCUS_SLICES = 2  # a gap any nearer to a plane's focus would shift its depth
_CLEAR_OF_BEAD_WIDTHS = 1.5  # further from its centre, a bead has no light left
_COLUMNS = [f"{kind}{axis}_um" for kind in ("", "observed_fwhm_", "fwhm_") for axis in "zyx"]


def align(request: Request[AlignOptions]) -> Report:
    options = request.options
    overview = request.companion("_report.png")
    with request.open(usual=_SLICES_AND_PLANES) as series:
        stacks, step_um = _stacks(series, options)
        if len(stacks) < 2:
            raise FileError(f"{series.path} has one plane, where (z, plane, y, x) is needed")
        _check_rig(options.rig, len(stacks))
        check_fits(series, _BYTES_PER_PX_TO_ALIGN)
        curves = _focus_curves(stacks, request.progress.part(0, 0.5))
        beads, fits = _fit(stacks, curves, request.progress.part(0.5, 0.9))
        darks = _darks(request, stacks, curves)
    # A deeper plane meets the sheet at a nearer focus.
    depth_per_slice_um = -step_um if series.provenance.staggered else step_um
    planes = [
        {
            "z_um": fit.slices * depth_per_slice_um + 0.0,  # and never minus zero
            "matrix": fit.matrix.tolist(),
            "brightness": fit.brightness,
            "beads": len(own.place),
            "matched": len(fit.matched_xy),
            "residual_px": fit.residual_px,
            "dark": dark,
        }
        for fit, own, dark in zip(fits, beads, darks, strict=True)
    ]
    found = {
        "format_version": 1,
        "source": series.path.name,
        "simulated": request.simulated,
        "warnings": request.warnings,
        "plane_shape": series.shape.image,
        "pixel_size_um": stacks[0].pixel_size_um,
        "planes": planes,
    }
    alignment = validated(Alignment, found, str(series.path))
    if crop := series.provenance.crop:  # it is to serve for whole planes
        top, left = crop.origin_px
        whole = alignment.for_field((-top, -left), crop.whole_px)
        found["plane_shape"] = crop.whole_px
        for listed, plane in zip(planes, whole.planes, strict=True):
            listed.update(matrix=plane.matrix, dark=plane.dark)
    depths = ", ".join(f"{plane.z_um:.1f}" for plane in alignment.planes)
    worst_px = max(fit.residual_px for fit in fits)
    remarks = f"Planes at {depths} µm. Beads agree to {worst_px:.2f} pixel."
    title = f"{request.caption(series.path.name)}\n{remarks}"
    picture = draw_alignment(title, curves, step_um, fits)
    request.save(json_bytes(found), {overview: picture})
    if options.rig:
        save_in_rig(options.rig, {"alignment": request.out})
    return Report(found, remarks, overview)


def widths(request: Request[BeadOptions]) -> Report:
    bead_um = request.options.bead_um
    rows = []
    medians = []
    lines = ["Median FWHM in x, y and z:"]
    with request.open(usual=_ANY_STACKS) as series:
        summary_file = request.companion("_report.json")
        measured = _measured(series, request.options, request.progress)
    for plane, (places_um, observed_um) in measured.items():
        table = np.hstack([places_um, observed_um, without_bead(observed_um, bead_um)])
        rows += [[plane, *row] for row in table.round(4).tolist()]
        z, y, x = without_bead(np.median(observed_um, axis=0), bead_um).tolist()
        medians.append({"plane": plane, "beads": len(table), "fwhm_um": [z, y, x]})
        lines.append(f"Plane {plane}, {len(table)} beads: {x:.3g} x {y:.3g} x {z:.3g} µm")
    if not rows:
        if request.number == 0 and not _has_beads_later(request):
            elsewhere = ", and no other position does" if request.positions[1:] else ""
            raise FileError(f"{series.path} shows {_NO_BEAD}{elsewhere}. {_A_BEAD_NEEDS}")
        position = request.positions[request.number]
        request.warn(
            f"{series.path.name}: Position {position} shows {_NO_BEAD}, so its table is empty."
        )
        lines = ["No bead was measured."]
    if series.provenance.inferred_planes:
        request.warn(f"{series.path.name}: The widths in z rest on planes that were inferred.")
    text = io.StringIO()
    csv.writer(text).writerows([["plane", *_COLUMNS], *rows])
    report = Report({"planes": medians}, "\n".join(lines))
    request.save(text.getvalue().encode(), {summary_file: json_bytes(request.answer(report))})
    return report


def _measured(
    series: Series, options: BeadOptions, progress: Progress
) -> dict[int, tuple[Floats, Floats]]:
    """For each plane that has beads, their places and widths (bead, [z, y, x]) in µm."""
    stacks, step_um = _stacks(series, options)
    if stacks[0].pixel_size_um is None:
        raise SettingsError(f"{series.path} does not hold its pixel size: give --pixel-um")
    check_fits(stacks[0], _BYTES_PER_VOXEL * stacks[0].shape.z)
    voxel_um = np.array([step_um, *stacks[0].pixel_size_um])
    measured = {}
    for plane, stack in enumerate(stacks):
        places, widths_px = _lone_beads(stack, progress.nth(plane, len(stacks)))
        if len(places):
            measured[plane] = places * voxel_um, widths_px * voxel_um
    return measured


def _has_beads_later(request: Request[BeadOptions]) -> bool:
    """Whether a position after the first has any. If none has, nothing is to be written."""
    for number in range(1, len(request.positions)):
        with request.open(usual=_ANY_STACKS, number=number) as series:
            if _measured(series, request.options, request.progress.part(1, 1)):
                return True
    return False


def _stacks(series: Series, options: AlignOptions | BeadOptions) -> tuple[list[Series], float]:
    """One z-stack of one time point and channel for each plane, and the step between slices.

    A TIFF's planes are its channels. Gaps are bridged, and stay marked as blank.
    """
    staggered = series.provenance.staggered
    if staggered:
        stacks = [_one_channel(stack, 0) for stack in piezo_stacks(series)]
    else:
        stacks = [_one_channel(series, channel) for channel in range(series.shape.channel)]
    if staggered and len(staggered.focus_um) == 1:  # the piezo was stepped from elsewhere
        stacks = [_frames_as_slices(stack) for stack in stacks]
    stacks = [bridged(stack.choose_times([fullest_time(stack)])) for stack in stacks]
    first = stacks[0]
    if first.shape.z < LEAST_BEAD_SLICES:
        raise FileError(
            f"{series.path} is no z-stack: "
            f"it has {first.shape.z} slices of at least {LEAST_BEAD_SLICES}"
        )
    if min(first.shape.image) < _LEAST_SIDE_PX:
        raise FileError(
            f"{series.path} is too small to show beads: its planes are {first.shape.image}"
        )
    step_um = options.z_step_um or first.provenance.z_step_um
    if not step_um and first.provenance.is_uneven:
        raise FileError(f"{series.path} has unevenly spaced slices, and beads need an even step")
    if not step_um:
        raise SettingsError(f"{series.path} does not hold its z step: give --z-step-um")
    if options.pixel_um:
        pixel_um = (options.pixel_um, options.pixel_um)
        stacks = [replace(stack, pixel_size_um=pixel_um) for stack in stacks]
    return stacks, step_um


def _one_channel(series: Series, channel: int) -> Series:
    def read(time: int, z: int) -> NDArray[Any]:
        return series.read(time, z)[[channel]]

    return series.with_channels([(f"channel {channel}", [channel])], read)


def _frames_as_slices(stack: Series) -> Series:
    """Each trigger is a slice, so a lost frame leaves a gap."""
    triggers, summed = stack.provenance.triggers, stack.provenance.summed_frames
    if triggers is None or stack.provenance.colours[1:] or summed > 1:
        triggers = np.arange(stack.shape.t)
    time_of_slice = {trigger: time for time, trigger in enumerate(triggers.tolist())}
    shape = stack.shape._replace(t=1, z=max(time_of_slice) + 1)
    blank = np.array([z not in time_of_slice for z in range(shape.z)]).reshape(shape.planes)

    facts = Provenance(blank=blank, summed_frames=summed)

    def read(_: int, z: int) -> NDArray[Any]:
        if z not in time_of_slice:
            return np.zeros((shape.channel, *shape.image), stack.dtype)
        return stack.read(time_of_slice[z], 0)

    return replace(stack, shape=shape, read=read, provenance=facts)


def _image(stack: Series, z: int) -> NDArray[Any]:
    return stack.finite(0, z)[0]


def _gaps(stack: Series) -> NDArray[np.intp]:
    return np.flatnonzero(stack.blank)


def _focus_curves(stacks: list[Series], progress: Progress) -> Floats:
    """The sharpness at each (plane, slice)."""
    slices = stacks[0].shape.z
    curves = np.zeros((len(stacks), slices))
    for z in range(slices):
        curves[:, z] = [sharpness(_image(stack, z)) for stack in stacks]
        progress(z / slices)
    return curves


def _fit(
    stacks: list[Series], curves: Floats, progress: Progress
) -> tuple[list[Beads], list[PlaneFit]]:
    path = stacks[0].path
    finding = progress.part(0, 0.8)
    beads = []
    for plane, (stack, curve) in enumerate(zip(stacks, curves, strict=True)):
        if (abs(_gaps(stack) - curve.argmax()) <= _CLEAR_OF_FOCUS_SLICES).any():
            raise FileError(f"{path} lacks a slice at the focus of plane {plane}: record it again")
        try:
            report = finding.nth(plane, len(stacks))
            beads.append(beads_in_focus(partial(_image, stack), curve, report))
        except ReconstructionError as error:
            raise FileError(f"{path}: plane {plane} {error}") from None
    try:
        return beads, fit_planes(beads, stacks[0].shape.image, progress.part(0.8, 1))
    except ReconstructionError as error:
        raise FileError(f"{path}: {error}") from None


def _lone_beads(stack: Series, progress: Progress) -> tuple[Floats, Floats]:
    """The places and widths (bead, [z, y, x]), in voxels, of those that no gap cuts through."""
    places, widths_px = bead_widths(stack.stack(0), progress)
    if not len(places):
        return places, widths_px
    depths, lengths = places[:, :1], widths_px[:, :1]
    is_clear = (abs(depths - _gaps(stack)) > _CLEAR_OF_BEAD_WIDTHS * lengths).all(axis=1)
    return places[is_clear], widths_px[is_clear]


def _darks(
    request: Request[AlignOptions], stacks: list[Series], curves: Floats
) -> list[list[float]]:
    """Of each column; or without dark frames, of the whole plane where it is least sharp."""
    if not request.options.dark:
        levels = []
        for stack, curve in zip(stacks, curves, strict=True):
            blurred = _image(stack, int(curve.argmin()))
            level = np.median(blurred) / stack.provenance.summed_frames
            levels.append([float(level.clip(0, np.iinfo(np.uint16).max))])
        return levels
    with request.open(request.options.dark, usual=STACKS) as whole:
        dark = whole if whole.shape.image == stacks[0].shape.image else request.cropped(whole)
        if dark.shape.z != len(stacks) or dark.shape.image != stacks[0].shape.image:
            raise FileError(f"{dark.path} must hold the same planes and pixels as the beads")
        times = np.flatnonzero(~dark.blank[:, :, 0].any(axis=1))[:_MOST_DARK_FRAMES].tolist()
        if not times:
            raise FileError(f"{dark.path} holds no volume with all its planes")
        by_column = [dark.stack(time).mean(axis=1) for time in times]
        return (np.mean(by_column, axis=0) / dark.provenance.summed_frames).round(1).tolist()


def _check_rig(name: str | None, planes: int) -> None:
    if name:
        check_editable(name)
        if load_rig(name).rig.plane_count != planes:
            raise SettingsError(f"{name} is not a TranSIM rig of {planes} planes")
