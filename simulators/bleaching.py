"""How the dye fades with the light that it got, where it got it."""

import math
import threading

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from simulators.specimen import Cells, Emitters, Floats

Span = tuple[float, float]  # from and to, along one axis, in µm

_J_PER_CM2 = 100.0  # in 1 mW ms on 1 µm²
_MOST_SQUARES = 2048  # along a map's longer side, which bounds it to 32 MB
_FINEST_UM = 0.02
_EMITTERS_MARGIN_UM = 1.0
_CELLS_MARGIN_UM = 200.0  # as far as a cell's blurred image reaches


class DoseMap:
    """The dose of light on a grid of squares, which covers some dye and never grows.

    A dose D leaves exp(−D / D₀) of the dye, at every depth, since the light goes right through.
    """

    def __init__(self, position_um: Floats, margin_um: float, fading_j_per_cm2: float) -> None:
        self._corner_um = position_um[:, 1:].min(axis=0) - margin_um
        size_um = position_um[:, 1:].max(axis=0) + margin_um - self._corner_um
        self._square_um = max(size_um.max() / _MOST_SQUARES, _FINEST_UM)
        self._fading_j_per_cm2 = fading_j_per_cm2
        rows, columns = np.ceil(size_um / self._square_um).astype(int)
        self._doses = np.zeros((rows, columns))  # as multiples of D₀

    def expose(self, y_um: Span, x_um: Span, mw_ms_per_um2: float) -> None:
        """Light a rectangle evenly."""
        rows, along_y = self._covered(y_um, axis=0)
        columns, along_x = self._covered(x_um, axis=1)
        dose = mw_ms_per_um2 * _J_PER_CM2 / self._fading_j_per_cm2
        self._doses[rows, columns] += np.outer(dose * along_y, along_x)

    def left_at(self, position_um: Floats) -> Floats:
        """The share of dye that is left at each of these places (z, y, x)."""
        places = (position_um[:, 1:] - self._corner_um) / self._square_um - 0.5
        return np.exp(-ndimage.map_coordinates(self._doses, places.T, order=1, mode="nearest"))

    def left_in(self, y_um: Floats, x_um: Floats) -> NDArray[np.float32]:
        """The share of dye that is left (y, x) in an image whose rows and columns lie there."""
        above, down = self._between(y_um, axis=0)
        left, right = self._between(x_um, axis=1)
        down = down[:, None]
        rows = self._doses[above] * (1 - down) + self._doses[above + 1] * down
        doses = rows[:, left] * (1 - right) + rows[:, left + 1] * right
        return np.exp(-doses).astype(np.float32)

    def _covered(self, span_um: Span, axis: int) -> tuple[slice, Floats]:
        """The squares that a span touches, and how much of each it covers."""
        count = self._doses.shape[axis]
        start, end = sorted((each - self._corner_um[axis]) / self._square_um for each in span_um)
        first = min(max(math.floor(start), 0), count)
        last = min(max(math.ceil(end), 0), count)
        edges = np.arange(first, last + 1, dtype=np.float64).clip(start, end)
        return slice(first, last), np.diff(edges)

    def _between(self, at_um: Floats, axis: int) -> tuple[NDArray[np.intp], Floats]:
        """The square whose centre comes before each place, and how far it is to the next."""
        last = self._doses.shape[axis] - 1
        places = ((at_um - self._corner_um[axis]) / self._square_um - 0.5).clip(0, last)
        before = np.minimum(places.astype(np.intp), last - 1)
        return before, places - before


class Bleaching:
    """The doses of a whole slide: one map for the dye of each well, made when first needed."""

    def __init__(self, fading_j_per_cm2: float) -> None:
        self._fading_j_per_cm2 = fading_j_per_cm2
        self._maps: dict[Emitters | Cells, DoseMap] = {}
        self._counted_until_s = -math.inf
        self._lock = threading.Lock()  # each camera has a thread

    def of(self, dye: Emitters | Cells) -> DoseMap:
        margin_um = _CELLS_MARGIN_UM if isinstance(dye, Cells) else _EMITTERS_MARGIN_UM
        with self._lock:
            if dye not in self._maps:
                self._maps[dye] = DoseMap(dye.position_um, margin_um, self._fading_j_per_cm2)
            return self._maps[dye]

    def uncounted_s(self, from_s: float, to_s: float) -> float:
        """Claim the part of this time that no camera has yet, since they all see one light."""
        with self._lock:
            uncounted_s = max(to_s - max(from_s, self._counted_until_s), 0.0)
            self._counted_until_s = max(self._counted_until_s, to_s)
        return uncounted_s
