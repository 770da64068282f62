"""Keeping one position where it was first seen."""

import copy
import math
from typing import NamedTuple

import numpy as np

from acquisition.accessories import Shift
from app.live.holding.runaway import Runaway
from app.live.holding.sight import Sight
from reconstruction.filters import Image
from reconstruction.holding.evidence import Estimate, Evidence, Floats
from reconstruction.holding.reference import Offset, Reference
from reconstruction.holding.tracking import Tracker

Z, SIDEWAYS = 0, slice(1, 3)
# These are in tolerances.
_LEAST_STEP = 0.25
_DOUBT = 0.4  # a larger uncertainty or surprise is worth a look
_DEAD_BAND = 0.6  # a larger error is worth a break
_MOST_LEAD = 0.3  # a long point starts this far ahead of the drift, so that it breaks less often
_USELESS = 3.0  # a reading that is less certain is none
_MOST_VAIN_LOOKS = 3
_RATE_GUESSES = 3
_FARTHEST_SHARE = 0.2  # of the field: an unheld one that has gone farther needs a new reference
_LEAST_LIKENESS = 0.8  # of the best so far, and the same


class Sample(NamedTuple):
    """A picture, where the devices were sent for it (z, y, x), and when it began."""

    picture: Image
    place_um: Floats
    time_s: float


class _Look(NamedTuple):
    """What a look said of the focus, to be read again with the frame that follows it."""

    evidence: Evidence
    undrifted_um: float
    time_s: float
    tracker: Tracker  # as it was before


class Keeper:
    """Reads one position's drift from its pictures, and says where the devices should be."""

    def __init__(self, sight: Sight, holds: Floats, first: Sample, second: Sample | None) -> None:
        """`holds` is 1 for each axis (z, y, x) that is to be held, and 0 for the others."""
        self._sight = sight
        self._tolerance_um = np.array(sight.tolerance)
        self._holds = holds
        self._home_um = first.place_um
        self._trackers = [
            Tracker(tolerance_um, first.time_s, scatters=axis != Z)
            for axis, tolerance_um in enumerate(sight.tolerance)
        ]
        self._focus_runaway = Runaway(sight.tolerance.z_um)
        self._stage_runaway = Runaway(self._tolerance_um[SIDEWAYS].max())
        self._last_place_um = first.place_um
        self._stage_has_moved = False
        self._focus_doubt_um = 0.0
        self._is_surprised = False
        self._readings_out = 0  # in a row, beyond the dead band
        self.misses = 0  # pictures in a row that did not show its field
        self.focus_misses = 0  # likewise, that did not tell the focus
        self.refer_to(first, second)

    @property
    def focus_ran_away(self) -> bool:
        return self._focus_runaway.has_run_away

    @property
    def stage_ran_away(self) -> bool:
        return self._stage_runaway.has_run_away

    @property
    def lacks_second(self) -> bool:
        return self._reference.lacks_second

    def refer_to(self, first: Sample, second: Sample | None) -> None:
        """Judge by these from now on. The place that is held stays the same."""
        self._reference = Reference(first.picture, self._sight.pixel_um, self._sight.gauge)
        self._reference_s = first.time_s
        self._reference_um = first.place_um
        # Where its field lies in the specimen, from the first one.
        self._origin_um = first.place_um - self._home_um - self._seen_drift_um(first.time_s)
        self._second_um = np.zeros(3)
        self._second_after_s = 0.0
        self._likeness = self._best_likeness = 0.0
        self._look: _Look | None = None
        self.is_stale = False
        if second:
            self.add_second(second)

    def add_second(self, second: Sample) -> None:
        self._second_um = second.place_um - self._reference_um
        self._second_after_s = second.time_s - self._reference_s
        self._reference.add_second(second.picture, self._second_um)

    def note_stage_move(self) -> None:
        self._stage_has_moved = True

    def drift_um(self, time_s: float) -> Floats:
        """Along the axes that are held."""
        return self._holds * [each.drift_at(time_s).um for each in self._trackers]

    def is_in_doubt(self, time_s: float) -> bool:
        """Whether a look is worth its light, for a frame at that time."""
        if self.misses or self.focus_misses:
            return max(self.misses, self.focus_misses) <= _MOST_VAIN_LOOKS
        errors_um = np.array([each.drift_at(time_s).error_um for each in self._trackers])
        errors_um[Z] = max(errors_um[Z], self._focus_doubt_um)
        # A look cannot help with the scatter of the move that follows it.
        limits_um = _DOUBT * self._tolerance_um + self._scatters_um
        return self._is_surprised or bool((self._active * errors_um > limits_um).any())

    def look_from(self, place_um: Floats, time_s: float) -> Shift:
        """Where a look at that time tells most."""
        return self.step_from(place_um, time_s).plus(Shift(z_um=self._reference.best_look_um()))

    def step_from(self, place_um: Floats, time_s: float, lasting_s: float = 0.0) -> Shift:
        """For frames that begin at that time, and go on for so long."""
        held_um = place_um - self._home_um
        undone_um = (self._active - self._holds) * held_um  # of an axis that has run away
        if self.misses:
            return Shift(*undone_um.tolist())
        most_um = _MOST_LEAD * self._tolerance_um
        lead_um = np.clip(self._rates_um_per_s * min(lasting_s, 1e6) / 2, -most_um, most_um)
        step_um = self._active * (self.drift_um(time_s) + lead_um - held_um)
        error_um = step_um - self._active * self._misses_um
        is_due = abs(error_um) > np.maximum(_LEAST_STEP * self._tolerance_um, self._scatters_um)
        is_due[SIDEWAYS] = is_due[SIDEWAYS].any()  # a stage moves along both anyway
        is_due[Z] &= not self.focus_misses
        return Shift(*(step_um * is_due + undone_um).tolist())

    def worthwhile(self, step_um: Floats) -> Shift:
        """For a position that follows this one: the step, on the axes where it is large enough."""
        is_due = self._active * abs(step_um) > _LEAST_STEP * self._tolerance_um
        return Shift(*(step_um * is_due).tolist())

    def wants_break(self, sample: Sample, until_s: float, *, readings: int) -> bool:
        """Whether frames up to that time would be too far off, as so many readings have said."""
        if self.misses:
            return False
        held_um = sample.place_um - self._home_um
        error_um = self._active * abs(self._seen_drift_um(until_s) - held_um)
        error_um[Z] = math.hypot(error_um[Z], self._active[Z] * self._focus_doubt_um)
        error_um[Z] *= not self.focus_misses
        is_out = (error_um > _DEAD_BAND * self._tolerance_um + 2 * self._scatters_um).any()
        self._readings_out = self._readings_out + 1 if is_out else 0
        return self._readings_out >= readings

    def read(self, sample: Sample, *, is_look: bool = False) -> None:
        """Learn from a picture how far the specimen has gone."""
        look, self._look = self._look, None
        moved_um = sample.place_um - self._last_place_um
        self._stage_has_moved |= bool(moved_um[SIDEWAYS].any())
        self._last_place_um = sample.place_um
        # Where the picture would lie from the reference, had nothing drifted.
        undrifted_um = sample.place_um - self._home_um - self._origin_um
        expected_um = undrifted_um - self._seen_drift_um(sample.time_s)
        offset = self._offset_of(sample, undrifted_um, expected_um[SIDEWAYS])
        if offset is None:
            self.misses += 1
            return

        self.misses = 0
        offset_um = np.array([expected_um[Z], offset.y.um, offset.x.um])
        for axis, estimate in enumerate([offset.y, offset.x], start=1):
            reading = Estimate(undrifted_um[axis] - estimate.um, estimate.error_um)
            self._trackers[axis].take(sample.time_s, reading, after_move=self._stage_has_moved)
        self._stage_has_moved = False
        focus = None
        if offset.z and is_look:
            before = copy.copy(self._trackers[Z])
            self._look = _Look(offset.z, undrifted_um[Z], sample.time_s, before)
            focus = self._take_focus(offset.z, undrifted_um[Z], sample.time_s)
        elif offset.z:
            near = (
                self._reconsider(look, offset.z, undrifted_um[Z], sample.time_s) if look else None
            )
            focus = self._take_focus(offset.z, undrifted_um[Z], sample.time_s, near)
        if focus:
            offset_um[Z] = focus.um
        if self._sight.gauge and not self.lacks_second:
            self.focus_misses = 0 if focus else self.focus_misses + 1
        if is_look:
            return

        surprise_um = self._active * abs(offset_um - expected_um)
        limits_um = _DOUBT * self._tolerance_um + 3 * self._scatters_um
        self._is_surprised = bool((surprise_um > limits_um).any())
        self._focus_doubt_um = focus.error_um if focus else 0.0
        self._watch_for_runaway(sample.place_um, offset_um + self._origin_um)
        self._judge_reference(offset_um, offset.likeness)

    @property
    def _active(self) -> Floats:
        """As `holds`, without the axes that were given up."""
        is_given_up = [self.focus_ran_away, self.stage_ran_away, self.stage_ran_away]
        return np.where(is_given_up, 0.0, self._holds)

    @property
    def _rates_um_per_s(self) -> Floats:
        return np.array([each.rate_um_per_s for each in self._trackers])

    @property
    def _scatters_um(self) -> Floats:
        return np.array([each.scatter_um for each in self._trackers])

    @property
    def _misses_um(self) -> Floats:
        """Those of the stage's last move, unless it has moved since."""
        return np.array([each.miss_um for each in self._trackers]) * (not self._stage_has_moved)

    def _seen_drift_um(self, time_s: float) -> Floats:
        return np.array([each.drift_at(time_s).um for each in self._trackers]) - self._misses_um

    def _offset_of(self, sample: Sample, undrifted_um: Floats, place_um: Floats) -> Offset | None:
        """The specimen also drifted between the two references, at a rate that may not be known."""
        rates_um_per_s = self._rates_um_per_s
        is_first = bool(self._second_after_s) and not rates_um_per_s.any()
        most_um = np.array([abs(self._second_um[Z]) / 2, *self._reference.field_um / 4])
        expected = self._expected_focus(undrifted_um[Z], sample.time_s)
        offset = None
        for _ in range(_RATE_GUESSES if is_first else 1):
            drifted_um = np.clip(rates_um_per_s * self._second_after_s, -most_um, most_um)
            self._reference.second_um = self._second_um - drifted_um
            offset = self._reference.offset_of(sample.picture, place_um) or offset
            if not (offset and offset.z):
                break
            drift_um = undrifted_um - (offset.z.given(expected).um, offset.y.um, offset.x.um)
            rates_um_per_s = drift_um / max(sample.time_s - self._reference_s, 1e-3)
        return offset

    def _expected_focus(self, undrifted_um: float, time_s: float) -> Estimate:
        drift = self._trackers[Z].drift_at(time_s)
        error_um = math.hypot(drift.error_um, self._tolerance_um[Z] / 2)
        return Estimate(undrifted_um - drift.um, error_um)

    def _take_focus(
        self, evidence: Evidence, undrifted_um: float, time_s: float, near: Estimate | None = None
    ) -> Estimate | None:
        """The picture's offset from the reference, unless it is too uncertain to be of use."""
        expected = near or self._expected_focus(undrifted_um, time_s)
        focus = self._reference.focus_from(evidence, expected)
        if focus.error_um > _USELESS * self._tolerance_um[Z]:
            return None
        reading = Estimate(undrifted_um - focus.um, focus.error_um)
        self._trackers[Z].take(time_s, reading, after_move=False)
        return focus

    def _reconsider(
        self, look: _Look, evidence: Evidence, undrifted_um: float, time_s: float
    ) -> Estimate:
        """A look alone can put a thin specimen on the wrong side. Returns the frame's offset."""
        tolerance_um = self._tolerance_um[Z]
        drifted_um = self._trackers[Z].rate_um_per_s * (time_s - look.time_s)
        apart_um = look.undrifted_um - undrifted_um + drifted_um
        apart = Estimate(apart_um, math.hypot(tolerance_um / 2, drifted_um))
        expected = self._expected_focus(undrifted_um, time_s)
        loosely = Estimate(expected.um, expected.error_um + _USELESS * tolerance_um)
        offset_um = evidence.joined(look.evidence, apart).given(loosely).um
        self._trackers[Z] = look.tracker
        near_look = Estimate(offset_um + apart_um, apart.error_um)
        self._take_focus(look.evidence, look.undrifted_um, look.time_s, near_look)
        return Estimate(offset_um, tolerance_um / 2)

    def _watch_for_runaway(self, place_um: Floats, error_um: Floats) -> None:
        held_um = place_um - self._home_um
        self._focus_runaway.note(held_um[:1], error_um[:1])
        self._stage_runaway.note(held_um[SIDEWAYS], error_um[SIDEWAYS])

    def _judge_reference(self, offset_um: Floats, likeness: float) -> None:
        self._likeness = 0.7 * self._likeness + 0.3 * likeness  # one odd frame is not a change
        self._best_likeness = max(self._best_likeness, self._likeness)
        has_changed = self._likeness < _LEAST_LIKENESS * self._best_likeness
        has_left = (abs(offset_um[SIDEWAYS]) > _FARTHEST_SHARE * self._reference.field_um).any()
        self.is_stale = has_changed or bool(has_left and not self._active[SIDEWAYS].any())
