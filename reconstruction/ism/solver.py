"""The s²ISM update (thesis Eq. 3.13), exactly or in fewer, longer steps."""

import itertools
from collections.abc import Callable, Iterator
from functools import cache
from typing import Protocol

import torch
from torch import Tensor

from reconstruction.ism.forward import ForwardModel

# One subset that saw no photon nearby must not wipe out what the others saw.
_STEP_LIMITS = (0.03, 1e3)
_FEWEST_UPDATES_FOR_SUBSETS = 10


class Regulariser(Protocol):
    def __call__(self, estimate: Tensor, correction: Tensor, steps_left: int) -> Tensor:
        """The next estimate, in place of `estimate * correction`."""


class Solver:
    """Counts come packed by the model and scaled to a mean near 1; estimates fill its grid."""

    def __init__(self, model: ForwardModel, mask: Tensor | None = None) -> None:
        """`mask` is 1 where a count is to be used, and the counts are zero elsewhere."""
        self.model, self._mask = model, mask
        self._gains: dict[range, Tensor] = {}

    def flat_start(self) -> Tensor:
        model = self.model
        return torch.full(model.object_shape, model.flat_level, device=model.device)

    def factor(
        self,
        estimate: Tensor,
        measured: Tensor,
        pairs: range | None = None,
        on_prediction: Callable[[slice, Tensor], None] | None = None,
    ) -> Tensor:
        """What one update multiplies the estimate by, going by these pairs of elements or all."""
        pairs = pairs or range(len(self.model.pairs))
        if pairs not in self._gains:
            self._gains[pairs] = self.model.gain(pairs, self._mask)
        return self.model.correction(estimate, measured, pairs, on_prediction).mul_(
            self._gains[pairs]
        )

    def exact(self, measured: Tensor, updates: int) -> Iterator[Tensor]:
        estimate = self.flat_start()
        for _ in range(updates):
            yield estimate.mul_(self.factor(estimate, measured))

    def accelerated(
        self,
        measured: Tensor,
        momenta: list[float],
        *,
        whole_steps: int,
        start: Tensor | None = None,
    ) -> Iterator[Tensor]:
        """Nesterov's extrapolation of the estimate's logarithm, over ordered subsets of elements.

        The first `whole_steps` use every element. So does the last, which restores the total flux.
        """
        estimate = self.flat_start() if start is None else start
        velocity = torch.zeros_like(estimate)
        for step, (momentum, pairs) in enumerate(zip(momenta, itertools.cycle(self.model.subsets))):
            last = step == len(momenta) - 1
            if momentum:
                estimate = estimate * velocity.mul_(momentum).exp()
            factor = self.factor(estimate, measured, None if last or step < whole_steps else pairs)
            if not last:
                factor.clamp_(*_STEP_LIMITS)
                if step:  # the first step only finds the scale
                    velocity += factor.log()
            estimate = factor.mul_(estimate)
            yield estimate

    def fast(self, measured: Tensor, updates: int, start: Tensor | None = None) -> Iterator[Tensor]:
        # Few updates mean few photons, which subsets would spread too thin.
        whole_steps = updates if updates < _FEWEST_UPDATES_FOR_SUBSETS else 0
        return self.accelerated(
            measured, momenta_for(updates), whole_steps=whole_steps, start=start
        )

    def regularised(
        self, measured: Tensor, updates: int, regulariser: Regulariser
    ) -> Iterator[Tensor]:
        estimate = self.flat_start()
        for left, pairs in zip(reversed(range(updates)), itertools.cycle(self.model.subsets)):
            factor = self.factor(estimate, measured, pairs if left else None).clamp_(*_STEP_LIMITS)
            estimate = regulariser(estimate, factor, left)
            yield estimate

    def by_consensus(self, half: Tensor, rest: Tensor, updates: int) -> Iterator[Tensor]:
        """Gradient Consensus (Eq. 5.19): update only where two halves of the photons agree."""
        estimate, cross_talk, grid = self.flat_start(), self.model.cross_talk(), self.model.grid
        halves = 2 * half, 2 * rest
        for step in range(updates):
            first, second = (self.factor(estimate, counts) for counts in halves)
            agreement = torch.fft.rfftn((first - 1) * (second - 1), grid) * cross_talk
            agreed = (torch.fft.irfftn(agreement, grid) > 0) | (step == 0)
            yield estimate.mul_(torch.where(agreed, (first + second) / 2, 1))


@cache
def momenta_for(updates: int) -> list[float]:
    """The fewest steps' momenta that together go as far as that many plain updates."""
    momenta: list[float] = []
    while not momenta or updates_after(momenta)[-1] < updates:
        momenta.append(max(len(momenta) - 1, 0) / (len(momenta) + 2))
    low, high = 0.0, 1.0
    for _ in range(20):
        scale = (low + high) / 2
        too_far = updates_after([scale * momentum for momentum in momenta])[-1] > updates
        low, high = (low, scale) if too_far else (scale, high)
    return [low * momentum for momentum in momenta]


def updates_after(momenta: list[float]) -> list[float]:
    """How many plain updates each step is worth, with those before it."""
    strides = itertools.accumulate(
        momenta, lambda stride, momentum: 1 + momentum * stride, initial=0.0
    )
    return list(itertools.accumulate(strides))[1:]
