"""The places of all tiles at once, from the offsets between them and from the stage.

Along each axis it minimises Σ ((p₂ − p₁ − offset) / error)² + Σ ((p − stage) / scatter)².
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import spsolve

from reconstruction.stitching.layout import Floats, joined_groups
from reconstruction.stitching.links import Link

_PRIOR_PX = 30.0  # so weak that it only holds what the links leave free
_REWEIGHTINGS = 12
_USUAL_MISFIT_PX = 0.3  # beyond which a link counts for less and less
_MODEL_ERROR_PX = 0.05  # no link outweighs the others without limit
_LEAST_WRONG_PX = 1.0
_WRONG_TIMES_USUAL = 5
_LEAST_FOR_SCATTER = 3  # links
_LEAST_FOR_DISTORTION = 6
_EVIDENT_SIGMAS = 3.0
_SCATTER_MEDIANS = 4  # of the distances in two dimensions, which chance does not exceed


@dataclass(frozen=True)
class Placement:
    """Where the tiles lie, and how well that agrees with their overlaps."""

    places_px: Floats  # (tile, 2)
    links: tuple[Link, ...]  # that it rests on
    residuals_px: Floats  # how far each link is from the places
    contradicted: int = 0  # links that were left out

    @property
    def islands(self) -> int:
        """How many groups of matched tiles there are, which only the stage relates."""
        groups = joined_groups([link.pair for link in self.links], len(self.places_px))
        return sum(len(group) > 1 for group in groups)

    @property
    def tile_residuals_px(self) -> Floats:
        """The largest of each tile's links, or NaN if it has none."""
        largest_px = np.full(len(self.places_px), np.nan)
        for link, residual_px in zip(self.links, self.residuals_px, strict=True):
            tiles = list(link.pair)
            largest_px[tiles] = np.fmax(largest_px[tiles], residual_px)
        return largest_px


def placed(stage_px: Floats, links: Sequence[Link]) -> Placement:
    """A tile with no link lies where the stage says, as the other tiles have calibrated that."""
    trusted = [link for link in links if link.is_widespread]
    if not trusted:
        return Placement(stage_px, (), np.zeros(0))
    expected_px = _calibrated(stage_px, trusted)
    if len(trusted) >= _LEAST_FOR_SCATTER:
        # A spot or two can meet by chance, but seldom as near as the stage puts the others.
        scatter_px = np.median(_misfits_px(expected_px, trusted))
        limit_px = max(_SCATTER_MEDIANS * scatter_px, _LEAST_WRONG_PX)
        misfits_px = _misfits_px(expected_px, links)
        trusted = [
            link
            for link, misfit_px in zip(links, misfits_px, strict=True)
            if link.is_widespread or misfit_px <= limit_px
        ]
    misfits_px = _misfits_px(_robustly_solved(expected_px, trusted), trusted)
    errors_px = np.linalg.norm([link.error_px for link in trusted], axis=1)
    usual_px = np.maximum(np.median(misfits_px), errors_px)
    is_right = misfits_px <= np.maximum(_LEAST_WRONG_PX, _WRONG_TIMES_USUAL * usual_px)
    kept = [link for link, right in zip(trusted, is_right, strict=True) if right]
    expected_px = _calibrated(stage_px, kept)
    places_px = _solved(expected_px, kept, np.ones(len(kept)))
    return Placement(places_px, tuple(kept), _misfits_px(places_px, kept), len(trusted) - len(kept))


def _between(places_px: Floats, links: Sequence[Link]) -> Floats:
    firsts, seconds = _tiles_of(links)
    return places_px[seconds] - places_px[firsts]


def _tiles_of(links: Sequence[Link]) -> NDArray[np.int_]:
    return np.array([link.pair for link in links]).T


def _gaps_px(places_px: Floats, links: Sequence[Link]) -> Floats:
    """By how much (link, 2) each measured offset exceeds that between the places."""
    return np.array([link.offset_px for link in links]) - _between(places_px, links)


def _misfits_px(places_px: Floats, links: Sequence[Link]) -> Floats:
    return np.asarray(np.linalg.norm(_gaps_px(places_px, links), axis=1))


def _calibrated(stage_px: Floats, links: Sequence[Link]) -> Floats:
    """The stage's places, turned and stretched where the links show that they are off that way."""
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
        places_px = _solved(expected_px, links, 1 / (1 + (misfits_px / width_px) ** 2))
        misfits_px = _misfits_px(places_px, links)
    return places_px


def _solved(expected_px: Floats, links: Sequence[Link], trust: Floats) -> Floats:
    identity = sparse.eye_array(len(expected_px), format="csr")
    firsts, seconds = _tiles_of(links)
    differences = identity[seconds] - identity[firsts]
    variances = np.array([link.error_px for link in links]) ** 2 + _MODEL_ERROR_PX**2
    gaps_px = _gaps_px(expected_px, links)
    places_px = expected_px.copy()
    for axis in range(2):
        weighted = differences.T @ sparse.diags_array(trust / variances[:, axis])
        normal = weighted @ differences + identity / _PRIOR_PX**2
        places_px[:, axis] += spsolve(normal.tocsc(), weighted @ gaps_px[:, axis])
    return places_px
