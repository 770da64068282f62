"""A SPAD array and its FPGA, delivering photon counts line by line in real time."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from drivers.dfd import DfdScheme
from drivers.errors import DeviceError
from drivers.scanner import EXTRA_CHANNELS, HOLD_OFF_CLOCK_MHZ, Raster
from drivers.spad_words import full_counts
from simulators.bench import Bench, Place, now_s, wait_until
from simulators.diodes import Diodes, counted, not_hidden
from simulators.dyes import (
    DYES,
    QUANTILES,
    arrival_steps,
    bins_by_step,
    element_skews_ns,
    steps_in_a_period,
)
from simulators.following import REFRESH_S, Follower
from simulators.point_scan import TILE_PX, PointScanOptics, photon_rates, steady_photon_rates
from simulators.scan_kernels import tile_side_px
from simulators.specimen import Emitters, Specimen

_TRIGGER_COUNTS_PER_S = 2e5  # the firmware counts only some of the laser's pulses
_HOLD_OFF_CYCLES = 11  # the firmware's usual value
_TICK_S = 25e-9
_SHORTEST_BIN_TICKS = 10
_VOLT_STEP = 2.0**-16
_CACHED_BYTES = 500_000_000
_PARKED_PIXEL_UM = 0.04
_BEAM_WIDTH_UM = 0.25  # over which a parked beam, or one line, bleaches
_MOST_COUNTS = 2**16 - 1
_MOST_COUNTS_PER_S = 5e7  # nothing else limits the photons to be drawn
_CABLE_DELAY_NS = 4  # of the elements, behind the laser's trigger


class _Light(NamedTuple):
    """A kind of light that a scan tells apart from others."""

    laser_line: int
    lifetime_ns: float
    emitters: Emitters


class SimulatedScanner:
    """A `PhotonScanner` that images the specimen on the bench.

    Its x mirror is wherever it was told to be `lag_s` earlier, even across a line's end.

    Dead time lowers the count and its noise as on the hardware. In lifetime mode it acts on each
    photon, so early ones hide later ones.
    """

    description = "simulated"
    paused_s = 0.0  # it ends with the program, so it needs no bursts

    def __init__(
        self,
        bench: Bench,
        paths: Mapping[int, PointScanOptics],  # by laser line; others take that of line 1
        um_per_volt: tuple[float, float],
        lag_s: float,
        scheme: DfdScheme | None = None,
        diodes: Diodes | None = None,
    ) -> None:
        self.elements = paths[1].detector.elements
        self._diodes = diodes or Diodes.of(self.elements)
        self._bench = bench
        self._paths = paths
        self._um_per_volt = um_per_volt
        self._lag_s = lag_s
        self.dead_time_s = _HOLD_OFF_CYCLES / (HOLD_OFF_CLOCK_MHZ * 1e6)
        self._full_counts = full_counts(self.elements)
        self._scheme = scheme
        self._started_s = self._stopped_s = math.inf

    def configure(self, raster: Raster) -> Raster:
        if raster.lifetime and not self._scheme:
            raise DeviceError(
                "lifetime mode needs the laser's frequency: give dfd_laser_mhz under [simulation], "
                "as the rig sim-flim does"
            )
        if raster.lifetime and self._scheme:
            laser_mhz, bins = self._scheme
            advice = "raise dwell_us"
        else:
            laser_mhz = None
            bins = raster.time_bins
            advice = "raise dwell_us or lower time_bins"
        dwell_s = raster.bin_s * raster.time_bins
        ticks = round(dwell_s / bins / _TICK_S)
        if ticks < _SHORTEST_BIN_TICKS:
            shortest_us = _SHORTEST_BIN_TICKS * _TICK_S * 1e6
            raise DeviceError(f"a time bin lasts at least {shortest_us:g} µs: {advice}")
        self._raster = replace(
            raster,
            start_v=_truncated(raster.start_v),
            step_v=_truncated(raster.step_v),
            time_bins=bins,
            bin_s=ticks * _TICK_S,
            laser_mhz=laser_mhz,
            laser_sequence=raster.laser_sequence or (1,),
            dead_time_s=self.dead_time_s,
        )
        return self._raster

    def arm(self) -> None:
        self._started_s = self._stopped_s = math.inf
        self._lines_read = 0
        self._noise = self._bench.new_noise()
        raster = self._raster
        self._take_specimen()
        self._strips: dict[int, NDArray[np.float32]] = {}
        self._strip_lines = self._lines_rendered_at_once()
        self._follower = Follower(self._bench)
        _, width = raster.shape
        even_line = np.arange(width).repeat(raster.time_bins)
        odd_line = even_line[::-1] if raster.snake else even_line
        lag_bins = round(self._lag_s / raster.bin_s)
        trailing = np.roll(np.concatenate([even_line, odd_line]), lag_bins)
        # The column under each bin of even and odd lines.
        self._columns = trailing.reshape(2, -1, raster.time_bins)
        self.restart_clocks()
        self._follow(now_s())
        self._strip(0)

    def restart_clocks(self) -> None:
        """In lifetime mode this moves the laser's pulse to another bin."""
        if self._raster.lifetime and self._scheme:
            self._zero_ns = self._noise.uniform(0, 1e3 / self._scheme.laser_mhz)
            self._arrivals = self._arrival_tables()

    def start(self) -> None:
        self._started_s = now_s()
        if self._bench.drift:  # what was rendered when it was armed is out of date
            self._follower = Follower(self._bench)

    def words_unread(self) -> int:
        return 0  # it makes each line only when asked for it

    def is_scanning(self) -> bool:
        if now_s() < self._started_s or now_s() >= self._stopped_s:
            return False
        raster = self._raster
        if not raster.frames:
            return True
        frame_s = math.prod(raster.shape) * raster.time_bins * raster.bin_s
        return now_s() < self._started_s + raster.frames * frame_s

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
        if self.overflows_within(last):
            scan = self._bench.faults["fifo-overflow"]
            raise DeviceError(f"the scanner's FIFO overflowed in scan {scan}: photons were lost")
        for number, line in enumerate(lines, start=self._lines_read):
            self.count_line(number, self._started_s + number * line_s, line)
        self._lines_read = last
        np.minimum(lines, self._full_counts, out=lines)
        full = lines == self._full_counts
        full_extras = np.count_nonzero(full[..., -EXTRA_CHANNELS:])
        return int(np.count_nonzero(full) - full_extras)

    def overflows_within(self, lines: int) -> bool:
        """Whether an overflow that the bench was told to act out has happened by then."""
        scan = self._bench.faults.get("fifo-overflow")
        height, _ = self._raster.shape
        return scan is not None and lines > (scan + 0.5) * height

    def count_line(self, number: int, at_s: float, line: NDArray[np.uint16]) -> None:
        """Fill `line` (pixel, time bin, channel) with counts that no field's width has limited."""
        raster = self._raster
        height, _ = raster.shape
        self._follow(at_s)
        strip, row = divmod(number % height, self._strip_lines)
        light_mw = self._bench.light_mw(at_s) if raster.laser_gate else 0.0
        arriving_per_s = self._strip(strip)[row] * (light_mw * 1e6)  # (light, x, element)
        self._bleach(number % height, light_mw)
        arriving_per_s *= self._diodes.sensitivity
        for index, light in enumerate(self._lights):
            arriving_per_s[index] *= self._bench.share_on(light.laser_line)
        columns = self._columns[row % 2]
        if raster.lifetime:
            at_mid_dwell = columns[:, raster.time_bins // 2]
            line[:] = self._decays(arriving_per_s[:, at_mid_dwell])
        else:
            # Every kind of count, a dark one too, blinds an element to all the others.
            per_s = arriving_per_s.sum(axis=0) + self._diodes.dark_per_s
            open_share = 1 / (1 + per_s * raster.dead_time_s)
            expected = per_s * open_share * raster.bin_s
            counts = counted(expected, open_share, columns, self._noise)
            line[..., : self.elements] = np.minimum(counts, _MOST_COUNTS)
            line[..., self.elements :] = 0

    def stop(self) -> None:
        self._stopped_s = min(self._stopped_s, now_s())

    def close(self) -> None:
        self.stop()

    def _arrival_tables(self) -> NDArray[np.int16]:
        """(light, channel, quantile). The last light is the dark counts and the laser's trigger."""
        scheme = self._scheme
        assert scheme
        period_ns = 1e3 / scheme.laser_mhz
        zero_ns = self._zero_ns
        delays_ns = element_skews_ns(self._bench.seed, self.elements) + _CABLE_DELAY_NS
        delays_ns = np.append(delays_ns, np.zeros(EXTRA_CHANNELS))
        sequence = self._raster.laser_sequence
        tables = []
        for light in self._lights:
            slots = [slot for slot, line in enumerate(sequence) if line == light.laser_line]
            if not slots:
                slots = [0]
            pulses_ns = [zero_ns + slot * period_ns / scheme.slots for slot in slots]
            tables.append(arrival_steps(scheme, light.lifetime_ns, pulses_ns, delays_ns))
        evenly = np.arange(QUANTILES) * steps_in_a_period(scheme) // QUANTILES
        dark = np.tile(evenly, (len(delays_ns), 1))
        dark[-1] = arrival_steps(scheme, lifetime_ns=0, pulses_ns=[zero_ns], skews_ns=np.zeros(1))
        return np.stack([*tables, dark]).astype(np.int16)

    def _decays(self, per_s: NDArray[Any]) -> NDArray[np.intp]:
        """One line (pixel, bin, channel), from the photons (light, pixel, element) that arrive.

        Each photon gets a time, and dead time acts on that. Only then does DFD put it in a bin.
        """
        scheme = self._scheme
        assert scheme
        lights, pixels, elements = per_s.shape
        channels = elements + EXTRA_CHANNELS
        rates = np.zeros((channels, pixels, lights + 1))
        rates[:elements, :, :lights] = per_s.T
        rates[:elements, :, lights] = self._diodes.dark_per_s[:, None]
        rates[-1, :, lights] = _TRIGGER_COUNTS_PER_S
        dwell_s = scheme.bins * self._raster.bin_s
        photons = self._noise.poisson(rates.clip(0, _MOST_COUNTS_PER_S) * dwell_s).ravel()
        channel, pixel, light = np.indices(rates.shape, np.int32).reshape(3, -1)

        # Each photon draws its delay from its row of the flattened arrival tables, and a pulse.
        draws = ((light * channels + channel) * QUANTILES).repeat(photons)
        draws += self._noise.integers(0, QUANTILES, len(draws), np.int32)
        pulses = max(round(dwell_s * scheme.laser_mhz * 1e6), 1)
        period_steps = steps_in_a_period(scheme)
        # The channels' lines are laid end to end in time, with a pixel's pause between them.
        dwells = channel * np.int64(pixels + 1) + pixel
        times = (dwells * pulses).repeat(photons)
        times += self._noise.integers(0, pulses, len(times), np.int32)
        times *= period_steps
        times += self._arrivals.take(draws)
        times.sort()
        dead_steps = round(self._raster.dead_time_s * scheme.laser_mhz * 1e6 * period_steps)
        is_counted = not_hidden(times, dead_steps)

        # Sorting has moved no photon out of its dwell.
        places = (pixel * scheme.bins * channels + channel).repeat(photons)[is_counted]
        times = times[is_counted]
        bins = bins_by_step(scheme)
        times -= times // len(bins) * len(bins)  # NumPy divides much faster than it takes a rest
        places += bins.take(times) * np.int32(channels)
        counts = np.bincount(places, minlength=pixels * scheme.bins * channels)
        return np.minimum(counts, _MOST_COUNTS).reshape(pixels, scheme.bins, channels)

    def _lines_rendered_at_once(self) -> int:
        """No more than are scanned before they are out of date."""
        if not self._bench.keeps_changing:
            return TILE_PX
        raster = self._raster
        _, width = raster.shape
        line_s = width * raster.time_bins * raster.bin_s
        return min(tile_side_px(REFRESH_S / line_s), TILE_PX)

    def _follow(self, at_s: float) -> None:
        if self._follower.needs_rendering(at_s):
            self._strips.clear()
            if self._bench.under_objective is not self._specimen:
                self._take_specimen()
                if self._raster.lifetime:
                    self._arrivals = self._arrival_tables()

    def _take_specimen(self) -> None:
        """Look at the well that is under the objective now."""
        self._specimen = specimen = self._bench.under_objective
        lines = frozenset(self._raster.laser_sequence) - {0}
        self._lights = _excited(specimen, lines, self._raster.lifetime)
        bleaching = self._bench.bleaching
        self._doses = bleaching.of(specimen.emitters) if bleaching else None

    def _bleach(self, row: int, light_mw: float) -> None:
        """Spread one line's light over the band that it scans."""
        if self._doses is None or not light_mw:
            return
        raster = self._raster
        _, pixels = raster.shape
        (_, y_um, x_um), (dy_um, dx_um) = self._corner_and_pixel_um()
        y_um += row * dy_um
        x_um += (pixels - 1) / 2 * dx_um
        height_um = max(abs(dy_um), _BEAM_WIDTH_UM)
        width_um = max(abs(pixels * dx_um), _BEAM_WIDTH_UM)
        line_ms = pixels * raster.time_bins * raster.bin_s * 1e3
        self._doses.expose(
            y_um=(y_um - height_um / 2, y_um + height_um / 2),
            x_um=(x_um - width_um / 2, x_um + width_um / 2),
            mw_ms_per_um2=light_mw * line_ms / (height_um * width_um),
        )

    def _corner_and_pixel_um(self) -> tuple[Place, tuple[float, float]]:
        """Where the first pixel lies in the specimen, and the step (y, x) to the next ones."""
        z_um, *centre_um = self._follower.field_um
        y_um, x_um = np.multiply(self._raster.start_v, self._um_per_volt) + centre_um
        dy_um, dx_um = np.multiply(self._raster.step_v, self._um_per_volt)
        return (z_um, y_um, x_um), (dy_um, dx_um)

    def _strip(self, index: int) -> NDArray[np.float32]:
        """The photon rates (y, light, x, element) of some lines, rendered when first reached."""
        if index not in self._strips:
            if sum(strip.nbytes for strip in self._strips.values()) > _CACHED_BYTES:
                self._strips.popitem()
            lights = [self._render(light, top=index * self._strip_lines) for light in self._lights]
            self._strips[index] = np.stack(lights, axis=1)
        return self._strips[index]

    def _render(self, light: _Light, top: int) -> NDArray[np.float32]:
        """The photon rates (y, x, element) of one strip, from line `top` on."""
        raster = self._raster
        height, width = raster.shape
        path = self._paths.get(light.laser_line, self._paths[1])
        (z_um, y_um, x_um), (dy_um, dx_um) = self._corner_and_pixel_um()
        render = partial(photon_rates, doses=self._doses) if self._doses else steady_photon_rates
        rows = min(self._strip_lines, height - top)
        if dy_um == 0 or dx_um == 0:
            spot = render(
                light.emitters,
                path,
                corner_um=(z_um, y_um, x_um),
                pixel_um=(_PARKED_PIXEL_UM, _PARKED_PIXEL_UM),
                shape=(1, 1),
            )
            return np.tile(spot, (rows, width, 1))
        tiles = [
            render(
                light.emitters,
                path,
                corner_um=(z_um, y_um + top * dy_um, x_um + left * dx_um),
                pixel_um=(dy_um, dx_um),
                shape=(rows, min(TILE_PX, width - left)),
            )
            for left in range(0, width, TILE_PX)
        ]
        return np.concatenate(tiles, axis=1)


@lru_cache(maxsize=6)  # every slice and time point arms the scanner anew
def _excited(specimen: Specimen, lines: frozenset[int], by_lifetime: bool) -> tuple[_Light, ...]:
    """The kinds of light that the lasers on these lines bring out. There is always at least one."""
    emitters = specimen.emitters
    lights = []
    for line in sorted(lines):
        by_dye = np.array([dye.by_line[line - 1] for dye in DYES])
        efficiency = by_dye[emitters.dye]
        lit = replace(emitters, brightness=emitters.brightness * efficiency)
        if by_lifetime:
            for dye in np.unique(emitters.dye[efficiency > 0]):
                lights.append(_Light(line, DYES[dye].lifetime_ns, lit.only(lit.dye == dye)))
        else:
            lights.append(_Light(line, lifetime_ns=0.0, emitters=lit.only(efficiency > 0)))
    if not lights:
        nothing = emitters.only(np.zeros(len(emitters.dye), bool))
        lights.append(_Light(laser_line=1, lifetime_ns=0.0, emitters=nothing))
    return tuple(lights)


def _truncated(volts: tuple[float, float]) -> tuple[float, float]:
    y_steps, x_steps = (int(each / _VOLT_STEP) for each in volts)
    return y_steps * _VOLT_STEP, x_steps * _VOLT_STEP
