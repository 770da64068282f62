"""What is known of a series besides its pixels. Each job adds a step and inherits the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import ConfigDict, Field, JsonValue, with_config

from acquisition.accounting import Status
from acquisition.calibrations import Alignment, DetectorCalibration
from acquisition.files.events import Change, Corrections, Event, GivenStimuli
from acquisition.optics import KnownOptics
from acquisition.validation import Stored

Rgb = tuple[int, int, int]  # each from 0 to 255
DarkCounts = tuple[tuple[float | None, ...], ...]  # (z, channel)


# Depths count as evenly spaced if each is within this share of a step of its even place.
_EVEN_WITHIN = 0.05


class Colour(Stored):
    """One way of lighting and filtering the sample, which some of the channels share."""

    name: str
    optics: KnownOptics = KnownOptics()
    laser_mw: float | None = None
    filter_slot: int | None = None
    exposure_s: float | None = None


class StaggeredPlanes(Stored):
    """Planes that are imaged at once, each on its own grid. Z counts them, slice after slice."""

    alignment: Alignment
    measured: bool  # on beads, and not taken from the rig's spacing and stagger
    focus_um: tuple[float, ...] = (0.0,)  # of each slice

    @property
    def count(self) -> int:
        """Of the planes in one slice."""
        return len(self.alignment.planes)

    @property
    def depths_um(self) -> tuple[float, ...]:
        within_um = self.alignment.depths_um
        return tuple(focus + depth for focus in self.focus_um for depth in within_um)

    def on_common_grid_px(
        self, planes: NDArray[np.integer], places_px: NDArray[np.floating]
    ) -> NDArray[np.float64]:
        """Places (place, [y, x]) in those planes, as they lie on plane 0's grid."""
        matrices = np.array([plane.matrix for plane in self.alignment.planes])
        y_px, x_px = places_px.T
        points = np.column_stack([x_px, y_px, np.ones(len(planes))])
        x_px, y_px, _ = np.einsum("nij,nj->in", matrices[planes % self.count], points)
        return np.column_stack([y_px, x_px])


class Crop(Stored):
    """Where the images lie in those that were taken."""

    origin_px: tuple[int, int]  # (y, x) of their first pixel
    whole_px: tuple[int, int]  # the size that they were cut from

    def zoomed(self, factor: int) -> "Crop":
        """For pixels that are so many times smaller."""
        (top, left), (height, width) = self.origin_px, self.whole_px
        return Crop(
            origin_px=(factor * top, factor * left), whole_px=(factor * height, factor * width)
        )


class Step(Stored):
    """One job on the way from a recording to a result."""

    job: str
    source: str  # the name of the file that it read
    found: dict[str, JsonValue] = Field(default_factory=dict)  # what it used and found
    remarks: str = ""
    part: dict[str, JsonValue] = Field(default_factory=dict)  # the options that chose its input
    times: tuple[int, int] | None = None  # its first and one past its last, if a batch split it


@with_config(ConfigDict(arbitrary_types_allowed=True))
@dataclass(frozen=True, kw_only=True, eq=False)
class Provenance:
    """Where a series came from, and how far it can be trusted. None is what nobody has said."""

    # How the run went.
    status: Status = Status.COMPLETE
    simulated: bool = False
    lost: tuple[int, ...] = ()  # the triggers that have no whole frame
    pairing_uncertain_from: int | None = None
    warnings: tuple[str, ...] = ()  # sentences
    started: str | None = None  # in ISO 8601
    comment: str = ""
    markers: tuple[Event, ...] = ()
    changes: tuple[Change, ...] = ()  # where holding made many, only some of its
    corrections: tuple[Corrections, ...] = ()
    stimuli: tuple[GivenStimuli, ...] = ()

    # Where the images lie.
    positions: int = 1  # in the file, each of which is a series of its own
    position: int = 0  # which of the recording's this is
    position_name: str = ""
    stage_um: tuple[float, float] | None = None  # (y, x)
    crop: Crop | None = None
    depths_um: tuple[float, ...] | None = None  # of each z
    staggered: StaggeredPlanes | None = None  # until the planes have been aligned
    inferred_planes: tuple[int, ...] = ()  # the z that were not measured

    # What they were taken with.
    objective: str = ""
    optics: KnownOptics = field(default_factory=KnownOptics)  # of the first colour
    laser_mw: float | None = None  # this and the next hold where there are no `colours`
    exposure_s: float | None = None
    colours: tuple[Colour, ...] = ()
    colour_of_channel: tuple[int | None, ...] = ()  # indexes into `colours`, if there are any
    summed_frames: int = 1  # in each image
    dark_counts: DarkCounts = ()  # what one frame read with the light off, while that holds
    detector: str | None = None  # set while the channels are this detector's elements
    calibration: DetectorCalibration = field(default_factory=DetectorCalibration)

    # The colour in which a file said to show each channel, if it did. Never one that we chose.
    stated_rgb: tuple[Rgb | None, ...] = ()

    steps: tuple[Step, ...] = ()

    triggers: NDArray[np.int64] | None = None  # of each time point's first frame
    time_points: NDArray[np.int64] | None = None  # their numbers, had none been left out
    times_s: NDArray[np.float64] | None = None  # (t, z, channel); NaN where a plane is blank
    blank: NDArray[np.bool_] | None = None  # (t, z, channel); such planes read as zeros
    # (t, z, channel, [z, y, x]): how far from `depths_um` and `stage_um`, which are those of the
    # first visit, each plane was taken. None if nothing moved.
    moves_um: NDArray[np.float64] | None = None

    @property
    def z_step_um(self) -> float | None:
        """None unless the depths are evenly spaced."""
        if self.depths_um is None or len(self.depths_um) < 2:
            return None
        even_um, step_um = np.linspace(
            self.depths_um[0], self.depths_um[-1], len(self.depths_um), retstep=True
        )
        if abs(even_um - self.depths_um).max() >= _EVEN_WITHIN * abs(step_um):
            return None
        return round(float(abs(step_um)), 12)

    @property
    def is_uneven(self) -> bool:
        """Whether the depths are known, and no one step describes them."""
        return len(self.depths_um or ()) > 1 and self.z_step_um is None

    @property
    def start_times_s(self) -> NDArray[np.float64] | None:
        """Of each time point: when its earliest plane was taken."""
        if self.times_s is None:
            return None
        return np.fmin.reduce(self.times_s, axis=(1, 2))

    def start_times_of(self, channel: int) -> NDArray[np.float64] | None:
        """As `start_times_s`, but that channel's own wherever it has one."""
        if self.times_s is None:
            return None
        own_s: NDArray[np.float64] = np.fmin.reduce(self.times_s[..., channel], axis=1)
        starts_s: NDArray[np.float64] = np.fmin.reduce(self.times_s, axis=(1, 2))
        return np.where(np.isnan(own_s), starts_s, own_s)

    def colour_of(self, channel: int) -> Colour | None:
        if not self.colours:
            return None
        number = self.colour_of_channel[channel]
        return None if number is None else self.colours[number]

    def optics_of(self, channel: int) -> KnownOptics:
        colour = self.colour_of(channel)
        return colour.optics if colour else self.optics

    def stated_rgb_of(self, channels: Sequence[int]) -> Rgb | None:
        """The colour that was stated for them all, if they share one."""
        if not self.stated_rgb:
            return None
        among = {self.stated_rgb[channel] for channel in channels}
        return among.pop() if len(among) == 1 else None

    def warned(self, *sentences: str) -> Self:
        """With those warnings too, each said once."""
        return replace(self, warnings=tuple(dict.fromkeys([*self.warnings, *sentences])))

    def at_times(self, times: Sequence[int]) -> Self:
        """For those time points, in that order."""
        chosen = list(times)
        return replace(
            self,
            triggers=None if self.triggers is None else self.triggers[chosen],
            time_points=None if self.time_points is None else self.time_points[chosen],
            times_s=None if self.times_s is None else self.times_s[chosen],
            blank=None if self.blank is None else self.blank[chosen],
            moves_um=None if self.moves_um is None else as_moves_um(self.moves_um[chosen]),
        )

    def at_planes(self, places: Sequence[float]) -> Self:
        """For planes at those z. One between two is inferred, and blank if either of them is."""
        below = np.floor(places).astype(int)
        above = np.ceil(places).astype(int)
        share = np.subtract(places, below)
        inferred = (below != above) | np.isin(below, self.inferred_planes)
        depths_um = times_s = blank = moves_um = None
        if self.depths_um is not None:
            measured = range(len(self.depths_um))
            depths_um = tuple(np.interp(places, measured, self.depths_um).tolist())
        if self.times_s is not None:
            gaps_s = self.times_s[:, above] - self.times_s[:, below]
            times_s = self.times_s[:, below] + share[:, None] * gaps_s
        if self.blank is not None:
            blank = self.blank[:, below] | self.blank[:, above]
        if self.moves_um is not None:
            gaps_um = self.moves_um[:, above] - self.moves_um[:, below]
            moves_um = as_moves_um(self.moves_um[:, below] + share[:, None, None] * gaps_um)
        dark = np.array(self.dark_counts, float)
        if self.dark_counts:
            dark = dark[below] + share[:, None] * (dark[above] - dark[below])
        return replace(
            self,
            depths_um=depths_um,
            staggered=None,
            dark_counts=as_dark_counts(dark),
            inferred_planes=tuple(np.flatnonzero(inferred).tolist()),
            moves_um=moves_um,
            times_s=times_s,
            blank=blank,
        )

    def of_channels(self, sources: Sequence[Sequence[int]]) -> Self:
        """For new channels, each made from some of these, and blank where any of those is."""
        groups = [list(group) for group in sources]
        colours: list[int | None] = []
        if self.colours:
            for group in groups:
                among = {self.colour_of_channel[channel] for channel in group}
                colours.append(among.pop() if len(among) == 1 else None)
        times_s = blank = moves_um = None
        if self.moves_um is not None:
            moves_um = as_moves_um(self.moves_um[:, :, [group[0] for group in groups]])
        if self.times_s is not None:
            times_s = np.dstack([self.times_s[..., group].min(axis=-1) for group in groups])
        if self.blank is not None:
            blank = np.dstack([self.blank[..., group].any(axis=-1) for group in groups])
        dark = [
            [plane[group[0]] if len(group) == 1 else None for group in groups]
            for plane in self.dark_counts
        ]
        stated_rgb = tuple(self.stated_rgb_of(group) for group in groups)
        return replace(
            self,
            colour_of_channel=tuple(colours),
            stated_rgb=stated_rgb if any(stated_rgb) else (),
            dark_counts=as_dark_counts(dark),
            detector=None,
            moves_um=moves_um,
            times_s=times_s,
            blank=blank,
        )


def as_moves_um(table_um: NDArray[np.float64]) -> NDArray[np.float64] | None:
    """None if nothing moved."""
    return table_um if table_um.any() else None


def as_dark_counts(levels: ArrayLike | Sequence[Sequence[float | None]]) -> DarkCounts:
    """From a table (z, channel) with NaN or None for what is unknown. It is empty if all is."""
    table = np.array(levels, float)
    if np.isnan(table).all():
        return ()
    return tuple(tuple(None if np.isnan(each) else each for each in row) for row in table.tolist())


def even_depths_um(count: int, step_um: float | None) -> tuple[float, ...] | None:
    """For a file that gives only a step, if it does. They count from its first slice."""
    if not step_um:
        return None
    return tuple(round(z * float(step_um), 12) for z in range(count))
