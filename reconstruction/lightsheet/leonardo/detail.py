"""Giving back the detail that the illumination prior has changed. Images are (y, x)."""

import numpy as np
import torch
from torch import Tensor

from reconstruction.filters import Image
from reconstruction.lightsheet.leonardo.upsampling import steady_part
from reconstruction.lightsheet.leonardo.wavelets import DB2, LEVELS, Wavelet
from reconstruction.progress import OnProgress, part_of

_MOST_FACTOR = 1.5  # wavelets ring, which would swamp a dark pixel beside a bright one


def with_detail(
    decades: Image, lasting: Image, steady: Image, kernel_px: int, on_progress: OnProgress
) -> Image:
    """The prior's change `lasting`, mended where guided upsampling's `steady` kept more detail.

    In linear intensity, each wavelet detail must lie between the input's and guided upsampling's.
    So one that upsampling did not shrink gets at least the input's size back.
    """
    light = 10 ** (decades - decades.max())
    destriped = light * 10**lasting
    restored = _restored(light, lasting, steady, on_progress=part_of(on_progress, 0, 0.5))
    factor = (restored / destriped).clip(1 / _MOST_FACTOR, _MOST_FACTOR)
    given_back = np.log10(factor)
    # What is steady along the light is no detail, but a stripe that only the prior has found.
    stripes = steady_part(given_back, kernel_px, part_of(on_progress, 0.5, 1))
    return np.asarray(lasting + given_back - stripes, np.float32)


def _restored(light: Image, lasting: Image, steady: Image, on_progress: OnProgress) -> Image:
    wavelet = Wavelet(DB2, torch.device("cpu"))

    def details(change: Image) -> list[Tensor]:
        """Those of the changed image, as they would be at the destriped one's brightness."""
        on_progress(0)
        image = torch.from_numpy(light * 10**change)
        missing_decades = torch.from_numpy(lasting - change)
        levels = []
        for _ in range(LEVELS):
            image, bands = wavelet.split(image)
            missing_decades = wavelet.split(missing_decades)[0] / 2  # each level doubles a mean
            levels.append(bands * 10**missing_decades)
        return levels

    measured = details(np.zeros_like(light))
    upsampled = details(steady)

    def restore(image: Tensor, level: int) -> Tensor:
        if level == LEVELS:
            return image
        on_progress(level / LEVELS)
        approximation, bands = wavelet.split(image)
        least = torch.minimum(measured[level], upsampled[level])
        most = torch.maximum(measured[level], upsampled[level])
        return wavelet.join(
            restore(approximation, level + 1), bands.clamp(least, most), image.shape
        )

    return restore(torch.from_numpy(light * 10**lasting), level=0).numpy()
