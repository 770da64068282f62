"""What the buttons ask of the microscope, and how the window follows its answers."""

from enum import Enum, auto
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal

from acquisition.accounting import Status
from acquisition.errors import AcquisitionError
from acquisition.progress import Light, Progress, State
from acquisition.settings import for_live_view
from app.errors import describe
from app.gui.controls import ControlBar
from app.gui.findings_dialog import FindingsDialog
from app.gui.live.health import Health
from app.gui.live.setup import Setup
from app.gui.session import Session
from app.gui.widgets import MessageLabel, plain_label
from app.jobs.check import Finding
from app.live import messages
from app.live.scans import ScanPicture
from app.live.volumes import VolumePicture
from app.live.worker import PreviewFailed, WorkerReady
from app.rigs.editing import is_editable, save_in_rig
from app.wording import describe_recording


class Mode(Enum):
    """What the user last asked for, until the microscope has answered everything."""

    NO_RIG = auto()
    IDLE = auto()
    LIVE = auto()
    RECORDING = auto()


class Desk(QObject):
    mode_changed = Signal(object)
    recorded = Signal(object, object)  # the file, and its Status

    def __init__(
        self, controls: ControlBar, setup: Setup, message: MessageLabel, demo: bool
    ) -> None:
        super().__init__(controls)
        self._controls, self._setup, self._message = controls, setup, message
        self._demo = self._live_once_open = demo
        self._running: messages.Started | None = None
        self._asked: dict[str, Any] = {}  # of the live view
        self._refused = False
        self.mode = Mode.NO_RIG
        self.status, self.device = plain_label(), plain_label("Starting the reconstruction…")
        self.health, self.findings = Health(), FindingsDialog(controls)
        self.session = Session(self)
        self.session.received.connect(self._receive)
        self.session.died.connect(self._process_died)
        controls.rig_chosen.connect(self._choose_rig)
        controls.live.clicked.connect(self._go_live)
        controls.stop.clicked.connect(self._stop)
        controls.record.clicked.connect(lambda: self.record())
        controls.mark.clicked.connect(self._mark)
        controls.check.clicked.connect(self._check)
        setup.changed.connect(self._settings_changed)

    def open(self, rig: str, faults: dict[str, int]) -> None:
        self._controls.show_rig(rig)
        self._controls.simulated.setVisible(False)
        self._setup.show_rig(None, {})
        self._set_mode(Mode.NO_RIG)
        self.status.setText("Opening the rig…")
        self._message.say("")
        self.session.send(messages.OpenRig(rig, faults))

    def record(self, name: str = "", changes: dict[str, Any] | None = None) -> Path | None:
        """The experiment as it is set; or with `changes` to the live view, one frame a point."""
        recording, settings = self._setup.recording, self._setup.values()
        try:
            path = recording.next_path(name)
        except OSError as error:
            self._message.say(describe(error), warn=True)
            return None
        frames = recording.frames.value() or None
        if changes is not None:
            settings, frames = for_live_view(settings) | changes, 1
        self._message.say("")
        self._set_mode(Mode.RECORDING)
        self.session.send(messages.Start(settings, path, frames))
        return path

    def calibrate(self, what: str, values: dict[str, Any]) -> None:
        """Use them from now on, and keep them in the rig file if there is one."""
        rig = self._controls.shown_rig
        self.session.send(messages.Calibrate(values))
        try:
            if is_editable(rig):
                save_in_rig(rig, values)
                self._message.say(f"Now using the {what}, and saved it in {rig}.")
            else:
                self._message.say(
                    f"Now using the {what}, until the rig is closed: {rig} is built in. "
                    "`photonloom init` makes a copy that can keep it."
                )
        except (AcquisitionError, OSError) as error:
            self._message.say(
                f"Now using the {what}, but it was not saved: {describe(error)}", warn=True
            )

    def _choose_rig(self, rig: str) -> None:
        # Only the demo goes on by itself: a change of rig must not light a real laser.
        self._live_once_open = self._demo and self.mode is Mode.LIVE
        self.open(rig, {})

    def _check(self) -> None:
        rig = self._controls.shown_rig
        self.findings.begin(rig)
        self._live_once_open = False
        self.session.send(messages.Check(rig, self._setup.recording.folder_path().absolute()))
        self.open(rig, {})

    def _go_live(self) -> None:
        self._message.say("")
        self._set_mode(Mode.LIVE)
        self._asked = for_live_view(self._setup.values())
        self.session.send(messages.Start(self._asked))

    def _settings_changed(self) -> None:
        if self.mode is Mode.IDLE:
            if self._refused:
                self._message.say("")
            self._refused = False
            self.session.send(messages.Try(self._setup.values()))
        elif self.mode is Mode.LIVE and for_live_view(self._setup.values()) != self._asked:
            self._go_live()

    def _mark(self) -> None:
        text = self._controls.marker.text().strip() or "event"
        self.session.send(messages.Mark(text))
        self._message.say(f"Marked: {text}")

    def _stop(self) -> None:
        self._live_once_open = False
        self.session.send(messages.Stop())
        if self.mode is Mode.LIVE:
            self._set_mode(Mode.IDLE)  # at once, so that a change of setting cannot restart it

    def _set_mode(self, mode: Mode) -> None:
        self.mode, controls = mode, self._controls
        controls.live.setEnabled(mode is Mode.IDLE)
        controls.record.setEnabled(mode in (Mode.IDLE, Mode.LIVE))
        controls.mark.setEnabled(mode is Mode.RECORDING)
        for widget in (controls.rig, controls.check):
            widget.setEnabled(mode is not Mode.RECORDING)
        self._setup.set_enabled(mode is not Mode.RECORDING)
        self.session.set_busy(mode in (Mode.LIVE, Mode.RECORDING))
        self.mode_changed.emit(mode)

    def _receive(self, message: object) -> None:
        match message:
            case ScanPicture() | VolumePicture():
                self.health.note_picture(message.gathered_s)
            case Progress():
                self._show_progress(message)
            case messages.RigOpened():
                self._rig_opened(message)
            case messages.Planned():
                self._setup.show_plan(message.plan)
            case messages.Started():
                self._running = message
                self.health.begin()
            case Finding():
                self.findings.add(message)
            case messages.Ended():
                self._run_ended(message)
            case messages.Refused():
                self._refused = True
                self._message.say(message.message, warn=True)
            case messages.Standing(commands=self.session.commands_sent):
                self._follow(message)
            case WorkerReady():
                self.device.setText(f"Computing on {message.device}")
            case PreviewFailed():
                self._message.say(f"No live picture: {message.message}", warn=True)

    def _rig_opened(self, opened: messages.RigOpened) -> None:
        self._controls.simulated.setVisible(opened.rig.simulated)
        self._controls.laser.show_light(Light.OFF)
        self._setup.show_rig(opened.rig, opened.positions)
        self.status.setText("Ready")
        self.health.label.clear()
        if self._live_once_open and opened.rig.simulated:
            self._go_live()
        else:
            self.session.send(messages.Try(self._setup.values()))

    def _show_progress(self, progress: Progress) -> None:
        assert self._running
        plan, path = self._running.plan, self._running.path
        self._controls.laser.show_light(progress.light, progress.laser_mw)
        doing = f"Recording {path.name}" if path else "Live"
        if progress.state is not State.RUNNING:
            doing = progress.state.capitalize()
        planned = f" of {progress.planned_frames}" if progress.planned_frames else ""
        self.status.setText(f"{doing}: {progress.frames}{planned} frames. {progress.warning}")
        self.health.show(progress, plan.frame_period_s)

    def _run_ended(self, ended: messages.Ended) -> None:
        self._show_progress(ended.progress)
        self._running = None
        status = ended.outcome.status
        if ended.path:
            warn = status is Status.FAILED or bool(ended.outcome.reason)
            self._message.say(describe_recording(ended.path, ended.outcome), warn=warn)
            self.recorded.emit(ended.path, status)
        elif status is Status.FAILED:
            self._message.say(f"The live view failed: {ended.outcome.reason}", warn=True)

    def _follow(self, standing: messages.Standing) -> None:
        running = standing.running
        if not standing.rig_open:
            self.status.setText("No rig is open")
            self._controls.laser.show_light(Light.UNKNOWN)
            self._set_mode(Mode.NO_RIG)
        elif running is None:
            self._set_mode(Mode.IDLE)
        else:
            self._set_mode(Mode.RECORDING if running.path else Mode.LIVE)
            if not running.path and running.settings != self._asked:  # a change was refused
                self._asked = running.settings
                self._setup.settings.show_values(running.settings)
                self._setup.sweeps.show_values(running.settings)

    def _process_died(self, name: str) -> None:
        advice = "Restart Photonloom."
        if name == "microscope":
            self._controls.laser.show_light(Light.UNKNOWN)
            self._set_mode(Mode.NO_RIG)
            advice = "Check that the laser is off, restart Photonloom, and recover any recording."
        self._message.say(f"The {name} process has ended unexpectedly. {advice}", warn=True)
