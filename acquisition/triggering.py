"""Waiting for the rig's external trigger: once in software, or for each trial in hardware."""

import math
import time
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple, Protocol, cast

from acquisition.errors import SettingsError
from acquisition.files.trial_triggers import missed_row, trial_row, trial_warnings
from acquisition.microscope import Microscope
from acquisition.plan import Plan
from acquisition.rig import Rig
from acquisition.settings import Settings
from acquisition.signals.playing import Clock, Keep
from drivers.accessories import CardTrigger, TriggerInput
from drivers.daq import EdgeStart, WaveformOutput

_POLL_S = 0.001  # for `time.sleep`: on Windows, waiting on an event takes 16 ms
_GOOD_WINDOW_S = 0.0005
_MOST_LOOKS = 5  # at a running clock, to narrow down when it started

Cancelled = Callable[[], bool]


def wait_for_edge(trigger: TriggerInput, cancelled: Cancelled) -> None:
    """Return soon after the armed trigger has fired, or after `cancelled`."""
    while not (trigger.has_fired() or cancelled()):
        time.sleep(_POLL_S)


class _Card(WaveformOutput, EdgeStart, Protocol):
    """A DAQ that an edge can start."""


class _Window(NamedTuple):
    """The times, on the computer's clock, between which the card's clock started."""

    earliest_s: float
    latest_s: float


class Trials:
    """Has the card start each time point on an edge, and keeps count of the edges that it missed.

    It is for the run's own thread.
    """

    def __init__(self, clock: Clock, trigger: CardTrigger, interval_s: float, point: Plan) -> None:
        """`point` is the plan of a trial's first point."""
        self._card = cast(_Card, clock.card)
        self._rate_hz = clock.rate_hz
        self._trigger = trigger
        self._interval_s = interval_s
        frame_samples = round(point.frame_period_s * clock.rate_hz)
        self._point_samples = (point.frames or math.inf) * frame_samples
        self._edges_noted: int | None = None  # None while they are not being counted
        self._idle_s = 0.0  # when the clock was last known not to have started
        self._first_s = self._last_s = -math.inf  # when those trials started
        self._errors_s: list[float] = []  # of each trial's start
        self._missed: dict[int, int] = {}  # by the number of trials that had begun

    @property
    def next_due_s(self) -> float:
        """Before this time on the computer's clock, the next trial is not to be armed."""
        return self._last_s + self._interval_s

    @property
    def warnings(self) -> list[str]:
        return trial_warnings(self._missed, self._errors_s)

    def begin_counting(self) -> None:
        """From now on, an edge either starts a trial or is missed."""
        self._edges_noted = self._trigger.edges()

    def arm(self) -> None:
        """In place of starting the clock."""
        self._idle_s = time.perf_counter()
        self._card.start_on_edge(self._trigger.terminal)

    def wait(self, cancelled: Cancelled, keep: Keep) -> float | None:
        """When the edge came, on the computer's clock, or None if `cancelled` before it did."""
        while (window := self._look()) is None:
            if cancelled():
                return None
            time.sleep(_POLL_S)
        earliest_s, latest_s = self._narrowed(window)
        self._last_s = started_s = (earliest_s + latest_s) / 2
        if not self._errors_s:
            self._first_s = started_s
        error_s = abs(latest_s - earliest_s) / 2
        self._note_missed(keep, edges_used=1)
        keep(trial_row(len(self._errors_s), started_s - self._first_s, error_s))
        self._errors_s.append(error_s)
        return started_s

    def end_counting(self, keep: Keep) -> None:
        """Safe to repeat."""
        try:
            self._note_missed(keep, edges_used=0)
        finally:
            self._edges_noted = None

    def _look(self) -> _Window | None:
        """None until the clock has started. Asking the card also feeds its watchdog."""
        before_s = time.perf_counter()
        played = self._card.samples_played()
        after_s = time.perf_counter()
        sample_s = 1 / self._rate_hz  # a card may count a sample as it begins or as it ends
        if not played:
            self._idle_s = before_s - sample_s
            return None
        earliest_s = self._idle_s
        if played < self._point_samples:  # or else it has stopped, nobody knows how long ago
            earliest_s = max(earliest_s, before_s - (played + 1) * sample_s)
        return _Window(earliest_s, after_s - (played - 1) * sample_s)

    def _narrowed(self, window: _Window) -> _Window:
        """A look tells little if the thread was held up during it."""
        for _ in range(_MOST_LOOKS):
            if window.latest_s - window.earliest_s <= _GOOD_WINDOW_S:
                break
            other = self._look() or window
            window = _Window(
                earliest_s=max(window.earliest_s, other.earliest_s),
                latest_s=min(window.latest_s, other.latest_s),
            )
        return window

    def _note_missed(self, keep: Keep, edges_used: int) -> None:
        if self._edges_noted is None:
            return
        edges = self._trigger.edges()
        missed = edges - self._edges_noted - edges_used
        self._edges_noted = edges
        if missed > 0:
            trials_begun = len(self._errors_s)
            self._missed[trials_begun] = missed
            keep(missed_row(trials_begun, missed))


def check_trigger(microscope: Microscope, settings: Settings) -> None:
    """Refuse a wait that this rig's trigger and clock cannot serve."""
    trigger = microscope.accessories.trigger
    for name in ("wait_for_trigger", "trigger_each_trial"):
        if getattr(settings, name) and not trigger:
            raise SettingsError(f"{name} is set, but this rig has no [trigger]")
    if not (settings.trigger_each_trial and trigger):
        return
    clock = microscope.clock()
    if clock is None:
        raise _refusal(
            "needs cameras that a [daq] triggers, so it is not for an ISM or for cameras that run "
            "freely. wait_for_trigger can start their first point"
        )
    if not hasattr(clock.card, "start_on_edge"):
        raise _refusal("needs a [daq] that an edge can start, and this one's driver offers no way")
    terminal = getattr(trigger, "terminal", None)
    if terminal is None or not cast(_Card, clock.card).has_terminal(terminal):
        raise _refusal(f"needs the [trigger] on the [daq]'s card, and it is {trigger.description}")


def trials_of(
    microscope: Microscope, settings: Settings, points: Sequence[Plan], lit: Collection[str]
) -> Trials | None:
    """After `check_trigger`, given a point's plan in each colour, and the lasers they light."""
    if not settings.trigger_each_trial:
        return None
    if any(point.point.light for point in points):
        _check_shutter_may_open(microscope.rig)
    for name in sorted(lit):
        _check_gate(microscope.rig, name)
    clock = microscope.clock()
    assert clock
    trigger = cast(CardTrigger, microscope.accessories.trigger)
    return Trials(clock, trigger, settings.interval_s, points[0])


def _check_shutter_may_open(rig: Rig) -> None:
    """It is open during the wait, since no edge can open it."""
    if rig.shutter and rig.laser is None:
        raise _refusal("would leave the lamp's [shutter] open while it waits: a lamp has no gate")
    for name, laser in rig.lasers.items():
        if laser.driver == "shuttered" and not laser.aom:
            raise _no_gate(name, "only the [shutter] blocks it")


def _check_gate(rig: Rig, name: str) -> None:
    if name not in rig.gate_lines:
        raise _no_gate(name, "it has no gate_line")
    if key := rig.lasers[name].ungated_by:
        raise _no_gate(name, f"by its `{key}` the gate line does not block it")
    if dict(rig.devices)["daq"].is_simulated and not rig.lasers[name].is_simulated:
        raise _no_gate(name, "a simulated [daq] blocks no real beam")


def _no_gate(laser: str, reason: str) -> SettingsError:
    title = f"the laser of '{laser}'" if laser else "the [laser]"
    return _refusal(f"needs {title} to wait behind a closed gate, but {reason}")


def _refusal(need: str) -> SettingsError:
    return SettingsError(f"trigger_each_trial {need}")
