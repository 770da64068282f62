"""Sentences that the command line and the window both show."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from acquisition.accounting import Outcome
from acquisition.plan import Plan, ScanGeometry


def describe_calibration(parameters: Mapping[str, Any]) -> str:
    """What a method found in the data, or nothing if it looks for nothing."""
    if parameters.get("calibration_trusted") is False:
        instead = "no shifts" if "shifts_px" in parameters else "its usual size and a best guess"
        return f"Too dim, featureless or coarse to calibrate the detector: using {instead}."
    if "rotation_rad" not in parameters:
        return ""
    magnification = parameters["magnification"]
    size = f"pitch {parameters['projected_pitch_nm']:.0f} nm"
    return (
        f"Detector turned {math.degrees(parameters['rotation_rad']):.1f}°"
        f"{', mirrored' * parameters['mirrored']}, "
        f"{f'magnification {magnification:.0f}' if magnification else size}; "
        f"background plane at {parameters['background_defocus_nm']:.0f} nm."
    )


def describe_recording(path: Path, outcome: Outcome) -> str:
    saturated = outcome.account.saturated_bins
    remarks = "; ".join(
        filter(None, [outcome.reason, f"{saturated} time bins saturated" * bool(saturated)])
    )
    return f"{path}: {outcome.status}{f' ({remarks})' if remarks else ''}"


def describe_plan(plan: Plan) -> str:
    """The values that the devices accepted, where they can differ from the settings."""
    geometry = plan.geometry
    if isinstance(geometry, ScanGeometry):
        taken = (
            f"pixels of {geometry.pixel_size_um[1] * 1e3:.4g} nm, "
            f"{geometry.time_bins} bins of {geometry.bin_us:.4g} µs"
        )
    else:
        camera = geometry.cameras[0]
        taken = (
            f"{geometry.frame_shape[0] * geometry.binning} rows, "
            f"exposure {camera.exposure_ms:.4g} ms, "
            f"line interval {camera.line_interval_us:.4g} µs"
        )
    return f"Accepted: {taken}, {1 / plan.frame_period_s:.4g} frames a second."


def describe_recovery(summary: Mapping[str, Any]) -> str:
    return f"{summary['file']} holds {summary['frames']} whole frames ({summary['status']})."
