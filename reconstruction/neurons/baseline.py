"""The light of a cell at rest, as it changes slowly through a recording.

It is a stiff spline through the bins in which the cell is quiet. A fit to a low quantile finds
those, however few they are. Their mean, corrected for where they were cut off, then gives a level
that noise does not pull down. Lasting responses and long dips are bridged before the fit.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

from reconstruction.neurons.excursions import STEP_S, bridges
from reconstruction.neurons.noise import frame_noise
from reconstruction.neurons.timeline import Timeline, Traces

_KNOT_S = 40.0
_LONG_STRETCH_S = 30.0  # a shorter one may hold too little rest for a baseline of its own
_BINS_IN_A_TRIAL = 15  # at least, since its cells may rest only for a moment before the stimulus
_LOW_QUANTILE = 0.05
_QUANTILE_ROUNDS = 12
_MEAN_ROUNDS = 6
_QUIET_SIGMAS = 1.0  # a bin that is higher above the baseline counts as active
_CUT_OFF_SIGMAS = 0.2876  # by so much, cutting Gaussian noise off there lowers its mean
_DIP_SIGMAS = 3.0  # a bin that is farther below counts for less: the cell may have left the focus
_TAIL_WEIGHT = 0.05
_TRIAL_SIGMAS = 4.0  # the range of a trial's resting bins
# What a step and a bend between coefficients cost, beside a miss of that size in one frame.
_STEP_COST = 1e-4
_BEND_COST = 1e-2

Values = NDArray[np.float64]


def baselines(traces: Traces, timeline: Timeline, offset: float = 0.0) -> NDArray[np.float32]:
    """The resting level (cell, time) of traces (cell, time) that read `offset` in the dark.

    A long stretch has a baseline of its own. Short ones in a row share one, which is level within
    each and follows the time under light, as bleaching does.
    """
    timeline = replace(timeline, least_bins_in_a_stretch=_BINS_IN_A_TRIAL)
    means, counts = timeline.binned(traces)
    noise = np.array([frame_noise(trace) for trace in traces]).reshape(-1, 1)
    bin_ends = np.append(timeline.bin_starts[1:], timeline.frames)
    middles = (timeline.bin_starts + bin_ends - 1) // 2
    resting = np.empty(traces.shape, np.float32)
    for frames, places in _sharing(timeline):
        bins = slice(*np.searchsorted(middles, [frames.start, frames.stop]))
        basis = _spline_basis(places, len(places) * timeline.period_s)
        spline = _Spline(basis[middles[bins] - frames.start])
        light = (means[:, bins] - offset) / noise
        is_bridged = _bridge(light, counts[:, bins], _steps(timeline, middles[bins]))
        coefficients = _resting(spline, light, counts[:, bins], is_bridged)
        # Where a cell never rests, the spline runs on unchecked.
        lowest = np.min(light, 1, keepdims=True, where=counts[:, bins] > 0, initial=np.inf)
        least = np.where(np.isfinite(lowest), lowest - 1, -np.inf)
        resting[:, frames] = np.maximum((basis @ coefficients.T).T, least) * noise + offset
    return resting


def stated_baselines(traces: Traces, frames: range) -> NDArray[np.float32]:
    """Each trace's mean in those frames, at every time. It is NaN if it has no value there."""
    chosen = traces[:, frames.start : frames.stop]
    counts = np.isfinite(chosen).sum(axis=1, keepdims=True)
    means = np.nansum(chosen, axis=1, keepdims=True, dtype=float) / np.where(counts, counts, np.nan)
    return np.broadcast_to(means.astype(np.float32), traces.shape)


class _Steps(NamedTuple):
    """How the bins that share a baseline are grouped in the search for excursions."""

    starts: NDArray[np.intp]  # the first bin of each step
    trial_starts: NDArray[np.intp]  # and of each stretch


def _steps(timeline: Timeline, middles: NDArray[np.intp]) -> _Steps:
    """Of the bins whose middles are those frames."""
    step_bins = max(round(STEP_S / (timeline.bin_frames * timeline.period_s)), 1)
    starts = np.arange(max(len(middles) // step_bins, 1)) * step_bins
    stretches = timeline.stretch_of_frame[middles]
    return _Steps(starts, np.flatnonzero(np.diff(stretches, prepend=-1)))


def _bridge(light: Values, counts: Values, steps: _Steps) -> NDArray[np.bool_]:
    """Put the resting light in place of the excursions, and say where those were.

    The light is (cell, bin), in units of one frame's noise.
    """
    lowest = light
    if len(steps.trial_starts) > 1:  # a cell may rest for only a moment of each trial
        lowest = _trial_levels(light, counts, steps.trial_starts)
    step_counts = np.add.reduceat(counts, steps.starts, axis=1)
    by_step = np.add.reduceat(lowest * counts, steps.starts, axis=1) / step_counts.clip(min=1)
    for values, has_value in zip(by_step, step_counts > 0, strict=True):
        if has_value.any() and not has_value.all():
            known = np.flatnonzero(has_value)
            values[:] = np.interp(np.arange(len(values)), known, values[known])
    noise = 1 / np.sqrt(np.median(step_counts, axis=1).clip(min=1))
    step_bins = np.diff(steps.starts, append=light.shape[1])
    is_bridged = np.zeros(light.shape, bool, order="F")
    for cell, bridge in bridges(by_step, noise):
        # It has no noise to be cut off, for which the fit would raise it.
        bridge = np.repeat(bridge, step_bins) - _CUT_OFF_SIGMAS / np.sqrt(counts[cell].clip(min=1))
        is_bridged[cell] = np.isfinite(bridge)
        np.copyto(light[cell], bridge, where=is_bridged[cell])
    return is_bridged


def _trial_levels(light: Values, counts: Values, starts: NDArray[np.intp]) -> Values:
    """In each bin, the mean of those of its trial that are within noise of the trial's lowest."""
    lengths = np.diff(starts, append=light.shape[1])
    lowest = np.minimum.reduceat(np.where(counts > 0, light, np.inf), starts, axis=1)
    reach = _TRIAL_SIGMAS / np.sqrt(counts.clip(min=1))
    weights = counts * (light < np.repeat(lowest, lengths, axis=1) + reach)
    totals = np.add.reduceat(weights, starts, axis=1).clip(min=1)
    return np.repeat(np.add.reduceat(light * weights, starts, axis=1) / totals, lengths, axis=1)


def _sharing(timeline: Timeline) -> Iterator[tuple[slice, Values]]:
    """The frames that share a baseline, and where each lies along it, from 0 to 1."""
    long_frames = _LONG_STRETCH_S / timeline.period_s
    runs: list[list[range]] = []
    for stretch in timeline.stretches:
        if runs and max(len(stretch), len(runs[-1][-1])) < long_frames:
            runs[-1].append(stretch)
        else:
            runs.append([stretch])
    for run in runs:
        start, stop = run[0].start, run[-1].stop
        if len(run) == 1:
            places = np.arange(start, stop) + 0.5
        else:
            middles = [(stretch.start + stretch.stop) / 2 for stretch in run]
            places = np.repeat(middles, list(map(len, run)))
        yield slice(start, stop), (places - start) / (stop - start)


def _spline_basis(places: Values, duration_s: float) -> sparse.csr_array:
    """Uniform quadratic B-splines (place, coefficient), or a straight line for a short time."""
    spans = math.ceil(duration_s / _KNOT_S)
    span, within = np.divmod(places * spans, 1)
    if duration_s < _LONG_STRETCH_S:
        shares = [1 - within, within]
    else:
        shares = [(1 - within) ** 2 / 2, 0.5 + within * (1 - within), within**2 / 2]
    order = len(shares)
    columns = span.astype(int)[:, None] + np.arange(order)
    return sparse.csr_array(
        (np.column_stack(shares).ravel(), columns.ravel(), order * np.arange(len(places) + 1)),
        shape=(len(places), spans + order - 1),
    )


class _Spline:
    """Weighted least squares on one basis (bin, coefficient), for many cells at once."""

    def __init__(self, basis: sparse.csr_array) -> None:
        self._basis = basis
        self._count = count = basis.shape[1]
        self._overlaps = [(basis[:, : count - lag] * basis[:, lag:]).T for lag in range(3)]
        identity = sparse.eye_array(count, format="csr")
        steps = identity[1:] - identity[:-1]
        bends = steps[1:] - steps[:-1]
        costs = _STEP_COST * steps.T @ steps + _BEND_COST * bends.T @ bends
        costs += 1e-12 * identity  # a trace may have no value at all
        self._costs = [costs.diagonal(lag) for lag in range(3)]

    def fit(self, values: Values, weights: Values) -> Values:
        """The coefficients (cell, coefficient). All cells' equations make one banded system."""
        bands = np.zeros((3, len(values), self._count))
        for lag, (overlap, cost) in enumerate(zip(self._overlaps, self._costs, strict=True)):
            bands[lag, :, : self._count - lag] = (overlap @ weights.T).T + cost
        sums = (self._basis.T @ (weights * values).T).T
        solved = linalg.solveh_banded(bands.reshape(3, -1), sums.ravel(), lower=True)
        return solved.reshape(sums.shape)

    def at_bins(self, coefficients: Values) -> Values:
        return (self._basis @ coefficients.T).T


def _resting(
    spline: _Spline, means: Values, counts: Values, is_bridged: NDArray[np.bool_]
) -> Values:
    """The baseline's coefficients. The means (cell, bin) are in units of one frame's noise."""
    # In this order the sparse products need no copies.
    means, counts = np.asfortranarray(means), np.asfortranarray(counts)
    level = np.sum(means * counts, 1, keepdims=True) / counts.sum(1, keepdims=True).clip(min=1)
    means = means - level
    sigma = 1 / np.sqrt(counts.clip(min=1))

    weights = counts
    for _ in range(_QUANTILE_ROUNDS):
        above = means - spline.at_bins(spline.fit(means, weights))
        pull = np.where(above > 0, _LOW_QUANTILE / (1 - _LOW_QUANTILE), 1)
        weights = counts * pull * sigma / np.maximum(abs(above), sigma / 2)

    above -= sigma  # the quantile lies below the resting level by at least this
    uncut = means + _CUT_OFF_SIGMAS * sigma
    for _ in range(_MEAN_ROUNDS):
        excess = (above - _QUIET_SIGMAS * sigma) * (counts > 0)
        weights = counts * (excess < 0) / np.maximum(-above / (_DIP_SIGMAS * sigma), 1) ** 2
        # The faint end of a transient passes for rest, but the bins before it give it away.
        is_tail = excess[:, :-3] + excess[:, 1:-2] + excess[:, 2:-1] > 0
        weights[:, 3:] *= np.where(is_tail, _TAIL_WEIGHT, 1)
        np.copyto(weights, counts, where=is_bridged)  # so the spline cannot swing away there
        coefficients = spline.fit(uncut, weights)
        above = means - spline.at_bins(coefficients)
    return coefficients + level
