"""Finding the sources of one piece of a binned movie."""

import numpy as np

from reconstruction.filters import Image
from reconstruction.neurons.sources.factors import Factors
from reconstruction.neurons.sources.fluctuations import Courses, Fluctuations
from reconstruction.neurons.sources.judging import are_cell_shaped, merged, own_evidence
from reconstruction.neurons.sources.plane import Sources, peaking_at_one
from reconstruction.neurons.sources.seeds import Sites, evidence_of, unrest_of
from reconstruction.progress import OnProgress, ignore_progress

_MOST_ROUNDS = 4
_STEPS = 3  # in each round
_ROUNDS_WITH_TEXTURE = 2
# The evidence that makes a seed, keeps a source in the model, and makes it a cell.
_SEED_EVIDENCE = 8.0
_SOURCE_EVIDENCE = 10.0
_CELL_EVIDENCE = 30.0


def find_sources(
    movie: Image, diameter_px: float, on_progress: OnProgress = ignore_progress
) -> Sources:
    """Each round looks for cells in what the earlier ones leave. It changes `movie` (y, x, bin)."""
    factors = Factors(Fluctuations(movie), diameter_px)
    residual = _Residual(factors)
    for number in range(_MOST_ROUNDS):
        seeds_px = residual.sites.new_peaks_px(residual.evidence(), _SEED_EVIDENCE)
        if not len(seeds_px):
            break
        factors.add(seeds_px)
        for step in range(_STEPS):
            on_progress((number + step / _STEPS) / _MOST_ROUNDS)
            if step == 1 and number < _ROUNDS_WITH_TEXTURE:
                factors.fit_texture()
            factors.fit_footprints()
        factors.replace(merged(factors))
        residual.update()
        is_source = own_evidence(factors, residual.unrest) > _SOURCE_EVIDENCE
        factors.replace(factors.footprints[is_source])
    factors.fit_footprints()
    noise = factors.movie.noise
    is_cell = own_evidence(factors, residual.unrest) > _CELL_EVIDENCE
    return Sources(
        footprints=peaking_at_one(factors.footprints * noise.ravel()),
        is_cell=is_cell & are_cell_shaped(factors),
        noise=noise,
        texture=factors.texture,
    )


class _Residual:
    """What the model leaves of the movie, as the sites see it."""

    def __init__(self, factors: Factors) -> None:
        self._factors = factors
        self.sites = Sites(factors.movie.shape, factors.diameter_px)
        self._seen = self.sites.seen(factors.movie.values)
        self._subtract()
        self._noise = self.sites.noise(self._left)
        self.unrest = unrest_of(self._left, self._noise)

    def update(self) -> None:
        self._subtract()
        self.unrest = unrest_of(self._left, self._noise)

    def evidence(self) -> Courses:
        """Of each site."""
        return evidence_of(self._left, self._noise[:, None], self._removed)

    def _subtract(self) -> None:
        factors = self._factors
        cells = self.sites.seen(factors.footprints.T.tocsr()) @ factors.courses
        neuropil = self.sites.seen(factors.neuropil) @ factors.neuropil_courses
        self._left = self._seen - cells
        self._left -= neuropil
        self._removed = np.abs(cells, out=cells)
        self._removed += np.abs(neuropil, out=neuropil)
