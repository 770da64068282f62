"""The displacement that lays a pattern on the template's, by Gauss-Newton steps.

The bend is a sum of modes that are independent both in the template's Hessian and under a prior
of smooth bends, so a step needs no solving. How large bends are is judged anew in each frame, as
what makes the evidence most likely. The noise of the evidence comes from its scatter between
blocks of the size of a cell, and so includes the cells' activity.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from reconstruction.filters import Image
from reconstruction.neurons.motion.grid import Grid, dot, without_nan

Vector = NDArray[np.float64]

_PLAIN_DIFFERENCE = np.array([-1, 0, 1]) / 2
_FINE_DIFFERENCE = np.array([1, -8, 0, 8, -1]) / 12
_MOST_STEPS = 12
_SETTLED = 0.15  # a step that moves the shrunken pixels by less, as rms, is the last
_BEND_POWERS = np.geomspace(0.5, 1e6, 20)  # of the strongest mode, over its noise
_STEEPNESSES = (0.7, 1, 1.5)  # powers of the prior's spectrum, for rougher and smoother bends
_LEAST_GAIN = 0.8  # a poor match must not lengthen the steps
_NOISE_MARGIN = 1.5  # neighbouring blocks share some noise, and the fit takes some up


class Fit(NamedTuple):
    """Lengths are in shrunken pixels."""

    shift: Vector  # (y, x)
    knots: Image  # (2, row, column)
    shift_evidence: float  # the square of the shift over that of its error: 1 for noise
    bend_evidence: float  # the log of the likelihood ratio against no bend
    left: float  # the rms of the displacement that remains
    likeness: float  # the correlation coefficient of the two patterns, before the last step


class Fitter:
    """Fits patterns to one template. `weights` (y, x) say how far each pixel is trusted."""

    def __init__(self, grid: Grid, template: Image, weights: Image, bends: bool = True) -> None:
        self._grid = grid
        self._template = template
        # The plain difference has less noise, and the finer one tells truly how far it pulls.
        self._pulls = _slopes(template, _PLAIN_DIFFERENCE) * weights
        slopes = _slopes(template, _FINE_DIFFERENCE)
        self._block_hessians = grid.block_means(self._pulls * slopes)
        self._shared_hessians = _shared(self._block_hessians) + 1e-30
        hessian = np.block([[self._on_knots(p * s) for s in slopes] for p in self._pulls])
        hessian = (hessian + hessian.T) / 2
        rigid = np.kron(np.eye(2), np.ones((len(hessian) // 2, 1)))
        self._rigid_hessian = rigid.T @ hessian @ rigid
        self._rigid_inverse = np.linalg.pinv(self._rigid_hessian, rcond=1e-3)
        self._mean_information = np.trace(self._rigid_hessian) / 2 + 1e-30
        # The modes hold no shift.
        modes = np.kron(np.eye(2), np.linalg.cholesky(grid.bend_covariance))
        modes -= rigid @ self._rigid_inverse @ rigid.T @ hessian @ modes
        information, turn = np.linalg.eigh(modes.T @ hessian @ modes)
        is_seen = information > 1e-7 * max(information[-1], 1e-20)
        is_seen &= bends
        self._information = information[is_seen]
        self._modes = modes @ turn[:, is_seen]
        self._knots_to_shift = self._rigid_inverse @ rigid.T @ hessian
        self._knots_to_amounts = (hessian @ self._modes / self._information).T
        # Under each prior (prior, mode): the share of a mode's amount that is signal.
        spectra = (self._information / self._information.max(initial=0)) ** np.array(_STEEPNESSES)[
            :, None
        ]
        powers = np.concatenate([power * spectra for power in _BEND_POWERS])
        self._kept = powers / (1 + powers)
        self._penalties = np.log1p(powers).sum(axis=1)

    def fit(self, pattern: Image, shift: Vector, knots: Image | None = None) -> Fit:
        """Starting from that shift and bend."""
        grid = self._grid
        if knots is None:
            knots = np.zeros((2, *grid.knots), np.float32)
        amounts = self._knots_to_amounts @ knots.ravel()
        shift = shift + self._knots_to_shift @ knots.ravel()
        knots = self._knots_of(amounts)
        bend_evidence = 0.0
        for _ in range(_MOST_STEPS):
            pulls, gain, likeness = self._pulls_on(grid.moved_back(pattern, shift, knots))
            on_knots = grid.down.T @ pulls @ grid.across
            blocks = grid.block_means(pulls)
            noise, left = self._noise_and_left(blocks)
            step = self._rigid_inverse @ on_knots.sum(axis=(1, 2))
            shift = shift + step
            moved = step @ self._rigid_hessian @ step
            if len(amounts):
                unshrunken = amounts + on_knots.ravel() @ self._modes / self._information
                shrunken, bend_evidence = self._shrunken(unshrunken, noise)
                moved += self._information @ (shrunken - amounts) ** 2
                amounts = shrunken
                knots = self._knots_of(amounts)
            moved /= self._mean_information
            if moved < _SETTLED**2:
                break
        left = max(left**2 - moved, 0) ** 0.5
        return Fit(
            shift,
            knots,
            self._shift_evidence(shift, noise, gain),
            bend_evidence * gain**2,
            left,
            likeness,
        )

    def refit(self, pattern: Image, shift: Vector, knots: Image) -> Fit:
        """One step of the shift alone, under a given bend."""
        pulls, gain, likeness = self._pulls_on(self._grid.moved_back(pattern, shift, knots))
        blocks = self._grid.block_means(pulls)
        step = self._rigid_inverse @ blocks.mean(axis=(1, 2)) * pattern.size
        noise, left = self._noise_and_left(blocks - self._block_hessians * step[:, None, None])
        shift = shift + step
        return Fit(shift, knots, self._shift_evidence(shift, noise, gain), 0.0, left, likeness)

    def _knots_of(self, amounts: Vector) -> Image:
        return (self._modes @ amounts).reshape(2, *self._grid.knots).astype(np.float32)

    def _shift_evidence(self, shift: Vector, noise: float, gain: float) -> float:
        return gain**2 * float(shift @ self._rigid_hessian @ shift) / (2 * noise)

    def _pulls_on(self, moved: Image) -> tuple[Image, float, float]:
        """Each pixel's evidence (2, y, x) for a further displacement, the gain and the likeness."""
        template = without_nan(0 * moved + self._template)  # also 0 where it has left
        without_nan(moved)
        shared = dot(moved, template)
        gain = shared / (dot(template, template) + 1e-30)
        scale = 1 / max(gain, _LEAST_GAIN)
        misfit = cv2.addWeighted(template, gain * scale, moved, -scale, 0)
        likeness = (gain * max(shared, 0) / (dot(moved, moved) + 1e-30)) ** 0.5
        return self._pulls * misfit, gain * scale, likeness

    def _noise_and_left(self, blocks: Image) -> tuple[float, float]:
        """Displacement pulls neighbouring blocks one way, and noise does not."""
        left_squared = max(_shared(blocks) / self._shared_hessians, 0)
        scatter = dot(blocks, blocks)
        scatter = max(
            scatter - left_squared * dot(self._block_hessians, self._block_hessians), 0.1 * scatter
        )
        block_px = self._template.size / blocks[0].size
        noise = _NOISE_MARGIN * block_px**2 * scatter / (2 * self._mean_information)
        return noise + 1e-12, (2 * left_squared) ** 0.5

    def _shrunken(self, amounts: Vector, noise: float) -> tuple[Vector, float]:
        """The modes' amounts under the likeliest prior, and the evidence for that prior."""
        scores = amounts**2 * self._information / noise
        evidence = self._kept @ scores - self._penalties
        best = evidence.argmax()
        return self._kept[best] * amounts, float(evidence[best]) / 2

    def _on_knots(self, image: Image) -> Vector:
        """The sum over pixels of the image times the weights of each two knots."""
        rows, columns = self._grid.knots
        down, across = (
            np.einsum("pi,pj->pij", basis, basis).reshape(len(basis), -1).astype(float)
            for basis in (self._grid.down, self._grid.across)
        )
        sums = (down.T @ image @ across).reshape(rows, rows, columns, columns)
        return sums.transpose(0, 2, 1, 3).reshape(rows * columns, -1)


def _slopes(image: Image, difference: Vector) -> Image:
    """As (2, y, x). They are zero along the edges, where the detail of an image is not true."""
    slopes = np.zeros((2, *image.shape), np.float32)
    for slope, kernel in zip(slopes, (difference[:, None], difference[None]), strict=True):
        slope[2:-2, 2:-2] = cv2.filter2D(image, -1, kernel)[2:-2, 2:-2]
    return slopes


def _shared(blocks: Image) -> float:
    """The sum of the products of neighbours."""
    return dot(blocks[:, 1:], blocks[:, :-1]) + dot(blocks[:, :, 1:], blocks[:, :, :-1])
