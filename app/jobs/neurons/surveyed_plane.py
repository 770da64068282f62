"""What the first reading does for each plane."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.jobs.neurons.binned import BinnedMovie, bins_of
from app.jobs.neurons.corrected import CorrectedMovie
from app.jobs.neurons.mending import Mended
from app.jobs.neurons.scratch_file import ScratchFile
from reconstruction.filters import Image
from reconstruction.neurons.motion.borders import Mask, filled, mean_of_seen, without_rim
from reconstruction.neurons.motion.signs import SIGNS
from reconstruction.neurons.motion.spoilt import Spoilt, spoilt_frames
from reconstruction.neurons.motion.summing import CorrectedSum
from reconstruction.neurons.motion.template import sampled_template
from reconstruction.neurons.motion.tracker import MotionTracker
from reconstruction.progress import Progress

_JUDGED_AT_ONCE = 500_000  # time points
_FILLING_FRAMES = 16  # whose mean stands in the bins for what has left the field
_BORDER_FRAMES = 48  # whose mean fills the borders of frames


class SurveyedPlane:
    """Fills in one plane of the movie."""

    def __init__(
        self, movie: CorrectedMovie, z: int, signs: ScratchFile, still: bool, progress: Progress
    ) -> None:
        self.z = z
        self._movie = movie
        self._signs = signs
        self._still = still
        self._is_measured = ~movie.series.blank[:, z, movie.channel]
        self._heartbeat = progress.heartbeat
        self._unseen_counts: NDArray[np.int32] | None = None  # (y, x)
        times = np.flatnonzero(self._is_measured)
        template, used = sampled_template(self._read, times, still, progress.part(0, 0.9))
        self._rests_dark = template.rests_dark
        self._tracker = MotionTracker(template, still=still)
        filling = CorrectedSum(self._read(used[0]).astype(np.float32))
        chosen = range(0, len(used), len(used) // _FILLING_FRAMES + 1)
        for number in chosen:
            progress.heartbeat()
            filling.add(
                self._read(used[number]), template.shifts_px[number], template.knots_px[number]
            )
        self.sum = CorrectedSum(filling.take() / np.float32(len(chosen)))

    def measured_in(self, times: range) -> int:
        return int(self._is_measured[times.start : times.stop].sum())

    def follow(self, step: range, images: dict[int, Mended]) -> None:
        """Measure those frames, which are given by their times, and add them to the sum."""
        if not images:
            return
        movie = self._movie
        times = np.array(list(images))
        motion = self._tracker.track([self._filled(*image) for image in images.values()])
        movie.shifts_px[times, self.z] = motion.shifts_px
        movie.bends_px[movie.bend_steps[step.start], self.z] = motion.knots_px
        signs = np.zeros(len(step), SIGNS)
        signs[times - step.start] = motion.signs
        self._signs.write(self._place_of_signs(step.start), signs)
        for time, image in images.items():
            self._add(time, image)
            if image.is_unseen is not None:
                if self._unseen_counts is None:
                    self._unseen_counts = np.zeros(image.is_unseen.shape, np.int32)
                self._unseen_counts += image.is_unseen

    def judge(self, stretches: list[range], period_s: float | None) -> None:
        """Name the spoilt frames, which takes knowing what follows them."""
        movie = self._movie
        for part in bins_of([range(len(movie.spoilt))], _JUDGED_AT_ONCE):
            signs = np.zeros(len(part), SIGNS)
            self._signs.read_into(self._place_of_signs(part.start), signs)
            times = part.start + np.flatnonzero(self._is_measured[part.start : part.stop])
            signs = signs[times - part.start]
            ends = np.searchsorted(times, [(each.start, each.stop) for each in stretches])
            within = [range(start, stop) for start, stop in ends.tolist() if start < stop]
            movie.spoilt[times, self.z] = spoilt_frames(
                signs, within, period_s, still=self._still, rests_dark=self._rests_dark
            )
            movie.motion_left_px[times, self.z] = signs["left_px"]
        is_dark = movie.spoilt[:, self.z] == Spoilt.DARK
        movie.shifts_px[is_dark, self.z] = 0
        movie.motion_left_px[is_dark, self.z] = 0

    def leave_out_spoilt(self, binned: BinnedMovie, bins: list[range], progress: Progress) -> None:
        """The good frames of a bin that has spoilt ones too are read again."""
        is_spoilt = self._movie.spoilt[:, self.z] != Spoilt.NO
        is_good = self._is_measured & ~is_spoilt
        for number, times in enumerate(bins):
            if is_spoilt[times.start : times.stop].any():
                good = [time for time in times if is_good[time]]
                for time in good:
                    progress(number / len(bins))
                    self._add(time, self._mended(time))
                binned.put(self.z, times, len(good), self.sum.take())

    def note_borders(self) -> None:
        """Once the mean image is known. It stays black where every frame is."""
        if self._unseen_counts is not None:
            shares = self._unseen_counts / self._is_measured.sum()
            self._movie.unseen_shares[self.z] = shares.astype(np.float32)
            self._movie.mean[self.z, without_rim(shares == 1)] = 0

    def _add(self, time: int, image: Mended) -> None:
        shift_px, knots_px = self._movie.motion(time, self.z)
        self.sum.add(self._filled(*image, shift_px), shift_px, knots_px)

    def _mended(self, time: int) -> Mended:
        return self._movie.mended(time, self.z, self._movie.channel)

    def _read(self, time: int) -> NDArray[Any]:
        return self._filled(*self._mended(time))

    def _filled(
        self, image: NDArray[Any], is_unseen: Mask | None, shift_px: Image | None = None
    ) -> NDArray[Any]:
        return image if is_unseen is None else filled(image, is_unseen, self._seen_mean, shift_px)

    @cached_property
    def _seen_mean(self) -> Image:
        """Of a few frames as they lie. It is made only once a frame has a border."""
        times = np.flatnonzero(self._is_measured)

        def mended(time: int) -> Mended:
            self._heartbeat()
            return self._mended(time)

        return mean_of_seen(map(mended, times[:: len(times) // _BORDER_FRAMES + 1].tolist()))

    def _place_of_signs(self, time: int) -> int:
        return (self.z * len(self._is_measured) + time) * SIGNS.itemsize
