"""Single keys that are pressed in the terminal, read without waiting."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

ReadKeys = Callable[[], str]  # those pressed since the last call

_MOST_BYTES = 64


@contextmanager
def pressed_keys() -> Iterator[ReadKeys | None]:
    """None unless a person is at this program's terminal. Ctrl-C works as ever."""
    if sys.stdin and sys.stdin.isatty() and sys.stderr.isatty() and _is_in_front():
        with _unbuffered():
            yield _read
    else:
        yield None


if sys.platform == "win32":
    import msvcrt
    from contextlib import nullcontext as _unbuffered

    _BEFORE_SPECIAL_KEY = ("\x00", "\xe0")

    def _is_in_front() -> bool:
        return True

    def _read() -> str:
        keys = ""
        while msvcrt.kbhit():
            key = msvcrt.getwch()
            if key in _BEFORE_SPECIAL_KEY:
                msvcrt.getwch()  # the down arrow would pass for a P
            else:
                keys += key
        return keys

else:
    import select
    import termios
    import tty

    def _is_in_front() -> bool:
        """A program in the background that touches its terminal is frozen, with its laser on."""
        try:
            return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
        except OSError:  # the terminal has gone
            return False

    @contextmanager
    def _unbuffered() -> Iterator[None]:
        before = termios.tcgetattr(sys.stdin)
        tty.setcbreak(sys.stdin)
        try:
            yield
        finally:
            if _is_in_front():
                with suppress(termios.error):
                    termios.tcsetattr(sys.stdin, termios.TCSANOW, before)

    def _read() -> str:
        with suppress(OSError):
            if _is_in_front() and select.select([sys.stdin], [], [], 0)[0]:
                return os.read(sys.stdin.fileno(), _MOST_BYTES).decode(errors="ignore")
        return ""
