"""The TranSIM light path: from the voltages that are played to the light on one sensor."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import special

from drivers.camera import CameraSetup
from drivers.daq import Waveforms
from simulators.bench import Bench, Place
from simulators.bleaching import DoseMap
from simulators.signals import History
from simulators.specimen import Cells

_ELECTRONS_PER_MW_MS = 60.0  # in one unbinned pixel, at the centre of a cell of brightness 1
_SHEET_SIGMA_UM = 3.0
_BLUR_SIGMA_UM = 0.25
_LINE_SIGMA_UM = 1.2
_FLAT_LINE_UM = 10 * _LINE_SIGMA_UM
_POWER_KEPT_PER_PLANE = 0.9  # each bounce in the beam multiplexer
_EXPOSURE_SAMPLES = 32
_FAINTEST_SHARE = 0.007  # of a cell's brightness in its own plane
_REACH_SIGMAS = 6
_Z, _Y, _X = range(3)

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Mover:
    """How a galvo or piezo really answers its analog channel."""

    channel: str
    um_per_volt: float
    offset_v: float
    lag_s: float

    def position_um(self, waveforms: Waveforms, at_s: Floats) -> Floats:
        volts = _played(waveforms, waveforms.analog_v[self.channel], at_s - self.lag_s)
        return (volts - self.offset_v) * self.um_per_volt


@dataclass(frozen=True)
class LightPath:
    """How one camera is wired, and which planes are steered onto it."""

    trigger_line: str
    # By the bench's laser lines, from 1. The first excites the indicator, the others a marker.
    gate_lines: tuple[str, ...]
    scan: Mover
    rescan: Mover
    piezo: Mover | None
    pixel_um: float  # unbinned, in the sample
    plane_origins_um: tuple[tuple[float, float, float], ...]  # (z, y, x), left to right
    plane_ranks: tuple[int, ...]


class _Plane(NamedTuple):
    """The cells that show in one plane. Each one's image is the product of its two profiles."""

    cells: NDArray[np.intp]
    along_y: NDArray[np.float32]  # (y, cell)
    along_x: NDArray[np.float32]  # (cell, x)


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
        self._bench = bench
        self._path = path
        self._shape = camera.frame_shape
        rows, columns = camera.frame_shape

        # Each row's exposure is followed at a few moments: these arrays are (row, moment).
        centres = (np.arange(rows)[:, None] + 0.5) * camera.binning
        opens_s = edge_s + camera.trigger_delay_s + (centres - 0.5) * camera.line_interval_s
        step_s = camera.exposure_s / _EXPOSURE_SAMPLES
        at_s = opens_s + step_s * (np.arange(_EXPOSURE_SAMPLES) + 0.5)
        on_sensor_um = (centres - camera.rows / 2) * path.pixel_um
        off_line_um = on_sensor_um - path.rescan.position_um(waveforms, at_s)
        in_sample_um = path.scan.position_um(waveforms, at_s) + off_line_um
        gates = np.array([waveforms.digital[line] for line in path.gate_lines], float)
        open_moments = [_played(waveforms, gate, at_s).sum() for gate in gates]
        self.laser_line = 1 + int(np.argmax(open_moments))  # that lights this exposure
        self._shows_activity = open_moments[0] > 0
        open_ms = _played(waveforms, gates.sum(axis=0), at_s) * step_s * 1e3
        lit_ms = _lit_ms(open_ms, off_line_um)

        row_ms = lit_ms.sum(axis=1)
        weights = lit_ms / np.maximum(row_ms, 1e-12)[:, None]
        row_y_um = (weights * in_sample_um).sum(axis=1)
        self._row_gain = row_ms * _ELECTRONS_PER_MW_MS * camera.binning**2
        width = columns // len(path.plane_ranks)
        pixel_um = path.pixel_um * camera.binning
        self._pixel_um = np.array([np.median(np.diff(row_y_um)) or pixel_um, pixel_um])
        self._row_y_um = row_y_um
        self._doses: DoseMap | None = None
        self._column_x_um = (np.arange(width) - (width - 1) / 2) * pixel_um
        self._piezo_um = path.piezo.position_um(waveforms, at_s).mean() if path.piezo else None
        self._lit_ms = float(np.median(row_ms))
        self._field_um: Place | None = None

    def look_at(self, field_um: Place) -> None:
        """Find the cells that show, and how faded, when the field lies there in the specimen."""
        if field_um != self._field_um:
            self._field_um = field_um
            self._find_cells(field_um)
        if bleaching := self._bench.bleaching:
            self._doses = bleaching.of(self._cells)
            self._dye_left = np.hstack([self._doses.left_in(*axes) for axes in self._axes_um])

    def bleach(self, light_mw: float) -> None:
        """Give each plane's field the light of one exposure."""
        if self._doses is None:
            return
        half_um = self._pixel_um[1] / 2
        for (y_um, x_um), rank in zip(self._axes_um, self._path.plane_ranks, strict=True):
            mw_ms = light_mw * _POWER_KEPT_PER_PLANE**rank * self._lit_ms
            self._doses.expose(
                y_um=(y_um.min() - half_um, y_um.max() + half_um),
                x_um=(x_um.min() - half_um, x_um.max() + half_um),
                mw_ms_per_um2=mw_ms / (_FLAT_LINE_UM * len(x_um) * 2 * half_um),
            )

    def _find_cells(self, field_um: Place) -> None:
        bench, path = self._bench, self._path
        self._cells = bench.under_objective.cells
        self._animal = bench.animal if bench.under_objective is bench.specimen else None
        focus_um, centre_y_um, centre_x_um = field_um
        if self._piezo_um is not None:  # it takes the place of the bench's focus
            focus_um += self._piezo_um - bench.focus_um
        self._planes = []
        self._axes_um = []  # where each plane's rows and columns lie
        for origin_um, rank in zip(path.plane_origins_um, path.plane_ranks, strict=True):
            origin_z_um, origin_y_um, origin_x_um = origin_um
            z_um = origin_z_um + focus_um
            y_um = origin_y_um + centre_y_um + self._row_y_um
            x_um = origin_x_um + centre_x_um + self._column_x_um
            power_share = _POWER_KEPT_PER_PLANE**rank
            self._planes.append(_plane(self._cells, z_um, y_um, x_um, self._row_gain, power_share))
            self._axes_um.append((y_um, x_um))

    def electrons(
        self, time_s: float, light_mw: float, outputs: Mapping[str, History] | None = None
    ) -> NDArray[np.float32]:
        """The mean of each pixel (y, x), with the planes side by side.

        On a rig with `outputs`, the animal is awake: it answers its stimulus, and swims.
        """
        outputs = outputs or {}
        animal = self._animal if outputs else None
        shift_px = animal.shift_um(outputs, time_s) / self._pixel_um if animal else np.zeros(2)
        image = np.zeros(self._shape, np.float32)
        for place, plane in enumerate(self._planes):
            if len(plane.cells) == 0:
                continue
            brightness = resting = self._cells.resting[plane.cells]
            if self._shows_activity:
                own_s = animal.own_time_s(outputs, time_s) if animal else time_s
                brightness = self._cells.brightness(own_s, plane.cells)
                if animal:
                    brightness += resting * animal.evoked_dff(outputs, time_s, plane.cells)
            glow = np.ascontiguousarray(plane.along_y * brightness.astype(np.float32))
            _, width = plane.along_x.shape
            columns = slice(place * width, (place + 1) * width)
            # OpenCV multiplies on this thread; BLAS would keep every core spinning.
            lit = cv2.gemm(glow, plane.along_x, alpha=light_mw, src3=None, beta=0)  # type: ignore[call-overload]
            image[:, columns] = _shifted(lit, shift_px) if shift_px.any() else lit
        if self._doses:
            image *= self._dye_left
        return image


def _shifted(image: NDArray[np.float32], shift_px: Floats) -> NDArray[np.float32]:
    matrix = np.column_stack([np.eye(2), shift_px[::-1]])
    moved = cv2.warpAffine(image, matrix, image.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(moved, np.float32)


def _lit_ms(open_ms: Floats, off_line_um: Floats) -> Floats:
    """How long a row is lit in each step (row, moment), given how long the gate is open then.

    The line may cross a row within one step, so its profile is integrated over the step. It counts
    as much as a flat line that is ten of its sigmas wide.
    """
    moved_um = np.maximum(abs(np.gradient(off_line_um, axis=1)), 1e-6)
    before = special.ndtr((off_line_um - moved_um / 2) / _LINE_SIGMA_UM)
    after = special.ndtr((off_line_um + moved_um / 2) / _LINE_SIGMA_UM)
    return open_ms * (after - before) / moved_um * _FLAT_LINE_UM


def _plane(
    cells: Cells, z_um: float, y_um: Floats, x_um: Floats, row_gain: Floats, power_share: float
) -> _Plane:
    """The plane at this depth, whose rows and columns show these places in the sample."""
    along_z = _profile(cells, _Z, np.array([z_um]), _SHEET_SIGMA_UM).ravel()
    # Faint cells are left out, and fade before that so that none appears with a jump.
    along_z *= (along_z / _FAINTEST_SHARE - 1).clip(0, 1)
    near = np.flatnonzero((along_z > 0) & _reaches(cells, _Y, y_um) & _reaches(cells, _X, x_um))
    along_y = _profile(cells, _Y, y_um, _BLUR_SIGMA_UM, near) * row_gain
    along_x = _profile(cells, _X, x_um, _BLUR_SIGMA_UM, near)
    along_x *= along_z[near, None] * power_share
    peaks = along_y.max(axis=1, initial=0) * along_x.max(axis=1, initial=0)
    seen = peaks > 1e-3
    return _Plane(
        cells=near[seen],
        along_y=along_y[seen].T.astype(np.float32),
        along_x=along_x[seen].astype(np.float32),
    )


def _reaches(cells: Cells, axis: int, at_um: Floats) -> NDArray[np.bool_]:
    """Which cells' light may fall among these places along one axis."""
    reach_um = _REACH_SIGMAS * (cells.sigma_um + _BLUR_SIGMA_UM)
    centre_um = cells.position_um[:, axis]
    return (centre_um > at_um.min() - reach_um) & (centre_um < at_um.max() + reach_um)


def _profile(
    cells: Cells,
    axis: int,
    at_um: Floats,
    blur_um: float,
    chosen: NDArray[np.intp] | slice = slice(None),
) -> Floats:
    """Each blurred cell's profile (cell, position) along one axis."""
    own_um = cells.sigma_um[chosen, None]
    sigma_um = np.hypot(own_um, blur_um)
    distance = (at_um - cells.position_um[chosen, axis, None]) / sigma_um
    # Cut off: the denormal numbers beyond are very slow to compute and to multiply.
    within = abs(distance) < _REACH_SIGMAS
    profile = np.zeros_like(distance)
    profile[within] = np.exp(-(distance[within] ** 2) / 2)
    return own_um / sigma_um * profile


def _played(waveforms: Waveforms, samples: Floats, at_s: Floats) -> Floats:
    """The value of a repeating output at these times."""
    count = len(samples)
    return np.interp(at_s * waveforms.sample_rate_hz, np.arange(count), samples, period=count)
