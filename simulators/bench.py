"""The optical table: what one simulated device does, the others see here."""

import math
import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from drivers.daq import Waveforms
from simulators.animal import Animal
from simulators.bleaching import Bleaching
from simulators.signals import History
from simulators.specimen import Grid, ReferenceSheet, Specimen, Tissue
from simulators.trigger_cable import TriggerCable

FAULTS = {
    "lose-frame": "the last camera loses trigger N",
    "late-camera": "the last camera delivers its frames late, in bursts of N",
    "camera-error": "the last camera fails at frame N",
    "stray-frame": "a stray edge gives the last camera an extra frame before trigger N",
    "fifo-overflow": "the scanner's FIFO overflows in scan N",
}

WELL_PITCH_UM = 2000.0
_STAGE_ERRORS_STREAM = 8  # keeps their random numbers apart from the specimen's and the noise's

now_s = time.perf_counter

Place = tuple[float, float, float]  # (z, y, x) in µm
Drift = Callable[[float], Place]  # how far the specimen has gone, by the bench's age in seconds


def steady_drift(um_per_s: Place) -> Drift:
    z, y, x = um_per_s
    return lambda age_s: (z * age_s, y * age_s, x * age_s)


@dataclass
class Playback:
    """What the DAQ plays from one start to its stop."""

    waveforms: Waveforms
    repeats: int | None
    started_s: float = np.inf
    stopped_s: float = np.inf
    outputs: dict[str, History] = field(default_factory=dict)  # the further ones, by name

    def elapsed_s(self) -> float:
        return max(min(now_s(), self.stopped_s) - self.started_s, 0)

    def samples_played(self) -> int:
        played = int(self.elapsed_s() * self.waveforms.sample_rate_hz)
        if self.repeats is None:
            return played
        return min(played, self.repeats * self.waveforms.samples)

    def share_high(self, line: str, from_s: float, duration_s: float) -> float:
        """The share of a span of time, counted from the start, for which a line is high."""
        levels = self.waveforms.digital.get(line)
        if levels is None:
            return 0.0
        rate_hz = self.waveforms.sample_rate_hz
        first = round(from_s * rate_hz) % len(levels)
        count = max(round(duration_s * rate_hz), 1)
        return float(levels.take(np.arange(first, first + count), mode="wrap").mean())


@dataclass(frozen=True)
class OwnClock:
    """The clock of a camera that runs freely, which takes the place of a playback."""

    started_s: float
    stopped_s: float = np.inf


@dataclass
class Bench:
    """The specimen, where it stands and the light on it, shared by a rig's simulated devices."""

    specimen: Specimen
    seed: int = 0
    faults: Mapping[str, int] = field(default_factory=dict)
    focus_um: float = 0.0
    stage_um: tuple[float, float] = (0.0, 0.0)  # (y, x), as the stage was told and reads back
    stage_error_um: float = 0.0  # the standard deviation of each move, along each axis
    drift: Drift | None = None
    bleaching: Bleaching | None = None
    setpoint_mw: float = 0.0
    created_s: float = field(default_factory=now_s)
    playbacks: deque[Playback] = field(default_factory=lambda: deque(maxlen=128))
    trigger_cable: TriggerCable = field(default_factory=TriggerCable)
    # Devices may render later than they exposed, so the light's recent past is kept.
    light_changes: deque[tuple[float, float]] = field(default_factory=lambda: deque(maxlen=64))
    _sources_mw: dict[int, float] = field(default_factory=lambda: {1: 0.0})  # by laser line
    _shares: dict[int, float] = field(default_factory=lambda: {1: 1.0})
    _transmissions: dict[str, float] = field(default_factory=dict)
    _generators: int = 0
    _stage_miss_um: tuple[float, float] = (0.0, 0.0)
    _jumps_um: Place = (0.0, 0.0, 0.0)

    def __post_init__(self) -> None:
        references = ReferenceSheet(self.seed, WELL_PITCH_UM), Grid(2 * WELL_PITCH_UM)
        self._wells: tuple[Specimen, ...] = (self.specimen, *references)
        self.animal = Animal(self.specimen) if isinstance(self.specimen, Tissue) else None
        self._stage_errors = np.random.default_rng([self.seed, _STAGE_ERRORS_STREAM])

    def move_stage(self, y_um: float, x_um: float) -> None:
        """Each move misses its target anew. A stage that was already sent there stays still."""
        if (y_um, x_um) == self.stage_um:
            return
        miss_y_um, miss_x_um = self._stage_errors.normal(0, self.stage_error_um, 2).tolist()
        self._stage_miss_um = (miss_y_um, miss_x_um)
        self.stage_um = (y_um, x_um)

    def jump(self, z_um: float = 0.0, y_um: float = 0.0, x_um: float = 0.0) -> None:
        """Displace the specimen at once, on top of its drift and of earlier jumps."""
        self._jumps_um = _sum(self._jumps_um, (z_um, y_um, x_um))

    def drift_um(self, at_s: float | None = None) -> Place:
        """How far the specimen has gone by now, or by that time of `now_s`, with all jumps so far.

        The focus and the stage follow it by adding this to their positions.
        """
        return _sum(self._jumps_um, self._drifted_um(at_s))

    def field_um(self, at_s: float | None = None) -> Place:
        """Where the focal plane and the field's centre truly lie in the specimen."""
        return _difference(self.undrifted_field_um, self._drifted_um(at_s))

    @property
    def undrifted_field_um(self) -> Place:
        """The part of `field_um` that changes only with a move or a jump."""
        reached_um = _sum((self.focus_um, *self.stage_um), (0.0, *self._stage_miss_um))
        return _difference(reached_um, self._jumps_um)

    @property
    def keeps_changing(self) -> bool:
        """Whether the picture changes even though nothing is moved."""
        return self.drift is not None or self.bleaching is not None

    def _drifted_um(self, at_s: float | None) -> Place:
        if self.drift is None:
            return (0.0, 0.0, 0.0)
        if at_s is None:
            at_s = now_s()
        return self.drift(at_s - self.created_s)

    @property
    def under_objective(self) -> Specimen:
        """The slide has three wells along x: the specimen, a reference sheet and a grid."""
        _, _, x_um = self.field_um()
        nearest = round(x_um / WELL_PITCH_UM)
        return self._wells[min(max(nearest, 0), len(self._wells) - 1)]

    @property
    def shares(self) -> Mapping[int, float]:
        """The share of `light_mw` that each laser carries, by its line."""
        return self._shares

    def set_light_mw(self, power_mw: float, line: int = 1) -> None:
        """Set the light of the laser on that line. Lines with none carry that of line 1."""
        self._sources_mw[line] = power_mw
        total_mw = sum(self._sources_mw.values())
        if power_mw:  # the shares outlast the light, since devices may render late
            self._shares = {each: mw / total_mw for each, mw in self._sources_mw.items()}
        self.light_changes.append((now_s(), total_mw * math.prod(self._transmissions.values())))

    def share_on(self, line: int) -> float:
        """The share of `light_mw` that this laser line carries."""
        return self._shares.get(line, self._shares[1])

    def set_transmission(self, part: str, share: float) -> None:
        """Set how much light something in the beam, such as a shutter, lets through."""
        self._transmissions[part] = share
        self.set_light_mw(self._sources_mw[1])

    def light_mw(self, at_s: float) -> float:
        changes = reversed(self.light_changes.copy())
        return next((power_mw for since_s, power_mw in changes if since_s <= at_s), 0.0)

    def new_noise(self) -> np.random.Generator:
        """A generator unlike every earlier one, and the same for one seed and order of calls."""
        self._generators += 1
        return np.random.default_rng([self.seed, 2, self._generators])


def _sum(first: Place, second: Place) -> Place:
    z, y, x = (one + other for one, other in zip(first, second, strict=True))
    return z, y, x


def _difference(first: Place, second: Place) -> Place:
    z, y, x = (one - other for one, other in zip(first, second, strict=True))
    return z, y, x


def wait_until(ready_s: float, timeout_s: float) -> bool:
    """Sleep until then, as a driver blocks on its device, unless the timeout comes first."""
    remaining_s = ready_s - now_s()
    if remaining_s > 0:
        time.sleep(min(remaining_s, timeout_s))
    return now_s() >= ready_s
