"""Noticing that corrections make things worse, as they do on a stage that is wired backwards."""

import numpy as np

from reconstruction.holding.evidence import Floats

_GROWTH = 1.3
_STRIKES = 3
_LEAST_ERROR = 3.0  # tolerances


class Runaway:
    """Watches one device. It has run away once several corrections each left a record error."""

    def __init__(self, tolerance_um: Floats) -> None:
        self.has_run_away = False
        self._least_um = _LEAST_ERROR * tolerance_um.max()
        self.good_um = np.zeros(len(tolerance_um))  # the sum of the corrections that did no harm
        self._held_um = self.good_um
        self._worst_um = 0.0
        self._strikes = 0

    def note(self, held_um: Floats, error_um: Floats) -> None:
        """The sum of its corrections so far, and the error that a frame shows with them."""
        if self.has_run_away:
            return
        size_um = float(np.linalg.norm(error_um))
        if np.any(held_um != self._held_um):
            if size_um > _GROWTH * self._worst_um > 0:
                self._strikes += 1
            elif size_um < self._worst_um:
                self._strikes = 0
        if not self._strikes:
            self.good_um = held_um
        self._held_um = held_um
        self._worst_um = max(self._worst_um, size_um)
        self.has_run_away = self._strikes >= _STRIKES and size_um > self._least_um

    def note_loss(self) -> None:
        """The specimen is gone. In a small field that comes before the last strike."""
        self.has_run_away |= self._strikes > 0 and self._worst_um > self._least_um
