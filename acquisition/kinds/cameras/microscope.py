"""Planning and sequencing plain cameras. The clock is the DAQ's, or else each camera's own."""

import math
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from acquisition.alternation import alternating_plan, alternating_waveforms
from acquisition.dark_frames import DarkFrames, triggers_only
from acquisition.errors import SettingsError
from acquisition.kinds.cameras.geometry import CamerasGeometry, Sensor
from acquisition.kinds.cameras.rig import CameraSettings, CamerasRig
from acquisition.microscope import Arrival, Lend, Microscope
from acquisition.plan import Plan
from acquisition.rig import set_laser_power
from acquisition.settings import Settings
from acquisition.signals.playing import Clock
from drivers.daq import WaveformOutput, Waveforms
from drivers.errors import DeviceError
from drivers.plain_camera import PlainCamera, PlainCameraRequest, PlainCameraSetup

_MARGIN_SAMPLES = 2  # for the jitter between a camera's clock and the card's
_FASTEST_BYTES_S = 1e9  # of a camera's link, which bounds the rate of one that cannot tell its own
_TRIAL_EXPOSURE_S = 0.01
_LEAST_TRIAL_S = 0.3
_CLOCK_SLACK_S = 60.0  # far more than a transfer takes, and far less than clocks differ by


class CameraSource:
    """A triggered camera's frames as a stream."""

    def __init__(self, name: str, camera: PlainCamera) -> None:
        self.streams = (name,)
        self._name = name
        self._camera = camera

    def arm(self) -> None:
        self._camera.arm()

    def read(self, lend: Lend, timeout_s: float) -> Arrival | None:
        stamp = self._camera.read_into(lend(self._name), timeout_s)
        return None if stamp is None else Arrival(self._name, stamp.number)

    def disarm(self) -> None:
        self._camera.disarm()


class FreeCameraSource(CameraSource):
    """A free-running camera's frames, each with its own time, from `start` until `stop`."""

    def __init__(self, name: str, camera: PlainCamera, exposure_s: float, period_s: float) -> None:
        super().__init__(name, camera)
        self._exposure_s = exposure_s
        self._period_s = period_s
        self._started_s = self._stopped_s = math.inf
        self.frames_taken = 0

    def arm(self) -> None:
        """It would start at once, before there is light."""

    def start(self, clock_started_s: float) -> None:
        self._started_s = clock_started_s
        self._camera.arm()

    def stop(self) -> None:
        self._stopped_s = min(self._stopped_s, time.perf_counter())

    def read(self, lend: Lend, timeout_s: float) -> Arrival | None:
        stamp = self._camera.read_into(lend(self._name), timeout_s)
        if stamp is None:
            return None
        earliest_s = self._started_s - _CLOCK_SLACK_S
        if not earliest_s < stamp.started_s < time.perf_counter() + _CLOCK_SLACK_S:
            raise DeviceError(f"{self._name} must time its frames by `time.perf_counter`")
        if stamp.started_s + self._exposure_s > self._stopped_s:
            return None  # the light went off before its exposure ended
        self.frames_taken = stamp.number + 1
        time_s = max(stamp.started_s - self._started_s, 0.0)
        return Arrival(self._name, stamp.number, late_s=time_s - stamp.number * self._period_s)


@dataclass(frozen=True)
class FreeSequencer:
    """Cameras that are started in turn, and then each keep their own pace."""

    plan: Plan
    lit_lasers: tuple[str, ...]
    sources: tuple[FreeCameraSource, ...]
    dark_frames: DarkFrames
    chart = None

    def approach(self) -> None:
        """There is nothing to move."""

    def start_clock(self) -> None:
        now_s = time.perf_counter()
        for source in self.sources:
            source.start(now_s)

    def blocks_clocked(self) -> int:
        """The point is over once the slowest camera has its frames."""
        taken = min(source.frames_taken for source in self.sources)
        return min(taken, self.plan.frames or taken)

    def stop_clock(self) -> None:
        for source in self.sources:
            source.stop()

    def park(self) -> None:
        """There is nothing to move."""


@dataclass(frozen=True)
class TriggeredSequencer:
    """Cameras that the DAQ triggers together, while it opens the laser's gate."""

    plan: Plan
    lit_lasers: tuple[str, ...]
    sources: tuple[CameraSource, ...]
    daq: WaveformOutput
    waveforms: Waveforms  # a period for each of the plan's turns
    lit_samples: int  # from a trigger until the last row of any camera has been exposed
    exposure_samples: int  # from a trigger until the first frame can have ended
    dark_frames: DarkFrames
    chart = None

    def approach(self) -> None:
        self.daq.load(self.waveforms, self.plan.rounds)

    def start_clock(self) -> None:
        self.daq.start()

    def blocks_clocked(self) -> int:
        played = self.daq.samples_played()
        period = self.waveforms.samples // self.plan.turns
        exposed = (played - self.exposure_samples) // period + 1
        if exposed == self.plan.frames and played < (exposed - 1) * period + self.lit_samples:
            return exposed - 1  # the light must stay on for a rolling shutter's last rows
        return exposed

    def stop_clock(self) -> None:
        self.daq.stop()

    def park(self) -> None:
        """There is nothing to move."""


@dataclass(frozen=True)
class CamerasMicroscope(Microscope):
    """The open devices of a rig of plain cameras."""

    rig: CamerasRig
    cameras: Mapping[str, PlainCamera]
    daq: WaveformOutput | None

    def clock(self) -> Clock | None:
        if not (self.daq and self.rig.daq):
            return None
        return Clock(self.daq, self.daq.accepted_rate_hz(self.rig.daq.sample_rate_hz))

    def prepare(self, settings: Settings, frames: int | None) -> FreeSequencer | TriggeredSequencer:
        assert isinstance(settings, CameraSettings)
        powers_mw = [self._set_power(turn) for turn in settings.turns()]
        request = PlainCameraRequest(
            exposure_s=settings.exposure_ms / 1e3,
            binning=settings.binning,
            rows=settings.rows,
            columns=settings.columns,
            triggered=self.daq is not None,
            interval_s=1 / settings.rate_hz if settings.rate_hz else None,
        )
        setups = {name: camera.configure(request) for name, camera in self.cameras.items()}
        if clock := self.clock():
            return self._triggered(clock, settings, frames, request, setups, powers_mw)
        return self._free_running(settings, frames, request, setups, powers_mw[0])

    def check_cameras_wait(self) -> None:
        """One that runs freely beside the DAQ would give frames with false times."""
        names = [device.name for device in self.rig.cameras if not device.is_simulated]
        real = {name: self.cameras[name] for name in names}
        settings = self.rig.settings
        request = PlainCameraRequest(
            _TRIAL_EXPOSURE_S, settings.binning, settings.rows, settings.columns, triggered=True
        )
        setups = {name: camera.configure(request) for name, camera in real.items()}
        with ExitStack() as armed:
            for name, setup in setups.items():
                armed.callback(real[name].disarm)
                real[name].arm()
                wait_s = max(_LEAST_TRIAL_S, 2 * setup.shortest_period_s)
                if real[name].read_into(np.empty(setup.frame_shape, np.uint16), wait_s):
                    raise SettingsError(
                        f"{name} took a frame with no trigger. Give it the `properties` that "
                        "select an external trigger, or remove [daq] to let the cameras run freely"
                    )

    def _set_power(self, settings: CameraSettings) -> float:
        rig = self.rig
        if len(settings.colour_mw) > len(settings.colours):
            raise SettingsError(
                "colour_mw needs one power for each of the colours, and none is set"
            )
        if settings.open_shutter and not rig.has_lamp:
            raise SettingsError("open_shutter is for a rig with a [shutter] and no [laser]")
        laser = rig.laser_for(settings)
        if laser in rig.lasers:
            return set_laser_power(
                self.lasers[laser], rig.lasers[laser], settings.power_mw, settings.power_setting
            )
        if settings.power_mw:
            advice = "; open_shutter lets its lamp through" if rig.has_lamp else ""
            raise SettingsError(
                f"{settings.power_setting} is set, but this rig has no [laser]{advice}"
            )
        return 0.0

    def _free_running(
        self,
        settings: CameraSettings,
        frames: int | None,
        request: PlainCameraRequest,
        setups: Mapping[str, PlainCameraSetup],
        laser_mw: float,
    ) -> FreeSequencer:
        shortest_s = max(setup.shortest_period_s for setup in setups.values())
        largest_bytes = max(2 * math.prod(setup.frame_shape) for setup in setups.values())
        period_s = max(shortest_s, largest_bytes / _FASTEST_BYTES_S)
        if settings.rate_hz:
            period_s = 1 / settings.rate_hz
            if period_s < shortest_s:
                raise _too_fast(settings.rate_hz, shortest_s)
        sources = tuple(
            FreeCameraSource(name, camera, setups[name].exposure_s, period_s)
            for name, camera in self.cameras.items()
        )
        plan = self._plan(settings, frames, setups, period_s, laser_mw)
        dark_frames = DarkFrames(self.cameras, request, setups, period_s)
        return FreeSequencer(plan, self._lit_lasers(settings, [laser_mw]), sources, dark_frames)

    def _triggered(
        self,
        clock: Clock,
        settings: CameraSettings,
        frames: int | None,
        request: PlainCameraRequest,
        setups: Mapping[str, PlainCameraSetup],
        powers_mw: list[float],
    ) -> TriggeredSequencer:
        rig = self.rig
        daq, sample_rate_hz = clock
        # Rows are exposed one after the other, so all get the same light only if it lasts so long.
        busy_s = max(setup.shortest_period_s for setup in setups.values())
        lit_samples = math.ceil(busy_s * sample_rate_hz)
        samples = fewest = lit_samples + _MARGIN_SAMPLES
        if settings.rate_hz:
            samples = round(sample_rate_hz / settings.rate_hz)
            if samples < fewest:
                raise _too_fast(settings.rate_hz, fewest / sample_rate_hz)

        lit_lasers = self._lit_lasers(settings, powers_mw)
        sample = np.arange(samples)
        digital = {line: sample < max(lit_samples // 2, 1) for line in rig.trigger_lines}
        for laser, line in rig.gate_lines.items():
            digital[line] = sample < (lit_samples if laser in lit_lasers else 0)
        waveforms = Waveforms(sample_rate_hz, analog_v={}, digital=digital)
        plan = self._plan(settings, frames, setups, samples / sample_rate_hz, powers_mw[0])
        if settings.alternate_colours:
            plan = alternating_plan(plan, rig, settings, powers_mw)
            waveforms = alternating_waveforms(waveforms, rig, settings)
        first_exposed_s = min(setup.exposure_s for setup in setups.values())
        gate_lines = tuple(rig.gate_lines.values())
        triggers = triggers_only(sample_rate_hz, fewest, tuple(rig.trigger_lines), gate_lines)
        dark_period_s = fewest / sample_rate_hz
        return TriggeredSequencer(
            plan=plan,
            lit_lasers=lit_lasers,
            sources=tuple(CameraSource(name, camera) for name, camera in self.cameras.items()),
            daq=daq,
            waveforms=waveforms,
            lit_samples=lit_samples,
            exposure_samples=max(int(first_exposed_s * sample_rate_hz), 1),
            dark_frames=DarkFrames(self.cameras, request, setups, dark_period_s, daq, triggers),
        )

    def _lit_lasers(self, settings: CameraSettings, powers_mw: list[float]) -> tuple[str, ...]:
        turns = zip(settings.turns(), powers_mw, strict=True)
        return tuple(self.rig.laser_for(turn) for turn, power_mw in turns if power_mw)

    def _plan(
        self,
        settings: CameraSettings,
        frames: int | None,
        setups: Mapping[str, PlainCameraSetup],
        period_s: float,
        laser_mw: float,
    ) -> Plan:
        sensors = tuple(
            _sensor(device.name, device.pixel_um, setups[device.name])
            for device in self.rig.cameras
        )
        geometry = CamerasGeometry(
            cameras=sensors, triggered=self.daq is not None, asked_rate_hz=settings.rate_hz
        )
        return self.plan_point(
            settings,
            frames,
            geometry,
            frame_period_s=period_s,
            laser_mw=laser_mw,
            lamp=settings.open_shutter,
            compress=settings.compress,
        )


def _sensor(name: str, pixel_um: float | None, setup: PlainCameraSetup) -> Sensor:
    pixel_size_um = None
    if pixel_um:
        pixel_size_um = (pixel_um * setup.binning, pixel_um * setup.binning)
    return Sensor(
        name=name,
        frame_shape=setup.frame_shape,
        binning=setup.binning,
        exposure_ms=setup.exposure_s * 1e3,
        full_scale=setup.full_scale,
        pixel_size_um=pixel_size_um,
        counts_triggers=setup.counts_triggers,
    )


def _too_fast(rate_hz: float, shortest_s: float) -> SettingsError:
    highest_hz = math.floor(100 / shortest_s) / 100
    return SettingsError(
        f"rate_hz = {rate_hz:g} is too fast for {1e3 * shortest_s:.4g} ms of exposure and readout: "
        f"the highest possible rate is {highest_hz:g} Hz"
    )
