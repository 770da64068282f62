"""Filters of images (y, x), whose time does not depend on the size of their window."""

import torch
from torch import Tensor
from torch.nn import functional


def guided(image: Tensor, radii_px: tuple[int, int], epsilon: float) -> Tensor:
    """The image, filtered with itself as the guide, in windows of these radii (y, x).

    Detail is kept by the factor variance / (variance + epsilon).
    """

    def mean(values: Tensor) -> Tensor:
        for radius_px in radii_px:
            values = mean_along_rows(values.T, radius_px)
        return values

    level = mean(image)
    variance = (mean(image**2) - level**2).clamp_min(0)
    slope = variance / (variance + epsilon)
    return mean(slope) * image + mean(level * (1 - slope))


def mean_along_rows(image: Tensor, radius_px: int) -> Tensor:
    """The running mean, over as much of each window as lies inside the image."""
    length_px = 2 * radius_px + 1

    def sums(values: Tensor) -> Tensor:
        running = functional.pad(values, [radius_px + 1, radius_px]).cumsum(dim=-1)
        return running[..., length_px:] - running[..., :-length_px]

    return sums(image) / sums(torch.ones_like(image[0]))
