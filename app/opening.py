"""Opening any supported file as a series."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import JsonValue

from acquisition.files import hdf5, header
from acquisition.files.axes import AxisHints
from acquisition.files.growing import GrowingRecording
from acquisition.files.locking import is_being_written
from acquisition.files.recording import check_position
from acquisition.files.series import Series, SeriesAt, Shape, element_names
from app.formats import HDF5, blaming, format_of, reader_of
from app.kind import geometry_of
from reconstruction.ism.detectors import ELEMENT_COUNTS

_kept_open: ContextVar[tuple[ExitStack, dict[str, SeriesAt]] | None] = ContextVar(
    "kept_open", default=None
)


def axis_hints(
    axes: str | None = None, elements: Collection[int] = (), usual: Mapping[str, str] | None = None
) -> AxisHints:
    """`axes` are the user's, and `elements` the lengths that make an axis an ISM detector's.

    `usual` renames the axes before Y and X, where ? stands for one that has no name.
    """
    return AxisHints(
        given=axes,
        usual=usual or {},
        element_counts=tuple(elements or ELEMENT_COUNTS),
        seeks_elements=bool(elements),
    )


@contextmanager
def open_series(
    path: Path,
    axes: str | None = None,
    elements: Collection[int] = (),
    usual: Mapping[str, str] | None = None,
    *,
    position: int = 0,
) -> Iterator[Series]:
    """The images of one position of a file, folder or pattern. See `axis_hints` for the rest."""
    with open_positions(path, axis_hints(axes, elements, usual)) as series_at:
        yield series_at(position)


@contextmanager
def open_positions(path: Path, hints: AxisHints) -> Iterator[SeriesAt]:
    """The file is opened once, however many of its positions are asked for."""
    is_growing = format_of(path) == HDF5 and is_being_written(path)
    opening = _growing(path, hints) if is_growing else _opened(path, hints)
    kept = _kept_open.get()
    if kept is None:
        with opening as series_at:
            yield series_at
        return
    files, by_arguments = kept
    arguments = repr((path, hints))
    if arguments not in by_arguments:
        by_arguments[arguments] = lru_cache(maxsize=1)(files.enter_context(opening))
    yield by_arguments[arguments]


@contextmanager
def keeping_files_open() -> Iterator[None]:
    """Within the block a file is opened only once, since that takes long if it has many frames."""
    with ExitStack() as files:
        earlier = _kept_open.set((files, {}))
        try:
            yield
        finally:
            _kept_open.reset(earlier)


def holds_images(path: Path) -> bool:
    """Whether it is of a format that `open_series` reads."""
    return format_of(path) is not None


def archived_settings(path: Path) -> dict[str, JsonValue] | None:
    """The settings that a recording was made with, or None for any other file."""
    if format_of(path) != HDF5:
        return None
    with blaming(path, reader_of(path)), hdf5.reading(path) as file:
        if header.GROUP not in file:
            return None
        return header.read_header(file, path, geometry_of).plan.settings


def with_elements_as_channels(series: Series, hints: AxisHints) -> Series:
    """Fiji calls any stack slices. One is a detector's elements, unless it has depths or times."""
    facts, shape = series.provenance, series.shape
    count = max(shape.t, shape.z)
    is_lone_stack = np.prod(shape.planes) == count and count in hints.element_counts
    is_placed = facts.depths_um if shape.z > 1 else facts.times_s is not None
    if not hints.seeks_elements or hints.given or not is_lone_stack or is_placed:
        return series
    places = list(np.ndindex(shape.t, shape.z))
    of_planes = ("depths_um", "times_s", "triggers", "time_points", "blank", "moves_um")
    of_channels = ("colours", "colour_of_channel", "stated_rgb")
    unplaced: dict[str, Any] = dict.fromkeys(of_planes) | dict.fromkeys(of_channels, ())
    return Series(
        path=series.path,
        format=series.format,
        shape=Shape(1, 1, count, *shape.image),
        dtype=series.dtype,
        read=lambda time, z: np.concatenate([series.read(*place) for place in places]),
        pixel_size_um=series.pixel_size_um,
        channel_names=element_names(count),
        provenance=replace(facts, **unplaced),
    )


@contextmanager
def _growing(path: Path, hints: AxisHints) -> Iterator[SeriesAt]:
    with closing(GrowingRecording(path, partial(_opened, path, hints))) as recording:
        yield recording.series_at


@contextmanager
def _opened(path: Path, hints: AxisHints) -> Iterator[SeriesAt]:
    reader = reader_of(path)
    blamed = partial(blaming, path, reader)
    with ExitStack() as open_files:
        with blamed():
            stored_at = open_files.enter_context(reader.opened(path, hints))

        def series_at(position: int) -> Series:
            with blamed():
                series = stored_at(position)
            check_position(path, position, series.provenance.positions)
            return with_elements_as_channels(series, hints).guarded(blamed)

        yield series_at
