"""The rig that the microscope's process has open."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from acquisition.errors import AcquisitionError
from acquisition.microscope import Microscope
from app.errors import describe
from app.kind import Kind
from app.live import messages
from app.log import log
from app.rigs.devices import open_microscope
from app.rigs.files import RigFile, calibrated, load_rig


class HostedRig:
    """Opens and closes one rig at a time, and tells the window of both."""

    def __init__(self, tell: Callable[[messages.Event], None]) -> None:
        self._tell = tell
        self._devices = ExitStack()
        self._file: RigFile | None = None
        self.microscope: Microscope | None = None

    def opened(self) -> tuple[Kind, Microscope]:
        if self._file is None or self.microscope is None:
            raise AcquisitionError("no rig is open")
        return self._file.kind, self.microscope

    def open(self, number: int, command: messages.OpenRig) -> None:
        self.close()
        file = command.as_loaded or load_rig(command.rig)
        with ExitStack() as devices:
            microscope = devices.enter_context(open_microscope(file, command.faults))
            positions = microscope.accessories.positions()
            self._devices = devices.pop_all()
        self._file = file
        self.microscope = microscope
        has_focus = microscope.accessories.focus is not None
        self._tell(messages.RigOpened(number, file, positions, has_focus))

    def calibrate(self, values: dict[str, Any]) -> None:
        _, microscope = self.opened()
        self.microscope = replace(microscope, rig=calibrated(microscope.rig, values))

    def close(self) -> None:
        file = self._file
        self._file = None
        self.microscope = None
        problem = ""
        try:
            self._devices.close()
        except Exception as error:
            log.exception("closing the rig failed")
            problem = describe(error)
        if file:
            self._tell(messages.RigClosed(file, problem))
