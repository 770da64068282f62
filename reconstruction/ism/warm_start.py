"""Live frames that start from the last one, for as long as the sample holds still."""

from collections import deque

import cv2
import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from reconstruction.ism.deconvolution import Deconvolution

_CHANGE_SIGMAS = 5.5
_CHANGE_SCALES_PX = (2, 8)


class WarmStarted:
    """Keeps half of the last frame's progress, so that noise cannot build up from frame to frame.

    Any change that stands out from shot noise, anywhere, means a cold start: nothing that has
    visibly gone is carried over.
    """

    def __init__(self, method: Deconvolution) -> None:
        self._method = method
        self._last: tuple[NDArray[np.float32], Tensor] | None = None
        self.was_warm = False

    def __call__(self, counts: NDArray[np.float32]) -> NDArray[np.float32]:
        method, light = self._method, counts.sum(axis=-1)
        mean = max(float(light.mean()) / counts.shape[-1], 1e-12)
        solver = method.solver_for(counts.shape[:-1])
        measured = solver.model.pack(counts).div_(mean)
        start, updates = None, method.iterations
        self.was_warm = (
            self._last is not None and updates > 1 and not _changed(self._last[0], light)
        )
        if self._last and self.was_warm:
            # Progress is the logarithm's distance from the flat start.
            start, updates = (
                (self._last[1].clamp_min(1e-6) * solver.flat_start()).sqrt(),
                updates // 2,
            )
        estimate = deque(solver.fast(measured, updates, start), 1)[0]
        self._last = light, estimate
        return method.in_counts(estimate, mean)[0]


def _changed(before: NDArray[np.float32], now: NDArray[np.float32]) -> bool:
    for sigma_px in _CHANGE_SCALES_PX:
        difference, total = (
            cv2.GaussianBlur(image, (0, 0), sigma, borderType=cv2.BORDER_CONSTANT)
            for image, sigma in ((now - before, sigma_px), (now + before, sigma_px / 2**0.5))
        )
        variance = (total + 0.1) / (4 * np.pi * sigma_px**2)
        if (difference**2 / variance).max() > _CHANGE_SIGMAS**2:
            return True
    return False
