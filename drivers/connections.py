"""What the real drivers of one rig have in common."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from pydantic import BaseModel, ConfigDict

from drivers.errors import DeviceError
from drivers.signals import InputWiring, OutputWiring


class Options(BaseModel):
    """A driver's own keys in its table of the rig file."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Device(Protocol):
    """What every driver offers.

    A driver is a class with an `Options` model, called as `Driver(options, connections)` to
    connect. It raises `DeviceError`, with a message that names the device, for all that fails.
    """

    @property
    def description(self) -> str:
        """What was found at connection, for `photonloom check`."""

    def close(self) -> None:
        """Leave the device safe, and release it. Safe to repeat."""


Shared = TypeVar("Shared")


@dataclass
class Connections:
    """Links that several devices use, such as a Micro-Manager core. They close with the rig."""

    closing: ExitStack
    digital_lines: tuple[str, ...] = ()  # of the DAQ, the lasers' gates first
    gates: int = 1  # how many of those lines are gates, which may be none
    links: dict[str, Any] = field(default_factory=dict)
    outputs: Mapping[str, OutputWiring] = field(default_factory=dict)  # of the DAQ, by name
    inputs: Mapping[str, InputWiring] = field(default_factory=dict)

    def shared(
        self, name: str, make: Callable[[], Shared], close: Callable[[Shared], None]
    ) -> Shared:
        """Return the link of that name, which is made when it is first asked for."""
        if name not in self.links:
            self.links[name] = make()
            self.closing.callback(close, self.links[name])
        return self.links[name]


@contextmanager
def reporting(who: str, *vendor_errors: type[Exception]) -> Iterator[None]:
    """Turn a vendor library's errors into one line that names the device."""
    try:
        yield
    except vendor_errors as error:
        raise DeviceError(f"{who}: {' '.join(str(error).split())}") from None


@contextmanager
def closed_on_failure(close: Callable[[], None]) -> Iterator[None]:
    """Wrap a constructor, so that a device that fails halfway keeps no port or session."""
    with ExitStack() as undo:
        undo.callback(_quietly, close)
        yield
        undo.pop_all()


def _quietly(close: Callable[[], None]) -> None:
    with suppress(DeviceError):  # the error that led here is the one to show
        close()
