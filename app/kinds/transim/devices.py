"""Putting a TranSIM together, from real devices or simulated ones."""

from dataclasses import replace

import numpy as np

from acquisition.kinds.transim.microscope import TransimMicroscope
from acquisition.kinds.transim.ramps import DaqPiezo
from acquisition.kinds.transim.rig import Actuator, CameraDevice, TransimRig
from acquisition.rig import LaserDevice
from app.rigs.devices import OpenDevices
from app.rigs.simulated import CAMERA_FAULTS, Simulator
from simulators.camera import SimulatedCamera
from simulators.light_sheet import LightPath, Mover

_PLANE_ERRORS_STREAM = 6  # keeps their random numbers apart from the specimen's and the noise's


def assemble(rig: TransimRig, devices: OpenDevices) -> TransimMicroscope:
    daq = devices.by_name["daq"]
    accessories = devices.accessories
    if rig.piezo:
        accessories = replace(accessories, focus=DaqPiezo(daq, rig, rig.piezo))
    cameras = {camera.name: devices.by_name[f"camera {camera.name}"] for camera in rig.cameras}
    return TransimMicroscope(rig, devices.lasers, accessories, daq, cameras)


class TransimSimulator(Simulator):
    """Simulates cameras that see what the DAQ's waveforms light. The last one has the faults."""

    rig: TransimRig

    def line_of(self, laser: LaserDevice) -> int:
        """In the order of their gates, so that two can emit at once, each with its own power."""
        return 1 + [id(each) for each in self.rig.lasers.values()].index(id(laser))

    def possible_faults(self) -> tuple[str, ...]:
        return CAMERA_FAULTS if self.rig.cameras[-1].is_simulated else ()

    def detector(self, device: CameraDevice) -> SimulatedCamera:
        rig, truth = self.rig, self.truth
        path = LightPath(
            trigger_line=device.trigger_line,
            gate_lines=tuple(rig.gate_lines.values()),
            scan=_mover(rig.scan_galvo, truth.mirror_lag_us),
            rescan=_mover(device.rescan_galvo, truth.mirror_lag_us),
            piezo=_mover(rig.piezo) if rig.piezo else None,
            pixel_um=rig.planes.pixel_um,
            plane_origins_um=tuple(map(self._origin_um, device.planes)),
            plane_ranks=device.planes,
        )
        return SimulatedCamera(
            device.name,
            self.bench,
            path,
            faults=self.bench.faults if device is rig.cameras[-1] else {},
            replay=truth.replay,
            counts_triggers=truth.cameras_count_triggers,
        )

    def _origin_um(self, rank: int) -> tuple[float, float, float]:
        """Where that plane really lies, as (z, y, x)."""
        planes = self.rig.planes
        step_um = np.array([planes.spacing_um, planes.stagger_y_um, planes.stagger_x_um])
        random = np.random.default_rng([self.truth.seed, _PLANE_ERRORS_STREAM, rank])
        error_um = self.truth.plane_error_um * random.uniform(-1, 1, size=3)
        z_um, y_um, x_um = rank * step_um + error_um
        return z_um, y_um, x_um


def _mover(actuator: Actuator, lag_us: float | None = None) -> Mover:
    if lag_us is None:
        lag_us = actuator.lag_us
    return Mover(actuator.channel, actuator.um_per_volt, actuator.offset_v, lag_us * 1e-6)
