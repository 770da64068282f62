"""Results in any format, streamed to the disk. Those in HDF5 are also read here."""

import itertools
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from acquisition.files import hdf5
from acquisition.files.arrays import Sliceable, series_of
from acquisition.files.axes import NamedAxes
from acquisition.files.hdf5 import storable
from acquisition.files.integers import narrowed
from acquisition.files.neurons.access import as_movie
from acquisition.files.ome import writing_ome_tiff
from acquisition.files.provenance import Provenance, even_depths_um
from acquisition.files.recording import check_position
from acquisition.files.series import Series, SeriesAt, Shape, for_each_plane, squares
from acquisition.files.stored_provenance import (
    POSITION_NAMES,
    TABLES,
    provenance_json,
    provenance_tables,
    with_stored_provenance,
)
from acquisition.files.zarr_folders import ZARR_ENDING

RESULT_GROUP = "photonloom_result"
_LATER_POSITIONS = "positions"  # has a group for each but the first, laid out as the root is
_NAMES = f"{RESULT_GROUP}/{POSITION_NAMES}"
_SLAB_BYTES = 2**20
_IS_NUMBER = "one_for_each_plane"  # an attribute, since its shape could also be a constant's
_IMAGE_AXES = 2
_CHUNK_PX = 256  # of images that are written in squares
_SPARSE_SHARE = 0.5  # a layer with more values that are not zero is not worth packing
_TIFF_SUFFIXES = (".tif", ".tiff")


@dataclass(frozen=True)
class ExtraDatasets:
    """What OME-TIFF has no room for. In HDF5 and OME-Zarr, these are arrays beside the image."""

    # Those of one time point and z. They are stored with those as their leading axes.
    layers: Callable[[int, int], Mapping[str, NDArray[Any]]] = lambda time, z: {}
    constants: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    left_out: tuple[str, ...] = ()  # those that fit only the images that these were cut from
    read_layer: Callable[[int, int, str], NDArray[Any] | None] | None = None  # if that is quicker
    typical: Sequence[NDArray[Any]] = ()  # the layers of some plane, to judge the size of all by

    def layer(self, time: int, z: int, name: str) -> NDArray[Any] | None:
        """One of the `layers`, if there is one of that name."""
        if self.read_layer:
            return self.read_layer(time, z, name)
        return self.layers(time, z).get(name)

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.layers(0, 0), *self.constants, *self.left_out)

    def at_times(self, times: Sequence[int]) -> "ExtraDatasets":
        return replace(self, layers=lambda time, z: self.layers(times[time], z), read_layer=None)

    def at_plane(self, plane: int) -> "ExtraDatasets":
        return replace(self, layers=lambda time, z: self.layers(time, plane), read_layer=None)

    def all_left_out(self) -> "ExtraDatasets":
        return ExtraDatasets(left_out=self.names)


def stored_datasets(
    arrays: Mapping[str, Sliceable], axes: str, shape: Shape, numbers: Collection[str]
) -> ExtraDatasets:
    """Those of a result whose layers begin with those of T and Z that are among `axes`.

    `numbers` names the layers that are one number, and so have no other axis.
    """
    leading = tuple(shape["TZ".index(axis)] for axis in axes if axis in "TZ")
    layered = {
        name: array
        for name, array in arrays.items()
        if name in numbers or len(array.shape) > max(len(leading), 1)
        if array.shape[: len(leading)] == leading
    }

    def read(array: Sliceable, place: tuple[int, ...]) -> NDArray[Any]:
        return np.asarray(array[(*place, *[slice(None)] * (len(array.shape) - len(place)))])

    def layers(time: int, z: int) -> dict[str, NDArray[Any]]:
        return {name: read(array, _index(axes, time, z)) for name, array in layered.items()}

    def read_layer(time: int, z: int, name: str) -> NDArray[Any] | None:
        return read(layered[name], _index(axes, time, z)) if name in layered else None

    constants = {name: read(array, ()) for name, array in arrays.items() if name not in layered}
    return ExtraDatasets(layers, constants, read_layer=read_layer)


def stored_bytes(layer: NDArray[Any]) -> int:
    """About how much of the disk it takes. Histograms of few photons are packed."""
    if layer.ndim <= _IMAGE_AXES or layer.nbytes <= _SLAB_BYTES:
        return layer.nbytes
    filled = int(np.count_nonzero(layer))
    if filled > _SPARSE_SHARE * layer.size:
        return layer.nbytes
    return filled * layer.itemsize


def has_room_for_datasets(name: str) -> bool:
    return not name.lower().endswith(_TIFF_SUFFIXES)


Write = Callable[[Series, ExtraDatasets], None]


@contextmanager
def writing_results(partial: Path, name: str, positions: int) -> Iterator[Write]:
    """A new result at `partial`, of the format that the ending of `name` asks for.

    Call what it gives once for each position, in order. That reads every image before it returns.
    """
    written = 0
    with _writing(partial, name.lower(), positions) as add:

        def write(series: Series, extra: ExtraDatasets) -> None:
            nonlocal written
            add(series.with_facts(positions=positions), extra)
            written += 1

        yield write
        if written != positions:
            raise ValueError(f"{name} was to have {positions} positions, and got {written}")


@contextmanager
def _writing(path: Path, name: str, positions: int) -> Iterator[Write]:
    if name.endswith(_TIFF_SUFFIXES):
        with writing_ome_tiff(path, positions) as images:
            yield lambda series, extra: images.add(_in_ome_type(series))
    elif name.endswith(ZARR_ENDING):
        from acquisition.files.ome_zarr.writer import writing_ome_zarr

        with writing_ome_zarr(path, positions) as write:
            yield lambda series, extra: write(_in_ome_type(series), extra)
    else:
        with _writing_hdf5(path) as write:
            yield write


@contextmanager
def _writing_hdf5(path: Path) -> Iterator[Write]:
    names: list[str] = []

    def write(series: Series, extra: ExtraDatasets) -> None:
        _write_hdf5(transaction, len(names), series, extra)
        names.append(storable(series.provenance.position_name))

    with _new_hdf5(path) as transaction:
        yield write
        if len(names) > 1:
            transaction.file[_NAMES] = np.array(names, h5py.string_dtype())


def _in_ome_type(series: Series) -> Series:
    """OME has no 64-bit integers, which are NumPy's default."""
    if series.dtype.kind not in "ui" or series.dtype.itemsize < 8:
        return series
    dtype = np.dtype(f"{series.dtype.kind}4")
    advice = "OME-TIFF and OME-Zarr have no larger integers, so end the result's name in .h5"
    return series.with_images(
        lambda time, z: narrowed(series.read(time, z), dtype, series.path, advice),
        dtype,
        same_counts=True,
    )


@contextmanager
def new_hdf5_result(series: Series, path: Path) -> Iterator[hdf5.Transaction]:
    """A new file that holds the provenance of `series`, and is committed if nothing is raised."""
    with _new_hdf5(path) as transaction:
        store_provenance(transaction.file, series)
        yield transaction


@contextmanager
def _new_hdf5(path: Path) -> Iterator[hdf5.Transaction]:
    """HDF5 itself can crash on a full disk, so the transaction keeps that `error` from it."""
    hdf5.create(path, lambda file: file.create_group(RESULT_GROUP))
    with closing(hdf5.Transaction(path)) as transaction:
        yield transaction
        transaction.commit()


def store_provenance(group: h5py.Group, series: Series) -> None:
    about = group.require_group(RESULT_GROUP)
    about.attrs["provenance"] = provenance_json(series)
    about.update(provenance_tables(series))


def is_result(file: h5py.File) -> bool:
    # The traces of 0.1.0 and 0.2.0 have no group of ours.
    return RESULT_GROUP in file or ("dff" in file and "provenance" in file.attrs)


def open_result(file: h5py.File, path: Path) -> SeriesAt:
    positions = 1 + len(file.get(_LATER_POSITIONS, ()))  # HDF5 goes through them all to count
    names = tuple(file[_NAMES].asstr()[:]) if _NAMES in file else ()

    def series_at(position: int) -> Series:
        check_position(path, position, positions)
        return replace(_open_position(file, path, position, positions), position_names=names)

    return series_at


def _open_position(file: h5py.File, path: Path, position: int, positions: int) -> Series:
    group = file[f"{_LATER_POSITIONS}/{position}"] if position else file
    about = group.get(RESULT_GROUP, group)
    tables = {name: about[name][:] for name in TABLES if name in about}
    series = _open_traces(group, path) if "dff" in group else _open_image(group["image"], path)
    series = series.with_facts(triggers=tables.get("trigger"), positions=positions)
    if "time_s" in tables:
        series = series.with_facts(times_s=for_each_plane(tables["time_s"], series.shape))
    return with_stored_provenance(series, about.attrs["provenance"], tables)


def _open_image(image: h5py.Dataset, path: Path) -> Series:
    series = series_of(image, NamedAxes(image.attrs["axes"]), path, "Photonloom result")
    shape = series.shape

    def read_datasets() -> ExtraDatasets:
        arrays = {
            name: item
            for name, item in image.parent.items()
            if name not in ("image", *TABLES) and isinstance(item, h5py.Dataset)
            if item.dtype.kind in "buifc" and (item.ndim or _IS_NUMBER in item.attrs)
        }
        numbers = [name for name, item in arrays.items() if _IS_NUMBER in item.attrs]
        return stored_datasets(arrays, image.attrs["axes"], shape, numbers)

    return replace(
        series,
        read_datasets=read_datasets,
        pixel_size_um=_pixel_size_um(image),
        channel_names=tuple(image.attrs.get("channel_names", ())) or None,
        provenance=Provenance(depths_um=even_depths_um(shape.z, image.attrs.get("z_step_um"))),
    )


def _open_traces(file: h5py.Group, path: Path) -> Series:
    return replace(as_movie(file, path), pixel_size_um=_pixel_size_um(file["mean_image"]))


def _pixel_size_um(image: h5py.Dataset) -> tuple[float, float] | None:
    if "pixel_size_um" not in image.attrs:
        return None
    y_um, x_um = image.attrs["pixel_size_um"].tolist()
    return y_um, x_um


def _write_hdf5(
    transaction: hdf5.Transaction, position: int, series: Series, extra: ExtraDatasets
) -> None:
    file = transaction.file
    group = file.create_group(f"{_LATER_POSITIONS}/{position}") if position else file
    store_provenance(group, series)
    lengths = dict(zip("TZCYX", series.shape, strict=True))
    kept = {axis: length for axis, length in lengths.items() if length > 1 or axis in "YX"}
    axes = "".join(kept)
    leading = tuple(length for axis, length in kept.items() if axis in "TZ")
    chunks = None
    if series.square_px:
        chunks = tuple(min(kept[axis], _CHUNK_PX) if axis in "YX" else 1 for axis in axes)
    image = group.create_dataset("image", tuple(kept.values()), series.dtype, chunks=chunks)
    image.attrs["axes"] = axes
    _describe(image, series)
    group.update(extra.constants)
    write_plane = _plane_writer(image, leading_axes=len(leading))
    for time, z in itertools.product(range(series.shape.t), range(series.shape.z)):
        if series.square_px:
            for square in squares(series.shape.image, series.square_px):
                images = series.window(time, z, square)
                place = (*_index(axes, time, z), ..., square.rows, square.columns)
                image[place] = images if "C" in axes else images[0]
                if transaction.error:
                    raise transaction.error
        else:
            images = series.read(time, z)
            write_plane(_index(axes, time, z), images if "C" in axes else images[0])
        for name, layer in extra.layers(time, z).items():
            if name not in group:
                _create_layers(group, name, leading, layer)
            group[name][_index(axes, time, z)] = layer
        if transaction.error:
            raise transaction.error


def _create_layers(
    group: h5py.Group, name: str, leading: tuple[int, ...], first: NDArray[Any]
) -> None:
    packing: dict[str, Any] = {}
    if stored_bytes(first) < first.nbytes:
        *outer, lines, pixels, bins = first.shape
        lines = max(1, min(lines, _SLAB_BYTES // (pixels * bins * first.itemsize)))
        chunks = (*[1] * len((*leading, *outer)), lines, pixels, bins)
        packing = {"chunks": chunks, "compression": "gzip", "compression_opts": 1}
    dataset = group.create_dataset(name, (*leading, *first.shape), first.dtype, **packing)
    if first.ndim == 0:
        dataset.attrs[_IS_NUMBER] = True


def _plane_writer(
    image: h5py.Dataset, leading_axes: int
) -> Callable[[tuple[int, ...], NDArray[Any]], None]:
    """It must be given every plane in order. Small ones wait, since each write has its cost."""
    plane_shape = image.shape[leading_axes:]
    at_once = _SLAB_BYTES // (math.prod(plane_shape) * image.dtype.itemsize)
    if leading_axes == 0 or at_once < 2:
        return image.__setitem__
    count = image.shape[leading_axes - 1]
    slab = np.empty((min(at_once, count), *plane_shape), image.dtype)

    def write(index: tuple[int, ...], plane: NDArray[Any]) -> None:
        *outer, inner = index
        place = inner % len(slab)
        slab[place] = plane
        if place == len(slab) - 1 or inner == count - 1:
            image[*outer, inner - place : inner + 1] = slab[: place + 1]

    return write


def _describe(image: h5py.Dataset, series: Series) -> None:
    z_step_um = series.provenance.z_step_um
    if z_step_um:
        image.attrs["z_step_um"] = z_step_um
    if series.channel_names:
        image.attrs["channel_names"] = [storable(name) for name in series.channel_names]
    if series.pixel_size_um:
        image.attrs["pixel_size_um"] = series.pixel_size_um
        # What Fiji's HDF5 plugins read. They take a step of 1 for none.
        image.attrs["element_size_um"] = (z_step_um or 1, *series.pixel_size_um)


def _index(axes: str, time: int, z: int) -> tuple[int, ...]:
    return tuple(at for axis, at in (("T", time), ("Z", z)) if axis in axes)
