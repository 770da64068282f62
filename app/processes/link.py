"""Messages between two processes, sent and received by threads so that no caller ever waits.

A pipe on Windows holds only 8 kB, so two processes that both write to one soon block each other.
"""

import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import wait
from typing import Any

if sys.platform == "win32":
    from multiprocessing.connection import PipeConnection as PipeEnd
else:
    from multiprocessing.connection import Connection as PipeEnd

__all__ = ["Backlog", "PipeEnd", "Sender", "Supersedes", "receive_until_closed", "same_kind"]

# Says whether a new message makes one that is still waiting pointless.
Supersedes = Callable[[Any, Any], bool]


def same_kind(*kinds: type) -> Supersedes:
    """For reports of which only the newest matters."""
    return lambda new, old: isinstance(new, kinds) and type(old) is type(new)


class Backlog:
    """Messages that wait their turn, less those that later ones superseded. Thread-safe."""

    def __init__(self, supersedes: Supersedes | None = None, most: int | None = None) -> None:
        """Beyond `most`, it forgets the oldest."""
        self._supersedes = supersedes
        self._waiting: deque[Any] = deque(maxlen=most)
        self._changed = threading.Condition()
        self.closed = False

    def __len__(self) -> int:
        return len(self._waiting)

    def put(self, message: object) -> None:
        with self._changed:
            if self.closed:
                return
            if self._supersedes:
                kept = [old for old in self._waiting if not self._supersedes(message, old)]
                self._waiting = deque(kept, self._waiting.maxlen)
            self._waiting.append(message)
            self._changed.notify()

    def take(self, timeout_s: float | None) -> Any:
        """The oldest, or None if none came in time or no more will."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self.closed, timeout_s)
            return self._waiting.popleft() if self._waiting else None

    def take_all(self) -> list[Any]:
        with self._changed:
            waiting = list(self._waiting)
            self._waiting.clear()
        return waiting

    def close(self) -> None:
        """What is waiting can still be taken."""
        with self._changed:
            self.closed = True
            self._changed.notify_all()


class Sender:
    """The writing end of a pipe."""

    def __init__(self, pipe: PipeEnd, supersedes: Supersedes) -> None:
        self._backlog = Backlog(supersedes)
        self._thread = threading.Thread(target=self._write, args=(pipe,), name="send", daemon=True)
        self._thread.start()

    def send(self, message: object) -> None:
        self._backlog.put(message)

    def close(self, timeout_s: float = 0.0) -> None:
        """The pipe closes once all is sent, which the other end takes as the request to leave."""
        self._backlog.close()
        self._thread.join(timeout_s)

    def _write(self, pipe: PipeEnd) -> None:
        with suppress(OSError), pipe:  # the other end has gone
            while (message := self._backlog.take(None)) is not None:
                pipe.send(message)
        self._backlog.close()


def receive_until_closed(pipe: PipeEnd, deliver: Callable[[Any], None], *process_ends: int) -> None:
    """For a thread. A child that dies as it starts closes no pipe, so give its sentinel too."""
    with suppress(EOFError, OSError), pipe:
        while pipe in wait([pipe, *process_ends]) or pipe.poll():
            deliver(pipe.recv())
