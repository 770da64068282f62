"""The closed loop: a run's rules, checked against its rig and applied to what comes in."""

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acquisition.errors import SettingsError
from acquisition.rig import Rig
from acquisition.signals.rules import Rule
from acquisition.signals.tables import name_of_input, name_of_output


class Cause(NamedTuple):
    """Why an output was set."""

    text: str
    value: float = math.nan  # that passed the level
    known_s: float = math.nan  # when the computer could first know, by its own clock


# Given an output, its level, for how long and why. It says whether that was done.
Act = Callable[[str, float, float, Cause], bool]


class Loop:
    """Cells and inputs may each come from a thread of their own."""

    def __init__(self, rules: Sequence[Rule], rig: Rig, timed: Collection[str], act: Act) -> None:
        self._rules = []
        for number, rule in enumerate(rules, start=1):
            try:
                self._rules.append(_Applied(number, rule, rig, timed, act))
            except SettingsError as error:
                raise SettingsError(f"rules.{number}: {error}") from None

    def begin_point(self) -> None:
        """Nobody saw when a level was passed between two points, so that is no cause."""
        for rule in self._rules:
            rule.begin_point()

    def end_point(self, now_s: float) -> None:
        """It ends every pulse, so the rests begin now."""
        for rule in self._rules:
            rule.end_point(now_s)

    def take_cells(self, dff: NDArray[np.float32], arrived_s: float) -> None:
        for rule in self._rules:
            if len(rule.cells) and rule.cells.max() < len(dff):
                rule.take(dff[rule.cells].mean(keepdims=True), np.array([arrived_s]))

    def take_input(self, name: str, volts: NDArray[np.float32], times_s: NDArray[Any]) -> None:
        for rule in self._rules:
            if rule.input == name:
                rule.take(volts, times_s)


class _Applied:
    """One rule, and what it has seen so far."""

    def __init__(self, number: int, rule: Rule, rig: Rig, timed: Collection[str], act: Act) -> None:
        self._rule = rule
        self._name = f"rule {number}"
        self._act = act
        self.cells = np.array(rule.cells, int) - 1
        self.input = name_of_input(rule.input, rig.inputs) if rule.input else None
        level_v = rule.above if rule.below is None else rule.below
        if self.input and abs(level_v or 0) >= (range_v := rig.inputs[self.input].range_v):
            raise SettingsError(
                f"the input '{self.input}' reads up to ±{range_v:g} V, "
                f"so it never passes {level_v:g} V"
            )
        self._output = name_of_output(rule.output, rig.outputs)
        if self._output in timed:
            raise SettingsError(f"the output '{self._output}' is timed by this run's stimuli")
        self._level = rig.outputs[self._output].pulse_level(self._output, rule.volts)
        self._was_past = True  # so a level that is passed from the start is no cause
        self._rested_s = -math.inf

    def end_point(self, now_s: float) -> None:
        self._rested_s = min(self._rested_s, now_s + self._rule.rest_s)

    def begin_point(self) -> None:
        self._was_past = True

    def take(self, values: NDArray[np.floating], times_s: NDArray[Any]) -> None:
        """The times are by the computer's clock."""
        rule = self._rule
        is_known = np.isfinite(values)
        values, times_s = values[is_known], times_s[is_known]
        if not len(values):
            return
        is_past = values > rule.above if rule.below is None else values < rule.below
        passes = is_past & ~np.append(self._was_past, is_past[:-1]) & (times_s >= self._rested_s)
        self._was_past = is_past[-1]
        if passes.any():
            first = passes.argmax()
            cause = Cause(self._name, float(values[first]), float(times_s[first]))
            if self._act(self._output, self._level, rule.duration_s, cause):
                self._rested_s = cause.known_s + rule.duration_s + rule.rest_s
