"""Wiring simulated devices the way a rig file says the real ones are wired."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from acquisition.rig import Device, LaserDevice
from app.rigs.files import RigFile
from drivers.errors import DeviceError
from simulators.accessories import (
    SimulatedFocus,
    SimulatedShutter,
    SimulatedStage,
    SimulatedTrigger,
    SimulatedWheel,
)
from simulators.animal import TAIL
from simulators.bench import Bench, steady_drift
from simulators.bleaching import Bleaching
from simulators.daq import SimulatedDaq
from simulators.laser import SimulatedLaser
from simulators.signals import Wiring, cable_from
from simulators.specimen import Beads, Tissue

_PLAIN = {
    "filter_wheel": SimulatedWheel,
    "focus": SimulatedFocus,
    "shutter": SimulatedShutter,
    "stage": SimulatedStage,
    "trigger": SimulatedTrigger,
}
CAMERA_FAULTS = ("lose-frame", "late-camera", "camera-error", "stray-frame")


class Simulator(ABC):
    """Makes the simulated devices of one rig, all on one bench. Each kind adds its detectors."""

    def __init__(self, file: RigFile, faults: Mapping[str, int]) -> None:
        self.rig = file.rig
        self.truth = truth = file.simulation
        specimen = Beads(truth.beads_um) if truth.beads_um else Tissue(truth.seed)
        self.bench = Bench(specimen, truth.seed, faults, stage_error_um=truth.stage_error_um)
        if any(truth.drift_um_per_s):
            self.bench.drift = steady_drift(truth.drift_um_per_s)
        if truth.bleaching_dose_j_per_cm2:
            self.bench.bleaching = Bleaching(truth.bleaching_dose_j_per_cm2)

    def make(self, role: str, device: Device) -> Any:
        if isinstance(device, LaserDevice):
            return SimulatedLaser(self.bench, device.max_power_mw, self.line_of(device))
        if role == "daq":
            return SimulatedDaq(self.bench, self._wiring())
        if role in _PLAIN:
            return _PLAIN[role](self.bench)
        return self.detector(device)

    def _wiring(self) -> Wiring:
        outputs = {name: output.wired for name, output in self.rig.outputs.items()}
        inputs = {name: each.wired for name, each in self.rig.inputs.items()}
        sensors = {
            name: cable_from(output, outputs[output])
            for name, output in self.truth.cables.items()
            if output in outputs
        }
        if self.bench.animal:
            sensors.setdefault(TAIL, self.bench.animal.tail_v)
        return Wiring(outputs, inputs, sensors)

    def line_of(self, laser: LaserDevice) -> int:
        """The bench's laser line that its light is on."""
        return 1

    @abstractmethod
    def detector(self, device: Any) -> Any:
        """A scanner or camera that looks at the bench, from its table in the rig file."""

    @abstractmethod
    def possible_faults(self) -> tuple[str, ...]:
        """Those that the rig's simulated detectors can act out."""


class WithSimulatedTwin:
    """A real device whose commands a simulated twin repeats, so simulated detectors see them."""

    _REPEATED = (
        "load",
        "start",
        "stop",
        "set_power_mw",
        "set_emission",
        "move_to",
        "load_signals",
        "set_output",
    )

    def __init__(self, real: Any, twin: Any) -> None:
        self._real = real
        self._twin = twin

    def __getattr__(self, name: str) -> Any:
        if name not in self._REPEATED:
            return getattr(self._real, name)

        def both(*arguments: Any, **keywords: Any) -> Any:
            answer = getattr(self._real, name)(*arguments, **keywords)
            with suppress(DeviceError):  # the real device's limits are the ones that count
                getattr(self._twin, name)(*arguments, **keywords)
            return answer

        return both


class DaqWithSimulatedTwin(WithSimulatedTwin):
    """A real DAQ, whose twin hears no edge, and so starts once the card is seen to have."""

    def samples_played(self) -> int:
        played: int = self._real.samples_played()
        self._twin.catch_up(played)
        return played
