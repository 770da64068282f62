"""What a run will do, in the values the devices accepted. Recordings store it as JSON."""

import bisect
import itertools
from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, JsonValue, SerializeAsAny

from acquisition.calibrations import DetectorCalibration
from acquisition.geometry import Geometry
from acquisition.optics import KnownOptics
from acquisition.points import Index
from acquisition.validation import Stored

ALTERNATING_COLOURS = 2
_TOLERATED_DELAY_S = 0.5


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
    segments: tuple[Segment, ...]
    frame_period_s: float
    laser_mw: float
    line_mw: Mapping[int, float] = {}  # of each laser line, where a scan fires several
    optics: KnownOptics
    colours: tuple[Illumination, ...] = ()  # where they were chosen; the above are the first's
    # Whether each segment's triggers light the colours in turn, from the first. Frames and their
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
        """From a recording's JSON, whichever version wrote it."""
        rig, segments = stored["rig"], stored["segments"]
        # The first recordings give a slice's depth, and not its number.
        depths_um = sorted({segment["z_um"] for segment in segments})
        slice_at = {z_um: number for number, z_um in enumerate(depths_um)}
        completed = {
            "geometry": geometry.model_validate(stored["geometry"]),
            "segments": [{"z_slice": slice_at[each["z_um"]], **each} for each in segments],
            "comment": stored["settings"].get("comment", ""),
            "objective": rig.get("objective", ""),
            "calibration": {"pose": rig.get("calibration"), "response": rig.get("response")},
        }
        return cls.model_validate({**stored, **completed})

    @property
    def frames(self) -> int | None:
        """In all, or None if the run lasts until Stop."""
        lengths = [segment.frames for segment in self.segments]
        if None in lengths:
            return None
        return sum(filter(None, lengths))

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

    @property
    def first_frames(self) -> list[int]:
        """The number of each segment's first frame."""
        return [0, *itertools.accumulate(segment.frames or 0 for segment in self.segments[:-1])]

    def at(self, frame: int) -> Self:
        """The plan of only the segment that holds this frame, in its own colour."""
        segment = self.segments[bisect.bisect_right(self.first_frames, frame) - 1]
        if self.alternates:  # every segment has whole pairs, so each begins on an even trigger
            segment = segment.model_copy(update={"colour": frame % self.turns})
        own: dict[str, object] = {"segments": (segment,)}
        if self.colours:
            colour = self.colours[segment.colour]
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

    def lateness(self, starts_s: Mapping[int, float]) -> str:
        """A warning if time points began well after they were due, or else nothing.

        `starts_s` says when each segment began, by its number.
        """
        interval_s = min((each.due_s for each in self.segments if each.due_s), default=0.0)
        tolerated_s = min(_TOLERATED_DELAY_S, interval_s / 2)
        delays_s = []
        for number, start_s in starts_s.items():
            segment = self.segments[number]
            opens_time_point = segment.index == Index(time=segment.time_point)
            if opens_time_point and segment.due_s and start_s - segment.due_s > tolerated_s:
                delays_s.append(start_s - segment.due_s)
        if not delays_s:
            return ""
        return (
            f"{len(delays_s)} of the time points started late, by up to {max(delays_s):.2g} s, "
            f"so they are not {interval_s:g} s apart. The file holds their true times."
        )
