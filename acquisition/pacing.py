"""When an experiment's time points are due, and how far it has come."""

import math
import time

from acquisition.experiment import Experiment
from acquisition.lateness import Lateness
from acquisition.points import Point
from acquisition.progress import Timeline


class Pacing:
    """Its times are on the computer's clock. Only `timeline` is for other threads."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        self.number = experiment.numbers.start
        self._point = experiment.points.numbered(self.number)
        self._lapse_began_s: float | None = None  # None until its first time point has started
        self._came_s = self._paused_s = time.perf_counter()
        self._busy_s = 0.0  # that the points so far took, without their waits
        self._has_started = False  # the present point
        self.setup_s = 0.0  # that the last time point took, and so the next is begun early by
        self.lateness = Lateness(experiment.points.interval_s)

    def come_to(self, number: int, point: Point) -> None:
        now_s = time.perf_counter()
        if self._has_started:
            self._busy_s += now_s - self._came_s
        if point.opens_time_point and point.index.time == 0:
            self._lapse_began_s = None
        self.number, self._point, self._came_s, self._has_started = number, point, now_s, False

    def until_due_s(self) -> float:
        """Of the present point's time point. Below zero, it is overdue."""
        if trials := self._experiment.trials:
            return trials.next_due_s - time.perf_counter()
        if self._lapse_began_s is None:
            return -math.inf
        return self._lapse_began_s + self._point.due_s - time.perf_counter()

    def note_start(self, started_s: float, *, opens: bool) -> float:
        """Returns when it was due, or NaN if it had no time of its own."""
        self._has_started = True
        if not opens:
            return math.nan
        self._came_s = started_s - self.setup_s
        if self._lapse_began_s is None or not self._point.due_s:
            self._lapse_began_s = self._lapse_began_s or started_s - self._point.due_s
            return math.nan
        due_s = self._lapse_began_s + self._point.due_s
        self.lateness.note(started_s - due_s)
        return due_s

    def pause(self) -> None:
        self._paused_s = time.perf_counter()

    def resume(self, *, opens: bool) -> None:
        """Later time points move back as far as is needed to keep them their interval apart."""
        paused_s = time.perf_counter() - self._paused_s
        self._came_s += paused_s
        if self._lapse_began_s is not None:
            overdue_s = self.setup_s - self.until_due_s() if opens else paused_s
            self._lapse_began_s += min(max(overdue_s, 0), paused_s)

    def timeline(self, frames_taken: int) -> Timeline:
        experiment, point = self._experiment, self._point
        done = self.number - experiment.numbers.start
        until_due_s = self.until_due_s()
        is_awaited = point.opens_time_point and not self._has_started and until_due_s > 0
        at, shape = point.index, experiment.points.shape
        return Timeline(
            done,
            len(experiment.numbers),
            at,
            next_s=until_due_s if is_awaited else None,
            left_s=self._left_s(done, frames_taken),
            shape=shape,
            position_name=experiment.sites[at.position].name,
            colour_name=experiment.settings.colours[at.colour] if shape.colour > 1 else "",
        )

    def _left_s(self, points_done: int, frames_taken: int) -> float | None:
        """None if Stop or triggers decide."""
        experiment = self._experiment
        if experiment.frames is None or experiment.trials:
            return None
        planned_s = experiment.frames * experiment.plan.frame_period_s
        point_s = max(self._busy_s / max(points_done, 1), planned_s)
        now_s = time.perf_counter()
        lapsed_s = now_s - (self._lapse_began_s or now_s - self._point.due_s)
        so_far = experiment.numbers.start + frames_taken / experiment.frames
        return experiment.points.time_left_s(so_far, point_s, lapsed_s)
