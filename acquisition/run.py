"""One run of a microscope: its states, its threads and its single way of ending."""

import math
import sys
import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future
from functools import partial
from pathlib import Path

from acquisition.accessories import Positions
from acquisition.accounting import Outcome, Status
from acquisition.awake import staying_awake
from acquisition.crew import Crew
from acquisition.errors import SettingsError
from acquisition.experiment import Experiment
from acquisition.files.hdf5 import Rows
from acquisition.files.writer import NO_FRAME, Marker, check_recordable
from acquisition.flow import Flow
from acquisition.lookout import Lookout, Observers
from acquisition.player import Player
from acquisition.preview import MakePreview
from acquisition.progress import Progress, State
from acquisition.reel import Reel, reel_for
from acquisition.ring import rings_for
from acquisition.signals.loop import Cause
from acquisition.signals.playing import BY_HAND, Keep
from acquisition.watching import Effects, Watch, Watcher

_POLL_S = 0.01
# How long after Stop a source that lags behind is still read. What it has not sent by then is lost.
_RECORDING_DRAIN_S = 15.0
_LIVE_DRAIN_S = 1.0


class Run:
    """Plays an experiment, records it if told where, and offers the newest data to a preview.

    Creating a run makes its file, so a name in use or a full disk is refused before any light.
    """

    def __init__(
        self,
        experiment: Experiment,
        recording: Path | Reel | None = None,
        preview: MakePreview | None = None,
        watcher: Watcher | None = None,
        hear: Keep | None = None,
        observers: Observers | None = None,
    ) -> None:
        """`hear` is given what the inputs read and the outputs did, and must not wait."""
        self.plan = plan = experiment.plan
        if isinstance(recording, Path):
            check_recordable(recording, plan)  # before the rings, which can take seconds to make
        rings = rings_for(plan, keep_all=recording is not None)
        reel = recording if isinstance(recording, Reel) else reel_for(experiment, recording)
        self._reel = reel
        self._first_block = reel.next_block
        self._experiment = experiment
        self._crew = crew = Crew()
        self._make_preview = preview
        self._ledger = reel.ledger
        self._flow = Flow(plan, self._ledger, rings, is_recorded=recording is not None)
        self._flow.started_s = reel.started_s
        self._watcher = watcher
        self._hear = hear
        self._watch = Watch(watcher, plan, rings) if watcher else None
        self._lookout = Lookout(observers, plan, rings) if observers else None
        self._player = Player(experiment, crew, self._flow, reel, self._lookout, self._tell)
        self._taker = self._player.taker
        self._writer = reel.writer
        self._lasers = experiment.lasers
        self._signals = experiment.signals
        if self._signals:
            self._signals.input_samples = reel.input_samples
        self._trials = experiment.trials
        self._keep_lasers_ready = False
        self._outcome: Outcome | None = None
        self._watching: list[threading.Thread] = []
        self._sources_ended = threading.Event()
        self._consumers: list[threading.Thread] = []
        # It is held until the end. An Event would deadlock a signal handler that interrupts a wait.
        self._unfinished = threading.Lock()
        self._unfinished.acquire()

    def start(self) -> None:
        # At the default 5 ms, one busy Python thread starves the readers.
        sys.setswitchinterval(0.0005)
        self._crew.state = State.STARTING
        try:
            threading.Thread(target=self._supervise, name="run", daemon=False).start()
        except RuntimeError as error:  # the system has no thread to spare
            self._crew.fail(error)
            self._end()

    def stop(self, *, keep_lasers_ready: bool = False) -> None:
        """Ask the run to end. Returns at once; safe from any thread, a signal handler too.

        With `keep_lasers_ready`, slow lasers are only blanked. The caller then starts another run
        at once, or switches them off. A plain stop, earlier or later, wins.
        """
        if not keep_lasers_ready:
            self._keep_lasers_ready = False
        elif not self._crew.end_requested.is_set():
            self._keep_lasers_ready = True
        drain_s = _RECORDING_DRAIN_S if self._writer else _LIVE_DRAIN_S
        self._flow.drain_until_s = min(self._flow.drain_until_s, time.perf_counter() + drain_s)
        self._crew.request_end()

    def mark(self, text: object) -> None:
        """Save an event with its time, and the number of the frame that is being taken, if any."""
        account = self._ledger.account()
        frame = max(account.clocked, account.delivered) // self.plan.geometry.blocks_per_frame
        if frame not in self._player.frames_of_point:
            frame = NO_FRAME
        if self._writer:
            self._flow.markers.append(Marker(frame, time.perf_counter(), str(text)))

    def pause(self) -> None:
        """Go dark after the frame under way, or after the point if that cannot break off."""
        self._check_steerable("be paused")
        self._player.steering.is_paused = True

    def resume(self) -> None:
        self._player.steering.is_paused = False

    def steer(self, changes: Mapping[str, object], position: int | None = None) -> Future[None]:
        """Change the focus, stage or power as a pause would begin. The answer says if it was."""
        self._check_steerable("be changed")
        return self._player.steering.ask(changes, position)

    def place_of(self, position: int | None) -> Positions:
        """The focus and stage that `steer` changes, when it is given that position."""
        return self._player.steering.centre_of(position)

    def _check_steerable(self, wish: str) -> None:
        is_last = self._player.pacing.number == self._experiment.numbers[-1]
        if is_last and self._crew.state is State.RUNNING and not self._experiment.may_break:
            raise SettingsError(
                f"a point with stimuli or a trigger of its own cannot {wish} midway, "
                "and no other follows this one"
            )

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
        if self._crew.state is not State.ENDED and self._unfinished.acquire(
            timeout=max(timeout_s, 0)
        ):
            self._unfinished.release()
        return self._outcome if self._crew.state is State.ENDED else None

    def finish(self) -> Outcome:
        """Stop the run if nobody has yet, and wait. Each step of ending has a timeout."""
        if not self._crew.end_requested.is_set():
            self.stop()
        if self._crew.state is State.READY:
            self._end()
        while (outcome := self.wait(_POLL_S)) is None:
            pass
        return outcome

    @property
    def active(self) -> bool:
        """Whether it is under way and has not been asked to end."""
        return self._crew.state is not State.READY and not self._crew.end_requested.is_set()

    def progress(self) -> Progress:
        account = self._ledger.account()
        frames = (account.delivered - self._first_block) // self.plan.geometry.blocks_per_frame
        return Progress(
            state=self._crew.state,
            light=self._lasers.light,
            frames=frames,
            planned_frames=self.plan.frames,
            lost=account.lost,
            saturated_bins=account.saturated_bins,
            ring_fill=max((ring.fill for ring in self._flow.rings.values()), default=0.0),
            laser_mw=self._taker.sequencer.plan.highest_mw,
            written_bytes=self._writer.written_bytes if self._writer else 0,
            free_bytes=self._writer.free_bytes if self._writer else None,
            timeline=self._player.pacing.timeline(frames),
            holding_warnings=tuple(self._player.warnings),
            is_pausing=self._player.steering.is_paused,
            place=self.place_of(None),
        )

    def _supervise(self) -> None:
        with staying_awake():
            self._crew.attempt(self._play)
            self._end()

    def _play(self) -> None:
        # Started now, so that Stop needs no new thread and waits for no stage or clock.
        self._consumers.append(self._crew.spawn("laser", self._darken_at_the_end))
        if self._writer:
            write = partial(self._flow.write, self._writer)
            self._consumers.append(self._crew.spawn("writer", write))
        if self._make_preview:
            show = partial(self._flow.show, self._make_preview)
            self._consumers.append(self._crew.spawn("preview", show))
        if self._watch:
            self._watching.append(
                self._crew.spawn("live cells", partial(self._follow, self._watch))
            )
        if self._lookout:
            look_out = partial(self._lookout.follow, self._sources_ended)
            self._watching.append(self._crew.spawn("lookout", look_out))
        if self._trials:
            self._trials.begin_counting()
        # The run before may have left lasers ready. Waiting for a trigger is done in the dark.
        self._lasers.switch_off(but=() if self._experiment.trigger else self._experiment.lit_lasers)
        if not self._experiment.trigger:
            self._measure_dark(after_run=False)
        has_finished = self._player.play()
        if has_finished and self._experiment.trigger:  # beforehand, its edge might have come
            self._taker.end(self._taker.stop_clock, self._darken)
            self._end_trials()
            self._measure_dark(after_run=True)

    def _measure_dark(self, *, after_run: bool) -> None:
        """Only if the light is ours: in a run that lights nothing, a lamp may be on."""
        dark_frames = self._taker.sequencer.dark_frames
        is_wanted = (self._writer and not self._reel.has_dark_levels) or (
            self._watcher and not after_run
        )
        if dark_frames and is_wanted and self._taker.sequencer.plan.point.light:
            self._flow.dark_levels = levels = dark_frames.measure(
                self._crew.must_end, after_run=after_run
            )
            self._reel.has_dark_levels = bool(levels)
            if self._watcher:
                self._watcher.take_dark(levels)

    def _follow(self, watch: Watch) -> None:
        react = self._signals.loop.take_cells if self._signals else lambda dff, arrived_s: None
        flow = self._flow
        watch.follow(
            flow.arrival,
            self._sources_ended,
            lambda: flow.started_s,
            Effects(self._flow.keep, react),
        )

    def _end_trials(self) -> None:
        if self._trials:
            self._trials.end_counting(self._flow.keep)

    def _tell(self, rows: Rows) -> None:
        self._flow.keep(rows)
        if self._watcher:
            self._watcher.hear(rows)
        if self._hear:
            self._hear(rows)

    def _darken_at_the_end(self) -> None:
        """The laser and its gate can each make it dark, and neither waits for the other."""
        self._crew.end_requested.wait()
        self._ledger.close()
        self._darken()

    def _darken(self) -> None:
        if self._keep_lasers_ready and not self._crew.errors:
            self._lasers.blank()
        else:
            self._lasers.switch_off()

    def _end(self) -> None:
        """Every ending comes here."""
        self._crew.state = State.ENDING
        self._crew.request_end()
        if self._reel.stays_open:
            self._taker.expect_another()
        self._taker.end(self._taker.stop_clock, self._darken)
        self._crew.attempt(self._end_trials)
        steering = self._player.steering
        steering.end()
        shift, has_failed = steering.shift_of(None), bool(self._crew.errors)
        self._crew.attempt(lambda: self._experiment.move_back(shift, has_failed=has_failed))
        self._sources_ended.set()
        self._flow.arrival.set()
        self._crew.join(self._watching)  # before the writer ends, which is to have its last rows
        self._crew.attempt(self._player.gather_warnings)
        self._flow.sources_done.set()
        self._crew.join(self._consumers)
        self._crew.attempt(self._leave_reel)
        if self._crew.errors:  # one that came late, after the lasers were left ready
            self._crew.attempt(self._darken)
        self._outcome = self._judge()
        self._flow.rings = {}
        self._crew.state = State.ENDED
        self._unfinished.release()

    def _leave_reel(self) -> None:
        reel = self._reel
        reel.next_block = self._taker.next_block
        reel.started_s = self._flow.started_s
        if self._signals:
            reel.input_samples = self._signals.input_samples
        reel.end_run(self._judge())

    def _judge(self) -> Outcome:
        account = self._ledger.account(final=True)
        reason = account.describe_gaps()
        if self._crew.errors:
            status, reason = Status.FAILED, self._crew.errors[0]
        elif account.clocked - self._first_block != self.plan.blocks:
            status = Status.STOPPED
        else:
            status = Status.INCOMPLETE if reason else Status.COMPLETE
        warnings = (
            *self.plan.geometry.warnings,
            *self.plan.signals.warnings,
            *(self._watch.warnings if self._watch else ()),
            *(self._trials.warnings if self._trials else ()),
            *self._player.warnings,
            self._player.pacing.lateness.warning,
            self.plan.colour_doubt(account.uncertain_from),
        )
        return Outcome(status, reason, account, tuple(filter(None, warnings)))
