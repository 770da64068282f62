"""Going through an experiment's points, each at its time, and letting them be steered."""

import math
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from acquisition.accessories import Shift
from acquisition.crew import Crew
from acquisition.experiment import Experiment
from acquisition.files.events import BY_USER, PAUSED
from acquisition.files.point_table import change_row, point_row, warning_row
from acquisition.flow import Flow, Start
from acquisition.holding import Visit
from acquisition.lookout import Lookout
from acquisition.pacing import Pacing
from acquisition.points import Point
from acquisition.preview import Frame
from acquisition.progress import State
from acquisition.reel import Reel
from acquisition.signals.playing import Keep, PointStart
from acquisition.steering import Steering
from acquisition.taking import Taker
from acquisition.triggering import wait_for_edge
from drivers.errors import DeviceError

_WAITING_POLL_S = 0.02
_HAND_POLL_S = 0.5


class Player:
    """For the run's own thread. A point that is steered breaks off between frames, and goes on."""

    def __init__(
        self,
        experiment: Experiment,
        crew: Crew,
        flow: Flow,
        reel: Reel,
        lookout: Lookout | None,
        tell: Keep,
    ) -> None:
        """`tell` is given what the inputs read and the outputs did."""
        self._experiment = experiment
        self._crew = crew
        self._flow = flow
        self._reel = reel
        self._lookout = lookout
        self._tell = tell
        self._signals = experiment.signals
        self.taker = Taker(
            crew, experiment.lasers, flow, experiment.first_sequencer, experiment.signals
        )
        self.taker.next_block = reel.next_block
        self.steering = Steering(experiment, self._note_change)
        self._position = 0  # at which the devices are
        self.pacing = Pacing(experiment)
        # A marker made as the run starts goes with its first frame, unless that awaits a trigger.
        self.frames_of_point = range(0 if experiment.trigger else 1)
        self.warnings: list[str] = []
        self._has_begun = self._is_armed = False
        self._looked_s = -math.inf  # when the last look began
        self._look_lead_s = 0.0  # from then until its point was armed
        self._frames_before = 0  # that the point had when it last broke off

    def play(self) -> bool:
        """Returns whether it reached the end. The last point is left for the run to end."""
        numbers = self._experiment.numbers
        for number in numbers:
            point = self._experiment.points.numbered(number)
            self.pacing.come_to(number, point)
            self._frames_before = 0
            while self._frames_before != self._experiment.frames:
                first_frame = self.taker.next_frame
                self._play_until_break(number, point)
                if self._crew.must_end():
                    return False
                self._frames_before += self.taker.next_frame - first_frame
            if number == numbers.start and len(numbers) > 1:
                self._make_up_first_look(point)
        return True

    def _make_up_first_look(self, point: Point) -> None:
        """A holder was allowed none before the run's trigger."""
        if self._lookout and self._experiment.trigger:
            self._rest()
            self._correct(point)

    def gather_warnings(self) -> None:
        found = [*self.steering.warnings, *(self._lookout.warnings if self._lookout else ())]
        for sentence in found:
            if sentence not in self.warnings:
                self.warnings.append(sentence)
                self._flow.keep(warning_row(sentence))

    def _play_until_break(self, number: int, point: Point) -> None:
        self._rest()
        opens = point.opens_time_point and not self._frames_before
        if not self._wait_and_obey(opens):
            return
        began_s = time.perf_counter()
        if opens:
            self._experiment.mover.doubt()
            self._follow_hands()
        self._correct(point)
        if self._crew.must_end():
            return
        start = self._arm(number, point)
        if opens:
            self.pacing.setup_s = time.perf_counter() - began_s
        if self._looked_s > began_s:
            self._look_lead_s = time.perf_counter() - self._looked_s
        if (started_s := self._start_clock(opens)) is None:
            return
        self._flow.started_s = self._flow.started_s or started_s
        if self._lookout:
            self._lookout.started_s = self._flow.started_s
        due_s = self.pacing.note_start(started_s, opens=opens) - self._flow.started_s
        self._follow(start._replace(time_s=started_s - self._flow.started_s), due_s, opens)

    def _rest(self) -> None:
        if self._is_armed:
            self.taker.end_for_now()
            self._is_armed = False
            if self._lookout:
                self._lookout.catch_up()

    def _wait_and_obey(self, opens: bool) -> bool:
        """Until it is time to prepare the point. Returns whether the run goes on."""
        was_paused = False
        hands_due_s = time.perf_counter() + _HAND_POLL_S
        while not self._crew.must_end():
            is_paused = self.steering.is_paused
            if is_paused != was_paused:
                self._note_pause(is_paused, opens)
                was_paused = is_paused
            if self.steering.has_requests or time.perf_counter() > hands_due_s:
                self._follow_hands()
                hands_due_s = time.perf_counter() + _HAND_POLL_S
            self.steering.obey(self._hold_anew)
            left_s = self.pacing.until_due_s() - self.pacing.setup_s if opens else 0
            if left_s <= 0 and not is_paused:
                return True
            self._crew.state = State.PAUSED if is_paused else State.WAITING
            self._crew.goes_on_after(_WAITING_POLL_S if is_paused else min(left_s, _WAITING_POLL_S))
        return False

    def _note_pause(self, is_paused: bool, opens: bool) -> None:
        self._note_change(PAUSED, is_paused, None, BY_USER)
        if is_paused:
            self.pacing.pause()
        else:
            self._crew.state = State.WAITING  # before any light
            self.pacing.resume(opens=opens)
            self._experiment.mover.doubt()
            self._follow_hands()

    def _follow_hands(self) -> None:
        """A device that cannot say where it is ends no recording, since nothing needs it."""
        with suppress(DeviceError):
            place = self._experiment.mover.moved_by_hand()
            if place.given():
                step = self.steering.follow_hand(self._position, place)
                self._hold_anew(None, step)

    def _hold_anew(self, position: int | None, step: Shift) -> None:
        if self._lookout:
            self._lookout.note_move(position, step)

    def _correct(self, point: Point) -> None:
        if self._lookout is None:
            return
        position = point.index.position
        due_s = time.perf_counter() + self.pacing.until_due_s()
        visit = Visit(point.index, self.steering.centre_of(position), due_s)
        must_stay_dark = self._experiment.trigger and not self._has_begun
        look = None if must_stay_dark else partial(self._look, self._lookout, visit)
        self.steering.correct(position, self._lookout.correction(visit, look))
        self.gather_warnings()

    def _look(self, lookout: Lookout, visit: Visit, shift: Shift) -> list[Frame]:
        frames: list[Frame] = []

        def wait() -> None:
            """The later a look is, the less can drift between it and its point."""
            self._wait(lambda: self.pacing.until_due_s() - self._look_lead_s)
            self._looked_s = time.perf_counter()

        def take() -> None:
            if prepared := self._experiment.prepare_look(visit.at, visit.centre, shift):
                lasers = self._experiment.lasers
                frames.extend(lookout.look(self._crew, lasers, *prepared, wait))

        if not self._crew.must_end():
            self._crew.attempt(take)
        return frames

    def _arm(self, number: int, point: Point) -> Start:
        experiment = self._experiment
        point = self.steering.steered(point)
        self._is_armed = True
        self._position = point.index.position
        self.taker.sequencer = experiment.sequencer(point, self._frames_before)
        place = experiment.mover.move_to(point.targets)
        self.taker.arm()
        segment = experiment.segment(point, place, self.taker.sequencer.plan)
        return Start(self._reel.first_segment + number, segment, 0.0)

    def _start_clock(self, opens: bool) -> float | None:
        """Returns when it started, or None if Stop or the user came first."""
        trials = self._experiment.trials if opens else None
        if self._has_begun or trials:
            self._wait(lambda: self.pacing.until_due_s() if opens else 0)
        elif trigger := self._experiment.trigger:
            trigger.arm()
            self._crew.state = State.WAITING
            wait_for_edge(trigger, self._is_interrupted)
            if not trigger.has_fired():
                return None
            # The recording's times count from the edge.
            self._flow.started_s = self._flow.started_s or time.perf_counter()
        if self._crew.must_end() or not self.taker.light(behind_gates=bool(trials)):
            return None
        if trials is None:
            return self.taker.start_clock()
        # The readers start afterwards, so that the wait is not taken for a stall.
        trials.arm()
        self._crew.state = State.WAITING
        edge_s = trials.wait(self._is_interrupted, self._flow.keep)
        if edge_s is not None:
            self._experiment.lasers.note_clock_started()
        return edge_s

    def _wait(self, left_s: Callable[[], float]) -> None:
        while left_s() > 0 and self._crew.goes_on_after(min(left_s(), _WAITING_POLL_S)):
            self._crew.state = State.WAITING

    def _is_interrupted(self) -> bool:
        return self._crew.must_end() or self.steering.is_wanted

    def _follow(self, start: Start, due_s: float, opens: bool) -> None:
        plan, first_frame = self.taker.sequencer.plan, self.taker.next_frame
        self._has_begun = True
        self.frames_of_point = range(first_frame, first_frame + (plan.frames or sys.maxsize))
        stored = start._replace(point=self._reel.stored(start.point))
        self._flow.keep(point_row(stored, first_frame, self._frames_before, plan.laser_mw, due_s))
        if self._signals:
            has_edge = opens and self._experiment.trials
            edge_s = self._flow.started_s + start.time_s if has_edge else None
            place = PointStart(start.segment, first_frame, start.time_s)
            self._signals.begin(place, self._tell, edge_s)
        self._crew.state = State.RUNNING
        if self._reel.writer:  # in the live view, the window follows the devices
            self.taker.watch("hand watch", self._follow_hands)
        if self._lookout:
            self.taker.watch("holding watch", self.gather_warnings)
        if self.taker.follow(start, self._is_to_break):
            self.frames_of_point = range(first_frame, self.taker.next_frame)

    def _is_to_break(self) -> bool:
        if not self._experiment.may_break:
            return False
        if self.steering.is_wanted:
            return True
        is_in_use = self._signals and self._signals.has_output_on
        return bool(self._lookout and self._lookout.wants_break and not is_in_use)

    def _note_change(
        self, setting: str, value: float, position: int | None, cause: str, step_um: float = 0.0
    ) -> None:
        frame = self.taker.frames_clocked
        if position is not None:
            position = self._reel.stored_position(position)
        self._flow.keep(change_row(self._now_s(), frame, position, setting, value, cause, step_um))

    def _now_s(self) -> float:
        """On the clock of the frames."""
        return max(time.perf_counter() - (self._flow.started_s or math.inf), 0.0)
