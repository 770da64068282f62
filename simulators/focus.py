"""A focus stage that settles at once."""

from drivers.errors import DeviceError
from simulators.bench import Bench


class SimulatedFocus:
    travel_um = (-50.0, 50.0)

    def __init__(self, bench: Bench) -> None:
        self._bench = bench

    def move_to(self, z_um: float) -> None:
        if not self.travel_um[0] <= z_um <= self.travel_um[1]:
            raise DeviceError(f"the focus stage cannot reach {z_um:g} µm")
        self._bench.focus_um = z_um

    def close(self) -> None:
        """There is no connection to release."""
