"""One neuron from several parts, by the light that each holds. No movie is needed."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from acquisition.errors import SettingsError
from acquisition.files.neurons.reading import NeuronResult
from acquisition.files.neurons.table import Neurons, Origin, Traces
from reconstruction.neurons.noise import peak_and_noise
from reconstruction.neurons.spikes import infer_spikes
from reconstruction.neurons.timeline import Timeline


def timeline_of(result: NeuronResult) -> Timeline:
    return Timeline(result.stretches, result.times_s)


def trusted(result: NeuronResult, plane: int, dff: NDArray[np.float32]) -> NDArray[np.float32]:
    """With NaN in the frames that motion has spoilt too."""
    return np.where(result.spoilt[:, plane] == 0, dff, np.nan)


def resting_counts(
    fluorescence: NDArray[np.float32], dff: NDArray[np.float32], offset: float
) -> float:
    """What a neuron's fluorescence is above the offset while its ΔF/F is 0."""
    known = np.isfinite(dff) & np.isfinite(fluorescence)
    if not known.any():
        return 0.0
    light = fluorescence[known].mean(dtype=float) - offset
    return max(light / (1 + dff[known].mean(dtype=float)), 0.0)


def merged(
    result: NeuronResult, neurons: Neurons, rows: Sequence[int], traces: Sequence[Traces]
) -> tuple[Neurons, Traces]:
    """ΔF/F is the sum of the parts' changes over the sum of their resting light."""
    footprints = neurons.footprints[list(rows)]
    areas = footprints.sum(axis=1)
    if not areas.all():
        raise SettingsError(f"neuron {rows[int(areas.argmin())] + 1} has no pixels to merge")
    plane = neurons.plane[rows[0]]
    offset = result.offset_of(plane)
    light = areas * [resting_counts(each.fluorescence, each.dff, offset) for each in traces]
    if not light.all():  # the offset is too high to tell
        light = areas

    def mean(kind: str, weights: NDArray[np.floating]) -> NDArray[np.float32]:
        values = [getattr(each, kind) for each in traces]
        return np.average(values, axis=0, weights=weights).astype(np.float32)

    joined = {kind: mean(kind, light) for kind in result.kinds}
    joined["fluorescence"] = mean("fluorescence", areas)
    timeline = timeline_of(result)
    dff = trusted(result, plane, joined["dff"])
    peaks, noises = peak_and_noise(dff[None], timeline)
    decay_s = np.nan
    if "spikes" in joined:  # the whole shows spikes that were lost in the noise of its parts
        joined["spikes"], _, decay_frames = infer_spikes(dff, timeline)
        if result.times_s is not None:
            decay_s = decay_frames * timeline.period_s
    footprint = footprints.sum(axis=0)
    neuron = Neurons.of(
        neurons.shape,
        plane,
        sparse.csr_array(footprint[None] / footprint.max()),
        snr=peaks / noises,
        decay_s=decay_s,
        dark_at_rest=neurons.dark_at_rest[list(rows)].any(),
        origin=Origin.MERGED,
    )
    return replace(neuron, parts=(tuple(rows),)), Traces(**joined)
