"""The main window: it assembles the panels and passes messages between them and the session."""

from enum import Enum, auto

from PySide6.QtGui import QCloseEvent
from PySide6.QtWidgets import (
    QHBoxLayout,
    QMainWindow,
    QScrollArea,
    QStackedWidget,
    QVBoxLayout,
    QWidget,
)

from acquisition.accounting import Status
from acquisition.errors import AcquisitionError
from acquisition.ism.rig import IsmRig
from acquisition.preview import RawScan
from acquisition.run import Light, Progress, State
from app.errors import describe
from app.gui.controls import ControlBar
from app.gui.file_dialog import FileDialog
from app.gui.findings_dialog import FindingsDialog
from app.gui.ism_view import IsmView
from app.gui.recording_form import RecordingForm
from app.gui.session import Session
from app.gui.settings_form import SettingsForm
from app.gui.transim_view import TransimView
from app.gui.widgets import MessageLabel, plain_label
from app.jobs.check import Finding
from app.live.messages import (
    Check,
    Ended,
    OpenRig,
    Refused,
    RigOpened,
    Standing,
    Start,
    Started,
    Stop,
)
from app.live.pictures import ScanPicture, VolumePicture
from app.live.worker import PreviewFailed, WorkerReady
from app.rigs.calibration import save_calibration
from app.wording import describe_plan, describe_recording


class Mode(Enum):
    """What the user last asked for, until the microscope has answered everything."""

    NO_RIG = auto()
    IDLE = auto()
    LIVE = auto()
    RECORDING = auto()


class MainWindow(QMainWindow):
    def __init__(self, rig: str, faults: dict[str, int], *, live: bool = False) -> None:
        super().__init__()
        self.resize(1280, 720)
        self.controls = ControlBar()
        self.settings = SettingsForm()
        self.recording = RecordingForm()
        self.ism, self.transim = IsmView(), TransimView()
        self.views = QStackedWidget()
        self.message = MessageLabel()
        self.status, self.device = plain_label(), plain_label("Starting the reconstruction…")
        self.accepted = plain_label(wrap=True)
        self.files, self.findings = FileDialog(self), FindingsDialog(self)
        self._lay_out()

        self.session = Session(self)
        self.session.received.connect(self._receive)
        self.session.died.connect(self._process_died)
        self.controls.rig_chosen.connect(self._choose_rig)
        self.controls.live.clicked.connect(self._go_live)
        self.controls.stop.clicked.connect(self._stop)
        self.controls.record.clicked.connect(self._record)
        self.controls.check.clicked.connect(self._check)
        self.controls.files.clicked.connect(self.files.show)
        self.ism.method.currentIndexChanged.connect(
            lambda: self.session.choose_method(self.ism.method.currentData())
        )
        self.ism.save.clicked.connect(self._save_calibration)
        self.settings.changed.connect(self._settings_changed)

        self._demo = self._live_once_open = live
        self._running: Started | None = None
        self._open(rig, faults)

    def closeEvent(self, event: QCloseEvent) -> None:
        self.session.close()
        self.files.shut_down()
        self.files.close()
        self.findings.close()
        event.accept()

    def _lay_out(self) -> None:
        self.addToolBar(self.controls)
        self.views.addWidget(self.ism)
        self.views.addWidget(self.transim)
        side = QScrollArea(widgetResizable=True)
        side.setFrameShape(QScrollArea.Shape.NoFrame)
        side.setFixedWidth(280)
        side.setWidget(forms := QWidget())
        column = QVBoxLayout(forms)
        column.setContentsMargins(0, 0, 0, 0)
        for widget in (self.settings, self.accepted, self.recording):
            column.addWidget(widget)
        column.addStretch()
        self.setCentralWidget(centre := QWidget())
        row = QHBoxLayout(centre)
        row.addWidget(side)
        row.addLayout(right := QVBoxLayout(), stretch=1)
        right.addWidget(self.views, stretch=1)
        right.addWidget(self.message)
        self.statusBar().addWidget(self.status, stretch=1)
        self.statusBar().addPermanentWidget(self.device)

    def _choose_rig(self, rig: str) -> None:
        # Only the demo goes on by itself: a change of rig must not light a real laser.
        self._live_once_open = self._demo and self.mode is Mode.LIVE
        self._open(rig, {})

    def _open(self, rig: str, faults: dict[str, int]) -> None:
        self.controls.show_rig(rig)
        self.controls.simulated.setVisible(False)
        self.setWindowTitle("Photonloom")
        self.settings.load(None)
        self.accepted.clear()
        self._set_mode(Mode.NO_RIG)
        self.status.setText("Opening the rig…")
        self.message.say("")
        self.session.send(OpenRig(rig, faults))

    def _check(self) -> None:
        rig = self.controls.shown_rig
        self.findings.begin(rig)
        self._live_once_open = False
        self.session.send(Check(rig, self.recording.folder_path().absolute()))
        self._open(rig, {})

    def _save_calibration(self) -> None:
        assert self.ism.trusted_pose
        rig = self.controls.shown_rig
        try:
            save_calibration(rig, self.ism.trusted_pose)
        except (AcquisitionError, OSError) as error:
            self.message.say(describe(error), warn=True)
        else:
            self.message.say(f"Saved the calibration to {rig}, for the next time it is opened.")

    def _go_live(self) -> None:
        self.message.say("")
        self._set_mode(Mode.LIVE)
        self.session.send(Start(self.settings.values()))

    def _settings_changed(self) -> None:
        if self.mode is Mode.LIVE:
            self._go_live()

    def _record(self) -> None:
        try:
            path = self.recording.next_path()
        except OSError as error:
            self.message.say(describe(error), warn=True)
            return
        self.message.say("")
        self._set_mode(Mode.RECORDING)
        self.session.send(
            Start(self.settings.values(), path, self.recording.frames.value() or None)
        )

    def _stop(self) -> None:
        self._live_once_open = False
        self.session.send(Stop())
        if self.mode is Mode.LIVE:
            self._set_mode(Mode.IDLE)  # at once, so that a change of setting cannot restart it

    def _set_mode(self, mode: Mode) -> None:
        self.mode = mode
        self.controls.live.setEnabled(mode is Mode.IDLE)
        self.controls.record.setEnabled(mode in (Mode.IDLE, Mode.LIVE))
        for widget in (self.controls.rig, self.controls.check, self.settings, self.recording):
            widget.setEnabled(mode is not Mode.RECORDING)
        self.session.set_busy(mode is not Mode.IDLE)

    def _receive(self, message: object) -> None:
        match message:
            case RawScan():
                self.ism.show_raw(message)
            case ScanPicture():
                self.ism.show_picture(message)
            case VolumePicture():
                self.transim.show_picture(message)
            case Progress():
                self._show_progress(message)
            case RigOpened():
                self._rig_opened(message)
            case Started():
                self._running = message
                self.accepted.setText(describe_plan(message.plan))
            case Finding():
                self.findings.add(message)
            case Ended():
                self._run_ended(message)
            case Refused():
                self.message.say(message.message, warn=True)
            case Standing(commands=self.session.commands_sent):
                self._follow(message)
            case WorkerReady():
                self.device.setText(f"Computing on {message.device}")
            case PreviewFailed():
                self.message.say(f"No live picture: {message.message}", warn=True)

    def _rig_opened(self, opened: RigOpened) -> None:
        rig = opened.rig
        self.setWindowTitle(f"Photonloom: {rig.name}{' (simulated)' * rig.simulated}")
        self.controls.simulated.setVisible(rig.simulated)
        self.controls.laser.show_light(Light.OFF)
        self.settings.load(rig.settings.model_copy(update=opened.positions))
        self.ism.clear()
        self.transim.clear()
        self.views.setCurrentWidget(self.ism if isinstance(rig, IsmRig) else self.transim)
        self.status.setText("Ready")
        if self._live_once_open and rig.simulated:
            self._go_live()

    def _show_progress(self, progress: Progress) -> None:
        assert self._running
        plan, path = self._running.plan, self._running.path
        self.controls.laser.show_light(progress.light, plan.laser_mw)
        doing = f"Recording {path.name}" if path else "Live"
        if progress.state is not State.RUNNING:
            doing = progress.state.capitalize()
        planned = f" of {progress.planned_frames}" if progress.planned_frames else ""
        self.status.setText(f"{doing}: {progress.frames}{planned} frames. {progress.warning}")

    def _run_ended(self, ended: Ended) -> None:
        self._show_progress(ended.progress)
        self._running = None
        status = ended.outcome.status
        if ended.path:
            warn = status is Status.FAILED or bool(ended.outcome.reason)
            self.message.say(describe_recording(ended.path, ended.outcome), warn=warn)
            self.files.file.setText(str(ended.path))
        elif status is Status.FAILED:
            self.message.say(f"The live view failed: {ended.outcome.reason}", warn=True)

    def _follow(self, standing: Standing) -> None:
        running = standing.running
        if not standing.rig_open:
            self.status.setText("No rig is open")
            self.controls.laser.show_light(Light.UNKNOWN)
            self._set_mode(Mode.NO_RIG)
        elif running is None:
            self._set_mode(Mode.IDLE)
        else:
            self._set_mode(Mode.RECORDING if running.path else Mode.LIVE)
            if running.settings != self.settings.values():  # a change was refused
                self.settings.show_values(running.settings)

    def _process_died(self, name: str) -> None:
        advice = "Restart Photonloom."
        if name == "microscope":
            self.controls.laser.show_light(Light.UNKNOWN)
            self._set_mode(Mode.NO_RIG)
            advice = "Check that the laser is off, restart Photonloom, and recover any recording."
        self.message.say(f"The {name} process has ended unexpectedly. {advice}", warn=True)
