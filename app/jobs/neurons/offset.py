"""What a movie reads without light: as given, as measured, or else as its noise tells."""

import math
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acquisition.errors import SettingsError
from acquisition.files.series import Series
from app.jobs.neurons.dark import dark_levels
from app.viewing.aligned import is_padded
from reconstruction.neurons.offset import (
    BLOCK_PX,
    LEAST_RUN_FRAMES,
    Basis,
    Estimate,
    blocks_of,
    estimate_offset,
)

_RUN_FRAMES = 20
_LEAST_RUNS = 12  # spread over the movie. Of large frames, only some rows are then kept
_SAMPLE_PX = 6_000_000  # of all planes together
# A camera's offset may wander, or vary over its sensor, by these together.
_DRIFT_COUNTS = 2.0
_DRIFT_SHARE = 0.02


class Origin(StrEnum):
    """How an offset was come by."""

    GIVEN = "given"
    MEASURED = "measured"
    ESTIMATED = "estimated"


@dataclass(frozen=True)
class Offset:
    """What each plane's images read without light, summed frames included."""

    counts: NDArray[np.float64]  # (plane)
    uncertainty: NDArray[np.float64]  # (plane), in counts. It is 0 unless they were estimated
    origin: Origin
    sentence: str
    warning: str | None = None  # if the movie cannot tell, so that ΔF/F may be too small


class NoiseSample:
    """Keeps a few runs of consecutive raw frames of one channel, whatever the movie's length."""

    def __init__(self, series: Series, channel: int) -> None:
        self._series = series
        self._channel = channel
        shape = series.shape
        length = min(_RUN_FRAMES, shape.t)
        run_px = length * shape.z * shape.y * shape.x
        runs = min(max(_SAMPLE_PX // run_px, _LEAST_RUNS), shape.t // length)
        self._every = max(min(math.ceil(runs * run_px / _SAMPLE_PX), shape.y // BLOCK_PX), 1)
        starts = np.linspace(0, shape.t - length, runs).astype(int).tolist()
        self._times = np.add.outer(starts, range(length))  # (run, frame)
        self._places = {int(time): place for place, time in np.ndenumerate(self._times)}
        blocks = blocks_of(np.empty(shape.image, bool), self._every).shape
        self._blocks = np.empty((shape.z, runs, length, *blocks), np.float32)
        self._is_kept = np.zeros((shape.z, runs, length), bool)

    def on_frame(self, time: int, plane: int, raw_image: NDArray[Any]) -> None:
        """Frames may come in any order, and from several threads."""
        if place := self._places.get(time):
            self._blocks[plane][place] = blocks_of(raw_image, self._every)
            self._is_kept[plane][place] = True

    def runs(self, plane: int) -> NDArray[np.float32]:
        """As `estimate_offset` takes them. Frames that it has not been shown are read now."""
        is_blank = self._series.blank[self._times, plane, self._channel]
        for time in self._times[~is_blank & ~self._is_kept[plane]].tolist():
            self.on_frame(time, plane, self._series.finite(time, plane)[self._channel])
        blocks = self._blocks[plane]
        if not is_blank.any() and is_blank.size >= LEAST_RUN_FRAMES:
            return blocks
        # Shorter runs, of the frames that there are.
        frames = blocks[~is_blank]
        runs = len(frames) // LEAST_RUN_FRAMES
        return frames[: runs * LEAST_RUN_FRAMES].reshape(runs, LEAST_RUN_FRAMES, *frames.shape[1:])


def offset_of(
    series: Series, channel: int, given: float | None = None, sample: NoiseSample | None = None
) -> Offset:
    """`given` is of one frame. Without a `sample`, a few frames are read here."""
    if given is not None:
        return _known(series, given, Origin.GIVEN, "as given")
    facts = series.provenance
    estimates = _estimates(series, sample or NoiseSample(series, channel))
    doubt = None
    for how, counts in dark_levels(series, channel).items():
        if _can_be_dark(series, facts.summed_frames * counts, estimates):
            return _known(series, counts, Origin.MEASURED, how)
        doubt = doubt or (
            f"{series.path.name}: The offset {how}, {_in_words(series, counts)}, is too high for "
            "this movie, as if light had reached the camera. It was not used."
        )
    estimated = _estimated(series, estimates)
    return replace(estimated, warning=" ".join(filter(None, [doubt, estimated.warning])) or None)


def check_below(option: str, given: float | None, series: Series, highest: float) -> None:
    """Refuse an offset of one frame that leaves no light, even in the series' highest value."""
    highest /= series.provenance.summed_frames
    if given is not None and given > highest > -math.inf:
        raise SettingsError(
            f"{option} {given:g} leaves no light in {series.path}, whose brightest pixel reads "
            f"{highest:.6g}: give what the detector reads in the dark, or leave it out"
        )


def _can_be_dark(series: Series, counts: NDArray[np.float64], estimates: list[Estimate]) -> bool:
    """Not if the movie itself is darker, or its noise shows that there is light in that level."""
    slack = _DRIFT_COUNTS * series.provenance.summed_frames + _DRIFT_SHARE * counts
    if (counts > slack + [estimate.at_most for estimate in estimates]).any():
        return False
    # Resampling smooths the noise, and summing adds up the read noise.
    if is_padded(series) or series.provenance.summed_frames > 1:
        return True
    return bool((counts <= slack + [estimate.lit_from for estimate in estimates]).all())


def _known(series: Series, of_one_frame: Any, origin: Origin, how: str) -> Offset:
    counts = np.full(series.shape.z, of_one_frame, float)
    sentence = f"Offset: {_in_words(series, counts)}, {how}."
    return Offset(series.provenance.summed_frames * counts, np.zeros_like(counts), origin, sentence)


def _estimated(series: Series, estimates: list[Estimate]) -> Offset:
    counts = np.array([estimate.counts for estimate in estimates])
    errors = np.array([estimate.error for estimate in estimates])
    summed = series.provenance.summed_frames  # the words are of one frame, as `--offset` is
    amount = _in_words(series, counts / summed)
    unknown = [estimate for estimate in estimates if estimate.basis is Basis.NOTHING]
    if not unknown:
        bases = " and ".join(sorted({estimate.basis.value for estimate in estimates}))
        least_error = 0.1 if _has_counts(series) else 0.0
        error = _rounded(series, max(errors.max() / summed, least_error))
        sentence = f"Offset: {amount}, estimated to within {error} from {bases}."
        if darkest_counts := [
            each.at_most
            for each in estimates
            if each.counts + 2 * each.error < each.at_most < each.lit_from < math.inf
        ]:
            highest = _rounded(series, min(darkest_counts) / summed)
            sentence += f" With a noisy or binned camera it may be up to {highest}."
        return Offset(counts, errors, Origin.ESTIMATED, sentence)
    warning = f"{series.path.name}: Its noise does not tell the offset, so ΔF/F may be too small."
    darkest = min(estimate.at_most for estimate in unknown) / summed
    if math.isfinite(darkest):
        warning += f" Its darkest part reads {_rounded(series, darkest)}."
    warning += " Give what the detector reads in the dark with --offset."
    sentence = f"Offset: unknown, and taken as {amount}."
    return Offset(counts, errors, Origin.ESTIMATED, sentence, warning)


def _estimates(series: Series, sample: NoiseSample) -> list[Estimate]:
    """Of each plane. They share a detector, unless they were imaged at once."""
    facts, planes = series.provenance, series.shape.z
    detectors = facts.staggered.count if facts.staggered else 1
    measured = [plane for plane in range(planes) if plane not in facts.inferred_planes]
    estimates = [
        estimate_offset([sample.runs(plane) for plane in measured if plane % detectors == detector])
        for detector in range(detectors)
    ]
    return [estimates[plane % detectors] for plane in range(planes)]


def _in_words(series: Series, counts: NDArray[np.float64]) -> str:
    lowest, highest = _rounded(series, counts.min()), _rounded(series, counts.max())
    is_scaled = not _has_counts(series) and abs(counts).max() < 1
    unit = "" if is_scaled else " counts"
    return f"{lowest}{unit}" if lowest == highest else f"{lowest} to {highest}{unit} by plane"


def _rounded(series: Series, counts: float) -> str:
    """Floats may have any scale, such as 0 to 1, so they keep three digits at least."""
    if _has_counts(series) or abs(counts) >= 10:
        return f"{round(counts, 1) + 0.0:g}"  # the sum turns -0 into 0
    return f"{counts + 0.0:.3g}"


def _has_counts(series: Series) -> bool:
    return series.dtype.kind != "f"
