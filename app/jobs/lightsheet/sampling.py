"""The few slices of a file in which its stripes' direction is sought."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from acquisition.errors import FileError
from acquisition.files.series import Series
from reconstruction.filters import Image
from reconstruction.lightsheet.directions import (
    Curve,
    in_sigmas,
    lit_from_left,
    middle_of,
    power_by_angle,
    stripe_angles,
)
from reconstruction.progress import Progress

_FIRST_SLICES = 5
_MOST_SLICES = 24
_EVIDENT_IN_ONE_SIGMAS = 9.0  # one slice of many may well show a straight part of the specimen
_GOLDEN_SHARE = (5**0.5 - 1) / 2


class Sample(NamedTuple):
    """The middles of some slices, each summed over its channels."""

    images: list[Image]
    angles_deg: dict[str, tuple[float, ...]]  # of their stripes, if the light is from that side
    clearness_sigmas: dict[str, float]  # of the clearest of those angles


class _Slice(NamedTuple):
    image: Image
    curves: dict[str, Curve]  # by side

    @property
    def is_striped(self) -> bool:
        clearest = max(in_sigmas([curve]).max() for curve in self.curves.values())
        return bool(clearest > _EVIDENT_IN_ONE_SIGMAS)


def sample_of(series: Series, sides: Sequence[str], progress: Progress) -> Sample:
    """If a few slices show no stripes, it looks at more, and keeps those that do."""
    slices = _slices(series, sides, progress)
    first = list(itertools.islice(slices, _FIRST_SLICES))
    found = _angles_deg(first, sides)
    if any(found.values()):
        return _sample(first, {side: angles or [0.0] for side, angles in found.items()})

    only_striped = (each for each in itertools.chain(first, slices) if each.is_striped)
    striped = list(itertools.islice(only_striped, _FIRST_SLICES))
    if striped:
        found = _angles_deg(striped, sides)
    # Wide shadows show at no angle, so they are still sought along the light's axis.
    return _sample(striped or first, {side: [*found[side], 0.0] for side in sides})


def spread_places(series: Series, most: int) -> list[tuple[int, int]]:
    """Measured (time, z), in an order of which every beginning is spread over both."""
    measured = np.flatnonzero(~series.blank.all(axis=2))
    if not len(measured):
        raise FileError(f"{series.path} holds only blank planes")
    shares = (0.5 + _GOLDEN_SHARE * np.arange(2 * most)) % 1
    chosen = dict.fromkeys(measured[(shares * len(measured)).astype(int)].tolist())
    return [divmod(place, series.shape.z) for place in chosen][:most]


def _slices(series: Series, sides: Sequence[str], progress: Progress) -> Iterator[_Slice]:
    places = spread_places(series, _MOST_SLICES)
    for number, place in enumerate(places):
        progress(number / len(places))
        image = middle_of(series.finite(*place)).sum(axis=0, dtype=np.float32)
        yield _Slice(image, {side: power_by_angle(lit_from_left(image, side)) for side in sides})


def _angles_deg(slices: list[_Slice], sides: Sequence[str]) -> dict[str, list[float]]:
    return {side: stripe_angles([each.curves[side] for each in slices]) for side in sides}


def _sample(slices: list[_Slice], angles_deg: dict[str, list[float]]) -> Sample:
    each_once = {side: tuple(dict.fromkeys(angles)) for side, angles in angles_deg.items()}
    clearness_sigmas = {
        side: float(in_sigmas([each.curves[side] for each in slices]).max()) for side in angles_deg
    }
    return Sample([each.image for each in slices], each_once, clearness_sigmas)
