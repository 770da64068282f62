"""What every rig has, whichever microscope it is."""

from pydantic import ConfigDict, Field

from acquisition.errors import SettingsError
from acquisition.validation import Checked, Keyword
from drivers.laser import Laser
from drivers.light_control import AomTable

SIMULATED_DRIVER = "simulated"


class Device(Checked):
    """Its other keys belong to its driver, which checks them."""

    model_config = ConfigDict(extra="allow")

    driver: Keyword
    simulated: bool = False  # stands in for the driver, whose keys can then stay in the file

    @property
    def is_simulated(self) -> bool:
        return self.simulated or self.driver == SIMULATED_DRIVER


class LaserDevice(Device):
    max_power_mw: float = Field(gt=0)
    aom: AomTable | None = None


class OpticsDescription(Checked):
    excitation_nm: float = Field(ge=200, le=2000)
    emission_nm: float = Field(ge=200, le=2000)
    na: float = Field(ge=0.1, le=1.7)
    refractive_index: float = Field(ge=1, le=2)


class Rig(Checked):
    name: str
    objective: str = ""
    optics: OpticsDescription
    laser: LaserDevice
    focus: Device | None = None
    stage: Device | None = None
    filter_wheel: Device | None = None
    shutter: Device | None = None

    @property
    def devices(self) -> list[tuple[str, Device]]:
        """Each with its kind, the laser first, since connecting to it makes it dark."""
        return [(kind, device) for kind, device in self if isinstance(device, Device)]

    @property
    def simulated(self) -> bool:
        return any(device.is_simulated for _, device in self.devices)


def set_laser_power(laser: Laser, described: LaserDevice, power_mw: float) -> float:
    """Give the dark laser its setpoint and return what it accepted. Zero means no light."""
    if power_mw == 0:
        return 0.0
    lowest_mw, highest_mw = laser.power_range_mw
    highest_mw = min(highest_mw, described.max_power_mw)
    if not lowest_mw <= power_mw <= highest_mw:
        allowed = f"{lowest_mw:g} to " * (lowest_mw != highest_mw) + f"{highest_mw:g} mW"
        raise SettingsError(
            f"laser_mw = {power_mw:g} is outside what this rig allows: {allowed}, or 0 for no light"
        )
    return laser.set_power_mw(power_mw)
