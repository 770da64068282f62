"""How the neurons of a plane lie to each other, which tells a likely slip of the mouse."""

import numpy as np
from numpy.typing import NDArray

from acquisition.files.neurons.table import Neurons

_SAME_CELL_SHARE = 0.75  # of the smaller one's pixels


def same_cells(neurons: Neurons, plane: int, mask: NDArray[np.bool_]) -> list[int]:
    """The accepted rows that lie mostly within the mask (y, x), or that it lies mostly within."""
    rows, area_px = [], mask.sum()
    for row in np.flatnonzero(neurons.accepted & (neurons.plane == plane)).tolist():
        y, x, _ = neurons.body(row)
        if mask[y, x].sum() > _SAME_CELL_SHARE * min(area_px, len(y)):
            rows.append(row)
    return rows
