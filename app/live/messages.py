"""What the window and the process that hosts the microscope say to each other."""

import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from acquisition.accessories import Positions
from acquisition.accounting import Outcome
from acquisition.continuing import Continuation
from acquisition.plan import Plan
from acquisition.progress import Light, Progress
from app.focusing import FoundFocus
from app.instrument.check import Finding
from app.live.neurons.news import News, news_supersedes
from app.processes.link import same_kind
from app.rigs.files import RigFile
from app.tuning import GalvoTuning


@dataclass(frozen=True)
class OpenRig:
    """Close the rig that is open, and connect to this one in the dark."""

    rig: str
    faults: dict[str, int]
    as_loaded: RigFile | None = None  # after a crash, when the file may be half edited


@dataclass(frozen=True)
class Darken:
    """Turn off the light of a rig that a dead process had open."""

    file: RigFile


@dataclass(frozen=True)
class Check:
    """Close the rig and try its devices one by one."""

    rig: str
    folder: Path
    exercise: bool = False


@dataclass(frozen=True)
class Start:
    """Start a run. With no path it is live, or a snap if it has frames, and others replace it."""

    settings: dict[str, Any]
    path: Path | None = None
    frames: int | None = None
    keep_in: Path | None = None  # a folder for its live pictures, if a result is to be saved
    title: str = ""  # of a run that is part of a tuning or an autofocus
    keep_cells_as: Path | None = None  # a file for its live cells, if it finds them
    is_steerable: bool = False  # a recording is, unless it is a calibration's
    continuation: Continuation | None = None


@dataclass(frozen=True)
class Tune:
    """Sweep the galvos with these settings, in several runs. The rig itself is not changed."""

    settings: dict[str, Any]


@dataclass(frozen=True)
class Autofocus:
    """Find the focus with these settings, in several runs. A live view goes on afterwards."""

    settings: dict[str, Any]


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
    """Save an event in the recording."""

    text: str


@dataclass(frozen=True)
class SetOutput:
    """Set an output until the point ends. It never reaches a later run than the one it names."""

    run: int
    name: str
    level: float


@dataclass(frozen=True)
class Pause:
    """Pause the recording, or let it go on."""

    is_paused: bool


@dataclass(frozen=True)
class Steer:
    """Change the recording's focus, stage or power, at one position or at all."""

    changes: dict[str, Any]
    position: int | None = None

    def replaces(self, earlier: object) -> bool:
        if not isinstance(earlier, Steer):
            return False
        return earlier.position == self.position and earlier.changes.keys() == self.changes.keys()


@dataclass(frozen=True)
class Aim:
    """Report this position's place from now on, or with None that of the settings themselves."""

    position: int | None


@dataclass(frozen=True)
class Stop:
    """End the run, at once. With none under way, it still tells every laser to go dark."""


SteeringCommand = Pause | Steer | Aim
RigCommand = OpenRig | Darken | Check | Calibrate
Command = RigCommand | Try | Start | Tune | Autofocus | Mark | SetOutput | SteeringCommand | Stop


@dataclass(frozen=True)
class Numbered:
    """A command and its place among all that the window has sent, so answers can refer to it."""

    number: int
    command: Command


def command_supersedes(new: Numbered, old: Numbered) -> bool:
    """Of many quick changes only the newest waits, and nothing asked before Stop starts."""
    waiting = old.command
    is_passing = isinstance(waiting, Try) or (isinstance(waiting, Start) and not waiting.path)
    match new.command:
        case Stop():
            return isinstance(waiting, Start | Tune | Autofocus | Stop)
        case Start() | Tune():
            return is_passing
        case Steer():
            return new.command.replaces(waiting)
        case Try():
            return isinstance(waiting, Try)
        case OpenRig():
            return is_passing or isinstance(waiting, OpenRig | Calibrate)
        case Check():
            return isinstance(waiting, Check)
        case Darken():
            return new.command == waiting
    return False


@dataclass(frozen=True)
class StopHeard:
    """The proof that the process has not frozen."""

    number: int


@dataclass(frozen=True)
class RigOpened:
    """A rig is open and dark, in answer to the command of that number."""

    number: int
    file: RigFile
    positions: Positions
    has_focus: bool  # its position may be unknown all the same


@dataclass(frozen=True)
class RigClosed:
    """A rig was closed or darkened. With a problem, its light may still be on."""

    file: RigFile
    problem: str = ""


@dataclass(frozen=True)
class Planned:
    """The settings of a Try or a Start were accepted, as these values."""

    plan: Plan
    chart: object  # for the kind's panel


@dataclass(frozen=True)
class Started:
    """A run has begun, for this command."""

    number: int  # of the run, which tags its frames
    plan: Plan
    command: Start
    position_names: tuple[str, ...] = ()


@dataclass(frozen=True)
class InForce:
    """How a recording is steered, once the steering command of that number was passed on."""

    number: int
    is_paused: bool
    is_changing: bool  # while a change waits for its turn
    may_break: bool  # otherwise that is the end of a point
    place: Positions
    laser_mw: float
    colour_mw: tuple[float, ...]


@dataclass(frozen=True)
class OutputLevels:
    """The outputs that are set on demand, after the command of that number. The rest are safe."""

    number: int
    levels: dict[str, float]


@dataclass(frozen=True)
class Ended:
    """A run is over, and its file is closed."""

    outcome: Outcome
    progress: Progress
    path: Path | None


@dataclass(frozen=True)
class Tuned:
    """A tuning has ended by itself, with its values or with a problem."""

    tuning: GalvoTuning


@dataclass(frozen=True)
class Refused:
    """A command could not be carried out."""

    command: Command
    message: str


@dataclass(frozen=True)
class HostState:
    """Where things stand once every command up to that number has been dealt with."""

    number: int
    rig_open: bool
    running: Start | None
    light: Light
    positions: Positions | None  # None while a run may be moving them
    read_s: float = field(default_factory=time.time)  # on a clock that processes share


Event = (
    StopHeard
    | RigOpened
    | RigClosed
    | Planned
    | Started
    | Progress
    | OutputLevels
    | Ended
    | Tuned
    | FoundFocus
    | InForce
    | Refused
    | HostState
    | Finding
    | News
)
_is_newer_report = same_kind(Progress, InForce, OutputLevels, HostState, Planned, StopHeard)


def event_supersedes(new: Event, old: Event) -> bool:
    return _is_newer_report(new, old) or news_supersedes(new, old)
