"""A small picture of a file, and a few words about it."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from acquisition.files.locking import is_being_written
from acquisition.files.series import Series
from app.errors import describe
from app.opening import open_series

SIDE_PX = 64
_MOST_PLANE_BYTES = 2**28  # a larger one would take the memory and the disk from real work


class Thumbnail(NamedTuple):
    """What the list shows of a file."""

    picture: NDArray[np.uint8] | None  # RGB (y, x, 3)
    caption: str
    is_simulated: bool = False
    problem: str = ""  # why there is no picture
    is_final: bool = True  # or else the file is to be looked at again


def thumbnail_of(path: Path) -> Thumbnail:
    """The file is closed again on return. One that is being recorded is not read at all."""
    try:
        if path.is_file() and is_being_written(path):
            return Thumbnail(None, "being recorded", is_final=False)
        with open_series(path) as series:
            return Thumbnail(_picture(series), _caption(series), bool(series.provenance.simulated))
    except Exception as error:  # no file may keep the others from being shown
        return Thumbnail(None, "no preview", problem=describe(error))


def _caption(series: Series) -> str:
    from acquisition.files.tints import channel_groups

    shape = series.shape
    parts = [f"{shape.x} × {shape.y}"]
    counts = {
        "positions": series.provenance.positions,
        "t": shape.t,
        "z": shape.z,
        "ch": len(channel_groups(series)),
    }
    parts += [f"{count} {axis}" for axis, count in counts.items() if count != 1]
    return ", ".join(parts)


def _picture(series: Series) -> NDArray[np.uint8] | None:
    """The middle plane of the first time point, in the viewer's colours and its true shape."""
    # OpenCV is slow to import.
    from app.viewing.contrast import levels_of, with_levels
    from app.viewing.layers import default_layers
    from app.viewing.reading import read_still
    from app.viewing.still import painted
    from app.viewing.view import View

    shape = series.shape
    plane_bytes = shape.channel * math.prod(shape.image) * series.dtype.itemsize
    if not shape.t or plane_bytes > _MOST_PLANE_BYTES:
        return None
    layers = default_layers(series)
    still = read_still(series, layers, View(z=shape.z // 2))
    extent = np.multiply(shape.image, series.pixel_size_um or 1.0)
    rows, columns = (max(round(SIDE_PX * side / extent.max()), 1) for side in extent)
    return painted(still, with_levels(layers, levels_of([still])), size=(rows, columns))
