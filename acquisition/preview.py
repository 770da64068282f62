"""The data in a run's rings, gathered into frames for onlookers without holding anything up."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from acquisition.accounting import paired_triggers
from acquisition.errors import SettingsError
from acquisition.geometry import Stream
from acquisition.plan import Illumination, Plan
from acquisition.ring import Ring, Stamp

FULL_16_BITS = 65535


class Spot(NamedTuple):
    """Which of an experiment's pictures a frame is, for a live view that shows several at once."""

    time_point: int = 0
    position: int = 0
    z_slice: int = 0
    colour: Illumination | None = None  # only if the experiment has several
    turn: int | None = None  # of that colour, if two alternate

    @classmethod
    def of(cls, plan: Plan) -> "Spot":
        """From the plan of one point."""
        point = plan.point
        colour = plan.colours[point.colour] if len(plan.colours) > 1 else None
        turn = point.colour if plan.alternates else None
        return cls(point.time_point, point.position, point.z_slice, colour, turn)


@dataclass(frozen=True, kw_only=True)
class Frame:
    """One whole scan, or one exposure, as scripts and live analyses get it on any microscope.

    Cameras share a frame only if they share a trigger and take pictures of one size. Any other
    camera has frames of its own, with its own numbers and times, and `source` tells them apart.
    It also tells apart two colours that alternate, whose frames have the even and the odd numbers.

    Attributes:
        data: The pixels. For ISM they are counts (y, x, element), for TranSIM (plane, y, x), and
            for plain cameras (camera, y, x). A script gets all that is recorded. A live analysis
            gets at most the central 768 pixels a side of an ISM scan, or 512 with lifetimes.
        image: One plain picture (y, x) of the data.
        number: It counts from 0 through the whole run.
        time_s: When its scan or exposure began, from the start of the run, as a recording has it.
        arrival_s: When the computer had all of it, on the same clock.
        pixel_size_um: The size (y, x) of a pixel in the sample, or None if it is not known.
        time_point, position, z_slice, colour: Its place in the experiment, each counted from 0.
        z_um: The focus, which for TranSIM is that of the first plane.
        stage_um: The stage's place (y, x), or None if the rig has no stage.
        source: The names of its cameras, or of its detector, and last of a colour that alternates.
    """

    number: int
    time_s: float
    arrival_s: float
    streams: Mapping[str, NDArray[Any]] = field(repr=False)  # by camera or detector
    pixel_size_um: tuple[float, float] | None
    plan: Plan = field(repr=False)  # of only the point that it belongs to
    full_scale: int | None = None  # what a saturated pixel reads
    gathered_s: float = field(default_factory=time.time)  # on a clock that processes share

    @cached_property
    def data(self) -> NDArray[Any]:
        """(camera, y, x), unless the kind of microscope arranges it otherwise."""
        return np.stack(list(self.streams.values()))

    @property
    def image(self) -> NDArray[Any]:
        """One plain picture (y, x) of the data. For cameras it is their maximum."""
        return self.data.max(axis=0)

    @property
    def image_shape(self) -> tuple[int, ...]:
        return next(iter(self.streams.values())).shape

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.streams.values())

    @property
    def source(self) -> str:
        """The names of its cameras, or of its detector, and last of a colour that alternates."""
        names = list(self.streams)
        if self.plan.alternates:  # so that neither pushes out the other, or enters its history
            names.append(self.plan.colours[self.colour].name)
        return ", ".join(names)

    @property
    def time_point(self) -> int:
        return self.plan.point.time_point

    @property
    def position(self) -> int:
        return self.plan.point.position

    @property
    def stage_um(self) -> tuple[float, float] | None:
        return self.plan.point.stage_um

    @property
    def z_slice(self) -> int:
        return self.plan.point.z_slice

    @property
    def z_um(self) -> float:
        return self.plan.point.z_um

    @property
    def colour(self) -> int:
        return self.plan.point.colour

    def place_of(self, y_px: float, x_px: float, plane: int = 0) -> dict[str, float]:
        """The settings `stage_y_um` and `stage_x_um` that put this pixel in the middle of a frame.

        That frame must have this one's pan. On TranSIM the pixel is of that `plane`, and ends up
        in the middle of the first.
        """
        if self.stage_um is None or self.pixel_size_um is None:
            raise SettingsError("a pixel has a place only on a rig with a [stage] and a pixel size")
        middle_px = (np.array(self.image_shape) - 1) / 2
        from_middle_um = (
            self._on_first_plane_px(y_px, x_px, plane) - middle_px
        ) * self.pixel_size_um
        y_um, x_um = (from_middle_um + self.stage_um).tolist()
        return {"stage_y_um": y_um, "stage_x_um": x_um}

    def _on_first_plane_px(self, y_px: float, x_px: float, plane: int) -> NDArray[np.float64]:
        return np.array([y_px, x_px], float)


@dataclass(frozen=True, kw_only=True)
class Piece:
    """A part of a frame, for a kind's own picture to be made of while the rest is being taken."""

    number: int  # this and the next three are as its Frame has them
    time_s: float
    source: str
    plan: Plan = field(repr=False)
    nbytes: int
    gathered_s: float = field(default_factory=time.time)
    keep_in: Path | None = None  # a folder for the frame's picture, if a result is to be saved


@dataclass(frozen=True)
class Onlooker:
    """Whoever a preview works for."""

    # Given each Frame and Piece, and whatever the kind's panel shows of a frame that is under way.
    show: Callable[[Any], None]
    wants_every_frame: Callable[[], bool] = lambda: False
    # A script gets all of a large scan at once. The live view gets its centre, and all in pieces.
    wants_whole_frames: bool = False
    wants_pieces: bool = True


class Preview(Protocol):
    """Looks on at a run's rings, from a thread of the run."""

    def update(self) -> None:
        """Pass on whatever has come since the last call."""


MakePreview = Callable[[Plan, Mapping[str, Ring]], Preview]


class CameraPreview:
    """Makes frames of streams whose blocks are cameras' pictures.

    A kind says what it knows of its cameras by overriding the two public questions. It arranges
    `Frame.data` in its own way by naming a subclass of Frame as `frame_type`.
    """

    frame_type: ClassVar[type[Frame]] = Frame

    def __init__(self, plan: Plan, rings: Mapping[str, Ring], onlooker: Onlooker) -> None:
        self.plan = plan
        self._rings = rings
        self._onlooker = onlooker
        groups: dict[object, list[str]] = {}
        for stream in plan.geometry.streams:
            groups.setdefault(self._likeness(stream), []).append(stream.name)
        self._next_numbers = {tuple(cameras): 0 for cameras in groups.values()}

    def pixel_size_um(self, camera: str) -> tuple[float, float] | None:
        """In the sample, as (y, x), if it is known."""
        return None

    def full_scale(self, camera: str) -> int:
        """What a saturated pixel reads."""
        return FULL_16_BITS

    def update(self) -> None:
        for cameras in self._next_numbers:
            self._pass_on_new_frames(cameras)

    def _likeness(self, stream: Stream) -> object:
        """Equal for the cameras that share their frames."""
        if stream.free_running:
            return stream.name
        return stream.block_shape, self.pixel_size_um(stream.name), self.full_scale(stream.name)

    def _pass_on_new_frames(self, cameras: tuple[str, ...]) -> None:
        stamps = {
            camera: {stamp.number: stamp for stamp in self._rings[camera].stamps()}
            for camera in cameras
        }
        paired = paired_triggers(list(by_number) for by_number in stamps.values())
        numbers = paired[paired >= self._next_numbers[cameras]].tolist()
        if not self._onlooker.wants_every_frame():
            numbers = numbers[-self.plan.turns :]  # the newest of each colour
        for number in numbers:
            self._next_numbers[cameras] = number + 1
            frame = self._copy(number, {camera: stamps[camera][number] for camera in cameras})
            if frame is not None:
                self._onlooker.show(frame)

    def _copy(self, number: int, stamps: Mapping[str, Stamp]) -> Frame | None:
        """None if a camera has overwritten its picture meanwhile."""
        pictures = {}
        for camera, stamp in stamps.items():
            picture = self._rings[camera].copy(stamp)
            if picture is None:
                return None
            pictures[camera] = picture
        first_camera = next(iter(stamps))
        return self.frame_type(
            number=number,
            time_s=stamps[first_camera].time_s,
            arrival_s=max(stamp.arrival_s for stamp in stamps.values()),
            streams=pictures,
            pixel_size_um=self.pixel_size_um(first_camera),
            plan=self.plan.at(number, stamps[first_camera].point),
            full_scale=self.full_scale(first_camera),
        )
