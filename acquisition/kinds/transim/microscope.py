"""Planning and sequencing TranSIM: the DAQ is the clock and each camera is a source."""

from collections.abc import Mapping
from dataclasses import dataclass

from acquisition.alternation import alternating_plan, alternating_waveforms
from acquisition.dark_frames import DarkFrames, triggers_only
from acquisition.errors import SettingsError
from acquisition.kinds.transim.chart import WaveformChart, chart_of
from acquisition.kinds.transim.geometry import CameraView, PlaneGeometry
from acquisition.kinds.transim.ramps import ramp_to
from acquisition.kinds.transim.rig import TransimRig, TransimSettings
from acquisition.kinds.transim.waveforms import exposure_ends_s, fewest_samples, volume_waveforms
from acquisition.microscope import Arrival, Lend, Microscope
from acquisition.plan import Plan
from acquisition.rig import set_laser_power
from acquisition.settings import Settings
from acquisition.signals.playing import Clock
from drivers.camera import Camera, CameraRequest, CameraSetup
from drivers.daq import WaveformOutput, Waveforms


class CameraSource:
    """One camera's frames as a stream."""

    def __init__(self, name: str, camera: Camera) -> None:
        self.streams = (name,)
        self._camera = camera

    def arm(self) -> None:
        self._camera.arm()

    def read(self, lend: Lend, timeout_s: float) -> Arrival | None:
        number = self._camera.read_into(lend(self.streams[0]), timeout_s)
        return None if number is None else Arrival(self.streams[0], number)

    def disarm(self) -> None:
        self._camera.disarm()


@dataclass(frozen=True)
class TransimSequencer:
    """The cameras and the DAQ's waveforms, made ready for one point."""

    plan: Plan
    lit_lasers: tuple[str, ...]
    sources: tuple[CameraSource, ...]
    rig: TransimRig
    daq: WaveformOutput
    waveforms: Waveforms  # a period for each of the plan's turns
    exposure_samples: int  # from a trigger until the first camera has finished exposing
    chart: WaveformChart
    dark_frames: DarkFrames

    def approach(self) -> None:
        first_v = {channel: volts[0] for channel, volts in self.waveforms.analog_v.items()}
        ramp_to(self.daq, self.rig, first_v)
        self.daq.load(self.waveforms, self.plan.rounds)

    def start_clock(self) -> None:
        self.daq.start()

    def blocks_clocked(self) -> int:
        period = self.waveforms.samples // self.plan.turns
        return (self.daq.samples_played() - self.exposure_samples) // period + 1

    def stop_clock(self) -> None:
        self.daq.stop()

    def park(self) -> None:
        """The piezo stays, so that the next run finds the same focus without settling again."""
        parked_v = {actuator.channel: actuator.offset_v for actuator in self.rig.actuators.values()}
        if piezo := self.rig.piezo:
            del parked_v[piezo.channel]
        ramp_to(self.daq, self.rig, parked_v)


@dataclass(frozen=True)
class TransimMicroscope(Microscope):
    """The open devices of a TranSIM rig."""

    rig: TransimRig
    daq: WaveformOutput
    cameras: Mapping[str, Camera]

    def clock(self) -> Clock:
        return Clock(self.daq, self.daq.accepted_rate_hz(self.rig.daq.sample_rate_hz))

    def prepare(self, settings: Settings, frames: int | None) -> TransimSequencer:
        assert isinstance(settings, TransimSettings)
        rig = self.rig
        if len(settings.colour_mw) > len(settings.colours):
            raise SettingsError(
                "colour_mw needs one power for each of the colours, and none is set"
            )
        request = CameraRequest(
            rows=max(8, settings.rows // settings.temporal_compression),
            columns=rig.planes.columns,
            binning=settings.binning,
            exposure_s=settings.exposure_ms * 1e-3,
            line_interval_s=settings.line_interval_us * 1e-6,
        )
        setups = {name: camera.configure(request) for name, camera in self.cameras.items()}
        geometry = _geometry(rig, setups, settings)
        sample_rate_hz = self.clock().rate_hz
        waveforms = volume_waveforms(rig, settings, setups, sample_rate_hz)
        powers_mw = {rig.laser_for(turn): self._set_power(turn) for turn in settings.turns()}
        plan = self.plan_point(
            settings,
            frames,
            geometry,
            frame_period_s=waveforms.samples / sample_rate_hz,
            laser_mw=powers_mw[rig.laser_for(settings)],
            compress=settings.compress,
        )
        chart = chart_of(rig, waveforms, setups[rig.cameras[0].name])
        if settings.alternate_colours:
            plan = alternating_plan(plan, rig, settings, list(powers_mw.values()))
            waveforms = alternating_waveforms(waveforms, rig, settings)
        dark_samples = fewest_samples(setups, sample_rate_hz)
        triggers = triggers_only(
            sample_rate_hz,
            dark_samples,
            trigger_lines=tuple(camera.trigger_line for camera in rig.cameras),
            gate_lines=tuple(rig.gate_lines.values()),
        )
        dark_period_s = dark_samples / sample_rate_hz
        first_exposed_s = min(map(exposure_ends_s, setups.values()))
        return TransimSequencer(
            plan=plan,
            lit_lasers=tuple(laser for laser, power_mw in powers_mw.items() if power_mw),
            sources=tuple(CameraSource(name, camera) for name, camera in self.cameras.items()),
            rig=rig,
            daq=self.daq,
            waveforms=waveforms,
            exposure_samples=int(first_exposed_s * sample_rate_hz),
            chart=chart,
            dark_frames=DarkFrames(
                self.cameras, request, setups, dark_period_s, self.daq, triggers
            ),
        )

    def _set_power(self, settings: Settings) -> float:
        laser = self.rig.laser_for(settings)
        return set_laser_power(
            self.lasers[laser], self.rig.lasers[laser], settings.power_mw, settings.power_setting
        )


def _geometry(
    rig: TransimRig, setups: Mapping[str, CameraSetup], settings: TransimSettings
) -> PlaneGeometry:
    regions = {(setup.frame_shape, setup.binning) for setup in setups.values()}
    if len(regions) > 1:
        found = ", ".join(f"{name} {setup.frame_shape}" for name, setup in setups.items())
        raise SettingsError(f"the cameras accepted different regions or binning: {found}")
    frame_shape, binning = regions.pop()
    pixel_um = (rig.planes.pixel_um * binning * settings.row_stretch, rig.planes.pixel_um * binning)
    plane_shape = (frame_shape[0], frame_shape[1] // len(rig.cameras[0].planes))
    alignment = None
    if rig.alignment:
        alignment = rig.alignment.fitted_to(plane_shape, pixel_um)
    return PlaneGeometry(
        frame_shape=frame_shape,
        binning=binning,
        pixel_size_um=pixel_um,
        alignment=alignment,
        spacing_um=rig.planes.spacing_um,
        stagger_um=(rig.planes.stagger_y_um, rig.planes.stagger_x_um),
        pan_y_um=settings.pan_y_um,
        cameras=tuple(
            CameraView(
                name=camera.name,
                planes=camera.planes,
                exposure_ms=setups[camera.name].exposure_s * 1e3,
                line_interval_us=setups[camera.name].line_interval_s * 1e6,
                counts_triggers=setups[camera.name].counts_triggers,
            )
            for camera in rig.cameras
        ),
    )
