"""The groups among a result's best neurons, judged on the frames that nothing has spoilt."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from reconstruction.neurons.groups import correlated_groups
from reconstruction.neurons.timeline import Timeline

MOST_CORRELATED = 300
_MOST_BINS = 50_000


def groups_of(
    traces: Iterable[NDArray[np.float32]],
    timeline: Timeline,
    shifts_px: NDArray[np.float32],
    motion_left_px: NDArray[np.float32],
) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
    """The correlation and the groups of traces of ΔF/F, which are NaN in spoilt frames."""
    bins = len(timeline.bin_starts)
    starts = np.arange(0, bins, bins // _MOST_BINS + 1)

    def binned(values: NDArray[np.floating]) -> NDArray[np.float32]:
        means, counts = timeline.binned(values)
        # At its own mean, a gap adds nothing to a correlation.
        means[counts == 0] = means @ counts / max(counts.sum(), 1)
        return (np.add.reduceat(means, starts) / np.diff(starts, append=bins)).astype(np.float32)

    activity = np.reshape([binned(trace) for trace in traces], (-1, len(starts)))
    y_px, x_px = shifts_px.mean(axis=1).T
    motion = (y_px, x_px, np.hypot(y_px, x_px), motion_left_px.mean(axis=1))
    return correlated_groups(activity.astype(np.float32), np.array([*map(binned, motion)]))
