"""The window's link to the processes of the microscope and the analyses. Nothing here waits."""

import threading
import time
from dataclasses import dataclass

from PySide6.QtCore import QObject, QTimer, Signal

from acquisition.progress import Progress
from app.live import messages
from app.live.host import start_host
from app.live.mail import LiveMail
from app.live.reports import Report, Tally
from app.live.workers import Choice, Workers
from app.log import log
from app.processes.child import Child
from app.processes.mailbox import Reader
from app.rigs.devices import darken
from app.rigs.files import RigFile

_BUSY_POLL_MS = 25
_IDLE_POLL_MS = 150
_FROZEN_S = 5.0  # a microscope process that takes longer to hear Stop is replaced
_FROZEN_AT_START_S = 60.0  # while it may still be loading its libraries
_SILENT_S = 3.0  # during a run it reports twenty times a second
_MOST_RESTARTS = 3  # in a row, after which a process is left until it is next needed


@dataclass(frozen=True)
class Unfinished:
    """What a kind's preview shows of a frame that is under way."""

    content: object
    run: int


class Session(QObject):
    """Talks to the children. One that dies is replaced, and a rig that it had open is made dark."""

    received = Signal(object)
    microscope_died = Signal(bool)  # whether it is worth opening the rig again
    microscope_silent = Signal()  # during a run

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._mail = LiveMail(for_a_map=True)
        self.host: Child | None = None  # until a rig is wanted
        self.workers = Workers(self._mail)
        self._unfinished = Reader(self._mail.unfinished)
        self._glimpses = Reader(self._mail.glimpses)
        self._host_deaths = 0
        self._last_started: messages.Started | None = None
        self._oldest_run_shown = 0
        self.last_number = 0  # of the commands sent
        self.opening_number = 0  # of the last that opened a rig
        self._open_rig: RigFile | None = None
        self._maybe_lit: list[RigFile] = []  # rigs that were not closed in order
        self._heard_s: float | None = None  # the last news of a run that is under way
        self._stop_number = 0
        self._stop_sent_s: float | None = None  # while the host has not heard it
        self._problems: list[str] = []
        self._closing = threading.Thread(target=self._see_children_out, name="closing")
        self._timer = QTimer(self, interval=_IDLE_POLL_MS)
        self._timer.timeout.connect(self._poll)
        self._timer.start()

    def send(self, command: messages.Command) -> None:
        if not self._timer.isActive():
            return
        self.host = self.host or start_host(self._mail)
        if isinstance(command, messages.OpenRig | messages.Check):
            for file in self._maybe_lit:
                self.send(messages.Darken(file))
        self.last_number += 1
        self.host.send(messages.Numbered(self.last_number, command))
        if isinstance(command, messages.OpenRig):
            self.opening_number = self.last_number
            self._oldest_run_shown = self.last_number
        elif isinstance(command, messages.Stop):
            self._stop_number = self.last_number
            self._stop_sent_s = self._stop_sent_s or time.monotonic()
        elif isinstance(command, messages.Start):
            self.workers.revive()

    def choose(self, kind: str, own: list[Choice], further: list[Choice]) -> None:
        """The analyses to run on the frames of the rig that was opened last."""
        if self._timer.isActive():
            self.workers.choose(kind, self.opening_number, own, further)

    def set_busy(self, busy: bool) -> None:
        interval_ms = _BUSY_POLL_MS if busy else _IDLE_POLL_MS
        if interval_ms != self._timer.interval():  # setting it starts the wait anew
            self._timer.setInterval(interval_ms)

    def close(self) -> None:
        """Ends any run. A thread then waits for the children, and keeps the program alive."""
        if self._timer.isActive():
            if self.last_number:  # or else no rig was ever opened
                self.send(messages.Stop())
            self._timer.stop()
            self._closing.start()

    def wait_closed(self) -> list[str]:
        """For when the window has gone. Returns why a light may still be on."""
        self._closing.join()
        return self._problems

    def _poll(self) -> None:
        if host := self.host:
            was_alive = host.is_alive()
            for event in self._host_events(host):
                self.received.emit(event)
            if not was_alive:
                self._lose_host()
            elif self._heard_s and time.monotonic() - self._heard_s > _SILENT_S:
                self._heard_s = None
                self.microscope_silent.emit()
        if self._timer.isActive():  # an event may have closed the window
            self._pass_on_pictures()

    def _pass_on_pictures(self) -> None:
        for run, content in self._unfinished.take_newest():
            if run >= self._oldest_run_shown:
                self.received.emit(Unfinished(content, run))
        for glimpse in self._glimpses.take_all():
            if glimpse.run >= self.opening_number:
                self.received.emit(glimpse)
        for news in self.workers.news():
            is_outdated = isinstance(news, Report | Tally) and news.run < self._oldest_run_shown
            if not is_outdated:
                self.received.emit(news)

    def _host_events(self, host: Child) -> list[messages.Event]:
        """Also keeps track of which rigs may be lit, and kills a host that has frozen."""
        events = host.messages()
        for event in events:
            if isinstance(event, Progress):
                self._heard_s = time.monotonic()
            elif isinstance(event, messages.Started):
                self._note_started(event)
            elif isinstance(event, messages.Ended):
                self._heard_s = None
            elif isinstance(event, messages.StopHeard):
                is_last_stop = event.number == self._stop_number
                self._stop_sent_s = None if is_last_stop else time.monotonic()
            elif isinstance(event, messages.RigOpened):
                self._open_rig = event.file
                self._host_deaths = 0
                if self._timer.isActive():
                    self.workers.revive()  # no sooner, or it would slow the window and the rig
                self._note_dark(event.file)
            elif isinstance(event, messages.RigClosed):
                self._open_rig = None
                self._note_dark(event.file)
                if event.problem:
                    self._maybe_lit.append(event.file)
        patience_s = _FROZEN_S if self._open_rig else _FROZEN_AT_START_S
        if self._stop_sent_s and time.monotonic() - self._stop_sent_s > patience_s:
            log.error("the microscope process did not hear Stop within %g s", patience_s)
            self._stop_sent_s = None
            host.kill()
        return events

    def _note_started(self, started: messages.Started) -> None:
        """Pictures of earlier runs are no longer shown, unless a live view only changed a setting.

        Otherwise there would be no picture for as long as a key is held to focus.
        """
        last = self._last_started
        self._last_started = started
        was_live = last is not None and not last.command.path and last.number > self._stop_number
        if started.command.path or not was_live:
            self._oldest_run_shown = max(self._oldest_run_shown, started.number)

    def _note_dark(self, file: RigFile) -> None:
        self._maybe_lit = [other for other in self._maybe_lit if other.origin != file.origin]

    def _lose_host(self) -> None:
        if self._open_rig:
            self._maybe_lit.append(self._open_rig)
        self.host = None
        self._open_rig = None
        self._stop_sent_s = None
        self._heard_s = None
        self._host_deaths += 1
        self.microscope_died.emit(self._host_deaths <= _MOST_RESTARTS)

    def _see_children_out(self) -> None:
        self.workers.close()
        if host := self.host:
            host.dismiss()
            while self._stop_sent_s and host.is_alive():
                time.sleep(_BUSY_POLL_MS / 1e3)
                self._host_events(host)
            host.wait()
            self._host_events(host)
        for file in filter(None, [*self._maybe_lit, self._open_rig]):
            if problem := darken(file):
                self._problems.append(f"the light of {file.origin} may still be on: {problem}")
        log.info("closed: %s", "; ".join(self._problems) or "every laser is off")
        self._mail.remove()
