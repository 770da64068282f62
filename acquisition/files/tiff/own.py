"""Opening our own OME-TIFF results at once, without going through their pages."""

import io
import zipfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
import tifffile
from numpy.typing import NDArray

from acquisition.errors import FileError
from acquisition.files.ome import OFFSET_TABLE, SIZE_DIGITS, SIZE_TAG, TABLES_TAG
from acquisition.files.ome_xml import unnamed_image, without_planes
from acquisition.files.recording import check_position
from acquisition.files.series import Series, SeriesAt, Shape, Window
from acquisition.files.stored_provenance import Tables, with_stored_provenance
from acquisition.files.tiff.metadata import with_ome_metadata

_FLOAT_TYPES = {"float": "float32", "double": "float64"}  # OME names the others as NumPy does


def is_as_written(file: tifffile.TiffFile) -> bool:
    """Whether it is a result that nothing has cut short or saved again since.

    One of several positions ends with its description. Cut short, it would pass for a plain stack,
    so it is refused here.
    """
    page = file.pages.first
    written = page.tags.valueof(SIZE_TAG)
    if written == str(file.filehandle.size).zfill(SIZE_DIGITS):
        return True
    if written and "ImageDescription" not in page.tags and file.filehandle.size < int(written):
        raise FileError(f"{file.filehandle.path} is cut short: its description is missing")
    return False


def own_positions(file: tifffile.TiffFile, path: Path) -> SeriesAt:
    """At once, where going through every page and plane of a long movie would take seconds."""
    ome = without_planes(file.ome_metadata or "")
    images = ome.findall("{*}Image")
    instruments = {each.get("ID"): each for each in ome.findall("{*}Instrument")}
    tables_at = stored_tables(file)

    def document_of(position: int) -> Element:
        """With that image alone, so that nothing is looked for among thousands of others."""
        image = images[position]
        own = Element(ome.tag)
        own.extend(instruments[each.get("ID")] for each in image.findall("{*}InstrumentRef"))
        own.append(image)
        return own

    names = tuple(_name_of(image, number) for number, image in enumerate(images))

    def series_at(position: int) -> Series:
        check_position(path, position, len(images))
        series = _series(file, path, document_of(position), tables_at(position), position)
        return replace(series, position_names=names).with_facts(positions=len(images))

    return series_at


def _name_of(image: Element, number: int) -> str:
    name = image.get("Name", "")
    return "" if name == unnamed_image(number) else name


def _series(
    file: tifffile.TiffFile, path: Path, ome: Element, tables: Tables, position: int
) -> Series:
    (image,) = ome.findall("{*}Image")
    pixels = image.findall("{*}Pixels")[0]
    shape = Shape(*(int(pixels.attrib[f"Size{axis}"]) for axis in "TZCYX"))
    dtype = np.dtype(_FLOAT_TYPES.get(pixels.attrib["Type"], pixels.attrib["Type"]))
    stored_type = dtype.newbyteorder(file.byteorder)
    first_byte = int(tables[OFFSET_TABLE]) if position else file.pages.first.dataoffsets[0]

    def read_rows(first: int, count: int) -> NDArray[Any]:
        """Counted through all the pages."""
        file.filehandle.seek(first_byte + first * shape.x * dtype.itemsize)
        return file.filehandle.read_array(stored_type, count * shape.x).reshape(count, shape.x)

    def read(time: int, z: int) -> NDArray[Any]:
        pages_before = (time * shape.z + z) * shape.channel
        rows = read_rows(pages_before * shape.y, shape.channel * shape.y)
        return rows.reshape(shape.channel, *shape.image)

    def read_window(time: int, z: int, window: Window) -> NDArray[Any]:
        channels = range(shape.channel)[window.channels]
        rows, columns = range(shape.y)[window.rows], range(shape.x)[window.columns]
        parts = np.empty((len(channels), len(rows), len(columns)), dtype)
        for part, channel in zip(parts, channels, strict=True):
            page = (time * shape.z + z) * shape.channel + channel
            part[:] = read_rows(page * shape.y + rows.start, len(rows))[:, window.columns]
        return parts

    series = Series(
        path=path, format="OME-TIFF", shape=shape, dtype=dtype, read=read, read_window=read_window
    )
    series = with_ome_metadata(series, ome)
    return with_stored_provenance(series, image.findtext("{*}Description", ""), tables)


def stored_tables(file: tifffile.TiffFile) -> Callable[[int], Tables]:
    """Gives the tables of each position's provenance, which a private tag holds."""
    packed = file.pages.first.tags.valueof(TABLES_TAG)
    if packed is None:
        return lambda position: {}
    archive = zipfile.ZipFile(io.BytesIO(packed))
    members: dict[int, list[str]] = {}
    for member in archive.namelist():
        folder, _, _ = member.rpartition("/")
        members.setdefault(int(folder or 0), []).append(member)

    def table(member: str) -> NDArray[Any]:
        return np.load(io.BytesIO(archive.read(member)), allow_pickle=False)

    return lambda position: {Path(each).stem: table(each) for each in members.get(position, ())}
