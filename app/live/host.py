"""The child process that owns the devices and the run, so the window can never hold them up."""

import contextlib
import threading
import time
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from acquisition.accessories import Positions
from acquisition.errors import AcquisitionError
from acquisition.experiment import Experiment
from acquisition.microscope import Microscope
from acquisition.preview import Onlooker
from acquisition.progress import Light, State
from acquisition.run import Run
from app.endings.signals import StopRequest, stop_requests
from app.errors import Cancelled, describe
from app.instrument.check import check
from app.live import messages
from app.live.mail import LiveMail
from app.live.messages import (
    Calibrate,
    Check,
    Darken,
    Mark,
    Numbered,
    OpenRig,
    Start,
    Stop,
    Try,
    Tune,
)
from app.live.neurons.relay import Relay
from app.live.observing import observers_of
from app.log import log
from app.processes.child import Child
from app.processes.link import Backlog, PipeEnd, Sender, receive_until_closed
from app.rigs.devices import darken, open_microscope
from app.rigs.files import RigFile, calibrated, load_rig
from app.tuning import REACH_US
from drivers.errors import DeviceError

_REPORT_PERIOD_S = 0.05
_STATE_PERIOD_S = 0.5
_CLOSING_TIMEOUT_S = 120.0
_FAREWELL_TIMEOUT_S = 2.0


def start_host(mail: LiveMail) -> Child:
    """Send it `Numbered` commands. Once dismissed, it ends any run and closes the rig."""
    return Child(
        "microscope",
        _serve,
        mail,
        patience_s=_CLOSING_TIMEOUT_S,
        sent=messages.command_supersedes,
        received=messages.event_supersedes,
    )


class _Current(NamedTuple):
    """The run that has not been seen to its end yet, and the command that started it."""

    run: Run
    command: Start
    number: int = 0
    relay: Relay | None = None  # a tuning's sweep has none


def _resumed(live: _Current) -> Start:
    """The live view as it was before a change that was refused."""
    # Its moves were made already, and a hand may have moved things since.
    settings = live.command.settings | Positions().model_dump()
    # Its stimuli would start anew, and the refused change may have been to end them or the rules.
    settings |= {"stimuli": (), "rules": ()}
    if live.relay and live.relay.cells and live.relay.cells.found_in:
        settings["live_cells"] = str(live.relay.cells.found_in)
    return replace(live.command, settings=settings)


class _Server:
    """One thread listens, and acts on Stop at once. The main thread obeys all else in turn."""

    def __init__(self, window: Sender, mail: LiveMail, signalled: StopRequest) -> None:
        self._tell = window.send
        self._mail = mail
        self._signalled = signalled
        self._commands = Backlog(messages.command_supersedes)
        self._devices = contextlib.ExitStack()
        self._file: RigFile | None = None
        self._microscope: Microscope | None = None
        self._current: _Current | None = None
        self._number = 0  # of the command in hand, which also numbers the run that it starts
        self._stop_number = 0
        self._state_told_s = 0.0

    def listen(self, pipe: PipeEnd) -> None:
        try:
            receive_until_closed(pipe, self._hear)
        finally:  # the window has closed, or died
            self._commands.close()
            self._stop_at_once()

    def serve(self) -> None:
        while not (self._commands.closed or self._signalled.requested):
            numbered = self._commands.take(_REPORT_PERIOD_S if self._current else _STATE_PERIOD_S)
            if numbered:
                self._number = numbered.number
                self._obey(numbered.command)
            ended = self._current is not None and self._current.run.wait(0) is not None
            if ended:
                self._end_run()
            if self._current:
                self._tell_progress(self._current)
            is_stale = time.monotonic() - self._state_told_s > _STATE_PERIOD_S
            # How a run ended is told before the state that follows it.
            is_ending = self._current is not None and self._under_way() is None
            if (numbered or ended or is_stale) and not (self._commands or is_ending):
                self._tell_state()

    def close(self) -> None:
        try:
            self._end_run()
        finally:
            self._close_rig()

    def _hear(self, numbered: Numbered) -> None:
        self._commands.put(numbered)
        if isinstance(numbered.command, Stop):
            self._stop_number = numbered.number
            self._tell(messages.StopHeard(numbered.number))
            self._stop_at_once()

    def _stop_at_once(self) -> None:
        current = self._current
        microscope = self._microscope
        if current:
            current.run.stop()
        if microscope and microscope.lasers.light is Light.BLANKED:  # between two live runs
            with contextlib.suppress(DeviceError):  # the main thread tries again, and reports
                microscope.lasers.switch_off()

    def _is_stopped(self) -> bool:
        """Whether Stop has overtaken the command in hand."""
        leaving = self._commands.closed or self._signalled.requested
        return leaving or self._stop_number > self._number

    def _under_way(self) -> Start | None:
        """A recording counts until its file is closed, a live view until it is told to stop."""
        if self._current and (self._current.run.active or self._current.command.path):
            return self._current.command
        return None

    def _obey(self, command: messages.Command) -> None:
        under_way = self._under_way()
        if isinstance(command, Mark):
            if self._current:
                self._current.run.mark(command.text)
            return
        if isinstance(command, messages.SetOutput):
            self._attempt(command)
            return
        if under_way and under_way.path and not isinstance(command, Stop):
            self._tell(messages.Refused(command, "stop the recording first"))
            return
        is_live = under_way is not None and under_way.frames is None  # a snap is never repeated
        live_goes_on = is_live and isinstance(command, Start | Try | Calibrate)
        earlier = self._current
        if self._current:
            self._current.run.stop(keep_lasers_ready=live_goes_on)
            self._end_run()
        self._attempt(command)
        if earlier and live_goes_on and not (self._current or self._is_stopped()):
            self._attempt(_resumed(earlier))
        if live_goes_on and not self._current:
            self._attempt(Stop())

    def _attempt(self, command: messages.Command) -> None:
        try:
            self._do(command)
        except Exception as error:
            if not isinstance(error, AcquisitionError | Cancelled):
                log.exception("%s failed", type(command).__name__)
            self._tell(messages.Refused(command, describe(error)))

    def _do(self, command: messages.Command) -> None:
        microscope = self._microscope
        if isinstance(command, OpenRig):
            self._open(command)
        elif isinstance(command, Darken):
            self._close_rig()
            self._tell(messages.RigClosed(command.file, darken(command.file)))
        elif isinstance(command, Check):
            self._close_rig()
            for finding in check(
                command.rig, command.folder, exercise=command.exercise, should_stop=self._is_stopped
            ):
                self._tell(finding)
        elif isinstance(command, Stop):
            if microscope:
                microscope.lasers.switch_all_off()
        elif microscope is None:
            raise AcquisitionError("no rig is open")
        elif isinstance(command, Calibrate):
            self._microscope = replace(microscope, rig=calibrated(microscope.rig, command.values))
        elif isinstance(command, messages.SetOutput):
            self._set_output(command)
        elif isinstance(command, Try):
            settings = microscope.rig.settings_with(command.settings)
            self._announce(Experiment(microscope, settings, None))
        elif isinstance(command, Start):
            settings = microscope.rig.settings_with(command.settings)
            self._start(Experiment(microscope, settings, command.frames), command)
        elif isinstance(command, Tune):
            assert self._file
            tune = self._file.kind.load_tuning()
            settings = microscope.rig.settings_with(command.settings)
            play = partial(self._play_sweep, command)
            self._tell(messages.Tuned(tune(microscope, settings, play, REACH_US)))

    def _set_output(self, command: messages.SetOutput) -> None:
        current = self._current
        is_under_way = current and current.number == command.run and current.run.active
        if not (current and current.relay and is_under_way):
            raise AcquisitionError(f"'{command.name}' was not set, since its run had ended")
        if not current.run.set_output(command.name, command.level):
            raise AcquisitionError(f"'{command.name}' was not set, since no frame was being taken")

    def _start(self, experiment: Experiment, command: Start) -> None:
        assert self._file
        post = partial(self._mail.post, self._number, keep_in=command.keep_in)
        onlooker = Onlooker(post, self._mail.wants_every_frame)
        relay = Relay(self._number, experiment, command.keep_cells_as)
        preview = self._file.kind.preview_into(onlooker)
        observers = observers_of(self._file.kind, experiment)
        run = Run(experiment, command.path, preview, relay.cells, relay.hear, observers)
        # In this order, a Stop either finds the run or is found here.
        self._current = _Current(run, command, self._number, relay)
        if self._is_stopped():
            run.stop()
        run.start()
        self._announce(experiment)
        self._tell(messages.Started(self._number, run.plan, command))

    def _play_sweep(self, command: Tune, run: Run, sweep: int, sweeps: int) -> None:
        """No other command is obeyed meanwhile, but Stop ends it like any run."""
        title = f"Tuning, sweep {sweep + 1} of {sweeps}"
        start = Start(command.settings, frames=run.plan.frames, title=title)
        self._current = _Current(run, start)  # first, so a Stop either finds it or is found here
        try:
            if not self._is_stopped():
                run.start()
                self._tell(messages.Started(self._number, run.plan, start))
            while not self._is_stopped() and run.wait(_REPORT_PERIOD_S) is None:
                self._tell(run.progress())
        finally:
            self._end_run()
        if self._is_stopped():
            raise Cancelled("the galvos were not tuned, and nothing was saved")

    def _announce(self, experiment: Experiment) -> None:
        self._tell(messages.Planned(experiment.plan, experiment.first_sequencer.chart))

    def _tell_progress(self, current: _Current) -> None:
        self._tell(current.run.progress())
        self._tell_news(current, is_last=False)
        if current.relay and current.run.plan.signals.outputs:
            self._tell(messages.OutputLevels(self._number, current.run.output_levels()))

    def _tell_news(self, current: _Current, *, is_last: bool) -> None:
        if current.relay:
            frames = current.run.progress().frames
            for news in current.relay.news(frames, is_running=current.run.active, is_last=is_last):
                self._tell(news)

    def _tell_state(self) -> None:
        self._state_told_s = time.monotonic()
        microscope = self._microscope
        under_way = self._under_way()
        light = microscope.lasers.light if microscope else Light.UNKNOWN
        positions = None
        if microscope and self._is_at_rest():
            with contextlib.suppress(DeviceError):  # the next run reports it
                positions = microscope.accessories.positions()
        self._tell(messages.HostState(self._number, bool(microscope), under_way, light, positions))

    def _is_at_rest(self) -> bool:
        if self._current is None:
            return True
        run, command, *_ = self._current
        return not command.path and run.progress().state is State.RUNNING

    def _open(self, command: OpenRig) -> None:
        self._close_rig()
        file = command.as_loaded or load_rig(command.rig)
        with contextlib.ExitStack() as devices:
            microscope = devices.enter_context(open_microscope(file, command.faults))
            positions = microscope.accessories.positions()
            self._devices = devices.pop_all()
        self._file = file
        self._microscope = microscope
        has_focus = microscope.accessories.focus is not None
        self._tell(messages.RigOpened(self._number, file, positions, has_focus))

    def _close_rig(self) -> None:
        file = self._file
        self._file = None
        self._microscope = None
        problem = ""
        try:
            self._devices.close()
        except Exception as error:
            log.exception("closing the rig failed")
            problem = describe(error)
        if file:
            self._tell(messages.RigClosed(file, problem))

    def _end_run(self) -> None:
        if self._current:
            run, command, *_ = self._current
            outcome = run.finish()
            self._tell_news(self._current, is_last=True)
            self._current = None
            self._tell(messages.Ended(outcome, run.progress(), command.path))


def _serve(incoming: PipeEnd, outgoing: PipeEnd, mail: LiveMail) -> None:
    window = Sender(outgoing, messages.event_supersedes)
    with stop_requests() as signalled:
        with contextlib.closing(_Server(window, mail, signalled)) as server:
            listener = partial(server.listen, incoming)
            threading.Thread(target=listener, name="listen", daemon=True).start()
            server.serve()
        window.close(_FAREWELL_TIMEOUT_S)
