"""One position's series from several files, as one series."""

from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acquisition.errors import FileError
from acquisition.files.events import Event
from acquisition.files.placing import plane_places_um
from acquisition.files.provenance import Provenance, as_moves_um
from acquisition.files.series import WHOLE, Series, Window

_Source = tuple[Series, int]  # and a time point of it


def spliced(parts: Sequence[Series]) -> Series:
    """Each time point is from the last part that has its number. A short stack ends in blanks."""
    if len(parts) == 1:
        return parts[0]
    by_number: dict[int, _Source] = {}
    for part in parts:
        _check_alike(parts[0], part)
        for time, number in enumerate(time_points_of(part.provenance, part.shape.t).tolist()):
            by_number[number] = (part, time)
    numbers = sorted(by_number)
    sources = [by_number[number] for number in numbers]
    fullest = max((part for part, _ in sources), key=lambda part: part.shape.z)

    def read_window(time: int, z: int, window: Window) -> NDArray[Any]:
        part, own_time = sources[time]
        if z >= part.shape.z:
            return np.zeros_like(part.window(own_time, 0, window))
        return part.window(own_time, z, window)

    facts = replace(
        _of_planes(fullest, sources),
        time_points=np.array(numbers, np.int64),
        markers=all_markers([part.provenance for part in parts]),
        changes=tuple(sorted(each for part in parts for each in part.provenance.changes)),
    )
    return replace(
        fullest,
        shape=fullest.shape._replace(t=len(sources)),
        read=lambda time, z: read_window(time, z, WHOLE),
        read_window=read_window,
        read_half=None,
        provenance=facts,
    )


def time_points_of(facts: Provenance, count: int) -> NDArray[np.int64]:
    """The numbers of a series' so many time points."""
    return np.arange(count) if facts.time_points is None else facts.time_points


def all_markers(facts: Sequence[Provenance]) -> tuple[Event, ...]:
    """Each once, in the order of their times."""
    markers = dict.fromkeys(marker for each in facts for marker in each.markers)
    return tuple(sorted(markers, key=attrgetter("time_s")))


def _check_alike(first: Series, later: Series) -> None:
    def kind(series: Series) -> tuple[object, ...]:
        shape = series.shape
        return shape.channel, shape.image, series.dtype, series.channel_names, series.pixel_size_um

    if kind(first) != kind(later):
        raise FileError(
            f"position '{first.provenance.position_name}' of {later.path} cannot continue that of "
            f"{first.path}: they differ in size, pixel size, type or channels"
        )


def _of_planes(fullest: Series, sources: Sequence[_Source]) -> Provenance:
    """The provenance of `fullest`, with the tables of those time points."""
    planes = (len(sources), fullest.shape.z, fullest.shape.channel)
    times_s, blank = np.full(planes, np.nan), np.ones(planes, bool)
    moves_um = np.zeros((*planes, 3))
    first_um = plane_places_um(fullest)[0] - fullest.moves_um[0]
    places_um = {part: plane_places_um(part) for part in {part for part, _ in sources}}
    triggers = []
    for time, (part, own_time) in enumerate(sources):
        facts, slices = part.provenance, part.shape.z
        blank[time, :slices] = part.blank[own_time]
        moves_um[time, :slices] = places_um[part][own_time] - first_um[:slices]
        moves_um[time, slices:] = moves_um[time, slices - 1]
        if facts.times_s is not None:
            times_s[time, :slices] = facts.times_s[own_time]
        if facts.triggers is not None:
            triggers.append(facts.triggers[own_time])
    return replace(
        fullest.provenance,
        times_s=None if np.isnan(times_s).all() else times_s,
        blank=blank if blank.any() else None,
        moves_um=as_moves_um(np.nan_to_num(moves_um)),
        triggers=np.array(triggers) if len(triggers) == len(sources) else None,
    )
