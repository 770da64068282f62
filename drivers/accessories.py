"""The optional parts of a microscope."""

from typing import Protocol

from drivers.connections import Device


class XyStage(Device, Protocol):
    """A stage that moves the sample sideways, in its own coordinates."""

    def position_um(self) -> tuple[float, float]:
        """Where it is now, as (y, x)."""

    def move_to(self, y_um: float, x_um: float) -> None:
        """Return once the stage has stopped there."""


class FilterWheel(Device, Protocol):
    """A wheel or slider that puts one of its filters in the light path."""

    @property
    def slots(self) -> int:
        """How many places for a filter it has."""

    def slot(self) -> int:
        """The slot that is in the light path, counted from 0."""

    def select(self, slot: int) -> None:
        """Return once the wheel has stopped there."""


class Shutter(Device, Protocol):
    """A shutter in the beam, which its driver shuts when it connects and when it closes."""

    def set_open(self, is_open: bool) -> None:
        """Return once it has opened or shut; raise if it does not."""


class TriggerInput(Device, Protocol):
    """An input that latches rising edges, so that no short pulse is missed between two looks."""

    def arm(self) -> None:
        """Forget earlier edges."""

    def has_fired(self) -> bool:
        """Whether an edge has come since it was armed."""


class CardTrigger(TriggerInput, Protocol):
    """A trigger input on a DAQ, whose edges can also start that card's clock."""

    @property
    def terminal(self) -> str:
        """Where it is, as the driver of its card names it."""

    def edges(self) -> int:
        """How many rising edges have come since it was connected."""
