"""Which files napari gets from us. Those of other programs are left to their own readers."""

import html
import struct
import threading
import warnings
import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import tifffile

from acquisition.errors import FileError
from acquisition.files import hdf5, header
from acquisition.files.brighteyes import is_brighteyes
from acquisition.files.ome import SIZE_TAG
from acquisition.files.results import RESULT_GROUP, is_result
from acquisition.files.stored_provenance import JSON_START
from acquisition.files.zarr_folders import is_zarr
from app.formats import HDF5, format_of
from app.lazy_images import LazyImages
from app.napari.layers import Layer, layers_of
from app.opening import axis_hints, open_positions

_MOST_POSITIONS = 400  # each is a layer for each colour, with a plane in memory

Paths = str | Sequence[str]


def get_reader(path: Paths) -> Callable[[Paths], list[Layer]] | None:
    paths = _listed(path)
    return read_layers if paths and all(map(_is_ours, paths)) else None


def read_layers(path: Paths) -> list[Layer]:
    """Each file stays open until its last layer is gone."""
    layers = []
    for file in _listed(path):
        reached = [images for images in _SharedFile(file).positions() if len(images)]
        if not reached:
            raise FileError(f"{file} holds no whole frame")
        layers += [layer for images in reached for layer in layers_of(images, reached[0].series)]
    return layers


class _SharedFile:
    """Opened once for all its positions, whose images keep it open and take turns to read."""

    def __init__(self, path: Path) -> None:
        self._name = path.name
        files = ExitStack()
        self._series_at = files.enter_context(open_positions(path, axis_hints()))
        self._one_reader = threading.RLock()
        weakref.finalize(self, files.close)

    def positions(self) -> list[LazyImages]:
        count = self._series_at(0).provenance.positions
        if count > _MOST_POSITIONS:
            warnings.warn(
                f"Only the first {_MOST_POSITIONS} of the {count} positions of {self._name} are "
                "shown. Stitch them, or export another with --position.",
                stacklevel=1,
            )
        every = map(self._series_at, range(min(count, _MOST_POSITIONS)))
        return [LazyImages(series.guarded(lambda: self._one_reader)) for series in every]


def _listed(path: Paths) -> list[Path]:
    return [Path(path)] if isinstance(path, str | Path) else [Path(each) for each in path]


def _is_ours(path: Path) -> bool:
    try:
        if is_zarr(path):
            return (path / RESULT_GROUP).is_dir() or (path / "0" / RESULT_GROUP).is_dir()
        if format_of(path) == HDF5:
            with hdf5.reading(path) as file:
                return header.GROUP in file or is_result(file) or is_brighteyes(file)
        with tifffile.TiffFile(path) as file:
            page = file.pages.first
            return SIZE_TAG in page.tags or JSON_START in html.unescape(page.description)
    except (FileError, OSError, ValueError, LookupError, RuntimeError, struct.error):
        return False
