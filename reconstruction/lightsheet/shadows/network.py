"""The network that finds the shadows in a slice.

It is a U-Net that keeps every row, but sees only cells of 8 pixels along the light. At each level
it also takes weighted means along whole rows, since that is where the evidence of a shadow lies.
"""

import itertools

import torch
from torch import Tensor, nn

from reconstruction.lightsheet.shadows.layers import Residual, RowMeans
from reconstruction.lightsheet.shadows.solving import (
    CELL_PX,
    HINTS,
    TINY,
    Beliefs,
    Seen,
    Slices,
    cell_means,
    solved,
)

GRID_PX = 32  # the sides of a slice must be multiples of this
_WIDTHS = (32, 32, 48, 64, 80, 96)
_STRIDES = ((1, 2), (2, 2), (1, 2), (2, 2), (1, 2))  # (along, across), from level to level
_PIXEL_FEATURES = 4
_CELL_FEATURES = 4
_SLICE_FEATURES = len(HINTS) + 3


class ShadowNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        finest = _WIDTHS[0]
        self.head = nn.Conv2d(
            _PIXEL_FEATURES * CELL_PX + _CELL_FEATURES, finest, (1, 3), padding=(0, 1)
        )
        self.hints = nn.Linear(_SLICE_FEATURES, finest, bias=False)
        self.first_means = RowMeans(finest, CELL_PX)
        self.down = nn.ModuleList()
        self.shrink = nn.ModuleList()
        self.enlarge = nn.ModuleList()
        self.up = nn.ModuleList()
        cell_px = CELL_PX
        for (fine, coarse), stride in zip(itertools.pairwise(_WIDTHS), _STRIDES, strict=True):
            self.down.append(Residual(fine, narrow=fine == finest))
            self.shrink.append(nn.Conv2d(fine, coarse, stride, stride))
            self.enlarge.append(nn.ConvTranspose2d(coarse, fine, stride, stride))
            self.up.append(nn.Sequential(RowMeans(fine, cell_px), Residual(fine, fine == finest)))
            cell_px *= stride[0]
        coarsest = _WIDTHS[-1]
        self.bottom = nn.Sequential(
            Residual(coarsest), RowMeans(coarsest, cell_px), Residual(coarsest)
        )
        self.overall = nn.Sequential(
            nn.Linear(sum(_WIDTHS[-2:]), coarsest), nn.ReLU(), nn.Linear(coarsest, coarsest)
        )
        self.tail = nn.Conv2d(finest, len(Beliefs._fields), kernel_size=1)
        nn.init.normal_(self.tail.weight, std=0.01)

    def forward(self, slices: Slices, before: Seen | None = None) -> Seen:
        """With what it saw `before`, it looks at the slices without those shadows, and refines."""
        images, dark, known, hints = slices
        so_far = images.new_zeros((*images.shape[:2], images.shape[2] // CELL_PX))
        turn = images.new_zeros((len(images), 2))
        if before:
            images, so_far = before.restored(images), before.depths
            turn = torch.stack([torch.ones_like(dark), before.offsets / (dark + TINY)], dim=1)
        cells = _cells(images, dark, known, so_far)
        maps = self._maps(cells, torch.cat([hints, turn, dark[:, None]], dim=1))
        with torch.autocast(images.device.type, enabled=False):
            return solved(slices, so_far, Beliefs(*maps.unbind(dim=1)))

    def _maps(self, cells: Tensor, hints: Tensor) -> Tensor:
        """(batch, belief, y, cell)"""
        features = self.first_means(self.head(cells) + self.hints(hints)[..., None, None])
        skips = []
        for down, shrink in zip(self.down, self.shrink, strict=True):
            skips.append(down(features))
            features = shrink(skips[-1])
        # Stripes in one part of a slice make them likelier in the rest.
        summary = torch.cat([each.relu().mean(dim=(2, 3)) for each in (skips[-1], features)], dim=1)
        features = self.bottom(features + self.overall(summary)[..., None, None])
        for enlarge, up in zip(self.enlarge[::-1], self.up[::-1], strict=True):
            features = up(enlarge(features).add_(skips.pop()))
        return self.tail(features).transpose(2, 3).float().contiguous()


def _cells(images: Tensor, dark: Tensor, known: Tensor, so_far: Tensor) -> Tensor:
    """(batch, feature, cell, y). A shadow is an offset in one of two logarithms, or between them.

    The first takes all of a pixel's value for light, and the second only what is above the dark.
    """
    dark = dark[:, None, None]
    whole = (images.clamp_min(0) + 0.01).log_()
    above_dark = ((images - dark) / (1 - dark) + 0.05).clamp_min_(0.01).log_()
    features = []
    for logs, usual_step in ((whole, 0.05), (above_dark, 0.15)):
        steps = torch.diff(logs, dim=1, prepend=logs[:, :1])
        features += [0.7 * logs + 0.7, 2 * steps / (steps.abs() + 2 * usual_step)]
    in_cells = [each.unflatten(-1, (-1, CELL_PX)) for each in features]

    of_cells = [cell_means(known), 2 * so_far]
    for axis in (1, 2):
        steps = torch.diff(so_far, dim=axis, prepend=so_far.narrow(axis, 0, 1))
        of_cells.append((8 * steps).tanh())
    in_cells.append(torch.stack(of_cells, dim=-1))
    # With the long side last, convolutions are quicker.
    return torch.cat([each.transpose(1, 2) for each in in_cells], dim=-1).permute(0, 3, 1, 2)
