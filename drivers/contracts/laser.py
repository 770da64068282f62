"""What every laser's driver promises."""

from typing import Any

import pytest

from drivers.contracts.common import Reading, expect
from drivers.errors import DeviceError
from drivers.laser import Laser


class LaserContract:
    """The tests of a `Laser`.

    Supply the fixtures `laser`, and `light_mw`, a function that says what reaches the sample.
    """

    tolerance = 1e-6  # of a power, as a share of it

    @pytest.fixture
    def power_mw(self, laser: Laser) -> float:
        """The power that is tried: the middle of the range, unless a subclass chooses another."""
        return sum(laser.power_range_mw) / 2

    def test_it_is_lit_only_between_on_and_off(
        self, laser: Laser, light_mw: Reading, power_mw: float
    ) -> None:
        expect("the light after connecting", light_mw(), 0)
        expect("the setpoint", laser.set_power_mw(power_mw), self._about(power_mw))
        expect("the light after setting the power", light_mw(), 0)
        laser.set_emission(True)
        laser.confirm_emission()
        expect("the light when on", light_mw(), self._about(power_mw))
        laser.set_emission(False)
        expect("the light when off", light_mw(), 0)

    def test_closing_goes_dark_and_can_be_repeated(
        self, laser: Laser, light_mw: Reading, power_mw: float
    ) -> None:
        laser.set_power_mw(power_mw)
        laser.set_emission(True)
        laser.close()
        laser.close()
        expect("the light after closing", light_mw(), 0)

    def test_a_power_out_of_range_is_refused_and_changes_nothing(
        self, laser: Laser, light_mw: Reading, power_mw: float
    ) -> None:
        _, highest_mw = laser.power_range_mw
        laser.set_power_mw(power_mw)
        with pytest.raises(DeviceError):
            laser.set_power_mw(1.1 * highest_mw)
        laser.set_emission(True)
        expect("the light after a refused power", light_mw(), self._about(power_mw))

    def _about(self, power_mw: float) -> Any:
        return pytest.approx(power_mw, rel=self.tolerance)
