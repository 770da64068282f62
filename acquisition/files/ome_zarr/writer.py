"""Writing results as OME-Zarr 0.5. Several positions are laid out as bioformats2raw does it."""

import itertools
import math
import os
import re
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray

from acquisition.files.ome_xml import ImageXml, image_xml, ome_xml
from acquisition.files.ome_zarr.describing import VERSION, Brightness, image_attributes
from acquisition.files.ome_zarr.layout import LAYOUT_KEY, XML_FILE, XML_GROUP
from acquisition.files.ome_zarr.pyramid import halved, level_sizes
from acquisition.files.ome_zarr.shards import BLOCK_BYTES, Gatherer, ShardedArray, grouping
from acquisition.files.ome_zarr.squares import write_in_squares
from acquisition.files.results import RESULT_GROUP, ExtraDatasets, Write
from acquisition.files.series import Series
from acquisition.files.stored_provenance import POSITION_NAMES, provenance_json, provenance_tables
from acquisition.files.zarr_folders import ZARR_MARKS, files_in

_LAYOUT_VERSION = 3
# Within the root or a position lie the levels and what we store beside them.
_OUR_MEMBERS = re.compile(rf"\.|{XML_GROUP}|(\d+/)?(\d+|{RESULT_GROUP}(/.+)?)")


@contextmanager
def writing_ome_zarr(path: Path, positions: int) -> Iterator[Write]:
    path.mkdir()
    root = zarr.create_group(path, zarr_format=3)
    described: list[ImageXml] = []
    names: list[str] = []
    synced: list[Future[None]] = []

    def write(series: Series, extra: ExtraDatasets) -> None:
        number = len(described)
        described.append(image_xml(series, number))
        names.append(series.provenance.position_name)
        group = root.create_group(str(number)) if positions > 1 else root
        _write_image(group, series, extra, on_written)

    def on_written(shard: str) -> None:
        synced.append(syncing.submit(_bring_to_disk, path / shard))

    # The disk takes each shard while the next is being packed.
    with ThreadPoolExecutor(1, "zarr_syncing") as syncing:
        yield write
    for each in synced:
        each.result()
    xml_group = root.create_group(XML_GROUP)
    (path / XML_GROUP / XML_FILE).write_text(ome_xml(described), encoding="ascii")
    if positions > 1:
        numbers = [str(number) for number in range(positions)]
        listed = {"version": VERSION, "series": numbers}
        xml_group.update_attributes({"ome": listed, POSITION_NAMES: names})
        root.update_attributes({"ome": {"version": VERSION, LAYOUT_KEY: _LAYOUT_VERSION}})
    for file in files_in(path):
        _bring_to_disk(file)


def foreign_member(path: Path) -> str | None:
    """The first group or array in that Zarr that no result has, such as someone's labels."""
    folders = {file.parent for file in files_in(path) if file.name in ZARR_MARKS}
    members = sorted(folder.relative_to(path).as_posix() for folder in folders)
    return next((name for name in members if not _OUR_MEMBERS.fullmatch(name)), None)


def _write_image(
    group: zarr.Group, series: Series, extra: ExtraDatasets, on_written: Callable[[str], None]
) -> None:
    shape = series.shape
    lengths = shape.t, shape.z
    about = group.create_group(RESULT_GROUP, attributes={"provenance": provenance_json(series)})
    for name, table in {**provenance_tables(series), **extra.constants}.items():
        whole = tuple(max(length, 1) for length in table.shape)
        about.create_array(name, data=table, chunks=whole, config={"write_empty_chunks": True})

    if series.square_px:
        write_in_squares(group, series, series.square_px, on_written)
        return

    together = grouping(lengths, math.prod(shape[2:]) * series.dtype.itemsize, BLOCK_BYTES)
    levels = [
        ShardedArray(
            group,
            str(level),
            (*shape.planes, *size),
            series.dtype,
            together,
            on_written,
            is_image=True,
        )
        for level, size in enumerate(level_sizes(shape.image))
    ]
    brightness = Brightness(shape.channel)

    def store(block: NDArray[Any], time: int, z: int) -> None:
        brightness.add(block)
        levels[0].write(block, time, z)
        for level in levels[1:]:
            block = halved(block)
            level.write(block, time, z)

    def layer_gatherer(name: str, first: NDArray[Any]) -> Gatherer:
        planes = grouping(lengths, first.nbytes, BLOCK_BYTES // 4)  # a result has several layers
        stored = (*lengths, *first.shape)
        array = ShardedArray(about, name, stored, first.dtype, planes, on_written, is_image=False)
        return Gatherer(lengths, planes, array.write, storing)

    # Leaving this block waits for the thread, so nothing is written after a failure or a cancel.
    with ThreadPoolExecutor(1, "zarr_storing") as storing:
        images = Gatherer(lengths, together, store, storing)
        layers: dict[str, Gatherer] = {}
        for time, z in itertools.product(*map(range, lengths)):
            images.add(np.asarray(series.read(time, z), series.dtype), time, z)
            for name, layer in extra.layers(time, z).items():
                if name not in layers:
                    layers[name] = layer_gatherer(name, layer)
                layers[name].add(layer, time, z)
        for gatherer in (images, *layers.values()):
            gatherer.wait()
    group.update_attributes(image_attributes(series, len(levels), brightness))


def _bring_to_disk(path: Path) -> None:
    """Before the result gets its name, so that a power cut cannot leave it with empty files."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())
