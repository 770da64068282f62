"""What a result says of its neurons, besides their traces."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from enum import IntEnum
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field
from scipy import sparse

from acquisition.files.series import Series
from acquisition.validation import Stored

_LEAST_LABELLED_WEIGHT = 0.2  # of a footprint's peak. Its faint rim is left out of its outline.


class Origin(IntEnum):
    """How a neuron came into its result."""

    FOUND = 0
    REUSED = 1
    MERGED = 2
    DRAWN = 3


class Traces(NamedTuple):
    """One neuron's values at each time point. Their names are those of the datasets."""

    fluorescence: NDArray[np.float32]  # in counts, with the offset still in
    dff: NDArray[np.float32]
    spikes: NDArray[np.float32] | None = None
    ratio: NDArray[np.float32] | None = None


class Source(Stored):
    """Where the movie is, and what was read of it."""

    path: str  # absolute when it was read, and empty for an array
    axes: str | None = None  # as the user named them
    part: dict[str, Any] = Field(default_factory=dict)  # the options that chose it, with position
    channel: int = 0  # among those of that part
    ratio_channel: int | None = None
    offsets: tuple[float, ...] = ()  # of each plane. The result's own is their mean.
    offset_errors: tuple[float, ...] = ()
    ratio_offsets: tuple[float, ...] = ()  # in the ratio's channel
    baseline_frames: tuple[int, int] | None = None  # if stated, the first and one past the last
    fingerprint: str = ""  # of a few frames, by which the movie is known again


class Decision(Stored):
    """One step of curation. To undo it, reject what it accepted and accept what it rejected."""

    action: Literal["accept", "reject", "merge", "draw"]
    accepted: tuple[int, ...] = ()  # rows
    rejected: tuple[int, ...] = ()

    def __str__(self) -> str:
        accepted = [str(row + 1) for row in self.accepted]
        rejected = [str(row + 1) for row in self.rejected]
        if self.action == "merge":
            return f"merge {'+'.join(rejected)} into {accepted[0]}"
        return f"{self.action} {', '.join(accepted + rejected)}"


@dataclass(frozen=True, kw_only=True, eq=False)
class Trials:
    """When each kind of marker came, and how each neuron answered it."""

    conditions: tuple[str, ...]  # the markers' texts
    condition: NDArray[np.integer]  # (trial), an index into those
    onset: NDArray[np.integer]  # (trial), the first time point at or after the marker
    onset_s: NDArray[np.float64]  # (trial)
    lag: NDArray[np.integer]  # (lag), in time points from the onset
    lag_s: NDArray[np.float64]  # (lag)
    average: NDArray[np.float32]  # (neuron, condition, lag), of ΔF/F
    error: NDArray[np.float32]  # (neuron, condition, lag), the standard error of that
    response: NDArray[np.floating]  # (neuron, condition), ΔF/F after the marker less that before
    p_value: NDArray[np.floating]  # (neuron, condition)
    responsive: NDArray[np.bool_]  # (neuron, condition)


@dataclass(frozen=True, kw_only=True, eq=False)
class Neurons:
    """A row for each neuron, accepted or not. Make one with `Neurons.of`."""

    shape: tuple[int, int, int]  # (plane, y, x) of the movie
    footprints: sparse.csr_array  # (neuron, y * x), each peaking at 1
    plane: NDArray[np.int64]
    centre_px: NDArray[np.float64]  # (neuron, [y, x])
    snr: NDArray[np.float64]
    p_value: NDArray[np.float64]  # NaN if it was not tested
    decay_s: NDArray[np.float64]  # of the transients behind its spikes; NaN if unknown
    dark_at_rest: NDArray[np.bool_]  # it rests within noise of the offset: ΔF/F is a lower bound
    accepted: NDArray[np.bool_]
    origin: NDArray[np.uint8]  # values of Origin
    group: NDArray[np.int32]  # 0 is none
    parts: tuple[tuple[int, ...], ...]  # the rows that each was merged from

    @classmethod
    def of(
        cls,
        shape: tuple[int, int, int],
        planes: ArrayLike,
        footprints: sparse.csr_array,
        *,
        snr: ArrayLike,
        p_value: ArrayLike = np.nan,
        decay_s: ArrayLike = np.nan,
        dark_at_rest: ArrayLike = False,
        group: ArrayLike = 0,
        origin: Origin = Origin.FOUND,
    ) -> Self:
        """All are accepted, and each is centred on its footprint's centre of mass."""
        footprints = sparse.csr_array(footprints, dtype=np.float32, copy=True)
        footprints.eliminate_zeros()
        count = footprints.shape[0]

        def column(values: ArrayLike, dtype: type) -> NDArray[Any]:
            return np.broadcast_to(values, count).astype(dtype)

        owners = np.repeat(np.arange(count), np.diff(footprints.indptr))
        totals = np.bincount(owners, footprints.data, count)
        centres = [
            np.bincount(owners, footprints.data * along, count) / totals
            for along in np.divmod(footprints.indices, shape[2])
        ]
        return cls(
            shape=shape,
            footprints=footprints,
            plane=column(planes, np.int64),
            centre_px=np.column_stack(centres),
            snr=column(snr, np.float64),
            p_value=column(p_value, np.float64),
            decay_s=column(decay_s, np.float64),
            dark_at_rest=column(dark_at_rest, bool),
            accepted=column(True, bool),
            origin=column(origin, np.uint8),
            group=column(group, np.int32),
            parts=((),) * count,
        )

    def __len__(self) -> int:
        return len(self.plane)

    @property
    def accepted_rows(self) -> list[int]:
        return np.flatnonzero(self.accepted).tolist()

    def pixels(self, row: int) -> tuple[NDArray[Any], NDArray[Any], NDArray[np.float32]]:
        """The y, x and weight of each pixel of one footprint."""
        own = slice(*self.footprints.indptr[row : row + 2])
        y, x = np.divmod(self.footprints.indices[own], self.shape[2])
        return y, x, self.footprints.data[own]

    def body(self, row: int) -> tuple[NDArray[Any], NDArray[Any], NDArray[np.float32]]:
        """As `pixels`, without the faint rim. This is what labels and outlines show."""
        y, x, weights = self.pixels(row)
        inside = weights >= _LEAST_LABELLED_WEIGHT
        return y[inside], x[inside], weights[inside]

    def labels_of(self, rows: Sequence[int]) -> NDArray[np.int64]:
        """An image (plane, y, x) with row + 1 where that neuron has the most weight, or else 0."""
        labels = np.zeros(self.shape, np.int64)
        heaviest = np.zeros(self.shape, np.float32)
        for row in rows:
            y, x, weights = self.body(row)
            plane = self.plane[row]
            wins = weights > heaviest[plane, y, x]
            heaviest[plane, y[wins], x[wins]] = weights[wins]
            labels[plane, y[wins], x[wins]] = row + 1
        return labels

    @cached_property
    def labels(self) -> NDArray[np.int64]:
        """Of the accepted neurons."""
        return self.labels_of(self.accepted_rows)

    def first(self, count: int) -> Self:
        """Only the first so many rows."""
        return replace(self, **{name: getattr(self, name)[:count] for name in _BY_ROW})

    def after(self, count: int) -> Self:
        """Without the first so many rows."""
        return replace(self, **{name: getattr(self, name)[count:] for name in _BY_ROW})

    def followed_by(self, more: "Neurons") -> Self:
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(self, name), getattr(more, name)]) for name in COLUMNS
        }
        footprints = sparse.vstack([self.footprints, more.footprints], format="csr")
        return replace(self, footprints=footprints, parts=self.parts + more.parts, **columns)

    def positions_um(self, series: Series) -> NDArray[np.float64] | None:
        """As (neuron, [z, y, x]) on plane 0's grid, if the movie's depths and pixels are known."""
        facts = series.provenance
        if not facts.depths_um or not series.pixel_size_um:
            return None
        centres_px = self.centre_px
        if facts.staggered:
            centres_px = facts.staggered.on_common_grid_px(self.plane, centres_px)
        depths_um = np.take(facts.depths_um, self.plane)
        return np.column_stack([depths_um, centres_px * series.pixel_size_um])


_BY_ROW = tuple(field.name for field in fields(Neurons) if field.name != "shape")
COLUMNS = tuple(name for name in _BY_ROW if name not in ("footprints", "parts"))  # plain arrays
