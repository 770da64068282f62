"""What the network minimises: stripe-like edges, and any change but a gain that is smooth.

Images are (y, x), in decades. A stripe's slope is how many rows it descends in each column.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from reconstruction.lightsheet.leonardo.smoothing import guided, mean_along_rows
from reconstruction.lightsheet.leonardo.wavelets import DB4, LEVELS, Wavelet
from reconstruction.progress import Heartbeat

SHRINK = 3  # of the grid, along the light
_STEADY_RADIUS = 24  # in columns of the grid, over which a gain should be steady
_ROUGHNESS_COST = 20
_BRIGHTNESS_COST = 10
_REACH_PX = 6  # of the second derivatives' kernels; the first ones reach half as far
# The order of the derivatives, which are taken across and along the stripes.
_ACROSS, _ALONG, _TWICE_ACROSS, _TWICE_ALONG, _MIXED = range(5)


class StripeLoss:
    """Scores a destriped version of `image`: lower is better. `known` is 1 where it is trusted."""

    def __init__(
        self,
        image: Tensor,
        known: Tensor,
        slopes: Sequence[float],
        bright: bool,
        heartbeat: Heartbeat,
    ) -> None:
        self._image = image
        self._bright = bright
        reach = len(image) // 20
        self._window = 2 * reach + 1
        brightest = functional.max_pool2d(
            image[None], kernel_size=(self._window, 1), stride=1, padding=(reach, 0)
        )
        self._anchors = image == brightest[0]
        self._anchors[:, 1::2] = False
        heartbeat()
        self._measured_brightness = self._brightness(image)
        self._wavelet = Wavelet(DB4, image.device)
        self._fine = _Edges(image, known, slopes, heartbeat)
        shrunk_slopes = [slope / SHRINK for slope in slopes]
        self._wide = _Edges(_shrunk(image), _shrunk(known), shrunk_slopes, heartbeat)

    def __call__(self, found: Tensor) -> Tensor:
        total = _roughness(found - self._image, self._wavelet) + self._edges(found)
        if self._bright:
            # With stripes of both signs, the local brightness is what should stay.
            drift = self._brightness(found) - self._measured_brightness
            return total + _BRIGHTNESS_COST * drift.abs().sum()
        # Holding the brightest pixels still is what lifts the shadows up to them.
        anchored = torch.where(self._anchors, self._image, found)
        return total + self._edges(anchored)

    def _brightness(self, image: Tensor) -> Tensor:
        return guided(image, radii_px=(self._window, self._window), epsilon=1)

    def _edges(self, found: Tensor) -> Tensor:
        return self._fine(found) + self._wide(_shrunk(found))


class _Edges:
    """The total-variation and Hessian terms. Each pixel takes the angle that fits it best.

    Derivatives across the stripes should vanish, and all others stay as they are in the image.
    """

    def __init__(
        self, image: Tensor, known: Tensor, slopes: Sequence[float], heartbeat: Heartbeat
    ) -> None:
        height, width = image.shape
        self._size = (height + 2 * _REACH_PX, width + 2 * _REACH_PX)
        self._transfers = []
        by_angle = []
        for slope in slopes:
            heartbeat()
            transfer = torch.fft.rfft2(_derivative_kernels(slope).to(image.device), self._size)
            self._transfers.append(transfer)
            by_angle.append(self._derivatives(self._spectrum(image), transfer))
        heartbeat()
        self._targets = torch.stack(by_angle)
        self._weights = _edge_weights(self._targets, known, heartbeat)
        self._targets[:, [_ACROSS, _TWICE_ACROSS]] = 0

    def __call__(self, found: Tensor) -> Tensor:
        spectrum = self._spectrum(found)
        total = found.new_zeros(())
        # An angle at a time, so that a large slice can be cancelled between them.
        for transfer, target, weights in zip(
            self._transfers, self._targets, self._weights, strict=True
        ):
            misfit = (self._derivatives(spectrum, transfer) - target).abs()
            total = total + (weights * misfit).sum()
        return total

    def _spectrum(self, image: Tensor) -> Tensor:
        padded = functional.pad(image[None], [_REACH_PX] * 4, mode="replicate")[0]
        spectrum: Tensor = torch.fft.rfft2(padded)
        return spectrum

    def _derivatives(self, spectrum: Tensor, transfer: Tensor) -> Tensor:
        """(derivative, y, x)"""
        filtered: Tensor = torch.fft.irfft2(spectrum * transfer, self._size)
        margin = 2 * _REACH_PX
        return filtered[..., margin:, margin:]


def _edge_weights(derivatives: Tensor, known: Tensor, heartbeat: Heartbeat) -> Tensor:
    """How much each of the derivatives (angle, derivative, y, x) counts."""
    across = derivatives[:, [_ACROSS, _TWICE_ACROSS]].abs()
    along = derivatives[:, [_ALONG, _TWICE_ALONG]].abs()
    # High only where an edge runs almost exactly along the light.
    likeness = torch.atan2(across, along) ** 10
    heartbeat()
    first = _nearby_maximum(likeness[:, 0], _REACH_PX // 2)
    heartbeat()
    second = _nearby_maximum(likeness[:, 1], _REACH_PX)
    heartbeat()
    is_best_angle = first == first.amax(dim=0)
    angle_share = is_best_angle / is_best_angle.sum(dim=0)

    usual_second = second.amax(dim=0).mean()
    weights = derivatives.new_empty(derivatives.shape)
    weights[:, _ACROSS] = first * known
    weights[:, _ALONG] = first.amax(dim=0).mean()
    weights[:, _TWICE_ACROSS] = second * known
    weights[:, _TWICE_ALONG] = usual_second
    weights[:, _MIXED] = 2 * usual_second
    return weights * angle_share[:, None]


def _derivative_kernels(slope: float) -> Tensor:
    """(derivative, y, x), of a Gaussian of 1 pixel that is turned to lie along the stripes."""
    reach = _REACH_PX // 2
    offsets = torch.arange(-reach, reach + 1, dtype=torch.float32)
    y, x = torch.meshgrid(offsets, offsets, indexing="ij")
    cos = math.cos(math.atan(slope))
    sin = math.sin(math.atan(slope))
    gaussian = torch.exp(-(x**2 + y**2) / 2)
    across = -(y * cos - x * sin) * gaussian
    along = -(x * cos + y * sin) * gaussian

    kernels = [functional.pad(kernel, [reach] * 4) for kernel in (across, along)]
    for first, second in ((across, across), (along, along), (across, along)):
        both = _convolved(first, second)
        norm = both.abs().sum()
        kernels.append(both * across.abs().sum() / norm)
    return torch.stack(kernels)


def _convolved(first: Tensor, second: Tensor) -> Tensor:
    images = first[None, None]
    kernels = second.flip(0, 1)[None, None]
    return functional.conv2d(images, kernels, padding=_REACH_PX).squeeze()


def _roughness(change: Tensor, wavelet: Wavelet) -> Tensor:
    """The size of whatever in a change is not steady along the light."""
    smooth = mean_along_rows(change, _STEADY_RADIUS)
    smooth = mean_along_rows(smooth, _STEADY_RADIUS)
    rough = functional.interpolate((smooth - change)[None], scale_factor=SHRINK, mode="linear")
    return _wavelet_norm(rough[0], wavelet)


def _wavelet_norm(image: Tensor, wavelet: Wavelet) -> Tensor:
    """The sum of the magnitudes of its wavelet details. The diagonal ones count twice."""
    total = image.new_zeros(())
    for _ in range(LEVELS):
        image, details = wavelet.split(image)
        sizes = details.abs()
        total = total + sizes.sum() + sizes[-1].sum()
    return _ROUGHNESS_COST * total


def _nearby_maximum(images: Tensor, reach: int) -> Tensor:
    size = 2 * reach + 1
    images = functional.max_pool2d(images, (size, 1), stride=1, padding=(reach, 0))
    return functional.max_pool2d(images, (1, size), stride=1, padding=(0, reach))


def _shrunk(image: Tensor) -> Tensor:
    """The image with fewer rows, in which wide stripes are thin."""
    return functional.avg_pool2d(image[None], (SHRINK, 1))[0]
