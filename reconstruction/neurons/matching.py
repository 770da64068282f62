"""Where the field of one recording lies in another, from their mean images."""

import numpy as np

from reconstruction.filters import Image
from reconstruction.neurons.motion.fitting import Fitter
from reconstruction.neurons.motion.grid import Grid
from reconstruction.neurons.motion.peak import PeakFinder
from reconstruction.neurons.motion.warping import bend_field_px

_LEAST_LIKENESS = 0.65  # the correlation of their detail. The next plane of a brain reaches 0.57.
_LEAST_BEND_EVIDENCE = 12.0


def displacement_px(earlier: Image, later: Image) -> Image | None:
    """How far ([y, x], y, x) each pixel of one image has moved, or None if it is another field."""
    grid = Grid(earlier.shape)
    template, pattern = grid.shrink(earlier).pattern, grid.shrink(later).pattern
    peak = PeakFinder(grid, template)(pattern)
    if peak.likeness < _LEAST_LIKENESS:
        return None
    fit = Fitter(grid, template, np.ones_like(template)).fit(pattern, peak.shift)
    knots = fit.knots * (fit.bend_evidence > _LEAST_BEND_EVIDENCE)
    return bend_field_px(grid.zoom * (knots + fit.shift[:, None, None]), earlier.shape)
