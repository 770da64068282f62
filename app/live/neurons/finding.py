"""Finding the cells in the first seconds of a run, with `traces` in a process of its own."""

import math
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import psutil
import tifffile
from numpy.typing import NDArray

from acquisition.errors import AcquisitionError
from acquisition.files.disk import check_room
from app.live.neurons.choice import Field, Shape, field_in

_BIN_S = 0.25
_LOW_PRIORITY = getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 10)
# Fewer bins than these give no cell a significant run, however clearly it fires.
LEAST_BINS = 30
_WANTED_BINS = 40


def bins_in(duration_s: float, period_s: float) -> int:
    return round(duration_s / (_bin_frames(duration_s, period_s) * period_s))


def _bin_frames(duration_s: float, period_s: float) -> int:
    return max(min(round(_BIN_S / period_s), round(duration_s / period_s) // _WANTED_BINS), 1)


class Finder:
    """Averages frames in short bins, in a temporary file. Close it to remove that."""

    def __init__(self, shape: Shape, period_s: float, duration_s: float) -> None:
        self._shape = shape
        self._bin_frames = _bin_frames(duration_s, period_s)
        self._rate_hz = 1 / (self._bin_frames * period_s)
        self._bins = bins_in(duration_s, period_s)
        size_bytes = self._bins * math.prod(shape) * np.float32().nbytes
        check_room(Path(tempfile.gettempdir(), "live cells"), 2 * size_bytes)
        self._frames = 0
        self._sum = np.zeros(shape, np.float32)
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._movie: tifffile.TiffWriter | None = None
        self._search: subprocess.Popen[bytes] | None = None

    @property
    def doing(self) -> str:
        """How far it has come, as a sentence."""
        if self._search:
            return "Finding the cells: searching…"
        done_s = self._frames / self._bin_frames / self._rate_hz
        return f"Finding the cells: watched {done_s:.0f} of {self._bins / self._rate_hz:.0f} s…"

    def keep_as(self, path: Path) -> None:
        """The result, once `take` has given it."""
        shutil.copyfile(self._path("cells.h5"), path)

    def take(self, planes: Sequence[NDArray[Any]]) -> Field | None:
        """None until the search has ended."""
        if self._search is None:
            self._add(planes)
            return None
        if self._search.poll() is None:
            return None
        if self._search.returncode:
            said = self._path("log.txt").read_text(encoding="utf-8", errors="replace").splitlines()
            raise AcquisitionError(f"the search for them failed. {' '.join(said[-1:])}")
        return field_in(self._path("cells.h5"), self._shape)

    def close(self) -> None:
        if self._movie:
            self._movie.close()
        if self._search:
            self._search.kill()
            self._search.wait()
        if self._folder:
            self._folder.cleanup()

    def _add(self, planes: Sequence[NDArray[Any]]) -> None:
        for plane, total in zip(planes, self._sum, strict=True):
            cv2.accumulate(plane, total)
        self._frames += 1
        if self._frames % self._bin_frames:
            return
        self._movie = self._movie or tifffile.TiffWriter(self._path("movie.tif"), bigtiff=True)
        self._sum /= self._bin_frames
        self._movie.write(self._sum, contiguous=True, photometric="minisblack")
        self._sum[:] = 0
        if self._frames == self._bins * self._bin_frames:
            self._movie.close()
            self._movie = None
            self._start_search()

    def _start_search(self) -> None:
        command = [sys.executable, "-m", "photonloom", "traces", str(self._path("movie.tif"))]
        command += ["-o", str(self._path("cells.h5")), "--rate-hz", f"{self._rate_hz:f}"]
        command += ["--axes", "TZYX"]
        with self._path("log.txt").open("wb") as log:
            self._search = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        with suppress(psutil.NoSuchProcess):
            psutil.Process(self._search.pid).nice(_LOW_PRIORITY)

    def _path(self, name: str) -> Path:
        self._folder = self._folder or tempfile.TemporaryDirectory(
            prefix="photonloom-", ignore_cleanup_errors=True
        )
        return Path(self._folder.name, name)
