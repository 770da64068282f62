"""Daubechies' wavelet transform of images (y, x), and its inverse."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

LEVELS = 6
# The low-pass filters.
DB2 = (0.48296291, 0.83651630, 0.22414387, -0.12940952)
DB4 = (0.230378, 0.714847, 0.630881, -0.027984, -0.187035, 0.030841, 0.032883, -0.010597)


class Wavelet:
    """One level of the orthogonal transform that has this low-pass filter."""

    def __init__(self, low_pass: Sequence[float], device: torch.device) -> None:
        low = torch.tensor(low_pass, device=device)
        high = low.flip(0)
        high[1::2] *= -1
        pairs = itertools.product((low, high), repeat=2)
        self._kernels = torch.stack([torch.outer(y, x) for y, x in pairs])[:, None]
        self._margin_px = len(low_pass) - 2

    def split(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """The approximation at half the size, and the details (band, y, x), the diagonal last."""
        height, width = image.shape
        margin = self._margin_px
        # An odd side is made even, or its last pixel could not be recovered.
        margins = [margin, margin + width % 2, margin, margin + height % 2]
        padded = functional.pad(image[None], margins, mode="replicate")
        bands = functional.conv2d(padded, self._kernels, stride=2)
        return bands[0], bands[1:]

    def join(self, approximation: Tensor, details: Tensor, shape: Sequence[int]) -> Tensor:
        """Undo the `split` of an image of that shape."""
        height, width = shape
        bands = torch.cat([approximation[None], details])
        padded = functional.conv_transpose2d(bands, self._kernels, stride=2)[0]
        margin = self._margin_px
        return padded[margin : margin + height, margin : margin + width]
