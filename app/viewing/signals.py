"""Inputs and stimuli along their time, at no more than the screen's resolution."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from acquisition.files.events import GivenStimuli
from acquisition.files.inputs import Input
from reconstruction.progress import OnProgress


class Envelope(NamedTuple):
    """The points of an input's curve, with NaN wherever the pen must lift."""

    times_s: NDArray[np.float64]
    volts: NDArray[np.float32]


class StimulusSpans(NamedTuple):
    """The stimuli of all conditions, in the order of their onsets."""

    spans_s: NDArray[np.float64]  # (stimulus, [onset, end])
    names: Sequence[str]

    @classmethod
    def of(cls, stimuli: Sequence[GivenStimuli]) -> "StimulusSpans":
        spans_s = np.concatenate([np.zeros((0, 2)), *(given.spans_s for given in stimuli)])
        names = np.array([given.name for given in stimuli], object)
        of_each = np.repeat(names, [len(given.onsets_s) for given in stimuli])
        order = np.argsort(spans_s[:, 0], kind="stable")
        return cls(spans_s[order], of_each[order].tolist())


def envelope(
    sampled: Input, span_s: tuple[float, float], columns: int, on_progress: OnProgress
) -> Envelope:
    """The least and the most of each column, so that no spike is lost. It reads in blocks."""
    margin_s = 1 / sampled.rate_hz  # so that the line runs to the edges
    part = sampled.between(span_s[0] - margin_s, span_s[1] + margin_s)
    stretch_firsts = part.edges[:-1]
    each = max(part.samples // columns, 1)
    firsts = np.union1d(np.arange(0, part.samples, each), stretch_firsts)
    least, most = np.full((2, len(firsts)), np.nan, np.float32)
    for first, volts in part.blocks():
        on_progress(first / part.samples)
        # The block's first column may have begun in the block before.
        begun = int(np.searchsorted(firsts, first, side="right")) - 1
        own = slice(begun, int(np.searchsorted(firsts, first + len(volts))))
        places = np.maximum(firsts[own] - first, 0)
        least[own] = np.fmin(least[own], np.fmin.reduceat(volts, places))
        most[own] = np.fmax(most[own], np.fmax.reduceat(volts, places))
    times_s = np.repeat(part.times_of(firsts), 2)
    extremes = np.column_stack([least, most]).ravel()
    breaks = 2 * np.searchsorted(firsts, stretch_firsts[1:])
    return Envelope(
        np.insert(times_s, breaks, times_s[breaks]), np.insert(extremes, breaks, np.nan)
    )
