"""The network, which repaints the wedge of the spectrum that stripes have corrupted."""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

_WIDTH = 16
_NEIGHBOURS = 16
_WEDGE_DEG = 29
_DISC_RADIUS = 32
_RING_WIDTH = 11


class WedgeNetwork(nn.Module):
    """For one image of odd sides, whose stripes have these slopes."""

    def __init__(self, image: Tensor, slopes: Sequence[float]) -> None:
        super().__init__()
        self._shape, half = image.shape, image.numel() // 2
        ky, kx = (
            k.flatten()[:half]
            for k in torch.meshgrid(*(torch.arange(n) - n // 2 for n in image.shape), indexing="ij")
        )
        radius, fy, fx = torch.hypot(ky.float(), kx.float()), ky / len(image), kx / image.shape[1]
        corrupted = radius < _DISC_RADIUS
        differences = []
        for slope in slopes:
            turn = math.atan(slope)
            across, along = (
                fy * math.cos(turn) - fx * math.sin(turn),
                fx * math.cos(turn) + fy * math.sin(turn),
            )
            corrupted |= (torch.atan(kx / ky) + turn).abs() < math.radians(_WEDGE_DEG)
            differences.append(
                torch.stack([1 - torch.exp(-2j * math.pi * f) for f in (across, along)])
            )
        rings = (radius // _RING_WIDTH).long()
        sizes, own = torch.bincount(rings), rings[corrupted, None]
        draws = (sizes.cumsum(0) - sizes)[own] + (
            torch.rand(len(own), _NEIGHBOURS) * sizes[own]
        ).long()
        spectrum = torch.fft.fftshift(torch.fft.fft2(image)).flatten()
        self.spectrum, self.mean = (
            nn.Buffer(part) for part in (spectrum[:half, None], spectrum[half, None])
        )
        self.corrupted, self.neighbours = (
            nn.Buffer(corrupted.nonzero()[:, 0]),
            nn.Buffer(rings.argsort()[draws]),
        )
        self.differences = nn.Buffer(torch.stack(differences)[..., None])
        self.embed, self.shortcut = _Layers(1, _WIDTH, _WIDTH), _Layers(1, _WIDTH)
        self.edges = _weights((len(own), _NEIGHBOURS, 1), 1 / _NEIGHBOURS)
        self.edge_units = nn.ModuleList(_Layers(*[_WIDTH] * 3) for _ in slopes)
        self.merge_units = nn.ModuleList(_Layers(*[_WIDTH] * 3) for _ in slopes)
        self.head = _Layers(_WIDTH * len(slopes), _WIDTH, _WIDTH, 1)
        self.offset = nn.Parameter(torch.zeros(()))

    def forward(self) -> Tensor:
        measured = _activate(self.embed(self.spectrum) + self.shortcut(self.spectrum))
        borrowed = measured.index_select(0, self.neighbours.flatten()).view(
            *self.neighbours.shape, -1
        )
        repainted = measured.index_put((self.corrupted,), (self.edges * borrowed).sum(dim=1))
        features = []
        for (across, along), edge, merge in zip(
            self.differences, self.edge_units, self.merge_units, strict=True
        ):
            # One split-Bregman step: only gradients across the stripes come from the repainting.
            both = _activate(across.conj() * edge(across * repainted))
            both = both + _activate(along.conj() * edge(along * measured))
            features.append(_activate(merge(both) / (across.abs() ** 2 + along.abs() ** 2)))
        half = self.head(torch.cat(features, dim=1))[:, 0]
        whole = torch.cat([half, self.mean, half.flip(0).conj()]).view(self._shape)
        return torch.fft.ifft2(torch.fft.ifftshift(whole)).real + self.offset


class _Layers(nn.Module):
    def __init__(self, *widths: int) -> None:
        super().__init__()
        self.weights = nn.ParameterList(
            _weights(pair, 1 / pair[0]) for pair in itertools.pairwise(widths)
        )
        self.biases = nn.ParameterList(_weights((width,), 1e-3) for width in widths[1:])

    def forward(self, features: Tensor) -> Tensor:
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            features = torch.addmm(bias, _activate(features) if layer else features, weight)
        return features


def _weights(shape: tuple[int, ...], modulus: float) -> nn.Parameter:
    return nn.Parameter(torch.polar(torch.full(shape, modulus), 2 * math.pi * torch.rand(shape)))


def _activate(values: Tensor) -> Tensor:
    return torch.view_as_complex(functional.relu(torch.view_as_real(values.resolve_conj())))
