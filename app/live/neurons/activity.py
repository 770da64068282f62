"""What scripts and the window are given of the live cells."""

import threading
from collections import deque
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


class ActivityQueue:
    """It forgets the oldest when it is full, so that whoever fills it never waits."""

    def __init__(self, most: int) -> None:
        self._waiting: deque[Activity] = deque(maxlen=most)
        self._changed = threading.Condition()

    def __len__(self) -> int:
        return len(self._waiting)

    def put(self, activity: Activity) -> None:
        with self._changed:
            self._waiting.append(activity)
            self._changed.notify()

    def take(self, timeout_s: float) -> Activity | None:
        with self._changed:
            has_one = self._changed.wait_for(lambda: self._waiting, timeout_s)
            return self._waiting.popleft() if has_one else None
