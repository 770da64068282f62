"""Writing images that are too large for memory, and their pyramid, one square at a time."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray

from acquisition.files.ome_zarr.describing import Brightness, image_attributes
from acquisition.files.ome_zarr.pyramid import halved, level_sizes
from acquisition.files.ome_zarr.shards import COMPRESSOR
from acquisition.files.series import Series, Window, squares

_LARGEST_CHUNK_PX = 1024


def write_in_squares(
    group: zarr.Group, series: Series, side_px: int, on_written: Callable[[str], None]
) -> None:
    """Each square is a shard. `on_written` gets the path of each within the Zarr."""
    shape = series.shape
    sizes = level_sizes(shape.image)
    levels = [_new_level(group, number, series, size, side_px) for number, size in enumerate(sizes)]
    brightness = Brightness(shape.channel)

    def store(level: "zarr.Array[Any]", time: int, z: int, at: Window, images: Any) -> None:
        level[time, :, z, at.rows, at.columns] = images
        place = (time, 0, z, at.rows.start // side_px, at.columns.start // side_px)
        on_written(f"{level.path}/{level.metadata.encode_chunk_key(place)}")

    for time, z in itertools.product(range(shape.t), range(shape.z)):
        for square in squares(shape.image, side_px):
            images = series.window(time, z, square)
            brightness.add(images[None, None])
            store(levels[0], time, z, square, images)
        for larger, level, size in zip(levels, levels[1:], sizes[1:], strict=False):
            for square in squares(size, side_px):
                store(level, time, z, square, _halved_from(larger, time, z, square, side_px))
    group.update_attributes(image_attributes(series, len(levels), brightness))


def _new_level(
    group: zarr.Group, number: int, series: Series, size: tuple[int, int], side_px: int
) -> "zarr.Array[Any]":
    shape = series.shape
    chunk_px = side_px
    while chunk_px > _LARGEST_CHUNK_PX and chunk_px % 2 == 0:
        chunk_px //= 2
    # A level that is smaller than a square is one shard, of no more chunks than it needs.
    chunk = [min(chunk_px, length) for length in size]
    shard = [
        min(side_px, side * math.ceil(length / side))
        for side, length in zip(chunk, size, strict=True)
    ]
    return group.create_array(
        str(number),
        shape=(shape.t, shape.channel, shape.z, *size),
        dtype=series.dtype,
        chunks=(1, 1, 1, *chunk),
        shards=(1, shape.channel, 1, *shard),
        compressors=COMPRESSOR,
        dimension_names=("t", "c", "z", "y", "x"),
        config={"write_empty_chunks": True},  # so that a shard that is missing is damage
    )


def _halved_from(
    larger: "zarr.Array[Any]", time: int, z: int, square: Window, side_px: int
) -> NDArray[Any]:
    """A square of the next level, from the four that are read back in turn."""
    rows = _halves(square.rows, side_px, larger.shape[-2])
    columns = _halves(square.columns, side_px, larger.shape[-1])
    return np.block([[halved(np.asarray(larger[time, :, z, y, x])) for x in columns] for y in rows])


def _halves(span: slice, side_px: int, length: int) -> list[slice]:
    starts = range(2 * span.start, min(2 * span.stop, length), side_px)
    return [slice(start, start + side_px) for start in starts]
