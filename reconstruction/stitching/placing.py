"""The places of all tiles at once, from the offsets between them and from the stage.

It minimises Σ gapᵀ precision gap + Σ |p − stage|² / prior², where a gap is offset − (p₂ − p₁).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import spsolve

from reconstruction.stitching.firmness import differences_of, firm_tiles
from reconstruction.stitching.layout import Floats, Pair, joined_groups
from reconstruction.stitching.links import Link

_WEAK_PRIOR_PX = 10.0  # it only holds what the links leave free
_LEAST_PRIOR_PX = 1.0
_REWEIGHTINGS = 12
_USUAL_MISFIT_PX = 0.3  # beyond which a link counts for less and less
_LEAST_WRONG_PX = 1.0
_WRONG_TIMES_USUAL = 5
_LEAST_LEAP_PX = 5.0
_LEAST_FOR_DISTORTION = 6
_EVIDENT_SIGMAS = 3.0


@dataclass(frozen=True)
class Placement:
    """Where the tiles lie, and how well that agrees with their overlaps."""

    places_px: Floats  # (tile, 2)
    links: tuple[Link, ...]  # that it rests on
    residuals_px: Floats  # how far each link is from the places
    is_firm: NDArray[np.bool_]  # any two such neighbours are in step to `FIRM_PX`
    contradicted: int = 0  # links that were left out
    scatter_px: float = 0.0  # how far the stage usually puts two neighbours from their match

    @property
    def islands(self) -> int:
        """How many groups of matched tiles there are, which only the stage relates."""
        groups = joined_groups([link.pair for link in self.links], len(self.places_px))
        return sum(len(group) > 1 for group in groups)

    @property
    def has_loops(self) -> bool:
        """Without one, the links cannot disagree, and their residuals say nothing."""
        return bool(len(self.links) > self.is_matched.sum() - self.islands)

    @property
    def is_matched(self) -> NDArray[np.bool_]:
        """Whether each tile has a link."""
        return np.isfinite(self.tile_residuals_px)

    @property
    def tile_residuals_px(self) -> Floats:
        """The largest of each tile's links, or NaN if it has none."""
        largest_px = np.full(len(self.places_px), np.nan)
        for link, residual_px in zip(self.links, self.residuals_px, strict=True):
            tiles = list(link.pair)
            largest_px[tiles] = np.fmax(largest_px[tiles], residual_px)
        return largest_px


def placed(stage_px: Floats, links: Sequence[Link], pairs: Sequence[Pair] = ()) -> Placement:
    """A tile with no link lies where the stage says, as the other tiles have calibrated that.

    `pairs` are all that overlap, matched or not.
    """
    if not links:
        return Placement(stage_px, (), np.zeros(0), np.zeros(len(stage_px), bool))
    robust_px = _robustly_solved(_calibrated(stage_px, links), links)
    misfits_px = _misfits_px(robust_px, links)
    is_wrong = misfits_px > max(_LEAST_WRONG_PX, _WRONG_TIMES_USUAL * np.median(misfits_px))
    is_wrong &= _sigmas(robust_px, links) > _WRONG_TIMES_USUAL
    kept = [link for link, wrong in zip(links, is_wrong, strict=True) if not wrong]
    kept = _without_lone_leaps(stage_px, kept, pairs)
    expected_px = _calibrated(stage_px, kept)
    scatter_px = float(np.median(_misfits_px(expected_px, kept)))
    # Fibres that run nearly the same way say little along it, and there the stage must hold.
    prior_px = max(scatter_px, _LEAST_PRIOR_PX)
    places_px = _solved(expected_px, kept, np.ones(len(kept)), prior_px)
    normal, _ = _normal_equations(len(stage_px), kept, np.ones(len(kept)), prior_px)
    return Placement(
        places_px=places_px,
        is_firm=firm_tiles(normal, kept, _sigmas(places_px, kept), pairs),
        links=tuple(kept),
        residuals_px=_misfits_px(places_px, kept),
        contradicted=len(links) - len(kept),
        scatter_px=scatter_px,
    )


def _without_lone_leaps(
    stage_px: Floats, links: Sequence[Link], pairs: Sequence[Pair]
) -> list[Link]:
    """A few beads can fit others by chance, far from where the stage ever errs to.

    Such a link must be borne out by a loop of others, if the layout has room for one.
    """
    if len(links) < _LEAST_FOR_DISTORTION:
        return list(links)
    misfits_px = _misfits_px(_calibrated(stage_px, links), links)
    furthest_px = max(_WRONG_TIMES_USUAL * float(np.median(misfits_px)), _LEAST_LEAP_PX)
    linked = [link.pair for link in links]

    def is_in_loop(pair: Pair, among: Sequence[Pair]) -> bool:
        groups = joined_groups([each for each in among if each != pair], len(stage_px))
        return any(pair.first in group and pair.second in group for group in groups)

    return [
        link
        for link, misfit_px in zip(links, misfits_px, strict=True)
        if misfit_px <= furthest_px
        or is_in_loop(link.pair, linked)
        or not is_in_loop(link.pair, pairs)
    ]


def _sigmas(places_px: Floats, links: Sequence[Link]) -> Floats:
    """Each link's misfit, in its own standard errors."""
    gaps_px = _gaps_px(places_px, links)
    squares = np.einsum("li,lij,lj->l", gaps_px, _precisions(links), gaps_px)
    return np.asarray(np.sqrt(squares.clip(0)))


def _precisions(links: Sequence[Link]) -> Floats:
    return np.array([link.precision for link in links])


def _between(places_px: Floats, links: Sequence[Link]) -> Floats:
    firsts, seconds = _tiles_of(links)
    return places_px[seconds] - places_px[firsts]


def _tiles_of(links: Sequence[Link]) -> NDArray[np.int_]:
    return np.array([link.pair for link in links]).T


def _gaps_px(places_px: Floats, links: Sequence[Link]) -> Floats:
    """By how much (link, 2) each offset exceeds that between the places, where it is known."""
    gaps_px = np.array([link.offset_px for link in links]) - _between(places_px, links)
    precisions = _precisions(links)
    onto_known = np.linalg.pinv(precisions, rcond=1e-9, hermitian=True) @ precisions
    return np.asarray(np.einsum("lij,lj->li", onto_known, gaps_px))


def _misfits_px(places_px: Floats, links: Sequence[Link]) -> Floats:
    return np.asarray(np.linalg.norm(_gaps_px(places_px, links), axis=1))


def _calibrated(stage_px: Floats, links: Sequence[Link]) -> Floats:
    """The stage's places, turned and stretched where the links show that they are off that way."""
    links = [link for link in links if link.holds_both_ways]
    if len(links) < _LEAST_FOR_DISTORTION:
        return stage_px
    moves_px, gaps_px = _between(stage_px, links), _gaps_px(stage_px, links)
    # An axis along which the stage hardly moved tells nothing.
    inverse = np.linalg.pinv(moves_px.T @ moves_px, rcond=1e-3)
    distortion = inverse @ moves_px.T @ gaps_px
    variances = np.var(gaps_px - moves_px @ distortion, axis=0, ddof=2)
    errors = np.sqrt(np.outer(np.diag(inverse), variances))
    distortion[abs(distortion) <= _EVIDENT_SIGMAS * errors] = 0
    return np.asarray(stage_px + (stage_px - stage_px.mean(axis=0)) @ distortion)


def _robustly_solved(expected_px: Floats, links: Sequence[Link]) -> Floats:
    """With Cauchy's loss, narrowed step by step.

    It starts from the stage, which so decides between the links of a loop that does not close.
    """
    misfits_px = _misfits_px(expected_px, links)
    widest_px = max(float(np.median(misfits_px)), _USUAL_MISFIT_PX)
    for width_px in np.geomspace(widest_px, _USUAL_MISFIT_PX, _REWEIGHTINGS):
        trust = 1 / (1 + (misfits_px / width_px) ** 2)
        places_px = _solved(expected_px, links, trust, _WEAK_PRIOR_PX)
        misfits_px = _misfits_px(places_px, links)
    return places_px


def _solved(expected_px: Floats, links: Sequence[Link], trust: Floats, prior_px: float) -> Floats:
    normal, weighted = _normal_equations(len(expected_px), links, trust, prior_px)
    moves_px = spsolve(normal, weighted @ _gaps_px(expected_px, links).ravel())
    return np.asarray(expected_px + moves_px.reshape(-1, 2))


def _normal_equations(
    count: int, links: Sequence[Link], trust: Floats, prior_px: float
) -> tuple[sparse.csc_array, sparse.csc_array]:
    """The precision of so many tiles' places, and what takes the gaps to the right-hand side.

    The unknowns are y and x of the first tile, then of the second, and so on.
    """
    differences = differences_of([link.pair for link in links], count)
    on_diagonal = np.arange(len(links) + 1)
    blocks = trust[:, None, None] * _precisions(links)
    weighted = differences.T @ sparse.bsr_array((blocks, on_diagonal[:-1], on_diagonal))
    normal = weighted @ differences + sparse.eye_array(2 * count) / prior_px**2
    return normal.tocsc(), weighted.tocsc()
