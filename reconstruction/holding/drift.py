"""One field's drift along z, y and x, from pictures that were taken at known places."""

import copy
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reconstruction.filters import Image
from reconstruction.holding.evidence import Estimate, Evidence, Floats, FocusGauge
from reconstruction.holding.reference import Offset, Reference
from reconstruction.holding.tracking import Tracker

Z, SIDEWAYS = 0, slice(1, 3)
# These two are in tolerances.
_USELESS = 3.0  # a focus that is less certain is none
_FAR = 6.0  # a greater surprise in focus is believed only of a specimen that looks the same
_RATE_GUESSES, _GUESS_SHARE = 2, 0.7  # each changes the next reading, and whole ones would swing
_USUAL_LIKENESS = 0.9  # until a frame has shown it
# Shares of the likeness that noise allows. Below the first a match is false, and below the
# second it is believed only where it was expected.
_LEAST_RESEMBLANCE, _CLEAR_RESEMBLANCE = 0.55, 0.8
_CONTRADICTION = 3.0  # tolerances, and as many standard deviations of what was foreseen
_FARTHEST_SHARE = 0.2  # of the field


class Sample(NamedTuple):
    """A picture (channel, y, x), where the devices were sent for it (z, y, x), and when."""

    picture: Image
    place_um: Floats
    time_s: float


class Reading(NamedTuple):
    """What one picture showed. Arrays are (z, y, x)."""

    error_um: Floats  # of its field from the first one
    surprise_um: Floats  # the part of that which was not foreseen
    focus_doubt_um: float | None  # None if it did not tell the focus
    has_changed: bool  # the specimen, from the reference
    has_left: bool  # so much of the reference's field that it may soon be lost
    field_doubt_um: float = 0.0
    resemblance: float = 1.0  # the share of the likeness to the references that noise allows


class _Sighting(NamedTuple):
    """What a picture said of the focus. That of a look is read again with the next frame."""

    evidence: Evidence
    undrifted_um: float
    time_s: float
    tracker: Tracker  # as it was before


class Drift:
    """It is 0 at the first sample. The devices follow it by adding it to their places."""

    def __init__(
        self,
        first: Sample,
        pixel_um: Sequence[float],
        gauge: FocusGauge | None,
        tolerance_um: Floats,
        least_likeness: float,
    ) -> None:
        """A specimen has changed once its likeness is below that share of the best so far."""
        self.home_um = self._last_place_um = first.place_um
        self._pixel_um = pixel_um
        self._gauge = gauge
        self._tolerance_um = tolerance_um
        self._least_likeness = least_likeness
        self._trackers = [
            Tracker(each_um, first.time_s, scatters=axis != Z)
            for axis, each_um in enumerate(tolerance_um)
        ]
        self.stage_has_moved = False  # since the last picture
        self._surprise_um = np.zeros(2)  # (y, x), of a movie's last picture
        self.refer_to(first)

    @property
    def rates_um_per_s(self) -> Floats:
        return np.array([each.rate_um_per_s for each in self._trackers])

    @property
    def scatters_um(self) -> Floats:
        return np.array([each.scatter_um for each in self._trackers])

    def at(self, time_s: float) -> Floats:
        return np.array([each.drift_at(time_s).um for each in self._trackers])

    def doubt_at(self, time_s: float) -> Floats:
        return np.array([each.drift_at(time_s).error_um for each in self._trackers])

    def seen_at(self, time_s: float) -> Floats:
        """As a picture would show it: with what the stage missed, unless that has moved since."""
        if self.stage_has_moved:
            return self.at(time_s)
        return self.at(time_s) - [each.miss_um for each in self._trackers]

    def hold_at(self, sample: Sample, axes: NDArray[np.bool_]) -> None:
        """On those axes, its field is the one to be held from now on."""
        home_um = sample.place_um - self.seen_at(sample.time_s)
        self.home_um = np.where(axes, home_um, self.home_um)

    def refer_to(self, first: Sample) -> None:
        """Judge by this from now on. The drift still counts from the very first."""
        self.reference = Reference(first.picture, self._pixel_um, self._gauge)
        self._first = first
        # Where its field lies in the specimen, from the very first.
        self._origin_um = first.place_um - self.home_um - self.seen_at(first.time_s)
        self._second_um = np.zeros(3)
        self._second_after_s = 0.0
        self._likeness = self._best_likeness = 0.0
        self._look: _Sighting | None = None

    def add_second(self, second: Sample) -> None:
        self._second_um = second.place_um - self._first.place_um
        self._second_after_s = second.time_s - self._first.time_s
        self.reference.add_second(second.picture, self._second_um)

    def read(self, sample: Sample, *, is_look: bool, is_of_movie: bool) -> Reading | None:
        """Learn from a picture. None if it does not show the field."""
        self.stage_has_moved |= bool((sample.place_um != self._last_place_um)[SIDEWAYS].any())
        self._last_place_um = sample.place_um
        look, self._look = self._look, None
        # Where the picture would lie from the reference, had nothing drifted.
        undrifted_um = sample.place_um - self.home_um - self._origin_um
        expected_um = undrifted_um - self.seen_at(sample.time_s)
        offset = self._offset_of(sample, undrifted_um, expected_um[SIDEWAYS])
        if offset is None:
            return None

        surprise_um = np.array([offset.y.um, offset.x.um]) - expected_um[SIDEWAYS]
        if self._is_false(offset, surprise_um, sample.time_s):
            return None
        if is_of_movie and not self.stage_has_moved and self._may_be_twitch(surprise_um):
            as_foreseen_um = expected_um + self._origin_um
            return Reading(as_foreseen_um, np.zeros(3), 0.0, has_changed=False, has_left=False)
        for axis, estimate in enumerate([offset.y, offset.x], start=1):
            drift = Estimate(undrifted_um[axis] - estimate.um, estimate.error_um)
            self._trackers[axis].take(sample.time_s, drift, after_move=self.stage_has_moved)
        self.stage_has_moved = False

        focus = None
        expected = self._expected_focus(undrifted_um[Z], sample.time_s)
        has_changed = self._passes_for_far(offset, expected)
        if offset.z and not has_changed:
            now = _Sighting(offset.z, undrifted_um[Z], sample.time_s, copy.copy(self._trackers[Z]))
            if is_look:
                self._look = now
            elif look:
                expected = self._reconsider(look, now, expected)
            focus = self._take_focus(now, expected)

        offset_um = np.array([focus.um if focus else expected_um[Z], offset.y.um, offset.x.um])
        if not is_look and abs(offset_um[Z]) < self._tolerance_um[Z]:  # else it is only blurred
            has_changed |= self._has_become_unlike(offset.likeness)
        return Reading(
            error_um=offset_um + self._origin_um,
            surprise_um=abs(offset_um - expected_um),
            focus_doubt_um=focus.error_um if focus else None,
            has_changed=has_changed,
            has_left=any(abs(offset_um[SIDEWAYS]) > _FARTHEST_SHARE * self.reference.field_um),
            field_doubt_um=max(offset.y.error_um, offset.x.error_um),
            resemblance=offset.resemblance,
        )

    def _is_false(self, offset: Offset, surprise_um: Floats, time_s: float) -> bool:
        """Whether other things were matched, as a thick specimen offers at another focus."""
        if offset.resemblance >= _CLEAR_RESEMBLANCE:
            return False
        leeway_um = self._tolerance_um + self.doubt_at(time_s) + self.scatters_um
        contradicts = (abs(surprise_um) > _CONTRADICTION * leeway_um[SIDEWAYS]).any()
        return offset.resemblance < _LEAST_RESEMBLANCE or bool(contradicts)

    def _may_be_twitch(self, surprise_um: Floats) -> bool:
        """An animal that swims soon comes back, so a surprise counts only once it is repeated."""
        before_um, self._surprise_um = self._surprise_um, surprise_um
        least_um = self._tolerance_um[SIDEWAYS].min() / 3
        size_um = np.linalg.norm(surprise_um)
        return bool(size_um > least_um and np.linalg.norm(surprise_um - before_um) > size_um / 2)

    def _offset_of(self, sample: Sample, undrifted_um: Floats, place_um: Floats) -> Offset | None:
        """The specimen also drifted between the two references, at a rate that may not be known."""
        reference = self.reference
        if self.rates_um_per_s.any():
            reference.second_um = self._second_if(self.rates_um_per_s)
            return reference.offset_of(sample.picture, place_um)
        expected = self._expected_focus(undrifted_um[Z], sample.time_s)
        offset = reference.offset_of(sample.picture, place_um)
        for _ in range(_RATE_GUESSES):
            if not (offset and offset.z and self._second_after_s):
                break
            drift_um = undrifted_um - (offset.z.given(expected).um, offset.y.um, offset.x.um)
            guess_um = self._second_if(drift_um / max(sample.time_s - self._first.time_s, 1e-3))
            reference.second_um += _GUESS_SHARE * (guess_um - reference.second_um)
            offset = reference.offset_of(sample.picture, place_um) or offset
        return offset

    def _second_if(self, rates_um_per_s: Floats) -> Floats:
        """Where the second reference lies from the first."""
        most_um = np.array([abs(self._second_um[Z]) / 2, *self.reference.field_um / 4])
        return self._second_um - np.clip(rates_um_per_s * self._second_after_s, -most_um, most_um)

    def _expected_focus(self, undrifted_um: float, time_s: float) -> Estimate:
        drift = self._trackers[Z].drift_at(time_s)
        error_um = math.hypot(drift.error_um, self._tolerance_um[Z] / 2)
        return Estimate(undrifted_um - drift.um, error_um)

    def _passes_for_far(self, offset: Offset, expected: Estimate) -> bool:
        """Whether it is a specimen that has changed, which a gauge takes for one far from focus."""
        usual = self._best_likeness or _USUAL_LIKENESS
        if offset.z is None or offset.likeness >= self._least_likeness * usual:
            return False
        return bool(abs(offset.z.given(expected).um - expected.um) > _FAR * self._tolerance_um[Z])

    def _has_become_unlike(self, likeness: float) -> bool:
        """It takes a running mean, since one odd frame is no change."""
        self._likeness = ((self._likeness or likeness) + likeness) / 2
        self._best_likeness = max(self._best_likeness, self._likeness)
        return self._likeness < self._least_likeness * self._best_likeness

    def _take_focus(self, seen: _Sighting, expected: Estimate) -> Estimate | None:
        """The picture's offset from the reference, unless it is too uncertain to be of use."""
        focus = self.reference.focus_from(seen.evidence, expected)
        if focus.error_um > _USELESS * self._tolerance_um[Z]:
            return None
        drift = Estimate(seen.undrifted_um - focus.um, focus.error_um)
        self._trackers[Z].take(seen.time_s, drift, after_move=False)
        return focus

    def _reconsider(self, look: _Sighting, frame: _Sighting, expected: Estimate) -> Estimate:
        """A look alone can put a thin specimen on the wrong side. Returns the frame's offset."""
        tolerance_um = self._tolerance_um[Z]
        drifted_um = self._trackers[Z].rate_um_per_s * (frame.time_s - look.time_s)
        apart_um = look.undrifted_um - frame.undrifted_um + drifted_um
        apart = Estimate(apart_um, math.hypot(tolerance_um / 2, drifted_um))
        loosely = Estimate(expected.um, expected.error_um + _USELESS * tolerance_um)
        offset_um = frame.evidence.joined(look.evidence, apart).given(loosely).um
        self._trackers[Z] = look.tracker
        self._take_focus(look, Estimate(offset_um + apart_um, apart.error_um))
        return Estimate(offset_um, tolerance_um / 2)
