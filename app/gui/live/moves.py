"""The positions that were typed but not yet gone to. All others follow the devices."""

from collections.abc import Mapping
from typing import Any

from acquisition.accessories import Positions
from acquisition.rig import Rig

MOVABLE = tuple(Positions.model_fields)
_JITTER_UM = 0.1  # that a stage's reading may wander without having been moved


def shown_place(positions: Positions) -> dict[str, float]:
    """As the editors show them."""
    return {name: round(at, 3) for name, at in positions.given().items()}


class Moves:
    """A typed position waits for the next run, unless a hand moves its device first."""

    def __init__(self) -> None:
        self._typed: dict[str, float] = {}
        self._found_when_typed: dict[str, float] = {}

    def begin(
        self, rig: Rig, found: Positions, kept: Mapping[str, Any], has_focus: bool
    ) -> dict[str, float]:
        """Where the devices are, except for those that the next run has to move."""
        shown = shown_place(found)
        wanted = dict(self._typed)
        # Reconnecting resets simulated devices, and the FPGA's outputs.
        was_reset = {name for name in MOVABLE if rig.simulated or name not in shown}
        wanted |= {name: kept[name] for name in was_reset & kept.keys()}
        if not kept and rig.settings.focus_um is not None:
            wanted["focus_um"] = rig.settings.focus_um
        if has_focus:
            shown.setdefault("focus_um", 0.0)  # a piezo that has had no voltage yet
        self.forget()
        for name in wanted.keys() & shown.keys():
            self.ask(name, wanted[name])
            shown[name] = wanted[name]
        return shown

    def ask(self, name: str, position: float) -> None:
        self._typed[name] = position
        self._found_when_typed.pop(name, None)

    def drop(self, name: str) -> None:
        self._typed.pop(name, None)

    def as_settings(self) -> dict[str, Any]:
        """None leaves a device where it is, whatever the rig's starting settings say."""
        return dict.fromkeys(MOVABLE) | self._typed

    def note_made(self, settings: Mapping[str, Any]) -> None:
        """A run with these settings has made its moves."""
        self._typed = {name: to for name, to in self._typed.items() if settings.get(name) != to}

    def forget(self) -> None:
        self._typed.clear()

    def follow(self, positions: Positions) -> dict[str, float]:
        """Take a reading of the devices, and return the positions to show."""
        found = positions.given()
        for name in self._typed.keys() & found.keys():
            when_typed = self._found_when_typed.setdefault(name, found[name])
            if abs(found[name] - when_typed) > _JITTER_UM:
                del self._typed[name]
        shown = shown_place(positions)
        return {name: at for name, at in shown.items() if name not in self._typed}
