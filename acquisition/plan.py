"""What a run will do, in the values the devices accepted. Recordings store it as JSON."""

import math
from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, JsonValue, SerializeAsAny

from acquisition.calibrations import DetectorCalibration
from acquisition.geometry import Geometry
from acquisition.optics import KnownOptics
from acquisition.points import Index
from acquisition.validation import Stored

ALTERNATING_COLOURS = 2


class Segment(Stored):
    """The consecutive frames of one point, as a recording lists them."""

    frames: int | None  # None lasts until Stop
    time_point: int = 0
    position: int = 0
    z_slice: int = 0
    colour: int = 0
    z_um: float
    stage_um: tuple[float, float] | None = None  # (y, x), if the rig has a stage
    light: bool
    due_s: float = 0.0  # it starts no sooner after the first segment than this

    @property
    def index(self) -> Index:
        return Index(self.time_point, self.position, self.z_slice, self.colour)


class Extent(Stored):
    """How much a run is to take."""

    points: int = 1
    shape: Index = Index(1, 1, 1, 1)  # how many there are along each axis
    interval_s: float = 0.0
    is_scripted: bool = False  # then a script added further points, of which this knows nothing

    @property
    def all_points(self) -> int:
        """Of the whole experiment, also those that an earlier recording took."""
        return math.prod(self.shape)


class Earlier(Stored):
    """A recording that ended early, and that another goes on from."""

    file: str  # its name
    started: str  # in ISO 8601


class Illumination(Stored):
    """One of the rig's colours, as a run used it."""

    name: str
    optics: KnownOptics
    laser_mw: float
    filter_slot: int | None = None  # if the rig has a wheel


class PlannedOutput(Stored):
    """One of the rig's outputs, as a run used it."""

    is_analog: bool  # then its levels are volts, and otherwise 0 or 1
    safe_level: float
    is_timed: bool


class SignalPlan(Stored):
    """The outputs and inputs of a run."""

    outputs: Mapping[str, PlannedOutput] = {}
    inputs: tuple[str, ...] = ()
    input_rate_hz: float = 0.0
    warnings: tuple[str, ...] = ()


class Plan(Stored):
    """Everything about a run that is known before its first frame."""

    rig_name: str
    simulated: bool
    geometry: SerializeAsAny[Geometry]
    point: Segment  # its only point, or its first
    extent: Extent = Extent()
    continues: Earlier | None = None
    frame_period_s: float
    laser_mw: float
    line_mw: Mapping[int, float] = {}  # of each laser line, where a scan fires several
    optics: KnownOptics
    colours: tuple[Illumination, ...] = ()  # where they were chosen; the above are the first's
    # Whether each point's triggers light the colours in turn, from the first. Frames and their
    # period still count triggers.
    alternates: bool = False
    compress: bool
    signals: SignalPlan = SignalPlan()
    # An archive of what was asked for, for people to read. Nothing acts on it.
    settings: dict[str, JsonValue]
    rig: dict[str, JsonValue]
    # A file holds these only within the archive.
    comment: str = Field("", exclude=True)
    objective: str = Field("", exclude=True)
    calibration: DetectorCalibration = Field(DetectorCalibration(), exclude=True)

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any], geometry: type[Geometry]) -> Self:
        """From a recording's JSON."""
        rig = stored["rig"]
        completed = {
            "geometry": geometry.model_validate(stored["geometry"]),
            "comment": stored["settings"].get("comment", ""),
            "objective": rig.get("objective", ""),
            "calibration": {"pose": rig.get("calibration"), "response": rig.get("response")},
        }
        return cls.model_validate({**stored, **completed})

    @property
    def frames(self) -> int | None:
        """In all, or None if the run lasts until Stop."""
        return None if self.point.frames is None else self.point.frames * self.extent.points

    @property
    def turns(self) -> int:
        """After how many triggers of a point the same colour is lit again."""
        return ALTERNATING_COLOURS if self.alternates else 1

    @property
    def rounds(self) -> int | None:
        """How often all the turns are taken, or None if the run lasts until Stop."""
        frames = self.frames
        return None if frames is None else frames // self.turns

    @property
    def highest_mw(self) -> float:
        """Of the plan of one point, the power of its brighter colour."""
        if self.alternates:
            return max(colour.laser_mw for colour in self.colours)
        return self.laser_mw

    @property
    def blocks(self) -> int | None:
        frames = self.frames
        return None if frames is None else frames * self.geometry.blocks_per_frame

    @property
    def block_period_s(self) -> float:
        return self.frame_period_s / self.geometry.blocks_per_frame

    @property
    def bytes_per_frame(self) -> int:
        per_block = sum(stream.block_bytes for stream in self.geometry.streams)
        return per_block * self.geometry.blocks_per_frame

    def at(self, frame: int, point: Segment | None = None) -> Self:
        """The plan of only that frame's point, in its own colour. Without one it is the first."""
        point = point or self.point
        if self.alternates:  # every point has whole pairs, so each begins on an even trigger
            point = point.model_copy(update={"colour": frame % self.turns})
        own: dict[str, object] = {"point": point, "extent": Extent(), "settings": {}}
        if self.colours:
            colour = self.colours[point.colour]
            own |= {"optics": colour.optics, "laser_mw": colour.laser_mw}
        return self.model_copy(update=own)

    def colour_doubt(self, uncertain_from: int | None) -> str:
        """A warning if trigger numbers tell the colours and may be wrong, or else nothing."""
        if not self.alternates or uncertain_from is None:
            return ""
        first, second = (colour.name for colour in self.colours)
        return (
            f"The colours alternate, and the frames' trigger numbers are uncertain from "
            f"{uncertain_from} on, so from there {first} and {second} may be swapped."
        )
