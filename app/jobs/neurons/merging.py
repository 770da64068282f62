"""One neuron from several parts, by the light that each holds. No movie is needed."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from acquisition.files.neurons.reading import NeuronResult
from acquisition.files.neurons.table import Neurons, Origin, Traces
from acquisition.files.neurons.writing import binned

_NOISE_PER_MEDIAN_STEP = 1.048  # of Gaussian noise
_SNR_BIN_S = 0.2
_TALLEST = 3


def resting_counts(traces: Traces, offset: float) -> float:
    """What a neuron's fluorescence is above the offset while its ΔF/F is 0."""
    known = np.isfinite(traces.dff) & np.isfinite(traces.fluorescence)
    if not known.any():
        return 0.0
    light = traces.fluorescence[known].mean(dtype=float) - offset
    return max(light / (1 + traces.dff[known].mean(dtype=float)), 0.0)


def merged(
    result: NeuronResult, neurons: Neurons, rows: Sequence[int], traces: Sequence[Traces]
) -> tuple[Neurons, Traces]:
    """ΔF/F is the sum of the parts' changes over the sum of their resting light."""
    footprints = neurons.footprints[list(rows)]
    areas = footprints.sum(axis=1)
    light = areas * [resting_counts(each, result.offset) for each in traces]
    if not light.all():  # the offset is too high to tell
        light = areas

    def mean(kind: str, weights: NDArray[np.floating]) -> NDArray[np.float32]:
        values = [getattr(each, kind) for each in traces]
        return np.average(values, axis=0, weights=weights).astype(np.float32)

    joined = {kind: mean(kind, light) for kind in result.kinds}
    joined["fluorescence"] = mean("fluorescence", areas)
    footprint = footprints.sum(axis=0)
    neuron = Neurons.of(
        neurons.shape,
        neurons.plane[rows[0]],
        sparse.csr_array(footprint[None] / footprint.max()),
        snr=_snr(result, joined["dff"]),
        decay_s=np.average(neurons.decay_s[list(rows)], weights=light),
        origin=Origin.MERGED,
    )
    return replace(neuron, parts=(tuple(rows),)), Traces(**joined)


def _snr(result: NeuronResult, dff: NDArray[np.float32]) -> float:
    bin_frames = 2
    if result.times_s is not None:
        bin_frames = max(1, round(_SNR_BIN_S / np.nanmedian(np.diff(result.times_s))))
    means = binned(dff, np.arange(0, len(dff), bin_frames))
    means = means[np.isfinite(means)]
    noise = np.median(abs(np.diff(means))) * _NOISE_PER_MEDIAN_STEP
    return float(np.sort(means)[-_TALLEST:].mean() / max(noise, 1e-9))
