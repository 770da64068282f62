"""Streaming planes into Zarr arrays, a whole shard at a time, so that none is written twice."""

import itertools
import math
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.codecs import BloscCodec

BLOCK_BYTES = 2**25  # gathered before any is written, unless one plane is larger
_CHUNK_BYTES = 2**19  # smaller chunks cost more to handle than to compress
_CHUNK_PX = 1024
_SHARD_CHUNKS = 4  # along each side of an image
COMPRESSOR = BloscCodec(cname="lz4", clevel=5, shuffle="shuffle")

# A block is (t, z, ...). It is given with its first time point and z.
Store = Callable[[NDArray[Any], int, int], None]


def grouping(lengths: tuple[int, int], plane_bytes: int, most_bytes: int) -> tuple[int, int]:
    """How many of (t, z) go together, in the order in which they come.

    Each count is a power of two or the whole axis, so smaller groups always fit into larger ones.
    """
    times, depths = lengths
    planes = max(most_bytes // max(plane_bytes, 1), 1)
    if planes < depths:
        return 1, _power_of_two(planes)
    return min(times, _power_of_two(planes // depths)), depths


def _power_of_two(most: int) -> int:
    return 1 << (most.bit_length() - 1)


class ShardedArray:
    """A new array, to which blocks (t, z, ...) of `together` planes are written."""

    def __init__(
        self,
        group: zarr.Group,
        name: str,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        together: tuple[int, int],
        on_written: Callable[[str], None],
        *,
        is_image: bool,
    ) -> None:
        """An image is given as (t, z, channel, y, x), and stored as OME has it: channel, then z.

        `on_written` gets the path of each finished shard within the Zarr.
        """
        self._on_written = on_written
        times, depths, *item = shape
        sides = [math.ceil(length / math.ceil(length / _CHUNK_PX)) for length in item]
        most = [_SHARD_CHUNKS] * len(item)
        if is_image:
            sides[0], most[0] = 1, item[0]
        chunk_bytes = math.prod(sides) * dtype.itemsize
        planes = map(min, together, grouping((times, depths), chunk_bytes, _CHUNK_BYTES))
        chunk = (*planes, *sides)
        spans = (*together, *map(min, item, np.multiply(sides, most).tolist()))
        self._shard = [
            side * math.ceil(span / side) for side, span in zip(chunk, spans, strict=True)
        ]
        self._order = (0, 2, 1, 3, 4) if is_image else tuple(range(len(shape)))
        names = ("t", "c", "z", "y", "x") if is_image else ("t", "z", *[None] * len(item))
        self._array = group.create_array(
            name,
            shape=self._as_stored(shape),
            dtype=dtype,
            chunks=self._as_stored(chunk),
            shards=self._as_stored(self._shard),
            compressors=COMPRESSOR,
            dimension_names=names,
            config={"write_empty_chunks": True},  # so that a shard that is missing is damage
        )

    def write(self, block: NDArray[Any], time: int, z: int) -> None:
        """A shard a call, since after one has failed the library would go on writing the others."""
        planes = slice(time, time + block.shape[0]), slice(z, z + block.shape[1])
        tiles = [
            [slice(start, start + side) for start in range(0, length, side)]
            for length, side in zip(block.shape[2:], self._shard[2:], strict=True)
        ]
        for tile in itertools.product(*tiles):
            place = (*planes, *tile)
            self._array[self._as_stored(place)] = block[:, :, *tile].transpose(self._order)
            numbers = [span.start // side for span, side in zip(place, self._shard, strict=True)]
            key = self._array.metadata.encode_chunk_key(self._as_stored(numbers))
            self._on_written(f"{self._array.path}/{key}")

    def _as_stored(self, of_axes: Any) -> tuple[Any, ...]:
        return tuple(of_axes[axis] for axis in self._order)


class Gatherer:
    """Takes planes in order, and has each block of them stored while the next one fills."""

    def __init__(
        self, lengths: tuple[int, int], together: tuple[int, int], store: Store, storing: Executor
    ) -> None:
        self._lengths = lengths
        self._together = together
        self._store = store
        self._storing = storing
        self._blocks: list[NDArray[Any]] = []  # the one that fills, and the one being stored
        self._stored: Future[None] | None = None

    def add(self, plane: NDArray[Any], time: int, z: int) -> None:
        if not self._blocks:
            self._blocks = [np.empty((*self._together, *plane.shape), plane.dtype) for _ in "ab"]
        (times, depths), (block_times, block_depths) = self._lengths, self._together
        row, column = time % block_times, z % block_depths
        self._blocks[0][row, column] = plane
        ends_times = row == block_times - 1 or time == times - 1
        ends_depths = column == block_depths - 1 or z == depths - 1
        if ends_times and ends_depths:
            self.wait()
            block = self._blocks[0][: row + 1, : column + 1]
            self._stored = self._storing.submit(self._store, block, time - row, z - column)
            self._blocks.reverse()

    def wait(self) -> None:
        """Raises what the storing raised."""
        if self._stored:
            self._stored.result()
