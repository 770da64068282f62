"""A camera that sees the specimen in widefield, running freely or on the simulated DAQ's edges."""

import zlib
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from drivers.errors import DeviceError
from drivers.plain_camera import FrameStamp, PlainCameraRequest, PlainCameraSetup
from simulators.bench import Bench, OwnClock, Playback, now_s
from simulators.bleaching import Bleaching
from simulators.following import Follower
from simulators.sensor import Edges, ExposingCamera, Exposure, accepted_region, read_out
from simulators.widefield import View, WidefieldImage

_READOUT_S_PER_ROW = 10e-6
_LARGEST_CLOCK_ERROR = 1e-4  # of a cheap quartz
_BEAM_AREA_UM2 = 1e6  # the laser's power is spread over this, and a stop cuts it to the field
_INDICATOR_LINE = 1  # the other laser lines excite a marker


class SimulatedPlainCamera(ExposingCamera):
    """A camera with a global shutter, whose own clock is slightly wrong.

    `pixel_um` is unbinned and in the sample. `gate_lines` gives the DAQ's line that gates a
    laser, by that laser's line on the bench. A triggered camera needs its `trigger_line`, and is
    armed once the DAQ is loaded.
    """

    def __init__(
        self,
        name: str,
        bench: Bench,
        *,
        pixel_um: float,
        sensor_shape: tuple[int, int] = (2048, 2048),
        bits: int = 16,
        trigger_line: str | None = None,
        gate_lines: Mapping[int, str] | None = None,
        faults: Mapping[str, int] | None = None,
        counts_triggers: bool = True,
    ) -> None:
        super().__init__(name, faults or {}, counts_triggers)
        self._bench = bench
        self._pixel_um = pixel_um
        self._sensor_shape = sensor_shape
        self._bits = bits
        self._trigger_line = trigger_line
        self._gate_lines = gate_lines or {}
        quartz = np.random.default_rng([bench.seed, zlib.crc32(name.encode())])
        self._clock_error = quartz.uniform(-_LARGEST_CLOCK_ERROR, _LARGEST_CLOCK_ERROR)
        self._image: WidefieldImage | None = None

    def configure(self, request: PlainCameraRequest) -> PlainCameraSetup:
        if request.triggered and self._trigger_line is None:
            raise DeviceError(f"{self._name} cannot be triggered, since no line is wired to it")
        sensor_rows, sensor_columns = self._sensor_shape
        wanted = (request.rows or sensor_rows, request.columns or sensor_columns)
        rows, columns = accepted_region(self._name, wanted, request.binning, self._sensor_shape)
        self._request = request
        self._setup = PlainCameraSetup(
            frame_shape=(rows // request.binning, columns // request.binning),
            binning=request.binning,
            exposure_s=request.exposure_s,
            shortest_period_s=request.exposure_s + rows * _READOUT_S_PER_ROW,
            full_scale=2**self._bits - 1,
            counts_triggers=self._counts_triggers,
        )
        return self._setup

    def arm(self) -> None:
        self._noise = self._bench.new_noise()
        self._follower = Follower(self._bench)
        self._image_at(now_s())  # before the clock starts, since a new view takes a while
        busy_s = self._setup.shortest_period_s
        if self._request.triggered:
            assert self._trigger_line is not None
            edges = Edges.on_line(self._bench.playbacks[-1], self._trigger_line)
        else:
            period_s = max(self._request.interval_s or 0.0, busy_s) * (1 + self._clock_error)
            busy_s = min(busy_s, period_s)
            edges = Edges(OwnClock(now_s()), (0.0,), period_s, repeats=None)
        self._arm_on(edges, busy_s)

    def read_into(self, frame: NDArray[np.uint16], timeout_s: float) -> FrameStamp | None:
        exposure = self._next_exposure(timeout_s)
        if exposure is None:
            return None
        setup = self._setup
        started_s = exposure.clock.started_s + exposure.edge_s
        middle_s = started_s + setup.exposure_s / 2
        doses_mw_ms = self._doses_mw_ms(exposure.clock, exposure.edge_s, setup.exposure_s, middle_s)
        indicator_mw_ms = doses_mw_ms.pop(_INDICATOR_LINE)
        marker_mw_ms = sum(doses_mw_ms.values())
        age_s = middle_s - self._bench.created_s  # so that all cameras see the same activity
        image = self._image_at(middle_s)
        electrons = image.electrons(age_s, indicator_mw_ms, marker_mw_ms)
        if self._bench.bleaching:
            electrons *= self._dye_left
            self._bleach(self._bench.bleaching, image.view, exposure)
        frame[:] = read_out(electrons, setup.binning, self._noise, setup.full_scale)
        return FrameStamp(exposure.number, started_s)

    def _image_at(self, at_s: float) -> WidefieldImage:
        bench = self._bench
        pixel_um = self._pixel_um * self._setup.binning
        if not self._follower.needs_rendering(at_s) and self._image:
            return self._image
        z_um, y_um, x_um = self._follower.field_um
        view = View(z_um, (y_um, x_um), self._setup.frame_shape, pixel_um)
        if self._image is None or self._image.view != view:
            self._image = WidefieldImage(bench.under_objective.cells, view)
        if bench.bleaching:
            self._doses = bench.bleaching.of(bench.under_objective.cells)
            self._dye_left = self._doses.left_in(*view.axes_um())
        return self._image

    def _bleach(self, bleaching: Bleaching, view: View, exposure: Exposure) -> None:
        """Give the field the light since the last frame, which need not all have been seen."""
        clock, exposure_s = exposure.clock, self._setup.exposure_s
        started_s = clock.started_s + exposure.edge_s
        ended_s = started_s + exposure_s
        lit_s = bleaching.uncounted_s(clock.started_s, ended_s)
        if not lit_s:
            return
        from_s = ended_s - lit_s - clock.started_s
        doses_mw_ms = self._doses_mw_ms(clock, from_s, lit_s, started_s + exposure_s / 2)
        half_um = view.pixel_um / 2
        y_um, x_um = ((axis[0] - half_um, axis[-1] + half_um) for axis in view.axes_um())
        self._doses.expose(y_um, x_um, sum(doses_mw_ms.values()) / _BEAM_AREA_UM2)

    def _doses_mw_ms(
        self, clock: Playback | OwnClock, from_s: float, duration_s: float, power_at_s: float
    ) -> dict[int, float]:
        """The light that reaches the sample in a span of the clock's time, by laser line."""
        total_mw_ms = self._bench.light_mw(power_at_s) * duration_s * 1e3
        doses_mw_ms = {}
        for line, share in self._bench.shares.items():
            doses_mw_ms[line] = total_mw_ms * share
            if line in self._gate_lines and isinstance(clock, Playback):
                gate = self._gate_lines[line]
                doses_mw_ms[line] *= clock.share_high(gate, from_s, duration_s)
        return doses_mw_ms
