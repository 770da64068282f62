"""The dark levels that came with a movie."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from acquisition.files.series import Series


def dark_levels(series: "Series", channel: int) -> dict[str, NDArray[np.float64]]:
    """What one frame of each plane reads, by how that was measured. The best comes first."""
    own = [plane[channel] for plane in series.provenance.dark_counts]
    levels = {
        "measured in the recording's dark frames": np.array(own or [None], float),
        "measured with the alignment": _of_alignment(series),
    }
    return {how: counts for how, counts in levels.items() if not np.isnan(counts).any()}


def _of_alignment(series: "Series") -> NDArray[np.float64]:
    """Of each plane, or NaN. An alignment that holds no dark level says 0."""
    staggered = series.provenance.staggered
    if staggered is None or not staggered.measured:
        return np.array([np.nan])
    counts = [np.mean(plane.dark) or np.nan for plane in staggered.alignment.planes]
    return np.resize(np.array(counts, float), series.shape.z)
