"""What the buttons ask of the microscope, and how the window follows its answers."""

from collections.abc import Mapping
from enum import Enum, auto
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal

from acquisition.accessories import Positions
from acquisition.accounting import Status
from acquisition.errors import AcquisitionError
from acquisition.progress import Light, Progress, State
from app.errors import describe
from app.gui.calibrations import Calibrations
from app.gui.controls import ControlBar
from app.gui.findings_dialog import FindingsDialog
from app.gui.live.health import Health
from app.gui.live.setup import Setup
from app.gui.session import Session
from app.gui.widgets import MessageLabel, plain_label
from app.instrument.check import REPORT, Finding
from app.live import messages
from app.live.reports import Report, WorkerReady
from app.live.result import PendingResult
from app.live.workers import PictureLost
from app.rigs.files import RigFile
from app.rigs.settings_files import for_live_view, in_first_colour
from app.wording import describe_recording

_NO_MOVES = Positions().model_dump()


class Mode(Enum):
    """What the user last asked for, until the microscope has answered everything."""

    NO_RIG = auto()
    IDLE = auto()
    LIVE = auto()
    SNAP = auto()
    RECORDING = auto()
    TUNING = auto()

    @property
    def is_running(self) -> bool:
        return self in (Mode.LIVE, Mode.SNAP, Mode.RECORDING, Mode.TUNING)

    @property
    def locks_settings(self) -> bool:
        """Whether the rig and its settings must stay as they are until it has ended."""
        return self in (Mode.RECORDING, Mode.TUNING)


class Controller(QObject):
    """Turns clicks into commands for the microscope's process, and shows what comes back."""

    mode_changed = Signal(object)
    rig_changed = Signal(object)  # the RigFile that has opened, or None as the old one closes
    rig_leaving = Signal()  # while the forms still hold its settings
    settings_begun = Signal(object)  # the RigFile whose starting settings the forms now hold
    recorded = Signal(object, object)  # the file, and its Status
    result_wanted = Signal(object)  # the PendingResult of the recording that is about to start

    def __init__(
        self, controls: ControlBar, setup: Setup, message: MessageLabel, demo: bool
    ) -> None:
        super().__init__(controls)
        self._controls = controls
        self._setup = setup
        self._message = message
        self._demo = demo
        self._live_once_open = demo
        self._running: messages.Started | None = None
        self._live_settings: dict[str, Any] = {}  # as last asked for, less any moves
        self._file: RigFile | None = None
        self._answered = 0  # the number of the last command dealt with
        self._loss = ""  # what a dead microscope process cost, until the rig is open again
        self._may_be_lit: dict[str, str] = {}  # why, by the rig that could not be closed
        self._refusal = ""
        self._has_untried_change = False
        self.mode = Mode.NO_RIG
        self.status = plain_label("No rig is open")
        self.device = plain_label()
        self.health = Health()
        self.findings = FindingsDialog(controls)
        self.session = Session(self)
        self.calibrations = Calibrations(self.session, message)
        self.session.received.connect(self._receive)
        self.session.microscope_died.connect(self._microscope_died)
        self.session.microscope_silent.connect(self._microscope_silent)
        controls.rig_chosen.connect(self._choose_rig)
        controls.live.clicked.connect(self._go_live)
        controls.snap.clicked.connect(self._snap)
        controls.stop.clicked.connect(self._stop)
        controls.record.clicked.connect(lambda: self.record())
        controls.mark.clicked.connect(self._mark)
        controls.check.clicked.connect(lambda: self._check(exercise=False))
        self.findings.exercise.clicked.connect(lambda: self._check(exercise=True))
        setup.changed.connect(self._settings_changed)
        setup.refused.connect(self._refuse)
        self._set_mode(Mode.NO_RIG)

    def open(self, rig: str, faults: dict[str, int]) -> None:
        self.rig_leaving.emit()
        if not self._controls.shown_rig:
            self._controls.laser.show_light(Light.UNKNOWN)
        self._controls.show_rig(rig)
        self._controls.simulated.setVisible(False)
        self._set_mode(Mode.NO_RIG)
        self._setup.forget_rig()
        if not self._loss:
            self._message.say("")
        self._connect(faults)

    def record(self, name: str = "", changes: Mapping[str, object] | None = None) -> Path | None:
        """The experiment as it is set; or with `changes` to the live view, one frame a point."""
        if not self._setup.commit():
            return None
        recording = self._setup.recording
        settings = self._setup.asked()
        try:
            path = recording.next_path(name)
            pending = self._pending_result(path) if changes is None else None
        except (AcquisitionError, OSError, ValueError) as error:
            self._message.say(describe(error), warn=True)
            return None
        frames = recording.frame_count()
        if changes is not None:
            settings = {**in_first_colour(settings), **changes}
            frames = 1
            self._setup.come_back_from(changes)
        if pending:
            self.result_wanted.emit(pending)
        keep_in = pending.folder if pending else None
        found = self._setup.cells.file_for_found()
        command = messages.Start(settings, path, frames, keep_in, keep_cells_as=found)
        self._start(Mode.RECORDING, command)
        return path

    def tune(self) -> None:
        """Sweep the galvos with the settings of the live view, which then stays off."""
        if self._setup.commit():
            self._start(Mode.TUNING, messages.Tune(in_first_colour(self._setup.asked())))

    def _pending_result(self, recording: Path) -> PendingResult | None:
        out = self._setup.recording.result_path(recording)
        if out is None or self._file is None:
            return None
        options = self.session.workers.own_orders.options
        return PendingResult(self._file.kind, recording, out, options)

    def _connect(self, faults: dict[str, int], as_loaded: RigFile | None = None) -> None:
        if as_loaded is None:
            self._file = None
            self.calibrations.forget()
        self.status.setText("Opening the rig…")
        self.health.label.clear()
        self.session.send(messages.OpenRig(self._controls.shown_rig, faults, as_loaded))
        self.session.set_busy(True)
        self.rig_changed.emit(None)

    def _choose_rig(self, rig: str) -> None:
        if self.mode.locks_settings:  # it began while the list or its dialog was open
            self._controls.show_rig(self._controls.shown_rig)
            return
        # Only the demo goes on by itself: a change of rig must not light a real laser.
        self._live_once_open = self._demo and self.mode is Mode.LIVE
        self.open(rig, {})

    def _check(self, *, exercise: bool) -> None:
        rig = self._controls.shown_rig
        folder = self._setup.recording.folder_path().absolute()
        self.findings.begin(rig)
        self._live_once_open = False
        self._set_mode(Mode.NO_RIG)
        self.session.send(messages.Check(rig, folder, exercise))
        self._connect({})
        self.status.setText("Checking the rig…")

    def _go_live(self) -> None:
        if self._setup.commit():
            self._restart_live()

    def _snap(self) -> None:
        if self._setup.commit():
            settings = for_live_view(self._setup.asked())
            self._start(Mode.SNAP, messages.Start(settings, frames=1))

    def _restart_live(self) -> None:
        settings = self._setup.asked_of_live()
        self._live_settings = settings | _NO_MOVES
        found = self._setup.cells.file_for_found()
        self._start(Mode.LIVE, messages.Start(settings, keep_cells_as=found))

    def _start(self, mode: Mode, command: messages.Start | messages.Tune) -> None:
        self._message.say("")
        self._set_mode(mode)
        self.session.send(command)

    def _settings_changed(self) -> None:
        if self._refusal == self._message.text():
            self._message.say("")
        if self.mode is Mode.IDLE:
            self._try_settings()
        elif self.mode is Mode.SNAP:
            self._has_untried_change = True  # trying it now would cut the frame short
        elif self.mode is Mode.LIVE and self._setup.asked_of_live() != self._live_settings:
            self._restart_live()
        if problem := self._setup.problem():  # another field is still red
            self._refuse(problem)

    def _try_settings(self) -> None:
        self._has_untried_change = False
        self.session.send(messages.Try(self._setup.asked_without_stimuli()))

    def _refuse(self, reason: str) -> None:
        self._refusal = reason
        self._message.say(reason, warn=True)

    def _mark(self) -> None:
        text = self._controls.marker.text().strip() or "event"
        self.session.send(messages.Mark(text))
        self._message.say(f"Marked: {text}")

    def _stop(self) -> None:
        if not self._controls.shown_rig:
            return
        self._live_once_open = False
        is_given_up = self.session.host is None or self._answered == self.session.last_number
        self.session.send(messages.Stop())
        if self.mode.is_running:
            self.status.setText("Stopping…")
        if self.mode in (Mode.LIVE, Mode.SNAP):
            self._set_mode(Mode.IDLE)  # at once, so that a change of setting cannot restart it
        elif self.mode is Mode.NO_RIG and is_given_up:
            self._connect({}, self._file)  # which is the only way to reach its lasers

    def _set_mode(self, mode: Mode) -> None:
        self.mode = mode
        controls = self._controls
        controls.live.setEnabled(mode is Mode.IDLE)
        for start in (controls.snap, controls.record):
            start.setEnabled(mode in (Mode.IDLE, Mode.LIVE))
        controls.mark.setEnabled(mode is Mode.RECORDING)
        for widget in (controls.rig, self.findings.exercise):
            widget.setEnabled(not mode.locks_settings)
        controls.check.setEnabled(not mode.locks_settings and bool(controls.shown_rig))
        self._setup.set_enabled(not mode.locks_settings)
        self.session.set_busy(mode.is_running)
        self.mode_changed.emit(mode)

    def _receive(self, message: object) -> None:
        match message:
            case Report() if message.analysis in self.session.workers.own_orders.options:
                self.health.note_picture(message.gathered_s)
            case Progress():
                self._show_progress(message)
            case messages.RigOpened(number=self.session.opening_number):
                self._rig_opened(message)
            case messages.RigClosed():
                self._rig_closed(message)
            case messages.Planned() if self.mode is not Mode.NO_RIG:
                self._setup.show_plan(message.plan)
            case messages.Started():
                self._running = message
                self.health.begin()
                if warnings := message.plan.signals.warnings:
                    self._message.say(" ".join(warnings), warn=True)
            case Finding():
                self.findings.add(message)
                if message.part == REPORT:  # Esc may have closed the dialog
                    self._message.say(self.findings.summary(), warn=not self.findings.all_good)
            case messages.Ended():
                self._run_ended(message)
            case messages.Refused():
                self._show_refusal(message)
            case messages.HostState(number=self.session.last_number):
                self._follow(message)
            case WorkerReady():
                self.device.setText(f"Computing on {message.device}")
            case PictureLost():
                self._picture_lost(message)

    def _rig_closed(self, closed: messages.RigClosed) -> None:
        self._controls.laser.show_rig(None)
        origin = closed.file.origin
        if closed.problem:
            self._may_be_lit[origin] = f"The light of {origin} may be on: {closed.problem}."
            self._message.say(self._may_be_lit[origin], warn=True)
        elif self._may_be_lit.pop(origin, None):
            self._message.say(f"The light of {origin} is now off.")

    def _rig_opened(self, opened: messages.RigOpened) -> None:
        self._file = opened.file
        rig = opened.file.rig
        self._controls.simulated.setVisible(rig.simulated)
        self._controls.laser.show_rig(rig)
        self._controls.laser.show_light(Light.OFF)
        self.rig_changed.emit(opened.file)  # first, since its panel may add settings
        is_reconnected = self._setup.has_rig_like(rig)
        self._setup.show_rig(rig, opened.positions, has_focus=opened.has_focus)
        if not is_reconnected:
            self.settings_begun.emit(opened.file)
        self.status.setText("Ready")
        if not self.device.text():
            self.device.setText("Starting the reconstruction…")
        self._tell_what_is_dark(opened.file)
        self.calibrations.restore_to(self._controls.shown_rig, opened.file.rig)
        if self._live_once_open and rig.simulated:
            self._restart_live()
        else:
            self._set_mode(Mode.IDLE)
            self._try_settings()

    def _tell_what_is_dark(self, opened: RigFile) -> None:
        """Opening a rig makes it dark, but says nothing of another that could not be closed."""
        was_unsure = self._may_be_lit.pop(opened.origin, "")
        sentences = list(self._may_be_lit.values())
        if self._loss or was_unsure:
            has_light = opened.rig.lasers or opened.rig.shutter
            state = "open again, and dark" if has_light else "open again"
            sentences += [self._loss or was_unsure, f"{opened.rig.name} is {state}."]
        self._loss = ""
        if sentences:
            self._message.say(" ".join(sentences), warn=True)

    def _show_refusal(self, refused: messages.Refused) -> None:
        if isinstance(refused.command, messages.Start | messages.Try):
            self._setup.mark_refused(refused.message)
        elif isinstance(refused.command, messages.Check):
            self.findings.add(Finding("check", False, refused.message))
        sentences = [*self._may_be_lit.values(), self._loss, refused.message]
        self._refuse(" ".join(filter(None, sentences)))

    def _show_progress(self, progress: Progress) -> None:
        if self._running is None:
            return
        path = self._running.command.path
        self._controls.laser.show_light(progress.light, progress.laser_mw)
        if progress.state is State.RUNNING or progress.frames:
            self._setup.moves.note_made(self._running.command.settings)
        if self.mode is Mode.NO_RIG:
            return
        doing = "Snap" if self._running.command.frames else "Live"
        if path:
            doing = f"Recording {path.name}"
        if progress.state is not State.RUNNING:
            doing = progress.state.capitalize()
        doing = self._running.command.title or doing
        planned = f" of {progress.planned_frames}" if progress.planned_frames else ""
        self.status.setText(f"{doing}: {progress.frames}{planned} frames. {progress.warning}")
        if path or not self._running.command.frames:
            self.health.show(progress, self._running.plan)
        else:
            self.health.label.clear()  # a snap has no rates

    def _run_ended(self, ended: messages.Ended) -> None:
        self._show_progress(ended.progress)
        was_snap = self._running is not None and self._running.command.frames is not None
        self._running = None
        if self.mode is Mode.TUNING:  # which reports its own failures
            return
        status = ended.outcome.status
        if ended.path:
            warn = status is Status.FAILED or bool(ended.outcome.reason)
            warn = warn or bool(ended.outcome.warnings)
            self._message.say(describe_recording(ended.path, ended.outcome), warn=warn)
            self.recorded.emit(ended.path, status)
        elif was_snap and status not in (Status.COMPLETE, Status.STOPPED):
            self._message.say(f"The snap failed: {ended.outcome.reason}", warn=True)
        elif status is Status.FAILED:
            self._message.say(f"The live view failed: {ended.outcome.reason}", warn=True)

    def _follow(self, state: messages.HostState) -> None:
        running = state.running
        self._answered = state.number
        self.findings.finish()
        if self._running is None:
            self._controls.laser.show_light(state.light)
        if not state.rig_open:
            self.status.setText("No rig is open")
            self.session.set_busy(False)
            mode = Mode.NO_RIG
        elif running is None:
            mode = Mode.IDLE
            has_ended = self.mode is Mode.TUNING or self.status.text() == "Stopping…"
            if has_ended and self._running is None:
                self.status.setText("Ready")
        elif running.path:
            mode = Mode.RECORDING
        else:
            mode = Mode.SNAP if running.frames else Mode.LIVE
        if mode is not self.mode:
            self._set_mode(mode)
        if mode is Mode.IDLE and self._has_untried_change:
            self._try_settings()
        if running and mode is Mode.LIVE and state.positions:  # it has settled
            self._put_back_refused_change(running.settings | _NO_MOVES)
        if state.positions:
            self._setup.show_positions(state.positions)

    def _put_back_refused_change(self, running: dict[str, Any]) -> None:
        self._setup.moves.forget()  # each was made or refused
        if running != self._live_settings:
            asked = self._live_settings
            self._live_settings = running
            self._setup.put_back(running, asked)

    def _microscope_died(self, worth_reopening: bool) -> None:
        loss = "The microscope's process ended unexpectedly."
        if self._running and (path := self._running.command.path):
            loss += f" {path} was interrupted; the job recover repairs it."
            self._setup.come_back_from(["focus_um"])  # a stack may have left it anywhere
        self._loss = self._loss or loss
        self._running = None
        self._live_once_open = False
        self._controls.laser.show_light(Light.UNKNOWN)
        self._set_mode(Mode.NO_RIG)
        if worth_reopening:
            advice = "Reconnecting, to turn the lasers off…"
            self._connect({}, self._file)
        else:
            advice = "It keeps doing so. Check that the laser is off; Stop tries again."
            self.status.setText("No rig is open")
            self.findings.finish()
        self._message.say(f"{self._loss} {advice}", warn=True)

    def _microscope_silent(self) -> None:
        self._controls.laser.show_light(Light.UNKNOWN)
        self.health.label.clear()
        self.status.setText("The microscope is not answering. Stop replaces its process.")

    def _picture_lost(self, lost: PictureLost) -> None:
        if lost.is_replaced:
            self.device.setText("Restarting the reconstruction…")
        else:
            self.device.setText("No reconstruction")
            self._message.say("The live reconstruction keeps ending unexpectedly.", warn=True)
