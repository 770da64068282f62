"""Planning and sequencing a raster scan. The FPGA is both the clock and the only source."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from acquisition.errors import SettingsError
from acquisition.ism.rig import IsmRig, IsmSettings, ScannerDevice
from acquisition.microscope import Lend
from acquisition.plan import SCAN_STREAM, Plan, ScanGeometry, Segment
from acquisition.rig import set_laser_power
from acquisition.validation import validated
from drivers.focus import Focus
from drivers.laser import Laser
from drivers.scanner import EXTRA_CHANNELS, PhotonScanner, Raster

_BLOCK_S = 0.04  # short enough that the picture fills smoothly
_BLOCK_BYTES = 4_000_000


class ScanSource:
    streams = (SCAN_STREAM,)

    def __init__(self, scanner: PhotonScanner, geometry: ScanGeometry) -> None:
        self._scanner, self._geometry = scanner, geometry
        self.blocks_read = 0

    def arm(self) -> None:
        self._scanner.arm()

    def read(self, lend: Lend, timeout_s: float) -> tuple[str, int] | None:
        block = lend(SCAN_STREAM)
        lines = self._geometry.lines_of(self.blocks_read)
        count = lines.stop - lines.start
        if not self._scanner.read_lines(block[:count], timeout_s):
            return None
        block[count:] = 0
        self.blocks_read += 1
        return SCAN_STREAM, self.blocks_read - 1

    def disarm(self) -> None:
        self._scanner.stop()


@dataclass(frozen=True)
class IsmSequencer:
    plan: Plan
    laser: Laser
    sources: tuple[ScanSource]
    scanner: PhotonScanner
    focus: Focus

    def approach(self) -> None:
        self.focus.move_to(self.plan.segments[0].z_um)

    def start_clock(self) -> None:
        self.scanner.start()

    def blocks_clocked(self) -> int:
        # Position in the stream follows only from counting it, so what was read is the clock.
        return self.sources[0].blocks_read

    def stop_clock(self) -> None:
        self.scanner.stop()

    def park(self) -> None:
        """The FPGA makes its own waveform and holds the mirrors once it stops."""


@dataclass(frozen=True)
class IsmMicroscope:
    rig: IsmRig
    scanner: PhotonScanner
    laser: Laser
    focus: Focus

    def prepare(self, changes: Mapping[str, Any], frames: int | None) -> IsmSequencer:
        rig = self.rig
        settings = validated(IsmSettings, {**rig.settings.model_dump(), **changes}, "settings")
        nearest_um, farthest_um = self.focus.travel_um
        if not nearest_um <= settings.focus_um <= farthest_um:
            raise SettingsError(
                f"focus_um = {settings.focus_um:g} is outside the stage's travel, "
                f"{nearest_um:g} to {farthest_um:g} µm"
            )
        raster = self.scanner.configure(_raster(rig.scanner, settings, frames))
        geometry = _geometry(rig.scanner, raster, self.scanner.elements)
        plan = Plan(
            rig_name=rig.name,
            simulated=rig.simulated,
            geometry=geometry,
            segments=(Segment(frames=frames, z_um=settings.focus_um, light=raster.laser_gate),),
            frame_period_s=raster.shape[0] * raster.shape[1] * raster.time_bins * raster.bin_s,
            laser_mw=set_laser_power(self.laser, rig.laser, settings.laser_mw),
            optics=rig.optics.model_dump(),
            compress=settings.compress,
            settings=settings.model_dump(),
            rig=rig.model_dump(),
        )
        source = ScanSource(self.scanner, geometry)
        return IsmSequencer(plan, self.laser, (source,), self.scanner, self.focus)


def _raster(scanner: ScannerDevice, settings: IsmSettings, frames: int | None) -> Raster:
    def axis(name: str, pan_um: float, pixels: int, um_per_volt: float) -> tuple[float, float]:
        step_v = settings.pixel_nm / 1e3 / um_per_volt
        half_v = step_v * (pixels - 1) / 2
        reach_v = abs(pan_um) / um_per_volt + half_v
        if reach_v > scanner.limit_v:
            raise SettingsError(
                f"the {name} mirror would reach {reach_v:.2f} V, over its limit of "
                f"{scanner.limit_v:g} V: reduce pan_{name}_um, pixels_{name} or pixel_nm"
            )
        return pan_um / um_per_volt - half_v, step_v

    start_y, step_y = axis("y", settings.pan_y_um, settings.pixels_y, scanner.y_um_per_volt)
    start_x, step_x = axis("x", settings.pan_x_um, settings.pixels_x, scanner.x_um_per_volt)
    return Raster(
        start_v=(start_y, start_x),
        step_v=(step_y, step_x),
        shape=(settings.pixels_y, settings.pixels_x),
        time_bins=settings.time_bins,
        bin_s=settings.dwell_us * 1e-6 / settings.time_bins,
        frames=frames,
        laser_gate=settings.laser_mw > 0,
    )


def _geometry(scanner: ScannerDevice, raster: Raster, elements: int) -> ScanGeometry:
    """In the steps the hardware accepted, which differ by up to a few percent from those asked."""
    (lines, pixels), (step_y, step_x) = raster.shape, raster.step_v
    if not (step_y and step_x):
        raise SettingsError("pixel_nm is smaller than the finest step that the scanner can make")
    gain_y, gain_x = scanner.y_um_per_volt, scanner.x_um_per_volt
    line_s = pixels * raster.time_bins * raster.bin_s
    line_bytes = 2 * pixels * raster.time_bins * (elements + EXTRA_CHANNELS)
    return ScanGeometry(
        shape=raster.shape,
        pixel_size_um=(step_y * gain_y, step_x * gain_x),
        centre_um=(
            (raster.start_v[0] + step_y * (lines - 1) / 2) * gain_y,
            (raster.start_v[1] + step_x * (pixels - 1) / 2) * gain_x,
        ),
        um_per_volt=(gain_y, gain_x),
        time_bins=raster.time_bins,
        bin_us=raster.bin_s * 1e6,
        detector=scanner.detector,
        elements=elements,
        block_lines=max(1, min(lines, int(_BLOCK_S / line_s), _BLOCK_BYTES // line_bytes)),
    )
