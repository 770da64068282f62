"""Small pictures of a run's frames, each with its place on the slide.

They are made of the raw frames, in the run's own process. A reconstruction may skip frames, which
would leave holes in a mosaic, and its brightness changes with its method.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from acquisition.plan import Plan
from acquisition.preview import Frame
from app.viewing.slide.area import Area, Pair
from reconstruction.binning import binned, binning_to_fit

_LARGEST_PX = 256
_PERIOD_S = 0.25  # between two glimpses of one point
# A preview that takes only the newest frame may miss a point that is as brief as either.
_BRIEF_POINT_S = 0.1
_BRIEF_POINT_FRAMES = 3


class Overview(NamedTuple):
    """A small picture of all that a frame saw. Its area is measured from the stage's place."""

    pixels: NDArray[np.float32]
    area: Area

    @classmethod
    def of(cls, image: NDArray[Any], pixel_size_um: Pair, centre_um: Pair = (0, 0)) -> "Overview":
        small = binned(image, binning_to_fit(image.shape, _LARGEST_PX))
        height_um, width_um = np.multiply(image.shape, pixel_size_um).tolist()
        return cls(small.astype(np.float32), Area.around(centre_um, (height_um, width_um)))


@runtime_checkable
class BringsOverview(Protocol):
    """A frame that is more than cameras' pictures, centred on the stage's place."""

    @property
    def overview(self) -> Overview | None:
        """None if it shows no area."""


@dataclass(frozen=True)
class Glimpse:
    """An overview, and what its run knew of where and when it was taken."""

    run: int
    overview: Overview
    stage_um: Pair  # where the run last sent or found the stage
    z_slice: int
    began_s: float  # this and the next are on the clock that processes share
    gathered_s: float


class Glimpser:
    """Picks a few frames a second, and one of every point, in the first camera and colour."""

    def __init__(self) -> None:
        self._last_point: object = None
        self._due_s = 0.0
        self.wants_every_frame = False

    def begin_run(self, plan: Plan) -> None:
        frames = plan.point.frames or np.inf
        is_brief = frames <= _BRIEF_POINT_FRAMES or frames * plan.frame_period_s < _BRIEF_POINT_S
        self.wants_every_frame = is_brief and plan.extent.shape.position > 1

    def glimpse(self, run: int, frame: Frame) -> Glimpse | None:
        has_first_stream = frame.plan.geometry.streams[0].name in frame.streams
        if frame.stage_um is None or frame.colour or not has_first_stream:
            return None
        point = (run, frame.position, frame.z_slice, frame.stage_um)
        if point == self._last_point and frame.gathered_s < self._due_s:
            return None
        self._last_point = point
        self._due_s = frame.gathered_s + _PERIOD_S
        overview = _overview_of(frame)
        if overview is None:
            return None
        began_s = frame.gathered_s - max(frame.arrival_s - frame.time_s, 0)
        return Glimpse(run, overview, frame.stage_um, frame.z_slice, began_s, frame.gathered_s)


def _overview_of(frame: Frame) -> Overview | None:
    if isinstance(frame, BringsOverview):
        return frame.overview
    if frame.pixel_size_um is None:
        return None
    first_camera, *_ = frame.streams.values()
    return Overview.of(first_camera, frame.pixel_size_um)
