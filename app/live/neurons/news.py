"""What the window is told of a run's cells, inputs and outputs."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from app.viewing.neurons.outlines import Outline
    from reconstruction.neurons.live.averages import Responses

COLUMN_S = 0.05  # of the window's plots. Column 0 begins with the run
COLUMNS = 600  # that it shows
_MOST_WAITING = 30  # batches, for a window that is busy


class Binned(NamedTuple):
    """Values for some columns of time, in order."""

    columns: NDArray[np.int64]
    values: NDArray[np.float32]  # with a row for each of those


@dataclass(frozen=True, eq=False)
class CellsKnown:
    """A run's cells, with the spots last. It comes before any of their activity."""

    run: int
    outlines: "list[Outline]"  # a rejected cell's has no corners
    accepted: NDArray[np.bool_]
    found_in: Path | None  # where they are kept, if this run found them


@dataclass(frozen=True, eq=False)
class Batch:
    """What has happened since the last one."""

    run: int
    serial: int
    now_s: float
    dff: Binned | None  # (column, accepted cell)
    inputs: dict[str, Binned]  # (column, [least, most])
    changes: dict[str, list[tuple[float, bool]]]  # of outputs: when, and whether it was then on
    state: str
    is_warning: bool


@dataclass(frozen=True, eq=False)
class Averaged:
    """A trial has been added."""

    run: int
    responses: "dict[str, Responses]"


News = CellsKnown | Batch | Averaged


def news_supersedes(new: object, old: object) -> bool:
    """So that only so much can wait, however long the window does not look."""
    if isinstance(new, Batch) and isinstance(old, Batch):
        return old.run != new.run or old.serial <= new.serial - _MOST_WAITING
    return isinstance(new, CellsKnown | Averaged) and type(old) is type(new)


def column_at(time_s: float) -> int:
    return int(time_s / COLUMN_S + 1e-6)
