"""Ctrl-C and its kin as a request to stop, so that work ends in order instead of mid-write."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType
from typing import Any

from app.endings.windows import windows_endings

_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK")  # each system has only some

Handler = Callable[[int, FrameType | None], None]


@dataclass
class StopRequest:
    """Set by a signal, for the work to look at."""

    requested: bool = False


@contextmanager
def stop_requests() -> Iterator[StopRequest]:
    """For a command, which looks at the request and then ends by itself."""
    stop = StopRequest()

    def request(*_: object) -> None:
        stop.requested = True

    numbers = [number for number in _ending_signals() if not _is_under_nohup(number)]
    with _handling(numbers, request), windows_endings(request):
        yield stop


class ScriptGuard:
    """For a script that has a rig open: a signal first ends the run, and then takes its course.

    One that would have killed the script at once raises SystemExit, which closes the devices.
    """

    def __init__(self, end_run: Callable[[], None]) -> None:
        self._end_run = end_run
        self._previous: dict[int, Any] = {}
        self.system_is_ending = False
        self._holding = 0
        self._held: tuple[int, FrameType | None] | None = None

    @contextmanager
    def guarding(self) -> Iterator[None]:
        left_alone = (signal.SIG_IGN, None)  # None is a handler that Python did not install
        handlers = {number: signal.getsignal(number) for number in _ending_signals()}
        self._previous = {
            n: handler for n, handler in handlers.items() if handler not in left_alone
        }
        with _handling(list(self._previous), self._handle), windows_endings(self._end_for_good):
            yield

    @contextmanager
    def uninterrupted(self) -> Iterator[None]:
        """A signal waits for the end of the block, so that none cuts a clean-up short."""
        self._holding += 1
        try:
            yield
        finally:
            self._holding -= 1
            if self._held and not self._holding and _on_main_thread():
                held, self._held = self._held, None
                self._handle(*held)

    def _end_for_good(self) -> None:
        self.system_is_ending = True
        self._end_run()

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if self._holding:
            self._held = number, frame
            return
        with self.uninterrupted():  # a second signal must not re-enter what the first has locked
            self._end_run()
        previous = self._previous[number]
        if previous is signal.SIG_DFL:
            raise SystemExit(128 + number)  # the code that a shell gives for that signal
        previous(number, frame)


def _ending_signals() -> list[int]:
    """Python lets only the main thread handle signals."""
    if not _on_main_thread():
        return []
    return [getattr(signal, name) for name in _SIGNALS if hasattr(signal, name)]


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _is_under_nohup(number: int) -> bool:
    """`nohup` ignores SIGHUP so that a recording outlives its terminal."""
    return signal.Signals(number).name == "SIGHUP" and signal.getsignal(number) is signal.SIG_IGN


@contextmanager
def _handling(numbers: list[int], handler: Handler) -> Iterator[None]:
    previous = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            if _on_main_thread() and signal.getsignal(number) == handler:  # or it was replaced
                signal.signal(number, earlier)
