"""Fitting the network to one slice (y, x), in decades."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from reconstruction.compute import default_device
from reconstruction.filters import Image, resized
from reconstruction.lightsheet.leonardo.loss import SHRINK, StripeLoss
from reconstruction.lightsheet.leonardo.minimise import minimise
from reconstruction.lightsheet.leonardo.network import WedgeNetwork
from reconstruction.lightsheet.stripes import Stripes
from reconstruction.progress import OnProgress, Progress

_RATE = 0.01


def fit_network(
    decades: Image,
    known: NDArray[np.bool_],
    angles_deg: Sequence[float],
    stripes: Stripes,
    wedge_deg: float,
    steps: int,
    on_progress: OnProgress,
) -> Image:
    """What the fitted network adds to the image. It works on a grid that is coarse along x."""
    device = default_device()
    height, width = decades.shape
    rows = _odd_at_most(height)
    columns = max(_odd_at_most(width // SHRINK), 3)
    image = torch.from_numpy(resized(decades[:rows], (rows, columns)))
    trusted = torch.from_numpy(resized(known[:rows], (rows, columns)))
    slopes = [math.tan(math.radians(angle)) * SHRINK for angle in angles_deg]

    heartbeat = Progress(on_progress).heartbeat
    heartbeat()
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        network = WedgeNetwork(image, slopes, wedge_deg, heartbeat).to(device)
    heartbeat()
    loss = StripeLoss(image.to(device), trusted.to(device), slopes, stripes.bright, heartbeat)
    minimise(lambda: loss(network()), network.parameters(), _RATE, steps, on_progress)

    found = network().detach().cpu()
    change = resized((found - image).numpy(), (rows, width))
    return np.pad(change, ((0, height - rows), (0, 0)), mode="edge")


def _odd_at_most(number: int) -> int:
    return (number - 1) | 1
