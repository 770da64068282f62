"""A series as scripts and other programs see it: an array that is read where it is indexed."""

import itertools
import math
import operator
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from acquisition.errors import FileError
from acquisition.files.axes import AXES
from acquisition.files.events import GivenStimuli
from acquisition.files.inputs import Input
from acquisition.files.memory import check_memory
from acquisition.files.placing import plane_places_um
from acquisition.files.series import Series, Window
from acquisition.validation import AnyPath, as_path
from app.opening import open_series


def open_file(path: AnyPath, position: int = 0, *, axes: str | None = None) -> "LazyImages":
    """Open any file that Photonloom reads as an array (t, z, channel, y, x), and read nothing yet.

    Args:
        path: A file, or a folder or pattern of slices.
        position: Which of the file's stage positions, counted from 0.
        axes: The file's own axes if it does not name them, such as "TYX".

    Example:
        >>> with photonloom.open_file("stack.ome.tif") as stack:
        ...     print(stack.shape, stack.pixel_size_um, stack[0, 3, 0].shape)
        (1, 6, 1, 48, 64) (0.5, 0.5) (48, 64)
    """
    path, files = as_path(path), ExitStack()
    series = files.enter_context(open_series(path, axes, position=position))
    return LazyImages(series, files, partial(open_file, path.absolute(), position, axes=axes))


class LazyImages:
    """Images (t, z, channel, y, x) with their metadata. None is what the file does not say.

    Indexing reads only what is asked for, and `numpy.asarray` reads all. Every job takes it in
    place of a file. The file stays open until `close()` or the end of a `with` block.
    Sent to another process, it opens its file anew there.
    """

    axes = AXES
    ndim = len(AXES)

    def __init__(
        self,
        series: Series,
        files: ExitStack | None = None,
        reopen: Callable[[], "LazyImages"] | None = None,
    ) -> None:
        self._reopen = reopen
        self._one_reader = threading.RLock()  # napari and Dask read from several threads
        self._close = weakref.finalize(self, (files or ExitStack()).close)
        self._series = series

    @property
    def series(self) -> Series:
        """The same images as a job sees them. They keep the file open for as long as they last."""
        with self._reading():
            return self._series.guarded(self._reading)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._series.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._series.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def metadata(self) -> dict[str, Any]:
        """All that `info` says."""
        return self._series.summary()

    @property
    def pixel_size_um(self) -> tuple[float, float] | None:
        """(y, x)"""
        return self._series.pixel_size_um

    @property
    def z_step_um(self) -> float | None:
        """None unless the depths are even."""
        return self._series.provenance.z_step_um

    @property
    def depths_um(self) -> tuple[float, ...] | None:
        """Of each z, at the first visit."""
        return self._series.provenance.depths_um

    @property
    def times_s(self) -> NDArray[np.float64] | None:
        """Of each time point's earliest plane."""
        return self._series.provenance.start_times_s

    @property
    def stage_um(self) -> tuple[float, float] | None:
        """(y, x), at the first visit."""
        return self._series.provenance.stage_um

    @property
    def moves_um(self) -> NDArray[np.float64] | None:
        """(t, [z, y, x]) from the first visit to each time point's first plane, if any moved."""
        moves_um = self._series.provenance.moves_um
        return None if moves_um is None else moves_um[:, 0, 0]

    @property
    def places_um(self) -> NDArray[np.float64]:
        """(t, z, channel, [z, y, x]): each plane's true depth and stage place, or NaN."""
        return plane_places_um(self._series)

    @property
    def positions(self) -> int:
        """How many the file has. Each is opened on its own."""
        return self._series.provenance.positions

    @property
    def channel_names(self) -> tuple[str, ...] | None:
        return self._series.channel_names

    @property
    def blank(self) -> NDArray[np.bool_]:
        """Whether each plane (t, z, channel) is zeros that stand for a missing frame."""
        return self._series.blank

    @property
    def simulated(self) -> bool:
        return self._series.provenance.simulated

    @property
    def warnings(self) -> tuple[str, ...]:
        return self._series.provenance.warnings

    @property
    def stimuli(self) -> dict[str, GivenStimuli]:
        """By name, each with its `onsets_s` and `durations_s`, on the clock of `times_s`."""
        return {given.name: given for given in self._series.provenance.stimuli}

    @property
    def inputs(self) -> dict[str, Input]:
        """By name, each with its `volts` and their `times_s`, which are read when asked for."""
        return dict(self.series.inputs)

    def decays(self, time: int = 0, z: int = 0, colour: int = 0) -> NDArray[Any]:
        """The counts (y, x, bin, element) of a lifetime scan. The bins span one laser period."""
        series = self.series
        decays, shape = series.decays, series.shape
        if decays is None:
            raise FileError(f"{series.path} holds no decays")
        size = decays.shape
        colour = _place(colour, shape.channel // size.elements, "C")
        place = (_place(time, shape.t, "T"), _place(z, shape.z, "Z"), colour)
        counts = (*shape.image, decays.bins, size.elements)
        needed_bytes = math.prod(counts) * decays.dtype.itemsize
        check_memory(f"a frame of decays from {series.path}", needed_bytes, "crop it")
        if series.blank[time, z, colour * size.elements]:
            return np.zeros(counts, decays.dtype)
        with self._one_reader:
            return decays.read(place, slice(None))

    def __getitem__(self, index: Any) -> NDArray[Any]:
        items = _one_for_each_axis(index, self.ndim)
        lengths = zip(self.shape, AXES, strict=True)
        needed = []  # the places along each axis that are read
        within = []  # the index into what was read
        for item in items:
            if item is None or item is Ellipsis:
                within.append(item)
                continue
            places, rest = _places(item, *next(lengths))
            needed.append(places)
            within.append(rest)
        return self._read(*needed)[tuple(within)]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("the images are in a file, so they cannot be had without a copy")
        return np.asarray(self[...], dtype)

    def __len__(self) -> int:
        return self._series.shape.t

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return (self[time] for time in range(len(self)))

    def __repr__(self) -> str:
        lengths = ", ".join(f"{axis}={n}" for axis, n in self._series.shape._asdict().items())
        simulated = ", simulated" if self.simulated else ""
        return f"<{self._series.path.name}: {lengths}, {self.dtype}{simulated}>"

    def __reduce__(self) -> tuple[Callable[[], "LazyImages"], tuple[()]]:
        if self._reopen is None:
            raise TypeError(f"{self!r} has no file of its own to open anew, so cannot be pickled")
        return self._reopen, ()

    def close(self) -> None:
        with self._one_reader:
            self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *ending: object) -> None:
        self.close()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        with self._one_reader:
            if not self._close.alive:
                raise FileError(f"{self._series.path} has been closed")
            yield

    def _read(self, *needed: NDArray[np.intp]) -> NDArray[Any]:
        shape = tuple(map(len, needed))
        needed_bytes = math.prod(shape) * self.dtype.itemsize
        check_memory(f"reading {shape} of {self._series.path}", needed_bytes, "index a part of it")
        block = np.empty(shape, self.dtype)
        if not block.size:
            return block
        times, depths, *in_image = needed
        window = Window(*(slice(int(places[0]), int(places[-1]) + 1) for places in in_image))
        with self._reading():
            for t, z in itertools.product(range(len(times)), range(len(depths))):
                images = self._series.window(int(times[t]), int(depths[z]), window)
                for axis, places in enumerate(in_image):
                    if len(places) < images.shape[axis]:
                        images = images.take(places - places[0], axis)
                block[t, z] = images
        return block


def _one_for_each_axis(index: Any, count: int) -> list[Any]:
    """A None stays in its place, and so does an ellipsis, which then stands for no axis."""
    items: list[Any] = []
    for item in index if isinstance(index, tuple) else (index,):
        is_mask = np.ndim(item) > 0 and np.asarray(item).dtype == bool
        items += np.nonzero(item) if is_mask else [item]
    lacking = count - sum(item is not None and item is not Ellipsis for item in items)
    if lacking < 0:
        raise IndexError(f"too many indices for images with the {count} axes {AXES}")
    at = next((place for place, item in enumerate(items) if item is Ellipsis), len(items))
    return [*items[:at], *[slice(None)] * lacking, *items[at:]]


def _place(index: Any, length: int, axis: str) -> int:
    if not -length <= operator.index(index) < length:
        raise IndexError(f"index {index} is out of bounds for axis {axis} with size {length}")
    return operator.index(index) % length


def _places(item: Any, length: int, axis: str) -> tuple[NDArray[np.intp], Any]:
    """The places that it names along one axis, in rising order, and its index among those."""
    if isinstance(item, slice):
        places = np.arange(*item.indices(length))
        return np.sort(places), slice(None, None, -1 if (item.step or 1) < 0 else 1)
    if np.ndim(item) == 0:
        return np.array([_place(item, length, axis)]), 0
    chosen = np.arange(length)[item]
    places, among = np.unique(chosen, return_inverse=True)
    return places, among.reshape(chosen.shape)
