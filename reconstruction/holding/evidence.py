"""What a picture says of the focus at which it was taken."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from reconstruction.filters import Image

Floats = NDArray[np.float64]

_JUMPS = 0.05  # the weight of the tails of an expectation, since specimens also jump
_CLEAR_SHARE = 0.75  # of the probability, with which one peak is taken alone


class Estimate(NamedTuple):
    """A value and its standard deviation."""

    um: float
    error_um: float


class Evidence(NamedTuple):
    """How well each focus explains a picture. A thin specimen gives two equal peaks."""

    offsets_um: Floats  # from the first reference
    log_likelihood: Floats
    estimate: Estimate | None = None  # if it is one peak, which an expectation must not pull

    @classmethod
    def normal(cls, estimate: Estimate) -> "Evidence":
        sigmas = np.linspace(-4, 4, 81)
        return cls(estimate.um + estimate.error_um * sigmas, -(sigmas**2) / 2, estimate)

    def joined(self, other: "Evidence", apart: Estimate) -> "Evidence":
        """With that of another picture, whose focus was so much higher. Two tell the side."""
        sigmas = (other.offsets_um - self.offsets_um[:, None] - apart.um) / apart.error_um
        agreement = (other.log_likelihood - sigmas**2 / 2).max(axis=1)
        return Evidence(self.offsets_um, self.log_likelihood + agreement)

    def given(self, expected: Estimate) -> Estimate:
        """The expectation chooses between peaks. If it cannot, the error spans them."""
        if self.estimate:
            return self.estimate
        sigmas = (self.offsets_um - expected.um) / expected.error_um
        prior = np.exp(-(sigmas**2) / 2) + _JUMPS / (1 + sigmas**2)
        weights = np.exp(self.log_likelihood - self.log_likelihood.max()) * prior
        is_valley = np.pad(np.diff(np.sign(np.diff(weights))) > 0, 1)
        peaks = np.cumsum(is_valley)
        masses = np.bincount(peaks, weights)
        if masses.max() > _CLEAR_SHARE * masses.sum():
            weights *= peaks == masses.argmax()
        mean_um = np.average(self.offsets_um, weights=weights)
        variance = np.average((self.offsets_um - mean_um) ** 2, weights=weights)
        return Estimate(float(mean_um), float(np.sqrt(variance)))


class FocusGauge(Protocol):
    """One kind of microscope's way to tell the focus."""

    @property
    def span_um(self) -> float:
        """How far from the first reference it needs a second one, or 0 if it needs none."""

    def best_look_um(self, references: Sequence[Image], offsets_um: Sequence[float]) -> float:
        """The offset at which a further picture tells most."""

    def weigh(
        self, references: Sequence[Image], offsets_um: Sequence[float], picture: Image
    ) -> Evidence | None:
        """All are (channel, y, x) and show one field. None if they cannot tell."""
