"""An sCMOS camera like the ORCA-Flash4.0, firing on the edges that the simulated DAQ plays."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from drivers.camera import CameraRequest, CameraSetup
from drivers.errors import DeviceError
from simulators.bench import Bench, now_s
from simulators.following import Follower
from simulators.light_sheet import LightPath, SheetImage
from simulators.sensor import FULL_SCALE, Edges, ExposingCamera, Exposure, accepted_region, read_out
from simulators.signals import History

_SENSOR_SHAPE = (2048, 2048)
_FASTEST_LINE_S = 9.74436e-6
_DELAY_LINES = 9  # from a trigger to the first row's exposure
_OVERHEAD_LINES = 10  # between the end of one frame and the next trigger
_ROUNDING_LINES = 1e-9
_REPLAYED_FRAMES = 4
_REPLAYED_STEP_S = 0.05  # of the specimen's activity, between the frames that are replayed
_DRIVER_BUFFER_S = 2.0


class SimulatedCamera(ExposingCamera):
    """A camera with a rolling shutter, which sees the light sheet.

    With `replay`, a few frames are rendered at arming and then repeated, at any rate.
    Pixel [0, 0] of a replayed frame holds its trigger number. They neither move nor fade.
    """

    def __init__(
        self,
        name: str,
        bench: Bench,
        path: LightPath,
        *,
        faults: Mapping[str, int],
        replay: bool = False,
        counts_triggers: bool = True,
    ) -> None:
        super().__init__(name, faults, counts_triggers)
        self._bench = bench
        self._path = path
        self._replay = replay
        # One for each trigger in a period of the waveforms, or none if they make no sheet.
        self._images: list[SheetImage] = []
        self._outputs: Mapping[str, History] = {}
        self._replayed: dict[tuple[int, float], NDArray[np.uint16]] = {}  # by place and power

    def configure(self, request: CameraRequest) -> CameraSetup:
        wanted = (request.rows, request.columns)
        rows, columns = accepted_region(self._name, wanted, request.binning, _SENSOR_SHAPE)
        line_s = max(request.line_interval_s, _FASTEST_LINE_S)
        exposure_s = math.ceil(request.exposure_s / line_s - _ROUNDING_LINES) * line_s
        self._setup = CameraSetup(
            rows=rows,
            columns=columns,
            binning=request.binning,
            exposure_s=exposure_s,
            line_interval_s=line_s,
            trigger_delay_s=_DELAY_LINES * line_s,
            shortest_period_s=exposure_s + (rows + _OVERHEAD_LINES) * line_s,
            counts_triggers=self._counts_triggers,
        )
        return self._setup

    def arm(self) -> None:
        playback = self._bench.playbacks[-1]
        edges = Edges.on_line(playback, self._path.trigger_line)
        self._noise = self._bench.new_noise()
        self._replayed = {}
        self._outputs = playback.outputs
        self._images = []
        waveforms = playback.waveforms
        if waveforms.analog_v or any(waveforms.digital[g].any() for g in self._path.gate_lines):
            self._images = [
                SheetImage(self._bench, self._path, self._setup, waveforms, edge_s)
                for edge_s in edges.within_period_s
            ]
        self._follower = Follower(self._bench)
        self._follow(now_s())
        if self._replay and self._images:
            power_mw = self._bench.setpoint_mw
            for place in range(_REPLAYED_FRAMES):
                time_s = place * _REPLAYED_STEP_S
                self._replayed[place, power_mw] = self._render(place, time_s, power_mw)
        self._arm_on(edges, self._setup.shortest_period_s)

    def read_into(self, frame: NDArray[np.uint16], timeout_s: float) -> int | None:
        exposure = self._next_exposure(timeout_s)
        if exposure is None:
            return None
        started_s = exposure.clock.started_s
        light_mw = self._bench.light_mw(started_s + exposure.edge_s)
        if image := self._image_of(exposure.trigger):
            light_mw *= self._bench.share_on(image.laser_line)
        if not self._replay:
            self._follow(started_s + exposure.edge_s)
            frame[:] = self._render(exposure.trigger, exposure.edge_s, light_mw)
            if image:
                image.bleach(light_mw)
        elif now_s() > started_s + exposure.ready_s + _DRIVER_BUFFER_S:
            raise DeviceError(f"{self._name}: its buffer overflowed at frame {exposure.trigger}")
        else:
            self._replay_into(frame, exposure, light_mw)
        return exposure.number

    def _replay_into(self, frame: NDArray[np.uint16], exposure: Exposure, light_mw: float) -> None:
        key = (exposure.trigger % _REPLAYED_FRAMES, light_mw)
        if key not in self._replayed:
            self._replayed[key] = self._render(exposure.trigger, exposure.edge_s, light_mw)
        frame[:] = self._replayed[key]
        frame[0, 0] = exposure.trigger % (FULL_SCALE + 1)

    def _follow(self, at_s: float) -> None:
        if self._follower.needs_rendering(at_s):
            for image in self._images:
                image.look_at(self._follower.field_um)

    def _image_of(self, trigger: int) -> SheetImage | None:
        return self._images[trigger % len(self._images)] if self._images else None

    def _render(self, trigger: int, time_s: float, light_mw: float) -> NDArray[np.uint16]:
        if image := self._image_of(trigger):
            electrons = image.electrons(time_s, light_mw, self._outputs)
        else:
            electrons = np.zeros(self._setup.frame_shape, np.float32)
        return read_out(electrons, self._setup.binning, self._noise)
