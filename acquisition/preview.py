"""The newest data in a run's rings, gathered for display without holding anything up."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from acquisition.accounting import paired_triggers
from acquisition.plan import SCAN_STREAM, Plan, PlaneGeometry, ScanGeometry
from acquisition.ring import Ring

LARGEST_LIVE_SCAN_PX = 768  # larger scans are reconstructed live in their centre only
_LARGEST_RAW_IMAGE_PX = 1024


@dataclass(frozen=True)
class RawScan:
    """The detector sum so far; lines not yet rescanned still show the previous frame."""

    image: NDArray[np.float32]
    pixel_size_um: tuple[float, float]
    fingerprint: NDArray[np.float64]  # counts per element
    line: int  # the next one to be scanned, in the image's rows


@dataclass(frozen=True)
class ScanFrame:
    plan: Plan
    number: int
    counts: NDArray[np.float32]  # (y, x, element)
    gathered_s: float  # on the `time.time` clock, which processes share


@dataclass(frozen=True)
class CameraFrames:
    """One frame from each camera, all of the same trigger."""

    plan: Plan
    number: int
    frames: dict[str, NDArray[np.uint16]]
    gathered_s: float


PreviewSink = Callable[[RawScan | ScanFrame | CameraFrames], None]


class ScanPreview:
    def __init__(self, plan: Plan, geometry: ScanGeometry, ring: Ring, sink: PreviewSink) -> None:
        self._plan, self._geometry, self._ring, self._sink = plan, geometry, ring, sink
        self._image = np.zeros(geometry.shape, np.float32)
        self._line_fingerprints = np.zeros((geometry.shape[0], geometry.elements))
        centre = [min(size, LARGEST_LIVE_SCAN_PX) for size in geometry.shape]
        self._top, self._left = ((a - b) // 2 for a, b in zip(geometry.shape, centre, strict=True))
        self._centre = np.zeros((*centre, geometry.elements), np.float32)
        self._next_block = 0
        self._frame_is_whole = True

    def update(self) -> None:
        fresh = [stamp for stamp in self._ring.stamps() if stamp.number >= self._next_block]
        for stamp in fresh:
            block = self._ring.copy(stamp)
            if block is not None:
                self._take(stamp.number, block)
        if fresh:
            step = math.ceil(max(self._geometry.shape) / _LARGEST_RAW_IMAGE_PX)
            y_um, x_um = self._geometry.pixel_size_um
            line = self._geometry.lines_of(self._next_block).start // step
            image = self._image[::step, ::step].copy()
            fingerprint = self._line_fingerprints.sum(axis=0)
            self._sink(RawScan(image, (y_um * step, x_um * step), fingerprint, line))

    def _take(self, number: int, block: NDArray[np.uint16]) -> None:
        geometry = self._geometry
        lines = geometry.lines_of(number)
        unbroken = self._frame_is_whole and number == self._next_block
        self._frame_is_whole = lines.start == 0 or unbroken
        self._next_block = number + 1
        counts = block[: lines.stop - lines.start, ..., : geometry.elements].sum(2, np.float32)
        self._image[lines] = counts.sum(axis=-1)
        self._line_fingerprints[lines] = counts.sum(axis=1)
        height, width = self._centre.shape[:2]
        rows = np.arange(lines.start, lines.stop) - self._top
        inside = (rows >= 0) & (rows < height)
        self._centre[rows[inside]] = counts[inside, self._left : self._left + width]
        if lines.stop == geometry.shape[0] and self._frame_is_whole:
            frame = number // geometry.blocks_per_frame
            self._sink(ScanFrame(self._plan, frame, self._centre.copy(), time.time()))


class CameraPreview:
    def __init__(self, plan: Plan, rings: Mapping[str, Ring], sink: PreviewSink) -> None:
        self._plan, self._rings, self._sink = plan, rings, sink
        self._shown = -1

    def update(self) -> None:
        stamps = {
            name: {stamp.number: stamp for stamp in ring.stamps()}
            for name, ring in self._rings.items()
        }
        paired = paired_triggers(list(by_number) for by_number in stamps.values())
        if not len(paired) or paired[-1] == self._shown:
            return
        newest = int(paired[-1])
        frames = {}
        for name, ring in self._rings.items():
            frame = ring.copy(stamps[name][newest])
            if frame is None:
                return
            frames[name] = frame
        self._shown = newest
        self._sink(CameraFrames(self._plan, newest, frames, time.time()))


def make_preview(
    plan: Plan, rings: Mapping[str, Ring], sink: PreviewSink
) -> ScanPreview | CameraPreview:
    if isinstance(plan.geometry, PlaneGeometry):
        return CameraPreview(plan, rings, sink)
    return ScanPreview(plan, plan.geometry, rings[SCAN_STREAM], sink)
