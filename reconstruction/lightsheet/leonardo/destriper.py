"""Leonardo's stripe removal for one slice, as it lies in its file."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reconstruction.filters import Image
from reconstruction.lightsheet.directions import lit_from_left, logarithm, turned_back
from reconstruction.lightsheet.leonardo.fit import fit_shadows
from reconstruction.lightsheet.leonardo.network import WEDGE_DEG
from reconstruction.lightsheet.leonardo.upsampling import KERNEL_PX
from reconstruction.lightsheet.stripes import LEAST_KNOWN_SHARE, MOST_GAIN, Stripes
from reconstruction.progress import OnProgress, ignore_progress


@dataclass(frozen=True)
class LeonardoDestriper:
    """Removes stripes from slices that were lit from one `side`, such as "left" or "left-right".

    Angles are clockwise from the direction of the light. The network repaints the spectrum within
    `wedge_deg` of the stripes' line, and a stripe must last for about half of `kernel_px`.
    """

    side: str
    angles_deg: tuple[float, ...]
    stripes: Stripes
    wedge_deg: float = WEDGE_DEG
    kernel_px: int = KERNEL_PX

    def __call__(
        self,
        image: NDArray[Any],
        known: NDArray[np.bool_],
        offset: float = 0,
        on_progress: OnProgress = ignore_progress,
    ) -> Image:
        """The slice (y, x), with a gain applied to its counts above the camera's `offset`.

        Pixels that are not `known`, or not finite, stay as they are and do not affect the others.
        """
        on_progress(0)
        result = image.astype(np.float32)
        known = known & np.isfinite(result)
        light = result - np.float32(offset)
        if _has_nothing_to_fit(light, known):
            on_progress(1)
            return result

        gain = self._gain(light, known, on_progress)
        result[known] = light[known] * gain[known] + offset
        on_progress(1)
        return result

    def _gain(self, light: Image, known: NDArray[np.bool_], on_progress: OnProgress) -> Image:
        turned_known = np.ascontiguousarray(lit_from_left(known, self.side))
        turned_light = np.ascontiguousarray(lit_from_left(light, self.side))
        on_progress(0)
        shadows = fit_shadows(
            logarithm(_filled(turned_light, turned_known)),
            turned_known.astype(np.float32),
            self.angles_deg,
            self.stripes,
            on_progress,
            wedge_deg=self.wedge_deg,
            kernel_px=self.kernel_px,
        )
        gain = np.exp(shadows).clip(1 / MOST_GAIN, MOST_GAIN)
        return turned_back(gain, self.side)


def _has_nothing_to_fit(light: Image, known: NDArray[np.bool_]) -> bool:
    """Whether the slice is nearly all unknown, or is dark or constant."""
    if known.mean() < LEAST_KNOWN_SHARE:
        return True
    measured = light[known].clip(0)
    return bool(measured.min() == measured.max())


def _filled(light: Image, known: NDArray[np.bool_]) -> Image:
    """The slice with its gaps bridged: along the light, so that stripes go on, or else across it.

    The network sees every pixel, and would take a gap's edge for a stripe.
    """
    along = _bridged_along_rows(light, known)
    has_known = np.broadcast_to(known.any(axis=1), known.T.shape)
    return np.ascontiguousarray(_bridged_along_rows(along.T, has_known).T)


def _bridged_along_rows(image: Image, known: NDArray[np.bool_]) -> Image:
    bridged = image.copy()
    places = np.arange(image.shape[1])
    for row, is_known in zip(bridged, known, strict=True):
        if is_known.any() and not is_known.all():
            row[~is_known] = np.interp(places[~is_known], places[is_known], row[is_known])
    return bridged
