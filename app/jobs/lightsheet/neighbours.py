"""Destriping each slice together with the slices and times around it."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from acquisition.errors import FileError
from acquisition.files.series import Series
from app.errors import Cancelled
from app.jobs.lightsheet.outcomes import Outcomes
from reconstruction.filters import Image, as_type
from reconstruction.flat_areas import Mask
from reconstruction.lightsheet.destripe import Destriper
from reconstruction.lightsheet.shadows.found import Shadows, agreed
from reconstruction.progress import Progress

Place = tuple[int, int]  # (time, z)
Found = list[list[Shadows]]  # for each channel and angle
_REACH = 2  # slices on either side, or time points in a movie of one plane
_MOST_REMEMBERED_BYTES = 200 * 2**20
_BYTES_OF_SHADOWS_PER_PX = 1  # at most
_POLL_S = 0.1


class Given(NamedTuple):
    """What is known of the slices beforehand."""

    kept: Callable[[int], Mask | None] = lambda z: None  # the pixels that must stay as they are
    offset: Callable[[int, int], float | None] = lambda z, channel: None  # the camera's


class StackDestriper:
    """Shadows are found on a thread of its own, while this one reads and writes."""

    def __init__(
        self,
        series: Series,
        destriper: Destriper,
        given: Given,
        *,
        in_order: bool,
    ) -> None:
        """If slices are asked for `in_order`, it works ahead. Otherwise it remembers more.

        A stack's neighbours in time count too, if their shadows fit in memory.
        """
        self._series = series
        self.destriper = destriper
        self._given = given
        self._in_order = in_order
        times, depth, channels, height, width = series.shape
        self._along = (0, 1) if depth > 1 else (1, 0)
        slice_bytes = (
            channels * len(destriper.angles_deg) * _BYTES_OF_SHADOWS_PER_PX * height * width
        )
        most_slices = int(_MOST_REMEMBERED_BYTES / slice_bytes)
        self._across_times = times > 1 and 1 < depth <= most_slices / 3
        in_hand = 2 * _REACH + 3
        remembered = in_hand + (3 * depth if self._across_times else 0)
        if not in_order:
            remembered = max(remembered, most_slices)
        self._images = lru_cache(in_hand)(series.finite)
        self._finding = lru_cache(remembered)(self._start_finding)
        self._worker = ThreadPoolExecutor(1, "shadows")
        self._is_closed = False
        self.outcomes = Outcomes(destriper, series.shape.planes, series.dtype)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *ending: object) -> None:
        self._is_closed = True
        self._worker.shutdown(wait=False, cancel_futures=True)
        self._images.cache_clear()
        self._finding.cache_clear()

    def read(self, time: int, z: int, progress: Progress) -> Image:
        """The slice (channel, y, x) without its shadows."""
        futures = [self._finding(time, z), *self._readable(self._around((time, z)))]
        if self._in_order:
            self._readable(self._steps_from((time, z), [_REACH + 1]))
        while unfinished := wait(futures, _POLL_S).not_done:
            progress(1 - len(unfinished) / len(futures))
        own, *of_others = (future.result() for future in futures)

        kept = self._given.kept(z)
        clean = []
        for channel, image in enumerate(self._images(time, z)):
            around = [found[channel] for found in of_others if found[channel]]
            by_angle = [
                agreed(shadows, [each[angle] for each in around])
                for angle, shadows in enumerate(own[channel])
            ]
            clean.append(self.destriper.restore(image, by_angle, kept))
            if not self._series.blank[time, z, channel]:
                self.outcomes.note((time, z, channel), by_angle, clean[-1])
        return np.stack(clean)

    def series(self, progress: Callable[[], Progress]) -> Series:
        """The series without its shadows, in its own type. Each read asks for its progress."""

        def read(time: int, z: int) -> NDArray[Any]:
            return as_type(self.read(time, z, progress()), self._series.dtype)

        return self._series.with_images(read)

    def _around(self, place: Place) -> list[Place]:
        steps = [step for step in range(-_REACH, _REACH + 1) if step]
        places = self._steps_from(place, steps)
        if self._across_times:
            places += self._steps_from(place, [-1, 1], along=(1, 0))
        return places

    def _steps_from(
        self, place: Place, steps: list[int], along: Place | None = None
    ) -> list[Place]:
        """Those of the places so many steps away that hold a slice."""
        time, z = place
        in_time, in_z = along or self._along
        shape, blank = self._series.shape, self._series.blank
        places = [(time + step * in_time, z + step * in_z) for step in steps]
        inside = [(t, z) for t, z in places if 0 <= t < shape.t and 0 <= z < shape.z]
        return [place for place in inside if not blank[place].all()]

    def _readable(self, places: list[Place]) -> list[Future[Found]]:
        """A spoilt slice is refused when its own turn comes, and costs its neighbours nothing."""
        futures = []
        for place in places:
            with suppress(FileError):
                futures.append(self._finding(*place))
        return futures

    def _start_finding(self, time: int, z: int) -> Future[Found]:
        """Files are read here, since only the job's own thread may do so."""
        return self._worker.submit(self._find, self._images(time, z), z, self._given.kept(z))

    def _find(self, images: NDArray[Any], z: int, kept: Mask | None) -> Found:
        return [
            self.destriper.find(image, kept, self._given.offset(z, channel), self._end_if_closed)
            for channel, image in enumerate(images)
        ]

    def _end_if_closed(self, share: float) -> None:
        if self._is_closed:
            raise Cancelled
