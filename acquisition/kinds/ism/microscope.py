"""Planning and sequencing a raster scan. The FPGA is both the clock and the only source."""

import math
from dataclasses import dataclass, replace
from functools import partial

from acquisition.errors import SettingsError
from acquisition.kinds.ism.geometry import ScanGeometry
from acquisition.kinds.ism.lines import Overscan
from acquisition.kinds.ism.powers import laser_on_line, set_line_powers
from acquisition.kinds.ism.rig import IsmRig, IsmSettings, ScannerDevice
from acquisition.kinds.ism.source import ScanSource
from acquisition.microscope import Microscope
from acquisition.plan import Plan
from acquisition.settings import Settings
from drivers.dfd import DfdScheme
from drivers.scanner import EXTRA_CHANNELS, PhotonScanner, Raster

_BLOCK_S = 0.04  # short enough that the picture fills smoothly
_BLOCK_BYTES = 4_000_000


@dataclass(frozen=True)
class IsmSequencer:
    """The scanner, configured for one point."""

    plan: Plan
    lit_lasers: tuple[str, ...]
    sources: tuple[ScanSource]
    scanner: PhotonScanner
    chart = None
    dark_frames = None

    def approach(self) -> None:
        """The FPGA brings the mirrors to the first pixel itself."""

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
class IsmMicroscope(Microscope):
    """The open devices of an ISM rig."""

    rig: IsmRig
    scanner: PhotonScanner

    def prepare(self, settings: Settings, frames: int | None) -> IsmSequencer:
        assert isinstance(settings, IsmSettings)
        rig = self.rig
        device = rig.scanner
        colour = rig.colours[settings.colours[0]] if settings.colours else None
        if colour and settings.laser_sequence:
            raise SettingsError(
                "give colours or laser_sequence, not both: a colour has its own line"
            )
        sequence = (colour.laser_line,) if colour else settings.laser_sequence
        raster_with = partial(_raster, device, settings, frames)
        # The overscan depends on the dwell, which only the device knows after rounding.
        timing = self.scanner.configure(raster_with(sequence))
        line_mw = set_line_powers(rig, settings, self.lasers, timing.laser_sequence)
        lit_mw = {line: power_mw for line, power_mw in line_mw.items() if power_mw}
        if lit_mw:  # a line with no power must not fire, since its laser may be set by hand
            sequence = tuple(line if line in lit_mw else 0 for line in timing.laser_sequence)
        overscan = Overscan.needed(
            device.lag_us * 1e-6,
            device.settle_us * 1e-6,
            timing.bin_s,
            timing.time_bins,
            snake=settings.snake,
            lifetime=settings.lifetime,
        )
        raster = self.scanner.configure(raster_with(sequence, overscan.lead_px, overscan.tail_px))
        if raster.laser_mhz:
            _check_sequence(raster.laser_sequence, DfdScheme(raster.laser_mhz, raster.time_bins))
        if settings.parked:  # its pixels are moments at one place, drawn at the usual size
            raster = replace(raster, step_v=_steps_v(device, settings.pixel_nm))
        geometry = _geometry(device, raster, overscan, self.scanner.elements, settings.parked)
        if raster.laser_mhz and len(lit_mw) > 1:
            fired = {line: optics for line, optics in rig.line_optics.items() if line in lit_mw}
            geometry = geometry.model_copy(update={"line_optics": fired})
        optics = (
            rig.optics_for(colour) if colour else rig.optics_of_line(geometry.lowest_laser_line)
        )
        if not optics.has_wavelengths:
            geometry = geometry.model_copy(update={"assumed_optics": rig.optics_for(None)})
        plan = self.plan_point(
            settings,
            frames,
            geometry,
            frame_period_s=math.prod(raster.shape) * raster.time_bins * raster.bin_s,
            laser_mw=next(iter(lit_mw.values()), 0.0),
            compress=settings.compress,
        )
        plan = plan.model_copy(update={"optics": optics})
        if len(line_mw) > 1:
            plan = plan.model_copy(update={"line_mw": line_mw})
        source = ScanSource(self.scanner, geometry, overscan, device.max_count_rate_mhz)
        lit_lasers = {laser_on_line(rig, settings, line) for line in lit_mw}
        return IsmSequencer(plan, tuple(sorted(lit_lasers)), (source,), self.scanner)


def _check_sequence(sequence: tuple[int, ...], scheme: DfdScheme) -> None:
    if any(sequence[scheme.slots :]) or not any(sequence):
        raise SettingsError(
            f"laser_sequence must fire a laser within the {scheme.slots} slots of a period, "
            "and none after them"
        )


def _steps_v(scanner: ScannerDevice, pixel_nm: float) -> tuple[float, float]:
    return pixel_nm / 1e3 / scanner.y_um_per_volt, pixel_nm / 1e3 / scanner.x_um_per_volt


def _first_v(
    axis: str,
    centre_v: float,
    step_v: float,
    pixels: int,
    overscan_px: tuple[int, int],
    limit_v: float,
) -> float:
    """Where a mirror starts, if it stays within its limit. The overscan is (lead, tail)."""
    lead_px, tail_px = overscan_px
    first_v = centre_v - step_v * ((pixels - 1) / 2 + lead_px)
    last_v = first_v + step_v * (lead_px + pixels + tail_px - 1)
    reach_v = max(abs(first_v), abs(last_v))
    if reach_v > limit_v:
        raise SettingsError(
            f"the {axis} mirror would reach {reach_v:.2f} V, over its limit of "
            f"{limit_v:g} V: reduce pan_{axis}_um, pixels_{axis} or pixel_nm"
        )
    return first_v


def _raster(
    scanner: ScannerDevice,
    settings: IsmSettings,
    frames: int | None,
    sequence: tuple[int, ...],
    lead_px: int = 0,
    tail_px: int = 0,
) -> Raster:
    step_y, step_x = _steps_v(scanner, 0 if settings.parked else settings.pixel_nm)
    centre_y = settings.pan_y_um / scanner.y_um_per_volt
    centre_x = settings.pan_x_um / scanner.x_um_per_volt
    limit_v = scanner.limit_v
    start_y = _first_v("y", centre_y, step_y, settings.pixels_y, (0, 0), limit_v)
    start_x = _first_v("x", centre_x, step_x, settings.pixels_x, (lead_px, tail_px), limit_v)
    return Raster(
        start_v=(start_y, start_x),
        step_v=(step_y, step_x),
        shape=(settings.pixels_y, lead_px + settings.pixels_x + tail_px),
        time_bins=settings.time_bins,
        bin_s=settings.dwell_us * 1e-6 / settings.time_bins,
        frames=frames,
        laser_gate=any(settings.colour_mw or [settings.laser_mw]),
        limit_v=scanner.limit_v,
        snake=settings.snake,
        lifetime=settings.lifetime,
        laser_sequence=sequence,
    )


def _geometry(
    scanner: ScannerDevice, raster: Raster, overscan: Overscan, elements: int, parked: bool
) -> ScanGeometry:
    """In the steps the hardware accepted, which differ by up to a few percent from those asked."""
    lines, swept_px = raster.shape
    step_y, step_x = raster.step_v
    if not (step_y and step_x):
        raise SettingsError("pixel_nm is smaller than the finest step that the scanner can make")
    pixels = swept_px - overscan.lead_px - overscan.tail_px
    gain_y, gain_x = scanner.y_um_per_volt, scanner.x_um_per_volt
    line_s = swept_px * raster.time_bins * raster.bin_s
    line_bytes = 2 * swept_px * raster.time_bins * (elements + EXTRA_CHANNELS)
    start_y, start_x = raster.start_v
    centre_y = start_y + step_y * (lines - 1) / 2
    centre_x = start_x + step_x * (overscan.lead_px + (pixels - 1) / 2)
    block_lines = min(lines, int(_BLOCK_S / line_s), _BLOCK_BYTES // line_bytes)
    return ScanGeometry(
        shape=(lines, pixels),
        pixel_size_um=(step_y * gain_y, step_x * gain_x),
        centre_um=(centre_y * gain_y, centre_x * gain_x),
        um_per_volt=(gain_y, gain_x),
        time_bins=raster.time_bins,
        bin_us=raster.bin_s * 1e6,
        laser_mhz=raster.laser_mhz,
        laser_sequence=raster.laser_sequence,
        dead_time_ns=raster.dead_time_s * 1e9,
        detector=scanner.detector,
        elements=elements,
        block_lines=max(block_lines, 1),
        firmware=getattr(scanner, "bitfile", None),
        parked=parked,
    )
