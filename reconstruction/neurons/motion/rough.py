"""Lays a sample of frames roughly on each other, before there is a template."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reconstruction.filters import Image
from reconstruction.neurons.motion.grid import Grid, mean_of_known
from reconstruction.neurons.motion.peak import PeakFinder
from reconstruction.progress import OnProgress, ignore_progress, nth_of

_RIGID_ROUNDS = 2
_ALIKE_SHARE = 0.6  # of the best frames' likeness, which a good frame has
_STEADY_SHARE = 0.6  # of the frames
_FEW_CELLS = 2


class Rough(NamedTuple):
    """For each frame of a sample."""

    shifts: NDArray[np.float64]
    likeness: NDArray[np.float64]
    is_found: NDArray[np.bool_]
    is_steady: bool
    trusts_near: bool


def best_aligned(grid: Grid, patterns: Image, is_even: bool, on_progress: OnProgress) -> Rough:
    alike, everything = _most_alike(patterns), np.ones(len(patterns), bool)
    rough = _roughly_aligned(grid, patterns, alike, is_even, nth_of(on_progress, 0, 2))
    if not rough.is_steady:
        # Where each frame shows other cells, only the mean of all has them all.
        other = _roughly_aligned(grid, patterns, everything, is_even, nth_of(on_progress, 1, 2))
        if other.is_found.sum() > 1.2 * rough.is_found.sum():
            rough = other
    if grid.is_small and (not rough.is_steady or has_few_cells(grid, patterns, rough)):
        # One low peak could be noise, but not one in most frames.
        near = _roughly_aligned(grid, patterns, everything, is_even, ignore_progress, True)
        if near.is_steady:
            return near
    return rough


def has_few_cells(grid: Grid, patterns: Image, rough: Rough) -> bool:
    mean = mean_of_known(np.array(list(map(grid.moved_back, patterns, rough.shifts))))
    return PeakFinder(grid, mean).places(mean, np.zeros(2)) <= _FEW_CELLS


def _roughly_aligned(
    grid: Grid,
    patterns: Image,
    used: NDArray[np.bool_],
    is_even: bool,
    on_progress: OnProgress,
    trusts_near: bool = False,
) -> Rough:
    """By the peaks of their correlations, at first with the mean of the `used` patterns."""
    moved = patterns
    for number in range(_RIGID_ROUNDS):
        report = nth_of(on_progress, number, _RIGID_ROUNDS)
        shifts, likeness, is_clear, is_widespread = _peaks(
            grid, patterns, moved, used, report, trusts_near
        )
        is_alike = is_clear & (likeness >= _ALIKE_SHARE * _of_the_best(likeness[is_clear]))
        is_steady = is_even and bool(is_alike.mean() >= _STEADY_SHARE)
        is_unmoved = abs(shifts).max(axis=1) < 1
        used = is_alike & (is_widespread | is_steady | is_unmoved)
        if used.sum() <= 1:
            return Rough(np.zeros_like(shifts), likeness, used, False, trusts_near)
        shifts -= np.median(shifts[used], axis=0)
        moved = np.array(list(map(grid.moved_back, patterns, shifts)))
    return Rough(shifts, likeness, used, is_steady, trusts_near)


def _most_alike(patterns: Image) -> NDArray[np.bool_]:
    """A few frames that lie on each other as they are, which make a sharp start."""
    rows = patterns.reshape(len(patterns), -1)
    rows = rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-30)
    likeness = rows @ rows.T
    np.fill_diagonal(likeness, 0)
    best = np.sort(likeness, axis=1)[:, -4:].sum(axis=1).argmax()
    is_alike = likeness[best] >= _ALIKE_SHARE * likeness[best].max()
    is_alike[best] = True
    return np.asarray(is_alike)


def _peaks(
    grid: Grid,
    patterns: Image,
    moved: Image,
    used: NDArray[np.bool_],
    on_progress: OnProgress,
    trusts_near: bool,
) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.bool_], NDArray[np.bool_]]:
    """Each frame is compared with the others only, since its noise would match itself."""
    known = np.nan_to_num(moved)
    total = known[used].sum(axis=0)
    of_all = PeakFinder(grid, total, trusts_near)
    found = []
    for number, pattern in enumerate(patterns):
        on_progress(number / len(patterns))
        finder = PeakFinder(grid, total - known[number], trusts_near) if used[number] else of_all
        peak = finder(pattern)
        found.append((*peak, finder.is_widespread(pattern, peak.shift)))
    shifts, likeness, is_clear, is_widespread = map(np.array, zip(*found, strict=True))
    return shifts, likeness, is_clear, is_widespread


def _of_the_best(likeness: NDArray[np.float64]) -> float:
    return float(np.quantile(likeness, 0.75)) if len(likeness) else 0.0
