"""The child process that owns the devices and the run, so the window can never hold them up."""

import contextlib
import threading
import time
from collections.abc import Iterable
from functools import partial

from acquisition.errors import AcquisitionError
from acquisition.experiment import Experiment
from acquisition.progress import Light
from acquisition.run import Run
from app.endings.signals import StopRequest, stop_requests
from app.errors import Cancelled, describe
from app.instrument.check import check
from app.live import messages
from app.live.hosted_rig import HostedRig
from app.live.hosted_run import HostedRun, set_output
from app.live.hosted_steering import HostedSteering
from app.live.mail import LiveMail
from app.live.messages import (
    Autofocus,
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
from app.log import log
from app.processes.child import Child
from app.processes.link import Backlog, PipeEnd, Sender, receive_until_closed
from app.rigs.devices import darken
from app.tuning import REACH_US
from drivers.errors import DeviceError

_REPORT_PERIOD_S = 0.05
_STATE_PERIOD_S = 0.5
_CLOSING_TIMEOUT_S = 120.0
_FAREWELL_TIMEOUT_S = 2.0
_SWEEP_WORDS = {
    Tune: ("Tuning", "the galvos were not tuned, and nothing was saved"),
    Autofocus: ("Focusing", "the focus is back where it was"),
}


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


class _Server:
    """One thread listens, and acts on Stop at once. The main thread obeys all else in turn."""

    def __init__(self, window: Sender, mail: LiveMail, signalled: StopRequest) -> None:
        self._tell = window.send
        self._mail = mail
        self._signalled = signalled
        self._commands = Backlog(messages.command_supersedes)
        self._rig = HostedRig(self._tell)
        self._current: HostedRun | None = None
        self._steering: HostedSteering | None = None  # of the last run, if it was a recording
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
                self._tell_all(self._current.reports(self._number))
            if self._steering and (self._current or numbered or ended):
                self._tell_all(self._steering.reports())
            is_stale = time.monotonic() - self._state_told_s > _STATE_PERIOD_S
            # How a run ended is told before the state that follows it.
            is_ending = self._current is not None and self._under_way() is None
            if (numbered or ended or is_stale) and not (self._commands or is_ending):
                self._tell_state()

    def close(self) -> None:
        try:
            self._end_run()
        finally:
            self._rig.close()

    def _hear(self, numbered: Numbered) -> None:
        self._commands.put(numbered)
        if isinstance(numbered.command, Stop):
            self._stop_number = numbered.number
            self._tell(messages.StopHeard(numbered.number))
            self._stop_at_once()

    def _stop_at_once(self) -> None:
        current = self._current
        microscope = self._rig.microscope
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
        if self._current and self._current.is_under_way:
            return self._current.command
        return None

    def _obey(self, command: messages.Command) -> None:
        under_way = self._under_way()
        if isinstance(command, Mark):
            if self._current:
                self._current.run.mark(command.text)
            return
        if isinstance(command, messages.SetOutput | messages.SteeringCommand):
            self._attempt(command)
            return
        if under_way and under_way.path and not isinstance(command, Stop):
            self._tell(messages.Refused(command, "stop the recording first"))
            return
        is_live = under_way is not None and under_way.frames is None  # a snap is never repeated
        live_goes_on = is_live and isinstance(command, Start | Try | Calibrate | Autofocus)
        earlier = self._current
        if self._current:
            self._current.run.stop(keep_lasers_ready=live_goes_on)
            self._end_run()
        if not isinstance(command, Stop):
            self._steering = None  # which frees its experiment
        self._attempt(command)
        if earlier and live_goes_on and not (self._current or self._is_stopped()):
            self._attempt(earlier.resumed())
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
        match command:
            case OpenRig():
                self._rig.open(self._number, command)
            case Darken():
                self._rig.close()
                self._tell(messages.RigClosed(command.file, darken(command.file)))
            case Check():
                self._check(command)
            case Stop() if self._rig.microscope:
                self._rig.microscope.lasers.switch_all_off()
            case Calibrate():
                self._rig.calibrate(command.values)
            case messages.SetOutput():
                set_output(self._current, command)
            case Try():
                self._announce(self._experiment(Start(command.settings)))
            case Start():
                self._start(command)
            case Tune():
                self._tune(command)
            case Autofocus():
                self._focus(command)
            case messages.Pause() | messages.Steer() | messages.Aim() if self._steering:
                self._steering.obey(self._number, command)

    def _check(self, command: Check) -> None:
        self._rig.close()
        self._tell_all(
            check(
                command.rig, command.folder, exercise=command.exercise, should_stop=self._is_stopped
            )
        )

    def _experiment(self, command: Start) -> Experiment:
        _, microscope = self._rig.opened()
        settings = microscope.rig.settings_with(command.settings)
        return Experiment(microscope, settings, command.frames, command.continuation)

    def _start(self, command: Start) -> None:
        kind, _ = self._rig.opened()
        experiment = self._experiment(command)
        # In this order, a Stop either finds the run or is found here.
        self._current = HostedRun.watched(kind, experiment, command, self._number, self._mail)
        run = self._current.run
        if command.is_steerable:
            self._steering = HostedSteering(run, experiment)
        if self._is_stopped():
            run.stop()
        run.start()
        self._announce(experiment)
        names = tuple(site.name for site in experiment.sites)
        self._tell(messages.Started(self._number, run.plan, command, names))

    def _tune(self, command: Tune) -> None:
        kind, microscope = self._rig.opened()
        tune = kind.load_tuning()
        settings = microscope.rig.settings_with(command.settings)
        play = partial(self._play_sweep, command)
        self._tell(messages.Tuned(tune(microscope, settings, play, REACH_US)))

    def _focus(self, command: Autofocus) -> None:
        from app.live.autofocus import find_focus  # the rig opens sooner without it

        kind, microscope = self._rig.opened()
        settings = microscope.rig.settings_with(command.settings)
        self._tell(find_focus(kind, microscope, settings, partial(self._play_sweep, command)))

    def _play_sweep(self, command: Tune | Autofocus, run: Run, sweep: int, sweeps: int) -> None:
        """No other command is obeyed meanwhile, but Stop ends it like any run."""
        doing, if_stopped = _SWEEP_WORDS[type(command)]
        title = f"{doing}, sweep {sweep + 1} of {sweeps}"
        start = Start(command.settings, frames=run.plan.frames, title=title)
        self._current = HostedRun(run, start)  # first, so a Stop either finds it or is found here
        try:
            if not self._is_stopped():
                run.start()
                self._tell(messages.Started(self._number, run.plan, start))
            while not self._is_stopped() and run.wait(_REPORT_PERIOD_S) is None:
                self._tell(run.progress())
        finally:
            self._end_run()
        if self._is_stopped():
            raise Cancelled(if_stopped)

    def _announce(self, experiment: Experiment) -> None:
        self._tell(messages.Planned(experiment.plan, experiment.first_sequencer.chart))

    def _tell_all(self, events: Iterable[messages.Event]) -> None:
        for event in events:
            self._tell(event)

    def _tell_state(self) -> None:
        self._state_told_s = time.monotonic()
        microscope = self._rig.microscope
        under_way = self._under_way()
        light = microscope.lasers.light if microscope else Light.UNKNOWN
        positions = None
        if microscope and (self._current is None or self._current.leaves_devices_still):
            with contextlib.suppress(DeviceError):  # the next run reports it
                positions = microscope.accessories.positions()
        self._tell(messages.HostState(self._number, bool(microscope), under_way, light, positions))

    def _end_run(self) -> None:
        if current := self._current:
            outcome = current.run.finish()
            self._tell_all(current.news(is_last=True))
            self._current = None
            self._tell(messages.Ended(outcome, current.run.progress(), current.command.path))


def _serve(incoming: PipeEnd, outgoing: PipeEnd, mail: LiveMail) -> None:
    window = Sender(outgoing, messages.event_supersedes)
    with stop_requests() as signalled:
        with contextlib.closing(_Server(window, mail, signalled)) as server:
            listener = partial(server.listen, incoming)
            threading.Thread(target=listener, name="listen", daemon=True).start()
            server.serve()
        window.close(_FAREWELL_TIMEOUT_S)
