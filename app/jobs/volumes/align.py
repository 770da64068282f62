"""Where the planes lie, from a scan through a sheet of beads."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acquisition.calibrations import Alignment
from acquisition.errors import FileError, SettingsError
from acquisition.files.series import Series
from acquisition.validation import validated
from app.jobs.limits import check_fits
from app.jobs.report import Report, json_bytes
from app.jobs.request import STACKS, Request
from app.jobs.volumes.bead_stacks import SLICES_AND_PLANES, bead_stacks, gaps_of
from app.jobs.volumes.figures import draw_alignment
from app.jobs.volumes.options import AlignOptions
from app.rigs.editing import check_editable, save_in_rig
from app.rigs.files import load_rig
from reconstruction.errors import ReconstructionError
from reconstruction.progress import Progress
from reconstruction.volumes.alignment import PlaneFit, beads_in_focus, fit_planes, sharpness
from reconstruction.volumes.beads import Beads

Floats = NDArray[np.float64]
_BYTES_PER_PX_TO_ALIGN = 100
_MOST_DARK_FRAMES = 100
_CLEAR_OF_FOCUS_SLICES = 2  # a gap any nearer to a plane's focus would shift its depth


def align(request: Request[AlignOptions]) -> Report:
    options = request.options
    overview = request.companion("_report.png")
    with request.open(usual=SLICES_AND_PLANES) as series:
        stacks, step_um = bead_stacks(series, options)
        if len(stacks) < 2:
            raise FileError(f"{series.path} has one plane, where (z, plane, y, x) is needed")
        _check_rig(options.rig, len(stacks))
        check_fits(series, _BYTES_PER_PX_TO_ALIGN)
        curves = _focus_curves(stacks, request.progress.part(0, 0.5))
        beads, fits = _fit(stacks, curves, request.progress.part(0.5, 0.9))
        darks = _darks(request, stacks, curves)
    if any(fit.is_clipped for fit in fits):
        request.warn(
            f"{series.path.name}: Nearly all beads are clipped, so the planes' places hold but "
            "their brightness does not. Record with less light or a shorter exposure."
        )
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


def _image(stack: Series, z: int) -> NDArray[Any]:
    return stack.finite(0, z)[0]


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
        if (abs(gaps_of(stack) - curve.argmax()) <= _CLEAR_OF_FOCUS_SLICES).any():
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
