"""From what the network believes of a slice to its shadows.

The network alone is too rough. So it only says what to trust, and the steps of a shadow from row
to row are then read from the slice itself, by least squares.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from reconstruction.lightsheet.shadows.least_squares import Wish, best_map
from reconstruction.lightsheet.stripes import MOST_GAIN

CELL_PX = 8  # along the light
HINTS = ("one_sided", "bright", "wavy", "offset_is_known")
TINY = 1e-6
_USUAL_LOG_WEIGHTS = (-2.0, 0.0, 2.5)  # of a shadow's level, its steps across, and those along
_WEIGHT_RANGE = 7.0
_LEAST_LIGHT = 0.003  # as a share of a slice's range
_MOST_OFFSET = 1.05  # as a share of the darkest part, which noise can put below the offset
_EVIDENCE_CELLS = (4, 8)  # (across, along)


class Slices(NamedTuple):
    """A batch. Counts are shares of each slice's brightest part."""

    images: Tensor  # (batch, y, x)
    dark: Tensor  # (batch,): the level of the darkest part
    known: Tensor  # (batch, y, x): 1 where an image can be trusted
    hints: Tensor  # (batch, hint): 0 or 1


class Seen(NamedTuple):
    """What the network makes of a batch. Maps are (batch, y, cells along the light)."""

    depths: Tensor  # the logarithm of the gain that would restore the light
    errors: Tensor  # to be expected in `depths`
    offsets: Tensor  # (batch,): what a pixel reads whatever the light does
    evidence: Tensor  # (batch,): the logarithm of the odds that there are any shadows

    def restored(self, images: Tensor) -> Tensor:
        cells = self.depths.shape[-1]
        one_cell = torch.eye(cells, device=images.device)[None]
        [to_pixels] = functional.interpolate(one_cell, cells * CELL_PX, mode="linear")
        with torch.autocast(images.device.type, enabled=False):
            gains = (self.depths.clamp(max=math.log(MOST_GAIN)) @ to_pixels).exp()
        offsets = self.offsets[:, None, None]
        return (images - offsets) * gains + offsets


class Beliefs(NamedTuple):
    """The network's outputs (batch, y, cell), each of them near 0 before it is trained."""

    level: Tensor  # of the shadow
    own_step: Tensor  # of the specimen, from the row before
    change: Tensor  # of the shadow, from the cell before
    level_weight: Tensor
    step_weight: Tensor
    change_weight: Tensor
    kept: Tensor  # of the shadows that were seen before
    error: Tensor
    evidence: Tensor
    offset: Tensor
    offset_weight: Tensor


def solved(slices: Slices, so_far: Tensor, beliefs: Beliefs) -> Seen:
    """`so_far` are the depths that were seen before."""
    weights = (beliefs.level_weight, beliefs.step_weight, beliefs.change_weight)
    level_weight, step_weight, change_weight = (
        (usual + _WEIGHT_RANGE * (each / 3).tanh()).exp()
        for usual, each in zip(_USUAL_LOG_WEIGHTS, weights, strict=True)
    )
    kept = (2 * beliefs.kept).sigmoid()
    offsets = _offsets(slices, beliefs)
    steps, trust = _steps_of_light(slices, offsets)
    changes = beliefs.change[..., 1:] / 8 + kept[..., 1:] * so_far.diff(dim=2)
    depths = best_map(
        level=Wish(beliefs.level / 8 + kept * so_far, level_weight),
        across=Wish(beliefs.own_step[:, 1:] / 8 - steps, step_weight[:, 1:] * trust),
        along=Wish(changes, change_weight[..., 1:]),
    )
    errors = (beliefs.error - 2).clamp(-6, 2).exp()
    return Seen(depths, errors, offsets, _evidence(beliefs))


def cell_means(images: Tensor) -> Tensor:
    return images.unflatten(-1, (-1, CELL_PX)).mean(dim=-1)


def _offsets(slices: Slices, beliefs: Beliefs) -> Tensor:
    """One for each slice, from the places that tell most of it."""
    votes = beliefs.offset.flatten(1) * beliefs.offset_weight.flatten(1).softmax(dim=1)
    share_of_dark = _MOST_OFFSET * (4 * votes.sum(dim=1)).sigmoid()
    is_unknown = 1 - slices.hints[:, HINTS.index("offset_is_known")]
    return is_unknown * slices.dark * share_of_dark


def _steps_of_light(slices: Slices, offsets: Tensor) -> tuple[Tensor, Tensor]:
    """Those of its logarithm from row to row, and how far each can be trusted, from 0 to 1."""
    known = cell_means(slices.known)
    light = cell_means(slices.images * slices.known) / (known + TINY) - offsets[:, None, None]
    least_light = _LEAST_LIGHT * (1 - slices.dark[:, None, None])
    trust = known * (light / least_light / 4).clamp(0, 1)
    return light.clamp_min(least_light).log().diff(dim=1), trust[:, 1:] * trust[:, :-1]


def _evidence(beliefs: Beliefs) -> Tensor:
    """The odds of a slice are the mean of those of its patches, so one clear shadow is enough."""
    patches = functional.avg_pool2d(4 * beliefs.evidence, _EVIDENCE_CELLS, ceil_mode=True).flatten(
        1
    )
    return patches.logsumexp(dim=1) - math.log(patches.shape[1])
