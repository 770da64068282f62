"""Where a glimpse belongs, given that a hand can move the stage while Live runs."""

import math
from collections import deque
from typing import NamedTuple

from acquisition.points import Index
from app.viewing.slide.area import Area, Pair
from app.viewing.slide.glimpses import Glimpse, Overview

_MARGIN_S = 0.1  # for a frame to be gathered, and for a stage to answer
_JITTER_UM = 0.2  # between two readings of a stage at rest
_MISS_UM = 2.0  # between a stage's target and its reading there
_SHARE_OF_FIELD = 0.01  # a move that is smaller does not show
_MOST_READINGS = 2000  # at two a second, enough for the slowest scan
_MOST_WAITING = 16
_MOST_RUNS = 64


class _Reading(NamedTuple):
    time_s: float
    run: int  # that was started last
    stage_um: Pair


class _Run(NamedTuple):
    is_recording: bool
    shape: Index


class Placer:
    """Gives overviews whose areas are on the slide.

    A recording's frames lie where it says. Any other waits for the stage's next reading, and is
    laid down only if the stage stood in one place from before the frame until after it.
    """

    def __init__(self) -> None:
        self._runs: dict[int, _Run] = {}
        self._readings: deque[_Reading] = deque(maxlen=_MOST_READINGS)
        self._waiting: deque[Glimpse] = deque(maxlen=_MOST_WAITING)
        self._unconfirmed: Glimpse | None = None  # the last of a recording at one position

    def begin_run(self, number: int, shape: Index, *, is_recording: bool) -> None:
        self._runs[number] = _Run(is_recording, shape)
        self._unconfirmed = None
        if len(self._runs) > _MOST_RUNS:
            del self._runs[min(self._runs)]

    def is_recording(self, run: int) -> bool:
        return run in self._runs and self._runs[run].is_recording

    def take(self, glimpse: Glimpse) -> list[Overview]:
        if self.is_recording(glimpse.run):
            self._waiting.clear()  # they are older, so they must not come to lie on top
            shape = self._runs[glimpse.run].shape
            if glimpse.z_slice > shape.z // 2:  # a stack's ends are often empty
                return []
            self._unconfirmed = glimpse if shape.position == 1 else None
            return [_placed(glimpse, glimpse.stage_um)]
        self._waiting.append(glimpse)
        return self._settled()

    def note_reading(self, stage_um: Pair, time_s: float) -> list[Overview]:
        self._readings.append(_Reading(time_s, max(self._runs, default=0), stage_um))
        return self._settled()

    def misplaced(self, stage_um: Pair) -> Area | None:
        """A recording's last picture, if this first reading after it finds the stage elsewhere."""
        glimpse = self._unconfirmed
        self._unconfirmed = None
        if glimpse and not _is_on_target(glimpse, stage_um):
            return _placed(glimpse, glimpse.stage_um).area
        return None

    def drop_waiting(self) -> None:
        self._waiting.clear()

    def _settled(self) -> list[Overview]:
        settled = []
        read_s = self._readings[-1].time_s if self._readings else -math.inf
        while self._waiting and self._waiting[0].gathered_s + _MARGIN_S <= read_s:
            glimpse = self._waiting.popleft()
            if stage_um := self._resting_place(glimpse):
                settled.append(_placed(glimpse, stage_um))
        return settled

    def _resting_place(self, glimpse: Glimpse) -> Pair | None:
        """None if the stage may have moved during the frame."""
        places_um: list[Pair] = []
        was_read_before = False
        for reading in self._readings:
            if reading.run < glimpse.run:  # its run may have moved the stage since
                continue
            if reading.time_s <= glimpse.began_s - _MARGIN_S:
                places_um = []
                was_read_before = True
            places_um.append(reading.stage_um)
            if reading.time_s >= glimpse.gathered_s + _MARGIN_S:
                break
        if not places_um:
            return None
        last_um = places_um[-1]
        jitter_um = max(_JITTER_UM, _unnoticed_um(glimpse))
        if any(math.dist(each, last_um) > jitter_um for each in places_um):
            return None
        return last_um if was_read_before or _is_on_target(glimpse, last_um) else None


def _unnoticed_um(glimpse: Glimpse) -> float:
    return _SHARE_OF_FIELD * min(glimpse.overview.area.size_um)


def _is_on_target(glimpse: Glimpse, stage_um: Pair) -> bool:
    return math.dist(glimpse.stage_um, stage_um) <= max(_MISS_UM, _unnoticed_um(glimpse))


def _placed(glimpse: Glimpse, stage_um: Pair) -> Overview:
    return glimpse.overview._replace(area=glimpse.overview.area.moved(stage_um))
