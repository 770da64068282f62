"""The shifts, calibration and PSFs that a method is set up with, from an example scan."""

import math
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from reconstruction.errors import ReconstructionError
from reconstruction.ism.calibration import Calibration, calibrate, shared_detail
from reconstruction.ism.detectors import DetectorPose
from reconstruction.ism.findings import CalibrationSource, Findings
from reconstruction.ism.lattice import reliable_shifts
from reconstruction.ism.optics import Optics
from reconstruction.ism.psf import background_defocus_nm, element_psfs
from reconstruction.ism.recipe import Recipe
from reconstruction.ism.wavefront import Wavefront
from reconstruction.progress import Progress

if TYPE_CHECKING:
    from reconstruction.ism.methods import Counts, Instrument

_COARSEST_UPSAMPLED_PITCHES = 1.25
# The depths of the background planes, in multiples of the first one's. Without aberrations the
# two sides of the focus look alike, so one of them is enough.
_ONE_SIDED_DEPTHS: tuple[float, ...] = (1, 1.5, 2, 2.5)
_TWO_SIDED_DEPTHS: tuple[float, ...] = (1, -1, 2, -2)
_ALL_DEPTHS = (0.7, 0.9, 1.3, 2)


class TooCoarseError(ReconstructionError):
    """The pixels of a scan are too large for what was asked."""


def shifts_for(
    instrument: "Instrument", example: "Counts", progress: Progress
) -> tuple[NDArray[np.float64], Findings]:
    """The shifts (channel, 2) in pixels: from the scan, else from a known pose, else zero."""
    detector = instrument.detector
    assert detector
    shifts_px, fit = reliable_shifts(example, detector, progress, instrument.pixel_nm)
    known = instrument.lender.pose if instrument.lender else instrument.saved_pose
    source: CalibrationSource = "none"
    if fit.trusted:
        source = "data"
    elif known and instrument.pixel_nm:
        source = "borrowed" if instrument.lender else "saved"
        centres_nm = known.to_sample_nm(np.array(detector.centres))
        # An element's image lies about halfway to the element.
        shifts_px = centres_nm / 2 / instrument.pixel_nm
    return shifts_px, Findings(
        shifts_px=shifts_px.round(3).tolist(),
        calibration=source,
        channels_out_of_order=fit.is_out_of_order,
    )


def _is_stack(counts: "Counts") -> bool:
    return counts.ndim == 4


def calibration_for(instrument: "Instrument", example: "Counts", progress: Progress) -> Calibration:
    if instrument.calibration:
        return instrument.calibration
    detector = instrument.detector
    assert detector and instrument.optics and instrument.pixel_nm
    if _is_stack(example):
        example = max(example, key=shared_detail)
    lender = instrument.lender
    known = lender.pose if lender else instrument.saved_pose
    expected = lender.wavefront if lender else None
    optics, pixel_nm = instrument.optics, instrument.pixel_nm
    found = calibrate(example, optics, detector, pixel_nm, known, progress, expected)
    if lender and not found.trusted:
        return replace(found, source="borrowed", wavefront=lender.wavefront)
    return found


def modelled_psfs(
    recipe: Recipe,
    instrument: "Instrument",
    calibration: Calibration,
    example: "Counts",
    progress: Progress,
    *,
    all_depths: bool = False,
) -> tuple[NDArray[np.float32], Findings]:
    """PSFs (plane, y, x, channel) on the result's grid. A stack has one plane, with z before y.

    With `all_depths`, a background has enough planes to stand for light from any depth.
    """
    detector = instrument.detector
    optics = instrument.optics
    pixel_nm = instrument.pixel_nm
    assert detector and optics and pixel_nm
    pose = calibration.pose
    if recipe.upsample:
        _check_upsampling(pixel_nm, pose)
        pixel_nm = (pixel_nm[0] / recipe.upsampling, pixel_nm[1] / recipe.upsampling)
    findings = calibration.parameters(detector)
    wavefront = Wavefront() if optics.aberrations_rad else calibration.wavefront
    if _is_stack(example):
        wavefront = wavefront.odd()  # one slice cannot tell which way is up
    findings["aberrations_rad"] = wavefront.modes_rad(optics)
    optics = wavefront.added_to(optics)
    psfs_at = partial(
        element_psfs,
        optics,
        detector,
        pose,
        pixel_nm=pixel_nm,
        on_progress=progress,
        any_rotation=not calibration.knows_rotation,
    )

    if _is_stack(example):
        assert instrument.z_step_nm
        depths_nm = _kernel_depths_nm(optics, instrument.z_step_nm, slices=len(example))
        return psfs_at(depths_nm)[None], findings

    depths_nm = [0.0]
    background_planes = recipe.object_planes - 1
    if background_planes > 0:
        defocus_nm = background_defocus_nm(optics, detector, pose)
        findings["background_defocus_nm"] = defocus_nm
        multiples = _TWO_SIDED_DEPTHS if optics.aberrations_rad else _ONE_SIDED_DEPTHS
        defocus_nm *= wavefront.background_side
        chosen = multiples[:background_planes]
        if all_depths:
            sides = (1, -1) if optics.aberrations_rad else (1,)
            chosen = tuple(side * multiple for side in sides for multiple in _ALL_DEPTHS)
        depths_nm += [defocus_nm * multiple for multiple in chosen]
    findings["planes_nm"] = depths_nm
    return psfs_at(depths_nm), findings


def _check_upsampling(pixel_nm: tuple[float, float], pose: DetectorPose) -> None:
    if max(pixel_nm) > _COARSEST_UPSAMPLED_PITCHES * pose.pitch_nm:
        raise TooCoarseError(
            f"upsampling needs pixels no larger than the detector's pitch in the sample, "
            f"{pose.pitch_nm:.0f} nm, and these are {max(pixel_nm):.0f} nm"
        )


def _kernel_depths_nm(optics: Optics, z_step_nm: float, slices: int) -> list[float]:
    """The depths of a 3D PSF's slices, out to the depth of field on each side."""
    reach = math.ceil(optics.depth_of_field_nm / z_step_nm)
    reach = min(reach, slices - 1)
    # A convolution's kernel is indexed by the focus minus the emitter's depth.
    return [-z_step_nm * offset for offset in range(-reach, reach + 1)]
