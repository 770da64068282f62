"""How a run stands, for whoever watches it."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from acquisition.accessories import Positions
from acquisition.points import Index


class State(StrEnum):
    """The stages of a run, in order."""

    READY = "ready"
    STARTING = "starting"
    WAITING = "waiting"  # with no light on the sample, for a trigger or the next time point
    RUNNING = "running"
    PAUSED = "paused"  # by the user, with no light on the sample
    ENDING = "ending"
    ENDED = "ended"


class Light(StrEnum):
    """Whether light can reach the sample."""

    OFF = "off"
    STARTING = "starting"  # told to emit, which takes some lasers seconds
    BLANKED = "blanked"  # emitting into a closed gate, AOM or shutter
    ON = "on"
    UNKNOWN = "unknown"


class Timeline(NamedTuple):
    """How far a run has come through its points."""

    done: int = 0
    points: int = 1
    at: Index = Index()  # the point that is being taken, or is next
    next_s: float | None = None  # until the next time point, while it is awaited
    left_s: float | None = None  # until the end, unless that depends on Stop or on triggers
    shape: Index = Index(1, 1, 1, 1)  # how many there are along each axis
    position_name: str = ""
    colour_name: str = ""  # if each colour is a point of its own


@dataclass(frozen=True)
class Progress:
    """A run at one moment."""

    state: State
    light: Light
    frames: int
    planned_frames: int | None
    lost: int
    saturated_bins: int
    ring_fill: float
    laser_mw: float
    written_bytes: int
    free_bytes: int | None  # on the recording's disk
    timeline: Timeline = field(default_factory=Timeline)
    is_pausing: bool = False  # from the request for a pause until its end
    place: Positions | None = None  # the focus and stage that steering without a position changes
    holding_warnings: tuple[str, ...] = ()  # sentences, with the newest last

    @property
    def falling_behind(self) -> bool:
        return self.ring_fill > 0.5

    @property
    def warning(self) -> str:
        if self.falling_behind:
            return f"the disk is falling behind: the buffer is {self.ring_fill:.0%} full"
        if self.saturated_bins:
            return f"{self.saturated_bins} time bins saturated: lower laser_mw or raise time_bins"
        return f"{self.lost} frames lost" if self.lost else ""
