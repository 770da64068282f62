"""What the window and the process that hosts the microscope say to each other."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from acquisition.accounting import Outcome
from acquisition.ism.rig import IsmRig
from acquisition.plan import Plan
from acquisition.progress import Progress
from acquisition.transim.chart import WaveformChart
from acquisition.transim.rig import TransimRig
from app.jobs.check import Finding


@dataclass(frozen=True)
class OpenRig:
    rig: str
    faults: dict[str, int]


@dataclass(frozen=True)
class Check:
    """Close the rig and try its devices one by one."""

    rig: str
    folder: Path


@dataclass(frozen=True)
class Start:
    """Live if it has no path. A live run that is under way gives way to it."""

    settings: dict[str, Any]
    path: Path | None = None
    frames: int | None = None


@dataclass(frozen=True)
class Try:
    """Check the settings on the idle devices. Nothing moves or lights."""

    settings: dict[str, Any]


@dataclass(frozen=True)
class Calibrate:
    """Use these in place of the rig's own, until it is next opened."""

    values: dict[str, Any]


@dataclass(frozen=True)
class Mark:
    text: str


@dataclass(frozen=True)
class Stop:
    """With no run under way, it still tells every laser to go dark."""


@dataclass(frozen=True)
class RigOpened:
    rig: IsmRig | TransimRig
    positions: dict[str, Any]  # of its stage and filter wheel, as settings


@dataclass(frozen=True)
class Planned:
    plan: Plan
    chart: WaveformChart | None


@dataclass(frozen=True)
class Started:
    plan: Plan
    path: Path | None


@dataclass(frozen=True)
class Ended:
    outcome: Outcome
    progress: Progress
    path: Path | None


@dataclass(frozen=True)
class Refused:
    message: str


@dataclass(frozen=True)
class Standing:
    """Where things stand once that many commands have been dealt with."""

    commands: int
    rig_open: bool
    running: Start | None


Command = OpenRig | Check | Try | Start | Calibrate | Mark | Stop
Event = RigOpened | Planned | Started | Progress | Ended | Refused | Standing | Finding
