"""What every driver of a protocol promises, as tests that a driver's own package can run.

Subclass a contract under a name that pytest collects, and supply the fixtures that it names:

    class TestMyLaser(LaserContract):
        @pytest.fixture
        def laser(self):
            with connect(MyLaser, port="COM3") as laser:
                yield laser

        @pytest.fixture
        def light_mw(self):
            return my_power_meter.read_mw

The tests light and move whatever they are given, so give them a stand-in, or clear the stage.
Pytest explains failed asserts only in test files, so each one here has its own message.
"""

from drivers.contracts.accessories import (
    FocusContract,
    ShutterContract,
    StageContract,
    TriggerContract,
    WheelContract,
)
from drivers.contracts.cameras import CameraContract, PlainCameraContract, read_frames
from drivers.contracts.common import DIGITAL_LINES, connect
from drivers.contracts.daq import DaqContract, EdgeStartContract
from drivers.contracts.laser import LaserContract
from drivers.contracts.signals import INPUTS, OUTPUTS, SignalContract

__all__ = [
    "DIGITAL_LINES",
    "INPUTS",
    "OUTPUTS",
    "CameraContract",
    "DaqContract",
    "EdgeStartContract",
    "FocusContract",
    "LaserContract",
    "PlainCameraContract",
    "ShutterContract",
    "SignalContract",
    "StageContract",
    "TriggerContract",
    "WheelContract",
    "connect",
    "read_frames",
]
