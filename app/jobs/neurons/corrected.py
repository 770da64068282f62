"""A movie with its motion undone. Its frames are corrected as they are read."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from acquisition.errors import FileError
from acquisition.files.series import Series
from app.jobs.neurons.mending import Mended, Mending
from reconstruction.filters import Image, shrunken
from reconstruction.neurons.motion.borders import filled, mean_of_seen, seen_window
from reconstruction.neurons.motion.spoilt import Spoilt
from reconstruction.neurons.motion.warping import PixelSampler, moved_back, steady_window

if TYPE_CHECKING:
    import h5py

__all__ = ["CorrectedMovie", "Spoilt"]

_VERSION = 1
_MENDED_VERSION = 2  # which a reader of the first would take for frames as they were recorded
_OFTEN_SHARE = 0.01  # of the frames
_MOST_UNSEEN_SHARE = 0.8  # of a line that is searched, so that a round field keeps its edge
_FRAMES_FOR_A_WINDOW = 2000
_FRAMES_FOR_A_MEAN = 30  # of another channel, which only fills in what has left the field


@dataclass(frozen=True, kw_only=True, eq=False)
class CorrectedMovie:
    """The motion was measured in one channel, and is undone in any."""

    series: Series
    channel: int
    mean: Image  # (plane, y, x), of the good frames
    shifts_px: Image  # (time, plane, [y, x])
    bends_px: NDArray[np.float16]  # (step, plane, [y, x], row, column), the knots of a spline
    bend_steps: NDArray[np.int32]  # (time), the step that holds the bend of each time point
    motion_left_px: Image  # (time, plane)
    spoilt: NDArray[np.uint8]  # (time, plane), as in `Spoilt`
    mending: Mending = field(default_factory=Mending)
    # For each plane that has borders, the share of its frames that do not show each pixel (y, x).
    unseen_shares: dict[int, Image] = field(default_factory=dict)
    _other_means: dict[tuple[int, int], Image] = field(default_factory=dict, init=False)

    @property
    def good(self) -> NDArray[np.bool_]:
        """Whether each frame (time, plane) is neither blank nor spoilt."""
        return (self.spoilt == Spoilt.NO) & ~self.series.blank[:, :, self.channel]

    def steady_window(self, plane: int) -> tuple[slice, slice]:
        """The part (y, x) of the mean image that hardly ever leaves the field."""
        times = np.flatnonzero(self.good[:, plane])
        times = times[:: len(times) // _FRAMES_FOR_A_WINDOW + 1]
        knots_px = self.bends_px[self.bend_steps[times], plane].astype(np.float32)
        shape = self.series.shape.image
        seen = None
        if plane in self.unseen_shares:
            seen = seen_window(self.unseen_shares[plane] > _OFTEN_SHARE, _MOST_UNSEEN_SHARE)
        return steady_window(self.shifts_px[times, plane], knots_px, shape, seen)

    def without_borders(self) -> Series:
        """The recorded frames, cut to what all of them show, for measuring their noise."""
        if not self.unseen_shares:
            return self.series
        rows, columns = seen_window(np.any(list(self.unseen_shares.values()), axis=0), 0)

        def read(time: int, plane: int) -> NDArray[Any]:
            return np.nan_to_num(self.series.read(time, plane)[:, rows, columns])

        size = (rows.stop - rows.start, columns.stop - columns.start)
        return self.series.with_images(read, size=size, same_counts=True)

    def mended(
        self, time: int, plane: int, channel: int, images: NDArray[Any] | None = None
    ) -> Mended:
        """A frame before its motion is undone. Give the `images` of all channels, if read."""
        return self.mending.of(self.series, time, plane, channel, self.channel, images)

    def motion(self, time: int, plane: int) -> tuple[Image, NDArray[np.float16]]:
        """The shift of one frame and the knots of its bend."""
        return self.shifts_px[time, plane], self.bends_px[self.bend_steps[time], plane]

    def frame(self, time: int, plane: int, channel: int | None = None) -> Image:
        """The corrected image (y, x). A blank one is zeros."""
        channel = self.channel if channel is None else channel
        return self._corrected(self.series.read(time, plane), time, plane, channel)

    def sampler(
        self, plane: int, y: ArrayLike, x: ArrayLike, channel: int | None = None, zoom: int = 1
    ) -> Callable[[int], Image]:
        """A function from a time to what `frame` holds at those pixels, which costs less.

        They are pixels of the frame shrunken by `zoom`.
        """
        chosen = self.channel if channel is None else channel
        rows, columns = np.asarray(y, np.intp), np.asarray(x, np.intp)
        mean = self.mean_of(plane, chosen)
        pixels = PixelSampler(rows, columns, shrunken(mean, zoom))
        is_blank = self.series.blank[:, plane, chosen]

        def values(time: int) -> Image:
            if is_blank[time]:
                return np.zeros(len(rows), np.float32)
            shift_px, knots_px = self.motion(time, plane)
            frame = shrunken(filled(*self.mended(time, plane, chosen), mean, shift_px), zoom)
            return pixels(frame, shift_px / zoom, knots_px / zoom)

        return values

    def as_series(self) -> Series:
        """Every channel, corrected, as float32 and with the provenance of the source."""

        def read(time: int, plane: int) -> Image:
            images = self.series.read(time, plane)
            channels = range(len(images))
            return np.stack([self._corrected(images, time, plane, each) for each in channels])

        return self.series.with_images(read, np.float32)

    def store(self, group: "h5py.Group") -> None:
        """Add what `stored_in` needs. The group may be the root of a result."""
        arrays: dict[str, tuple[NDArray[Any], str]] = {
            "mean_image": (self.mean, "plane,y,x"),
            "shift_px": (self.shifts_px, "time,plane,yx"),
            "bend_px": (self.bends_px, "step,plane,yx,row,column"),
            "bend_step": (self.bend_steps, "time"),
            "motion_left_px": (self.motion_left_px, "time,plane"),
            "spoilt": (self.spoilt, "time,plane"),
        }
        for name, (values, axes) in arrays.items():
            if name not in group:
                group.create_dataset(name, data=values).attrs["axes"] = axes
        group["spoilt"].attrs["names"] = ",".join(cause.name.lower() for cause in Spoilt)
        mending = self.mending.attributes()
        version = _MENDED_VERSION if mending else _VERSION
        group["bend_px"].attrs.update(mending, version=version, channel=self.channel)

    @classmethod
    def stored_in(cls, group: "h5py.Group", series: Series, channel: int | None = None) -> Self:
        """Rebuild it on the series that was surveyed. It does not need the group afterwards."""
        name = group.file.filename
        version = group["bend_px"].attrs.get("version") if "bend_px" in group else None
        if version not in (_VERSION, _MENDED_VERSION):
            raise FileError(f"{name} holds no motion that this version can read: run traces again")
        movie = cls(
            series=series,
            channel=int(group["bend_px"].attrs["channel"]) if channel is None else channel,
            mean=group["mean_image"][()],
            shifts_px=group["shift_px"][()],
            bends_px=group["bend_px"][()],
            bend_steps=group["bend_step"][()],
            motion_left_px=group["motion_left_px"][()],
            spoilt=group["spoilt"][()],
            mending=Mending.stored_in(group["bend_px"].attrs),
        )
        shape = series.shape
        stored = (len(movie.shifts_px), *movie.mean.shape)
        given = (shape.t, shape.z, *shape.image)
        if stored != given:
            raise FileError(
                f"{name} was made from a movie (time, plane, y, x) of {stored}, "
                f"and {series.path} is one of {given}"
            )
        if movie.channel >= shape.channel:
            raise FileError(f"{name} was made from channel {movie.channel}: {series.path} has none")
        return movie

    def _corrected(self, images: NDArray[Any], time: int, plane: int, channel: int) -> Image:
        if self.series.blank[time, plane, channel]:
            return np.zeros(self.series.shape.image, np.float32)
        outside = self.mean_of(plane, channel)
        shift_px, knots_px = self.motion(time, plane)
        frame = filled(*self.mended(time, plane, channel, images), outside, shift_px)
        return moved_back(frame, shift_px, knots_px, outside)

    def mean_of(self, plane: int, channel: int) -> Image:
        """The mean image (y, x) of any channel. Another channel's is of a few frames only."""
        if channel == self.channel:
            return self.mean[plane]
        if (plane, channel) not in self._other_means:
            good = np.flatnonzero(self.good[:, plane] & ~self.series.blank[:, plane, channel])
            times = good[:: len(good) // _FRAMES_FOR_A_MEAN + 1].tolist()
            mean = np.zeros(self.series.shape.image, np.float32)
            seen = None
            for time in times:
                image, is_unseen = self.mended(time, plane, channel)
                if is_unseen is not None:
                    if seen is None:
                        seen = mean_of_seen(self.mended(each, plane, channel) for each in times)
                    image = filled(image, is_unseen, seen)
                mean += moved_back(image, *self.motion(time, plane)) / len(times)
            self._other_means[plane, channel] = mean
        return self._other_means[plane, channel]
