"""Trains a network that ships for `densify`.

python -m app.networks.train_shipped slim|tinn|tdnn FOLDER --minutes N

FOLDER holds the measured stacks that docs/training-data.md lists. `tdnn` starts from the shipped
`tinn`, and goes on with simulated movies.
"""

from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from app.networks import optimising
from app.networks.files import NETWORKS, About, Model, load_model, save_model, shipped
from app.networks.stack_pool import (
    FACTOR,
    FIRST_SEED,
    StackPool,
    measured_stacks,
    turned,
    usual_error,
    window,
)
from reconstruction.compute import default_device
from reconstruction.volumes.networks import Network, State
from reconstruction.volumes.normalisation import intensity_scale
from simulators.awkward_stacks import awkward_movie
from simulators.textures import Random

Loss = Callable[[], Tensor]
_RATES = {"slim": 1.8e-3, "tinn": 1.2e-3, "tdnn": 7e-4}
_LEAST_RELATIVE_ERROR = 0.1  # so that a patch with nothing in it does not count most
_MOVIE_SHAPE = (25, 64, 64)
_MOVIE_TIMES = 8
_MOST_MOVIES = 600
_FLICKER_WEIGHT = 0.15


def slim_loss(network: Network, rng: Random, pool: StackPool) -> Loss:
    """Single gaps, each with the planes around it. At a stack's end the last plane is repeated."""

    def loss() -> Tensor:
        if rng.random() < 0.25:
            pool.renew()
        patches = []
        usual_errors = []
        for _ in range(24):
            stack, error = pool.draw(least_depth=FACTOR + 1)
            stack = turned(rng, stack[:, *window(rng, stack.shape[1:], (96, 96))])
            first = int(rng.integers(len(stack) - FACTOR))
            last = first + FACTOR
            before = first - FACTOR if first >= FACTOR else first
            after = last + FACTOR if last + FACTOR < len(stack) else last
            patches.append(stack[[before, first, last, after, *range(first + 1, last)]])
            usual_errors.append(error)
        sparse, truth = _tensor(patches).split([4, FACTOR - 1], dim=1)
        found, _ = network(sparse, gaps=range(1, 2))
        return _relative_error(found[:, 1:-1] - truth, usual_errors)

    return loss


def tinn_loss(network: Network, rng: Random, pool: StackPool) -> Loss:
    def loss() -> Tensor:
        if rng.random() < 0.3:
            pool.renew()
        gaps, count = [(1, 6), (2, 4), (3, 3), (3, 3), (4, 2)][rng.integers(5)]
        size = (gaps * FACTOR + 1, 64, 64)
        examples = [pool.draw(least_depth=size[0]) for _ in range(count)]
        patches = [turned(rng, stack[window(rng, stack.shape, size)]) for stack, _ in examples]
        truth = _tensor(patches)
        found, _ = network(truth[:, ::FACTOR])
        return _relative_error(_inferred(found - truth), [error for _, error in examples])

    return loss


def tdnn_loss(network: Network, rng: Random, pool: StackPool) -> Loss:
    """Two volumes of a movie, after a few or none that only fill the network's memory.

    Every third step is on single stacks, so that what the measured ones taught is kept.
    """
    on_stacks = tinn_loss(network, rng, pool)
    movies = deque((_movie(rng) for _ in range(20)), _MOST_MOVIES)

    def loss() -> Tensor:
        if rng.random() < 1 / 3:
            return on_stacks()
        if rng.random() < 0.25:
            movies.append(_movie(rng))
        times = 2 + int(rng.choice([0, 0, 1, 2, _MOVIE_TIMES - 2]))
        size = (2, times, 2 * FACTOR + 1, 48, 48)
        chosen = [movies[number] for number in rng.integers(len(movies), size=3)]
        patches = [turned(rng, movie[window(rng, movie.shape, size)]) for movie, _ in chosen]
        noisy, clean = _tensor(patches).unbind(dim=1)
        state: State = ()
        errors = []
        for time in range(times):
            with torch.set_grad_enabled(time >= times - 2):
                found, state = network(noisy[:, time, ::FACTOR], state)
                errors.append(_inferred(found - clean[:, time]))
            torch.clear_autocast_cache()  # its weights may have been cast with no gradient
        usual_errors = [error for _, error in chosen]
        # A flicker is a change from one volume to the next that the specimen did not make.
        flicker = _relative_error(10 * (errors[-1] - errors[-2]), usual_errors)
        return (
            _relative_error(torch.cat(errors[-2:], dim=1), usual_errors) + _FLICKER_WEIGHT * flicker
        )

    return loss


def _movie(rng: Random) -> tuple[NDArray[np.float16], float]:
    """(noisy or clean, time, z, y, x) on its intensity scale, and its usual error."""
    seed = FIRST_SEED + int(rng.integers(2**40))
    both = np.stack(awkward_movie(seed, _MOVIE_SHAPE, _MOVIE_TIMES))
    background, top = intensity_scale(both[0, 0])
    both = (both - background) / top
    return both.astype(np.float16), usual_error(both[0, 0])


def _tensor(patches: list[NDArray[Any]]) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(patches)).to(default_device()).float()


def _inferred(volumes: Tensor) -> Tensor:
    return volumes[:, :-1].unflatten(1, (-1, FACTOR))[:, :, 1:].flatten(1, 2)


def _relative_error(errors: Tensor, usual_errors: list[float]) -> Tensor:
    """Each stack counts alike, however hard it is.

    A logarithm would forgive the few patches with a bright cell, which decide a stack's PSNR.
    """
    relative = errors.square().mean(dim=(1, 2, 3)) / errors.new_tensor(usual_errors)
    return (relative + _LEAST_RELATIVE_ERROR).sqrt().mean()


def train(
    name: str, folder: Path, minutes: float, rate: float, path: Path, start: Path | None
) -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    rng = np.random.default_rng(int(bool(start)))
    network = NETWORKS[name](FACTOR)
    earlier_steps = 0
    if start:
        earlier = load_model(start)
        network.load_state_dict(earlier.network.state_dict(), strict=False)
        earlier_steps = earlier.about.steps
    measured = measured_stacks(folder)
    sources = ("simulated specimens", f"{len(measured)} measured specimens")

    def save(steps: int) -> None:
        steps += earlier_steps
        about = About(network=name, factor=FACTOR, loss="psnr", steps=steps, trained_on=sources)
        save_model(Model(network, about), path)

    losses = {"slim": slim_loss, "tinn": tinn_loss, "tdnn": tdnn_loss}
    loss = losses[name](network, rng, StackPool(rng, measured))
    optimising.train(network, loss, minutes, rate, save)


if __name__ == "__main__":
    parser = optimising.command_line(__doc__)
    parser.add_argument("name", choices=_RATES)
    parser.add_argument("folder", type=Path)
    asked = parser.parse_args()
    path = shipped(asked.name)
    start = shipped("tinn") if asked.name == "tdnn" else None
    if asked.further:
        start = path
    train(asked.name, asked.folder, asked.minutes, asked.rate or _RATES[asked.name], path, start)
