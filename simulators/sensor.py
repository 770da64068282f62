"""What all simulated cameras share: which edges give a frame and when, and a frame's noise."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import count

import numpy as np
from numpy.typing import NDArray

from drivers.daq import Waveforms
from drivers.errors import DeviceError
from simulators.bench import OwnClock, Playback, wait_until

OFFSET_COUNTS = 100
FULL_SCALE = 2**16 - 1
REGION_STEP_PX = 4
_BINNINGS = (1, 2, 4)
_COUNTS_PER_ELECTRON = 2.0
_READ_NOISE_ELECTRONS = 1.6
_ROUNDING_S = 1e-9


@dataclass(frozen=True)
class Exposure:
    """One frame that a camera takes. Its times count from the start of its clock."""

    number: int  # as the camera reports it
    trigger: int
    edge_s: float
    ready_s: float
    clock: Playback | OwnClock


@dataclass(frozen=True)
class Edges:
    """The rising edges that a camera gets in each period of a clock."""

    clock: Playback | OwnClock
    within_period_s: tuple[float, ...]
    period_s: float
    repeats: int | None  # None goes on until the clock stops

    @classmethod
    def on_line(cls, playback: Playback, line: str) -> "Edges":
        waveforms = playback.waveforms
        period_s = waveforms.samples / waveforms.sample_rate_hz
        return cls(playback, _rising_edges_s(waveforms, line), period_s, playback.repeats)

    def times_s(self) -> Iterator[float]:
        if not self.within_period_s:
            return
        periods: Iterable[int] = count() if self.repeats is None else range(self.repeats)
        for period in periods:
            for edge_s in self.within_period_s:
                yield period * self.period_s + edge_s


class Exposures:
    """The frames of one arming, each handed over when it is ready, with the bench's faults."""

    def __init__(
        self,
        name: str,
        edges: Edges,
        *,
        busy_s: float,
        faults: Mapping[str, int],
        counts_triggers: bool,
    ) -> None:
        self.clock = edges.clock
        self._name = name
        self._faults = faults
        self._coming = self._expose(edges, busy_s, counts_triggers)
        self._next = next(self._coming, None)

    def wait_for_next(self, timeout_s: float) -> Exposure | None:
        exposure = self._next
        due_s = math.inf if exposure is None else self.clock.started_s + exposure.ready_s
        if not wait_until(due_s, timeout_s) or exposure is None:
            return None
        if self.clock.started_s + exposure.edge_s > self.clock.stopped_s:
            self._next = None
            return None
        if exposure.trigger == self._faults.get("camera-error"):
            raise DeviceError(f"{self._name} stopped responding at frame {exposure.trigger}")
        self._next = next(self._coming, None)
        return exposure

    def _expose(self, edges: Edges, busy_s: float, counts_triggers: bool) -> Iterator[Exposure]:
        burst = self._faults.get("late-camera")
        between_edges_s = edges.period_s / max(len(edges.within_period_s), 1)
        free_s = 0.0
        number = 0
        for trigger, edge_s in enumerate(edges.times_s()):
            if trigger == self._faults.get("stray-frame"):
                yield Exposure(number, trigger, edge_s, ready_s=edge_s, clock=self.clock)
                number += 1
            is_taken = edge_s >= free_s - _ROUNDING_S  # an edge that comes too early is ignored
            if is_taken:
                free_s = edge_s + busy_s
            if is_taken and trigger != self._faults.get("lose-frame"):
                ready_s = free_s
                if burst:
                    ready_s += (burst - trigger % burst) * between_edges_s
                yield Exposure(number, trigger, edge_s, ready_s, self.clock)
                number += 1
            elif counts_triggers:
                number += 1


class ExposingCamera:
    """The part of a simulated camera that is armed on edges, and waits for their frames."""

    description = "simulated"

    def __init__(self, name: str, faults: Mapping[str, int], counts_triggers: bool) -> None:
        self._name = name
        self._faults = faults
        self._counts_triggers = counts_triggers
        self._exposures: Exposures | None = None  # while it is armed

    def disarm(self) -> None:
        self._exposures = None

    def close(self) -> None:
        self.disarm()

    def _arm_on(self, edges: Edges, busy_s: float) -> None:
        self._exposures = Exposures(
            self._name,
            edges,
            busy_s=busy_s,
            faults=self._faults,
            counts_triggers=self._counts_triggers,
        )

    def _next_exposure(self, timeout_s: float) -> Exposure | None:
        if self._exposures is None:
            raise DeviceError(f"{self._name} is not armed")
        return self._exposures.wait_for_next(timeout_s)


def accepted_region(
    name: str, wanted: tuple[int, int], binning: int, sensor: tuple[int, int]
) -> tuple[int, int]:
    """Round unbinned rows and columns down as the sensor does, or raise if they do not fit it."""
    if binning not in _BINNINGS:
        raise DeviceError(f"{name}: binning must be 1, 2 or 4, not {binning}")
    for axis, size, largest in zip(("rows", "columns"), wanted, sensor, strict=True):
        if size > largest:
            raise DeviceError(f"{name}: {axis} = {size} exceeds the sensor's {largest}")
        if size < REGION_STEP_PX:
            raise DeviceError(f"{name}: {axis} = {size} is below the least, {REGION_STEP_PX}")
    rows, columns = wanted
    return rows - rows % REGION_STEP_PX, columns - columns % REGION_STEP_PX


def read_out(
    electrons: NDArray[np.float32],
    binning: int,
    noise: np.random.Generator,
    full_scale: int = FULL_SCALE,
) -> NDArray[np.uint16]:
    """Turn each pixel's mean electrons e into counts = offset + gain (e + noise).

    The noise has the variance e + (read noise × binning)². Its shot part is drawn as a Gaussian,
    which it cannot be told from under the read noise.
    """
    read_variance = (_READ_NOISE_ELECTRONS * binning) ** 2
    sigma = np.sqrt(electrons + np.float32(read_variance))
    electrons = electrons + sigma * noise.standard_normal(electrons.shape, np.float32)
    to_nearest = 0.5  # the conversion to integers rounds down
    counts = electrons * np.float32(_COUNTS_PER_ELECTRON) + np.float32(OFFSET_COUNTS + to_nearest)
    return counts.clip(0, full_scale).astype(np.uint16)


def _rising_edges_s(waveforms: Waveforms, line: str) -> tuple[float, ...]:
    levels = waveforms.digital[line].astype(int)
    samples = np.flatnonzero(np.diff(levels, prepend=0) > 0)
    return tuple((samples / waveforms.sample_rate_hz).tolist())
