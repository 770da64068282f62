"""A movie on another clock than its own. Its stimuli and inputs stay with their frames."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from acquisition.files.events import GivenStimuli
from acquisition.files.inputs import Input
from acquisition.files.series import Series, for_each_plane
from reconstruction.neurons.stretches import frame_period_s


def retimed(series: Series, times_s: NDArray[np.float64]) -> Series:
    """With those times for its time points. They must be evenly spaced."""
    own_s = series.provenance.start_times_s
    series = series.with_facts(times_s=for_each_plane(times_s, series.shape))
    own_period_s = frame_period_s(own_s)
    if own_s is None or own_period_s is None:
        return replace(series, inputs={}).with_facts(stimuli=())
    is_known = np.isfinite(own_s)
    scale = float(times_s[1] - times_s[0]) / own_period_s
    change = _Change(own_s[is_known], times_s[is_known], scale)
    stimuli = tuple(map(change.of_stimuli, series.provenance.stimuli))
    inputs = {name: change.of_input(each) for name, each in series.inputs.items()}
    return replace(series, inputs=inputs).with_facts(stimuli=stimuli)


class _Change:
    """From the frames' old times to their new ones. Time within a frame grows by `scale`."""

    def __init__(
        self, old_s: NDArray[np.float64], new_s: NDArray[np.float64], scale: float
    ) -> None:
        self._old_s, self._new_s, self._scale = old_s, new_s, scale

    def of_times(self, times_s: ArrayLike) -> NDArray[np.float64]:
        old_s, new_s = self._old_s, self._new_s
        moments_s = np.asarray(times_s, float)
        within_s = np.clip(moments_s, old_s[0], old_s[-1])
        frames = np.searchsorted(old_s, within_s, side="right") - 1
        moved_s = new_s[frames] + self._scale * (moments_s - old_s[frames])
        # The new clock has no gaps, so what came in one is put at the next frame.
        return np.minimum(moved_s, np.append(new_s[1:], np.inf)[frames])

    def of_stimuli(self, given: GivenStimuli) -> GivenStimuli:
        onsets_s = self.of_times(given.onsets_s)
        durations_s = np.multiply(given.durations_s, self._scale)
        moved = {"onsets_s": tuple(onsets_s.tolist()), "durations_s": tuple(durations_s.tolist())}
        return given.model_copy(update=moved)

    def of_input(self, own: Input) -> Input:
        starts_s = self.of_times(own.starts_s)
        moved = replace(own, starts_s=starts_s, rate_hz=own.rate_hz / self._scale)
        next_starts_s = np.append(starts_s, np.inf)[1:]
        return moved.shortened(moved.count_before(next_starts_s))
