"""The real drivers, by a device's role and by the name that a rig file's `driver` gives."""

from typing import Any

from pydantic import create_model

from acquisition.errors import SettingsError
from acquisition.rig import SIMULATED_DRIVER, Device
from acquisition.validation import Checked, suggestion, validated
from app.registry import Registry
from drivers.connections import Options

# Named, not imported, so that a vendor's library loads only for rigs that use it.
_BUILT_IN = {
    "camera": {
        "micromanager": "drivers.micromanager_camera:MicroManagerCamera",
        "orca-flash4": "drivers.orca_flash4:OrcaFlash4",
    },
    "daq": {"ni-daqmx": "drivers.ni_daq:NiDaq"},
    "filter_wheel": {"micromanager": "drivers.micromanager:MicroManagerWheel"},
    "focus": {
        "analog": "drivers.analog:AnalogFocus",
        "micromanager": "drivers.micromanager:MicroManagerFocus",
        "pi-gcs": "drivers.pi_gcs:PiFocus",
    },
    "laser": {
        "gated": "drivers.light_control:FixedLaser",
        "obis": "drivers.obis:Obis",
        "sapphire": "drivers.sapphire:Sapphire",
        "shuttered": "drivers.light_control:FixedLaser",
    },
    "plain_camera": {"micromanager": "drivers.micromanager_plain_camera:MicroManagerPlainCamera"},
    "scanner": {"brighteyes-fpga": "drivers.spad_fpga:SpadFpga"},
    "shutter": {"micromanager": "drivers.micromanager:MicroManagerShutter"},
    "stage": {"micromanager": "drivers.micromanager:MicroManagerStage"},
    "trigger": {"ni-daqmx": "drivers.ni_trigger:NiTrigger"},
}
ROLES = tuple(_BUILT_IN)


def drivers_for(role: str) -> Registry[type]:
    """With those of other packages, from the entry points `photonloom.drivers.ROLE`."""
    return Registry(f"{role} driver", f"drivers.{role}", type, _BUILT_IN.get(role, {}))


def driver_for(role: str, device: Device, origin: str) -> tuple[Any, Any]:
    """The driver's class, None for the simulator, and its checked options."""
    drivers = drivers_for(device.driver_group or role)
    driver: Any = None
    if device.driver in drivers:
        driver = drivers[device.driver]
    elif device.driver != SIMULATED_DRIVER:
        hint = suggestion(device.driver, [*drivers, SIMULATED_DRIVER])
        raise SettingsError(f"{origin}: no {role} driver '{device.driver}'; {hint}")
    own_keys = getattr(driver, "Options", Options)
    # Checked as one table, so that a mistyped key is compared with all that it could be.
    common_names = [name for name in type(device).model_fields if name not in own_keys.model_fields]
    common_keys: dict[str, Any] = dict.fromkeys(common_names, (Any, None))
    bases: Any = (own_keys,)
    if not issubclass(own_keys, Checked):
        bases += (Checked,)  # which reads numbers with a comma or a unit
    table = create_model("Table", __base__=bases, **common_keys)
    return driver, validated(table, dict(device), f"{origin}, [{role}]")
