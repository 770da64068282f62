"""The signals of a cell that someone has drawn, read from the movie of a result."""

import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from acquisition.errors import FileError, SettingsError
from acquisition.files.neurons.reading import NeuronResult
from acquisition.files.neurons.table import Neurons, Traces
from app.jobs.neurons.activity import Activity
from app.jobs.neurons.cells import read_cells
from app.jobs.neurons.merging import timeline_of
from app.jobs.neurons.nearness import same_cells
from app.jobs.neurons.source import source_movie
from reconstruction.progress import OnProgress, Progress


class Drawn(NamedTuple):
    """A new row, for `curation.add_drawn(plane, mask, *drawn)`."""

    traces: Traces
    snr: float
    decay_s: float
    dark_at_rest: bool


def read_drawn(
    result: Path | NeuronResult,
    plane: int,
    mask: NDArray[np.floating | np.bool_],
    *,
    neurons: Neurons | None = None,
    movie: Path | None = None,
    on_progress: OnProgress | None = None,
) -> Drawn:
    """The light in a mask or weights (y, x), demixed from that of the accepted neurons.

    `neurons` are those of a curation that is not saved yet. Give `movie` after a `SourceNotFound`.
    The whole plane is read again, and `on_progress` may raise to cancel that.
    """
    result = result if isinstance(result, NeuronResult) else NeuronResult(result)
    neurons = result.neurons if neurons is None else neurons
    planes, *shape = neurons.shape
    weights = np.nan_to_num(mask.astype(np.float32), posinf=0).clip(min=0)
    if list(mask.shape) != shape or not 0 <= plane < planes or not weights.any():
        raise SettingsError(f"the drawn cell covers no pixel of {result.path.name}")
    if same := same_cells(neurons, plane, weights > 0):
        number = same[0] + 1
        raise SettingsError(
            f"the drawn cell lies on neuron {number}, whose light would be left out of its trace: "
            f"reject {number} first, and draw it again"
        )
    beside = np.flatnonzero(neurons.accepted & (neurons.plane == plane))
    own = sparse.csr_array(weights.reshape(1, -1) / weights.max())
    footprints = sparse.vstack([own, neurons.footprints[beside]], format="csr")
    in_plane = np.full(len(beside) + 1, plane)
    progress = Progress(on_progress)
    share = 0.5 if "ratio" in result.kinds else 0.95
    reading, rest = progress.part(0, share), progress.part(share, 1)
    timeline = timeline_of(result)
    with source_movie(result, movie) as corrected:
        assert result.source
        try:
            with tempfile.TemporaryDirectory() as name:  # the result's folder may be read-only
                folder = Path(name)
                cells = read_cells(corrected, corrected.mean, in_plane, footprints, folder, reading)
                with cells, Activity(cells, corrected, timeline, result.source, folder) as activity:
                    activity.measure([0], rest)
                    traces = activity.traces(0)
        except OSError as error:
            raise FileError(f"cannot write in {tempfile.gettempdir()}: {error.strerror}") from None
    progress(1)
    snr, decay_s = float(activity.snr[0]), float(activity.decay_s[0])
    return Drawn(traces, snr, decay_s, bool(activity.dark_at_rest[0]))
