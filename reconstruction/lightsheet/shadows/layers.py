"""The layers of the shadows' network. Features are (batch, feature, cell along the light, y)."""

from functools import lru_cache

import torch
from torch import Tensor, nn

_REACHES_PX = (24, 80)  # of the means that look both ways
_LONG_REACH_PX = 300  # of those that look only towards the light, or only away from it
_KERNELS = len(_REACHES_PX) + 2
_DOUBT = 0.3  # the trust that a mean needs to reach half of its value


class Residual(nn.Module):
    def __init__(self, width: int, narrow: bool = False) -> None:
        """A `narrow` one has half the work, for the levels with the most cells."""
        super().__init__()
        self.first = nn.Conv2d(width, width, kernel_size=3, padding=1)
        side = 1 if narrow else 3
        self.second = nn.Conv2d(width, width, kernel_size=side, padding=side // 2)

    def forward(self, features: Tensor) -> Tensor:
        return self.second(self.first(features).relu_()).add_(features)


class RowMeans(nn.Module):
    """Adds means along the rows, in which each cell counts as far as it trusts itself."""

    def __init__(self, width: int, cell_px: int) -> None:
        super().__init__()
        self._cell_px = cell_px
        pooled = 4 * (width // 16)  # features that are averaged
        self.offer = nn.Linear(width, pooled, bias=False)
        self.trust = nn.Linear(width, pooled)
        self.take = nn.Linear(pooled * _KERNELS, width, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        cells = features.permute(0, 2, 3, 1)  # (batch, cell, y, feature)
        batch, length, height, _ = cells.shape
        trust = self.trust(cells).sigmoid().flatten(2)
        values = self.offer(cells).flatten(2)
        kernels = _row_kernels(length, self._cell_px, cells.device).to(trust.dtype)
        kernels = kernels.expand(batch, -1, -1)
        means = kernels.bmm(values * trust) / kernels.bmm(trust).add_(_DOUBT)
        means = means.view(batch, length, _KERNELS, height, -1).transpose(2, 3).flatten(3)
        return (self.take(means) + cells).permute(0, 3, 1, 2)


@lru_cache(maxsize=64)
@torch.inference_mode(False)
def _row_kernels(length: int, cell_px: int, device: torch.device) -> Tensor:
    """(cell and kernel, other cell): how much the other cell counts in each mean of a cell."""
    places_px = cell_px * torch.arange(length, device=device)
    ahead_px = places_px - places_px[:, None]
    kernels = [torch.exp(-ahead_px.abs() / reach_px) for reach_px in _REACHES_PX]
    far = torch.exp(-ahead_px.abs() / _LONG_REACH_PX)
    kernels += [far * (ahead_px <= 0), far * (ahead_px >= 0)]
    stacked = torch.stack(kernels, dim=1).flatten(0, 1)
    return torch.where(stacked > 1e-4, stacked, 0)  # tinier numbers slow a CPU down
