"""A table of traces that is too large for memory."""

import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

_VALUE = np.dtype(np.float32)


class ScratchTable:
    """Values (neuron, time) in a temporary file.

    It is no memory map, because writing to one on a full disk kills the process.
    """

    def __init__(self, file: IO[bytes], frames: int) -> None:
        self._file = file
        self._frames = frames

    @classmethod
    def new(cls, folder: Path, frames: int) -> Self:
        return cls(tempfile.TemporaryFile(dir=folder), frames)

    def close(self) -> None:
        # On a full disk it would fail to write what nobody needs any more.
        with suppress(OSError):
            self._file.close()

    def read(self, neuron: int, times: range | None = None) -> NDArray[np.float32]:
        times = times or range(self._frames)
        self._seek(neuron, times.start)
        return np.frombuffer(self._file.read(len(times) * _VALUE.itemsize), _VALUE).copy()

    def write(self, neuron: int, values: ArrayLike, first_time: int = 0) -> None:
        self._seek(neuron, first_time)
        self._file.write(np.asarray(values, _VALUE).tobytes())

    def write_columns(self, first_time: int, block: NDArray[np.floating]) -> None:
        """Some consecutive time points of every neuron."""
        for neuron, values in enumerate(block):
            self.write(neuron, values, first_time)

    def _seek(self, neuron: int, time: int) -> None:
        self._file.seek((neuron * self._frames + time) * _VALUE.itemsize)
