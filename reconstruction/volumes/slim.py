"""The built-in network: a 2D U-Net that fills one gap at a time."""

import itertools
from typing import NamedTuple

import torch
from torch import Tensor, nn

from reconstruction.volumes.networks import Network, State, linear

_PLANES = 4  # around a gap
_BANDS = 5  # octaves of detail, in which planes are compared
_SURVEYED = _BANDS * (_PLANES + 1)
_SURVEY_WIDTH = 64


class Level(NamedTuple):
    """One scale of the U-Net, with half as many pixels each way as the one before it."""

    width: int  # features
    hidden: int  # features within a residual block
    blocks_down: int
    blocks_up: int


class SlimSize(NamedTuple):
    """Little is spent on fine detail, since most of it cannot be guessed."""

    levels: tuple[Level, ...] = (
        Level(32, 16, blocks_down=0, blocks_up=1),
        Level(48, 32, blocks_down=1, blocks_up=1),
        Level(64, 64, blocks_down=1, blocks_up=1),
        Level(96, 96, blocks_down=2, blocks_up=0),
    )
    head_px: int = 4  # the sides of the first and last kernels
    tail_px: int = 1
    surveys: bool = True  # whether it is told how alike the planes are as a whole


class Slim(Network):
    """Fills a gap from the four planes around it.

    Its convolutions have no biases, so a specimen twice as bright gives a result twice as bright.
    """

    size: SlimSize
    reach_px = 64
    tile_px = 896
    fills_gaps_alone = True

    def __init__(self, factor: int, size: SlimSize = SlimSize()) -> None:  # noqa: B008
        super().__init__(factor)
        self.size = size
        self.grid_px = 2 ** len(size.levels)
        widths = [level.width for level in size.levels]
        steps = list(itertools.pairwise(widths))
        margin_px = size.head_px // 2 - 1
        self.head = nn.Conv2d(_PLANES, widths[0], size.head_px, 2, margin_px, bias=False)
        self.down = nn.ModuleList(_blocks(level, level.blocks_down) for level in size.levels)
        self.halve = nn.ModuleList(_halving(fine, coarse) for fine, coarse in steps)
        self.enlarge = nn.ModuleList(_doubling(coarse, fine) for fine, coarse in steps)
        self.up = nn.ModuleList(_blocks(level, level.blocks_up) for level in size.levels)
        # The tail works at half size, and gives 2 x 2 pixels of each plane in the gap.
        outputs = 4 * (factor - 1)
        self.tail = nn.Conv2d(widths[0], outputs, size.tail_px, padding="same", bias=False)
        nn.init.zeros_(self.tail.weight)
        if size.surveys:
            last = nn.Linear(_SURVEY_WIDTH, sum(widths), bias=False)
            nn.init.zeros_(last.weight)
            self.gains = nn.Sequential(nn.Linear(_SURVEYED, _SURVEY_WIDTH), nn.ReLU(), last)

    def survey(self, sparse: Tensor, gaps: range) -> Tensor | None:
        """One cell cannot tell how long it lasts along z, but all those of a plane together can."""
        if not self.size.surveys:
            return None
        return _likeness(_windows(self.padded(sparse), gaps))

    def fill_gaps(
        self, sparse: Tensor, state: State, gaps: range, survey: Tensor | None
    ) -> tuple[Tensor, State]:
        windows = _windows(sparse, gaps).contiguous(memory_format=torch.channels_last)
        gains = self._gains(survey)
        features = self._from_level(0, self.head(windows), gains)
        corrections = _in_pixels(self.tail(features))

        dense = linear(sparse[:, gaps.start : gaps.stop + 1], self.factor)
        by_gap = dense[:, :-1].unflatten(1, (len(gaps), self.factor))
        inferred = by_gap[:, :, 1:]  # each gap starts with a measured plane
        inferred += corrections.view(inferred.shape)
        return dense, ()

    def _gains(self, survey: Tensor | None) -> list[Tensor]:
        """Of each level's features."""
        if survey is None:
            return []
        gains = 1 + self.gains(survey)[..., None, None]
        return list(gains.split([level.width for level in self.size.levels], dim=1))

    def _from_level(self, level: int, features: Tensor, gains: list[Tensor]) -> Tensor:
        """Down through this level and all coarser ones, and up again."""
        if gains:
            features = features * gains[level]
        features = self.down[level](features)
        if level < len(self.halve):
            coarse = self._from_level(level + 1, self.halve[level](features), gains)
            features = self.enlarge[level](coarse).add_(features)
        return self.up[level](features)


def _windows(sparse: Tensor, gaps: range) -> Tensor:
    """(batch and gap, plane, y, x). At a stack's end, the last plane is repeated."""
    offsets = torch.arange(_PLANES, device=sparse.device) - 1  # from a gap's first plane
    around = torch.arange(gaps.start, gaps.stop, device=sparse.device)[:, None] + offsets
    return sparse[:, around.clamp(0, sparse.shape[1] - 1)].flatten(0, 1)


def _likeness(windows: Tensor) -> Tensor:
    """For each band: how neighbouring planes correlate, its share, and which end has more of it."""
    images = windows - windows.mean(dim=(2, 3), keepdim=True)
    products = []
    with torch.autocast(windows.device.type, enabled=False):
        for band in range(_BANDS):
            images = _halved(images) if band else images
            pixels = images.flatten(2)
            products.append(pixels @ pixels.transpose(1, 2) / pixels.shape[-1])
    # A band is what one level of the pyramid has beyond the next. (window, band, plane, plane)
    bands = -torch.stack([*products, torch.zeros_like(products[0])], dim=1).diff(dim=1)
    powers = bands.diagonal(dim1=2, dim2=3).clamp_min(0)
    powers = powers + 1e-6 * powers.mean(dim=(1, 2), keepdim=True) + 1e-20
    sizes = powers.sqrt()
    correlations = bands.diagonal(1, dim1=2, dim2=3) / (sizes[..., 1:] * sizes[..., :-1])
    _, first, last, _ = powers.unbind(dim=2)
    shares = (first + last) / (first + last).sum(dim=1, keepdim=True)
    balance = (first - last) / (first + last)
    # Each kind of feature is brought to about the range from -1 to 1.
    correlations = 3 * correlations.clamp(-1, 1).flatten(1) - 1
    shares = 4 * shares.sqrt() - 1.5
    return torch.cat([correlations, shares, balance], dim=1)


def _halved(images: Tensor) -> Tensor:
    """Means of 2 x 2 pixels. On a CPU this is eight times as quick as pooling."""
    rows = images[..., :-1:2, :] + images[..., 1::2, :]
    return (rows[..., :-1:2] + rows[..., 1::2]) / 4


def _in_pixels(cells: Tensor) -> Tensor:
    """As `pixel_shuffle` by 2, which is slow on a CPU."""
    windows, _, rows, columns = cells.shape
    by_place = cells.view(windows, -1, 2, 2, rows, columns).transpose(2, 4)
    left, right = by_place.unbind(dim=3)  # (window, plane, row of cells, row in it, cell)
    return torch.stack([left, right], dim=-1).reshape(windows, -1, 2 * rows, 2 * columns)


def _blocks(level: Level, count: int) -> nn.Module:
    return nn.Sequential(*(_Residual(level.width, level.hidden) for _ in range(count)))


def _halving(inputs: int, outputs: int) -> nn.Module:
    return nn.Conv2d(inputs, outputs, kernel_size=2, stride=2, bias=False)


def _doubling(inputs: int, outputs: int) -> nn.Module:
    return nn.ConvTranspose2d(inputs, outputs, kernel_size=2, stride=2, bias=False)


class _Residual(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, hidden, kernel_size=3, padding=1, bias=False)
        self.second = nn.Conv2d(hidden, width, kernel_size=3, padding=1, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        change = self.second(self.first(features).relu_())
        return change.add_(features)
