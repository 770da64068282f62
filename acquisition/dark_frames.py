"""A few frames with no light, which tell what each camera of a recording reads in the dark."""

import logging
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from acquisition.files.dark_levels import DarkLevel
from drivers.daq import WaveformOutput, Waveforms
from drivers.errors import DeviceError

_FRAMES = 3
_LEAST_FRAMES = 2  # for their noise
_LONGEST_S = 0.5  # slower cameras are not measured, since the run would have to wait
_TRANSFER_S = 0.5  # for the last frame to arrive
_READ_TIMEOUT_S = 0.01
_PATCH_PX = 16
_MOST_UNEVEN = 0.35  # between patches, in units of a pixel's noise

_log = logging.getLogger("photonloom")


class _Camera(Protocol):
    """What both kinds of camera have in common."""

    def configure(self, request: Any) -> Any: ...

    def arm(self) -> None: ...

    def read_into(self, frame: NDArray[np.uint16], timeout_s: float) -> object: ...

    def disarm(self) -> None: ...


@dataclass(frozen=True)
class DarkFrames:
    """How to take them with cameras that are configured for a point, and leave those so.

    The caller has made the lasers dark. With a `daq`, only the cameras' triggers are played:
    every gate stays low, and no analog output changes.
    """

    cameras: Mapping[str, _Camera]
    request: object
    setups: Mapping[str, Any]  # what the cameras made of the request
    period_s: float
    daq: WaveformOutput | None = None
    triggers: Waveforms | None = None  # one period

    def measure(self, must_end: Callable[[], bool], *, after_run: bool) -> dict[str, DarkLevel]:
        """By camera, without those that could not be measured or that saw light."""
        if _FRAMES * self.period_s > _LONGEST_S or must_end():
            return {}
        try:
            if after_run:
                self._configure_again()
            frames = self._take(must_end)
        except DeviceError as error:  # if it lasts, the run itself reports it
            _log.warning("the dark frames could not be taken: %s", error)
            frames = {}
        if must_end():
            return {}
        if not after_run:
            self._configure_again()
        levels = {name: dark_level_of(taken) for name, taken in frames.items()}
        return {name: level for name, level in levels.items() if level}

    def _take(self, must_end: Callable[[], bool]) -> dict[str, list[NDArray[np.uint16]]]:
        frames: dict[str, list[NDArray[np.uint16]]] = {name: [] for name in self.cameras}
        with ExitStack() as ending:
            for camera in self.cameras.values():
                ending.callback(camera.disarm)
            if self.daq and self.triggers:
                ending.callback(self.daq.stop)
                self.daq.load(self.triggers, _FRAMES)
            for camera in self.cameras.values():
                camera.arm()
            if self.daq:
                self.daq.start()
            deadline_s = time.perf_counter() + _FRAMES * self.period_s + _TRANSFER_S
            while waiting := [name for name, taken in frames.items() if len(taken) < _FRAMES]:
                if must_end() or time.perf_counter() > deadline_s:
                    break
                if self.daq:
                    self.daq.samples_played()  # which feeds its watchdog
                for name in waiting:
                    frame = np.empty(self.setups[name].frame_shape, np.uint16)
                    if self.cameras[name].read_into(frame, _READ_TIMEOUT_S) is not None:
                        frames[name].append(frame)
        return frames

    def _configure_again(self) -> None:
        """Stopping changes the exposure of some cameras."""
        for name, camera in self.cameras.items():
            if camera.configure(self.request) != self.setups[name]:
                raise DeviceError(f"{name} did not accept the same settings a second time")


def triggers_only(
    sample_rate_hz: float, samples: int, trigger_lines: tuple[str, ...], gate_lines: tuple[str, ...]
) -> Waveforms:
    """One period, which moves nothing and keeps every gate low."""
    digital = {line: np.arange(samples) < samples // 2 for line in trigger_lines}
    digital |= {line: np.zeros(samples, bool) for line in gate_lines}
    return Waveforms(sample_rate_hz, analog_v={}, digital=digital)


def dark_level_of(frames: list[NDArray[np.uint16]]) -> DarkLevel | None:
    """None unless they look dark: even and steady to within their noise, and not clipped."""
    if len(frames) < _LEAST_FRAMES:
        return None
    noise = float(np.subtract(frames[-1], frames[-2], dtype=np.float32).std() / np.sqrt(2))
    if not noise:
        return None
    patches = np.array([_patch_means(frame) for frame in frames])
    if patches.std() > _MOST_UNEVEN * noise:
        return None
    columns = np.mean([frame.mean(axis=0, dtype=np.float32) for frame in frames], axis=0)
    if columns.mean() < noise:  # the true level is below zero, or too near it to be read
        return None
    return DarkLevel(columns, noise, len(frames))


def _patch_means(frame: NDArray[np.uint16]) -> NDArray[np.float32]:
    side_px = min(_PATCH_PX, max(min(frame.shape) // 2, 1))
    rows, columns = (length // side_px for length in frame.shape)
    strips = frame[: rows * side_px, : columns * side_px].reshape(rows, side_px, -1)
    return strips.mean(axis=1, dtype=np.float32).reshape(rows, columns, side_px).mean(axis=2)
