"""What the window asks of the live reconstruction."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LiveChoices:
    method: str = "s2ism"
    exclude: tuple[int, ...] = ()  # elements of the detector
    slices: bool = False  # whether the whole aligned volume is wanted
    network: bool = False
    destripe: bool = False
