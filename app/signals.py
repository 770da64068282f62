"""Ctrl-C and its kin as a request to stop, so that work ends in order instead of mid-write."""

import ctypes
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")  # each system has only some
_CONSOLE_ENDINGS = (2, 5, 6)  # Windows' codes for its window closing, log-off and shutdown
_CONSOLE_GRACE_S = 4.5  # Windows ends the process after 5 s, whatever it is doing


@dataclass
class StopRequest:
    requested: bool = False


@contextmanager
def stop_requests() -> Iterator[StopRequest]:
    stop = StopRequest()

    def request(*_: object) -> None:
        stop.requested = True

    numbers = [getattr(signal, name) for name in _SIGNALS if hasattr(signal, name)]
    # `nohup` ignores SIGHUP so that a recording outlives its terminal.
    kept = [n for n in numbers if n.name == "SIGHUP" and signal.getsignal(n) is signal.SIG_IGN]
    previous = {number: signal.signal(number, request) for number in numbers if number not in kept}
    try:
        with _console_close(request):
            yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def console_handler(
    request: Callable[[], None], finished: threading.Event
) -> Callable[[int], bool]:
    """Windows ends the process as soon as this returns, so it waits for the clean-up."""

    def handle(event: int) -> bool:
        if event not in _CONSOLE_ENDINGS:
            return False  # Ctrl-C and Ctrl-Break go on to become signals
        request()
        finished.wait(_CONSOLE_GRACE_S)
        return True

    return handle


@contextmanager
def _console_close(request: Callable[[], None]) -> Iterator[None]:
    if sys.platform == "win32":
        finished = threading.Event()
        handler = ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_uint)(
            console_handler(request, finished)
        )
        ctypes.windll.kernel32.SetConsoleCtrlHandler(handler, True)
        try:
            yield
        finally:
            finished.set()
            ctypes.windll.kernel32.SetConsoleCtrlHandler(handler, False)
    else:
        yield
