"""The shadows that were found in one slice, and what its neighbours make of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from reconstruction.filters import Image, resized
from reconstruction.lightsheet.stripes import MOST_GAIN

DOUBTFUL, _CERTAIN = 1.9, 2.3  # evidence, between which more and more of the shadows is removed
_SAY_OF_OTHERS = (-1.0, 3.5)  # the least and most evidence that they count for
HOPELESS = 2 * DOUBTFUL - _SAY_OF_OTHERS[1]  # evidence that no neighbours can make up for
_AGREEMENT_CELLS = (9, 5)  # (along the light, across it): where two slices' shadows are compared
_UNLIKE = (0.1, 0.3)  # shares of squared difference, over which a neighbour loses its say
_DISTRUST = 10.0  # of a neighbour's shadows, where they differ by more than the errors explain


@dataclass(frozen=True)
class Shadows:
    """Maps (y, cell) of a slice. They have all of its rows, but are coarse along the light."""

    depth: Image  # the logarithm of the gain that would restore the light
    error: Image  # to be expected in `depth`
    offset: float  # the counts that a pixel has whatever the light does
    evidence: float  # the logarithm of the odds that there are any shadows
    cell_px: float

    @property
    def share(self) -> float:
        return share_for(self.evidence)

    def in_pixels(self, width: int) -> Image:
        """The depth to remove, for each pixel of rows that are so long."""
        rows, cells = self.depth.shape
        shape = (rows, max(round(cells * self.cell_px), width))
        depth = np.minimum(self.share * self.depth, math.log(MOST_GAIN))
        return resized(depth, shape)[:, :width]


def share_for(evidence: float) -> float:
    """How much of the shadows is removed. It rises smoothly, so that a movie does not flicker."""
    return float(np.interp(evidence, (DOUBTFUL, _CERTAIN), (0, 1)))


def agreed(own: Shadows, neighbours: Sequence[Shadows]) -> Shadows:
    """The shadows of a slice, in the light of those of the slices and times around it.

    Where they agree within their errors they are averaged, and where they do not each slice keeps
    its own. A gap between cells that one slice alone takes for a shadow is outvoted.
    """
    if not neighbours:
        return own
    of_others = np.median([each.evidence for each in neighbours])
    of_others = of_others.clip(*_SAY_OF_OTHERS)
    own = replace(own, evidence=float(own.evidence + of_others) / 2)
    if not own.share:
        return own

    own_variance = own.error**2
    weights = 1 / own_variance
    depths = weights * own.depth
    for other in neighbours:
        variance = other.error**2
        differences = (other.depth - own.depth) ** 2
        unlikeness = differences.sum() / (np.sum(own.depth**2 + other.depth**2) + 1e-12)
        unexplained = differences - own_variance - variance
        weight = float(np.interp(unlikeness, _UNLIKE, (1, 0))) / (
            variance + _DISTRUST * cv2.blur(unexplained, _AGREEMENT_CELLS).clip(0)
        )
        weights += weight
        depths += weight * other.depth
    return replace(own, depth=(depths / weights).astype(np.float32))
