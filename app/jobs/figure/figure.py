"""A picture or a video of one view of a series. The job and the viewer both make theirs here."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from acquisition.errors import SettingsError
from acquisition.files.memory import check_memory
from acquisition.files.series import Series
from app.jobs.figure import pacing
from app.jobs.figure.encoding import write_mp4, write_png
from app.jobs.figure.options import Style
from app.jobs.figure.painter import Painter, Words
from app.jobs.figure.record import Record, record_of
from app.jobs.figure.sizing import Size, sizing_for
from app.jobs.figure.turning import Turning, depths_px, has_true_depths
from app.viewing import captions
from app.viewing.aligned import as_volume
from app.viewing.contrast import sampled_views, steady_levels, with_levels
from app.viewing.layers import Layer, in_pictures
from app.viewing.reading import read_still
from app.viewing.still import EVERYWHERE, Region, Still
from app.viewing.view import Mode, View
from reconstruction.display.colours import Rgb
from reconstruction.progress import OnProgress, ignore_progress, nth_of, part_of
from reconstruction.volumes.turning import turning_width

_TURN_FRAMES = 180
_TURN_FPS = 30
_PREVIEW_TURN_FRAME = 15  # far enough round to show the depth
_SETUP_IN_FRAMES = 6  # about what finding the levels costs
# For each pixel of a picture: its copies on the way to the file, and those that an encoder holds.
_PICTURE_BYTES = 12
_VIDEO_BYTES = 120
_LAYER_BYTES = 24  # for each pixel of a mean, with the image that is being added to it


@dataclass(frozen=True)
class Subject:
    """What a figure shows. Layers that have no levels get some."""

    series: Series
    layers: Sequence[Layer]
    view: View
    region: Region = EVERYWHERE
    still: Still | None = None  # of the whole image, which a PNG shows in place of reading


class Figure:
    """It is a video if its style names one. Making it reads nothing, and refuses what cannot be."""

    def __init__(self, subject: Subject, style: Style) -> None:
        self.style = style
        self.view = _view_for(subject.view, style.video)
        self.series = subject.series
        if self.view.mode.is_projection or style.video == "z":
            self.series = as_volume(self.series)
        shown = [layer for layer in subject.layers if layer.is_shown] or subject.layers[:1]
        shown = shown[:1] if self.view.mode is Mode.DEPTH else in_pictures(shown)[0]
        if style.video == "turn" and shown[0].estimate:  # a turning volume holds only brightness
            shown = [replace(shown[0], colouring=None, colour_map="grey")]
        self.layers = [replace(layer, is_shown=True) for layer in shown]
        self.region = subject.region
        self._first: Still | None = None
        self._turning: Turning | None = None
        shape, pixel_um = self.series.shape.image, self.series.pixel_size_um
        if subject.still and not style.video:
            self._first = _part_of(subject.still, subject.region)
            shape, pixel_um = subject.still.shape, subject.still.pixel_um
        rows, columns = (
            len(range(side)[span]) for side, span in zip(shape, self.region, strict=True)
        )
        if not rows * columns:
            raise SettingsError(f"the part that was chosen lies outside {self.series.path}")
        width = turning_width(columns, depths_px(self.series)) if style.video == "turn" else columns
        self.sizing = sizing_for((rows, width), pixel_um, style.zoom, is_video=bool(style.video))
        self.pace = self._pace()
        self._time_text = pacing.stamp_format(self.series.provenance.start_times_s)
        self._check_memory((rows, columns))

    def find_levels(self, on_progress: OnProgress = ignore_progress) -> list[Layer]:
        """Give each layer that lacks them the levels that the viewer would, for all of time."""
        if all(map(_has_levels, self.layers)):
            return self.layers
        at_hand = [self._first_still(part_of(on_progress, 0, 0.3))]
        if self.style.video == "time" and len(sampled_views(self.series, self.view)) < 3:
            # These stacks are too large for the viewer to sample, but a video reads them anyway.
            last = self.series.shape.t - 1
            for time in {last // 2, last} - {self.view.time}:
                at_hand.append(
                    self._read(replace(self.view, time=time), lambda _: on_progress(0.3))
                )
        sampling = part_of(on_progress, 0.3, 1)
        found = steady_levels(self.series, self.layers, self.view, at_hand, sampling)
        self.layers = with_levels(self.layers, found)
        return self.layers

    def preview(self, on_progress: OnProgress = ignore_progress) -> tuple[Rgb, Record]:
        """One of its pictures, at full size."""
        painter = self._painter(on_progress)
        numbers = {"time": self.view.time, "z": self.view.z, "turn": _PREVIEW_TURN_FRAME}
        picture = self._picture(painter, numbers.get(self.style.video or "", 0), on_progress)
        return picture, record_of(self, painter)

    def write(self, path: Path, on_progress: OnProgress = ignore_progress) -> Record:
        """Straight to that name, whatever its ending, so the caller makes it atomic."""
        count = len(self.pace.shown)
        setup = 0.5 if self.style.video == "turn" else _SETUP_IN_FRAMES / (_SETUP_IN_FRAMES + count)
        painter = self._painter(part_of(on_progress, 0, setup))
        record = record_of(self, painter)
        pictures = self._pictures(painter, part_of(on_progress, setup, 1))
        if self.style.video:
            size, fps = self.sizing.size, self.pace.fps
            write_mp4(path, pictures, size, fps, record.description, record.stored)
        else:
            write_png(path, next(pictures), record.description, record.stored)
        on_progress(1)
        return record

    def reuse(self, other: "Figure") -> None:
        """Take what another figure of this subject has read, if it shows the same part of it."""
        if (other.style.video, other.region) == (self.style.video, self.region):
            self.layers, self._first, self._turning = other.layers, other._first, other._turning

    def _pace(self) -> pacing.Pace:
        style, shape = self.style, self.series.shape
        if style.video == "time" and shape.t > 1:
            times_s = self.series.provenance.start_times_s
            return pacing.pace_through_time(shape.t, times_s, style.fps, style.speed)
        if style.speed:
            raise SettingsError("--speed is for a video through time")
        if style.video == "turn":
            return pacing.Pace(range(_TURN_FRAMES), style.fps or _TURN_FPS)
        return pacing.steady_pace(shape.z if style.video == "z" else 1, style.fps)

    def _check_memory(self, shape: Size) -> None:
        series = self.series
        for_reading = series.shape.channel * series.dtype.itemsize + _LAYER_BYTES * len(self.layers)
        if self.style.video == "turn":  # the volume, and as much again in narrower copies
            voxel_bytes = 2 if self.view.mode is Mode.DEPTH else len(self.layers)
            for_reading += 2 * series.shape.z * voxel_bytes
        for_drawing = _VIDEO_BYTES if self.style.video else _PICTURE_BYTES
        needed_bytes = for_reading * math.prod(shape) + for_drawing * math.prod(self.sizing.size)
        check_memory(f"a figure of {series.path}", needed_bytes, "take a part with --crop")

    def _painter(self, on_progress: OnProgress) -> Painter:
        self.find_levels(part_of(on_progress, 0, 0.4))
        first = self._first_still(part_of(on_progress, 0.4, 0.6))
        if self.style.video == "turn":
            loading = part_of(on_progress, 0.6, 1)
            self._turning = self._turning or Turning(
                self.series, self.layers, self.view, self.region, first, loading
            )
            first = self._turning.still(0)
        facts = self.series.provenance
        ends = (self._view_at(0), self._view_at(self.pace.shown[-1]))
        words = Words(
            is_simulated=facts.simulated,
            inferred=captions.inferred_remark(self.series)
            if self.style.video == "z" and facts.inferred_planes
            else "",
            longest_stamp=max(map(self._stamp, ends), key=len),
        )
        return Painter(first, self.layers, self.sizing.size, self.style, words)

    def _pictures(self, painter: Painter, on_progress: OnProgress) -> Iterator[Rgb]:
        """A picture that is held for several frames is painted once."""
        shown = self.pace.shown
        for number, frames in groupby(range(len(shown)), shown.__getitem__):
            picture = None
            for frame in frames:
                progress = nth_of(on_progress, frame, len(shown))
                progress(0)
                if picture is None:
                    picture = self._picture(painter, number, progress)
                yield picture

    def _picture(self, painter: Painter, number: int, on_progress: OnProgress) -> Rgb:
        view = self._view_at(number)
        if self._turning:
            still = self._turning.still(360 * number / _TURN_FRAMES)
        elif view == self.view:
            still = self._first_still(on_progress)
        else:
            still = self._read(view, on_progress)
        return painter.picture(still, self._stamp(view))

    def _view_at(self, number: int) -> View:
        if self.style.video == "time":
            return replace(self.view, time=number)
        return replace(self.view, z=number) if self.style.video == "z" else self.view

    def _first_still(self, on_progress: OnProgress) -> Still:
        self._first = self._first or self._read(self.view, on_progress)
        return self._first

    def _read(self, view: View, on_progress: OnProgress) -> Still:
        return read_still(self.series, self.layers, view, self.region, on_progress)

    def _stamp(self, view: View) -> str:
        """Where the time or depth is unknown, a number is given only if a stamp was asked for."""
        is_wanted, facts = self.style.time_stamp, self.series.provenance
        if is_wanted is False or not (is_wanted or self.style.video in ("time", "z")):
            return ""
        if self.style.video == "z":
            if facts.depths_um:
                return pacing.depth_stamp(facts.depths_um, view.z)
            return f"plane {view.z}" if is_wanted else ""
        if facts.times_s is not None:
            z = None if view.mode.is_projection else view.z
            time_s = captions.time_of(self.series, view.time, z)
            return "" if time_s is None else self._time_text(time_s)
        number = view.time if facts.time_points is None else facts.time_points[view.time]
        return f"frame {number}" if is_wanted else ""

    @property
    def is_to_scale(self) -> bool:
        """A volume whose depths are unknown turns as if its voxels were cubes."""
        return self.style.video != "turn" or has_true_depths(self.series)


def _has_levels(layer: Layer) -> bool:
    lacks_span = layer.estimate and layer.colouring and not layer.colouring.span_ns
    return bool(layer.levels) and not lacks_span


def _view_for(view: View, video: str | None) -> View:
    if video == "z":
        return replace(view, mode=Mode.PLANE)
    if video == "turn" and view.mode is not Mode.DEPTH:
        return replace(view, mode=Mode.MAX)
    return view


def _part_of(still: Still, region: Region) -> Still:
    images = {name: image[region] for name, image in still.images.items()}
    hues = still.hues and still.hues._replace(values=still.hues.values[region])
    return replace(still, images=images, hues=hues)
