"""Fitting the network to a slice, then guided upsampling and the illumination prior.

Images are (y, x), and `decades` are their logarithms to base 10.
"""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager

import numpy as np
import torch
from skimage.filters import threshold_otsu
from torch import Tensor

from reconstruction.filters import Image, blur
from reconstruction.lightsheet.directions import sheared
from reconstruction.lightsheet.leonardo.network import WEDGE_DEG
from reconstruction.lightsheet.leonardo.prior import persisting
from reconstruction.lightsheet.leonardo.repainting import fit_network
from reconstruction.lightsheet.leonardo.upsampling import KERNEL_PX, steady_part
from reconstruction.lightsheet.shadows import Stripes
from reconstruction.progress import Heartbeat, OnProgress, Progress, nth_of, part_of

STEPS = 300
_PRIOR_STEPS = 1000
_BACKGROUND_DECADES = 0.8  # what is this much darker than the tissue is no shadow
_LN_10 = np.float32(math.log(10))
_LARGE_TENSOR = 1_000_000  # elements


def fit_shadows(
    logs: Image,
    known: Image,
    angles_deg: Sequence[float],
    stripes: Stripes,
    on_progress: OnProgress,
    *,
    wedge_deg: float = WEDGE_DEG,
    kernel_px: int = KERNEL_PX,
) -> Image:
    """What to add to the natural logarithm of a slice. `known` is 1 where it can be trusted."""
    decades = logs / _LN_10
    tissue = _tissue(decades)
    known = np.where(tissue > 0.99, known, 0)
    progress = Progress(on_progress)
    with _reporting(progress.heartbeat):
        change = fit_network(
            decades, known, angles_deg, stripes, wedge_deg, STEPS, progress.part(0, 0.9)
        )

    shadows = np.zeros_like(logs)
    for number, angle_deg in enumerate(angles_deg):
        report = nth_of(part_of(on_progress, 0.9, 1), number, len(angles_deg))
        left_over = sheared(change - shadows, angle_deg)
        steady = steady_part(left_over, kernel_px, part_of(report, 0, 0.1))
        if stripes.only_grow:
            so_far = sheared(decades + shadows, angle_deg)
            steady = persisting(so_far, steady, stripes.wavy, _PRIOR_STEPS, part_of(report, 0.1, 1))
        shadows += sheared(steady, angle_deg, back_to_rows=len(logs))
    on_progress(1)

    # The loss leaves the scale free, so the least shadowed tissue is taken to be unshadowed.
    in_bright_parts = shadows[decades >= np.quantile(decades, 0.6)]
    unshadowed_quantile = 0.5 if stripes.bright else 0.25
    shadows -= np.quantile(in_bright_parts, unshadowed_quantile)
    return shadows * tissue * _LN_10


def _tissue(decades: Image) -> Image:
    """1, fading to 0 over a background far darker than any shadow, which must not be lifted."""
    smooth = blur(decades, sigma_px=3)
    inside = smooth > threshold_otsu(smooth)
    if inside.all() or not inside.any():
        return np.ones_like(decades)
    contrast = smooth[inside].mean() - smooth[~inside].mean()
    if contrast < _BACKGROUND_DECADES:
        return np.ones_like(decades)
    return blur(inside, sigma_px=4)


def _reporting(heartbeat: Heartbeat) -> AbstractContextManager[None]:
    """Report whenever autograd saves or fetches a large tensor.

    One step on a large slice takes many seconds, and this lets it be cancelled part way.
    """

    def report(tensor: Tensor) -> Tensor:
        # Cancelling would spoil a step that a GPU is recording, and that is quick.
        is_recording = tensor.is_cuda and torch.cuda.is_current_stream_capturing()
        if tensor.numel() > _LARGE_TENSOR and not is_recording:
            heartbeat()
        return tensor.detach()

    return torch.autograd.graph.saved_tensors_hooks(report, report)
