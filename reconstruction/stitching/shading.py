"""Uneven illumination, from how differently two tiles show the same place.

A tile reads dark + gain(y, x) × specimen, where the logarithm of the gain is a polynomial f. So
the readings a and b of one place obey a − b = ((a + b) / 2 − dark) × 2 tanh((f_a − f_b) / 2).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.optimize import minimize_scalar

from reconstruction.filters import Image, resized
from reconstruction.stitching.layout import Box, Floats, Size

_DEGREES = (2, 4)
_CELLS_ALONG = 24  # the side of a tile
_LEAST_CELL_PX = 4
_LEAST_OVERLAPS = 3
_FOLDS = 3
_REWEIGHTINGS = 4
_WORTH_A_DARK_LEVEL = 0.95  # of the misfit without one
_RIDGE = 1e-4  # keeps at zero what the overlaps say nothing of
# The misfit of overlaps that a fit has not seen must fall to this share, for each higher degree.
_WORTHWHILE = 0.75
_LEAST_RANGE = 0.02  # of the gain, below which a field counts as flat
_PLAUSIBLE_GAINS = (0.2, 2.5)
_GRID = 33


class Readings(NamedTuple):
    """The mean of each cell of an overlap, as one of its tiles saw it."""

    values: Floats
    places: Floats  # (cell, 2) in the tile, from -1 to 1

    @classmethod
    def of(cls, image: Image, box: Box, size: Size) -> "Readings":
        """`image` is that box of a tile of that size."""
        centres = []
        for span, side in zip(box, size, strict=True):
            length = span.stop - span.start
            count = max(round(length / max(side / _CELLS_ALONG, _LEAST_CELL_PX)), 1)
            centres_px = span.start + (np.arange(count) + 0.5) * length / count
            centres.append(2 * centres_px / side - 1)
        values = resized(image, (len(centres[0]), len(centres[1])))
        places = np.stack(np.meshgrid(*centres, indexing="ij"), axis=-1)
        return cls(values.ravel().astype(float), places.reshape(-1, 2))


@dataclass(frozen=True)
class Shading:
    """The gain of one channel over a tile. Its mean is 1, so a tile keeps its overall level."""

    coefficients: Floats  # of Legendre's polynomials (y, x), for its logarithm
    dark: float

    @property
    def gain_range(self) -> tuple[float, float]:
        gains = self.gains((slice(0, _GRID), slice(0, _GRID)), (_GRID, _GRID))
        return float(gains.min()), float(gains.max())

    def gains(self, box: Box, size: Size) -> Image:
        """Within that box of a tile of that size."""
        degree = len(self.coefficients) - 1
        down, across = (
            legvander((2 * np.arange(span.start, span.stop) + 1) / side - 1, degree)
            for span, side in zip(box, size, strict=True)
        )
        return np.exp((down @ self.coefficients).astype(np.float32) @ across.T.astype(np.float32))

    def removed_from(self, image: Image, box: Box, size: Size) -> Image:
        return (image - np.float32(self.dark)) / self.gains(box, size) + np.float32(self.dark)


def found_shading(
    overlaps: Sequence[tuple[Readings, Readings]], dark: float | None
) -> Shading | None:
    """None unless it clearly explains overlaps that it was not fitted to."""
    if len(overlaps) < _LEAST_OVERLAPS:
        return None
    cells = _Cells.of(overlaps)
    misfit = float(abs(cells.differences).mean())
    if not misfit:
        return None
    chosen = None
    for degree in _DEGREES:
        design = cells.design(degree)
        own_dark = _best_dark(cells, design) if dark is None else dark
        unseen = _unseen_misfit(cells, design, own_dark)
        if unseen < _WORTHWHILE * misfit:
            misfit = unseen
            chosen = _as_shading(cells.fit(design, own_dark), degree, own_dark)
    if chosen is None:
        return None
    least, most = chosen.gain_range
    is_plausible = _PLAUSIBLE_GAINS[0] < least and most < _PLAUSIBLE_GAINS[1]
    return chosen if is_plausible and most - least > _LEAST_RANGE else None


@dataclass(frozen=True)
class _Cells:
    """Those of all overlaps."""

    differences: Floats
    means: Floats
    first_places: Floats
    second_places: Floats
    folds: Floats  # all cells of an overlap are in the same

    @classmethod
    def of(cls, overlaps: Sequence[tuple[Readings, Readings]]) -> "_Cells":
        firsts, seconds = zip(*overlaps, strict=True)
        ours, first_places = map(np.concatenate, zip(*firsts, strict=True))
        theirs, second_places = map(np.concatenate, zip(*seconds, strict=True))
        counts = [len(each.values) for each in firsts]
        folds = np.repeat(np.arange(len(counts)) % _FOLDS, counts).astype(float)
        return cls(ours - theirs, (ours + theirs) / 2, first_places, second_places, folds)

    def design(self, degree: int) -> Floats:
        """What each term adds to f_a − f_b, as (cell, term)."""
        return _terms(self.first_places, degree) - _terms(self.second_places, degree)

    def misfits(self, design: Floats, terms: Floats, dark: float) -> Floats:
        return self.differences - (self.means - dark) * 2 * np.tanh(design @ terms / 2)

    def fit(self, design: Floats, dark: float, among: np.ndarray | bool = True) -> Floats:
        """By Gauss and Newton's steps, with Cauchy's weights against what moved or bleached."""
        terms = np.zeros(design.shape[1])
        for _ in range(_REWEIGHTINGS):
            misfits = self.misfits(design, terms, dark)
            usual = 2 * abs(misfits).mean() + 1e-30
            weights = among / (1 + (misfits / usual) ** 2)
            slopes = design * ((self.means - dark) / np.cosh(design @ terms / 2) ** 2)[:, None]
            normal = (slopes.T * weights) @ slopes
            ridge = (_RIDGE * normal.diagonal().mean() + 1e-30) * np.eye(len(terms))
            pull = (slopes.T * weights) @ misfits - ridge @ terms
            terms = (terms + np.linalg.solve(normal + ridge, pull)).clip(-3, 3)
        return terms


def _best_dark(cells: _Cells, design: Floats) -> float:
    """Zero unless another level, up to that of the darkest cells, is clearly better."""

    def misfit(dark: float) -> float:
        return float(abs(cells.misfits(design, cells.fit(design, dark), dark)).mean())

    darkest = float(np.quantile(cells.means, 0.01))
    if darkest <= 0:
        return 0.0
    best = minimize_scalar(misfit, bounds=(0, darkest), options={"xatol": 0.01 * darkest})
    return float(best.x) if best.fun < _WORTH_A_DARK_LEVEL * misfit(0) else 0.0


def _unseen_misfit(cells: _Cells, design: Floats, dark: float) -> float:
    """The mean misfit of each overlap under a fit to others."""
    misfits = np.zeros_like(cells.differences)
    for fold in range(_FOLDS):
        is_unseen = cells.folds == fold
        terms = cells.fit(design, dark, among=~is_unseen)
        misfits[is_unseen] = cells.misfits(design, terms, dark)[is_unseen]
    return float(abs(misfits).mean())


def _degrees(degree: int) -> tuple[np.ndarray, ...]:
    """Along y and along x, of each term but the constant."""
    totals = np.add.outer(np.arange(degree + 1), np.arange(degree + 1))
    return np.nonzero((totals > 0) & (totals <= degree))


def _terms(places: Floats, degree: int) -> Floats:
    down, across = _degrees(degree)
    return np.asarray(
        legvander(places[:, 0], degree)[:, down] * legvander(places[:, 1], degree)[:, across]
    )


def _as_shading(terms: Floats, degree: int, dark: float) -> Shading:
    coefficients = np.zeros((degree + 1, degree + 1))
    coefficients[_degrees(degree)] = terms
    whole = (slice(0, _GRID), slice(0, _GRID))
    coefficients[0, 0] = -np.log(Shading(coefficients, dark).gains(whole, (_GRID, _GRID)).mean())
    return Shading(coefficients, dark)
