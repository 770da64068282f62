"""Arrays in a temporary file of the first reading."""

import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acquisition.errors import FileError


class ScratchFile:
    """It is no memory map, because writing to one on a full disk kills the process."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        with self._explaining():
            self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        self.close = weakref.finalize(self, self._file.close)

    def write(self, place_bytes: int, values: NDArray[Any]) -> None:
        unwritten = values.ravel().view(np.uint8).data
        with self._explaining():
            self._file.seek(place_bytes)
            while unwritten:
                unwritten = unwritten[self._file.write(unwritten) :]

    def read_into(self, place_bytes: int, values: NDArray[Any]) -> None:
        """Fill a contiguous array. What lies beyond the end of the file stays as it is."""
        with self._explaining():
            self._file.seek(place_bytes)
            self._file.readinto(values.reshape(-1).view(np.uint8).data)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise FileError(
                f"cannot keep a scratch file in {self._folder}: {error.strerror or error}. "
                "Make room there, or save the result on another disk"
            ) from error
