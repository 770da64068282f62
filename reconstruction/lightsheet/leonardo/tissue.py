"""Telling tissue from background, in images (y, x) that are in decades."""

import numpy as np
from skimage.filters import threshold_otsu

from reconstruction.filters import Image, blur

_BACKGROUND_DECADES = 0.8  # what is this much darker than the tissue is no shadow


def tissue_level(decades: Image) -> float:
    """Otsu's threshold, in double precision, or a nearly flat image would have too few levels."""
    return float(threshold_otsu(decades.astype(np.float64)))


def tissue_share(decades: Image) -> Image:
    """1, fading to 0 over a background far darker than any shadow, which must not be lifted."""
    smooth = blur(decades, sigma_px=3)
    inside = smooth > tissue_level(smooth)
    if inside.all() or not inside.any():
        return np.ones_like(decades)
    contrast = smooth[inside].mean() - smooth[~inside].mean()
    if contrast < _BACKGROUND_DECADES:
        return np.ones_like(decades)
    return blur(inside, sigma_px=4)
