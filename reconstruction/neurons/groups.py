"""Neurons that fire together (thesis 7.4.3)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.cluster import hierarchy

from reconstruction.filters import Image

_LEAST_CORRELATION = 0.4  # on average, between two groups that are merged
_LEAST_CELLS_FOR_A_MEDIAN = 8
_LEAST_CALCIUM_SKEW = 0.5  # transients only rise, while flicker and focus go both ways
_BINS_PER_ARTEFACT = 10  # with fewer, fitting the artefacts would take real activity away


def correlated_groups(
    traces: Image, artefacts: NDArray[np.floating] | None = None
) -> tuple[Image, NDArray[np.int32]]:
    """Pearson's correlation between traces (neuron, time), and each neuron's group.

    The largest group is 1, and a neuron that is in none has 0. A group must hold together too
    without what follows the `artefacts` (measure, time), such as the motion, and without a course
    that most cells share and that does not look like calcium.
    """
    count = len(traces)
    centred = _standardised(traces)
    correlation = (centred @ centred.T).clip(-1, 1)
    if count < 2:
        return correlation, np.zeros(count, np.int32)

    suspects = [] if artefacts is None else list(artefacts)
    if count >= _LEAST_CELLS_FOR_A_MEDIAN:
        (shared,) = _standardised(np.median(centred, axis=0, keepdims=True))
        if np.sum(shared**3) * np.sqrt(len(shared)) < _LEAST_CALCIUM_SKEW:
            suspects.append(shared)
    alike = correlation
    if 0 < _BINS_PER_ARTEFACT * len(suspects) <= traces.shape[1]:
        courses = _standardised(np.array(suspects, np.float32))
        rest = _standardised(centred - centred @ np.linalg.pinv(courses, 1e-4) @ courses)
        alike = np.minimum(correlation, rest @ rest.T)

    pairs = np.triu_indices(count, k=1)
    tree = hierarchy.linkage(1 - alike[pairs], method="average")
    clusters = hierarchy.fcluster(tree, 1 - _LEAST_CORRELATION, criterion="distance")
    sizes = np.bincount(clusters)
    largest_first = np.argsort(-sizes, kind="stable")
    groups = np.argsort(largest_first) + 1
    groups[sizes <= 1] = 0
    return correlation, groups[clusters].astype(np.int32)


def _standardised(rows: NDArray[Any]) -> Image:
    """Each with a mean of 0 and a norm of 1, or else all zeros."""
    centred = rows - rows.mean(axis=1, keepdims=True)
    norms = np.linalg.norm(centred, axis=1, keepdims=True)
    return centred / norms.clip(1e-20)
