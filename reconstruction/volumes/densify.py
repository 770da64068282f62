"""Filling in between the planes of large volumes, a tile and a few gaps at a time."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from reconstruction.compute import (
    default_device,
    gpu_working_bytes,
    has_quick_bfloat16,
    repeatable_convolutions,
)
from reconstruction.filters import Image
from reconstruction.progress import OnProgress, ignore_progress, nth_of, part_of
from reconstruction.tiles import Tile, tiles
from reconstruction.volumes.networks import Network, State
from reconstruction.volumes.planes import read_planes

GAPS_AT_ONCE = 5


class Densifier:
    """Runs a network over sparse volumes, to give `factor` planes for each gap.

    Give it volumes in order of time: a network that remembers keeps a state for each tile.
    """

    def __init__(self, network: Network, factor: int, scale: tuple[float, float]) -> None:
        """`scale` is the specimen's `intensity_scale`. `factor` need not be the network's."""
        self._network = network.to(default_device()).eval()
        convolutions = torch.nn.Conv2d | torch.nn.Conv3d
        self._layers = [layer for layer in network.modules() if isinstance(layer, convolutions)]
        # Only the correction to linear interpolation is rounded, by about 0.1 % of the brightest.
        self._precision = torch.autocast("cpu", enabled=has_quick_bfloat16(default_device()))
        self._factor = factor
        self._background, self._top = scale
        # A CPU gains nothing from more, and this way one plane can be had quickly.
        one_by_one = network.fills_gaps_alone and default_device().type == "cpu"
        self.gaps_at_once = 1 if one_by_one else GAPS_AT_ONCE
        self._states: dict[tuple[int, int], State] = {}  # by first plane and tile
        self._most_gpu_bytes = gpu_working_bytes() / 2  # the rest is for the tile in hand

    def __call__(self, sparse: NDArray[Any], on_progress: OnProgress = ignore_progress) -> Image:
        """All of a volume (plane, y, x), filled in."""
        planes = len(sparse)
        firsts = range(0, planes - 1, self.gaps_at_once)
        parts = []
        for number, first in enumerate(firsts):
            report = nth_of(on_progress, number, len(firsts))
            part = self.gaps(sparse.__getitem__, planes, first, report)
            if first > 0:
                part = part[1:]  # the part before ends with this plane
            parts.append(part)
        if len(parts) == 1:
            return parts[0]  # copying it takes as long as a GPU took to make it
        return np.concatenate(parts)

    @torch.inference_mode()
    @repeatable_convolutions(tf32=False)
    def gaps(
        self,
        read: Callable[[int], NDArray[Any]],
        planes: int,
        first: int,
        on_progress: OnProgress = ignore_progress,
    ) -> Image:
        """(z, y, x) from plane `first` to the one `gaps_at_once` later, or the last.

        Both ends are included, and measured planes keep their values.
        """
        last = min(first + self.gaps_at_once, planes - 1)
        # The network also looks at one plane beyond each end.
        shown = range(max(first - 1, 0), min(last + 2, planes))
        measured = read_planes(read, shown, part_of(on_progress, 0, 0)).astype(np.float32)
        sparse = torch.from_numpy((measured - self._background) / self._top)
        sparse = sparse.to(default_device())
        _, height, width = sparse.shape

        depth = (last - first) * self._factor + 1
        gaps = range(shown.index(first), shown.index(last))
        places = self._network.factor * np.arange(depth) / self._factor
        dense = torch.empty((depth, height, width))
        background = torch.tensor(self._background)
        survey = self._network.survey(sparse[None], gaps)
        parts = self._tiles(height, width)
        for number, tile in enumerate(parts):
            rows, columns = (self._in_pixels(cells) for cells in tile.read)
            state = _moved(self._states.get((first, number), ()), sparse.device)
            with _reporting(self._layers, on_progress, number / len(parts)), self._precision:
                found, state = self._network(sparse[None, :, rows, columns], state, gaps, survey)
            # Together the states are larger than the dense volume, which a GPU may not hold.
            if sparse.is_cuda and torch.cuda.memory_allocated() > self._most_gpu_bytes:
                state = _moved(state, torch.device("cpu"))
            self._states[first, number] = state
            kept = _interpolated(found[0, :, *tile.within], places)
            torch.add(background, kept.cpu(), alpha=self._top, out=dense[:, *tile.kept])
        on_progress(1)

        result = dense.numpy()
        result[:: self._factor] = measured[gaps.start : gaps.stop + 1]
        return result

    def forget(self, first: int) -> None:
        """Drop what the network remembers of the gaps from that plane on, to start over."""
        self._states = {key: state for key, state in self._states.items() if key[0] != first}

    def _tiles(self, height: int, width: int) -> list[Tile]:
        """Tiles that start on the network's coarsest grid, so that they agree where they meet."""
        grid_px = self._network.grid_px
        cells = (math.ceil(height / grid_px), math.ceil(width / grid_px))
        overlap = self._network.reach_px // grid_px
        side = self._network.tile_px // grid_px + 2 * overlap
        return tiles(cells, side, overlap, zoom=grid_px, multiple=1)

    def _in_pixels(self, cells: slice) -> slice:
        grid_px = self._network.grid_px
        return slice(grid_px * cells.start, grid_px * cells.stop)


@contextmanager
def _reporting(
    layers: Sequence[torch.nn.Module], on_progress: OnProgress, share: float
) -> Iterator[None]:
    """Report before each convolution, since one tile can take seconds without a GPU."""

    def report(layer: torch.nn.Module, inputs: object) -> None:
        on_progress(share)

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(report))
        yield


def _moved(state: State, device: torch.device) -> State:
    return tuple(part.to(device) for part in state)


def _interpolated(planes: torch.Tensor, places: NDArray[np.float64]) -> torch.Tensor:
    """The planes at these places along the first axis, which may be between two."""
    if len(places) == len(planes):
        return planes
    below = np.floor(places + 1e-6).astype(int)
    if np.allclose(places, below):
        return planes[below]
    above = np.minimum(below + 1, len(planes) - 1)
    shares = planes.new_tensor(places - below)
    return torch.lerp(planes[below], planes[above], shares[:, None, None])
