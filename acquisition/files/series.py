"""What any readable file becomes: images that are read one at a time, and what is known of them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from pydantic import JsonValue

from acquisition.errors import FileError
from acquisition.files.decays import Decays
from acquisition.files.inputs import Input
from acquisition.files.provenance import Provenance

if TYPE_CHECKING:
    from acquisition.files.results import ExtraDatasets

# How the names of the channels begin that hold no intensity, by the job that makes them.
NOT_INTENSITIES = {"lifetime": "lifetime, ns", "traces": "ΔF/F"}
DENOISED = "denoised (inferred)"  # the channel of a movie that was made from its neurons
Read = Callable[[int, int], NDArray[Any]]  # gives the images (channel, y, x) of a time point and z


class Window(NamedTuple):
    """A part of the images of one time point and z. Its slices have no step."""

    channels: slice = slice(None)
    rows: slice = slice(None)
    columns: slice = slice(None)


WHOLE = Window()


def squares(size: tuple[int, int], side_px: int) -> Iterator[Window]:
    """The windows that cover images of that size (y, x), row by row. The last ones are cut."""
    height, width = size
    for top in range(0, height, side_px):
        for left in range(0, width, side_px):
            rows = slice(top, min(top + side_px, height))
            columns = slice(left, min(left + side_px, width))
            yield Window(rows=rows, columns=columns)


class Shape(NamedTuple):
    """The lengths of a series' axes."""

    t: int
    z: int
    channel: int
    y: int
    x: int

    @property
    def planes(self) -> tuple[int, int, int]:
        """The axes (t, z, channel), along which the images lie."""
        return self.t, self.z, self.channel

    @property
    def image(self) -> tuple[int, int]:
        return self.y, self.x


@dataclass(frozen=True, kw_only=True, eq=False)
class Series:
    """Images (t, z, channel, y, x), read when they are needed, with their provenance.

    Make a result from a series with the methods below, which keep its provenance true.
    """

    path: Path
    format: str
    shape: Shape
    dtype: np.dtype[Any]
    read: Read
    read_window: Callable[[int, int, Window], NDArray[Any]] | None = None  # if that saves reading
    # Set if a whole image may not fit in memory. It is then written in `squares` of this even side.
    square_px: int | None = None
    read_half: Read | None = None  # from every other time bin, if those are equal parts of a dwell
    decays: Decays | None = None  # where the time bins are those of a delay histogram
    read_datasets: Callable[[], "ExtraDatasets"] | None = None  # that a result has beside images
    inputs: Mapping[str, Input] = field(default_factory=dict)  # sampled beside the frames
    pixel_size_um: tuple[float, float] | None = None  # (y, x)
    channel_names: tuple[str, ...] | None = None
    position_names: Sequence[str] = ()  # of all in its file, if that lists them
    provenance: Provenance = field(default_factory=Provenance)
    extras: Mapping[str, JsonValue] = field(default_factory=dict)  # for `info`, of this file only

    def __post_init__(self) -> None:
        facts, shape = self.provenance, self.shape
        values: Any
        for name, values, wanted in (
            ("triggers", facts.triggers, (shape.t,)),
            ("time points", facts.time_points, (shape.t,)),
            ("times", facts.times_s, shape.planes),
            ("blank planes", facts.blank, shape.planes),
            ("moves", facts.moves_um, (*shape.planes, 3)),
            ("depths", facts.depths_um, (shape.z,)),
            ("colours", facts.colour_of_channel if facts.colours else None, (shape.channel,)),
            ("stated colours", range(len(facts.stated_rgb)) or None, (shape.channel,)),
            ("dark levels", facts.dark_counts or None, (shape.z, shape.channel)),
            ("channel names", self.channel_names, (shape.channel,)),
        ):
            if values is not None and np.shape(values) != wanted:
                raise ValueError(f"the {name} of a series do not fit its {shape}")

    @property
    def blank(self) -> NDArray[np.bool_]:
        """Whether each plane (t, z, channel) stands for a frame that is missing."""
        if self.provenance.blank is None:
            return np.broadcast_to(False, self.shape.planes)
        return self.provenance.blank

    @property
    def holds_only_intensities(self) -> bool:
        others = tuple(NOT_INTENSITIES.values())
        return not any(name.startswith(others) for name in self.channel_names or ())

    @property
    def moves_um(self) -> NDArray[np.float64]:
        """How far each plane lay from the first visit's place, as (t, z, channel, [z, y, x])."""
        if self.provenance.moves_um is None:
            return np.broadcast_to(0.0, (*self.shape.planes, 3))
        return self.provenance.moves_um

    def window(self, time: int, z: int, window: Window) -> NDArray[Any]:
        """As `read`, for a part of the images."""
        if self.read_window:
            return self.read_window(time, z, window)
        return self.read(time, z)[window]

    def finite(self, time: int, z: int) -> NDArray[Any]:
        """As `read`, for methods that one NaN would spoil."""
        images = self.read(time, z)
        if images.dtype.kind == "f" and not np.isfinite([images.min(), images.max()]).all():
            raise FileError(f"{self.path} holds NaN or infinite values (frame {time}, plane {z})")
        return images

    def stack(self, time: int, channel: int = 0) -> NDArray[Any]:
        """All of z, as (z, y, x)."""
        return np.stack([self.finite(time, z)[channel] for z in range(self.shape.z)])

    def guarded(self, guard: Callable[[], AbstractContextManager[object]]) -> Self:
        """The same series, each reading of which is done within a new `guard()`."""

        def within(read: Any) -> Any:
            def guarded_read(*place: object) -> NDArray[Any]:
                with guard():
                    return read(*place)

            return guarded_read if read else None

        def read_datasets() -> "ExtraDatasets":
            datasets = within(self.read_datasets)()
            return replace(
                datasets, layers=within(datasets.layers), read_layer=within(datasets.read_layer)
            )

        return replace(
            self,
            read_datasets=read_datasets if self.read_datasets else None,
            read=within(self.read),
            read_window=within(self.read_window),
            read_half=within(self.read_half),
            decays=self.decays and self.decays.guarded(guard),
            inputs={
                name: replace(each, read_stored=within(each.read_stored))
                for name, each in self.inputs.items()
            },
        )

    def with_facts(self, **changes: Any) -> Self:
        """The same images, with those fields of the provenance replaced."""
        return replace(self, provenance=replace(self.provenance, **changes))

    def warned(self, *sentences: str) -> Self:
        """The same images, with those warnings too."""
        return replace(self, provenance=self.provenance.warned(*sentences))

    def map_images(
        self, change: Callable[[NDArray[Any]], ArrayLike], dtype: DTypeLike = np.float32
    ) -> Self:
        """With each image (y, x) changed into one of the same size. Blank ones stay blank."""

        def read(time: int, z: int) -> NDArray[Any]:
            changed = np.zeros((self.shape.channel, *self.shape.image), dtype)
            for channel, image in enumerate(self.read(time, z)):
                if self.blank[time, z, channel]:
                    continue
                new_image = change(image)
                if np.shape(new_image) != image.shape:
                    found = "None" if new_image is None else f"the shape {np.shape(new_image)}"
                    raise ValueError(f"map_images needs an image of {image.shape}, and got {found}")
                changed[channel] = new_image
            return changed

        return self.with_images(read, dtype)

    def with_images(
        self,
        read: Read,
        dtype: DTypeLike | None = None,
        size: tuple[int, int] | None = None,
        *,
        same_counts: bool = False,
    ) -> Self:
        """The same planes with other values, and perhaps another type or `size` (y, x).

        The measured dark level is dropped, unless `same_counts` says that it still holds.
        """
        facts = self.provenance if same_counts else replace(self.provenance, dark_counts=())
        shape = Shape(*self.shape.planes, *(size or self.shape.image))
        new_type = self.dtype if dtype is None else np.dtype(dtype)
        return self._derived(read, shape, facts, dtype=new_type)

    def choose_times(self, times: Sequence[int]) -> Self:
        """Those time points, in that order."""
        shape = self.shape._replace(t=len(times))
        facts = self.provenance.at_times(times)
        return self._derived(lambda time, z: self.read(times[time], z), shape, facts)

    def choose_planes(self, planes: Sequence[int]) -> Self:
        """Those z, in that order."""
        return self.resample_planes(planes, lambda time, z: self.read(time, planes[z]))

    def resample_planes(self, places: Sequence[float], read: Read) -> Self:
        """With planes at those z, as `read` gives them. Those between two count as inferred."""
        shape = self.shape._replace(z=len(places))
        return self._derived(read, shape, self.provenance.at_planes(places))

    def with_channels(self, channels: Sequence[tuple[str, Sequence[int]]], read: Read) -> Self:
        """With new channels, as `read` gives them. Each is a name and the channels it is from."""
        shape = self.shape._replace(channel=len(channels))
        facts = self.provenance.of_channels([sources for _, sources in channels])
        facts = replace(facts, dark_counts=())
        return self._derived(read, shape, facts, channel_names=tuple(name for name, _ in channels))

    def _derived(self, read: Read, shape: Shape, provenance: Provenance, **changes: Any) -> Self:
        """Time bins belong to the stored counts, so nothing that is made from those has any."""
        changes |= {"read_window": None, "read_half": None, "decays": None, "read_datasets": None}
        changes |= {"square_px": None}
        return replace(self, read=read, shape=shape, provenance=provenance, **changes)

    def summary(self) -> dict[str, Any]:
        """What `info` says, as plain data that JSON can hold."""
        facts = self.provenance
        return {
            "file": str(self.path),
            "format": self.format,
            "status": str(facts.status),
            "simulated": facts.simulated,
            "warnings": list(facts.warnings),
            "frames": self.shape.t,
            "lost": list(facts.lost),
            "shape": self.shape._asdict(),
            "positions": facts.positions,
            "position_name": facts.position_name,
            "pixel_size_um": _listed(self.pixel_size_um),
            "z_step_um": facts.z_step_um,
            "depths_um": _listed(facts.depths_um),
            "stage_um": _listed(facts.stage_um),
            "inferred_planes": list(facts.inferred_planes),
            "blank_planes": int(np.count_nonzero(self.blank)),
            "detector": facts.detector,
            "objective": facts.objective,
            "optics": facts.optics.model_dump(),
            "colours": [colour.model_dump() for colour in facts.colours],
            "started": facts.started,
            "comment": facts.comment,
            "markers": [marker.model_dump() for marker in facts.markers],
            "changes": [change._asdict() for change in facts.changes],
            "corrections": [each.model_dump() for each in facts.corrections],
            "stimuli": [given.summary() for given in facts.stimuli],
            "inputs": [{"name": name, **each.summary()} for name, each in self.inputs.items()],
            **self.extras,
        }


SeriesAt = Callable[[int], Series]  # gives each position of a file that is open


def for_each_plane(values: ArrayLike, shape: Shape) -> NDArray[Any]:
    """From one value for each time point to an array (t, z, channel), without copies."""
    return np.broadcast_to(np.reshape(values, (shape.t, 1, 1)), shape.planes)


def element_names(count: int) -> tuple[str, ...]:
    return tuple(f"element {index}" for index in range(count))


def _listed(values: Sequence[float] | None) -> list[float] | None:
    return None if values is None else list(values)
