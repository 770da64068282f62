"""Which depths autofocus sweeps, and what it concludes from their scores."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from acquisition.errors import SettingsError
from app.focusing import FocusGauge
from app.live.focus_sweeps import Sweep
from reconstruction.focusing.curves import (
    LEAST_ERRORS,
    Peak,
    clear_peaks,
    confirmed_top_um,
    rising_end,
)
from reconstruction.focusing.thickness import Slab, thick_slab

TakeSweep = Callable[[float, float, int, int], Sweep]  # lowest and highest µm, slices, passes

_STEPS_EACH_WAY = 6  # of the coarse sweep, unless a range is asked for
_FEWEST_SLICES = 7
_MOST_SLICES = 401
_FINE_SLICES = 5
_SHORTEST_RANGE_UM = 0.05
_DECIMALS = 3  # of a micrometre


class NotFound(Exception):
    """The sweeps show no focus that can be trusted. The message says why."""


class Span(NamedTuple):
    """A stretch of the focus's travel."""

    lowest_um: float
    highest_um: float

    def __str__(self) -> str:
        return f"from {self.lowest_um:.2f} to {self.highest_um:.2f} µm"

    def around(self, centre_um: float, reach_um: float) -> "Span":
        """The part of this that is within reach of the centre."""
        return Span(
            max(centre_um - reach_um, self.lowest_um), min(centre_um + reach_um, self.highest_um)
        )


class Search:
    """A coarse sweep looks for a peak, and a fine one must show it twice more."""

    def __init__(
        self,
        take_sweep: TakeSweep,
        gauge: FocusGauge,
        start_um: float,
        travel: Span,
        range_um: float | None,
    ) -> None:
        self._take_sweep = take_sweep
        self._gauge = gauge
        self._start_um = start_um
        self._travel = travel
        if range_um is None:
            swept_um, range_um = _usual_reaches_um(gauge)
        elif _SHORTEST_RANGE_UM <= range_um < math.inf:
            swept_um = range_um
        else:
            raise SettingsError(
                f"range_um must be a distance of at least {_SHORTEST_RANGE_UM} µm, not {range_um:g}"
            )
        self._allowed = travel.around(start_um, range_um)
        self._swept = travel.around(start_um, swept_um)
        self._slices = _slices_over(self._swept, gauge.step_um)

    def find(self) -> tuple[float, str]:
        """The focus, and a sentence about it."""
        coarse = self._sweep(self._swept, self._slices)
        planes_um = np.array(self._gauge.planes_um)
        slab = thick_slab(
            coarse.depths_um, planes_um, coarse.plane_scores[0], coarse.plane_errors[0]
        )
        if slab:
            return self._centre(slab)

        peak, *rivals = self._peaks_nearest_first(coarse)
        fine = self._sweep(
            self._swept.around(peak.depth_um, peak.half_width_um), _FINE_SLICES, passes=2
        )
        if fine.is_at_rim:  # what lies outside the field shows in it only when it is blurred
            raise NotFound("only the rim of the field shows anything: centre the specimen")
        top_um = confirmed_top_um(fine.depths_um, fine.scores)
        if top_um is None:
            raise NotFound(
                f"the peak near {peak.depth_um:.2f} µm did not repeat: the specimen is too dim, "
                "or it moves, flashes or fades"
            )
        focus_um = self._rounded(top_um)
        message = f"The focus is at {self._describe(focus_um)}"
        if len(planes_um) > 1:
            plane = fine.plane_scores.sum(axis=(0, 1)).argmax()
            return focus_um, f"{message}, with the specimen sharp in plane {plane}."
        if rivals:
            return focus_um, f"{message}; another layer lies near {rivals[0].depth_um:.2f} µm."
        return focus_um, f"{message}."

    def _sweep(self, span: Span, slices: int, passes: int = 1) -> Sweep:
        sweep = self._take_sweep(*span, slices, passes)
        if sweep.is_saturated:
            raise NotFound("the picture is saturated: lower the power or the exposure")
        return sweep

    def _peaks_nearest_first(self, coarse: Sweep) -> list[Peak]:
        (scores,), (errors,) = coarse.scores, coarse.errors
        if not (scores > np.maximum(LEAST_ERRORS * errors, self._gauge.least_score)).any():
            raise NotFound(
                f"nothing is sharp {self._swept}: check the light and the specimen, "
                "or give a longer range"
            )
        if peaks := clear_peaks(coarse.depths_um, scores, errors):
            return sorted(peaks, key=lambda peak: abs(peak.depth_um - self._start_um))
        end = rising_end(scores, errors)
        if end is None:
            raise NotFound(
                f"no depth {self._swept} is clearly sharper than those around it: "
                "the specimen is thick, or the range is too short"
            )
        edge_um = self._swept[end]
        if edge_um == self._travel[end]:
            raise NotFound(f"it is sharpest at the end of the focus's travel, {edge_um:.2f} µm")
        raise NotFound(
            f"it is sharpest at the edge of the range, {edge_um:.2f} µm: "
            "unless it fades or flashes, start from there or give a longer range"
        )

    def _centre(self, slab: Slab) -> tuple[float, str]:
        """Put the middle of a thick specimen in the middle of the planes."""
        if slab.goes_lower and slab.goes_higher:
            raise NotFound("the specimen fills all the planes, so no focus is better than another")
        if slab.goes_lower or slab.goes_higher:
            side = "lower" if slab.goes_lower else "higher"
            raise NotFound(
                f"the specimen goes on beyond the planes: start from a {side} focus, "
                "or give a longer range"
            )
        centred_um = (slab.lowest_um + slab.highest_um - self._gauge.planes_um[-1]) / 2
        if not self._allowed.lowest_um <= centred_um <= self._allowed.highest_um:
            raise NotFound(
                f"the specimen would be centred at {centred_um:.2f} µm, "
                f"and the focus may only go {self._allowed}"
            )
        focus_um = self._rounded(centred_um)
        return focus_um, (
            f"The focus is at {self._describe(focus_um)}, which centres a specimen "
            f"{slab.highest_um - slab.lowest_um:.0f} µm thick in the planes."
        )

    def _rounded(self, focus_um: float) -> float:
        return float(np.clip(round(focus_um, _DECIMALS), *self._allowed))

    def _describe(self, focus_um: float) -> str:
        return f"{focus_um:z.2f} µm ({focus_um - self._start_um:+z.2f} µm)"


def _usual_reaches_um(gauge: FocusGauge) -> tuple[float, float]:
    """How far to sweep either way, and how far the answer may be. Several planes see further."""
    if gauge.step_um is None:
        raise SettingsError("the rig has no [optics] to choose a range by, so give range_um")
    planes = len(gauge.planes_um)
    if planes == 1:
        return _STEPS_EACH_WAY * gauge.step_um, _STEPS_EACH_WAY * gauge.step_um
    depth_um = abs(gauge.planes_um[-1])
    # Every depth then passes through a plane, with room for a peak to fall on both sides.
    swept_um = depth_um / (planes - 1) / 2 + 2 * gauge.step_um
    return swept_um, max(swept_um, depth_um / 2)


def _slices_over(span: Span, step_um: float | None) -> int:
    if step_um is None:
        return 2 * _STEPS_EACH_WAY + 1
    steps = math.ceil(round((span.highest_um - span.lowest_um) / step_um, 6))
    if steps >= _MOST_SLICES:
        longest_um = (_MOST_SLICES - 1) * step_um / 2
        raise SettingsError(
            f"a sweep {span} would take {steps + 1} frames: "
            f"range_um may be at most {math.floor(longest_um)} with these optics"
        )
    return max(steps + 1, _FEWEST_SLICES)
