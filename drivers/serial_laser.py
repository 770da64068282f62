"""What lasers on a serial port share: every change is read back, and closing goes dark."""

import math
from abc import ABC, abstractmethod

from drivers.connections import closed_on_failure
from drivers.errors import DeviceError
from drivers.serial_line import SerialLine
from drivers.waiting import wait_for

_DARK_TIMEOUT_S = 2.0


class SerialLaser(ABC):
    def __init__(self, line: SerialLine, emission_timeout_s: float) -> None:
        self._line, self._emission_timeout_s = line, emission_timeout_s
        with closed_on_failure(line.close):
            self._greet()
            self.set_emission(False)
            self.description, self.power_range_mw = self._identify()
            if not 0 <= self.power_range_mw[0] < self.power_range_mw[1]:
                raise DeviceError(f"{line.who} gave impossible power limits: it is a reply behind")

    def set_power_mw(self, power_mw: float) -> float:
        accepted_mw = self._write_power_mw(power_mw)
        if not math.isclose(accepted_mw, power_mw, rel_tol=0.02, abs_tol=0.01):
            raise DeviceError(f"{self._line.who} refused {power_mw:g} mW and kept {accepted_mw:g}")
        return accepted_mw

    def set_emission(self, on: bool) -> None:
        if on and (obstacle := self._obstacle()):
            raise DeviceError(f"{self._line.who} cannot emit: {obstacle}")
        self._switch(on)
        reached = self._is_emitting if on else self._is_off
        if not wait_for(reached, self._emission_timeout_s if on else _DARK_TIMEOUT_S):
            self._switch(False)  # or it might light up later, with nobody watching
            raise DeviceError(f"{self._line.who} did not switch {'on' if on else 'off'}")

    def confirm_emission(self) -> None:
        if not self._is_emitting():
            raise DeviceError(f"{self._line.who} went dark: {self._obstacle() or 'no cause given'}")

    def close(self) -> None:
        if self._line.is_open:
            try:
                self.set_emission(False)
            finally:
                self._line.close()

    @abstractmethod
    def _greet(self) -> None:
        """Ask for darkness, and bring echo and prompts to a known state."""

    @abstractmethod
    def _identify(self) -> tuple[str, tuple[float, float]]:
        """The description, and the range of power in mW."""

    @abstractmethod
    def _write_power_mw(self, power_mw: float) -> float: ...

    @abstractmethod
    def _switch(self, on: bool) -> None: ...

    @abstractmethod
    def _is_emitting(self) -> bool: ...

    @abstractmethod
    def _is_off(self) -> bool:
        """Not emitting, and not about to."""

    @abstractmethod
    def _obstacle(self) -> str:
        """Why it could not emit now, or nothing."""


def named_bits(value: int, names: dict[int, str]) -> str:
    bits = [bit for bit in range(value.bit_length()) if value >> bit & 1]
    return ", ".join(names.get(bit, f"fault bit {bit}") for bit in bits)
