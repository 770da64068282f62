"""Reading a recording as it is written, when each commit outdates what HDF5 has cached."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar

from numpy.typing import NDArray

from acquisition.errors import FileError
from acquisition.files.hdf5 import committed_bytes
from acquisition.files.series import Series, SeriesAt

_RETRIES = 5
_PAUSE_S = 0.02
Answer = TypeVar("Answer")


class GrowingRecording:
    """Opens the file anew whenever a commit has come between its opening and the end of a read."""

    def __init__(
        self, path: Path, open_once: Callable[[], AbstractContextManager[SeriesAt]]
    ) -> None:
        self._path = path
        self._open_once = open_once
        self._open_file = ExitStack()
        self._first_opening = ExitStack()
        self._first: SeriesAt | None = None
        self._newest: SeriesAt | None = None
        self._opened_at_bytes = 0

    def series_at(self, position: int) -> Series:
        """The frames that it had when it was first asked. Their places stay as it grows."""
        if self._first is None:
            self._first = self._ask(lambda series_at: series_at)
            self._first_opening = self._open_file.pop_all()  # time bins are read through this one
        then = self._first(position)

        def read(time_point: int, z: int) -> NDArray[Any]:
            return self._ask(lambda series_at: series_at(position).read(time_point, z))

        def read_input(name: str, first: int, stop: int) -> NDArray[Any]:
            return self._ask(lambda now: now(position).inputs[name].read_stored(first, stop))

        inputs = {
            name: replace(each, read_stored=partial(read_input, name))
            for name, each in then.inputs.items()
        }
        return replace(then, read=read, read_window=None, inputs=inputs)

    def close(self) -> None:
        self._open_file.close()
        self._first_opening.close()

    def _ask(self, question: Callable[[SeriesAt], Answer]) -> Answer:
        for _ in range(_RETRIES):
            with suppress(FileError):  # a commit may have been half applied
                answer = question(self._current())
                if committed_bytes(self._path) == self._opened_at_bytes:
                    return answer
            self._newest = None
            self._open_file.close()
            time.sleep(_PAUSE_S)
        return question(self._current())

    def _current(self) -> SeriesAt:
        if self._newest is None:
            self._opened_at_bytes = committed_bytes(self._path)
            self._newest = lru_cache(maxsize=1)(self._open_file.enter_context(self._open_once()))
        return self._newest
