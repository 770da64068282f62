"""One position of a file as napari's layers (t, z, y, x), none of which has been read yet."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from acquisition.files.atomic import beside
from acquisition.files.placing import corner, even_times_s, shown_range
from acquisition.files.series import WHOLE, Series, Window
from acquisition.files.tints import channel_groups, shown_rgbs
from app.lazy_images import LazyImages
from app.viewing.depths import even_depths

Layer = tuple["LayerImages", dict[str, Any], str]
_AXES = ("t", "z", "y", "x")
_COLOUR_MAPS = {
    (255, 255, 255): "gray",
    (0, 0, 255): "blue",
    (0, 255, 255): "cyan",
    (0, 255, 0): "green",
    (255, 255, 0): "yellow",
    (255, 0, 0): "red",
    (255, 0, 255): "magenta",
}


def layers_of(images: LazyImages, first: Series) -> Iterator[Layer]:
    """`first` is the first position of its file."""
    series = images.series
    depths = even_depths(series.provenance, series.shape.z)
    _, step_s = even_times_s(series) or (None, None)
    unit = "um" if series.pixel_size_um else "pixel"
    groups = channel_groups(series)
    for channels, rgb in zip(groups, shown_rgbs(series, groups), strict=True):
        data = LayerImages(images, depths.planes, channels)
        options = {
            "name": _name(series, channels, is_alone=len(groups) == 1),
            "axis_labels": _AXES,
            "scale": (step_s or 1.0, depths.step, *(series.pixel_size_um or (1.0, 1.0))),
            "translate": (0.0, depths.first, *_corner_beside(series, first)),
            "units": ("s" if step_s else "pixel", depths.unit, unit, unit),
            "colormap": _COLOUR_MAPS[rgb],
            "blending": "additive" if len(groups) > 1 else "translucent",
            "contrast_limits": _ContrastLimits(data),
            "rgb": False,
            "multiscale": False,
            "metadata": images.metadata,
        }
        yield data, options, "image"


def _corner_beside(series: Series, first: Series) -> tuple[float, float]:
    """The stage's place is the middle of a field, so a small one moves to lie in a large one."""
    if series.provenance.stage_um is None:
        return corner(series)
    y_um, x_um = np.add(corner(series), (_field_um(first) - _field_um(series)) / 2).tolist()
    return y_um, x_um


def _field_um(series: Series) -> NDArray[np.float64]:
    """As it was taken, before any crop."""
    crop = series.provenance.crop
    size_px = crop.whole_px if crop else series.shape.image
    return np.multiply(size_px, series.pixel_size_um or (0.0, 0.0))


class LayerImages:
    """The sum of some channels, as an array (t, z, y, x) that is read where it is indexed."""

    ndim = len(_AXES)

    def __init__(self, images: LazyImages, planes: Sequence[int], channels: range) -> None:
        series = images.series
        self.dtype = series.dtype
        if len(channels) > 1:  # the sum needs room
            self.dtype = np.promote_types(self.dtype, "f4" if self.dtype.kind == "f" else "u4")
        self.shape = (series.shape.t, len(planes), *series.shape.image)
        self.size = math.prod(self.shape)
        self.blank = series.blank[..., channels.start][:, planes]
        summed = slice(channels.start, channels.stop)

        def read_window(time: int, z: int, window: Window) -> NDArray[Any]:
            parts = images[time, planes[z], summed, window.rows, window.columns]
            return parts.sum(axis=0, dtype=self.dtype, keepdims=True)

        shown = Series(
            path=series.path,
            format=series.format,
            shape=series.shape._replace(z=len(planes), channel=1),
            dtype=self.dtype,
            read=lambda time, z: read_window(time, z, WHOLE),
            read_window=read_window,
        )
        self._shown = LazyImages(shown)

    def __getitem__(self, index: Any) -> NDArray[Any]:
        items = list(index) if isinstance(index, tuple) else [index]
        at = next((place for place, item in enumerate(items) if item is Ellipsis), len(items))
        before, after = items[:at], items[at + 1 :]
        time, z, y, x = before + [slice(None)] * (self.ndim - len(before + after)) + after
        return self._shown[time, z, 0, y, x]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return self._shown.__array__(dtype, copy)[:, :, 0]

    def __len__(self) -> int:
        return self.shape[0]


class _ContrastLimits(Sequence[float]):
    """From one plane, which is read only when napari makes the layer and asks for them."""

    def __init__(self, images: LayerImages) -> None:
        self._images = images

    @cached_property
    def _limits(self) -> tuple[float, float]:
        """Of the middle plane, at the first time point that has any."""
        taken = ~self._images.blank
        time = int(taken.any(axis=1).argmax())
        depths = np.flatnonzero(taken[time]).tolist() or [0]
        black, white = shown_range(self._images[time, depths[len(depths) // 2]]) or (0.0, 1.0)
        return black, white if white > black else black + 1

    def __getitem__(self, index: Any) -> Any:
        return self._limits[index]

    def __len__(self) -> int:
        return 2


def _name(series: Series, channels: range, *, is_alone: bool) -> str:
    facts = series.provenance
    words = [beside(series.path, "").name]
    if facts.positions > 1:
        words.append(facts.position_name or f"position {facts.position}")
    colour = facts.colour_of(channels.start)
    if facts.detector:
        words += [colour.name] if colour else []
    elif series.channel_names:
        words.append(series.channel_names[channels.start])
    elif not is_alone:
        words.append(f"channel {channels.start}")
    marks = ["simulated"] * facts.simulated + ["see its warnings"] * bool(facts.warnings)
    return ", ".join(words) + (f" ({', '.join(marks)})" if marks else "")
