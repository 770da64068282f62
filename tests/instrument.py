"""The templates' instruments as stand-ins, plugged in where the vendors' libraries connect."""

import math
from types import SimpleNamespace

import nidaqmx.utils
import nifpga
import pymmcore_plus
import serial

from app.rigs.files import load_rig, rig_text
from app.rigs.simulated import Simulator
from simulators.standins.daqmx import DaqmxStandIn
from simulators.standins.fpga import FpgaStandIn
from simulators.standins.hamamatsu import HamamatsuCoreStandIn
from simulators.standins.lasers import ObisStandIn, SapphireStandIn
from simulators.standins.pi_controller import PiStandIn
from simulators.standins.serial_port import StandInPort

BITFILE = "SingleBoard-USB7856R-3_3V-40M91.lvbitx"


def plug_in(monkeypatch, folder, template, edits=(), simulation="", faults=None, **firmware):
    """Write the template, edited, and return it with the stand-ins that its drivers will find."""
    (folder / BITFILE).touch()
    text = rig_text(template).replace("C:\\bitfiles\\", f"{folder}/")
    for old, new in dict(edits).items():
        assert old in text
        text = text.replace(old, new)
    path = folder / f"{template}.toml"
    path.write_text(f"{text}\n[simulation]\n{simulation}\n", encoding="utf-8")
    file = load_rig(str(path))
    simulator = Simulator(file, faults or {})
    bench = simulator.bench
    parts = SimpleNamespace(rig=str(path), file=file, bench=bench, card=DaqmxStandIn(bench))
    parts.ports = {
        "COM3": SapphireStandIn(bench),
        "COM4": ObisStandIn(bench),
        "COM5": PiStandIn(bench),
    }
    monkeypatch.setattr(nidaqmx.utils, "_select_interpreter", lambda *_: parts.card)
    monkeypatch.setattr(
        serial, "serial_for_url", lambda n, **s: StandInPort(parts.ports.get(n), n, **s)
    )

    if template == "ism":

        def follow(output, volts):
            if output == 2:
                bench.focus_um = (volts - 5) * 10
            else:  # the AOM
                bench.set_transmission("aom", 0.2 * math.sin(volts * math.pi / 2) ** 2)

        bench.set_light_mw(1.0)
        parts.fpga = FpgaStandIn(
            simulator.make("scanner", file.rig.scanner), on_level=follow, **firmware
        )
        monkeypatch.setattr(nifpga, "Session", parts.fpga.connect)
    else:
        sensors = {camera.device: simulator.make("camera", camera) for camera in file.rig.cameras}
        monkeypatch.setattr(pymmcore_plus, "find_micromanager", lambda: str(folder))
        monkeypatch.setattr(pymmcore_plus, "CMMCorePlus", lambda **_: HamamatsuCoreStandIn(sensors))
    return parts
