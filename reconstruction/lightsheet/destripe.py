"""Stripe removal for one slice, from any side and at any angles."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from reconstruction.filters import Image
from reconstruction.flat_areas import Mask, padding, saturated
from reconstruction.lightsheet.directions import lit_from_left, sheared, turned_back
from reconstruction.lightsheet.shadows.found import Shadows
from reconstruction.lightsheet.stripes import LEAST_KNOWN_SHARE, Stripes
from reconstruction.progress import OnProgress, ignore_progress

LEAST_SIDE_PX = 16


@dataclass(frozen=True)
class Destriper:
    """Removes stripes from slices that were lit from one `side`, such as "left" or "left-right".

    Angles are clockwise from the direction of the light.
    """

    side: str
    angles_deg: tuple[float, ...] = (0.0,)
    stripes: Stripes = Stripes()  # noqa: RUF009 (it is frozen)

    def __call__(self, image: NDArray[Any], on_progress: OnProgress = ignore_progress) -> Image:
        """The slice (y, x) without the shadows that it alone shows."""
        return self.restore(image, self.find(image, on_progress=on_progress))

    def find(
        self,
        image: NDArray[Any],
        kept: Mask | None = None,
        offset: float | None = None,
        on_progress: OnProgress = ignore_progress,
    ) -> list[Shadows]:
        """The shadows at each angle, or none if too little of the slice can be trusted.

        The `kept` pixels are not looked at. Without the camera's `offset`, that is estimated.
        """
        # Imported here because PyTorch is slow to import.
        from reconstruction.lightsheet.shadows.finding import find_shadows

        on_progress(0)
        known = known_pixels(image, kept)
        if known.mean() < LEAST_KNOWN_SHARE:
            return []
        light = self._turned(image)
        trusted = self._turned(known)
        found: list[Shadows] = []
        for number, angle_deg in enumerate(self.angles_deg):
            on_progress(number / len(self.angles_deg))
            if found:
                light = _without(light, found[-1], self.angles_deg[number - 1])
            straight = sheared(light, angle_deg), _sheared_known(trusted, angle_deg)
            found.append(find_shadows(*straight, self.stripes, offset))
        return found

    def restore(
        self, image: NDArray[Any], found: Sequence[Shadows], kept: Mask | None = None
    ) -> Image:
        """Only a gain is applied, so unshadowed parts keep their counts, as do `kept` pixels."""
        if not any(shadows.share for shadows in found):
            return image.astype(np.float32)
        light = self._turned(image)
        for shadows, angle_deg in zip(found, self.angles_deg, strict=True):
            light = _without(light, shadows, angle_deg)
        restored = np.ascontiguousarray(turned_back(light, self.side))
        np.copyto(restored, image, "unsafe", where=~known_pixels(image, kept))
        return restored

    def _turned(self, image: NDArray[Any]) -> Image:
        return np.ascontiguousarray(lit_from_left(image, self.side), np.float32)


def known_pixels(image: NDArray[Any], kept: Mask | None) -> Mask:
    """All but the `kept` ones, those that are saturated, and areas that lie outside the field."""
    unknown = saturated(image) | padding(image)
    if kept is not None:
        unknown |= kept
    return ~unknown


def _sheared_known(known: Image, angle_deg: float) -> Image:
    """Shearing repeats the edge rows into the corners, which must be unknown too."""
    if not angle_deg:
        return known
    known = known.copy()
    known[0] = known[-1] = 0
    return (sheared(known, angle_deg) > 0.7).astype(np.float32)


def _without(light: Image, shadows: Shadows, angle_deg: float) -> Image:
    """The shadows are slid back to their angle, so that the picture itself is never resampled."""
    if not shadows.share:
        return light
    height, width = light.shape
    depth = sheared(shadows.in_pixels(width), angle_deg, back_to_rows=height)
    restored = light - np.float32(shadows.offset)
    restored *= cv2.exp(depth)
    restored += shadows.offset
    return restored
