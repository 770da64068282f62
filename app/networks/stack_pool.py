"""The stacks that the shipped networks for `densify` learn from, simulated and measured."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile
from numpy.typing import NDArray

from reconstruction.filters import resized
from reconstruction.volumes.normalisation import intensity_scale
from simulators.awkward_stacks import awkward_stack
from simulators.stacks import dense_stack
from simulators.textures import Random, log_uniform

FACTOR = 8
SIDE_PX = 112
FIRST_SEED = 1_000_000  # tests and benchmarks take their specimens from below it
_DEPTH = 41
_MEASURED_SHARE = 0.2
_FIRST_EXAMPLES = 100
_MOST_EXAMPLES = 3000


class Example(NamedTuple):
    """A stack on its intensity scale."""

    stack: NDArray[np.float16]  # (z, y, x)
    usual_error: float  # the mean squared error of interpolation, by which its losses are weighed


def measured_stacks(folder: Path) -> list[list[NDArray[Any]]]:
    """For each specimen, its stacks: the files SPECIMEN.tif, or SPECIMEN__PART.tif."""
    paths = sorted(folder.glob("*.tif"))
    specimens = itertools.groupby(paths, key=lambda path: path.stem.split("__")[0])
    return [[tifffile.imread(path) for path in parts] for _, parts in specimens]


class StackPool:
    """Examples to draw from. New ones take the place of old ones, so none is learnt by heart."""

    def __init__(self, rng: Random, measured: Sequence[Sequence[NDArray[Any]]]) -> None:
        self._rng = rng
        self._measured = measured
        self._examples = [self._new() for _ in range(_FIRST_EXAMPLES)]

    def renew(self) -> None:
        self._examples = [*self._examples[1 - _MOST_EXAMPLES :], self._new()]

    def draw(self, least_depth: int) -> Example:
        while True:
            example = self._examples[self._rng.integers(len(self._examples))]
            if len(example.stack) >= least_depth:
                return example

    def _new(self) -> Example:
        rng = self._rng
        if self._measured and rng.random() < _MEASURED_SHARE:
            parts = self._measured[int(rng.integers(len(self._measured)))]
            return _example(*_retaken(rng, parts[int(rng.integers(len(parts)))]))
        seed = FIRST_SEED + int(rng.integers(2**40))
        shape = (_DEPTH, SIDE_PX, SIDE_PX)
        stack = dense_stack(seed, shape)[0] if rng.random() < 0.25 else awkward_stack(seed, shape)
        return _example(stack, stack)


def usual_error(stack: NDArray[Any]) -> float:
    """The mean squared error of the plane midway in a gap, if its two ends are averaged."""
    half = FACTOR // 2
    guesses = (stack[:-FACTOR:2] + stack[FACTOR::2]) / 2
    return float(np.mean((guesses - stack[half:-half:2]) ** 2)) + 1e-6


def turned(rng: Random, patch: NDArray[Any]) -> NDArray[Any]:
    """The patch (..., z, y, x), mirrored and transposed at random."""
    mirrored = tuple(axis for axis in (-3, -2, -1) if rng.random() < 0.5)
    patch = np.flip(patch, mirrored)
    return patch.swapaxes(-2, -1) if rng.random() < 0.5 else patch


def window(rng: Random, sides: Sequence[int], wanted: Sequence[int]) -> tuple[slice, ...]:
    """A box of the wanted size at a random place, or all of a side that is too short."""
    firsts = rng.integers(0, np.subtract(sides, wanted).clip(0) + 1)
    return tuple(map(slice, firsts, firsts + wanted))


def _example(part: NDArray[Any], whole: NDArray[Any]) -> Example:
    """The scale is that of the `whole` stack, as it is in use."""
    background, top = intensity_scale(whole[::3])
    scaled = ((part - background) / top).clip(-100, 100)
    error = (usual_error(scaled) + usual_error(whole[:, ::2, ::2] / top)) / 2
    return Example(scaled.astype(np.float16), error)


def _retaken(rng: Random, stack: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """A part of a measured stack, and all of it, as if taken at other steps or with less light."""
    step = int(rng.choice([1, 1, 1, 2, 2, 3, 4]))
    step = min(step, max(len(stack) // (2 * FACTOR + 1), 1))
    stack = stack[rng.integers(step) :: step]
    stack = stack[window(rng, stack.shape[:1], [_DEPTH])].astype(np.float32)
    if rng.random() < 0.6:
        least_zoom = min(max(SIDE_PX / min(stack.shape[1:]), 0.25), 1)
        zoom = log_uniform(rng, least_zoom, 1.3)
        shape = tuple(round(zoom * side) for side in stack.shape[1:])
        stack = np.stack([resized(image, shape) for image in stack])
    short = np.subtract(SIDE_PX, stack.shape[1:]).clip(0)
    stack = np.pad(stack, [(0, 0), (0, short[0]), (0, short[1])], mode="symmetric")
    # Of two places the livelier is taken, since an empty corner teaches little.
    parts = [stack[:, *window(rng, stack.shape[1:], [SIDE_PX] * 2)] for _ in range(2)]
    part = max(parts, key=lambda each: float(each[::4].std()))
    if rng.random() < 0.25:
        light = part - part.min()
        light /= float(np.quantile(light[::4], 0.999)) + 1e-9
        photons = log_uniform(rng, 10, 300) * (light + log_uniform(rng, 0.01, 1))
        part = stack = photons + np.sqrt(photons + 2) * rng.standard_normal(part.shape, np.float32)
    return part, stack
