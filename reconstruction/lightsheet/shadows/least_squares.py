"""The map that best meets wishes for its values and its steps, by weighted least squares."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import linalg
from torch import Tensor
from torch.nn import functional


class Wish(NamedTuple):
    """What something should be at each place, and how much that counts."""

    value: Tensor
    weight: Tensor


def best_map(level: Wish, across: Wish, along: Wish) -> Tensor:
    """The maps m (batch, y, x) with the least weighted squares of three misfits.

    They are m − level, ∂y m − across and ∂x m − along. Gradients pass through to all six.
    """
    factor = _cholesky(level.weight, across.weight, along.weight)

    def pull_on(maps: Tensor) -> Tensor:
        """Half the gradient of the squares, negated. It is zero at the best maps."""
        in_y = across.weight * (across.value - maps.diff(dim=1))
        in_x = along.weight * (along.value - maps.diff(dim=2))
        pull = level.weight * (level.value - maps)
        pull = pull - functional.pad(in_y, (0, 0, 1, 1)).diff(dim=1)
        return pull - functional.pad(in_x, (1, 1)).diff(dim=2)

    with torch.no_grad():
        best = _solved(factor, pull_on(torch.zeros_like(level.value)))
    if not level.value.requires_grad:
        return best
    # One more step of Newton's goes nowhere, but has the gradients of the solution.
    return best + _NewtonStep.apply(pull_on(best), factor)  # type: ignore[no-untyped-call]


class _NewtonStep(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, pull: Tensor, factor: NDArray[np.float64]) -> Tensor:
        context.factor = factor
        return torch.zeros_like(pull)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _solved(context.factor, gradient), None


def _cholesky(*weights: Tensor) -> NDArray[np.float64]:
    """In the flattened maps, the next column is one place away, and the next row a row's length."""
    level, across, along = (each.detach().cpu().numpy() for each in weights)
    columns = level.shape[-1]
    bands = np.zeros((*level.shape, columns + 1))
    diagonal = level.astype(float)
    diagonal[:, 1:] += across
    diagonal[:, :-1] += across
    diagonal[..., 1:] += along
    diagonal[..., :-1] += along
    bands[..., 0] = diagonal
    bands[..., :-1, 1] = -along
    bands[:, :-1, :, columns] = -across
    in_lapacks_order = bands.reshape(-1, columns + 1).T
    return linalg.cholesky_banded(
        in_lapacks_order, overwrite_ab=True, lower=True, check_finite=False
    )


def _solved(factor: NDArray[np.float64], pull: Tensor) -> Tensor:
    flat = pull.detach().cpu().numpy().ravel()
    solution = linalg.cho_solve_banded((factor, True), flat, check_finite=False)
    return torch.from_numpy(solution).to(pull).view(pull.shape)
