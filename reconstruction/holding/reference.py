"""What a field looked like where it is to be held, and how far another picture is from there."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reconstruction.filters import Image
from reconstruction.holding.evidence import Estimate, Evidence, Floats, FocusGauge
from reconstruction.holding.matching import (
    Pair,
    clarity,
    has_content,
    match,
    moved_back,
    shared_part,
)

_LEAST_SHARED_PX = 10
_NEAR_PX = 2.5
_MODEL_ERROR = 0.15  # of a focus's distance from the nearest reference


class Offset(NamedTuple):
    """Where a picture's field lies from the reference's. Its content went the other way."""

    z: Evidence | None
    y: Estimate
    x: Estimate
    likeness: float
    resemblance: float  # the share of the likeness that their noise would allow


class Reference:
    """One picture (channel, y, x), and a second at another focus if the gauge needs it."""

    def __init__(self, picture: Image, pixel_um: Sequence[float], gauge: FocusGauge | None) -> None:
        self._first = picture
        self._second: Image | None = None
        self._pixel_um = np.array(pixel_um)
        self._gauge = gauge
        # Where the second's field lies (z, y, x). That is known better as the drift is.
        self.second_um = np.zeros(3)

    @property
    def lacks_second(self) -> bool:
        return bool(self._gauge and self._gauge.span_um) and self._second is None

    @property
    def field_um(self) -> Floats:
        return self._pixel_um * self._first.shape[1:]

    def add_second(self, picture: Image, offset_um: Floats) -> None:
        """Until the drift is known, its place (y, x) is where it matches, if that is near."""
        self._second = picture
        self.second_um = offset_um.copy()
        found = match(self._first, picture, self._second_shift_px)
        if found and abs(found.shift_px - self._second_shift_px).max() <= _NEAR_PX:
            self.second_um[1:] = -found.shift_px * self._pixel_um

    def best_look_um(self) -> float:
        if self._gauge is None or self.lacks_second:
            return 0.0
        shared = shared_part(self._first.shape, [self._second_shift_px])
        pictures = [each[shared] for each in self._aligned()]
        return self._gauge.best_look_um(pictures, self._foci_um)

    def offset_of(self, picture: Image, place_um: Pair) -> Offset | None:
        """Given where (y, x) it is expected. None if it does not show this field."""
        if not has_content(picture):
            return None
        references = self._aligned()
        templates = references
        if self._second is not None:  # a thick specimen shows other things at another focus
            templates = [*references, references[0] + references[1]]
        expected_px = -place_um / self._pixel_um
        pairs = [(one, each) for each in templates if (one := match(each, picture, expected_px))]
        if not pairs:
            return None
        found, template = max(pairs, key=lambda pair: pair[0].likeness)
        resemblance = found.likeness / (clarity(template) * clarity(picture))
        y, x = map(Estimate, -found.shift_px * self._pixel_um, found.error_px * self._pixel_um)
        return Offset(
            self._weigh(references, picture, found.shift_px), y, x, found.likeness, resemblance
        )

    def focus_from(self, evidence: Evidence, expected: Estimate) -> Estimate:
        """Far from both references, a gauge is less right than it believes."""
        focus = evidence.given(expected)
        unseen_um = min(abs(focus.um - each) for each in self._foci_um)
        return Estimate(focus.um, math.hypot(focus.error_um, _MODEL_ERROR * unseen_um))

    @property
    def _second_shift_px(self) -> Pair:
        return -self.second_um[1:] / self._pixel_um

    @property
    def _foci_um(self) -> list[float]:
        return [0.0] if self._second is None else [0.0, self.second_um[0]]

    def _aligned(self) -> list[Image]:
        if self._second is None:
            return [self._first]
        return [self._first, moved_back(self._second, self._second_shift_px)]

    def _weigh(self, references: list[Image], picture: Image, shift_px: Pair) -> Evidence | None:
        if self._gauge is None or self.lacks_second:
            return None
        shared = shared_part(picture.shape, [self._second_shift_px, shift_px])
        picture = moved_back(picture, shift_px)[shared]
        if min(picture.shape[1:]) < _LEAST_SHARED_PX:
            return None
        return self._gauge.weigh([each[shared] for each in references], self._foci_um, picture)
