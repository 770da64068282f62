"""s²ISM and multi-image deconvolution of whole scans, in tiles when they are large."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from reconstruction.errors import ReconstructionError
from reconstruction.ism.forward import ForwardModel
from reconstruction.ism.photons import split_photons
from reconstruction.ism.regularisers import make_regulariser
from reconstruction.ism.solver import Solver, momenta_for

_OVERLAP_RADII = 2  # of the PSFs, on each side of a tile
_LEAST_OVERLAP_PX = 48


@dataclass
class Deconvolution:
    psfs: NDArray[np.float32]  # (plane, *space, channel) on the result's grid
    iterations: int
    exact: bool = False
    upsampling: int = 1
    regulariser: str | None = None
    strength: float = 0.0
    memory_bytes: float = math.inf  # what its working arrays may take
    _solver: Solver | None = field(default=None, init=False, repr=False)

    def __call__(
        self,
        counts: NDArray[Any],
        on_progress: Callable[[float], None] | None = None,
        half: NDArray[Any] | None = None,
    ) -> NDArray[np.float32]:
        """The object (plane, *space). Consensus uses `half` of the photons if it is given."""
        *depth, height, width, _ = counts.shape
        up = self.upsampling
        result = np.zeros((len(self.psfs), *depth, up * height, up * width), np.float32)
        mean = float(counts.mean(dtype=np.float64))
        if mean == 0:
            return result
        side = self._tile_side(counts.shape)
        tiles = list(itertools.product(*(self._spans(size, side) for size in (height, width))))
        for number, ((rows, kept_rows), (columns, kept_columns)) in enumerate(tiles):
            window = (..., rows, columns, slice(None))
            estimates = self.estimates(counts[window], mean, None if half is None else half[window])
            for step, estimate in enumerate(estimates, start=1):  # noqa: B007
                if on_progress:
                    on_progress((number + step / self._steps) / len(tiles))
            tile = self.in_counts(estimate, mean)
            target = [slice(up * kept.start, up * kept.stop) for kept in (kept_rows, kept_columns)]
            source = [
                slice(kept.start - up * span.start, kept.stop - up * span.start)
                for kept, span in zip(target, (rows, columns), strict=True)
            ]
            result[..., target[0], target[1]] = tile[..., source[0], source[1]]
        return result

    def solver_for(self, scan_shape: tuple[int, ...]) -> Solver:
        if self._solver is None or self._solver.model.scan_shape != scan_shape:
            self._solver = None  # frees the old one first
            self._solver = Solver(ForwardModel(self.psfs, scan_shape, self.upsampling))
        return self._solver

    def estimates(
        self, counts: NDArray[Any], mean: float, half: NDArray[Any] | None = None
    ) -> Iterator[Tensor]:
        solver = self.solver_for(counts.shape[:-1])
        measured = solver.model.pack(counts).div_(mean)
        if self.regulariser == "consensus":
            packed = solver.model.pack(split_photons(counts)[0] if half is None else half).div_(
                mean
            )
            return solver.by_consensus(packed, measured.sub_(packed).clamp_min_(0), self.iterations)
        if self.regulariser:
            regulariser = make_regulariser(self.regulariser, self.strength, solver.model, mean)
            return solver.regularised(measured, self.iterations, regulariser)
        return (solver.exact if self.exact else solver.fast)(measured, self.iterations)

    def in_counts(self, estimate: Tensor, mean: float) -> NDArray[np.float32]:
        assert self._solver
        return (estimate[:, *self._solver.model.field] * (mean / self.upsampling**2)).cpu().numpy()

    @property
    def _steps(self) -> int:
        plain = self.exact or self.regulariser
        return self.iterations if plain else len(momenta_for(self.iterations))

    @property
    def _overlap_px(self) -> int:
        radius_px = max(self.psfs.shape[-3:-1]) / 2 / self.upsampling
        return max(math.ceil(_OVERLAP_RADII * radius_px), _LEAST_OVERLAP_PX)

    def _tile_side(self, shape: tuple[int, ...]) -> int:
        planes, channels = len(self.psfs), shape[-1]
        depth = shape[0] + self.psfs.shape[1] if len(shape) == 4 else 1
        # Per pixel of the grid: transfer functions, two copies of the counts, and estimates.
        pixel_bytes = 4 * depth * ((planes + 2) * channels + 24 * planes)
        grid_px = math.sqrt(min(self.memory_bytes, 1e18) / pixel_bytes)
        side = int((grid_px - max(self.psfs.shape[-3:-1])) / self.upsampling)
        if side < min(max(shape[-3:-1]), 3 * self._overlap_px):
            raise ReconstructionError(
                "there is too little free memory for even one tile of this scan"
            )
        return side

    def _spans(self, size: int, side: int) -> list[tuple[slice, slice]]:
        """Along one axis: tiles of one length, to share a model, and the part kept of each."""
        if size <= side:
            return [(slice(0, size), slice(0, size))]
        overlap = self._overlap_px
        count = math.ceil((size - 2 * overlap) / (side - 2 * overlap))
        length = math.ceil((size - 2 * overlap) / count) + 2 * overlap
        starts = np.linspace(0, size - length, count).round().astype(int).tolist()
        cuts = [0, *((a + length + b) // 2 for a, b in itertools.pairwise(starts)), size]
        return [
            (slice(start, start + length), slice(*kept))
            for start, kept in zip(starts, itertools.pairwise(cuts), strict=True)
        ]


def s2ism(
    counts: ArrayLike,
    psfs: ArrayLike,
    iterations: int = 20,
    *,
    fast: bool = False,
    regulariser: str | None = None,
    strength: float | None = None,
) -> NDArray[np.float32]:
    """Separate one ISM scan into its in-focus and out-of-focus planes.

    `counts` is (y, x, channel). `psfs` is (plane, y, x, channel), plane 0 in focus, centred on
    pixel (y // 2, x // 2); each plane is normalised to unit flux (Eq. 3.10). The result is
    (plane, y, x), in counts, after exactly `iterations` updates from a flat start. With `fast`,
    it goes as far in fewer steps. A `regulariser` finds its own `strength` unless given one.
    """
    from reconstruction.ism.tuning import best_strength

    data = _checked(counts, "counts", ("y", "x", "channel"))
    kernels = _checked(psfs, "psfs", ("plane", "y", "x", "channel"))
    if data.shape[-1] != kernels.shape[-1]:
        raise ReconstructionError(
            f"counts of shape {data.shape} do not fit psfs of {kernels.shape[-1]} channels; "
            "channel is the last axis of both"
        )
    if not kernels.any(axis=(1, 2, 3)).all():
        raise ReconstructionError("a plane of psfs is all zero")
    if not isinstance(iterations, Integral) or iterations < 1:
        raise ReconstructionError(f"iterations must be a whole number from 1, not {iterations}")
    deconvolution = Deconvolution(kernels, int(iterations), not fast, regulariser=regulariser)
    if regulariser:
        deconvolution.strength = (
            best_strength(deconvolution, data) if strength is None else strength
        )
    return deconvolution(data)


def _checked(values: ArrayLike, name: str, axes: tuple[str, ...]) -> NDArray[np.float32]:
    array = np.asarray(values, dtype=np.float32)
    if array.ndim != len(axes) or array.size == 0:
        raise ReconstructionError(f"{name} must be ({', '.join(axes)}), not shape {array.shape}")
    if not (array.min() >= 0 and np.isfinite(array.max())):
        raise ReconstructionError(f"{name} must be finite and not negative")
    return array
