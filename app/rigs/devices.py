"""Opening a rig's devices. This is the one place that chooses between drivers."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from acquisition.errors import SettingsError
from acquisition.ism.microscope import IsmMicroscope
from acquisition.ism.rig import IsmRig
from acquisition.rig import SIMULATED_DRIVER, Device
from acquisition.transim.microscope import TransimMicroscope
from acquisition.validation import suggestion
from app.rigs import simulated
from app.rigs.files import RigFile
from simulators.bench import FAULTS

# By kind of device and by the name that a rig file's `driver` gives.
DRIVERS: dict[str, dict[str, Callable[[Any, simulated.Site], Any]]] = {
    "camera": {SIMULATED_DRIVER: simulated.camera},
    "daq": {SIMULATED_DRIVER: simulated.daq},
    "focus": {SIMULATED_DRIVER: simulated.focus},
    "laser": {SIMULATED_DRIVER: simulated.laser},
    "scanner": {SIMULATED_DRIVER: simulated.scanner},
}


@contextmanager
def open_microscope(
    file: RigFile, faults: Mapping[str, int] | None = None
) -> Iterator[IsmMicroscope | TransimMicroscope]:
    rig = file.rig
    site = simulated.Site(file, _checked_faults(file, faults or {}))
    with ExitStack() as opened:

        def connect(kind: str, device: Device) -> Any:
            if device.driver not in DRIVERS[kind]:
                hint = suggestion(device.driver, DRIVERS[kind])
                raise SettingsError(f"{file.origin}: no {kind} driver '{device.driver}'; {hint}")
            driver = DRIVERS[kind][device.driver](device, site)
            opened.callback(driver.close)
            return driver

        laser = connect("laser", rig.laser)  # first, since connecting makes it dark
        if isinstance(rig, IsmRig):
            scanner, focus = connect("scanner", rig.scanner), connect("focus", rig.focus)
            yield IsmMicroscope(rig, scanner, laser, focus)
        else:
            daq = connect("daq", rig.daq)
            cameras = {camera.name: connect("camera", camera) for camera in rig.cameras}
            yield TransimMicroscope(rig, daq, cameras, laser)


def _checked_faults(file: RigFile, faults: Mapping[str, int]) -> Mapping[str, int]:
    is_ism = isinstance(file.rig, IsmRig)
    possible = [
        name for name in FAULTS if file.rig.simulated and (name == "fifo-overflow") == is_ism
    ]
    for name in faults:
        if name not in possible:
            hint = suggestion(name, possible) if possible else "only simulated rigs have faults"
            raise SettingsError(f"{file.origin} cannot simulate the fault '{name}'; {hint}")
    return faults
