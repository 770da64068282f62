"""What the network minimises: stripe-like edges, and any change but a gain that is smooth."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

SHRINK = 3  # of the grid, along the light
LINE_PX = 49
_DB4 = (0.230378, 0.714847, 0.630881, -0.027984, -0.187035, 0.030841, 0.032883, -0.010597)


class StripeLoss:
    def __init__(self, image: Tensor, known: Tensor, slopes: Sequence[float], bright: bool) -> None:
        self._image, self._bright = image, bright
        self._window = 2 * (len(image) // 20) + 1
        self._anchors = (
            image
            == functional.max_pool2d(image[None], (self._window, 1), 1, (self._window // 2, 0))[0]
        )
        self._anchors[:, 1::2] = False
        self._fine = _Edges(image, known, slopes)
        self._wide = _Edges(_shrunk(image), _shrunk(known), [slope / SHRINK for slope in slopes])

    def __call__(self, found: Tensor) -> Tensor:
        change = found - self._image
        smooth = change[None]
        for _ in range(2):
            smooth = functional.avg_pool1d(
                smooth, LINE_PX, 1, LINE_PX // 2, count_include_pad=False
            )
        rough = functional.interpolate(smooth - change, scale_factor=SHRINK, mode="linear")
        total = _wavelet_norm(rough) + self._edges(found)
        if self._bright:
            return (
                total
                + 10
                * (guided(found, self._window, 1) - guided(self._image, self._window, 1))
                .abs()
                .sum()
            )
        # Holding the brightest pixels still is what lifts the shadows up to them.
        return total + self._edges(torch.where(self._anchors, self._image, found))

    def _edges(self, found: Tensor) -> Tensor:
        return self._fine(found) + self._wide(_shrunk(found))


def guided(image: Tensor, radius: int | tuple[int, int], epsilon: float) -> Tensor:
    """The image, filtered with itself as the guide."""
    rows, columns = (radius, radius) if isinstance(radius, int) else radius

    def mean(values: Tensor) -> Tensor:
        for reach in (rows, columns):
            values = functional.avg_pool1d(
                values.T[None], 2 * reach + 1, 1, reach, count_include_pad=False
            )[0]
        return values

    level = mean(image)
    variance = (mean(image**2) - level**2).clamp_min(0)
    slope = variance / (variance + epsilon)
    return mean(slope) * image + mean(level * (1 - slope))


class _Edges:
    """The total-variation and Hessian terms. Each pixel takes the angle that fits it best."""

    def __init__(self, image: Tensor, known: Tensor, slopes: Sequence[float]) -> None:
        self._size = (len(image) + 12, image.shape[1] + 12)
        kernels = torch.stack([_derivatives(slope) for slope in slopes]).to(image.device)
        self._transfer = torch.fft.rfft2(kernels, self._size)
        with torch.no_grad():
            own = self._filtered(image)  # (angle, [across, along, twice each, mixed], y, x)
            likeness = torch.atan2(own[:, [0, 2]].abs(), own[:, [1, 3]].abs()) ** 10
            first, second = (
                functional.max_pool2d(likeness[:, k], n, 1, n // 2) for k, n in enumerate((7, 13))
            )
            best = first == first.amax(dim=0)
            best = best / best.sum(dim=0)
            steady = [torch.ones_like(first) * w.amax(dim=0).mean() for w in (first, second)]
            weights = [first * known, steady[0], second * known, steady[1], 2 * steady[1]]
            self._weights = torch.stack(weights, dim=1) * best[:, None]
            self._target = own * torch.tensor([0, 1, 0, 1, 1], device=image.device)[:, None, None]

    def __call__(self, found: Tensor) -> Tensor:
        return (self._weights * (self._filtered(found) - self._target).abs()).sum()

    def _filtered(self, image: Tensor) -> Tensor:
        padded = functional.pad(image[None], (6, 6, 6, 6), mode="replicate")[0]
        return torch.fft.irfft2(torch.fft.rfft2(padded) * self._transfer, self._size)[..., 12:, 12:]


def _derivatives(slope: float) -> Tensor:
    y, x = torch.meshgrid(*[torch.arange(-3.0, 4)] * 2, indexing="ij")
    cos, sin = math.cos(math.atan(slope)), math.sin(math.atan(slope))
    across, along = (
        -t * torch.exp(-(x**2 + y**2) / 2) for t in (y * cos - x * sin, x * cos + y * sin)
    )
    seconds = [
        functional.conv2d(a[None, None], b.flip(0, 1)[None, None], padding=6)[0, 0]
        for a, b in ((across, across), (along, along), (across, along))
    ]
    seconds = [kernel * across.abs().sum() / kernel.abs().sum() for kernel in seconds]
    return torch.stack([*(functional.pad(k, (3, 3, 3, 3)) for k in (across, along)), *seconds])


def _shrunk(image: Tensor) -> Tensor:
    return functional.avg_pool2d(image[None], (SHRINK, 1))[0]


def _wavelet_norm(image: Tensor) -> Tensor:
    low = torch.tensor(_DB4, device=image.device)
    pair = torch.stack([low, low.flip(0) * (1 - 2 * (torch.arange(8, device=image.device) % 2))])
    kernels = (pair[:, None, :, None] * pair[None, :, None, :]).reshape(4, 1, 8, 8)
    total = image.new_zeros(())
    for _ in range(6):
        bands = functional.conv2d(
            functional.pad(image, (6, 6, 6, 6), mode="replicate"), kernels, stride=2
        )
        image, total = bands[:1], total + 20 * (bands[1:].abs().sum() + bands[3].abs().sum())
    return total
