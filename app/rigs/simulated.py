"""Wiring simulated devices the way a rig file says the real ones are wired."""

from collections.abc import Mapping
from functools import cached_property

from acquisition.ism.rig import IsmRig, ScannerDevice
from acquisition.rig import Device, LaserDevice
from acquisition.transim.rig import Actuator, CameraDevice, DaqDevice, TransimRig
from app.rigs.files import RigFile
from reconstruction.ism.detectors import DetectorPose, detector_named
from reconstruction.ism.optics import Optics
from simulators.bench import Bench
from simulators.camera import SimulatedCamera
from simulators.daq import SimulatedDaq
from simulators.focus import SimulatedFocus
from simulators.laser import SimulatedLaser
from simulators.light_sheet import LightPath, Mover
from simulators.point_scan import PointScanOptics
from simulators.scanner import SimulatedScanner
from simulators.specimen import Beads, Tissue


class Site:
    """What a driver may need beyond its own table: the whole rig, and the bench if simulated."""

    def __init__(self, file: RigFile, faults: Mapping[str, int]) -> None:
        self.rig, self.simulation, self.faults = file.rig, file.simulation, faults

    @cached_property
    def bench(self) -> Bench:
        beads_um, seed = self.simulation.beads_um, self.simulation.seed
        return Bench(Beads(beads_um) if beads_um else Tissue(seed), seed, self.faults)


def laser(device: LaserDevice, site: Site) -> SimulatedLaser:
    return SimulatedLaser(site.bench, device.max_power_mw)


def focus(device: Device, site: Site) -> SimulatedFocus:
    return SimulatedFocus(site.bench)


def daq(device: DaqDevice, site: Site) -> SimulatedDaq:
    return SimulatedDaq(site.bench)


def scanner(device: ScannerDevice, site: Site) -> SimulatedScanner:
    assert isinstance(site.rig, IsmRig)
    truth, detector = site.simulation, detector_named(device.detector)
    assert detector.pitch_um is not None
    pitch_nm = 1e3 * detector.pitch_um / truth.magnification
    pose = DetectorPose(pitch_nm, truth.detector_rotation_rad, truth.detector_mirrored)
    path = PointScanOptics(Optics(**site.rig.optics.model_dump()), detector, pose)
    return SimulatedScanner(site.bench, path, (device.y_um_per_volt, device.x_um_per_volt))


def camera(device: CameraDevice, site: Site) -> SimulatedCamera:
    rig = site.rig
    assert isinstance(rig, TransimRig)
    planes = rig.planes
    path = LightPath(
        trigger_line=device.trigger_line,
        gate_line=rig.laser.gate_line,
        scan=_mover(rig.scan_galvo),
        rescan=_mover(device.rescan_galvo),
        piezo=_mover(rig.piezo),
        pixel_um=planes.pixel_um,
        plane_origins_um=tuple(
            (rank * planes.spacing_um, rank * planes.stagger_y_um, rank * planes.stagger_x_um)
            for rank in device.planes
        ),
        plane_ranks=device.planes,
    )
    return SimulatedCamera(
        device.name,
        site.bench,
        path,
        faults=site.faults if device is rig.cameras[-1] else {},
        replay=site.simulation.replay,
        counts_triggers=site.simulation.cameras_count_triggers,
    )


def _mover(actuator: Actuator) -> Mover:
    return Mover(actuator.channel, actuator.um_per_volt, actuator.offset_v, actuator.lag_us * 1e-6)
