"""Wiring simulated devices the way a rig file says the real ones are wired."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from acquisition.ism.rig import ScannerDevice
from acquisition.rig import Device, LaserDevice
from acquisition.transim.rig import Actuator, CameraDevice, TransimRig
from app.rigs.files import RigFile
from drivers.errors import DeviceError
from reconstruction.ism.detectors import DetectorPose, detector_named
from reconstruction.ism.optics import Optics
from simulators.accessories import SimulatedFocus, SimulatedShutter, SimulatedStage, SimulatedWheel
from simulators.bench import Bench
from simulators.camera import SimulatedCamera
from simulators.daq import SimulatedDaq
from simulators.laser import SimulatedLaser
from simulators.light_sheet import LightPath, Mover
from simulators.point_scan import PointScanOptics
from simulators.scanner import SimulatedScanner
from simulators.specimen import Beads, Tissue

_PLAIN = {
    "daq": SimulatedDaq,
    "filter_wheel": SimulatedWheel,
    "focus": SimulatedFocus,
    "shutter": SimulatedShutter,
    "stage": SimulatedStage,
}


class Simulator:
    """Makes the simulated devices of one rig, all on one bench."""

    def __init__(self, file: RigFile, faults: Mapping[str, int]) -> None:
        self._rig, self._truth = file.rig, file.simulation
        beads_um, seed = self._truth.beads_um, self._truth.seed
        self.bench = Bench(Beads(beads_um) if beads_um else Tissue(seed), seed, faults)

    def make(self, kind: str, device: Device) -> Any:
        if isinstance(device, LaserDevice):
            return SimulatedLaser(self.bench, device.max_power_mw)
        if isinstance(device, ScannerDevice):
            return self._scanner(device)
        if isinstance(device, CameraDevice):
            return self._camera(device)
        return _PLAIN[kind](self.bench)

    def _scanner(self, device: ScannerDevice) -> SimulatedScanner:
        truth, detector = self._truth, detector_named(device.detector)
        assert detector.pitch_um is not None
        pitch_nm = 1e3 * detector.pitch_um / truth.magnification
        pose = DetectorPose(pitch_nm, truth.detector_rotation_rad, truth.detector_mirrored)
        path = PointScanOptics(Optics(**self._rig.optics.model_dump()), detector, pose)
        lag_us = device.lag_us if truth.mirror_lag_us is None else truth.mirror_lag_us
        gains = (device.y_um_per_volt, device.x_um_per_volt)
        return SimulatedScanner(self.bench, path, gains, lag_us * 1e-6)

    def _camera(self, device: CameraDevice) -> SimulatedCamera:
        rig = self._rig
        assert isinstance(rig, TransimRig)
        planes = rig.planes
        path = LightPath(
            trigger_line=device.trigger_line,
            gate_line=rig.laser.gate_line,
            scan=_mover(rig.scan_galvo),
            rescan=_mover(device.rescan_galvo),
            piezo=_mover(rig.piezo) if rig.piezo else None,
            pixel_um=planes.pixel_um,
            plane_origins_um=tuple(
                (rank * planes.spacing_um, rank * planes.stagger_y_um, rank * planes.stagger_x_um)
                for rank in device.planes
            ),
            plane_ranks=device.planes,
        )
        return SimulatedCamera(
            device.name,
            self.bench,
            path,
            faults=self.bench.faults if device is rig.cameras[-1] else {},
            replay=self._truth.replay,
            counts_triggers=self._truth.cameras_count_triggers,
        )


class Twinned:
    """A real device whose commands a simulated twin repeats, so simulated detectors see them."""

    _REPEATED = ("load", "start", "stop", "set_power_mw", "set_emission", "move_to")

    def __init__(self, real: Any, twin: Any) -> None:
        self._real, self._twin = real, twin

    def __getattr__(self, name: str) -> Any:
        if name not in self._REPEATED:
            return getattr(self._real, name)

        def both(*arguments: Any, **keywords: Any) -> Any:
            answer = getattr(self._real, name)(*arguments, **keywords)
            with suppress(DeviceError):  # the real device's limits are the ones that count
                getattr(self._twin, name)(*arguments, **keywords)
            return answer

        return both


def _mover(actuator: Actuator) -> Mover:
    return Mover(actuator.channel, actuator.um_per_volt, actuator.offset_v, actuator.lag_us * 1e-6)
