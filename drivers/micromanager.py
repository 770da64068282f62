"""Micro-Manager cores, and the stage, filter wheel and shutter that they drive."""

import os
import time
from collections import defaultdict, deque
from contextlib import AbstractContextManager
from pathlib import Path
from threading import Lock
from typing import Any

from pydantic import Field

from drivers.connections import Connections, Options, reporting
from drivers.errors import DeviceError

_UNLOAD_PAUSE_S = 0.2  # unloading a camera just after stopping it has crashed its adapter
_MOST_SORTED_FRAMES = 200


class MicroManagerOptions(Options):
    adapter: str
    device: str
    folder: str | None = None  # Micro-Manager's; found by itself if it is in the usual place
    core: str = "main"  # devices that name the same core share it
    setup_properties: dict[str, str | int | float] = Field({})  # set before initialisation
    properties: dict[str, str | int | float] = Field({})  # set after it, in this order
    move_timeout_s: float = Field(30.0, gt=0, le=600)


class Core:
    def __init__(self, folder: str | None) -> None:
        os.environ["PYMM_SIGNALS_BACKEND"] = "psygnal"  # otherwise it looks for Qt
        import pymmcore_plus

        folder = folder or pymmcore_plus.find_micromanager()
        if not folder or not Path(folder).is_dir():
            where = f"is not in {folder}" if folder else "was not found"
            raise DeviceError(
                f"Micro-Manager {where}: install it, and name its `folder` in the rig file"
            )
        self.api: Any = pymmcore_plus.CMMCorePlus(mm_path=folder)
        self.api.setAutoShutter(False)
        self._sorted: defaultdict[str, deque[tuple[Any, int]]] = defaultdict(deque)
        self._lock = Lock()

    def next_frame(self, label: str) -> tuple[Any, int] | None:
        """Cameras of one core share its buffer, so whoever reads it sorts for the others."""
        with self._lock:
            while not self._sorted[label] and self.api.getRemainingImageCount():
                image, tags = self.api.popNextImageAndMD()
                waiting = self._sorted[tags["Camera"]]
                if len(waiting) >= _MOST_SORTED_FRAMES:
                    raise DeviceError(f"the frames of {tags['Camera']} are not being read")
                waiting.append((image, int(tags["ImageNumber"])))
            return self._sorted[label].popleft() if self._sorted[label] else None

    def forget_frames(self) -> None:
        with self._lock:
            self.api.clearCircularBuffer()
            self._sorted.clear()

    def close(self) -> None:
        time.sleep(_UNLOAD_PAUSE_S)
        with reporting("Micro-Manager", RuntimeError):
            self.api.unloadAllDevices()


class MicroManagerDevice:
    Options: type[MicroManagerOptions] = MicroManagerOptions

    def __init__(self, options: MicroManagerOptions, connections: Connections) -> None:
        self.description = f"{options.device} of {options.adapter}"
        with self._reporting():
            name = f"Micro-Manager core {options.core}"
            self._core = connections.shared(name, lambda: Core(options.folder), Core.close)
            self._api = api = self._core.api
            if options.device not in (found := api.getAvailableDevices(options.adapter)):
                raise DeviceError(
                    f"{self.description} was not found; there is {', '.join(found) or 'none'}"
                )
            self._label = f"{options.device} {len(api.getLoadedDevices())}"
            api.loadDevice(self._label, options.adapter, options.device)
            self._set_all(options.setup_properties)
            api.initializeDevice(self._label)
            self._set_all(options.properties)
            api.setTimeoutMs(round(1e3 * options.move_timeout_s))

    def close(self) -> None:
        """Its core unloads it."""

    def _set_all(self, properties: dict[str, Any]) -> None:
        """Names and values vary between versions of an adapter, so say which this one has."""
        api, label = self._api, self._label
        for name, value in properties.items():
            if not api.hasProperty(label, name):
                known = ", ".join(api.getDevicePropertyNames(label))
                raise DeviceError(f"{self.description} has no property '{name}'; it has {known}")
            allowed = api.getAllowedPropertyValues(label, name)
            if allowed and str(value) not in allowed:
                raise DeviceError(
                    f"{self.description}: '{name}' takes {', '.join(allowed)}, not {value}"
                )
            api.setProperty(label, name, value)

    def _reporting(self) -> AbstractContextManager[None]:
        return reporting(self.description, RuntimeError, ValueError, IndexError, OSError)


class MicroManagerStage(MicroManagerDevice):
    def position_um(self) -> tuple[float, float]:
        with self._reporting():
            x_um, y_um = self._api.getXYPosition(self._label)
        return y_um, x_um

    def move_to(self, y_um: float, x_um: float) -> None:
        with self._reporting():
            self._api.setXYPosition(self._label, x_um, y_um)
            self._api.waitForDevice(self._label)


class MicroManagerWheel(MicroManagerDevice):
    @property
    def slots(self) -> int:
        with self._reporting():
            return self._api.getNumberOfStates(self._label)

    def slot(self) -> int:
        with self._reporting():
            return self._api.getState(self._label)

    def select(self, slot: int) -> None:
        with self._reporting():
            self._api.setState(self._label, slot)
            self._api.waitForDevice(self._label)


class MicroManagerShutter(MicroManagerDevice):
    def __init__(self, options: MicroManagerOptions, connections: Connections) -> None:
        super().__init__(options, connections)
        self.set_open(False)

    def set_open(self, is_open: bool) -> None:
        with self._reporting():
            self._api.setShutterOpen(self._label, is_open)
            self._api.waitForDevice(self._label)
            if self._api.getShutterOpen(self._label) != is_open:
                raise DeviceError(f"{self.description} did not {'open' if is_open else 'close'}")

    def close(self) -> None:
        self.set_open(False)
