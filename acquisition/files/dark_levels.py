"""The `/dark` group of a recording: what each camera read with the light off."""

from collections.abc import Mapping
from typing import NamedTuple

import h5py
import numpy as np
from numpy.typing import NDArray

_GROUP = "dark"
_FORMAT_VERSION = 1


class DarkLevel(NamedTuple):
    """What one camera's dark frames held, in counts."""

    columns: NDArray[np.float32]  # the mean of each
    noise: float  # of a pixel
    frames: int


def store_dark_levels(file: h5py.File, levels: Mapping[str, DarkLevel]) -> None:
    group = file.create_group(_GROUP)
    group.attrs["format_version"] = _FORMAT_VERSION
    for name, level in levels.items():
        group[name] = level.columns
        group[name].attrs.update(axes="x", noise=level.noise, frames=level.frames)


def read_dark_counts(file: h5py.File, camera: str, parts: int = 1) -> list[float | None]:
    """The level of each of so many parts that lie side by side, or None if it is not known."""
    group = file.get(_GROUP)
    if group is None or group.attrs["format_version"] > _FORMAT_VERSION or camera not in group:
        return [None] * parts
    columns = group[camera][:]
    by_part = columns[: len(columns) // parts * parts].reshape(parts, -1)
    return [round(float(part.mean()), 2) for part in by_part]
