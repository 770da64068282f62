"""The network, which repaints the wedge of the spectrum that stripes have corrupted."""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from reconstruction.progress import Heartbeat

WEDGE_DEG = 29  # to either side of the stripes' line in the spectrum
_WIDTH = 16  # features of each frequency
_NEIGHBOURS = 16
_NODES_AT_ONCE = 65_536  # their neighbours' features take 134 MB
# These two are in waves across the image.
_DISC_RADIUS = 32  # within it, every frequency counts as corrupted
_RING_WIDTH = 11


class WedgeNetwork(nn.Module):
    """A graph network that makes a destriped version of one image (y, x), whose sides are odd.

    Its nodes are the first half of the centred spectrum, which the other half mirrors. Each
    corrupted node is repainted from random neighbours that are about as far from the origin.
    """

    def __init__(
        self, image: Tensor, slopes: Sequence[float], wedge_deg: float, heartbeat: Heartbeat
    ) -> None:
        super().__init__()
        self._shape = image.shape
        height, width = image.shape
        ky, kx = _half_of_the_frequencies(height, width)
        radius = torch.hypot(ky.float(), kx.float())
        corrupted = radius < _DISC_RADIUS
        differences = []
        for slope in slopes:
            turn = math.atan(slope)
            corrupted |= in_wedge(ky, kx, turn, wedge_deg)
            differences.append(_differences(ky / height, kx / width, turn))
            heartbeat()

        spectrum = torch.fft.fftshift(torch.fft.fft2(image)).flatten()
        origin = len(spectrum) // 2
        self.spectrum = nn.Buffer(spectrum[:origin, None])
        self.mean = nn.Buffer(spectrum[origin, None])
        self.corrupted = nn.Buffer(corrupted.nonzero()[:, 0])
        self.neighbours = nn.Buffer(_neighbours(radius, corrupted))
        self.differences = nn.Buffer(torch.stack(differences)[..., None])
        heartbeat()

        self.embed = _Layers(1, _WIDTH, _WIDTH)
        self.shortcut = _Layers(1, _WIDTH)
        self.edges = _weights((*self.neighbours.shape, 1), modulus=1 / _NEIGHBOURS)
        self.edge_units = nn.ModuleList(_Layers(_WIDTH, _WIDTH, _WIDTH) for _ in slopes)
        self.merge_units = nn.ModuleList(_Layers(_WIDTH, _WIDTH, _WIDTH) for _ in slopes)
        self.head = _Layers(_WIDTH * len(slopes), _WIDTH, _WIDTH, 1)
        self.offset = nn.Parameter(torch.zeros(()))

    def forward(self) -> Tensor:
        measured = _activate(self.embed(self.spectrum) + self.shortcut(self.spectrum))
        repainted = measured.index_put((self.corrupted,), self._mixed(measured))
        features = []
        for (across, along), edge, merge in zip(
            self.differences, self.edge_units, self.merge_units, strict=True
        ):
            # One split-Bregman step: only gradients across the stripes come from the repainting.
            both = _activate(across.conj() * edge(across * repainted))
            both = both + _activate(along.conj() * edge(along * measured))
            laplacian = across.abs() ** 2 + along.abs() ** 2
            features.append(_activate(merge(both) / laplacian))
        half = self.head(torch.cat(features, dim=1))[:, 0]
        other_half = half.flip(0).conj()
        spectrum = torch.cat([half, self.mean, other_half]).view(self._shape)
        image = torch.fft.ifft2(torch.fft.ifftshift(spectrum))
        return image.real + self.offset

    def _mixed(self, measured: Tensor) -> Tensor:
        """Each corrupted node's weighted sum of its neighbours' features."""
        sums = []
        for neighbours, edges in zip(
            self.neighbours.split(_NODES_AT_ONCE), self.edges.split(_NODES_AT_ONCE), strict=True
        ):
            borrowed = measured.index_select(0, neighbours.flatten())
            borrowed = borrowed.view(-1, _NEIGHBOURS, _WIDTH)
            sums.append((edges * borrowed).sum(dim=1))
        return torch.cat(sums)


def in_wedge(ky: Tensor, kx: Tensor, turn_rad: float, wedge_deg: float) -> Tensor:
    """Which frequencies lie within `wedge_deg` of the line of stripes that are turned so far."""
    off_line_rad = torch.atan2(kx.float(), ky.float()) + turn_rad
    # The sine repeats every half turn, as a line does, so a wide wedge goes on past the kx axis.
    return off_line_rad.sin().abs() < math.sin(math.radians(wedge_deg))


class _Layers(nn.Module):
    """Fully connected complex layers, with these numbers of features from input to output."""

    def __init__(self, *widths: int) -> None:
        super().__init__()
        self.weights = nn.ParameterList(
            _weights((inputs, outputs), modulus=1 / inputs)
            for inputs, outputs in itertools.pairwise(widths)
        )
        self.biases = nn.ParameterList(_weights((width,), modulus=1e-3) for width in widths[1:])

    def forward(self, features: Tensor) -> Tensor:
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            if layer > 0:
                features = _activate(features)
            if features.is_cuda and len(bias) == 1:
                # cuBLAS takes longer over this one's gradient than over the rest of the network.
                features = (features * weight.T).sum(dim=1, keepdim=True) + bias
            else:
                features = torch.addmm(bias, features, weight)
        return features


def _half_of_the_frequencies(height: int, width: int) -> tuple[Tensor, Tensor]:
    """ky and kx, in waves across the image, of a centred, flattened spectrum up to its origin."""
    rows = torch.arange(height) - height // 2
    columns = torch.arange(width) - width // 2
    ky, kx = torch.meshgrid(rows, columns, indexing="ij")
    origin = height * width // 2
    return ky.flatten()[:origin], kx.flatten()[:origin]


def _differences(fy: Tensor, fx: Tensor, turn_rad: float) -> Tensor:
    """The transfer functions 1 − exp(−2πi f) of one pixel's step across stripes, and along them."""
    cos = math.cos(turn_rad)
    sin = math.sin(turn_rad)
    across = fy * cos - fx * sin
    along = fx * cos + fy * sin
    frequencies = torch.stack([across, along])
    return 1 - torch.exp(-2j * math.pi * frequencies)


def _neighbours(radius: Tensor, corrupted: Tensor) -> Tensor:
    """(corrupted node, neighbour): nodes drawn at random from each one's own ring."""
    rings = (radius // _RING_WIDTH).long()
    by_ring = rings.argsort()
    sizes = torch.bincount(rings)
    firsts = sizes.cumsum(0) - sizes
    own = rings[corrupted, None]
    draws = torch.rand(len(own), _NEIGHBOURS) * sizes[own]
    return by_ring[firsts[own] + draws.long()]


def _weights(shape: tuple[int, ...], modulus: float) -> nn.Parameter:
    """Complex weights with random phases."""
    phases = 2 * math.pi * torch.rand(shape)
    return nn.Parameter(torch.polar(torch.full(shape, modulus), phases))


def _activate(values: Tensor) -> Tensor:
    """A ReLU on the real and imaginary parts separately."""
    parts = torch.view_as_real(values.resolve_conj())
    return torch.view_as_complex(functional.relu(parts))
