"""How the neurons of a plane lie to each other, which tells a likely slip of the mouse."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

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


def stray_part(neurons: Neurons, rows: Sequence[int]) -> int | None:
    """A row that no chain of neighbours joins to the first, if there is one.

    Two are neighbours if the gap between them is no wider than the larger of them.
    """
    bodies = [np.column_stack(neurons.body(row)[:2]) for row in rows]
    if not all(map(len, bodies)):  # a result of version 1 may have lost a neuron's pixels
        return None
    widths_px = [2 * np.sqrt(len(body) / np.pi) for body in bodies]
    gaps_px = [[tree.query(body)[0].min() - 1 for body in bodies] for tree in map(KDTree, bodies)]
    _, chains = connected_components(gaps_px <= np.maximum.outer(widths_px, widths_px))
    return next((row for row, chain in zip(rows, chains, strict=True) if chain != chains[0]), None)
