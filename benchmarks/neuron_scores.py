"""One scorer for the neurons that any program finds in a simulated movie.

python -m benchmarks.neuron_scores TRUTH.npz TRACES.h5
"""

import sys
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Self

import h5py
import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from simulators.calcium import CalciumMovie

MATCH_DIAMETERS = 0.5  # the furthest that a find may lie from its cell
LARGEST_SHIFT_PX = 12  # of a program's reference image from the tissue at rest
LEAST_PAIRS_TO_BEND = 30


@dataclass(frozen=True)
class Neurons:
    """The cells that a program found."""

    planes: np.ndarray
    centres_px: np.ndarray  # (cell, 2), as (y, x)
    traces: np.ndarray  # (cell, time)

    @classmethod
    def from_result(cls, path: Path) -> Self:
        """The accepted neurons in a result of `traces`."""
        with h5py.File(path) as file:
            found = cls(file["plane"][:], file["centre_px"][:], file["dff"][:])
            return found.only(file["accepted"][:].astype(bool)) if "accepted" in file else found

    def only(self, chosen: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[chosen] for field in fields(self)))


@dataclass(frozen=True)
class Truth:
    """The active cells of a movie. To find a silent one counts as false."""

    planes: np.ndarray  # (cell, 2): its own, and a second or -1
    centres_px: np.ndarray
    dff: np.ndarray
    diameter_px: float

    @classmethod
    def of(cls, movie: CalciumMovie) -> Self:
        anatomy, active = movie.anatomy, movie.activity.active
        planes = np.column_stack([anatomy.planes, anatomy.second_planes])
        dff = movie.activity.dff[active]
        return cls(planes[active], anatomy.centres_px[active], dff, movie.scene.diameter_px)

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as stored:
            return cls(*(stored[field.name] for field in fields(cls)))


@dataclass(frozen=True)
class Score:
    hits: int
    misses: int
    false_finds: int
    correlation: float  # the median of the hits'

    @property
    def f1(self) -> float:
        return 2 * self.hits / max(1, 2 * self.hits + self.misses + self.false_finds)

    def __str__(self) -> str:
        return (
            f"F1 {self.f1:.3f}, {self.misses:3} missed, {self.false_finds:3} false, "
            f"correlation {self.correlation:.3f}"
        )


def score(found: Neurons, truth: Truth) -> Score:
    finds, cells = match(found, truth)
    each = correlations(found.traces[finds], truth.dff[cells]) if len(finds) else np.nan
    return Score(
        hits=len(finds),
        misses=len(truth.dff) - len(finds),
        false_finds=len(found.planes) - len(finds),
        correlation=float(np.median(each)),
    )


def match(found: Neurons, truth: Truth) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the finds and of their cells, paired one to one by place alone."""
    reach_px = MATCH_DIAMETERS * truth.diameter_px
    distances_px = np.full((len(found.planes), len(truth.planes)), np.inf)
    for plane in np.unique(found.planes):
        finds, cells = found.planes == plane, (truth.planes == plane).any(axis=1)
        if cells.any():
            centres_px = _at_rest(found.centres_px[finds], truth.centres_px[cells], reach_px)
            distances_px[np.ix_(finds, cells)] = cdist(centres_px, truth.centres_px[cells])
    return _pairs(distances_px, reach_px)


def correlations(traces: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Row by row, without a parabola in time, so that bleaching costs a raw trace nothing."""
    trends, _ = np.linalg.qr(np.vander(np.linspace(-1, 1, traces.shape[1]), 3))

    def normalised(rows: np.ndarray) -> np.ndarray:
        rows = np.ma.masked_invalid(rows.astype(float))
        rows = (rows - rows.mean(axis=1, keepdims=True)).filled(0)
        rows -= rows @ trends @ trends.T
        return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)

    return np.sum(normalised(traces) * normalised(others), axis=1)


def _pairs(distances_px: np.ndarray, reach_px: float) -> tuple[np.ndarray, np.ndarray]:
    rows, columns = linear_sum_assignment(np.minimum(distances_px, reach_px) ** 2)
    near = distances_px[rows, columns] < reach_px
    return rows[near], columns[near]


def _at_rest(found_px: np.ndarray, true_px: np.ndarray, reach_px: float) -> np.ndarray:
    """Take out the shift and the smooth bend of the program's own reference image."""
    steps_px = (true_px[None] - found_px[:, None]).reshape(-1, 2)
    steps_px = steps_px[np.linalg.norm(steps_px, axis=1) < LARGEST_SHIFT_PX]
    if not len(steps_px):
        return found_px
    votes = KDTree(steps_px).query_ball_point(steps_px, reach_px / 3, return_length=True)
    moved_px = found_px + steps_px[votes.argmax()]
    y, x = (found_px - found_px.mean(axis=0)).T
    terms = np.column_stack([np.ones_like(y), y, x, y * y, y * x, x * x])
    for _ in range(3):
        finds, cells = _pairs(cdist(moved_px, true_px), reach_px)
        used = terms if len(finds) >= LEAST_PAIRS_TO_BEND else terms[:, :1]
        weights = np.linalg.lstsq(used[finds], true_px[cells] - found_px[finds])[0]
        moved_px = found_px + used @ weights
    return moved_px


if __name__ == "__main__":
    print(score(Neurons.from_result(Path(sys.argv[2])), Truth.load(Path(sys.argv[1]))))
