"""HDF5 on a journaled file, and the few dataset operations that recordings share."""

import io
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum, auto
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from numpy.typing import NDArray

from acquisition.errors import FileError
from acquisition.files.direct import LEAST_DIRECT_BYTES
from acquisition.files.journal import JournaledFile
from acquisition.ring import PAGE_BYTES

# The oldest structures: every reader knows them, and they carry no "open for writing" mark.
_LIBVER = ("earliest", "v108")
_END_ADDRESS = struct.Struct("<40xQ")  # in a version 0 superblock
_SUPERBLOCK_START = b"\x89HDF\r\n\x1a\n\x00"  # the signature, and version 0
_COLUMN_CHUNK = 1024


class Packing(Enum):
    """Whether a chunk is compressed as it is written."""

    PLAIN = auto()  # the dataset has no filter
    DEFLATED = auto()
    SKIPPED = auto()  # it has one, and HDF5 marks this chunk as stored without it


@contextmanager
def reading(path: Path) -> Iterator[h5py.File]:
    with JournaledFile(path, writable=False) as storage:
        try:
            file = h5py.File(storage, "r")
        except OSError as error:
            raise unreadable(path, error) from None
        with file:
            yield file


def whole_frames(camera: h5py.Group) -> h5py.Dataset:
    """Its frames, to be read one at a time. HDF5's cache would make that four times slower."""
    access = h5py.h5p.create(h5py.h5p.DATASET_ACCESS)
    access.set_chunk_cache(0, 0, 1)
    return h5py.Dataset(h5py.h5d.open(camera.id, b"frames", access), readonly=True)


def unreadable(path: Path, error: OSError) -> FileError:
    """For a file that HDF5 would not open."""
    cause = "is cut short" if "truncated" in str(error) else "is damaged"
    return FileError(f"{path} {cause} and cannot be read as HDF5")


def file_on_disk(path: Path) -> Path:
    """The file of a path that goes on into it, such as movie.h5/green. Any other is unchanged."""
    return next((place for place in path.parents if place.is_file()), path)


def committed_bytes(path: Path) -> int:
    """The length of a recording as of its last commit."""
    with path.open("rb") as file:
        (end,) = _END_ADDRESS.unpack(file.read(_END_ADDRESS.size))
    return end


def can_be_journaled(path: Path) -> bool:
    """Whether it begins with the superblock that a `Transaction` expects, as all of ours do."""
    with path.open("rb") as file:
        return file.read(len(_SUPERBLOCK_START)) == _SUPERBLOCK_START


def create(path: Path, lay_out: Callable[[h5py.File], None]) -> None:
    """Make a new file in one write, so that it is never seen without its metadata."""
    image = io.BytesIO()
    with h5py.File(image, "w", libver=_LIBVER) as file:
        lay_out(file)
    with path.open("xb", buffering=0) as target:
        try:
            remaining = image.getbuffer()
            while remaining:
                remaining = remaining[target.write(remaining) :]
        except OSError:
            target.close()
            path.unlink()
            raise


class Transaction:
    """An HDF5 file open for writing. Changes reach it at `commit`, wholly or not at all."""

    def __init__(self, path: Path) -> None:
        self._storage = JournaledFile(path, writable=True)
        try:
            self._storage.end_at(_END_ADDRESS.unpack(self._storage.read(_END_ADDRESS.size))[0])
            self.file = h5py.File(
                self._storage,
                "r+",
                libver=_LIBVER,
                alignment_threshold=LEAST_DIRECT_BYTES,
                alignment_interval=PAGE_BYTES,
            )
        except BaseException:
            self._storage.close()
            raise

    @property
    def error(self) -> OSError | None:
        """The write that failed. Nothing can be committed after one."""
        return self._storage.error

    def commit(self) -> None:
        self.file.flush()
        self._storage.commit()

    def close(self) -> None:
        self.file.close()
        self._storage.close()


def create_blocks(
    group: h5py.Group, name: str, chunk: tuple[int, ...], shape: tuple[int, ...], **options: Any
) -> h5py.Dataset:
    """An empty dataset of items of this shape, which grows along a new first axis."""
    return group.create_dataset(name, (0, *shape), maxshape=(None, *shape), chunks=chunk, **options)


def gzip_options(compress: bool) -> dict[str, Any]:
    """Deflate is the one filter that every HDF5 reader has."""
    return {"compression": "gzip", "compression_opts": 1} if compress else {}


def write_chunk(
    dataset: h5py.Dataset, corner: tuple[int, ...], block: NDArray[Any], packing: Packing
) -> None:
    """Write one whole chunk, past HDF5's own filters and cache."""
    data = zlib.compress(block.data, 1) if packing is Packing.DEFLATED else block
    dataset.id.write_direct_chunk(corner, data, filter_mask=int(packing is Packing.SKIPPED))


class LogEntry(NamedTuple):
    """One row of a frame log."""

    trigger: int
    time_s: float
    arrival_s: float
    segment: int


class FrameLog:
    """The table of each stored frame's trigger number, times and place in the plan."""

    COLUMNS = (("trigger", "i8"), ("time_s", "f8"), ("arrival_s", "f8"), ("segment", "i4"))

    @classmethod
    def create(cls, group: h5py.Group) -> None:
        for name, dtype in cls.COLUMNS:
            create_blocks(group, name, (_COLUMN_CHUNK,), (), dtype=dtype)

    def __init__(self, group: h5py.Group) -> None:
        self._columns = [group[name] for name, _ in self.COLUMNS]
        self._waiting: list[LogEntry] = []

    def add(self, entry: LogEntry) -> None:
        self._waiting.append(entry)

    def flush(self) -> None:
        for column, values in zip(self._columns, zip(*self._waiting, strict=True), strict=False):
            column.resize(len(column) + len(values), axis=0)
            column[-len(values) :] = np.array(values, column.dtype)
        self._waiting.clear()

    def cut(self, frames: int) -> None:
        for column in self._columns:
            column.resize(frames, axis=0)


def storable(text: str) -> str:
    """Without what HDF5's strings cannot hold."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "")


class Rows(NamedTuple):
    """Further values for the end of one dataset."""

    dataset: str
    values: NDArray[Any]
