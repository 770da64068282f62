"""One run of a microscope: its states, its threads and its single way of ending."""

import logging
import math
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from acquisition.accounting import Ledger, Outcome, Status
from acquisition.awake import staying_awake
from acquisition.errors import AcquisitionError, SettingsError
from acquisition.experiment import Experiment
from acquisition.files.signals import Rows
from acquisition.files.writer import NO_FRAME, Marker, RecordingWriter, check_recordable
from acquisition.flow import Flow
from acquisition.preview import MakePreview
from acquisition.progress import Progress, State
from acquisition.ring import rings_for
from acquisition.signals.loop import Cause
from acquisition.signals.playing import BY_HAND, Keep, PointStart
from acquisition.triggering import Trials, wait_for_edge
from acquisition.watching import Effects, Watch, Watcher
from drivers.errors import DeviceError

_POLL_S = 0.01
_LASER_WATCH_S = 0.5
_JOIN_TIMEOUT_S = 60.0
# How long after Stop a source that lags behind is still read. What it has not sent by then is lost.
_RECORDING_DRAIN_S = 15.0
_LIVE_DRAIN_S = 1.0

_log = logging.getLogger("photonloom")


class Run:
    """Plays an experiment, records it if given a path, and offers the newest data to a preview.

    Creating a run makes its file, so a name in use or a full disk is refused before any light.
    """

    def __init__(
        self,
        experiment: Experiment,
        path: Path | None = None,
        preview: MakePreview | None = None,
        watcher: Watcher | None = None,
        hear: Keep | None = None,
    ) -> None:
        """`hear` is given what the inputs read and the outputs did, and must not wait."""
        self.plan = plan = experiment.plan
        if path is not None:
            check_recordable(path, plan)
        self._experiment = experiment
        self._sequencer = experiment.first_sequencer
        # A marker made as the run starts goes with its first frame, unless that awaits a trigger.
        self._frames_of_point = range(0 if experiment.trigger else 1)
        self._starts_s: dict[int, float] = {}  # of each point, from the start of the first
        self._point_over = threading.Event()
        self._make_preview = preview
        self._ledger = Ledger(plan.geometry.streams, plan.blocks)
        self._flow = Flow(plan, self._ledger, rings_for(plan, keep_all=path is not None))
        self._watcher = watcher
        self._hear = hear
        self._watch = Watch(watcher, plan, self._flow.rings) if watcher else None
        self._writer = None if path is None else RecordingWriter(path, plan)
        self._state = State.READY
        self._lasers = experiment.lasers
        self._signals = experiment.signals
        self._trials = experiment.trials
        self._keep_lasers_ready = False
        self._errors: list[str] = []
        self._outcome: Outcome | None = None
        self._end_requested = threading.Event()
        self._readers: list[threading.Thread] = []
        self._watching: list[threading.Thread] = []
        self._sources_ended = threading.Event()
        self._consumers: list[threading.Thread] = []
        # It is held until the end. An Event would deadlock a signal handler that interrupts a wait.
        self._unfinished = threading.Lock()
        self._unfinished.acquire()

    def start(self) -> None:
        # At the default 5 ms, one busy Python thread starves the readers.
        sys.setswitchinterval(0.0005)
        self._state = State.STARTING
        try:
            threading.Thread(target=self._supervise, name="run", daemon=False).start()
        except RuntimeError as error:  # the system has no thread to spare
            self._fail(error)
            self._end()

    def stop(self, *, keep_lasers_ready: bool = False) -> None:
        """Ask the run to end. Returns at once; safe from any thread, a signal handler too.

        With `keep_lasers_ready`, slow lasers are only blanked. The caller then starts another run
        at once, or switches them off. A plain stop, earlier or later, wins.
        """
        if not keep_lasers_ready:
            self._keep_lasers_ready = False
        elif not self._end_requested.is_set():
            self._keep_lasers_ready = True
        drain_s = _RECORDING_DRAIN_S if self._writer else _LIVE_DRAIN_S
        self._flow.drain_until_s = min(self._flow.drain_until_s, time.perf_counter() + drain_s)
        if not self._end_requested.is_set():  # a second signal may have interrupted this very call
            self._end_requested.set()

    def mark(self, text: object) -> None:
        """Save an event with its time, and the number of the frame that is being taken, if any."""
        account = self._ledger.account()
        frame = max(account.clocked, account.delivered) // self.plan.geometry.blocks_per_frame
        if frame not in self._frames_of_point:
            frame = NO_FRAME
        if self._writer:
            self._flow.markers.append(Marker(frame, time.perf_counter(), str(text)))

    def set_output(
        self, name: str, level: float, duration_s: float | None = math.inf, cause: Cause = BY_HAND
    ) -> bool:
        """Set an output on demand, and record that. Returns False unless a point is being taken."""
        if self._signals is None:
            raise SettingsError(f"the rig has no output '{name}'; it has no [outputs]")
        return self._signals.set_output(name, level, duration_s, cause)

    def output_levels(self) -> dict[str, float]:
        """Of those that were set on demand in this point. The others are timed, or safe."""
        return self._signals.levels_on_demand() if self._signals else {}

    def wait(self, timeout_s: float) -> Outcome | None:
        """The outcome, once the light is off and the file is closed."""
        if self._state is not State.ENDED and self._unfinished.acquire(timeout=max(timeout_s, 0)):
            self._unfinished.release()
        return self._outcome if self._state is State.ENDED else None

    def finish(self) -> Outcome:
        """Stop the run if nobody has yet, and wait. Each step of ending has a timeout."""
        if not self._end_requested.is_set():
            self.stop()
        if self._state is State.READY:
            self._end()
        while (outcome := self.wait(_POLL_S)) is None:
            pass
        return outcome

    @property
    def active(self) -> bool:
        """Whether it is under way and has not been asked to end."""
        return self._state is not State.READY and not self._end_requested.is_set()

    def progress(self) -> Progress:
        account = self._ledger.account()
        return Progress(
            state=self._state,
            light=self._lasers.light,
            frames=account.delivered // self.plan.geometry.blocks_per_frame,
            planned_frames=self.plan.frames,
            lost=account.lost,
            saturated_bins=account.saturated_bins,
            ring_fill=max((ring.fill for ring in self._flow.rings.values()), default=0.0),
            laser_mw=self._sequencer.plan.highest_mw,
            written_bytes=self._writer.written_bytes if self._writer else 0,
            free_bytes=self._writer.free_bytes if self._writer else None,
        )

    def _supervise(self) -> None:
        with staying_awake():
            self._attempt(self._play)
            self._end()

    def _play(self) -> None:
        # Started now, so that Stop needs no new thread and waits for no stage or clock.
        self._consumers.append(self._spawn("laser", self._darken_at_the_end))
        if self._writer:
            write = partial(self._flow.write, self._writer)
            self._consumers.append(self._spawn("writer", write))
        if self._make_preview:
            show = partial(self._flow.show, self._make_preview)
            self._consumers.append(self._spawn("preview", show))
        if self._watch:
            self._watching.append(self._spawn("live cells", partial(self._follow, self._watch)))
        if self._trials:
            self._trials.begin_counting()
        # The run before may have left lasers ready. Waiting for a trigger is done in the dark.
        self._lasers.switch_off(but=() if self._experiment.trigger else self._experiment.lit_lasers)
        if not self._experiment.trigger:
            self._measure_dark(after_run=False)
        first_block = 0
        setup_s = 0.0  # that the last point took, and so the next is begun early by
        for index, point in enumerate(self._experiment.points):
            trials = self._trials if Trials.opens_with(point) else None
            due_s = trials.next_due_s if trials else self._flow.started_s + point.due_s
            if index:
                self._end_point(self._lasers.blank, self._stop_clock)
            if not self._wait_until(due_s - setup_s):
                return
            began_s = time.perf_counter()
            self._sequencer = sequencer = self._experiment.sequencer(point)
            self._experiment.move_to(point)
            sequencer.approach()
            if self._signals:
                self._signals.load()
            for source in sequencer.sources:
                source.arm()
            setup_s = time.perf_counter() - began_s
            may_start = self._wait_until(due_s) if index or trials else self._wait_for_trigger()
            if not (may_start and self._play_point(index, first_block, trials)):
                return
            first_block += sequencer.plan.blocks or 0
        if self._experiment.trigger:  # beforehand, its edge might have come meanwhile
            self._end_point(self._stop_clock, self._darken)
            self._end_trials()
            self._measure_dark(after_run=True)

    def _measure_dark(self, *, after_run: bool) -> None:
        """Only if the light is ours: in a run that lights nothing, a lamp may be on."""
        dark_frames = self._sequencer.dark_frames
        is_wanted = self._writer or (self._watcher and not after_run)
        if dark_frames and is_wanted and self._sequencer.plan.segments[0].light:
            self._flow.dark_levels = levels = dark_frames.measure(
                self._must_end, after_run=after_run
            )
            if self._watcher:
                self._watcher.take_dark(levels)

    def _follow(self, watch: Watch) -> None:
        react = self._signals.loop.take_cells if self._signals else lambda dff, arrived_s: None
        flow = self._flow
        watch.follow(
            flow.arrival, self._sources_ended, lambda: flow.started_s, Effects(self._keep, react)
        )

    def _play_point(self, index: int, first_block: int, trials: Trials | None) -> bool:
        """With `trials`, an edge starts it. Returns whether it was played to its end."""
        sequencer = self._sequencer
        blocks = sequencer.plan.blocks
        self._ledger.reopen(None if blocks is None else first_block + blocks)
        self._point_over.clear()
        if sequencer.plan.segments[0].light:
            self._lasers.switch_on(sequencer.lit_lasers, self._must_end, behind_gates=bool(trials))
            self._readers.append(self._spawn("laser watch", self._watch_lasers))
        if self._must_end():  # a laser can take seconds to light
            return False
        started_s = self._start_on_edge(trials) if trials else self._start_clock()
        if started_s is None:
            return False
        self._flow.started_s = self._flow.started_s or started_s
        self._starts_s[index] = started_s - self._flow.started_s
        first_frame = first_block // self.plan.geometry.blocks_per_frame
        frames = sequencer.plan.frames or sys.maxsize  # until Stop
        self._frames_of_point = range(first_frame, first_frame + frames)
        if self._signals:
            start = PointStart(index, first_frame, self._starts_s[index])
            self._signals.begin(start, self._tell, edge_s=started_s if trials else None)
        for source in sequencer.sources:
            read = partial(self._flow.read, source, first_block, self._starts_s[index])
            self._readers.append(self._spawn(source.streams[0], read))
        self._state = State.RUNNING
        while self._goes_on_after(_POLL_S):
            received = self._ledger.received()
            clocked = sequencer.blocks_clocked()
            self._ledger.note_clock(first_block + clocked, received)
            if self._signals:
                self._signals.follow()
            if clocked == blocks and not (self._signals and self._signals.is_pending):
                return True
        return False

    def _start_clock(self) -> float:
        now_s = time.perf_counter()
        self._sequencer.start_clock()
        return now_s

    def _start_on_edge(self, trials: Trials) -> float | None:
        """The readers start afterwards, so that the wait is not taken for a stall."""
        trials.arm()
        self._state = State.WAITING
        edge_s = trials.wait(self._must_end, self._keep)
        if edge_s is not None:
            self._lasers.note_clock_started()
        return edge_s

    def _end_trials(self) -> None:
        if self._trials:
            self._trials.end_counting(self._keep)

    def _tell(self, rows: Rows) -> None:
        self._keep(rows)
        if self._watcher:
            self._watcher.hear(rows)
        if self._hear:
            self._hear(rows)

    def _keep(self, rows: Rows) -> None:
        if self._writer:
            self._flow.signal_rows.append(rows)

    def _stop_clock(self) -> None:
        if self._signals:
            self._signals.stopping()
        self._sequencer.stop_clock()

    def _must_end(self) -> bool:
        # A script that ends, or dies, without stopping its run must not leave the laser on.
        return self._end_requested.is_set() or not threading.main_thread().is_alive()

    def _goes_on_after(self, pause_s: float) -> bool:
        self._end_requested.wait(pause_s)
        return not self._must_end()

    def _wait_until(self, due_s: float) -> bool:
        while (left_s := due_s - time.perf_counter()) > 0 and self._goes_on_after(min(left_s, 0.1)):
            self._state = State.WAITING
        return self._goes_on_after(0)

    def _wait_for_trigger(self) -> bool:
        """The recording's times then count from the edge."""
        if trigger := self._experiment.trigger:
            trigger.arm()
            self._state = State.WAITING
            wait_for_edge(trigger, self._must_end)
            self._flow.started_s = time.perf_counter()
        return self._goes_on_after(0)

    def _end_point(self, *ways_to_go_dark: Callable[[], None]) -> None:
        """A step that fails is reported, and the rest still run. Safe to repeat."""
        self._point_over.set()
        self._ledger.close()
        for step in ways_to_go_dark:
            self._attempt(step)
        if self._signals:
            self._attempt(self._signals.end)
        self._attempt(self._sequencer.park)
        self._join(self._readers)
        self._readers = []
        for source in self._sequencer.sources:
            self._attempt(source.disarm)

    def _darken_at_the_end(self) -> None:
        """The laser and its gate can each make it dark, and neither waits for the other."""
        self._end_requested.wait()
        self._ledger.close()
        self._darken()

    def _darken(self) -> None:
        if self._keep_lasers_ready and not self._errors:
            self._lasers.blank()
        else:
            self._lasers.switch_off()

    def _end(self) -> None:
        """Every ending comes here."""
        self._state = State.ENDING
        self._end_requested.set()
        self._end_point(self._stop_clock, self._darken)
        self._attempt(self._end_trials)
        self._attempt(self._experiment.move_back)
        self._sources_ended.set()
        self._flow.arrival.set()
        self._join(self._watching)  # before the writer ends, which is to have its last rows
        self._flow.sources_done.set()
        self._join(self._consumers)
        if writer := self._writer:
            self._attempt(lambda: writer.finish(self._judge()))
        if self._errors:  # one that came late, after the lasers were left ready
            self._attempt(self._darken)
        self._outcome = self._judge()
        self._flow.rings = {}
        self._state = State.ENDED
        self._unfinished.release()

    def _judge(self) -> Outcome:
        account = self._ledger.account(final=True)
        reason = account.describe_gaps()
        if self._errors:
            status, reason = Status.FAILED, self._errors[0]
        elif account.clocked != self.plan.blocks:
            status = Status.STOPPED
        else:
            status = Status.INCOMPLETE if reason else Status.COMPLETE
        warnings = (
            *self.plan.geometry.warnings,
            *self.plan.signals.warnings,
            *(self._watch.warnings if self._watch else ()),
            *(self._trials.warnings if self._trials else ()),
            self.plan.lateness(self._starts_s),
            self.plan.colour_doubt(account.uncertain_from),
        )
        return Outcome(status, reason, account, tuple(filter(None, warnings)))

    def _watch_lasers(self) -> None:
        """An opened interlock must not leave a dark recording that says it is complete."""
        while not self._point_over.wait(_LASER_WATCH_S):
            try:
                self._lasers.confirm(self._sequencer.lit_lasers)
            except DeviceError:
                if not self._ledger.closed:  # else it was we who switched it off
                    raise

    def _spawn(self, name: str, work: Callable[[], None]) -> threading.Thread:
        # Daemons: a driver stuck in a vendor's library must not keep the process alive.
        thread = threading.Thread(target=self._attempt, args=(work,), name=name, daemon=True)
        thread.start()
        return thread

    def _join(self, threads: list[threading.Thread]) -> None:
        for thread in threads:
            thread.join(_JOIN_TIMEOUT_S)
            if thread.is_alive():
                self._errors.append(f"{thread.name} did not stop within {_JOIN_TIMEOUT_S:.0f} s")

    def _attempt(self, step: Callable[[], None]) -> None:
        try:
            step()
        except BaseException as error:
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        reason = str(error)
        if not isinstance(error, AcquisitionError | DeviceError):
            where = threading.current_thread().name
            reason = f"unexpected {type(error).__name__} in '{where}': {reason}"
        self._errors.append(reason)
        self._end_requested.set()
        _log.error(
            "the run failed in its thread '%s'", threading.current_thread().name, exc_info=error
        )
