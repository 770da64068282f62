"""The illumination prior: a stripe starts at an absorber or a lens, and lasts from there on.

Images are (y, x), in decades, and each row is a ray. A case is one kind of stripe, dark or
bright, in the light from one side. The fit is made on a grid that is coarse along the rays.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from reconstruction.compute import default_device
from reconstruction.filters import Image, resized
from reconstruction.lightsheet.leonardo.minimise import minimise
from reconstruction.lightsheet.leonardo.smoothing import guided
from reconstruction.lightsheet.leonardo.tissue import tissue_level
from reconstruction.lightsheet.stripes import Stripes
from reconstruction.progress import OnProgress

_RATE = 1.0
# At the full rate, a ray falls to one case in the first steps and never comes back.
_BLEND_SHARE_OF_RATE = 0.1
_UNIT_WEIGHT = 0.5413  # its softplus is 1
_COLUMN_PX = 10
_BAND_ROWS = 10
_DRIFT_RADII = (490, 49)  # in rows and columns of the grid


@dataclass(frozen=True)
class _Costs:
    """What a decade costs, beside the edges between single rows."""

    band_edge: float
    misfit_along: float
    area: float


_ONE_CASE = _Costs(band_edge=10, misfit_along=1, area=0)
# Several cases together can take any shape, so they would flatten the specimen itself.
_SEVERAL_CASES = _Costs(band_edge=3, misfit_along=2, area=0.05)


def persisting(
    decades: Image,
    change: Image,
    known: NDArray[np.bool_],
    stripes: Stripes,
    steps: int,
    on_progress: OnProgress,
) -> Image:
    """Refit `change`, which is 0 where there is no stripe, as stripes that last along the rays."""
    height, width = decades.shape
    grid = (height, max(width // _COLUMN_PX, 2))

    def coarse(image: NDArray[Any]) -> Tensor:
        return torch.from_numpy(resized(image, grid)).to(default_device())

    before = coarse(change)
    may_start = coarse(_erased(decades, change)) < 0.5
    on_progress(0)
    model = _LastingStripes(before, may_start, stripes)
    loss = _Loss(coarse(decades), before, coarse(known), stripes)
    minimise(lambda: loss(model()), model.parameters(), _RATE, steps, on_progress)
    lasting = model().detach()

    # Running sums drift, so over large distances the network's own result is kept.
    if not stripes.bright:
        before = before.clamp_min(0)
    drift = guided(lasting - before, radii_px=_DRIFT_RADII, epsilon=10)
    return resized((lasting - drift).cpu().numpy(), decades.shape)


def _erased(decades: Image, change: Image) -> NDArray[np.bool_]:
    """Where the change would darken tissue into background, having mistaken it for a stripe."""
    level = tissue_level(decades)
    changed = decades + change - np.median(change)
    erased = (decades > level) & (changed < level)
    return np.asarray(ndimage.binary_dilation(erased, iterations=2))


class _LastingStripes(torch.nn.Module):
    """Each case is a running sum of weighted steps in `change`, and each ray a blend of the cases.

    The paper fits each case alone and then the blend. But a case alone bends to explain the
    others' stripes too, so here all are fitted at once.
    """

    def __init__(self, change: Tensor, may_start: Tensor, stripes: Stripes) -> None:
        super().__init__()
        sides = [_onsets(change, may_start, stripes.bright)]
        if not stripes.one_sided:
            sides.append(_onsets(change.flip(-1), may_start.flip(-1), stripes.bright))
        # (side, dark or bright, y, distance along the light)
        self._onsets = torch.stack(sides)
        # Both sides see the stripes that cross the whole slice, and share them.
        self._onsets[..., 0] /= len(sides)
        self.weights = torch.nn.Parameter(torch.full_like(self._onsets, _UNIT_WEIGHT))
        self.blend = torch.nn.Parameter(torch.zeros_like(self._onsets[..., :1]))

    def forward(self) -> Tensor:
        cases = (functional.softplus(self.weights) * self._onsets).cumsum(dim=-1)
        from_left, *from_right = (self._shares() * cases).sum(dim=1)
        if from_right:
            return from_left + from_right[0].flip(-1)
        return from_left

    def _shares(self) -> Tensor:
        """Each case's weight on each ray. They average 1, since the cases' stripes add up."""
        by_case = _BLEND_SHARE_OF_RATE * self.blend.flatten(0, 1)
        shares = len(by_case) * by_case.softmax(dim=0)
        return shares.view_as(self.blend)


def _onsets(change: Tensor, may_start: Tensor, bright: bool) -> Tensor:
    """(dark or bright, y, x): the steps at which stripes start, in light from the left."""
    steps = functional.pad(change, [1, 0]).diff(dim=1)
    onsets = [steps.clamp_min(0) * may_start]
    if bright:
        onsets.append(steps.clamp_max(0))
    return torch.stack(onsets)


class _Loss:
    """Scores a change: the image should be flat across the rays, and no rougher along them.

    `before` is the network's change, and `known` the share of each cell that can be trusted.
    """

    def __init__(self, image: Tensor, before: Tensor, known: Tensor, stripes: Stripes) -> None:
        self._image = image
        self._costs = _ONE_CASE if stripes.only_grow else _SEVERAL_CASES
        self._slopes = _gentler(image.diff(dim=1), (image + before).diff(dim=1))
        row_edge_cost = 3 if stripes.wavy else 2
        self._row_weights = row_edge_cost * _known_edges(known)
        self._band_weights = self._costs.band_edge * _known_edges(_bands(known))

    def __call__(self, change: Tensor) -> Tensor:
        found = self._image + change
        row_edges = self._row_weights * found.diff(dim=0).abs()
        band_edges = self._band_weights * _bands(found).diff(dim=0).abs()
        misfit_along = self._costs.misfit_along * (found.diff(dim=1) - self._slopes).abs()
        area = self._costs.area * change.abs()
        return row_edges.sum() + band_edges.sum() + misfit_along.sum() + area.sum()


def _bands(image: Tensor) -> Tensor:
    return functional.avg_pool2d(image[None], (_BAND_ROWS, 1))[0]


def _known_edges(known: Tensor) -> Tensor:
    """How far the edge between each row and the next can be trusted."""
    return torch.minimum(known[:-1], known[1:])


def _gentler(first: Tensor, second: Tensor) -> Tensor:
    """Whichever slope is nearer 0, at each pixel."""
    return torch.where(first.abs() <= second.abs(), first, second)
