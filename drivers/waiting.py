"""Polling a device, with a timeout."""

import time
from collections.abc import Callable

_POLL_S = 0.005


def wait_for(condition: Callable[[], bool], timeout_s: float) -> bool:
    """Return whether the condition became true in time."""
    deadline_s = time.monotonic() + timeout_s
    while not condition():
        left_s = deadline_s - time.monotonic()
        if left_s <= 0:
            return False
        time.sleep(min(left_s, _POLL_S))
    return True
