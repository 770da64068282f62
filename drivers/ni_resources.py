"""The terminals, counters and channels of NI cards, and which device of a rig has each."""

import re
from collections.abc import Iterable

from drivers.connections import Connections
from drivers.errors import DeviceError

RANGE_V = 10.0
_LINK = "ni-resources"
_LINES_A_PORT = 8  # PFI0 to PFI7 are port1, and PFI8 to PFI15 are port2


class Resources:
    """Who has what. NI-DAQmx would notice a clash only during a run, and name neither side."""

    def __init__(self) -> None:
        self._owners: dict[tuple[str, str], str] = {}
        self._timed_analog: dict[str, str] = {}  # by card

    def claim(self, device: str, resource: str, owner: str) -> None:
        """A line is the same under either of its names."""
        key = (device.lower(), static_line(resource) or resource.lower())
        first = self._owners.setdefault(key, owner)
        if first != owner:
            raise DeviceError(f"{first} and {owner} both use {resource} of {device}")

    def claim_analog(self, device: str, channel: str, owner: str, *, is_timed: bool) -> None:
        """A timed task takes all the analog outputs of its card."""
        self.claim(device, channel, owner)
        card = device.lower()
        if is_timed:
            self._timed_analog.setdefault(card, owner)
        timed = self._timed_analog.get(card)
        for (its_card, resource), other in self._owners.items():
            if timed and other != timed and its_card == card and resource.startswith("ao"):
                raise DeviceError(
                    f"{timed} is timed, which takes all the analog outputs of {device}, "
                    f"so {other} needs another card"
                )


def resources_of(connections: Connections) -> Resources:
    return connections.shared(_LINK, Resources, close=lambda _: None)


def static_line(terminal: str) -> str | None:
    """A PFI terminal as a line of its port, which it may already be. None if it is neither."""
    if match := re.fullmatch(r"pfi(\d+)", terminal.lower()):
        port, line = divmod(int(match[1]), _LINES_A_PORT)
        return f"port{port + 1}/line{line}"
    if re.fullmatch(r"port[12]/line[0-7]", terminal.lower()):
        return terminal.lower()
    return None


def pfi_terminal(line: str) -> str:
    """The other name of a static line."""
    port, number = map(int, re.findall(r"\d+", line))
    return f"PFI{(port - 1) * _LINES_A_PORT + number}"


def own_names(names: Iterable[str]) -> list[str]:
    """A card's channels as rig files spell them, without the card's name."""
    return [name.partition("/")[2].lower() for name in names]
