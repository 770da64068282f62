"""Guided upsampling: only what is steady along the light is applied, so detail stays."""

from functools import partial

import numpy as np
from scipy import ndimage

from reconstruction.filters import Image
from reconstruction.lightsheet.directions import filter_rows
from reconstruction.progress import OnProgress

KERNEL_PX = 49


def steady_part(change: Image, kernel_px: int, on_progress: OnProgress) -> Image:
    """The running median along the rows of an image (y, x), which is mirrored at their ends.

    An even kernel is taken one pixel longer, so that it has a middle.
    """
    width = change.shape[1]
    radius_px = min(kernel_px // 2, width - 1)  # from there on it would only see the row again
    return filter_rows(partial(_median_along, radius_px=radius_px), change, on_progress)


def _median_along(rows: Image, radius_px: int) -> Image:
    """A row at a time, since SciPy has a much quicker median for one dimension."""
    padded = np.pad(rows, ((0, 0), (radius_px, radius_px)), mode="symmetric")
    medians = np.stack([ndimage.median_filter(row, 2 * radius_px + 1) for row in padded])
    return medians[:, radius_px : radius_px + rows.shape[1]]
