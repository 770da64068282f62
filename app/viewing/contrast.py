"""One contrast for a whole file, so that bleaching shows and nothing flickers."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acquisition.files.series import NOT_INTENSITIES, Series
from app.viewing.layers import Layer, in_pictures
from app.viewing.reading import read_still
from app.viewing.still import Still
from app.viewing.view import Mode, View
from reconstruction.display.levels import Levels, finite_sample, image_levels, widest
from reconstruction.display.lifetimes import lifetime_range_ns
from reconstruction.progress import OnProgress, ignore_progress, nth_of

_MOST_SAMPLED_BYTES = 100e6
_MOST_SAMPLED_PLANES = 48
_MOST_SAMPLED_TIMES = 6
_SAMPLED_LIFETIMES = 50_000
_LEAST_WHITE_DFF = 0.5  # so that noise stays dark where the sampled frames have no transient
_LIFETIMES_WHITE_QUANTILE = 0.95


def levels_of(stills: Iterable[Still]) -> dict[str, Levels]:
    """By layer, wide enough for all of the stills. A layer with no value in any has none.

    The span of a layer's lifetimes is among them, by its `span_name`.
    """
    found: dict[str, list[Levels]] = {}
    for still in stills:
        for name, image in still.images.items():
            if not still.is_blank and (levels := image_levels(image, is_padded=still.is_padded)):
                if name == NOT_INTENSITIES["traces"]:  # or all that is no neuron would be tinted
                    levels = 0.0, max(levels[1], _LEAST_WHITE_DFF)
                found.setdefault(name, []).append(_for_hues(levels, image, still))
        if still.hues and still.hues.span_name:
            sample_ns = finite_sample(still.hues.values, _SAMPLED_LIFETIMES)
            if len(sample_ns):
                found.setdefault(still.hues.span_name, []).append(lifetime_range_ns(sample_ns))
    return {name: widest(each) for name, each in found.items()}


def sampled_views(series: Series, view: View) -> list[View]:
    """A few, spread through time and depth, that are quick to read. There may be none."""
    shape = series.shape
    plane_bytes = shape.channel * math.prod(shape.image) * series.dtype.itemsize
    planes = min(int(_MOST_SAMPLED_BYTES / plane_bytes), _MOST_SAMPLED_PLANES)
    plain = replace(view, mean_of=1)
    if view.mode.is_projection:
        times = _spread(shape.t, min(planes // shape.z, _MOST_SAMPLED_TIMES))
        return [replace(plain, time=time) for time in times]
    time_count = min(shape.t, _MOST_SAMPLED_TIMES, max(planes // shape.z, math.isqrt(planes)))
    return [
        replace(plain, mode=Mode.PLANE, time=time, z=z)
        for time in _spread(shape.t, time_count)
        for z in _middles(shape.z, planes // time_count)
    ]


def steady_levels(
    series: Series,
    layers: Sequence[Layer],
    view: View,
    in_view: Sequence[Still] = (),
    on_progress: OnProgress = ignore_progress,
) -> dict[str, Levels]:
    """By layer, for stills that are at hand already and for a sample of the rest of the series."""
    views = sampled_views(series, view)
    if in_view and view.mode.is_projection:
        views = [each for each in views if each.time != view.time]

    def stills() -> Iterable[Still]:
        yield from in_view
        for done, each in enumerate(views):
            progress = nth_of(on_progress, done, len(views))
            for together in in_pictures(layers):
                yield read_still(series, together, each, on_progress=progress)

    return levels_of(stills())


def with_levels(layers: Sequence[Layer], found: dict[str, Levels]) -> list[Layer]:
    """Each keeps its own levels if it has any."""
    return [_with_levels(layer, found) for layer in layers]


def _for_hues(levels: Levels, image: NDArray[Any], still: Still) -> Levels:
    """A few bright spots must not leave all other lifetimes too dark to be told apart.

    Nor may the dimmest place be black, as it would be in an image that has no background.
    """
    if not (still.hues and still.hues.span_name):
        return levels
    _, white = levels
    lit = finite_sample(image[np.isfinite(still.hues.values)], _SAMPLED_LIFETIMES)
    return 0.0, float(np.quantile(lit, _LIFETIMES_WHITE_QUANTILE)) if len(lit) else white


def _with_levels(layer: Layer, found: dict[str, Levels]) -> Layer:
    colouring = layer.colouring
    if colouring and not colouring.span_ns:
        colouring = replace(colouring, span_ns=found.get(layer.span_name))
    levels = layer.levels or found.get(layer.name, (0.0, 1.0))
    return replace(layer, levels=levels, colouring=colouring)


def _spread(length: int, count: int) -> list[int]:
    """From the first to the last."""
    return np.linspace(0, length - 1, min(count, length)).round().astype(int).tolist()


def _middles(length: int, count: int) -> list[int]:
    """Of equal parts, since the ends of a stack are often empty."""
    count = min(count, length)
    return [int((part + 0.5) * length / count) for part in range(count)]
