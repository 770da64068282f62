"""The calibrations that a panel may ask the window to make."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class GuidedCalibration:
    """Record one frame at each point, run a job on that, and give its result to the rig."""

    name: str  # the key of the rig file that then names the result
    job: str
    settings: Mapping[str, object]  # where they differ from those of the live view


@dataclass(frozen=True)
class GuidedTuning:
    """Run the kind's tuning of its galvos, and give what it finds to the rig."""
