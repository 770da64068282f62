"""Running the trained network on one slice of any size."""

import math
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from reconstruction.compute import default_device, has_quick_bfloat16, repeatable_convolutions
from reconstruction.filters import Image, resized
from reconstruction.lightsheet.shadows.found import DOUBTFUL, HOPELESS, Shadows, share_for
from reconstruction.lightsheet.shadows.levels import levels_of
from reconstruction.lightsheet.shadows.network import GRID_PX, ShadowNetwork
from reconstruction.lightsheet.shadows.solving import CELL_PX, Seen, Slices
from reconstruction.lightsheet.stripes import Stripes
from reconstruction.weights import load_for_use

WEIGHTS = Path(__file__).with_name("weights.safetensors")
_MOST_WIDTH_PX = 512  # a wider slice is squeezed along the light, where shadows change slowly
_MOST_PLAIN_ROWS = 400
_FEWER_ROWS = 256
_LEAST_SHRINK_ALONE = 4
_TURNS = 4
_MOST_THOROUGH_ROWS = 1024
_TURNS_IF_TALLER = 2  # later turns gain little
_EVIDENCE_OF_STRENGTH = 4.0  # for each factor of e


def find_shadows(image: Image, known: Image, stripes: Stripes, offset: float | None) -> Shadows:
    """`known` is 1 where the image can be trusted, and 0 elsewhere."""
    height, width = image.shape
    squeezed_width = min(width, _MOST_WIDTH_PX)
    if squeezed_width < width:
        image = resized(image, (height, squeezed_width))
        known = (resized(known, image.shape) > 0.99).astype(np.float32)
    floor, dark, bright = levels_of(image, known, offset)
    hints = [stripes.one_sided, stripes.bright, stripes.wavy, offset is not None]
    parts = ((image - np.float32(floor)) / bright, dark / bright, known, hints)
    slices = Slices(*(torch.tensor(each, device=default_device()).float()[None] for each in parts))

    seen = _seen_in(slices, leaning=_EVIDENCE_OF_STRENGTH * math.log(stripes.strength))
    within = np.s_[0, :height, : math.ceil(squeezed_width / CELL_PX)]
    return Shadows(
        depth=seen.depths[within].cpu().numpy(),
        error=seen.errors[within].cpu().numpy(),
        offset=floor + bright * seen.offsets.item(),
        evidence=seen.evidence.item(),
        cell_px=CELL_PX * width / squeezed_width,
    )


@torch.inference_mode()
@repeatable_convolutions(tf32=False)
def _seen_in(slices: Slices, leaning: float) -> Seen:
    """In a tall slice, shadows that are too wide for the network are then sought in fewer rows.

    The user's `leaning` is added to the evidence.
    """
    _, height, _ = slices.images.shape
    shrink = math.ceil(height / _FEWER_ROWS) if height > _MOST_PLAIN_ROWS else 1
    slices = _padded(slices, GRID_PX * shrink)
    turns = _TURNS if height <= _MOST_THOROUGH_ROWS else _TURNS_IF_TALLER
    seen = _refined(slices, turns, leaning, least_evidence=HOPELESS)
    # Unless it is very tall, a slice's wide shadows leave some evidence at full size too.
    if shrink == 1 or (shrink < _LEAST_SHRINK_ALONE and seen.evidence <= DOUBTFUL):
        return seen
    is_certain = share_for(seen.evidence.item()) == 1
    rest = slices._replace(images=seen.restored(slices.images)) if is_certain else slices
    wide = _refined(_with_fewer_rows(rest, shrink), _TURNS, leaning, least_evidence=DOUBTFUL)
    share = share_for(wide.evidence.item())
    if not share or (not is_certain and wide.evidence < seen.evidence):
        return seen
    [more] = functional.interpolate(wide.depths[None], seen.depths.shape[1:], mode="bilinear")
    if not is_certain:
        return seen._replace(depths=more, offsets=wide.offsets, evidence=wide.evidence)
    evidence = torch.maximum(seen.evidence, wide.evidence)
    return seen._replace(depths=seen.depths + share * more, evidence=evidence)


def _refined(slices: Slices, turns: int, leaning: float, least_evidence: float) -> Seen:
    """Each turn refines what the one before it saw, if there is evidence enough for it to be used.

    Only the first gives evidence, since a later one takes the streaks of a wrong guess for stripes.
    """
    network = trained_network()
    with torch.autocast("cpu", enabled=has_quick_bfloat16(default_device())):
        seen: Seen = network(slices)
        evidence = seen.evidence + leaning
        if evidence > least_evidence:
            for _ in range(turns - 1):
                seen = network(slices, seen)
    return seen._replace(evidence=evidence)


def _padded(slices: Slices, rows: int) -> Slices:
    """To a multiple of so many rows, and of the network's grid along the light."""
    _, height, width = slices.images.shape
    padding = (0, -width % GRID_PX, 0, -height % rows)
    known = functional.pad(slices.known, padding)
    images = torch.where(known > 0, functional.pad(slices.images, padding), slices.dark)
    return slices._replace(images=images, known=known)


def _with_fewer_rows(slices: Slices, shrink: int) -> Slices:
    images = slices.images.unflatten(1, (-1, shrink)).mean(dim=2)
    known = slices.known.unflatten(1, (-1, shrink)).amin(dim=2)
    return slices._replace(images=images, known=known)


@cache
def trained_network() -> ShadowNetwork:
    """The one that `app.networks.train_shadows` made."""
    network = ShadowNetwork()
    load_for_use(network, WEIGHTS)
    return network
