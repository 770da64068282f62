"""A light source whose power and emission are switched by software."""

from typing import Protocol

from drivers.connections import Device


class Laser(Device, Protocol):
    """A driver leaves the laser dark when it connects and when it closes."""

    @property
    def power_range_mw(self) -> tuple[float, float]:
        """Lowest and highest setpoint. The lowest is often above zero."""

    def set_power_mw(self, power_mw: float) -> float:
        """Return the setpoint as read back. Emission is not changed."""

    def set_emission(self, on: bool) -> None:
        """Return once the laser confirms the new state; raise if it does not."""

    def confirm_emission(self) -> None:
        """Raise, with the cause, if a laser that was switched on has gone dark by itself."""
