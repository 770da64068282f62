"""The window's link to the microscope and reconstruction processes, as Qt signals."""

from PySide6.QtCore import QObject, QTimer, Signal

from app.live.choices import LiveChoices
from app.live.host import Host
from app.live.messages import Command
from app.live.worker import Worker

_BUSY_POLL_MS = 25
_IDLE_POLL_MS = 150


class Session(QObject):
    received = Signal(object)
    died = Signal(str)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._worker = Worker(load_pytorch=True)
        self._host = Host(self._worker.mail)
        self.commands_sent = 0
        self._mourned: set[str] = set()
        self._timer = QTimer(self, interval=_IDLE_POLL_MS)
        self._timer.timeout.connect(self._poll)
        self._timer.start()

    def send(self, command: Command) -> None:
        self.commands_sent += 1
        self._host.send(command)

    def choose(self, choices: LiveChoices) -> None:
        self._worker.mail.choices.put(choices)

    def set_busy(self, busy: bool) -> None:
        self._timer.setInterval(_BUSY_POLL_MS if busy else _IDLE_POLL_MS)

    def close(self) -> None:
        if self._timer.isActive():
            self._timer.stop()
            self._host.close()
            self._worker.close()

    def _poll(self) -> None:
        mail = self._worker.mail
        for message in (
            *self._host.events(),
            mail.ready.take(),
            mail.raw.take(),
            mail.pictures.take(),
        ):
            if message is not None:
                self.received.emit(message)
        for name, process in (("microscope", self._host), ("reconstruction", self._worker)):
            if name not in self._mourned and not process.is_alive():
                self._mourned.add(name)
                self.died.emit(name)
