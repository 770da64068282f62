"""Finding the sources of one piece of a binned movie."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from reconstruction.filters import Image
from reconstruction.neurons.sources.factors import Factors
from reconstruction.neurons.sources.fluctuations import Courses, Fluctuations
from reconstruction.neurons.sources.judging import merged, own_evidence
from reconstruction.neurons.sources.likeness import are_like_cells
from reconstruction.neurons.sources.plane import Sources, peaking_at_one
from reconstruction.neurons.sources.seeds import (
    Sites,
    doubt_of,
    evidence_of,
    transient_heights,
    unrest_of,
)
from reconstruction.neurons.sources.unsteady import unsteadiness_of
from reconstruction.progress import OnProgress, ignore_progress

_MOST_ROUNDS = 4
_LAST_ROUND_SHARE = 0.1  # of the sources: after so few seeds, another round finds next to nothing
_STEPS = 3  # in each round
# The evidence that makes a seed, keeps a source in the model, and makes it a cell.
_SEED_EVIDENCE = 8.0
_SOURCE_EVIDENCE = 10.0
_CELL_EVIDENCE = 30.0
_PARTLY_IN_STEP = 0.3


def find_sources(
    movie: Image, diameter_px: float, on_progress: OnProgress = ignore_progress, still: bool = False
) -> Sources:
    """Each round looks for cells in what the earlier ones leave. It changes `movie` (y, x, bin)."""
    factors = Factors(Fluctuations(movie), diameter_px)
    residual = _Residual(factors)
    for number in range(_MOST_ROUNDS):
        seeds = residual.sites.new_peaks(residual.evidence_at_sites(), _SEED_EVIDENCE)
        if not len(seeds):
            break
        factors.add(residual.sites.places_px(seeds))
        for step in range(_STEPS):
            on_progress((number + step / _STEPS) / _MOST_ROUNDS)
            factors.fit_footprints()
            factors.fit_neuropil()
            factors.fit_courses()
        factors.reduce_to(merged(factors))
        residual.update()
        is_source = residual.evidence_of_sources() > _SOURCE_EVIDENCE
        factors.reduce_to(factors.footprints[is_source])
        if len(seeds) < _LAST_ROUND_SHARE * is_source.sum():
            break
    factors.reduce_to(merged(factors))
    factors.fit_footprints()
    while factors.reduce_to(merged(factors)):
        pass  # each merge joins only pairs
    noise = factors.movie.noise
    unsteady = unsteadiness_of(factors, still)
    is_cell = residual.evidence_of_sources(unsteady.courses) > _CELL_EVIDENCE
    is_cell &= are_like_cells(factors)
    return Sources(
        footprints=peaking_at_one(factors.footprints * noise.ravel()),
        is_cell=is_cell,
        noise=noise,
        neuropil=sparse.csr_array(_neuropil_patterns(factors, is_cell) * noise.ravel()),
        focus_moves=unsteady.focus_moves,
    )


def _neuropil_patterns(factors: Factors, is_cell: NDArray[np.bool_]) -> Courses:
    """Its texture cannot be told from a cell that fires with it, so there it is taken as smooth."""
    in_step = factors.footprints[is_cell & (factors.shares_in_step > _PARTLY_IN_STEP)]
    return factors.neuropil.clear_patterns(smooth_in=in_step)


class _Residual:
    """The heights of the transients that the model leaves, as the sites see them."""

    def __init__(self, factors: Factors) -> None:
        self._factors = factors
        self.sites = Sites(factors.movie.shape, factors.diameter_px)
        self._splines = self.sites.seen(factors.neuropil.splines)
        seen = self.sites.seen(factors.movie.values)
        self._heights = transient_heights(seen)
        seen -= sum(self._neuropil(lambda courses: courses))
        self._noise = self.sites.noise(seen)
        factors.usual_noise = float(np.median(self._noise))
        self._left = seen  # whose memory is free now
        self.update()

    def update(self) -> None:
        factors = self._factors
        cells = self.sites.seen(factors.footprints.T.tocsr()) @ transient_heights(factors.courses)
        waves, shared = self._neuropil(transient_heights)
        np.subtract(self._heights, cells, out=self._left)
        self._left -= waves
        self._left -= shared
        self._doubt = doubt_of(cells, waves, shared)
        self._unrest = unrest_of(self._left, self._noise)

    def evidence_of_sources(self, unsteady: Courses | None = None) -> Courses:
        return own_evidence(self._factors, self._unrest, unsteady)

    def evidence_at_sites(self) -> Courses:
        return evidence_of(self._left, self._noise[:, None], self._doubt)

    def _neuropil(self, filtered: Callable[[Courses], Courses]) -> tuple[Courses, Courses]:
        """The light of its waves, and of its shared courses."""
        neuropil = self._factors.neuropil
        shared = self.sites.seen(neuropil.shared_patterns) @ filtered(neuropil.shared_courses)
        return self._splines @ filtered(self._factors.waves), shared
