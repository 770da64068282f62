"""The optical table: what one simulated device does, the others see here."""

import math
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from drivers.daq import Waveforms
from simulators.animal import Animal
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

now_s = time.perf_counter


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
    stage_um: tuple[float, float] = (0.0, 0.0)  # (y, x) of the field's centre in the specimen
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

    def __post_init__(self) -> None:
        references = ReferenceSheet(self.seed, WELL_PITCH_UM), Grid(2 * WELL_PITCH_UM)
        self._wells: tuple[Specimen, ...] = (self.specimen, *references)
        self.animal = Animal(self.specimen) if isinstance(self.specimen, Tissue) else None

    @property
    def under_objective(self) -> Specimen:
        """The slide has three wells along x: the specimen, a reference sheet and a grid."""
        _, x_um = self.stage_um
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


def wait_until(ready_s: float, timeout_s: float) -> bool:
    """Sleep until then, as a driver blocks on its device, unless the timeout comes first."""
    remaining_s = ready_s - now_s()
    if remaining_s > 0:
        time.sleep(min(remaining_s, timeout_s))
    return now_s() >= ready_s
