"""The steps on one slice: the network, guided upsampling, the illumination prior and detail.

Images are (y, x), and `decades` are their logarithms to base 10.
"""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from reconstruction.filters import Image
from reconstruction.lightsheet.directions import sheared
from reconstruction.lightsheet.leonardo.detail import with_detail
from reconstruction.lightsheet.leonardo.network import WEDGE_DEG
from reconstruction.lightsheet.leonardo.prior import persisting
from reconstruction.lightsheet.leonardo.repainting import fit_network
from reconstruction.lightsheet.leonardo.tissue import tissue_share
from reconstruction.lightsheet.leonardo.upsampling import KERNEL_PX, steady_part
from reconstruction.lightsheet.stripes import Stripes
from reconstruction.progress import Heartbeat, OnProgress, Progress

STEPS = 300
_PRIOR_STEPS = 300  # the paper takes 1000, by which the prior has begun to flatten the specimen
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
    progress = Progress(on_progress)
    progress(0)
    decades = logs / _LN_10
    tissue = tissue_share(decades)
    trusted = (known > 0.5) & (tissue > 0.99)
    if not trusted.any():
        return np.zeros_like(logs)

    with _reporting(progress.heartbeat):
        report = progress.part(0, 0.9)
        change = fit_network(decades, trusted, angles_deg, stripes, wedge_deg, STEPS, report)
    change = _levelled(change, decades, trusted, stripes)

    shadows = np.zeros_like(logs)
    for number, angle_deg in enumerate(angles_deg):
        report = progress.part(0.9, 1).nth(number, len(angles_deg))
        report(0)
        left_over = sheared(change - shadows, angle_deg)
        so_far = sheared(decades + shadows, angle_deg)
        report(0)
        inside = _sheared_mask(trusted, angle_deg)
        found = _along_rows(so_far, left_over, inside, stripes, kernel_px, report)
        shadows += sheared(found, angle_deg, back_to_rows=len(logs))
    shadows = _levelled(shadows, decades, trusted, stripes)
    progress(1)
    return shadows * tissue * _LN_10


def _along_rows(
    decades: Image,
    change: Image,
    trusted: NDArray[np.bool_],
    stripes: Stripes,
    kernel_px: int,
    progress: Progress,
) -> Image:
    """The part of the network's change that is due to stripes along the rows."""
    steady = steady_part(change, kernel_px, progress.part(0, 0.1))
    lasting = persisting(decades, steady, trusted, stripes, _PRIOR_STEPS, progress.part(0.1, 0.9))
    return with_detail(decades, lasting, steady, kernel_px, progress.part(0.9, 1))


def _levelled(change: Image, decades: Image, trusted: NDArray[np.bool_], stripes: Stripes) -> Image:
    """The loss leaves the scale free, so the least shadowed tissue is taken to be unshadowed."""
    is_bright = trusted & (decades >= np.quantile(decades[trusted], 0.6))
    unshadowed_quantile = 0.5 if stripes.bright else 0.25
    return change - np.float32(np.quantile(change[is_bright], unshadowed_quantile))


def _sheared_mask(mask: NDArray[np.bool_], angle_deg: float) -> NDArray[np.bool_]:
    share = mask.astype(np.float32)
    if angle_deg:
        # Shearing repeats the edge rows into the corners, where nothing was measured.
        share[0] = share[-1] = 0
    return sheared(share, angle_deg) > 0.7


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
