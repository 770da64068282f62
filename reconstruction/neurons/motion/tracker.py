"""Follows the motion of one plane, frame by frame."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from reconstruction.filters import Image
from reconstruction.neurons.motion.fitting import Fit, Fitter, Vector
from reconstruction.neurons.motion.grid import Shrunken, dot
from reconstruction.neurons.motion.peak import Peak, PeakFinder
from reconstruction.neurons.motion.signs import SIGNS, SignReader
from reconstruction.neurons.motion.template import Template

_FAINTEST_SHARE = 0.35  # of the usual likeness, below which a peak is not believed
_SURE_SHARE = 0.7  # above which it is, in a steady movie, however few cells make it
_WELL_FITTED_SHARE = 0.85  # below which a larger bend is searched for
_OVER_NOISE = 0.3  # a likeness that no bend gives to noise
_LEAST_POWER = 0.3  # of a usual frame's detail: a darker one is not searched
# The evidence that it takes to believe in motion in one frame, and in the usual frame of a movie.
_SHIFT_EVIDENCE = 10.0
_USUAL_SHIFT_EVIDENCE = 3.0
_BEND_EVIDENCE = 12.0
_USUAL_BEND_EVIDENCE = 3.0


class Motion(NamedTuple):
    """Of some consecutive frames, in their pixels."""

    shifts_px: Image  # (frame, [y, x])
    knots_px: Image  # ([y, x], row, column), of the bend that they share
    signs: NDArray[np.void]  # (frame), of the type `SIGNS`


class MotionTracker:
    """A frame that does not show the template is taken to lie where the last one did."""

    def __init__(self, template: Template, *, still: bool = False) -> None:
        self._template = template
        self._grid = template.grid
        self._follows = template.likeness > 0 and not still
        self._measures_left = template.likeness > 0 and not template.rests_dark
        self._peak_of = PeakFinder(self._grid, template.pattern, template.trusts_near)
        self._fitter = Fitter(self._grid, template.pattern, template.weights, template.bends)
        self._signs_of = SignReader(template)
        self._last_shift = np.zeros(2)
        self._last_knots = np.zeros((2, *self._grid.knots), np.float32)
        self._bend_products = np.zeros(2)  # of each bend with the one before, and with itself

    def track(self, frames: Sequence[NDArray[Any]]) -> Motion:
        """Each frame (y, x) gets its own shift. Give one at a time for each to get its own bend."""
        grid = self._grid
        copies = [grid.shrink(frame) for frame in frames]
        fits = self._fits(copies) if self._follows else {}
        knots = np.zeros((2, *grid.knots), np.float32)
        if fits:
            knots = next(iter(fits.values())).knots
            self._bend_products += dot(knots, self._last_knots), dot(knots, knots)
        self._last_knots = knots
        shifts = np.zeros((len(frames), 2), np.float32)
        signs = np.zeros(len(frames), SIGNS)
        for number, copy in enumerate(copies):
            if number in fits:
                fit = fits[number]
                self._last_shift = self._believed_shift(fit)
            else:
                fit = self._fitter.refit(copy.pattern, self._last_shift, knots)
            shifts[number] = self._last_shift
            left = math.hypot(fit.left, *(fit.shift - self._last_shift))
            left_px = grid.zoom * left if self._measures_left else 0.0
            signs[number] = self._signs_of(copy, self._last_shift, knots, left_px)
        return Motion(grid.zoom * shifts, grid.zoom * knots, signs)

    def _fits(self, copies: list[Shrunken]) -> dict[int, Fit]:
        """Of the frames that can be followed, by their numbers, with one bend for them all."""
        peaks = [self._peak_of(copy.pattern) for copy in copies]
        found = [n for n, copy in enumerate(copies) if self._is_believed(copy.pattern, peaks[n])]
        starts = {number: peaks[number].shift for number in found or range(len(copies))}
        is_lit = max(copy.power for copy in copies) > _LEAST_POWER * self._template.power
        may_search = is_lit and self._template.is_steady
        if not (found or may_search):
            return {}
        if len(copies) == 1:
            fit = self._fit(copies[0].pattern, starts[0], bool(found), may_search)
            return {0: fit} if fit else {}
        mean = np.mean([self._grid.moved_back(copies[n].pattern, starts[n]) for n in starts], 0)
        shared = self._fit(mean, np.zeros(2), bool(found), may_search)
        if not shared:
            return {}
        return {
            number: self._fitter.refit(copies[number].pattern, start + shared.shift, shared.knots)
            for number, start in starts.items()
        }

    def _is_believed(self, pattern: Image, peak: Peak) -> bool:
        share = peak.likeness / self._template.likeness
        if not peak.is_clear or share < _FAINTEST_SHARE:
            return False
        is_sure = self._template.is_steady and share > _SURE_SHARE
        return is_sure or self._peak_of.is_widespread(pattern, peak.shift)

    def _fit(self, pattern: Image, start: Vector, is_found: bool, may_search: bool) -> Fit | None:
        template = self._template
        fit = self._fitter.fit(pattern, start, self._likely_bend()) if is_found else None
        likeness = fit.likeness if fit else 0.0
        if may_search and template.bends and likeness < _WELL_FITTED_SHARE * template.likeness:
            # A strong bend blurs the peak, or leads the steps astray.
            other = self._fitter.fit(pattern, start, self._peak_of.rough_bend(pattern, start))
            least = max(1.05 * likeness, _SURE_SHARE * template.likeness, _OVER_NOISE)
            if other.likeness > least and self._peak_of.is_widespread(
                pattern, other.shift, other.knots
            ):
                fit = other
        if not fit:
            return None
        usually_bends = template.bend_evidence > _USUAL_BEND_EVIDENCE
        if not template.rests_dark and (usually_bends or fit.bend_evidence > _BEND_EVIDENCE):
            return fit
        return fit._replace(knots=np.zeros_like(fit.knots))

    def _likely_bend(self) -> Image:
        """The last, as far as bends have lasted so far. Starting from it saves steps."""
        lasting, whole = self._bend_products
        return self._last_knots * np.float32(lasting / whole if whole else 0)

    def _believed_shift(self, fit: Fit) -> Vector:
        usually_shifts = self._template.shift_evidence > _USUAL_SHIFT_EVIDENCE
        if usually_shifts or fit.shift_evidence > _SHIFT_EVIDENCE or fit.knots.any():
            return fit.shift
        return np.zeros(2)
