"""The corrected movie, averaged in short bins of time and kept in a scratch file."""

import math
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from app.jobs.neurons.scratch_file import ScratchFile
from reconstruction.filters import Image
from reconstruction.progress import Heartbeat

_BIN_S = 0.25
_BIN_FRAMES_WITHOUT_RATE = 3
_LEAST_BINS = 40
_MOST_BINS = 4000
_BINS_AT_ONCE = 32  # while a tile is turned to have time last


def bin_frames_for(frames: int, period_s: float | None) -> int:
    """How many frames a bin has, in a movie of so many."""
    wanted = round(_BIN_S / period_s) if period_s else _BIN_FRAMES_WITHOUT_RATE
    return max(min(wanted, frames // _LEAST_BINS), math.ceil(frames / _MOST_BINS), 1)


def bins_of(stretches: list[range], bin_frames: int) -> list[range]:
    """The time points of each bin. Those of a stretch differ in length by one at most."""
    bins = []
    for stretch in stretches:
        count = max(len(stretch) // bin_frames, 1)
        edges = stretch.start + np.arange(count + 1) * len(stretch) // count
        bins += [range(*ends) for ends in pairwise(edges.tolist())]
    return bins


class _Bin(NamedTuple):
    times: range
    good_frames: int
    place_bytes: int  # in the file


class BinnedMovie:
    """Each plane has its own bins, since those with under half their frames good are left out."""

    def __init__(self, folder: Path, planes: int, shape: tuple[int, int], bin_frames: int) -> None:
        self.bin_frames = bin_frames
        self.shape = shape  # (y, x)
        self._file = ScratchFile(folder)
        self._bins: list[dict[range, _Bin]] = [{} for _ in range(planes)]
        self._size_bytes = 0

    def times(self, plane: int) -> list[range]:
        """The time points that each bin spans."""
        return [each.times for each in self._kept(plane)]

    def good_frames(self, plane: int) -> list[int]:
        """How many frames each bin is the mean of."""
        return [each.good_frames for each in self._kept(plane)]

    def tile(self, plane: int, rows: slice, columns: slice, most_bins: int | None = None) -> Image:
        """That part of every bin, or of so many in the middle, as (y, x, bin)."""
        height, width = self.shape
        top, bottom, _ = rows.indices(height)
        left, right, _ = columns.indices(width)
        bins = self._kept(plane)
        if most_bins and len(bins) > most_bins:
            bins = bins[(len(bins) - most_bins) // 2 :][:most_bins]
        tile = np.empty((bottom - top, right - left, len(bins)), np.float32)
        strip = np.empty((bottom - top, width), np.float32)
        for first in range(0, len(bins), _BINS_AT_ONCE):
            some = bins[first : first + _BINS_AT_ONCE]
            block = np.empty((len(some), *tile.shape[:2]), np.float32)
            for image, each in zip(block, some, strict=True):
                self._file.read_into(each.place_bytes + top * width * strip.itemsize, strip)
                image[:] = strip[:, left:right]
            time_last = cv2.transpose(block.reshape(len(some), -1))
            tile[:, :, first : first + len(some)] = time_last.reshape(*tile.shape[:2], len(some))
        return tile

    def put(self, plane: int, times: range, good_frames: int, total: Image) -> None:
        """Add the next bin of a plane, or replace an earlier one, given the sum of its frames."""
        if times in self._bins[plane]:
            place_bytes = self._bins[plane][times].place_bytes
        else:
            place_bytes = self._size_bytes
            self._size_bytes += total.nbytes
        if good_frames:
            self._file.write(place_bytes, total / np.float32(good_frames))
        self._bins[plane][times] = _Bin(times, good_frames, place_bytes)

    def mean(self, plane: int, heartbeat: Heartbeat) -> Image:
        """Of all good frames, those of the bins that are left out too. Without any, it is zeros."""
        total = np.zeros(self.shape)
        image = np.zeros(self.shape, np.float32)
        frames = 0
        for each in self._bins[plane].values():
            heartbeat()
            if each.good_frames:
                self._file.read_into(each.place_bytes, image)
                frames += each.good_frames
                cv2.accumulateWeighted(image, total, each.good_frames / frames)
        return total.astype(np.float32)

    def close(self) -> None:
        """Remove the file."""
        self._file.close()

    def _kept(self, plane: int) -> list[_Bin]:
        bins = self._bins[plane].values()
        return [each for each in bins if 2 * each.good_frames >= len(each.times)]
