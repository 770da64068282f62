"""The middle of a flat-topped peak, such as the light of a line that is moved across a slit."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Plateau(NamedTuple):
    """Where a curve rises through half its height, and where it falls through it again."""

    start: float
    end: float

    @property
    def centre(self) -> float:
        return (self.start + self.end) / 2

    @property
    def width(self) -> float:
        return self.end - self.start


def find_plateaus(places: NDArray[np.float64], values: NDArray[np.float64]) -> list[Plateau]:
    """Each stretch of a curve that lies above the level halfway between its least and its most.

    On a flat top the highest value lies wherever the noise puts it, but the flanks are steep.
    They are interpolated linearly between `places`, which must ascend. A stretch that reaches an
    end of the curve has an infinite `start` or `end`.
    """
    half = (values.min() + values.max()) / 2
    is_high = values > half
    crossings = []
    if is_high[0]:
        crossings.append(-np.inf)
    for before in np.flatnonzero(is_high[:-1] != is_high[1:]):
        after = before + 1
        share = (half - values[before]) / (values[after] - values[before])
        crossings.append(float(places[before] + share * (places[after] - places[before])))
    if is_high[-1]:
        crossings.append(np.inf)
    return [Plateau(*pair) for pair in zip(crossings[::2], crossings[1::2], strict=True)]
