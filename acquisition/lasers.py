"""All the lasers of a rig and the shutter after them, switched as one."""

import threading
from collections.abc import Callable, Collection, Mapping
from functools import partial

from acquisition.progress import Light
from drivers.accessories import Shutter
from drivers.errors import DeviceError
from drivers.laser import Laser


class Lasers:
    """Knows which lasers may be emitting, from one run to the next. Thread-safe.

    A laser that takes seconds to light stays on through a pause, if a gate, an AOM or the shutter
    blocks its beam. With `always_off`, none does.
    """

    def __init__(
        self, lasers: Mapping[str, Laser], shutter: Shutter | None, *, always_off: bool = False
    ) -> None:
        self._lasers = lasers
        self._shutter = shutter
        self._always_off = always_off
        self._emitting: set[str] = set()  # or not known to be dark
        self._behind_shutter: set[str] = set()  # emitting, and blocked by nothing else
        self._shutter_is_open = False
        self._awaits_clock = False  # they emit, and only their gates are closed
        self._lock = threading.Lock()
        self.light = Light.OFF

    def __getitem__(self, name: str) -> Laser:
        """The laser that has this name in `Rig.lasers`."""
        return self._lasers[name]

    def switch_on(
        self, names: Collection[str], cancelled: Callable[[], bool], *, behind_gates: bool = False
    ) -> None:
        """Return once these, and no others, can reach the sample; or soon after `cancelled`.

        With `behind_gates` they count as blanked, until `note_clock_started`.
        """
        with self._lock:
            if cancelled():
                return
            self.light = Light.STARTING
            for name in self._behind_shutter - set(names):
                self._switch_off(name)
            for name in names:
                self._emitting.add(name)
                self._lasers[name].set_emission(True, cancelled)
                if cancelled():
                    return
            if self._shutter:
                self._shutter_is_open = True
                self._shutter.set_open(True)
            self._awaits_clock = behind_gates
            self.light = Light.BLANKED if behind_gates else Light.ON

    def note_clock_started(self) -> None:
        """It never waits: whoever has the lock is making them dark."""
        if self._lock.acquire(blocking=False):
            if self._awaits_clock:
                self.light = Light.ON
            self._lock.release()

    def confirm(self, names: Collection[str]) -> None:
        """Raise, with the cause, if one of these has gone dark by itself."""
        for name in names:
            self._lasers[name].confirm_emission()

    def blank(self) -> None:
        """Keep the light from the sample for a pause, during which the clock is stopped."""
        with self._lock:
            self._darken([partial(self._blank, name) for name in sorted(self._emitting)])

    def switch_off(self, *, but: Collection[str] = ()) -> None:
        """Darken every laser that may be emitting. Those in `but` must be blanked already."""
        with self._lock:
            names = sorted(self._emitting - set(but))
            self._darken([partial(self._switch_off, name) for name in names])

    def switch_all_off(self) -> None:
        """Tell even those that should be dark already, since one may have been lit by hand."""
        with self._lock:
            self._emitting.update(self._lasers)
            self._shutter_is_open = True
        self.switch_off()

    def _darken(self, steps: list[Callable[[], None]]) -> None:
        """A step that fails does not keep the others from running."""
        self._awaits_clock = False
        errors = []
        for step in (self._close_shutter, *steps):
            try:
                step()
            except Exception as error:
                errors.append(error)
        if errors:
            self.light = Light.UNKNOWN
            if isinstance(errors[0], DeviceError):
                raise DeviceError(f"the light may still be on: {errors[0]}") from errors[0]
            raise errors[0]
        self.light = Light.BLANKED if self._emitting else Light.OFF

    def _close_shutter(self) -> None:
        if self._shutter and self._shutter_is_open:
            self._shutter.set_open(False)
            self._shutter_is_open = False

    def _blank(self, name: str) -> None:
        laser = self._lasers[name]
        if self._always_off or not laser.slow_to_light:
            self._switch_off(name)
        elif laser.blank():
            return
        elif self._shutter and not self._shutter_is_open:
            self._behind_shutter.add(name)
        else:
            self._switch_off(name)

    def _switch_off(self, name: str) -> None:
        self._lasers[name].set_emission(False)
        self._emitting.discard(name)
        self._behind_shutter.discard(name)
