"""Trains the network of the default s²ISM, on simulated scans alone.

python -m app.networks.train_mixer MINUTES

Scans are made on the other cores while it trains.
"""

import math
import multiprocessing
import os
import queue
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from reconstruction.compute import default_device
from reconstruction.descent import Descent
from reconstruction.ism import mixer
from reconstruction.ism.forward import ForwardModel
from reconstruction.ism.schedule import estimates_on_the_way, psf_width_px, updates_for
from reconstruction.ism.solver import Solver
from reconstruction.progress import ignore_progress
from reconstruction.weights import save_weights
from simulators.ism_scans import KnownScan, random_scans
from simulators.textures import log_uniform

_MOST_EXAMPLES = 6000
_FIRST_EXAMPLES = 40
_FIRST_SEED = 1_000_000  # tests and benchmarks take their scans from below it
_SCANS_OF_EACH = 4
_SCAN_PX = 240
_PATCH_PX = 96
_BATCH = 48
_RATE = 1.5e-3
_WARM_UP_STEPS = 200
_REGION_PX = 24  # the sums over squares of this side are held to the truth's
_STEPS_PER_REPORT = 1000


class Example(NamedTuple):
    """What the network is given of one scan, and its truth."""

    images: NDArray[np.float16]  # the estimates, the background and the truth, over `photons`
    numbers: tuple[float, float, float]  # photons in a pixel, the PSF's width, and the updates


def examples_of(seed: int) -> list[Example]:
    rng = np.random.default_rng(seed)
    return [_example(rng, scan) for scan in random_scans(seed, _SCAN_PX, _SCANS_OF_EACH)]


def _example(rng: np.random.Generator, scan: KnownScan) -> Example:
    """As if the value of a photon were known only roughly, and the scan a part of a larger one."""
    counts, zoom = scan.counts, scan.upsampling
    width_px = psf_width_px(scan.psfs)
    updates = updates_for(counts.sum(axis=-1) * log_uniform(rng, 0.4, 4), width_px / zoom)
    mean = max(float(counts.mean()), 1e-6)
    model = ForwardModel(scan.psfs, counts.shape[:2], zoom)
    found = estimates_on_the_way(Solver(model), model.pack(counts) / mean, updates, ignore_progress)
    photons = mean * model.channels / zoom**2
    images = torch.cat([found.focus, found.background[None]]).numpy() / model.channels
    images = np.concatenate([images, scan.truth[None] / photons])
    believed_photons = photons * log_uniform(rng, 0.85, 1.15)
    return Example(images.clip(0, 6e4).astype(np.float16), (believed_photons, width_px, updates))


def _on_one_core() -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    torch.set_num_threads(1)


class Training:
    """Draws patches where the examples lie, so that a GPU need not wait for them."""

    def __init__(self, network: mixer.Mixer, room: int, batch: int = _BATCH) -> None:
        """It has `room` for so many examples."""
        self._device = device = default_device()
        self.network = network.to(device)
        size = (room, mixer.ESTIMATES + 2, _SCAN_PX, _SCAN_PX)
        self._images = torch.empty(size, dtype=torch.float16, device=device)
        self._numbers = torch.empty((room, 3), device=device)
        self.examples = 0
        self._examples = torch.zeros((), dtype=torch.int64, device=device)  # for recorded steps
        self._batch = batch
        self._optimiser = torch.optim.AdamW(network.parameters(), betas=(0.9, 0.98), fused=True)
        self._descent = Descent(self._loss, self._optimiser, most_gradient_norm=1.0)
        self._steps = 0
        for weights in network.parameters():  # one freak of a patch must not end the training
            weights.register_hook(lambda gradient: gradient.nan_to_num(0, 0, 0))

    def add(self, example: Example) -> None:
        self._images[self.examples].copy_(torch.from_numpy(example.images))
        self._numbers[self.examples].copy_(torch.tensor(example.numbers))
        self.examples += 1
        self._examples.fill_(self.examples)

    def step(self, share_done: float) -> float:
        self._steps += 1
        rising = min(self._steps / _WARM_UP_STEPS, 1)
        falling = (1 + math.cos(math.pi * share_done)) / 2
        self._optimiser.param_groups[0]["lr"] = _RATE * rising * falling
        return self._descent.step()

    def _patches(self) -> tuple[Tensor, Tensor]:
        """From anywhere in any example, mirrored and transposed at random."""

        def random(below: int, *shape: int) -> Tensor:
            return torch.randint(below, (self._batch, *shape), device=self._device)

        chosen = random(2**30) % self._examples
        along = torch.arange(_PATCH_PX, device=self._device)
        along = torch.where(random(2, 2, 1) > 0, along, along.flip(0))
        rows, columns = (along + random(_SCAN_PX - _PATCH_PX + 1, 2, 1)).unbind(dim=1)
        patches = self._images[chosen[:, None, None], :, rows[:, :, None], columns[:, None]]
        patches = torch.where(random(2, 1, 1, 1) > 0, patches, patches.transpose(1, 2))
        return patches.permute(0, 3, 1, 2).float(), self._numbers[chosen]

    def _loss(self) -> Tensor:
        patches, numbers = self._patches()
        photons, width_px, updates = numbers.unbind(dim=1)
        patches = patches * photons.view(-1, 1, 1, 1)
        estimates, background, truth = patches[:, :-2], patches[:, -2], patches[:, -1]
        mixed = self.network(estimates, background, width_px, updates)
        # Dim parts count for more than their share, or they would be left as they are.
        light = functional.avg_pool2d(estimates[:, 1:2], 15, 1, 7, count_include_pad=False)
        all_light = (estimates[:, -1] + background).mean(dim=(1, 2)).view(-1, 1, 1, 1)
        all_light = all_light + 0.05 * photons.view(-1, 1, 1, 1)
        weights = ((light + 0.5 * all_light) * all_light).rsqrt()
        errors = weights * (mixed.focus - truth)[:, None]
        best_plain = _root_mean_square(weights * (estimates - truth[:, None])).amin(dim=1) + 0.01
        in_pixels = _root_mean_square(errors)[:, 0] / best_plain
        in_regions = _root_mean_square(functional.avg_pool2d(errors, _REGION_PX))[:, 0] / best_plain
        expected = (weights[:, 0] * mixed.uncertainty).clamp_min(1e-3)
        surprise = (errors[:, 0].detach() / expected).square().clamp_max(50) / 2 + expected.log()
        return in_pixels.mean() + 0.5 * in_regions.mean() + 0.03 * surprise.mean()


def _root_mean_square(images: Tensor) -> Tensor:
    return (images.square().mean(dim=(-2, -1)) + 1e-8).sqrt()


def train(minutes: float, path: Path) -> None:
    """The learning rate falls with the clock, so a faster computer makes more steps."""
    ends_s = time.monotonic() + 60 * minutes
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    made: queue.SimpleQueue[list[Example]] = queue.SimpleQueue()
    cores = max((os.cpu_count() or 1) - 1, 1)
    with multiprocessing.get_context("spawn").Pool(cores, _on_one_core) as workers:
        for number in range(_MOST_EXAMPLES // _SCANS_OF_EACH):
            workers.apply_async(examples_of, [_FIRST_SEED + number], {}, made.put, print)
        training = Training(mixer.Mixer(), _MOST_EXAMPLES)
        losses = []
        began_s = math.inf
        while (now_s := time.monotonic()) < ends_s:
            if training.examples < _FIRST_EXAMPLES or not made.empty():
                for example in made.get():
                    training.add(example)
                continue
            began_s = min(began_s, now_s)
            losses.append(training.step((now_s - began_s) / (ends_s - began_s)))
            if len(losses) % _STEPS_PER_REPORT == 0:
                recent = np.nanmean(losses[-_STEPS_PER_REPORT:])
                print(f"step {len(losses)}, {training.examples} scans: {recent:.3f}", flush=True)
                save_weights(training.network, path)
        save_weights(training.network, path)


if __name__ == "__main__":
    train(float(sys.argv[1]), mixer.WEIGHTS)
