"""When to stop, and how strongly to regularise, found from the scan itself."""

from collections import deque
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from reconstruction.ism.forward import ForwardModel
from reconstruction.ism.photons import brightest_patch, split_photons
from reconstruction.ism.regularisers import STRENGTHS, make_regulariser
from reconstruction.ism.solver import Solver, momenta_for, updates_after
from reconstruction.metrics import snr_map

if TYPE_CHECKING:
    from reconstruction.ism.deconvolution import Deconvolution

MOST_UPDATES = 700
_HELD_OUT_EVERY = 5
_PATIENCE_STEPS = 3
# The data's likelihood goes on rising while detail that the optics barely pass is already turning
# to noise. On simulated scans the image was nearest the truth at this share of the way.
_SHARE_OF_BEST_LIKELIHOOD = 0.6
_FLUX_SETTLED = 1e-3  # change of the in-focus share in one update
_SNR_REALISATIONS = 4


class _HeldOut:
    """Keeps every fifth line of each element from the solver, and scores its predictions there.

    The prediction cannot depend on the noise it is scored on, so this is Noise2Self's loss for
    the whole reconstruction. It needs no photon statistics: it holds for analog detectors too,
    whose noise may be correlated along a line but not between lines.
    """

    def __init__(self, method: "Deconvolution", counts: NDArray[np.float32]) -> None:
        self.mean = float(counts.mean(dtype=np.float64))
        model = ForwardModel(method.psfs, counts.shape[:-1], method.upsampling)
        lines, _, channels = counts.shape[-3:]
        phases = np.random.default_rng(0).permutation(channels)
        held = (np.arange(lines)[:, None, None] + phases) % _HELD_OUT_EVERY == 0
        self._held = model.pack(np.broadcast_to(held, counts.shape))
        self._all = model.pack(counts).div_(self.mean)
        self.measured = self._all * (1 - self._held)
        self.solver = Solver(model, model.pack(np.broadcast_to(~held, counts.shape)))
        self._loss = torch.zeros((), dtype=torch.float64, device=model.device)

    def score(self, batch: slice, predicted: Tensor) -> None:
        # The floor keeps a stray dark count in an empty corner from deciding the matter.
        expected = predicted + 0.01
        misfit = expected - self._all[batch] * expected.log()
        self._loss += misfit.mul_(self._held[batch]).sum(dtype=torch.float64)

    def take_loss(self) -> float:
        loss = float(self._loss)
        self._loss.zero_()
        return loss


def best_iterations(method: "Deconvolution", counts: NDArray[Any], rule: str, patch_px: int) -> int:
    patch = brightest_patch(counts, patch_px)
    if not patch.any():
        return 1
    return {"auto": _by_held_out, "flux": _by_flux, "snr": _by_snr}[rule](method, patch)


def best_strength(method: "Deconvolution", counts: NDArray[Any]) -> float:
    """Of the regulariser's usual strengths, the one that best predicts the held-out lines."""
    patch, name = brightest_patch(counts, 128), method.regulariser or ""
    if name == "consensus" or not patch.any():
        return 0.0
    held_out = _HeldOut(method, patch)
    solver, losses = held_out.solver, {}
    for strength in STRENGTHS.get(name, (0.0,)):
        regulariser = make_regulariser(name, strength, solver.model, held_out.mean)
        estimate = deque(solver.regularised(held_out.measured, method.iterations, regulariser), 1)[
            0
        ]
        solver.factor(estimate, held_out.measured, on_prediction=held_out.score)
        losses[strength] = held_out.take_loss()
        if losses[strength] > min(losses.values()):
            break
    return min(losses, key=losses.__getitem__)


def _by_held_out(method: "Deconvolution", patch: NDArray[np.float32]) -> int:
    held_out, momenta = _HeldOut(method, patch), momenta_for(MOST_UPDATES)
    losses = []
    for _ in held_out.solver.accelerated(
        held_out.measured, momenta, subsets=False, on_prediction=held_out.score
    ):
        losses.append(held_out.take_loss())
        if np.argmin(losses) < len(losses) - _PATIENCE_STEPS:
            break
    # The earliest step within one unit of log-likelihood of the best: the rest is chance.
    step = int(np.argmax(np.array(losses) <= min(losses) + 1 / held_out.mean))
    # It predicts from its extrapolated start, one update short of where it ends.
    return max(1, round(_SHARE_OF_BEST_LIKELIHOOD * (updates_after(momenta)[step] - 1)))


def _by_flux(method: "Deconvolution", patch: NDArray[np.float32]) -> int:
    """Thesis 3.3.1: when photons have stopped moving between the planes."""
    plain = replace(method, iterations=MOST_UPDATES, exact=True, regulariser=None)
    share = np.inf
    for done, estimate in enumerate(plain.estimates(patch, float(patch.mean())), start=1):
        planes = plain.in_counts(estimate, 1.0)
        before, share = share, planes[0].sum() / planes.sum()
        if abs(share - before) < _FLUX_SETTLED:
            return done
    return MOST_UPDATES


def _by_snr(method: "Deconvolution", patch: NDArray[np.float32]) -> int:
    """Thesis A.4: the median SNR between reconstructions of parts of the photons.

    It only falls, from the smooth first update on, so stop where it meets the detector sum's.
    """

    def median_snr(images: list[NDArray[np.float32]]) -> float:
        signal = np.mean(images, axis=0)
        return float(np.median(snr_map(np.stack(images))[signal >= signal.mean()]))

    parts = split_photons(patch, _SNR_REALISATIONS)
    least = median_snr([part.sum(axis=-1) for part in parts])
    plain = replace(method, iterations=MOST_UPDATES, exact=True, regulariser=None)
    runs = [plain.estimates(part, float(patch.mean())) for part in parts]
    for done, estimates in enumerate(zip(*runs, strict=True)):
        if median_snr([plain.in_counts(estimate, 1.0)[0] for estimate in estimates]) < least:
            return max(done, 1)
    return MOST_UPDATES
