"""The thesis's two 3D networks, TINN and TDNN."""

import itertools
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from reconstruction.volumes.networks import Network, State, linear

_FORGETFULNESS = 20  # how quickly a change in the picture stops the last result from being kept


class ThesisSize(NamedTuple):
    """What the thesis leaves open."""

    widths: tuple[int, int, int] = (16, 32, 64)  # features at each level, from fine to coarse
    cell_px: int = 2  # the side of the squares of pixels that the finest level takes as one


class Tinn(Network):
    """Thesis 6.3.2: a residual 3D U-Net with attention along depth at its bottleneck."""

    size: ThesisSize

    def __init__(self, factor: int, size: ThesisSize = ThesisSize()) -> None:  # noqa: B008
        super().__init__(factor)
        self.size = size
        self.grid_px = 4 * size.cell_px
        self.reach_px = 16 * (size.cell_px + 1)
        self.tile_px = 128 * size.cell_px
        fine, middle, coarse = size.widths
        self.expand = nn.ConvTranspose3d(
            in_channels=size.cell_px**2,
            out_channels=fine,
            kernel_size=(2 * factor - 1, 3, 3),
            stride=(factor, 1, 1),
            padding=(factor - 1, 1, 1),
        )
        _start_smooth(self.expand, factor)
        downwards = itertools.pairwise((fine, fine, middle, coarse))
        self.encoders = nn.ModuleList(_Block(narrow, wide) for narrow, wide in downwards)
        self.bottleneck: nn.Module = _DepthAttention(coarse)
        self.enlargers = nn.ModuleList(
            nn.ConvTranspose3d(wide, narrow, kernel_size=2, stride=2)
            for wide, narrow in itertools.pairwise((coarse, middle, fine))
        )
        self.decoders = nn.ModuleList(_Block(2 * width, width) for width in (middle, fine))
        self.tail = nn.Conv3d(fine, size.cell_px**2, kernel_size=1)
        for weights in self.tail.parameters():
            nn.init.zeros_(weights)

    def fill(self, sparse: Tensor, state: State) -> tuple[Tensor, State]:
        *skips, deepest = self.encode(sparse)
        features = self.decode(self.bottleneck(deepest), skips)
        return self.corrected(sparse, features), state

    def encode(self, sparse: Tensor) -> list[Tensor]:
        """The features (batch, feature, z, y, x) of each level, from fine to coarse."""
        cells = functional.pixel_unshuffle(sparse[:, :, None], self.size.cell_px)
        features = self.expand(cells.transpose(1, 2))
        features = features.contiguous(memory_format=torch.channels_last_3d)
        levels: list[Tensor] = []
        for encoder in self.encoders:
            if levels:
                features = functional.max_pool3d(levels[-1], kernel_size=2, ceil_mode=True)
            levels.append(encoder(features))
        return levels

    def decode(self, features: Tensor, skips: list[Tensor]) -> Tensor:
        """The finest features, from the coarsest and the finer levels of `encode`."""
        stages = zip(self.enlargers, self.decoders, reversed(skips), strict=True)
        for enlarge, decoder, skip in stages:
            _, _, depth, _, _ = skip.shape
            features = enlarge(features)[:, :, :depth]  # an odd depth was rounded up
            features = torch.cat([features, skip], dim=1)
            features = decoder(features)
        return features

    def corrected(self, sparse: Tensor, features: Tensor) -> Tensor:
        """Linear interpolation, plus the correction that the finest features give."""
        return linear(sparse, self.factor) + self._in_pixels(self.tail(features))

    def _in_pixels(self, cells: Tensor) -> Tensor:
        """From (batch, pixel of a cell, z, y, x) to (batch, z, y, x)."""
        return functional.pixel_shuffle(cells.transpose(1, 2), self.size.cell_px)[:, :, 0]


class Tdnn(Tinn):
    """Thesis 6.3.3: a ConvLSTM3D at the bottleneck carries each volume on to the next.

    The bottleneck is too coarse to steady the noise, so a learned gate also keeps part of the last
    result wherever little has changed.
    """

    remembers = True

    def __init__(self, factor: int, size: ThesisSize = ThesisSize()) -> None:  # noqa: B008
        super().__init__(factor, size)
        fine, _, coarse = size.widths
        self.bottleneck = _ConvLstm(coarse)
        self.keep = nn.Conv3d(fine + 1, out_channels=1, kernel_size=1)

    def fill(self, sparse: Tensor, state: State) -> tuple[Tensor, State]:
        *skips, deepest = self.encode(sparse)
        if state:
            previous, hidden, cell = state
        else:
            previous = None
            hidden = cell = torch.zeros_like(deepest)
        hidden, cell = self.bottleneck(deepest, hidden, cell)
        features = self.decode(deepest + hidden, skips)
        dense = self.corrected(sparse, features)
        if previous is not None:
            dense = self._steadied(dense, previous, features)
        return dense, (dense, hidden, cell)

    def _steadied(self, dense: Tensor, previous: Tensor, features: Tensor) -> Tensor:
        change = functional.avg_pool2d(dense - previous, kernel_size=5, stride=1, padding=2)
        cell_px = self.size.cell_px
        change = functional.avg_pool2d(change.abs(), cell_px)[:, None]
        gate = self.keep(torch.cat([features, change.to(features.dtype)], dim=1))
        kept = torch.sigmoid(gate - _FORGETFULNESS * change)
        return torch.lerp(dense, previous, self._in_pixels(kept.expand(-1, cell_px**2, -1, -1, -1)))


@torch.no_grad()
def _start_smooth(expand: nn.ConvTranspose3d, factor: int) -> None:
    """Make each feature change smoothly from one measured plane to the next.

    With the usual random weights, neighbouring slices of a gap begin with nothing in common, and
    the 3D convolutions learn very slowly.
    """
    inputs, outputs, *_ = expand.weight.shape
    turns = torch.pi * torch.arange(1 - factor, factor) / factor
    along_z = torch.stack([(1 + turns.cos()) / 2, turns.sin(), turns.sin().abs()])
    across = torch.randn(inputs, outputs, len(along_z), 3, 3) / (4 * inputs**0.5)
    expand.weight.copy_(torch.einsum("kz,iokyx->iozyx", along_z, across))


class _Block(nn.Module):
    def __init__(self, narrow: int, wide: int) -> None:
        super().__init__()
        self.first = nn.Conv3d(narrow, wide, kernel_size=3, padding=1)
        self.second = nn.Conv3d(wide, wide, kernel_size=3, padding=1)
        self.shortcut = nn.Conv3d(narrow, wide, kernel_size=1)

    def forward(self, features: Tensor) -> Tensor:
        change = self.second(self.first(features).relu_()).relu()
        return change + self.shortcut(features)


class _DepthAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention = nn.MultiheadAttention(width, num_heads=2, batch_first=True)

    def forward(self, features: Tensor) -> Tensor:
        columns = features.permute(0, 3, 4, 2, 1)  # (batch, y, x, z, feature)
        flat = columns.flatten(0, 2)
        attended, _ = self.attention(flat, flat, flat, need_weights=False)
        attended = attended.reshape(columns.shape)
        return features + attended.permute(0, 4, 3, 1, 2)  # back to (batch, feature, z, y, x)


class _ConvLstm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gates = nn.Conv3d(2 * width, 4 * width, kernel_size=3, padding=1)
        self.peepholes = nn.Parameter(torch.zeros(3, width, 1, 1, 1))

    def forward(self, features: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        gates = self.gates(torch.cat([features, hidden], dim=1))
        admit, forget, news, show = gates.chunk(4, dim=1)
        admit = admit + self.peepholes[0] * cell
        forget = forget + self.peepholes[1] * cell
        cell = forget.sigmoid() * cell + admit.sigmoid() * news.tanh()
        show = show + self.peepholes[2] * cell
        hidden = show.sigmoid() * cell.tanh()
        return hidden, cell
