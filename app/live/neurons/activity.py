"""What scripts and the window are given of the live cells."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Activity:
    """The live cells in one frame.

    Attributes:
        number: That of the frame. A jump means that frames were skipped.
        time_s: When its exposure began, from the start of the run.
        dff: The ΔF/F of each cell, with cell 1 first. It is NaN if the frame does not show the
            cells' field, as in darkness or after too large a movement.
        shift_px: How far the sample has moved, as (y, x).
    """

    number: int
    time_s: float
    dff: NDArray[np.float32]
    shift_px: NDArray[np.float64]
    arrived_s: float = field(repr=False)  # by the computer's clock
