"""What OME-Zarr 0.5 says of one of our images: its axes, levels and channels."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acquisition.files.hdf5 import storable
from acquisition.files.placing import corner, even_times_s, shown_range
from acquisition.files.provenance import Rgb
from acquisition.files.series import Series
from acquisition.files.tints import written_rgbs

VERSION = "0.5"
_LENGTH_UNIT = "micrometer"


class _Axis(NamedTuple):
    """Without a unit, it counts planes or pixels."""

    name: str
    type: str
    unit: str | None = None
    scale: float = 1.0
    start: float = 0.0


class Brightness:
    """The range of each channel's values, and the part of it to show, gathered block by block."""

    def __init__(self, channels: int) -> None:
        self._least, self._most, self._white = np.full((3, channels), np.nan)

    def add(self, block: NDArray[Any]) -> None:
        """Of (t, z, channel, y, x)."""
        for channel in range(block.shape[2]):
            images = block[:, :, channel]
            least, most = images.min(), images.max()
            if not np.isfinite([least, most]).all():
                images = images[np.isfinite(images)]
                if not images.size:
                    continue
                least, most = images.min(), images.max()
            _, white = shown_range(images) or (least, most)
            self._least[channel] = np.fmin(self._least[channel], least)
            self._most[channel] = np.fmax(self._most[channel], most)
            self._white[channel] = np.fmax(self._white[channel], white)

    def window(self, channel: int) -> dict[str, float]:
        """Never empty, since viewers divide by its width."""
        least = float(np.nan_to_num(self._least[channel]))
        most = float(self._most[channel]) if self._most[channel] > least else least + 1
        white = float(self._white[channel]) if self._white[channel] > least else most
        return {"min": least, "max": most, "start": least, "end": white}


def image_attributes(series: Series, levels: int, brightness: Brightness) -> dict[str, Any]:
    axes = _axes(series)
    multiscale = {
        "axes": [
            {"name": axis.name, "type": axis.type} | ({"unit": axis.unit} if axis.unit else {})
            for axis in axes
        ],
        "datasets": [_dataset(axes, level) for level in range(levels)],
        "type": "mean",
        "metadata": {"description": "Each level is the mean of 2 x 2 pixels of the one before."},
    }
    if series.provenance.position_name:
        multiscale["name"] = storable(series.provenance.position_name)
    channels = [
        _channel(series, number, rgb, brightness) for number, rgb in enumerate(written_rgbs(series))
    ]
    shown_first = {"defaultT": 0, "defaultZ": series.shape.z // 2, "model": "color"}
    omero = {"channels": channels, "rdefs": shown_first}
    return {"ome": {"version": VERSION, "multiscales": [multiscale], "omero": omero}}


def _axes(series: Series) -> list[_Axis]:
    time = _Axis("t", "time")
    if times_s := even_times_s(series):
        first_s, step_s = times_s
        time = time._replace(unit="second", scale=step_s, start=first_s)
    unit = _LENGTH_UNIT if series.pixel_size_um else None
    of_image = zip("yx", series.pixel_size_um or (1.0, 1.0), corner(series), strict=True)
    y, x = (_Axis(name, "space", unit, size, start) for name, size, start in of_image)
    return [time, _Axis("c", "channel"), _z_axis(series), y, x]


def _z_axis(series: Series) -> _Axis:
    facts = series.provenance
    if not facts.depths_um or facts.is_uneven:
        return _Axis("z", "space")
    # Few viewers take a negative scale, so a stack that goes downwards counts from its first slice.
    start_um = facts.depths_um[0] if facts.depths_um[-1] >= facts.depths_um[0] else 0.0
    return _Axis("z", "space", _LENGTH_UNIT, facts.z_step_um or 1.0, start_um)


def _dataset(axes: list[_Axis], level: int) -> dict[str, Any]:
    """A level's first pixel lies at the middle of those that it is the mean of."""
    scales, starts = [], []
    for axis in axes:
        pixels = 2**level if axis.name in "yx" else 1
        scales.append(float(axis.scale * pixels))
        starts.append(round(float(axis.start + axis.scale * (pixels - 1) / 2), 12))
    steps = [{"type": "scale", "scale": scales}, {"type": "translation", "translation": starts}]
    return {"path": str(level), "coordinateTransformations": steps}


def _channel(series: Series, channel: int, rgb: Rgb, brightness: Brightness) -> dict[str, Any]:
    shown = {
        "color": bytes(rgb).hex().upper(),
        "window": brightness.window(channel),
        "active": True,
    }
    return shown | (
        {"label": storable(series.channel_names[channel])} if series.channel_names else {}
    )
