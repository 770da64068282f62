"""The s²ISM update (thesis Eq. 3.13) on a finite field."""

from collections.abc import Callable
from numbers import Integral

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from scipy.fft import next_fast_len

from reconstruction.compute import default_device
from reconstruction.errors import ReconstructionError

# Object pixels that send less of their light into the scan than this are left at zero: their
# update would be float32 rounding divided by almost nothing.
_LEAST_SENSITIVITY = 1e-4
# Counts are scaled to a mean of 1, so this floor on the prediction is just above FFT rounding.
_LEAST_PREDICTION = 1e-6


class S2ismSolver:
    """Transfer functions for one set of PSFs and one scan size, reusable for many frames.

    The object extends a PSF radius past every edge of the scan, so light from outside the field
    has somewhere to come from and nothing wraps around.
    """

    def __init__(
        self, psfs: ArrayLike, scan_shape: tuple[int, int], device: torch.device | None = None
    ) -> None:
        kernels = _checked(psfs, "psfs", ("plane", "y", "x", "channel"))
        flux = kernels.sum(axis=(1, 2, 3), keepdims=True, dtype=np.float64)
        if not flux.all():
            raise ReconstructionError("a plane of psfs is all zero")
        self._device = device or default_device()
        self._scan_shape = scan_shape
        self._grid = tuple(
            _fast_size(scan + 2 * (kernel // 2))
            for scan, kernel in zip(scan_shape, kernels.shape[1:3], strict=True)
        )
        self._channels = kernels.shape[-1]
        # On a CPU one channel at a time stays in cache; a GPU wants them all at once.
        step = 1 if self._device.type == "cpu" else self._channels
        self._batches = [slice(start, start + step) for start in range(0, self._channels, step)]
        # With kernels in the grid's corner, a prediction lands half a kernel further on.
        self._measured = tuple(
            slice(kernel // 2 * 2, kernel // 2 * 2 + scan)
            for scan, kernel in zip(scan_shape, kernels.shape[1:3], strict=True)
        )
        self._field = tuple(
            slice(kernel // 2, kernel // 2 + scan)
            for scan, kernel in zip(scan_shape, kernels.shape[1:3], strict=True)
        )
        unit = torch.from_numpy((kernels / flux).astype(np.float32)).to(self._device)
        self._transfer = [
            torch.fft.rfft2(unit[..., batch].permute(0, 3, 1, 2), s=self._grid)
            for batch in self._batches
        ]
        self._gain = self._inverse_sensitivity()

    def solve(
        self,
        counts: ArrayLike,
        iterations: int,
        on_iteration: Callable[[int], None] | None = None,
    ) -> NDArray[np.float32]:
        """The object (plane, y, x) after that many updates from a flat start."""
        data = _checked(counts, "counts", ("y", "x", "channel"))
        if data.shape != (*self._scan_shape, self._channels):
            raise ReconstructionError(
                f"counts of shape {data.shape} do not fit PSFs of {self._channels} channels "
                f"and a scan of {self._scan_shape}; channel is the last axis of both"
            )
        if not isinstance(iterations, Integral) or iterations < 1:
            raise ReconstructionError(f"iterations must be a whole number from 1, not {iterations}")
        planes = len(self._gain)
        mean = float(data.mean(dtype=np.float64))
        if mean == 0:
            return np.zeros((planes, *self._scan_shape), np.float32)
        scaled = np.divide(np.moveaxis(data, -1, 0), mean, dtype=np.float32, order="C")
        measured = torch.from_numpy(scaled).to(self._device)
        estimate = torch.full_like(self._gain, self._channels / planes)
        for done in range(1, iterations + 1):
            estimate *= self._correction(estimate, measured)
            if on_iteration:
                on_iteration(done)
        return (estimate[:, *self._field] * mean).cpu().numpy()

    def _correction(self, estimate: torch.Tensor, measured: torch.Tensor) -> torch.Tensor:
        spectra = torch.fft.rfft2(estimate, norm="forward")
        # Accumulating the conjugate of the back-projection saves conjugating every transfer
        # function, which is twice as much data as the ratios.
        back = torch.zeros_like(spectra)
        ratio = estimate.new_zeros((self._transfer[0].shape[1], *self._grid))
        for batch, transfer in zip(self._batches, self._transfer, strict=True):
            blurred = transfer[0] * spectra[0]
            for plane in range(1, len(spectra)):
                blurred.addcmul_(transfer[plane], spectra[plane])
            predicted = torch.fft.irfft2(blurred, s=self._grid, norm="forward")[:, *self._measured]
            predicted.clamp_min_(_LEAST_PREDICTION)
            torch.div(measured[batch], predicted, out=ratio[:, *self._measured])
            conjugate = torch.fft.rfft2(ratio).conj_physical_()
            if len(conjugate) == 1:
                back.addcmul_(transfer[:, 0], conjugate)
            else:
                back += (transfer * conjugate).sum(dim=1)
        return torch.fft.irfft2(back.conj(), s=self._grid).clamp_min_(0).mul_(self._gain)

    def _inverse_sensitivity(self) -> torch.Tensor:
        """One over the share of each object pixel's light that falls inside the scan."""
        mask = torch.zeros(self._grid, device=self._device)
        mask[*self._measured] = 1
        total = torch.zeros_like(self._transfer[0][:, 0])
        for transfer in self._transfer:
            total += transfer.sum(dim=1)
        sensitivity = torch.fft.irfft2(total.conj() * torch.fft.rfft2(mask), s=self._grid)
        return torch.where(sensitivity > _LEAST_SENSITIVITY, 1 / sensitivity, 0)


def s2ism(counts: ArrayLike, psfs: ArrayLike, iterations: int = 20) -> NDArray[np.float32]:
    """Separate one ISM scan into its in-focus and out-of-focus planes.

    `counts` is (y, x, channel). `psfs` is (plane, y, x, channel), plane 0 in focus, centred on
    pixel (y // 2, x // 2); each plane is normalised to unit flux (Eq. 3.10). The result is
    (plane, y, x), in counts, after exactly `iterations` updates from a flat start.
    """
    data = _checked(counts, "counts", ("y", "x", "channel"))
    return S2ismSolver(psfs, (data.shape[0], data.shape[1])).solve(data, iterations)


def _checked(values: ArrayLike, name: str, axes: tuple[str, ...]) -> NDArray[np.float32]:
    array = np.asarray(values, dtype=np.float32)
    if array.ndim != len(axes) or array.size == 0:
        raise ReconstructionError(f"{name} must be ({', '.join(axes)}), not shape {array.shape}")
    if not (array.min() >= 0 and np.isfinite(array.max())):
        raise ReconstructionError(f"{name} must be finite and not negative")
    return array


def _fast_size(least: int) -> int:
    """A multiple of 8 with small prime factors: odd sizes such as 625 are twice as slow."""
    return 8 * next_fast_len(-(-least // 8), real=True)
