"""The TranSIM light path: from the voltages that are played to the light on one sensor."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import special

from drivers.camera import CameraSetup
from drivers.daq import Waveforms
from simulators.bench import Bench
from simulators.specimen import Cells

_ELECTRONS_PER_MW_MS = 60.0  # in one unbinned pixel, at the centre of a cell of brightness 1
_SHEET_SIGMA_UM = 3.0
_BLUR_SIGMA_UM = 0.25
_LINE_SIGMA_UM = 1.2
_POWER_KEPT_PER_PLANE = 0.9  # each bounce in the beam multiplexer
_EXPOSURE_SAMPLES = 32


@dataclass(frozen=True)
class Mover:
    """How a galvo or piezo really answers its analog channel."""

    channel: str
    um_per_volt: float
    offset_v: float
    lag_s: float

    def position_um(self, waveforms: Waveforms, at_s: NDArray[np.float64]) -> NDArray[np.float64]:
        volts = _played(waveforms, waveforms.analog_v[self.channel], at_s - self.lag_s)
        return (volts - self.offset_v) * self.um_per_volt


@dataclass(frozen=True)
class LightPath:
    """How one camera is wired, and which planes are steered onto it."""

    trigger_line: str
    gate_lines: tuple[str, ...]  # the first laser excites the indicator, the others a marker
    scan: Mover
    rescan: Mover
    piezo: Mover | None
    pixel_um: float  # unbinned, in the sample
    plane_origins_um: tuple[tuple[float, float, float], ...]  # (z, y, x), left to right
    plane_ranks: tuple[int, ...]


class SheetImage:
    """One exposure of a repeating waveform, ready to be lit by the cells' activity at any time.

    A row collects light only while the gate is open and the rescanned line lies on it, and it
    shows the part of the sample that the scanned line is crossing then.
    """

    def __init__(
        self,
        bench: Bench,
        path: LightPath,
        camera: CameraSetup,
        waveforms: Waveforms,
        edge_s: float,
    ) -> None:
        self._cells = cells = bench.under_objective.cells
        self._shape = rows, columns = camera.frame_shape
        pixel_um = path.pixel_um * camera.binning
        centres = (np.arange(rows)[:, None] + 0.5) * camera.binning
        opens_s = edge_s + camera.trigger_delay_s + (centres - 0.5) * camera.line_interval_s
        step_s = camera.exposure_s / _EXPOSURE_SAMPLES
        at_s = opens_s + step_s * (np.arange(_EXPOSURE_SAMPLES) + 0.5)
        off_line_um = (centres - camera.rows / 2) * path.pixel_um
        off_line_um = off_line_um - path.rescan.position_um(waveforms, at_s)
        gates = np.array([waveforms.digital[line] for line in path.gate_lines], float)
        self._shows_activity = gates[0].any()
        gate = _played(waveforms, gates.sum(axis=0), at_s)
        # The line may cross a row within one step, so integrate its profile over each step.
        moved_um = np.maximum(abs(np.gradient(off_line_um, axis=1)), 1e-6) / 2
        edges = [special.ndtr((off_line_um + s * moved_um) / _LINE_SIGMA_UM) for s in (-1, 1)]
        lit_ms = gate * step_s * 1e3 * (edges[1] - edges[0]) / (2 * moved_um) * 10 * _LINE_SIGMA_UM
        row_ms = lit_ms.sum(axis=1)
        weights = lit_ms / np.maximum(row_ms, 1e-12)[:, None]
        row_y_um = (weights * (path.scan.position_um(waveforms, at_s) + off_line_um)).sum(axis=1)
        row_gain = row_ms * _ELECTRONS_PER_MW_MS * camera.binning**2
        focus_um = path.piezo.position_um(waveforms, at_s).mean() if path.piezo else bench.focus_um

        width = columns // len(path.plane_ranks)
        column_x_um = (np.arange(width) - (width - 1) / 2) * pixel_um
        self._planes = []
        for (z, y, x), rank in zip(path.plane_origins_um, path.plane_ranks, strict=True):
            along_z = _profile(cells, 0, np.array([z + focus_um]), _SHEET_SIGMA_UM)[:, 0]
            near = np.flatnonzero(along_z > 0.01)
            along_y = (
                _profile(cells, 1, y + bench.stage_um[0] + row_y_um, _BLUR_SIGMA_UM, near)
                * row_gain
            )
            along_x = _profile(cells, 2, x + bench.stage_um[1] + column_x_um, _BLUR_SIGMA_UM, near)
            along_x *= along_z[near, None] * _POWER_KEPT_PER_PLANE**rank
            seen = along_y.max(axis=1, initial=0) * along_x.max(axis=1, initial=0) > 1e-3
            profiles = along_y[seen].T.astype(np.float32), along_x[seen].astype(np.float32)
            self._planes.append((near[seen], *profiles))

    def electrons(self, time_s: float, light_mw: float) -> NDArray[np.float32]:
        """The mean of each pixel."""
        image = np.zeros(self._shape, np.float32)
        for place, (chosen, along_y, along_x) in enumerate(self._planes):
            if len(chosen):
                width = along_x.shape[1]
                cells, active = self._cells, self._shows_activity
                brightness = cells.brightness(time_s, chosen) if active else cells.resting[chosen]
                glow = along_y * brightness.astype(np.float32)
                # OpenCV multiplies on this thread; BLAS would keep every core spinning.
                plane = cv2.gemm(np.ascontiguousarray(glow), along_x, light_mw, None, 0)  # type: ignore[call-overload]
                image[:, place * width : (place + 1) * width] = plane
        return image


def _profile(
    cells: Cells,
    axis: int,
    at_um: NDArray[np.float64],
    blur_um: float,
    chosen: NDArray[np.intp] | slice = slice(None),
) -> NDArray[np.float64]:
    """Each blurred cell's profile (cell, position) along one axis."""
    own_um = cells.sigma_um[chosen, None]
    sigma_um = np.hypot(own_um, blur_um)
    distance = (at_um - cells.position_um[chosen, axis, None]) / sigma_um
    # Cut at 6 sigma: the denormal numbers beyond would make the products very slow.
    return np.where(abs(distance) < 6, own_um / sigma_um * np.exp(-(distance**2) / 2), 0)


def _played(
    waveforms: Waveforms, samples: NDArray[np.float64], at_s: NDArray[np.float64]
) -> NDArray[np.float64]:
    count = len(samples)
    return np.interp(at_s * waveforms.sample_rate_hz, np.arange(count), samples, period=count)
