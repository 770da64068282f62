"""The corrected movie, averaged in short bins of time and kept in a scratch file."""

import math
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from acquisition.errors import FileError
from reconstruction.filters import Image

_BIN_S = 0.25
_BIN_FRAMES_WITHOUT_RATE = 3
_LEAST_BINS = 40
_MOST_BINS = 4000
_BINS_AT_ONCE = 32  # while a tile is turned to have time last
BYTES_PER_PX = np.dtype(np.float32).itemsize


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


class BinnedMovie:
    """Each plane has its own bins, since those with too few good frames are left out.

    The file is no memory map, because writing to one on a full disk kills the process.
    """

    def __init__(self, folder: Path, planes: int, shape: tuple[int, int], bin_frames: int) -> None:
        self.bin_frames = bin_frames
        self.shape = shape  # (y, x)
        self._folder = folder
        self._times: list[list[range]] = [[] for _ in range(planes)]
        self._frames: list[list[int]] = [[] for _ in range(planes)]
        self._places: list[list[int]] = [[] for _ in range(planes)]  # in the file, in images
        self._images = 0
        with self._explaining():
            self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        self.close = weakref.finalize(self, self._file.close)

    def times(self, plane: int) -> list[range]:
        """The time points that each bin spans."""
        return self._times[plane]

    def good_frames(self, plane: int) -> list[int]:
        """How many frames each bin is the mean of."""
        return self._frames[plane]

    def tile(self, plane: int, rows: slice, columns: slice) -> Image:
        """That part of every bin, as (y, x, bin)."""
        height, width = self.shape
        top, bottom, _ = rows.indices(height)
        left, right, _ = columns.indices(width)
        places = self._places[plane]
        tile = np.empty((bottom - top, right - left, len(places)), np.float32)
        strip = np.empty((bottom - top, width), np.float32)
        for first in range(0, len(places), _BINS_AT_ONCE):
            some = places[first : first + _BINS_AT_ONCE]
            block = np.empty((len(some), *tile.shape[:2]), np.float32)
            for image, place in zip(block, some, strict=True):
                with self._explaining():
                    self._file.seek((place * height + top) * width * BYTES_PER_PX)
                    self._file.readinto(strip.data)
                image[:] = strip[:, left:right]
            time_last = cv2.transpose(block.reshape(len(some), -1))
            tile[:, :, first : first + len(some)] = time_last.reshape(*tile.shape[:2], len(some))
        return tile

    def append(self, plane: int, times: range, good_frames: int, image: Image) -> None:
        """Add the next bin of a plane."""
        unwritten = np.ascontiguousarray(image, np.float32).data.cast("B")
        with self._explaining():
            self._file.seek(self._images * len(unwritten))
            while unwritten:
                unwritten = unwritten[self._file.write(unwritten) :]
        self._times[plane].append(times)
        self._frames[plane].append(good_frames)
        self._places[plane].append(self._images)
        self._images += 1

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise FileError(
                f"cannot keep the binned movie in {self._folder}: {error.strerror or error}. "
                "Make room there, or save the result on another disk"
            ) from error
