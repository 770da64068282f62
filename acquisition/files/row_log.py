"""Appending rows to a recording's tables."""

from collections import defaultdict
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from acquisition.files.hdf5 import Rows, create_blocks
from acquisition.files.signals import FORMAT_VERSION

_CHUNK_BYTES = 32_768


class RowLog:
    """Gathers rows, and writes each dataset's together."""

    def __init__(self, file: h5py.Group) -> None:
        self._file = file
        self._waiting: dict[str, list[NDArray[Any]]] = defaultdict(list)

    @property
    def has_news(self) -> bool:
        return bool(self._waiting)

    def add(self, rows: Rows) -> None:
        if len(rows.values):
            self._waiting[rows.dataset].append(rows.values)

    def flush(self) -> None:
        for name, pieces in self._waiting.items():
            values = np.concatenate(pieces)
            dataset = self._file.get(name) or self._create(name, values)
            dataset.resize(len(dataset) + len(values), axis=0)
            dataset[-len(values) :] = values
        self._waiting.clear()

    def _create(self, name: str, like: NDArray[Any]) -> h5py.Dataset:
        """One whose width was not known when the recording began."""
        row = like.shape[1:]
        rows = max(_CHUNK_BYTES // like[:1].nbytes, 1)
        dataset = create_blocks(self._file, name, (rows, *row), row, dtype=like.dtype)
        dataset.parent.attrs["format_version"] = FORMAT_VERSION
        return dataset
