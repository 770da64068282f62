"""Trains the destriper's network, on simulated shadows over simulated and measured specimens.

python -m app.networks.train_shadows FOLDER... --minutes N

The folders hold the measured stacks and slices that docs/training-data.md lists.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional

from app.networks import optimising
from app.networks.stack_pool import measured_stacks
from app.networks.striped_examples import Example, Examples
from reconstruction.compute import default_device
from reconstruction.lightsheet.shadows import finding
from reconstruction.lightsheet.shadows.network import ShadowNetwork
from reconstruction.lightsheet.shadows.solving import Seen, Slices, cell_means
from reconstruction.weights import save_weights

_RATE = 2e-3
_SEED = 1_000_000
_PIXELS_PER_STEP = 300_000
_HEIGHTS_PX = (32, 64, 96, 128, 128, 160, 192, 192, 256, 256, 320)
_WIDTHS_PX = (32, 64, 96, 128, 128, 160, 192, 256, 256, 256, 384, 512)
_LEAST_WAITING = 4
_REFINING_SHARE = 0.9
_VISIBLE_ERROR = 3e-5  # squared, as a share of the brightest part


class Batch(NamedTuple):
    """Examples as tensors, with what the network has made of them so far."""

    slices: Slices
    mean: Tensor
    truth: Tensor
    depth: Tensor
    offset: Tensor
    before: Seen | None = None


def batch_of(examples: list[Example]) -> Batch:
    image, mean, truth, depth, known, dark, offset, hints = (
        torch.from_numpy(np.array(column, np.float32)).to(default_device())
        for column in zip(*examples, strict=True)
    )
    return Batch(Slices(image, dark, known, hints), mean, truth, depth, offset)


def batch_loss(batch: Batch, seen: Seen) -> Tensor:
    slices, mean, truth, depth, offset, _ = batch
    known, dark = slices.known, slices.dark[:, None, None]
    restored = seen.restored(mean)

    # Stripes show in dim parts too, so those count for more than they do in a PSNR.
    contrast = (truth - dark).clamp_min(0)
    scale = (contrast * known).square().mean(dim=(1, 2), keepdim=True).sqrt() * 2 + 0.1 * (1 - dark)
    weights = known / (scale * (contrast / 2 + scale / 2))
    before = (weights * (mean - truth).square()).mean(dim=(1, 2))
    after = (weights * (restored - truth).square()).mean(dim=(1, 2))
    # Between a mean of errors and a mean of PSNRs, which would forgive a rare disaster.
    left_over = ((after + _VISIBLE_ERROR) / (before + 0.01)) ** 0.4

    off_by = (seen.depths - cell_means(depth)).abs()
    known_cells = cell_means(known)
    surprise = known_cells * (off_by.detach() / seen.errors + seen.errors.log())
    is_clean = before == 0
    is_clear = is_clean | (before > 3 * _VISIBLE_ERROR)
    # To change a clean slice is worse than to miss a shadow.
    doubt = functional.binary_cross_entropy_with_logits(
        seen.evidence, 1 - is_clean.float(), weight=is_clear + is_clean.float()
    )
    # Only shadows tell where the offset is. It matters most if it is near the darkest part.
    light_in_dark = slices.dark - offset + 0.15 * (1 - slices.dark)
    offset_off_by = ~is_clean * (seen.offsets - offset).abs() / light_in_dark
    of_maps = (known_cells * off_by).mean() + 0.01 * surprise.mean()
    return left_over.mean() + of_maps + 0.15 * doubt + 0.15 * offset_off_by.mean()


def train(
    folders: Sequence[Path], minutes: float, rate: float, path: Path, start: Path | None
) -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    rng = np.random.default_rng(_SEED + bool(start))
    examples = Examples(rng, [parts for folder in folders for parts in measured_stacks(folder)])
    network = ShadowNetwork()
    if start:
        network.load_state_dict(safetensors.torch.load_file(start))

    waiting: list[Batch] = []

    def loss() -> Tensor:
        """Most batches come back in a later step, for the network to refine its own result."""
        if len(waiting) > _LEAST_WAITING and rng.random() < _REFINING_SHARE:
            batch = waiting.pop(0)
        else:
            if rng.random() < 0.3:
                examples.renew()
            height, width = int(rng.choice(_HEIGHTS_PX)), int(rng.choice(_WIDTHS_PX))
            count = _PIXELS_PER_STEP // (height * width + 8000)
            batch = batch_of([examples((height, width)) for _ in range(count)])
        seen = network(batch.slices, batch.before)
        if rng.random() < (0.3 if batch.before else 0.65):
            waiting.append(batch._replace(before=Seen(*(each.detach() for each in seen))))
        return batch_loss(batch, seen)

    optimising.train(network, loss, minutes, rate, lambda steps: save_weights(network, path))


if __name__ == "__main__":
    parser = optimising.command_line(__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    asked = parser.parse_args()
    start = finding.WEIGHTS if asked.further else None
    train(asked.folders, asked.minutes, asked.rate or _RATE, finding.WEIGHTS, start)
