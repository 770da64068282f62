"""Reading OME-Zarr and bare Zarr arrays. Of a pyramid, only the largest level is read."""

import itertools
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import zarr

from acquisition.errors import FileError
from acquisition.files.arrays import series_of
from acquisition.files.axes import (
    AXES,
    UNNAMED,
    AxisHints,
    dimension_names,
    name_axes,
    stated_by,
    unnamed_axes,
)
from acquisition.files.ome_zarr.coordinates import axis_letters, with_coordinates
from acquisition.files.ome_zarr.layout import (
    XML_FILE,
    XML_GROUP,
    OmeAttributes,
    Place,
    listed_series,
    member,
    ome_attributes,
    places_of_images,
)
from acquisition.files.ome_zarr.slabs import slabs_of
from acquisition.files.recording import check_position
from acquisition.files.results import RESULT_GROUP, ExtraDatasets, stored_datasets
from acquisition.files.series import Series, SeriesAt
from acquisition.files.stored_provenance import POSITION_NAMES, TABLES, with_stored_provenance
from acquisition.files.tiff.metadata import with_ome_metadata
from acquisition.files.tints import rgb_of_hex, with_stated_rgb
from acquisition.files.zarr_folders import is_zarr

DAMAGE = (json.JSONDecodeError, UnicodeDecodeError, ElementTree.ParseError)
# What a result says of itself that holds for its smaller levels too.
_OF_EVERY_LEVEL = (
    *("status", "simulated", "warnings", "lost"),
    *("blank", "inferred_planes", "depths_um", "times_s", "stated_rgb"),
)


class _Xml(NamedTuple):
    """Beside images that bioformats2raw converted lies OME-XML, with their times and optics."""

    document: ElementTree.Element
    pixels: list[ElementTree.Element]
    numbers: dict[str, int]  # of the images in it, by their places in the Zarr


@contextmanager
def opened(path: Path, hints: AxisHints) -> Iterator[SeriesAt]:
    root = _root(path)
    if isinstance(root, zarr.Array):
        yield lambda position: _level(path, hints) or _bare(root, path, hints)
        return
    places = places_of_images(root, path)
    if not places:
        raise FileError(f"{path} is a Zarr that holds no image")
    xml = cache(partial(_ome_xml, root, path))
    names = _position_names(root, len(places))

    def series_at(position: int) -> Series:
        check_position(path, position, len(places))
        found = member(root, places[position].path, path)
        if isinstance(found, zarr.Array):
            series = _bare(found, path, hints)
        else:
            series = _image(xml, found, path, hints, places, position)
        return replace(series, position_names=names).with_facts(positions=len(places))

    yield series_at


def _position_names(root: zarr.Group, positions: int) -> tuple[str, ...]:
    """Our own results list them."""
    group = root.get(XML_GROUP)
    names = None if group is None else group.attrs.get(POSITION_NAMES)
    if isinstance(names, list) and len(names) == positions:
        return tuple(map(str, names))
    return ()


def _root(path: Path) -> "zarr.Group | zarr.Array[Any]":
    version: Any = 3 if (path / "zarr.json").is_file() else 2
    try:
        return zarr.open_array(path, mode="r", zarr_format=version)
    except (zarr.errors.NodeTypeValidationError, zarr.errors.ContainsGroupError, FileNotFoundError):
        # A consolidated copy of the metadata can be out of date.
        return zarr.open_group(path, mode="r", zarr_format=version, use_consolidated=False)


def _level(path: Path, hints: AxisHints) -> Series | None:
    """Of an array that a group around it lists as a level of its pyramid."""
    whole = Path(os.path.normpath(path.absolute()))
    for folder in itertools.takewhile(is_zarr, whole.parents):
        group, listed = None, []
        with suppress(FileError):  # the array is still good
            if isinstance(group := _root(folder), zarr.Group):
                listed = ome_attributes(group, folder).multiscales[:1]
        levels = [folder / level.path for each in listed for level in each.datasets]
        if isinstance(group, zarr.Group) and whole in levels:
            series = _image(lambda: None, group, folder, hints, [Place("")], 0, levels.index(whole))
            return replace(series, path=path)
    return None


def _bare(array: "zarr.Array[Any]", path: Path, hints: AxisHints) -> Series:
    stated = stated_by(dimension_names(array), array.ndim) or unnamed_axes(array.ndim)
    series, _ = _pixels(array, stated, path, hints, is_ours=False)
    return replace(series, format="Zarr")


def _pixels(
    array: "zarr.Array[Any]",
    stated: str,
    path: Path,
    hints: AxisHints,
    *,
    is_ours: bool,
) -> tuple[Series, str]:
    """With the letters that its axes were taken to have."""
    if array.ndim < 2 or array.ndim > len(AXES):
        raise FileError(f"{path} has the shape {array.shape}, where images have 2 to 5 axes")
    axes = name_axes(path, array.shape, stated, AxisHints(given=hints.given) if is_ours else hints)
    slabs = slabs_of(array, axes.letters, path, is_whole=is_ours)
    return series_of(slabs, axes, path, "OME-Zarr"), axes.letters


def _image(
    xml: Callable[[], _Xml | None],
    group: zarr.Group,
    path: Path,
    hints: AxisHints,
    places: list[Place],
    position: int,
    level: int = 0,
) -> Series:
    ome = ome_attributes(group, path)
    array = (
        member(group, ome.multiscales[0].datasets[level].path, path) if ome.multiscales else None
    )
    if not isinstance(array, zarr.Array):
        raise FileError(f"{path} is damaged or cut short: its position {position} has no image")
    multiscale = ome.multiscales[0]
    stated = axis_letters(multiscale.axes)
    if len(stated) != array.ndim:
        raise FileError(f"{path} names {len(stated)} axes for an image of the shape {array.shape}")
    is_ours = (path / group.path / RESULT_GROUP).is_dir()
    series, letters = _pixels(array, stated, path, hints, is_ours=is_ours)
    if not is_ours and letters == stated:
        series = _with_xml(series, xml(), places[position])
    # What is said of an axis does not hold once the user or the job has given it another name.
    believed = "".join(
        own if own == new else UNNAMED for own, new in zip(stated, letters, strict=True)
    )
    series = _with_channels(with_coordinates(series, multiscale, level, believed), ome)
    name = places[position].name or (multiscale.name if len(places) > 1 else "")
    series = series.with_facts(position=position, position_name=name or "")
    if not is_ours:
        return series
    ours = _with_our_provenance(series, group)
    if level == 0:
        return ours
    return series.with_facts(**{name: getattr(ours.provenance, name) for name in _OF_EVERY_LEVEL})


def _with_our_provenance(series: Series, group: zarr.Group) -> Series:
    path, tables = series.path, {}
    about = member(group, RESULT_GROUP, path)
    for name in TABLES:
        if (path / about.path / name).is_dir():
            stored = member(group, f"{RESULT_GROUP}/{name}", path)
            assert isinstance(stored, zarr.Array)
            whole = slabs_of(stored, UNNAMED * stored.ndim, path, is_whole=True)
            tables[name] = whole[(slice(None),) * stored.ndim]

    def read_datasets() -> ExtraDatasets:
        names = [each.name for each in (path / about.path).iterdir() if each.is_dir()]
        arrays = {}
        for name in sorted(set(names) - set(TABLES)):
            array = member(group, f"{RESULT_GROUP}/{name}", path)
            if isinstance(array, zarr.Array):
                axes = "TZ".ljust(array.ndim, UNNAMED)[: array.ndim]
                arrays[name] = slabs_of(array, axes, path, is_whole=True)
        planes = (series.shape.t, series.shape.z)
        numbers = [name for name, array in arrays.items() if array.shape == planes]
        return stored_datasets(arrays, "TZ", series.shape, numbers)

    series = replace(series, read_datasets=read_datasets)
    return with_stored_provenance(series, str(about.attrs["provenance"]), tables)


def _ome_xml(root: zarr.Group, path: Path) -> _Xml | None:
    file = path / XML_GROUP / XML_FILE
    if not file.is_file():
        return None
    document = ElementTree.parse(file).getroot()
    pixels = document.findall("{*}Image/{*}Pixels")
    listed = listed_series(root, path) or [str(number) for number in range(len(pixels))]
    return _Xml(document, pixels, dict(zip(listed, range(len(pixels)), strict=False)))


def _with_xml(series: Series, xml: _Xml | None, place: Place) -> Series:
    if xml is None or place.path not in xml.numbers:
        return series
    number = xml.numbers[place.path]
    if [xml.pixels[number].get(f"Size{axis}") for axis in AXES] != list(map(str, series.shape)):
        return series
    return with_ome_metadata(series, xml.document, number)


def _with_channels(series: Series, ome: OmeAttributes) -> Series:
    channels = ome.omero.channels if ome.omero else []
    series = with_stated_rgb(series, [rgb_of_hex(channel.color) for channel in channels])
    labels = [channel.label for channel in channels]
    if len(labels) != series.shape.channel or any(label in (None, "") for label in labels):
        return series
    return replace(series, channel_names=tuple(map(str, labels)))
