"""What the tuning of a microscope's galvos is given, and what it finds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from acquisition.microscope import Microscope
from acquisition.run import Run
from acquisition.settings import Settings

REACH_US = 300.0  # how far a lag may be from the present one, unless more is asked for

# Plays a run to its end, given which sweep it is (from 0) and how many there are. It raises
# Cancelled if the user stops it.
Play = Callable[[Run, int, int], None]


@dataclass(frozen=True, kw_only=True)
class TuningCurve:
    """The light on one camera, as a value of its galvo was swept."""

    camera: str
    tried: tuple[float, ...]
    light: tuple[float, ...]  # in counts a pixel, above the least of the sweep
    best: float | None = None  # if it was found


@dataclass(frozen=True, kw_only=True)
class TuningSweep:
    """One sweep of all the galvos that are tuned."""

    title: str
    axis: str  # what was swept, with its unit
    curves: tuple[TuningCurve, ...]


@dataclass(frozen=True, kw_only=True)
class GalvoTuning:
    """The best lag and amplitude of each camera's rescan galvo, and the curves that show them.

    Attributes:
        lag_us: By camera, how far its mirror trails the command.
        amplitude: By camera, the sweep that keeps the line in the slit from top to bottom.
        sweeps: Each has a `title`, an `axis` and `curves`, with `tried`, `light` and `best`.
        problem: Why no values were found. It is empty if they were.
        rig_values: All that is to change in the rig's file.
    """

    sweeps: tuple[TuningSweep, ...] = field(repr=False)
    lag_us: Mapping[str, float] = field(default_factory=dict)
    amplitude: Mapping[str, float] = field(default_factory=dict)
    problem: str = ""
    rig_values: dict[str, Any] = field(default_factory=dict, repr=False)

    def describe(self) -> str:
        """A sentence for each camera, or else the problem."""
        if self.problem:
            return f"Not tuned: {self.problem}."
        return " ".join(
            f"The rescan galvo of {camera} has a lag of {lag_us:g} µs "
            f"and an amplitude of {self.amplitude[camera]:g}."
            for camera, lag_us in self.lag_us.items()
        )


Tune = Callable[[Microscope, Settings, Play, float], GalvoTuning]  # the last is the reach in µs
