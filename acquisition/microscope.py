"""What the run needs from a microscope. Each kind implements these."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from acquisition.accessories import Accessories
from acquisition.dark_frames import DarkFrames
from acquisition.geometry import Geometry
from acquisition.lasers import Lasers
from acquisition.plan import Plan, Segment
from acquisition.rig import Rig
from acquisition.settings import Settings
from acquisition.signals.playing import Clock

# Lends the slot that a stream's next block is to be read into.
Lend = Callable[[str], NDArray[np.uint16]]


class Arrival(NamedTuple):
    """A block that a source has just read."""

    stream: str
    number: int
    saturated_bins: int = 0
    late_s: float = 0.0  # how much later it began than its number and the plan's period say


class Source(Protocol):
    """Yields one or more named streams, from one thread."""

    @property
    def streams(self) -> tuple[str, ...]: ...

    def arm(self) -> None: ...

    def read(self, lend: Lend, timeout_s: float) -> Arrival | None:
        """Fill a lent slot with the next block, or return None if none came."""

    def disarm(self) -> None:
        """Safe to repeat."""


class Sequencer(Protocol):
    """A microscope configured for one point. Nothing has moved or lit yet."""

    @property
    def plan(self) -> Plan: ...

    @property
    def lit_lasers(self) -> tuple[str, ...]:
        """The lasers that light this point, by the names of `Rig.lasers`."""

    @property
    def sources(self) -> Sequence[Source]: ...

    @property
    def chart(self) -> object:
        """What the kind's panel draws of the point's timing, or None."""

    @property
    def dark_frames(self) -> DarkFrames | None:
        """How to measure the offsets of its cameras, if it has any."""

    def approach(self) -> None:
        """Bring the scanners to their starting positions, in the dark."""

    def start_clock(self) -> None: ...

    def blocks_clocked(self) -> int:
        """How many blocks each stream should have produced by now. Raises the clock's errors."""

    def stop_clock(self) -> None:
        """Also closes the laser gate. Safe to repeat."""

    def park(self) -> None: ...


@dataclass(frozen=True)
class Microscope(ABC):
    """A rig's open devices. Each kind adds its detectors and its clock."""

    rig: Rig
    lasers: Lasers
    accessories: Accessories

    @abstractmethod
    def prepare(self, settings: Settings, frames: int | None) -> Sequencer:
        """Configure the devices for one point, or refuse its settings. Nothing moves or lights."""

    def clock(self) -> Clock | None:
        """The DAQ, on which outputs and inputs keep time with the frames, if there is one."""
        return None

    def plan_point(
        self,
        settings: Settings,
        frames: int | None,
        geometry: Geometry,
        *,
        frame_period_s: float,
        laser_mw: float,
        compress: bool,
        lamp: bool = False,
    ) -> Plan:
        """The plan of one point, from what the devices accepted.

        With `lamp`, the shutter opens even though no laser is lit.
        """
        rig = self.rig
        light = lamp or laser_mw > 0
        point = Segment(frames=frames, z_um=settings.focus_um or 0.0, light=light)
        return Plan(
            rig_name=rig.name,
            simulated=rig.simulated,
            geometry=geometry,
            point=point,
            frame_period_s=frame_period_s,
            laser_mw=laser_mw,
            optics=rig.optics_for(rig.colour_for(settings)),
            compress=compress,
            settings=settings.archived(),
            rig=rig.model_dump(mode="json"),
            comment=settings.comment,
            objective=rig.objective,
            calibration=rig.detector_calibration,
        )
