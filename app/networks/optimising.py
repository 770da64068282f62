"""Training a shipped network for so many minutes."""

import argparse
import time
from collections.abc import Callable

import torch
from torch import Tensor, nn

from reconstruction.compute import default_device, has_quick_bfloat16

_WARM_UP_STEPS = 100
_COOLING_SHARE = 0.7  # of the time, over which the rate falls to 0
_MOMENTUM = 0.9
_WEIGHT_DECAY = 0.05
_LEAST_MATRIX_SIDE = 8
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # K. Jordan's coefficients
_REPORT_EVERY_S = 60


class Muon(torch.optim.Optimizer):
    """Momentum, with each layer's step made orthogonal (K. Jordan et al., 2024).

    It gets further than Adam in the same time. Steps are scaled to the size of Adam's.
    """

    def __init__(self, weights: list[nn.Parameter]) -> None:
        super().__init__(weights, {"lr": 0.0})
        self._velocities = [torch.zeros_like(each) for each in weights]

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        [group] = self.param_groups
        for weights, velocity in zip(group["params"], self._velocities, strict=True):
            if weights.grad is None:
                continue
            velocity.lerp_(weights.grad, 1 - _MOMENTUM)
            ahead = weights.grad.lerp(velocity, _MOMENTUM).flatten(1)
            step = _orthogonal(ahead).view(weights.shape)
            weights.mul_(1 - group["lr"] * _WEIGHT_DECAY)
            weights.sub_(step, alpha=group["lr"] * 0.2 * max(ahead.shape) ** 0.5)


def command_line(description: str | None) -> argparse.ArgumentParser:
    """With the arguments that the training of every shipped network takes."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--minutes", type=float, required=True)
    parser.add_argument("--further", action="store_true", help="start from the shipped weights")
    parser.add_argument("--rate", type=float, help="the highest learning rate")
    return parser


def train(
    network: nn.Module,
    loss: Callable[[], Tensor],
    minutes: float,
    rate: float,
    save: Callable[[int], None],
) -> None:
    """The rate falls with the processor's time, so a faster computer makes more steps.

    `loss` draws a new batch at each call. `save` is given the steps so far, every minute.
    """
    device = default_device()
    network.to(device).train()
    matrices = [each for each in network.parameters() if _is_matrix(each)]
    others = [each for each in network.parameters() if not _is_matrix(each)]
    optimisers: list[torch.optim.Optimizer] = [Muon(matrices)]
    if others:
        optimisers.append(torch.optim.Adam(others, betas=(0.9, 0.99), fused=True))
    # On one thread of a CPU, time that other programs take is then not counted.
    clock = time.thread_time if device.type == "cpu" else time.monotonic
    began_s = reported_s = clock()
    steps = 0
    losses = []
    while (share_left := 1 - (clock() - began_s) / (60 * minutes)) > 0:
        steps += 1
        network.zero_grad()
        with torch.autocast(device.type, torch.bfloat16, enabled=has_quick_bfloat16(device)):
            value = loss()
        value.backward()
        if not nn.utils.clip_grad_norm_(network.parameters(), 1.0).isfinite():
            continue  # one freak of a patch must not end the training
        for optimiser in optimisers:
            share = min(steps / _WARM_UP_STEPS, share_left / _COOLING_SHARE, 1)
            optimiser.param_groups[0]["lr"] = rate * share
            optimiser.step()
        losses.append(value.item())
        if clock() - reported_s > _REPORT_EVERY_S:
            print(f"step {steps}: loss {sum(losses) / len(losses):.4f}", flush=True)
            save(steps)
            losses.clear()
            reported_s = clock()
    save(steps)


def _is_matrix(weights: Tensor) -> bool:
    return weights.ndim > 1 and min(weights.flatten(1).shape) >= _LEAST_MATRIX_SIDE


def _orthogonal(matrix: Tensor) -> Tensor:
    """The matrix with all its singular values brought near 1."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonal(matrix.T).T.contiguous()
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        square = matrix @ matrix.T
        polynomial = torch.addmm(square, square, square, beta=cubic, alpha=quintic)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=linear)
    return matrix
