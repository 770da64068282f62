"""Keeping one position where it was first seen."""

import math

import numpy as np

from acquisition.accessories import Shift
from app.live.holding.runaway import Runaway
from app.live.holding.sight import Sight
from reconstruction.holding.drift import SIDEWAYS, Drift, Reading, Sample, Z
from reconstruction.holding.evidence import Floats

# These are in tolerances.
_LEAST_STEP = 0.25
_DOUBT = 0.4  # a larger uncertainty or surprise is worth a look
_DEAD_BAND = 0.6  # a larger error is worth a break
_MOST_LEAD = 0.3  # a long point starts this far ahead of the drift, so that it breaks less often
_VAGUE = np.array([1.5, 0.8, 0.8])  # a reading (z, y, x) that is less certain assures nothing

_MOST_MISSES = 6  # after which no more light is spent on looking
_ENDLESS_S = 1e6
# Shares of the likeness that noise allows: of a frame that is held, of one whose field alone
# is, and of one that is fit to be a reference.
_HELD_RESEMBLANCE, _FIELD_RESEMBLANCE, _FIT_RESEMBLANCE = 0.89, 0.78, 0.68
_MOVIE_WEIGHT = 0.25  # of a doubt in a quick frame, since an animal moves for a moment


class Keeper:
    """Says when one position needs a look or a break, and where its devices should be."""

    def __init__(self, sight: Sight, holds: Floats, first: Sample, second: Sample | None) -> None:
        """`holds` is 1 for each axis (z, y, x) that is to be held, and 0 for the others."""
        self._holds = holds
        self._tolerance_um = tolerance_um = np.array(sight.tolerance)
        self.drift = Drift(first, sight.pixel_um, sight.gauge, tolerance_um, sight.least_likeness)
        self.focus_runaway = Runaway(tolerance_um[:1])
        self.stage_runaway = Runaway(tolerance_um[SIDEWAYS])
        self.misses = 0  # pictures in a row that did not show its field
        self.focus_misses = 0  # likewise, that did not tell the focus
        self.doubtful_frames = 0.0  # of late
        self.is_stale = False  # its reference
        self.is_moved = False  # by the user, since its reference was taken
        self._is_placed = np.zeros(3, bool)  # the axes that then are to stay where they were put
        self._focus_doubt_um = 0.0
        self._is_surprised = self._tries_other_side = False
        self._readings_out = 0  # in a row, beyond the dead band
        if second:
            self.drift.add_second(second)

    @property
    def lacks_second(self) -> bool:
        return self.drift.reference.lacks_second

    @property
    def is_holding(self) -> bool:
        """Whether it sees its field, and has given up no device."""
        return not self.misses and bool((self._active == self._holds).all())

    def note_move(self, step: Shift, *, is_to_place: bool) -> None:
        """Until there are new references, it goes by the drift that it foresees."""
        self.drift.home_um = self.drift.home_um + step
        self.is_moved = self.is_stale = True
        if is_to_place:
            self._is_placed |= np.array(step) != 0

    def renew(self, first: Sample, second: Sample | None) -> None:
        """Take these as its references. The place that is held stays, unless the user moved it."""
        if self.is_moved:
            self.drift.hold_at(first, self._is_placed)
            self._is_placed[:] = self.is_moved = False
            self.focus_misses = 0
            self.focus_runaway = Runaway(self._tolerance_um[:1])
            self.stage_runaway = Runaway(self._tolerance_um[SIDEWAYS])
        self.drift.refer_to(first)
        self.is_stale = False
        if second:
            self.drift.add_second(second)

    def is_in_doubt(self, time_s: float) -> bool:
        """Whether a look is worth its light, for a frame at that time."""
        if self.misses or self.focus_misses:
            return max(self.misses, self.focus_misses) <= _MOST_MISSES
        doubt_um = self.drift.doubt_at(time_s)
        doubt_um[Z] = max(doubt_um[Z], self._focus_doubt_um)
        return self._is_surprised or self._exceeds(doubt_um, _DOUBT, scatters=1)

    def look_from(self, place_um: Floats, time_s: float) -> Shift:
        """Where a look at that time tells most."""
        offset_um = self.drift.reference.best_look_um()
        if self._tries_other_side:
            offset_um = -offset_um
        return self.step_from(place_um, time_s).plus(Shift(z_um=offset_um))

    def step_from(self, place_um: Floats, time_s: float, lasting_s: float = 0.0) -> Shift:
        """For frames that begin at that time, and go on for so long."""
        drift = self.drift
        held_um = place_um - drift.home_um
        good_um = np.append(self.focus_runaway.good_um, self.stage_runaway.good_um)
        undone_um = (self._holds - self._active) * (good_um - held_um)  # if it has run away
        if self.misses:
            return Shift(*undone_um.tolist())
        most_um = _MOST_LEAD * self._tolerance_um
        lead_um = (drift.rates_um_per_s * min(lasting_s, _ENDLESS_S) / 2).clip(-most_um, most_um)
        error_um = self._active * abs(drift.seen_at(time_s) + lead_um - held_um)
        is_due = error_um > np.maximum(_LEAST_STEP * self._tolerance_um, drift.scatters_um)
        is_due[SIDEWAYS] = is_due[SIDEWAYS].any()  # a stage moves along both anyway
        is_due[Z] &= not self.focus_misses
        is_due &= ~self._is_placed
        step_um = is_due * (drift.at(time_s) + lead_um - held_um)
        return Shift(*(step_um + undone_um).tolist())

    def worthwhile(self, step_um: Floats) -> Shift:
        """For a position that follows this one: the step, on the axes where it is large enough."""
        is_due = self._active * abs(step_um) > _LEAST_STEP * self._tolerance_um
        return Shift(*(step_um * is_due).tolist())

    def wants_break(self, sample: Sample, until_s: float, *, readings: int) -> bool:
        """Whether frames up to that time would be too far off, as so many readings have said."""
        error_um = abs(self.drift.seen_at(until_s) - (sample.place_um - self.drift.home_um))
        error_um[Z] = 0.0 if self.focus_misses else math.hypot(error_um[Z], self._focus_doubt_um)
        is_out = self._exceeds(error_um, _DEAD_BAND, scatters=2)
        self._readings_out = self._readings_out + 1 if is_out else 0
        return self._readings_out >= readings

    def read(self, sample: Sample, *, is_look: bool = False, is_of_movie: bool = False) -> None:
        """Learn from a picture how far the specimen has gone."""
        self._tries_other_side ^= is_look  # so that the sides take turns until one tells
        reading = self.drift.read(sample, is_look=is_look, is_of_movie=is_of_movie)
        if reading is None:
            self.misses += 1
            self.is_stale = False
            if not is_look:
                self._note_doubt(True, is_of_movie)
                self.stage_runaway.note_loss()
                self.focus_runaway.note_loss()
            return

        self.misses = 0
        if reading.focus_doubt_um is not None:
            self.focus_misses = 0
            self._tries_other_side = False
        elif self._holds[Z] and not self.lacks_second:
            self.focus_misses += 1
        held_um = sample.place_um - self.drift.home_um
        self.stage_runaway.note(held_um[SIDEWAYS], reading.error_um[SIDEWAYS])
        if not is_look:
            self._judge_frame(reading, held_um)
            self._note_doubt(self._is_doubtful(reading), is_of_movie)

    def _note_doubt(self, is_doubtful: bool, is_of_movie: bool) -> None:
        """A good frame takes back only part, so that doubts which come and go add up."""
        weight = _MOVIE_WEIGHT if is_of_movie else 1.0
        change = weight if is_doubtful else -weight / 2
        self.doubtful_frames = max(self.doubtful_frames + change, 0.0)

    def _is_doubtful(self, reading: Reading) -> bool:
        """Whether the frame gives no assurance that it is within the aim."""
        # A field alone can be held while the focus drifts, which makes its frames less alike.
        least = _HELD_RESEMBLANCE if self._holds[Z] else _FIELD_RESEMBLANCE
        doubts_um = np.array([self._focus_doubt_um, *[reading.field_doubt_um] * 2])
        return reading.resemblance < least or self._exceeds(doubts_um / _VAGUE, 1, scatters=0)

    def _judge_frame(self, reading: Reading, held_um: Floats) -> None:
        self._is_surprised = self._exceeds(reading.surprise_um, _DOUBT, scatters=3)
        self._focus_doubt_um = reading.focus_doubt_um or 0.0
        if self.focus_misses:
            self.focus_runaway.note_loss()
        else:
            self.focus_runaway.note(held_um[:1], reading.error_um[:1])
        is_field_held = self._active[SIDEWAYS].any()
        self.is_stale |= reading.has_changed or (reading.has_left and not is_field_held)
        if not self._holds[Z]:  # a drifting focus changes the picture, and the reference follows
            self.is_stale |= reading.resemblance < _HELD_RESEMBLANCE
        self.is_stale &= reading.resemblance >= _FIT_RESEMBLANCE

    def _exceeds(self, amounts_um: Floats, tolerances: float, *, scatters: float) -> bool:
        """On any axis that is held. Neither a look nor a move helps with a stage's scatter."""
        limits_um = tolerances * self._tolerance_um + scatters * self.drift.scatters_um
        return bool((self._active * amounts_um > limits_um).any())

    @property
    def _active(self) -> Floats:
        """As `holds`, without the axes that were given up."""
        runaways = self.focus_runaway, self.stage_runaway, self.stage_runaway
        return np.where([each.has_run_away for each in runaways], 0.0, self._holds)
