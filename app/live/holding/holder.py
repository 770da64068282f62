"""Holding every position of a run: when to look, when to correct, and whom an empty one follows."""

import math
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from acquisition.accessories import NO_SHIFT, Positions, Shift
from acquisition.experiment import Experiment
from acquisition.holding import Look, Visit
from acquisition.points import Index
from acquisition.preview import Frame
from app.live.holding.keeper import Keeper
from app.live.holding.sight import Sight
from reconstruction.holding.drift import Sample
from reconstruction.holding.evidence import Floats
from reconstruction.holding.matching import has_content

_READ_EVERY_S = 0.25  # within a point
_MOST_BUSY = 0.1  # the share of the time that reading may take from the recording's process
# Of quick frames, several must be off before a break, so that a twitch of the specimen makes none.
_QUICK_FRAME_S, _READINGS_FOR_BREAK = 0.04, 2
_REFERENCE_BYTES = 200_000_000  # of all positions together
_MISSES_TO_WARN = 3
_DOUBTS_TO_WARN = 2

_BLANK = "Where the field showed nothing, it was not held, or only followed other positions."
_DARK = "While the power was 0, the drift was not seen, but only foreseen from its rate."
_LOST = "The specimen was not always recognised, and was not held meanwhile."
_NO_FOCUS = "The pictures did not always tell the focus, and it was not held meanwhile."
_UNSURE = (
    "The specimen may not always have been held, since its pictures became unlike the first, "
    "or told its place too vaguely."
)
_RAN_AWAY = "Moving the {} made the drift worse, so it was put back and held no further. {}"
_STAGE_RAN_AWAY = _RAN_AWAY.format("stage", "Check reverse_x, reverse_y and swap_xy in [stage].")
_FOCUS_RAN_AWAY = _RAN_AWAY.format("focus", "The pictures may not tell its direction.")


@dataclass
class _Site:
    """What is known of one position."""

    keeper: Keeper | None = None
    is_empty: bool = False  # or has no room for a reference
    second: Sample | None = None  # a look for the reference that the next frame will complete
    is_moving: bool = False  # by the user, so that until its next visit frames have the old place
    was_lit: bool = False  # by a laser whose power the run sets
    last: Index | None = None  # its latest point
    has_looked: bool = False  # in that time point
    start_s: float = 0.0  # of that time point, as it was foreseen
    lag_s: float = 0.0  # from then until the frame that is judged
    knows_lag: bool = False  # of that time point
    leader: Keeper | None = None
    followed_um: Floats | None = None  # the leader's drift that it has made up for


class DriftHolder:
    """Judges the first colour of each position's middle slice. See `acquisition.holding.Holder`."""

    def __init__(
        self, sight: Sight, experiment: Experiment, clock: Callable[[], float] = time.perf_counter
    ) -> None:
        settings, plan = experiment.settings, experiment.plan
        self._experiment = experiment
        self._sight = sight
        self._clock = clock
        self._holds = np.array([settings.hold_focus, *[settings.hold_position] * 2], float)
        self._slice = settings.slices // 2
        self._slice_um = (self._slice - (settings.slices - 1) / 2) * settings.z_step_um
        self._frame_s = plan.frame_period_s
        self._lasting_s = ((experiment.frames or math.inf) - 1) * self._frame_s
        self._count = len(experiment.sites)
        self._may_follow = not settings.order.startswith("p")  # else each has a time of its own
        self._sites: defaultdict[int, _Site] = defaultdict(_Site)
        self._newest: Keeper | None = None  # that has seen its specimen
        self._position: int | None = None
        self._read_due_s = -math.inf
        self._warnings: dict[str, None] = {}

    @property
    def warnings(self) -> list[str]:
        return list(self._warnings)

    def note_move(self, position: int | None, step: Shift) -> None:
        # A move of many positions says how far they are to go, and a move of one says where.
        is_to_place = position is not None or self._count == 1
        for each in list(self._sites) if position is None else [position]:
            site = self._sites[each]
            site.second, site.is_moving = None, True
            if site.keeper and site.keeper.is_holding:
                site.keeper.note_move(step, is_to_place=is_to_place)
            else:
                self._sites[each] = _Site(is_moving=True)

    def before(self, visit: Visit, look: Look | None) -> Shift:
        site = self._arrive(visit.at)
        is_break = site.last == visit.at
        opens = site.last is None or site.last.time != visit.at.time
        site.last, site.is_moving = visit.at, False
        if opens or is_break:
            site.has_looked = False
        awaits_trigger = look is None
        if not self._sight.may_look:
            look = None

        # A stack is not corrected midway, or its slices would be uneven.
        step = NO_SHIFT
        if site.keeper and (opens or is_break):
            step = self._correction(site, site.keeper, visit, look, opens)
        elif site.is_empty and opens:
            step = self._follow(site, self._start_s(visit) + site.lag_s)

        wants_reference = site.keeper.is_stale if site.keeper else not site.is_empty
        if look and wants_reference and self._is_judged(visit.at) and not site.has_looked:
            site.second = self._second_reference(site, look, step)
        if opens:
            # The wait for the run's trigger is no lag that later time points will have.
            site.start_s, site.knows_lag = self._start_s(visit), awaits_trigger
        return step

    def see(self, frame: Frame) -> bool:
        if not self._is_judged(frame.plan.point.index) or frame.time_s < self._read_due_s:
            return False
        site = self._sites[frame.position]
        if site.is_moving:
            return True
        began_s = self._clock()
        sample = self._sample(frame)
        if sample is None:
            return False
        if not site.knows_lag:
            site.lag_s, site.knows_lag = frame.time_s - site.start_s, True
        if site.keeper and site.keeper.is_moved:
            wants_break = self._begin_again(site, site.keeper, sample, frame.position)
        elif site.keeper:
            wants_break = self._read(site, site.keeper, sample)
        else:
            wants_break = self._begin(site, sample, frame.position)
        site.second = None
        pause_s = max(_READ_EVERY_S, (self._clock() - began_s) / _MOST_BUSY)
        self._read_due_s = frame.time_s + pause_s
        return wants_break

    def _arrive(self, at: Index) -> _Site:
        site = self._sites[at.position]
        if site.keeper and at.position != self._position:
            site.keeper.drift.stage_has_moved = True
        self._position = at.position
        self._read_due_s = -math.inf
        return site

    def _start_s(self, visit: Visit) -> float:
        return max(self._clock(), visit.due_s)

    def _correction(
        self, site: _Site, keeper: Keeper, visit: Visit, look: Look | None, opens: bool
    ) -> Shift:
        """For a visit that opens a time point, or else goes on after a break."""
        lag_s = site.lag_s if opens else 0.0
        place_um = self._place_um(visit.centre)
        if look and keeper.lacks_second and not keeper.is_moved:
            step = keeper.step_from(place_um, self._clock())
            if second := self._second_reference(site, look, step):
                keeper.drift.add_second(second)
        elif look and not keeper.is_stale and keeper.is_in_doubt(self._start_s(visit) + lag_s):
            sample = self._look(site, look, keeper.look_from(place_um, self._clock()))
            if sample:
                keeper.read(sample, is_look=True)
        return keeper.step_from(place_um, self._start_s(visit) + lag_s, self._lasting_s)

    def _look(self, site: _Site, look: Look, shift: Shift) -> Sample | None:
        site.has_looked = True
        frames = look(shift.plus(Shift(z_um=self._slice_um)))
        return next(filter(None, map(self._sample, frames)), None)

    def _second_reference(self, site: _Site, look: Look, step: Shift) -> Sample | None:
        """On the other side, if the focus cannot go so far on this one."""
        if not self._sight.span_um:
            return None
        aside = Shift(z_um=self._sight.span_um)
        return self._look(site, look, step.plus(aside)) or self._look(site, look, step.minus(aside))

    def _read(self, site: _Site, keeper: Keeper, sample: Sample) -> bool:
        """Returns whether the point should break off."""
        is_quick = self._frame_s < _QUICK_FRAME_S
        keeper.read(sample, is_of_movie=is_quick and self._lasting_s > _READ_EVERY_S)
        self._warn_of(keeper)
        if keeper.misses:
            return False
        self._newest = keeper
        if keeper.is_stale and (site.second or not self._sight.span_um):
            if keeper.focus_misses:
                self._warnings[_NO_FOCUS] = None
            keeper.renew(sample, site.second)
        readings = _READINGS_FOR_BREAK if is_quick else 1
        until_s = sample.time_s + self._frame_s + max(self._frame_s, _READ_EVERY_S)
        return keeper.wants_break(sample, until_s, readings=readings) or keeper.is_stale

    def _begin(self, site: _Site, sample: Sample, position: int) -> bool:
        """Make it the reference, if it can be one. Returns whether a look is still needed."""
        every = math.ceil(self._count * 2 * sample.picture.nbytes / _REFERENCE_BYTES)
        has_room = position % every == 0
        site.is_empty = not (has_room and has_content(sample.picture))
        if site.is_empty:
            if has_room:
                self._warnings[_BLANK] = None
            return False
        self._newest = site.keeper = Keeper(self._sight, self._holds, sample, site.second)
        return site.keeper.lacks_second

    def _begin_again(self, site: _Site, keeper: Keeper, sample: Sample, position: int) -> bool:
        """As `_begin`, where the user has moved to. The rates that were learnt still hold."""
        if not has_content(sample.picture):
            site.keeper = None
            return self._begin(site, sample, position)
        keeper.renew(sample, site.second)
        return keeper.lacks_second

    def _follow(self, site: _Site, time_s: float) -> Shift:
        """The step of a position that cannot be judged: that of one that can."""
        if site.leader is None or site.leader.misses or site.followed_um is None:
            site.leader = self._newest if self._may_follow else None
            if site.leader is None:
                return NO_SHIFT
            site.followed_um = site.leader.drift.at(site.start_s)
        step = site.leader.worthwhile(site.leader.drift.at(time_s) - site.followed_um)
        site.followed_um = site.followed_um + step
        return step

    def _warn_of(self, keeper: Keeper) -> None:
        causes = {
            _LOST: keeper.misses >= _MISSES_TO_WARN,
            _NO_FOCUS: keeper.focus_misses >= _MISSES_TO_WARN,
            _UNSURE: keeper.doubtful_frames >= _DOUBTS_TO_WARN and keeper.misses < _MISSES_TO_WARN,
            _FOCUS_RAN_AWAY: keeper.focus_runaway.has_run_away,
            _STAGE_RAN_AWAY: keeper.stage_runaway.has_run_away,
        }
        self._warnings |= dict.fromkeys(each for each, is_so in causes.items() if is_so)

    def _is_judged(self, index: Index) -> bool:
        return index.z == self._slice and index.colour == 0

    def _place_um(self, centre: Positions) -> Floats:
        """Of the slice that is judged."""
        z_um = (centre.focus_um or 0.0) + self._slice_um
        return np.array([z_um, centre.stage_y_um or 0.0, centre.stage_x_um or 0.0])

    def _sample(self, frame: Frame) -> Sample | None:
        """None if it is from another camera, or the user has turned the light off."""
        site = self._sites[frame.position]
        settings = self._experiment.settings  # a frame's plan has the power that the run began with
        power_mw = settings.colour_mw[0] if settings.colour_mw else settings.laser_mw
        if power_mw:
            site.was_lit = True
        elif site.was_lit and site.keeper:
            self._warnings[_DARK] = None
            return None
        picture = self._sight.picture_of(frame)
        if picture is None:
            return None
        place_um = np.array([frame.z_um, *(frame.stage_um or (0.0, 0.0))])
        return Sample(picture, place_um, frame.time_s)
