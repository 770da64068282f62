"""The `/live` group of a recording: its cells as they were read out during the run."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from acquisition.files.hdf5 import Rows


def cell_rows(planes: NDArray[Any], centres_px: NDArray[Any]) -> list[Rows]:
    return [Rows("live/plane", planes), Rows("live/centre_px", centres_px)]


def activity_rows(
    frame: int, time_s: float, dff: NDArray[np.float32], shift_px: NDArray[Any]
) -> list[Rows]:
    return [
        Rows("live/trigger", np.array([frame], np.int64)),
        Rows("live/time_s", np.array([time_s])),
        Rows("live/shift_px", shift_px.astype(np.float32)[None]),
        Rows("live/dff", dff[None].copy()),  # a script may change its own
    ]
