"""Opening, checking and reconnecting the window's rig, and what that says of its light."""

from pathlib import Path

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QLabel

from acquisition.progress import Light
from app.gui.calibrations import Calibrations
from app.gui.controls import ControlBar
from app.gui.findings_dialog import FindingsDialog
from app.gui.session import Session
from app.gui.widgets import MessageLabel
from app.instrument.check import REPORT, Finding
from app.live import messages
from app.rigs.files import RigFile

NO_RIG_TEXT = "No rig is open"


class RigLink(QObject):
    """Knows which rig is open, and which ones may still be lit since they were not closed."""

    connecting = Signal()

    def __init__(
        self, controls: ControlBar, session: Session, message: MessageLabel, status: QLabel
    ) -> None:
        super().__init__(controls)
        self._controls = controls
        self._session = session
        self._message = message
        self._status = status
        self._loss = ""  # what a dead microscope process cost, until the rig is open again
        self._may_be_lit: dict[str, str] = {}  # why, by the rig that could not be closed
        self.file: RigFile | None = None
        self.findings = FindingsDialog(controls)
        self.calibrations = Calibrations(session, message)

    @property
    def worries(self) -> list[str]:
        """What no other message may hide."""
        return list(filter(None, [*self._may_be_lit.values(), self._loss]))

    def show_choice(self, rig: str) -> None:
        if not self._controls.shown_rig:
            self._controls.laser.show_light(Light.UNKNOWN)
        self._controls.show_rig(rig)
        self._controls.simulated.setVisible(False)

    def open(self, faults: dict[str, int]) -> None:
        """The rig that is shown."""
        if not self._loss:
            self._message.say("")
        self._connect(faults)

    def reconnect(self) -> None:
        """As the rig was loaded, since its file may be half edited by now."""
        self._connect({}, self.file)

    def check(self, folder: Path, *, exercise: bool) -> None:
        rig = self._controls.shown_rig
        self.findings.begin(rig)
        self._session.send(messages.Check(rig, folder, exercise))
        self._connect({})
        self._status.setText("Checking the rig…")

    def show_finding(self, finding: Finding) -> None:
        self.findings.add(finding)
        if finding.part == REPORT:  # Esc may have closed the dialog
            self._message.say(self.findings.summary(), warn=not self.findings.all_good)

    def note_opened(self, file: RigFile) -> None:
        self.file = file
        self._controls.simulated.setVisible(file.rig.simulated)
        self._controls.laser.show_rig(file.rig)
        self._controls.laser.show_light(Light.OFF)

    def tell_what_is_dark(self, opened: RigFile) -> None:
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

    def note_closed(self, closed: messages.RigClosed) -> None:
        self._controls.laser.show_rig(None)
        origin = closed.file.origin
        if closed.problem:
            self._may_be_lit[origin] = f"The light of {origin} may be on: {closed.problem}."
            self._message.say(self._may_be_lit[origin], warn=True)
        elif self._may_be_lit.pop(origin, None):
            self._message.say(f"The light of {origin} is now off.")

    def note_death(self, recording: Path | None, *, worth_reopening: bool) -> None:
        loss = "The microscope's process ended unexpectedly."
        if recording:
            loss += f" {recording} was interrupted; the job recover repairs it."
        self._loss = self._loss or loss
        self._controls.laser.show_light(Light.UNKNOWN)
        if worth_reopening:
            advice = "Reconnecting, to turn the lasers off…"
            self.reconnect()
        else:
            advice = "It keeps doing so. Check that the laser is off; Stop tries again."
            self._status.setText(NO_RIG_TEXT)
            self.findings.finish()
        self._message.say(f"{self._loss} {advice}", warn=True)

    def _connect(self, faults: dict[str, int], as_loaded: RigFile | None = None) -> None:
        if as_loaded is None:
            self.file = None
            self.calibrations.forget()
        self._status.setText("Opening the rig…")
        self._session.send(messages.OpenRig(self._controls.shown_rig, faults, as_loaded))
        self._session.set_busy(True)
        self.connecting.emit()
