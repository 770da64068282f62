"""The illumination prior. Images are (y, x), in decades."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from skimage.filters import threshold_otsu
from torch import Tensor
from torch.nn import functional

from reconstruction.compute import default_device
from reconstruction.filters import Image, resized
from reconstruction.lightsheet.leonardo.minimise import minimise
from reconstruction.lightsheet.leonardo.smoothing import guided
from reconstruction.progress import OnProgress

_RATE = 1.0
_COLUMN_PX = 10
_DRIFT_RADII = (490, 49)  # in rows and columns of the grid


def persisting(
    decades: Image, change: Image, wavy: bool, steps: int, on_progress: OnProgress
) -> Image:
    """The illumination prior: a shadow starts at an absorber, and lasts from there on.

    The shadows are the running sum along x of the rises in `change`, each with a fitted weight.
    """
    tissue_level = threshold_otsu(decades)
    is_tissue = decades > tissue_level
    # Where the change would darken tissue into background, it has mistaken that for a stripe.
    erased = is_tissue & (decades + change - np.median(change) < tissue_level)
    erased = ndimage.binary_dilation(erased, iterations=2)
    sampled = np.s_[:, ::_COLUMN_PX]
    coarse = change[sampled] - np.quantile(change, 0.25)
    increments = np.diff(coarse, axis=1, prepend=0).clip(0)
    increments[erased[sampled]] = 0

    image = _tensor(resized(decades, coarse.shape))
    rises = _tensor(increments)
    before = _tensor(coarse)
    tissue = _tensor(is_tissue[sampled])[:, 1:]
    gentler = _gentler(image.diff(dim=1), (image + before).diff(dim=1))
    edge_cost = 3 if wavy else 2
    weights = torch.ones_like(rises, requires_grad=True)

    def shadows() -> Tensor:
        return (functional.softplus(weights) * rises).cumsum(dim=1)

    def loss() -> Tensor:
        found = image + shadows()
        bands = functional.avg_pool2d(found[None], (_COLUMN_PX, 1))[0]
        fine_edges = edge_cost * found.diff(dim=0).abs().sum()
        wide_edges = _COLUMN_PX * bands.diff(dim=0).abs().sum()
        misfit_along = (found.diff(dim=1) - gentler).abs()
        return fine_edges + wide_edges + (tissue * misfit_along).sum()

    minimise(loss, [weights], _RATE, steps, on_progress)
    lasting = shadows().detach()
    # Running sums drift, so over large distances the network's own result is kept.
    added = lasting - before.clamp_min(0)
    drift = guided(added, radii_px=_DRIFT_RADII, epsilon=10)
    return resized((lasting - drift).cpu().numpy(), decades.shape)


def _tensor(image: NDArray[Any]) -> Tensor:
    return torch.tensor(image, dtype=torch.float32, device=default_device())


def _gentler(first: Tensor, second: Tensor) -> Tensor:
    """Whichever slope is nearer 0, at each pixel."""
    return torch.where(first.abs() <= second.abs(), first, second)
