import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from reconstruction.lightsheet.shadows.least_squares import Wish, best_map


def wishes(seed, rows, columns):
    """The values and weights of the level, the steps across and those along, for two maps."""
    rng = np.random.default_rng(seed)
    parts = []
    for shape in ((2, rows, columns), (2, rows - 1, columns), (2, rows, columns - 1)):
        parts += [rng.normal(size=shape), np.exp(rng.normal(size=shape))]
    return [torch.tensor(each, requires_grad=True) for each in parts]


def solved(*parts):
    return best_map(*(Wish(*parts[first : first + 2]) for first in (0, 2, 4)))


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 99), st.integers(2, 9), st.integers(2, 7))
def test_no_other_map_meets_the_wishes_better(seed, rows, columns):
    parts = wishes(seed, rows, columns)
    best = solved(*parts).detach().requires_grad_()
    found = (best, best.diff(dim=1), best.diff(dim=2))
    misfits = zip(found, parts[::2], parts[1::2], strict=True)
    sum((weight * (each - value) ** 2).sum() for each, value, weight in misfits).backward()
    assert best.grad.abs().max() < 1e-9


def test_gradients_are_those_of_the_solution():
    assert torch.autograd.gradcheck(solved, wishes(0, 4, 3))
