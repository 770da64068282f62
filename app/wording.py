"""Sentences that the command line and the window both show."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from acquisition.accounting import Outcome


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
    return f"{path}: {outcome.status}{f' ({outcome.reason})' if outcome.reason else ''}"


def describe_recovery(summary: Mapping[str, Any]) -> str:
    return f"{summary['file']} holds {summary['frames']} whole frames ({summary['status']})."
