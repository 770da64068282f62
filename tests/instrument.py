"""The templates' instruments as stand-ins, plugged in where the vendors' libraries connect."""

from types import SimpleNamespace

import nidaqmx.utils
import serial

from app.rigs.files import load_rig, rig_text
from simulators.standins.daqmx_signals import DaqmxSignalsStandIn
from simulators.standins.lasers import ObisStandIn, SapphireStandIn
from simulators.standins.pi_controller import PiStandIn
from simulators.standins.serial_port import StandInPort
from tests.plug_cameras import plug_in_cameras
from tests.plug_fpga import plug_in_fpga

BITFILE = "SingleBoard-USB7856R-3_3V-40M91.lvbitx"


def plug_in(monkeypatch, folder, template, edits=(), simulation="", faults=None, **firmware):
    """Write the template, edited, and return it with the stand-ins that its drivers will find."""
    (folder / BITFILE).touch()
    text = rig_text(template).replace("C:\\bitfiles\\", f"{folder}/")
    for old, new in dict(edits).items():
        assert old in text
        text = text.replace(old, new)
    # The stand-ins answer at once and have no power to settle, so these waits would be for nothing.
    text = text.replace('\ndriver = "sapphire"', '\nsettling_s = 0.05\ndriver = "sapphire"')
    monkeypatch.setattr("drivers.serial_line._QUIET_S", 0.002)
    path = folder / f"{template}.toml"
    path.write_text(f"{text}\n[simulation]\n{simulation}\n", encoding="utf-8")
    file = load_rig(str(path))
    simulator = file.kind.simulator.load()(file, faults or {})
    bench = simulator.bench
    parts = SimpleNamespace(rig=str(path), file=file, bench=bench, card=DaqmxSignalsStandIn(bench))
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
        plug_in_fpga(monkeypatch, parts, simulator, **firmware)
    else:
        plug_in_cameras(monkeypatch, parts, simulator, folder)
    return parts
