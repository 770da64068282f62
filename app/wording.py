"""Sentences that the command line and the window both show."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from acquisition.accounting import Outcome
from acquisition.plan import Plan, ScanGeometry


def describe_calibration(parameters: Mapping[str, Any]) -> str:
    """What a method found in the data, or nothing if it looks for nothing."""
    said = []
    source = parameters.get("calibration", "data")
    if source != "data":
        instead = {"saved": "the saved calibration", "guess": "a best guess", "none": "no shifts"}[
            source
        ]
        said.append(f"Too dim, featureless or coarse to calibrate the detector: using {instead}.")
    if "rotation_rad" in parameters:
        magnification, misfit = parameters["magnification"], parameters["shift_misfit"]
        size = (
            f"magnification {magnification:.0f}"
            if magnification
            else f"pitch {parameters['pitch_nm']:.0f} nm"
        )
        fit = f" (misfit {misfit:.0%})" if source == "data" else ""
        turn = (
            f"{math.degrees(parameters['rotation_rad']):.1f}°"
            + ", mirrored" * parameters["mirrored"]
        )
        said.append(f"Detector turned {turn}, {size}{fit}.")
    if "background_defocus_nm" in parameters:
        said.append(f"Background plane at {parameters['background_defocus_nm']:.0f} nm.")
    if "stopping_rule" in parameters:
        said.append(f"Chose {parameters['iterations']} iterations.")
    return " ".join(said)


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
