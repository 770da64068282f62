"""What every rig has, whichever microscope it is."""

from collections.abc import Iterable

from pydantic import Field

from acquisition.errors import SettingsError
from acquisition.validation import Checked, Keyword
from drivers.laser import Laser

SIMULATED_DRIVER = "simulated"


class Device(Checked):
    driver: Keyword


class LaserDevice(Device):
    max_power_mw: float = Field(gt=0)


class OpticsDescription(Checked):
    excitation_nm: float = Field(ge=200, le=2000)
    emission_nm: float = Field(ge=200, le=2000)
    na: float = Field(ge=0.1, le=1.7)
    refractive_index: float = Field(ge=1, le=2)


def any_simulated(devices: Iterable[Device]) -> bool:
    return any(device.driver == SIMULATED_DRIVER for device in devices)


def set_laser_power(laser: Laser, described: LaserDevice, power_mw: float) -> float:
    """Give the dark laser its setpoint and return what it accepted. Zero means no light."""
    if power_mw == 0:
        return 0.0
    lowest_mw, highest_mw = laser.power_range_mw
    highest_mw = min(highest_mw, described.max_power_mw)
    if not lowest_mw <= power_mw <= highest_mw:
        raise SettingsError(
            f"laser_mw = {power_mw:g} is outside what this rig allows: "
            f"{lowest_mw:g} to {highest_mw:g} mW, or 0 for no light"
        )
    return laser.set_power_mw(power_mw)
