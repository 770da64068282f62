"""The descent that both the network and the illumination prior use."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from reconstruction.descent import Descent
from reconstruction.progress import OnProgress

_SETTLING_SHARE = 0.3  # of the steps, over which the rate falls to 0


def minimise(
    loss: Callable[[], Tensor],
    weights: Iterable[Tensor],
    rate: float,
    steps: int,
    on_progress: OnProgress,
) -> None:
    """Adjust the weights in place, with Adam."""
    optimiser = torch.optim.Adam(weights, rate)
    descent = Descent(loss, optimiser)
    for step in range(steps):
        on_progress(step / steps)
        # At the full rate the fit jumps about, and rounding decides where it happens to end.
        share_left = 1 - step / steps
        optimiser.param_groups[0]["lr"] = rate * min(1, share_left / _SETTLING_SHARE)
        descent.step()
