"""The calibrations that were made in the window, which a rig keeps when it reconnects."""

from typing import Any

from PySide6.QtCore import QObject, Signal

from acquisition.errors import AcquisitionError
from acquisition.rig import Rig
from app.errors import describe
from app.gui.session import Session
from app.gui.widgets import MessageLabel
from app.live import messages
from app.rigs.editing import earlier_in_file, earlier_unsaved, is_editable, save_in_rig
from app.rigs.files import calibrated
from app.rigs.previous import TUNING_KEY, name_of


class Calibrations(QObject):
    """Those made since the rig's file was read."""

    retuned = Signal(object)  # the Rig as it is with its galvos' new tuning

    def __init__(self, session: Session, message: MessageLabel) -> None:
        super().__init__()
        self._session = session
        self._message = message
        self._made: list[dict[str, Any]] = []
        self._name = ""  # of the rig
        self._as_read: Rig | None = None

    def forget(self) -> None:
        """A rig's file is about to be read anew."""
        self._made.clear()
        self._as_read = None

    def restore_to(self, name: str, as_read: Rig) -> None:
        """That rig has opened, or has reconnected."""
        self._name = name
        self._as_read = as_read
        for values in self._made:
            self._session.send(messages.Calibrate(values))
        if any(TUNING_KEY in values for values in self._made):
            self._tell_tuning()

    def use(self, what: str, values: dict[str, Any]) -> None:
        """From now on. They are kept in the rig's file, if it has one."""
        rig = self._name
        self._made.append(values)
        self._session.send(messages.Calibrate(values))
        if TUNING_KEY in values:
            self._tell_tuning()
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

    def revert(self) -> None:
        """Bring back the response, pose or tuning that was replaced last."""
        if self._as_read is None:
            return
        try:
            if is_editable(self._name):
                values = earlier_in_file(self._name)
            else:
                values = earlier_unsaved(self._as_read, self._made)
        except (AcquisitionError, OSError) as error:
            self._message.say(describe(error), warn=True)
            return
        self.use(f"earlier {name_of(values)}", values)

    def _tell_tuning(self) -> None:
        if rig := self._as_read:
            for values in self._made:
                # The files of an alignment have no bearing on it, and may be gone.
                if not values.keys() & rig.calibration_files.keys():
                    rig = calibrated(rig, values)
            self.retuned.emit(rig)
