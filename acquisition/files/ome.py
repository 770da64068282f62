"""Writing OME-TIFF, with an image for each position."""

import io
import itertools
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import tifffile
from numpy.typing import NDArray

from acquisition.files.ome_xml import ImageXml, image_xml, ome_xml
from acquisition.files.series import Series, squares
from acquisition.files.stored_provenance import provenance_tables

# Private tags. One holds the provenance's tables as NumPy's .npz, and one the file's length.
TABLES_TAG = 65301
SIZE_TAG = 65302
SIZE_DIGITS = 20
OFFSET_TABLE = "first_byte"  # of the pixels of each position but the first, which lie in one piece
_LARGEST_CLASSIC_BYTES = 3.5e9
_BYTES_PER_PAGE = 300  # for its tags
_UM_PER_CM = 1e4


@contextmanager
def writing_ome_tiff(path: Path, positions: int) -> Iterator["_Images"]:
    with path.open("x+b") as file:
        images = _Images(file, positions)
        yield images
        images.finish()
        file.flush()
        os.fsync(file.fileno())


class _Images:
    """The first page describes them all, so with several that is filled in at the end."""

    def __init__(self, file: BinaryIO, positions: int) -> None:
        self._file = file
        self._is_single = positions == 1
        self._writer: tifffile.TiffWriter | None = None
        self._described: list[ImageXml] = []
        self._tables: dict[str, NDArray[Any]] = {}
        self._pages = 0

    def add(self, series: Series) -> None:
        number, shape = len(self._described), series.shape
        self._described.append(image_xml(series, number, self._pages))
        self._pages += math.prod(shape.planes)
        folder = f"{number}/" if number else ""
        self._tables |= {folder + name: table for name, table in provenance_tables(series).items()}
        options = _resolution(series)
        if self._writer is None:
            description = ome_xml(self._described)
            page_bytes = math.prod(shape.image) * series.dtype.itemsize + _BYTES_PER_PAGE
            size = self._pages * page_bytes + len(description)
            # The sizes of later positions are not known yet.
            is_big = size > _LARGEST_CLASSIC_BYTES or not self._is_single
            self._writer = tifffile.TiffWriter(self._file, bigtiff=is_big, ome=False)
            options["description"] = description if self._is_single else "Not yet described"
            options["extratags"] = [
                (TABLES_TAG, tifffile.DATATYPE.UNDEFINED, None, self._packed_tables(), True),
                (SIZE_TAG, tifffile.DATATYPE.ASCII, None, "0" * SIZE_DIGITS, True),
            ]
        stored_at = self._writer.write(
            None if series.square_px else _pages(series),
            shape=(math.prod(shape.planes), *shape.image),
            dtype=series.dtype,
            photometric="minisblack",
            metadata=None,
            returnoffset=True,
            **options,
        )
        assert stored_at
        first_byte, _ = stored_at
        if series.square_px:
            _fill_in_squares(self._file, first_byte, series, series.square_px)
        if number:
            self._tables[folder + OFFSET_TABLE] = np.array(first_byte)

    def finish(self) -> None:
        assert self._writer
        self._writer.close()
        self._file.seek(0)
        with tifffile.TiffFile(self._file) as written:
            tags = written.pages.first.tags
            if not self._is_single:
                tags[TABLES_TAG].overwrite(self._packed_tables())
                tags["ImageDescription"].overwrite(ome_xml(self._described))
            tags[SIZE_TAG].overwrite(str(self._file.seek(0, os.SEEK_END)).zfill(SIZE_DIGITS))

    def _packed_tables(self) -> bytes:
        packed = io.BytesIO()
        np.savez_compressed(packed, allow_pickle=False, **self._tables)
        return packed.getvalue()


def _pages(series: Series) -> Iterator[NDArray[Any]]:
    for time, z in itertools.product(range(series.shape.t), range(series.shape.z)):
        yield from series.read(time, z)


def _fill_in_squares(file: BinaryIO, first_byte: int, series: Series, side_px: int) -> None:
    """Into pages that were left empty, so the file is laid out as any other result is."""
    shape = series.shape
    end = file.tell()
    for plane, (time, z) in enumerate(itertools.product(range(shape.t), range(shape.z))):
        for square in squares(shape.image, side_px):
            images = np.ascontiguousarray(series.window(time, z, square), series.dtype)
            for page, image in enumerate(images, start=plane * shape.channel):
                for row, line in enumerate(image, start=page * shape.y + square.rows.start):
                    file.seek(first_byte + (row * shape.x + square.columns.start) * line.itemsize)
                    file.write(line.data)
    file.seek(end)


def _resolution(series: Series) -> dict[str, Any]:
    """For ImageJ without Bio-Formats, which reads only the plain tags."""
    if not series.pixel_size_um:
        return {}
    y_um, x_um = series.pixel_size_um
    return {"resolution": (_UM_PER_CM / x_um, _UM_PER_CM / y_um), "resolutionunit": "CENTIMETER"}
