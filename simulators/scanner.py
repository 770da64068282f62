"""A SPAD array and its FPGA, delivering photon counts line by line in real time."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from drivers.errors import DeviceError
from drivers.scanner import Raster
from simulators.bench import Bench, now_s, wait_until
from simulators.point_scan import TILE_PX, PointScanOptics, photon_rates

DARK_COUNTS_PER_S = 200.0  # of each element
_TICK_S = 25e-9
_SHORTEST_BIN_TICKS = 10
_VOLT_STEP = 2.0**-16
_CACHED_BYTES = 500_000_000


class SimulatedScanner:
    """Its x mirror is wherever it was told to be `lag_s` earlier, even across a line's end."""

    description = "simulated"

    def __init__(
        self, bench: Bench, path: PointScanOptics, um_per_volt: tuple[float, float], lag_s: float
    ) -> None:
        self.elements = path.detector.elements
        self._bench, self._path, self._um_per_volt, self._lag_s = bench, path, um_per_volt, lag_s
        self._started_s = self._stopped_s = math.inf

    def configure(self, raster: Raster) -> Raster:
        if raster.lifetime:
            raise DeviceError("the simulated scanner has no lifetime mode")
        ticks = round(raster.bin_s / _TICK_S)
        if ticks < _SHORTEST_BIN_TICKS:
            raise DeviceError(
                f"a time bin lasts at least {_SHORTEST_BIN_TICKS * _TICK_S * 1e6:g} µs: "
                "raise dwell_us or lower time_bins"
            )
        self._raster = replace(
            raster,
            start_v=_truncated(raster.start_v),
            step_v=_truncated(raster.step_v),
            bin_s=ticks * _TICK_S,
        )
        return self._raster

    def arm(self) -> None:
        self._started_s = self._stopped_s = math.inf
        self._lines_read = 0
        self._noise = self._bench.new_noise()
        self._strips: dict[int, NDArray[np.float32]] = {}
        self._strip(0)
        raster = self._raster
        sweep = np.arange(raster.shape[1]).repeat(raster.time_bins)
        two_lines = np.concatenate([sweep, sweep[::-1] if raster.snake else sweep])
        trailing = np.roll(two_lines, round(self._lag_s / raster.bin_s))
        self._columns = trailing.reshape(
            2, -1, raster.time_bins
        )  # under each bin of even and odd lines

    def start(self) -> None:
        self._started_s = now_s()

    def read_lines(self, lines: NDArray[np.uint16], timeout_s: float) -> int | None:
        raster = self._raster
        height, width = raster.shape
        line_s = width * raster.time_bins * raster.bin_s
        last = self._lines_read + len(lines)
        ready_s = self._started_s + last * line_s
        if ready_s > self._stopped_s or (raster.frames and last > raster.frames * height):
            ready_s = math.inf
        if not wait_until(ready_s, timeout_s) or ready_s > self._stopped_s:
            return None
        overflow = self._bench.faults.get("fifo-overflow")
        if overflow is not None and last > (overflow + 0.5) * height:
            raise DeviceError(
                f"the scanner's FIFO overflowed in scan {overflow}: photons were lost"
            )
        for number, line in enumerate(lines, start=self._lines_read):
            strip, row = divmod(number % height, TILE_PX)
            light_mw = self._bench.light_mw(self._started_s + number * line_s) * raster.laser_gate
            per_s = self._strip(strip)[row] * (light_mw * 1e6) + DARK_COUNTS_PER_S
            counts = self._noise.poisson((per_s * raster.bin_s)[self._columns[row % 2]])
            line[..., : self.elements] = np.minimum(counts, 65535)
            line[..., self.elements :] = 0
        self._lines_read = last
        return 0

    def stop(self) -> None:
        self._stopped_s = min(self._stopped_s, now_s())

    def close(self) -> None:
        self.stop()

    def _strip(self, index: int) -> NDArray[np.float32]:
        """The photon rates of TILE_PX lines, rendered when the scan first reaches them."""
        if index not in self._strips:
            if sum(strip.nbytes for strip in self._strips.values()) > _CACHED_BYTES:
                self._strips.popitem()
            raster, top = self._raster, index * TILE_PX
            y_um, x_um = np.multiply(raster.start_v, self._um_per_volt) + self._bench.stage_um
            dy_um, dx_um = np.multiply(raster.step_v, self._um_per_volt)
            tiles = [
                photon_rates(
                    self._bench.specimen.emitters,
                    self._path,
                    (self._bench.focus_um, y_um + top * dy_um, x_um + left * dx_um),
                    (dy_um, dx_um),
                    (min(TILE_PX, raster.shape[0] - top), min(TILE_PX, raster.shape[1] - left)),
                )
                for left in range(0, raster.shape[1], TILE_PX)
            ]
            self._strips[index] = np.concatenate(tiles, axis=1)
        return self._strips[index]


def _truncated(volts: tuple[float, float]) -> tuple[float, float]:
    return int(volts[0] / _VOLT_STEP) * _VOLT_STEP, int(volts[1] / _VOLT_STEP) * _VOLT_STEP
