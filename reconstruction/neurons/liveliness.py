"""Whether a channel shows cells that light up, judged on a few of its frames.

Activity makes spots brighter than usual and seldom darker. Noise goes both ways, and so does
motion, which takes from one side what it gives to the other.
"""

import numpy as np

from reconstruction.filters import Image, band_pass

LEAST_LIVELINESS = 0.3  # noise and motion stay below it
_SPOT_PX = 1.5
_SURROUNDINGS_PX = 8.0


def liveliness(pairs: Image) -> float:
    """From about 0 for a static channel to 1, for images (moment, 2, y, x) that lie on each other.

    The two of a moment follow each other, so they share their activity but not their noise, which
    may be lopsided too.
    """
    images = pairs.reshape(-1, *pairs.shape[2:])
    spots = np.array([band_pass(each, _SPOT_PX, _SURROUNDINGS_PX) for each in images])
    usual = np.median(spots, axis=0)
    # Bleaching and a shutter change the whole image by one factor.
    gains = np.tensordot(spots, usual, axes=2) / max(np.vdot(usual, usual), 1e-20)
    changes = spots - gains[:, None, None] * usual
    changes /= max(abs(changes).max(), 1e-20)
    first, second = changes[0::2], changes[1::2]
    cubes = first * second * (first + second)
    return float(cubes.sum(dtype=float) / max(abs(cubes).sum(dtype=float), 1e-20))
