"""Gathering a scan's blocks of lines into the raw picture and the frames of the live view."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from acquisition.kinds.ism.geometry import SCAN_STREAM, ScanGeometry
from acquisition.plan import Plan
from acquisition.preview import Frame, Onlooker, Piece, Spot
from acquisition.ring import Ring, Stamp
from app.viewing.slide.glimpses import Overview
from drivers.scanner import true_rate_mhz
from drivers.spad_words import full_counts

if TYPE_CHECKING:
    from app.kinds.ism.line_decays import DecayLayout, LineDecays

_LARGEST_LIVE_SCAN_PX = 768  # of a larger scan, a live analysis's frame holds only the centre
_LARGEST_LIVE_LIFETIME_PX = 512
_LARGEST_RAW_IMAGE_PX = 1024
_RAW_PIXELS_PER_S = 7e6  # drawing a large raw image more often would starve the reconstruction


@dataclass(frozen=True)
class RawScan:
    """The detector sum so far; lines not yet rescanned still show the previous frame."""

    image: NDArray[np.float32]
    pixel_size_um: tuple[float, float]
    centre_um: tuple[float, float]
    fingerprint: NDArray[np.float64]  # counts per element
    line: int  # the next one to be scanned, in the image's rows
    # Of each element, corrected for dead time, in the new line that came nearest to the limit.
    rates_mhz: NDArray[np.floating]
    saturated: NDArray[np.bool_]  # where a time bin was too full to count
    um_per_volt: tuple[float, float]  # the gains that it was scanned with
    is_complete: bool  # every line has been scanned at least once in this colour
    is_parked: bool  # so its pixels are moments at one place
    time_s: float  # when the frame that is being scanned began
    spot: Spot  # of that frame


@dataclass(frozen=True, kw_only=True)
class ScanLines(Piece):
    """Some lines of a scan, for its reconstruction."""

    counts: NDArray[np.unsignedinteger]  # (y, x, element)
    first_line: int
    scan_lines: int  # how many there will be in all
    decays: "LineDecays | None" = None

    @property
    def lines(self) -> slice:
        return slice(self.first_line, self.first_line + len(self.counts))


@dataclass(frozen=True, kw_only=True)
class ScanFrame(Frame):
    """A finished scan, or for a live analysis the centre of a large one."""

    overview: Overview | None = field(default=None, repr=False)  # of all of it, unless parked

    @cached_property
    def data(self) -> NDArray[np.float32]:
        """Counts (y, x, element)."""
        return self.streams[SCAN_STREAM]

    @property
    def image(self) -> NDArray[Any]:
        """The sum of the elements (y, x)."""
        return self.data.sum(axis=-1)

    @property
    def image_shape(self) -> tuple[int, ...]:
        rows, columns, _ = self.data.shape
        return rows, columns


class ScanPreview:
    """Passes on the scan as it grows, its lines, and every frame of which it missed no line."""

    def __init__(self, plan: Plan, rings: Mapping[str, Ring], onlooker: Onlooker) -> None:
        geometry = plan.geometry
        assert isinstance(geometry, ScanGeometry)
        self._plan = plan
        self._geometry = geometry
        self._ring = rings[SCAN_STREAM]
        self._show = onlooker.show
        rows, _ = geometry.shape
        self._image = np.zeros(geometry.shape, np.float32)
        self._images: dict[int, NDArray[np.float32]] = {}  # of the colours that came before
        self._complete: set[int] = set()  # the colours that have had a whole frame
        self._newest = Stamp(0, 0, 0.0, 0.0)
        self._saturated = np.zeros(geometry.shape, bool)
        self._line_fingerprints = np.zeros((rows, geometry.elements))
        self._rates_mhz: NDArray[np.floating] = np.zeros(geometry.elements)
        self._part = _Part(geometry, whole=onlooker.wants_whole_frames)
        self._passes_lines = onlooker.wants_pieces
        self._decay_layout: DecayLayout | None = None
        if self._passes_lines and geometry.laser_mhz:
            from app.kinds.ism import line_decays  # SciPy is slow to import

            self._decay_layout = line_decays.DecayLayout(geometry)
        self._plan_at = lru_cache(maxsize=2)(partial(plan.at, 0))
        self._next_block = 0
        self._has_every_line = True
        self._has_news = False
        self._raw_due_s = 0.0

    def update(self) -> None:
        fresh = [stamp for stamp in self._ring.stamps() if stamp.number >= self._next_block]
        for stamp in fresh:
            block = self._ring.copy(stamp)
            if block is not None:
                self._take(stamp, block)
        self._has_news |= bool(fresh)
        has_ended = self._next_block % self._geometry.blocks_per_frame == 0
        if self._has_news and (has_ended or time.monotonic() >= self._raw_due_s):
            scan = self._raw_scan()
            self._raw_due_s = time.monotonic() + scan.image.size / _RAW_PIXELS_PER_S
            self._has_news = False
            self._rates_mhz = np.zeros(self._geometry.elements)
            self._show(scan)

    def _raw_scan(self) -> RawScan:
        """Of a large scan it has only every few pixels, but marks all that are saturated."""
        geometry = self._geometry
        step = math.ceil(max(geometry.shape) / _LARGEST_RAW_IMAGE_PX)
        image = self._image[::step, ::step].copy()
        saturated = np.zeros(image.shape, bool)
        if self._saturated.any():
            rows, columns = np.nonzero(self._saturated)
            saturated[rows // step, columns // step] = True
        y_um, x_um = geometry.pixel_size_um
        return RawScan(
            image=image,
            pixel_size_um=(y_um * step, x_um * step),
            centre_um=geometry.centre_um,
            fingerprint=self._line_fingerprints.sum(axis=0),
            line=geometry.lines_of(self._next_block).start // step,
            rates_mhz=self._rates_mhz,
            saturated=saturated,
            um_per_volt=geometry.um_per_volt,
            is_complete=self._colour_of(self._newest) in self._complete,
            is_parked=geometry.parked,
            time_s=self._newest.time_s,
            spot=Spot.of(self._plan_of(self._newest)),
        )

    def _take(self, stamp: Stamp, block: NDArray[np.uint16]) -> None:
        """The block is (line, x, bin, channel)."""
        geometry = self._geometry
        lines = geometry.lines_of(stamp.number)
        if lines.start == 0:
            self._has_every_line = True
        elif stamp.number != self._next_block:
            self._has_every_line = False
        self._next_block = stamp.number + 1
        self._follow_colour(stamp)
        if lines.stop == len(self._image):
            self._complete.add(self._colour_of(stamp))

        block = block[: lines.stop - lines.start]
        counts = block.sum(axis=2, dtype=np.float32)[..., : geometry.elements]
        self._image[lines] = counts.sum(axis=-1)
        self._line_fingerprints[lines] = counts.sum(axis=1)
        self._take_rates(self._line_fingerprints[lines])
        full = block.max(axis=2) == full_counts(geometry.elements)
        self._saturated[lines] = full[..., : geometry.elements].any(axis=-1)
        self._part.take(lines, counts)
        if self._passes_lines:
            self._show(self._piece(stamp, counts, block))
        if lines.stop == len(self._image) and self._has_every_line:
            self._show(self._frame(stamp))

    def _follow_colour(self, stamp: Stamp) -> None:
        """Each colour's lines fill an image of their own."""
        earlier, colour = self._colour_of(self._newest), self._colour_of(stamp)
        self._newest = stamp
        if colour != earlier:
            self._images[earlier] = self._image
            self._image = self._images.get(colour, np.zeros_like(self._image))

    def _plan_of(self, stamp: Stamp) -> Plan:
        return self._plan_at(stamp.point)

    def _colour_of(self, stamp: Stamp) -> int:
        return self._plan_of(stamp).point.colour

    def _take_rates(self, counts: NDArray[np.float64]) -> None:
        """From counts (line, element), line by line as the detector's guard judges them."""
        geometry = self._geometry
        _, columns = geometry.shape
        line_us = columns * geometry.time_bins * geometry.bin_us
        rates_mhz = true_rate_mhz(counts / line_us, geometry.dead_time_ns or 0)
        self._rates_mhz = max(self._rates_mhz, *rates_mhz, key=np.max)

    def _piece(
        self, stamp: Stamp, counts: NDArray[np.float32], block: NDArray[np.uint16]
    ) -> ScanLines:
        number = stamp.number // self._geometry.blocks_per_frame
        compact = counts.astype(np.min_scalar_type(int(counts.max())))  # mostly a byte each
        decays = self._decay_layout.summed(block) if self._decay_layout else None
        return ScanLines(
            number=number,
            time_s=stamp.time_s,
            source=SCAN_STREAM,
            plan=self._plan_of(stamp),
            nbytes=compact.nbytes + (decays.nbytes if decays else 0),
            counts=compact,
            first_line=self._geometry.lines_of(stamp.number).start,
            scan_lines=len(self._image),
            decays=decays,
        )

    def _frame(self, last_block: Stamp) -> ScanFrame:
        number = last_block.number // self._geometry.blocks_per_frame
        geometry = self._geometry
        overview = None
        if not geometry.parked:
            overview = Overview.of(self._image, geometry.pixel_size_um, geometry.centre_um)
        return ScanFrame(
            number=number,
            time_s=last_block.time_s,
            arrival_s=last_block.arrival_s,
            streams={SCAN_STREAM: self._part.hand_over()},
            pixel_size_um=self._geometry.pixel_size_um,
            plan=self._plan_of(last_block),
            overview=overview,
        )


class _Part:
    """The part of a scan that its frames hold, as it fills."""

    def __init__(self, geometry: ScanGeometry, *, whole: bool) -> None:
        self._geometry = geometry
        largest_px = _LARGEST_LIVE_LIFETIME_PX if geometry.laser_mhz else _LARGEST_LIVE_SCAN_PX
        if whole:
            largest_px = max(geometry.shape)
        rows, columns = geometry.shape
        self._height = min(rows, largest_px)
        self._width = min(columns, largest_px)
        self._top = (rows - self._height) // 2
        left = (columns - self._width) // 2
        self._columns = slice(left, left + self._width)
        self.counts = np.zeros((self._height, self._width, geometry.elements), np.float32)

    def take(self, lines: slice, counts: NDArray[np.float32]) -> None:
        """The counts (line, x, element) of these lines."""
        rows = np.arange(lines.start, lines.stop) - self._top
        inside = (rows >= 0) & (rows < self._height)
        self.counts[rows[inside]] = counts[inside, self._columns]

    def hand_over(self) -> NDArray[np.float32]:
        """The finished counts. Copying a large scan would take so long that lines were missed."""
        finished, self.counts = self.counts, np.zeros(self.counts.shape, np.float32)
        return finished
