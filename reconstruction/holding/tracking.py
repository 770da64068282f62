"""Following the drift along one axis, and foreseeing it.

Kalman filters for several sorts of drift and of stage run side by side, and each counts by how
well it has foreseen the readings (interacting multiple models). So a steady drift is followed
without lag, a jump at once, and a stage's scatter is averaged and not chased.
"""

from itertools import product

import numpy as np

from reconstruction.holding.evidence import Estimate, Floats

_DRIFT, _RATE, _MISS = range(3)  # a state. The miss is that of the stage's last move.
_READ = np.array([1.0, 0.0, -1.0])  # what a reading is of
# These are in tolerances, and a step is the usual time from one reading to the next.
_MOTIONS = (  # the rate that it may begin with, how that changes in a step, and how far it jumps
    (0.0, 0.0, 0.01),
    (0.3, 0.005, 0.02),
    (2.0, 0.02, 0.02),
    (2.0, 0.08, 0.05),
    (2.0, 0.5, 0.2),
    (2.0, 0.02, 4.0),
)
_SCATTERS = (0.0, 0.4, 1.2, 4.0, 12.0)
_TREMBLES = (0.06, 0.6)  # of a reading, beyond its own error: a heartbeat, or the model's flaws
_SWITCH = 0.02  # the chance at each reading that another model has become the true one


class Tracker:
    """The drift is 0 at `start_s`. Without `scatters`, every move is taken to be exact."""

    def __init__(self, tolerance_um: float, start_s: float, *, scatters: bool) -> None:
        models = list(product(_MOTIONS, _SCATTERS if scatters else (0.0,), _TREMBLES))
        motions, scatter, tremble = (np.array(each) for each in zip(*models, strict=True))
        rate, bend, jump = motions.T
        self._has_rate, self._first_step_um = rate > 0, rate * tolerance_um
        self._bend_um, self._jump_um = bend * tolerance_um, jump * tolerance_um
        self._scatter_um, self._tremble_um = scatter * tolerance_um, tremble * tolerance_um
        # Most stages are good, and most specimens neither jump nor tremble.
        usual = np.where(scatter, 0.05, 1) * np.where(jump > 1, 0.1, 1)
        usual *= np.where(tremble > min(_TREMBLES), 0.1, 1)
        self._usual = self._weights = usual / usual.sum()
        self._states = np.zeros((len(models), 3))
        self._covariances = np.zeros((len(models), 3, 3))
        # The first picture defines the place, with whatever the stage had missed by then.
        self._covariances[:, ::2, ::2] = self._scatter_um[:, None, None] ** 2
        self._time_s = start_s
        self._step_s = 0.0

    @property
    def rate_um_per_s(self) -> float:
        return float(self._weights @ self._states[:, _RATE])

    @property
    def miss_um(self) -> float:
        """By how much the stage has missed its last target."""
        return float(self._weights @ self._states[:, _MISS])

    @property
    def scatter_um(self) -> float:
        """By how much it usually misses: the median over the models, so 0 until it has shown."""
        return float(
            np.quantile(self._scatter_um, 0.5, weights=self._weights, method="inverted_cdf")
        )

    def drift_at(self, time_s: float) -> Estimate:
        """Its error is that of a reading, were the stage to stay where it is."""
        states, covariances = self._carried_to(time_s)
        readings = states @ _READ
        variances = covariances @ _READ @ _READ + (readings - self._weights @ readings) ** 2
        mean_um = self._weights @ states[:, _DRIFT]
        return Estimate(float(mean_um), float(np.sqrt(self._weights @ variances)))

    def take(self, time_s: float, reading: Estimate, *, after_move: bool) -> None:
        """A reading of the drift, less the stage's miss."""
        self._mix()
        states, covariances = self._carried_to(time_s)
        self._step_s = self._step_with(time_s)
        self._time_s = time_s
        if after_move:
            states[:, _MISS] = covariances[:, _MISS] = covariances[:, :, _MISS] = 0
            covariances[:, _MISS, _MISS] = self._scatter_um**2
        surprises = reading.um - states @ _READ
        shared = covariances @ _READ
        variances = shared @ _READ + reading.error_um**2 + self._tremble_um**2
        gains = shared / variances[:, None]
        self._states = states + gains * surprises[:, None]
        self._covariances = covariances - gains[:, :, None] * shared[:, None, :]
        merits = np.log(self._weights) - (surprises**2 / variances + np.log(variances)) / 2
        weights = np.exp(merits - merits.max())
        self._weights = weights / weights.sum()

    def _step_with(self, time_s: float) -> float:
        return max(self._step_s, time_s - self._time_s, 1e-3)

    def _carried_to(self, time_s: float) -> tuple[Floats, Floats]:
        elapsed_s, step_s = time_s - self._time_s, self._step_with(time_s)
        steps = abs(elapsed_s) / step_s
        covariances = self._covariances.copy()
        covariances[:, _RATE, _RATE] += steps * (self._bend_um / step_s) ** 2
        if not self._step_s:
            covariances[:, _RATE, _RATE] += (self._first_step_um / step_s) ** 2
        carry = np.tile(np.eye(3), (len(covariances), 1, 1))
        carry[:, _DRIFT, _RATE] = self._has_rate * elapsed_s
        carry[:, _RATE, _RATE] = self._has_rate
        covariances = carry @ covariances @ carry.swapaxes(1, 2)
        covariances[:, _DRIFT, _DRIFT] += steps * self._jump_um**2
        return np.einsum("mij,mj->mi", carry, self._states), covariances

    def _mix(self) -> None:
        """A model that has been wrong starts from what the others know, so it can take over."""
        if not self._step_s:
            return
        mean = self._weights @ self._states
        apart = self._states - mean
        spreads = apart[:, :, None] * apart[:, None, :]
        common = np.einsum("m,mij->ij", self._weights, self._covariances + spreads)
        kept = (1 - _SWITCH) * self._weights
        self._weights = kept + _SWITCH * self._usual
        own = (kept / self._weights)[:, None, None]
        self._states = mean + own[:, 0] * apart
        self._covariances = own * self._covariances + (1 - own) * (common + own * spreads)
