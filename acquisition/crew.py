"""A run's threads, and what they share: its state, its errors and whether it is to end."""

import logging
import threading
from collections.abc import Callable

from acquisition.errors import AcquisitionError
from acquisition.progress import State
from drivers.errors import DeviceError

_JOIN_TIMEOUT_S = 60.0

_log = logging.getLogger("photonloom")


class Crew:
    """A failure on any of its threads is noted, and asks the run to end."""

    def __init__(self) -> None:
        self.state = State.READY
        self.errors: list[str] = []
        self.end_requested = threading.Event()
        self._woken = threading.Event()

    def must_end(self) -> bool:
        # A script that ends, or dies, without stopping its run must not leave the laser on.
        return self.end_requested.is_set() or not threading.main_thread().is_alive()

    def goes_on_after(self, pause_s: float) -> bool:
        """For the run's own thread. `wake` and the request to end cut the pause short."""
        if not self.must_end():
            self._woken.wait(pause_s)
            self._woken.clear()
        return not self.must_end()

    def wake(self) -> None:
        self._woken.set()

    def request_end(self) -> None:
        if not self.end_requested.is_set():  # a second signal may have interrupted this very call
            self.end_requested.set()
            self.wake()

    def spawn(self, name: str, work: Callable[[], None]) -> threading.Thread:
        # Daemons: a driver stuck in a vendor's library must not keep the process alive.
        thread = threading.Thread(target=self.attempt, args=(work,), name=name, daemon=True)
        thread.start()
        return thread

    def join(self, threads: list[threading.Thread]) -> None:
        for thread in threads:
            thread.join(_JOIN_TIMEOUT_S)
            if thread.is_alive():
                self.errors.append(f"{thread.name} did not stop within {_JOIN_TIMEOUT_S:.0f} s")

    def attempt(self, step: Callable[[], None]) -> None:
        try:
            step()
        except BaseException as error:
            self.fail(error)

    def fail(self, error: BaseException) -> None:
        where = threading.current_thread().name
        reason = str(error)
        if not isinstance(error, AcquisitionError | DeviceError):
            reason = f"unexpected {type(error).__name__} in '{where}': {reason}"
        self.errors.append(reason)
        self.request_end()
        _log.error("the run failed in its thread '%s'", where, exc_info=error)
