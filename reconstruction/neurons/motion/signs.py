"""The few numbers of each frame from which it is later judged whether it is spoilt."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from reconstruction.filters import Image
from reconstruction.neurons.motion.grid import Shrunken, averaging, dot, without_nan
from reconstruction.neurons.motion.template import Template

_SQUARES = 4  # along each side
_STRIPS = 12  # of rows, since a scanner spreads a short flash over some rows only
_BLOCKS = 24  # along each side
_FLOOR_QUANTILE = 0.25

SIGNS = np.dtype(
    [
        ("left_px", np.float32),  # the rms of the displacement that was not undone
        ("gain", np.float32),  # how strongly it shows the template's detail: about 1
        ("resting_gain", np.float32),  # the same, for the detail of the cells at rest
        ("power", np.float32),  # of all its detail and noise, over that of the template
        ("light", np.float32),  # its mean less the template's, over the rms of that detail
        ("floors", np.float32, _SQUARES**2 + _STRIPS),  # the same between the cells, by region
    ]
)


class SignReader:
    """Compares frames with one template."""

    def __init__(self, template: Template) -> None:
        grid = self._grid = template.grid
        self._light = template.light
        detail = grid.detail(template.light)
        self._power = dot(detail, detail) / detail.size or 1.0
        self._probe = self._probe_for(template.light)
        self._resting_probe = self._probe_for(template.resting_light)
        self._down, self._across = (averaging(_BLOCKS, side) for side in grid.shape)
        self._last_blocks = np.zeros((_BLOCKS, _BLOCKS), np.float32)
        blocks = np.arange(_BLOCKS**2)
        side = _BLOCKS // _SQUARES
        squares = blocks.reshape(_SQUARES, side, _SQUARES, side).swapaxes(1, 2)
        self._regions = (squares.reshape(_SQUARES**2, -1), blocks.reshape(_STRIPS, -1))

    def __call__(
        self, frame: Shrunken, shift: NDArray[Any], knots: Image, left_px: float
    ) -> tuple[Any, ...]:
        """The fields of `SIGNS`."""
        moved = frame.light
        if shift.any() or knots.any():
            moved = self._grid.moved_back(moved, shift, knots)
        added = moved - self._light
        has_left = np.isnan(added)
        seen_px = added.size - int(np.count_nonzero(has_left))
        light = cv2.sumElems(without_nan(added))[0] / max(seen_px, 1)
        added[has_left] = light
        blocks = self._down @ added @ self._across.T
        # A block that has left the field keeps its last difference from the mean.
        is_unseen = self._down @ has_left.astype(np.float32) @ self._across.T > 0.5
        blocks[is_unseen] += self._last_blocks[is_unseen]
        self._last_blocks = blocks - np.float32(light)
        floors = [
            np.sort(blocks.take(region))[:, int(_FLOOR_QUANTILE * region.shape[1])]
            for region in self._regions
        ]
        gain, resting_gain = (1 + dot(added, probe) for probe in (self._probe, self._resting_probe))
        power = frame.power / self._power
        unit = self._power**0.5
        return left_px, gain, resting_gain, power, light / unit, np.concatenate(floors) / unit

    def _probe_for(self, light: Image) -> Image:
        """Its product with an image is 1 for the template, and 0 for any smooth light."""
        probe = self._grid.detail(self._grid.detail(light))
        probe -= probe.mean()
        of_template = dot(probe, self._light - self._light.mean())
        return probe / np.float32(of_template) if of_template > 0 else np.zeros_like(probe)
