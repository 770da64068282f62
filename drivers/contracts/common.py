"""What the contracts share."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from drivers.connections import Connections

DIGITAL_LINES = ("port0/line2", "port0/line0", "port0/line1")  # a gate, and two triggers
PATIENCE_S = 30.0

Reading = Callable[[], float]
Action = Callable[[], None]


@contextmanager
def connect(driver: Any, /, **keys: Any) -> Iterator[Any]:
    """Open a driver's class from its own keys in a rig file's table, and close it afterwards.

    A DAQ is told that the rig uses `DIGITAL_LINES`.
    """
    options = driver.Options(**keys)
    with ExitStack() as closing:
        device = driver(options, Connections(closing, DIGITAL_LINES))
        closing.callback(device.close)
        yield device


def expect(what: str, found: object, expected: object) -> None:
    assert found == expected, f"{what}: expected {expected}, but found {found}"
