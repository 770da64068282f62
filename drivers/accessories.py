"""The optional parts of a microscope."""

from typing import Protocol

from drivers.connections import Device


class XyStage(Device, Protocol):
    def position_um(self) -> tuple[float, float]:
        """As (y, x)."""

    def move_to(self, y_um: float, x_um: float) -> None:
        """Return once the stage has stopped there."""


class FilterWheel(Device, Protocol):
    @property
    def slots(self) -> int: ...

    def slot(self) -> int:
        """The one in the light path, from 0."""

    def select(self, slot: int) -> None:
        """Return once the wheel has stopped there."""


class Shutter(Device, Protocol):
    """Closed at connection and at `close`."""

    def set_open(self, is_open: bool) -> None: ...


class TriggerInput(Device, Protocol):
    """Latches rising edges, so that a short pulse is not missed between two looks."""

    def arm(self) -> None:
        """Forget earlier edges."""

    def has_fired(self) -> bool: ...
