"""The powers that are typed for the colours, as one list in the colours' order."""

import re

from acquisition.errors import SettingsError
from acquisition.settings import ExperimentSettings
from acquisition.validation import validated
from app.gui.settings_form import SettingsForm

_STEP = 1.1


class ColourPowers:
    """Reads that list from the Experiment form, and keeps it in step with the ticks."""

    def __init__(self, form: SettingsForm) -> None:
        self._form = form
        self._colours: list[str] = []  # that the list was last meant for
        self._own_mw: dict[str, float] = {}  # also of colours that are no longer ticked

    def begin_anew(self) -> None:
        """The colours or their powers were replaced, so no earlier power may come back."""
        self._colours = self._ticked()
        self._own_mw = {}

    def clear(self) -> None:
        self._form.show_values({"colour_mw": ()})

    def text(self) -> str:
        return self._form.values().get("colour_mw", "").strip()

    def values_mw(self) -> tuple[float, ...]:
        return self._read_for(self._ticked())

    def problem(self) -> str:
        try:
            self.values_mw()
        except SettingsError as error:
            return str(error)
        return ""

    def follow_ticks(self, usual_mw: float) -> None:
        """A tick must not give one colour another's power. A new colour gets the usual one."""
        before = self._colours
        self._colours = self._ticked()
        try:
            powers_mw = self._read_for(before)
        except SettingsError:
            return
        if before and len(powers_mw) == len(before):
            self._own_mw |= dict(zip(before, powers_mw, strict=True))
        elif before or powers_mw:  # they have none of their own, or are still to be matched
            self._own_mw = {}
        if self._own_mw:
            in_order_mw = [self._own_mw.get(name, usual_mw) for name in self._colours]
            self._form.show_values({"colour_mw": in_order_mw})

    def step(self, steps: int) -> None:
        """All go up or down together, so that turning down never raises one."""
        stepped_mw = [float(f"{mw * _STEP**steps:.3g}") for mw in self.values_mw()]
        self._form.show_values({"colour_mw": stepped_mw})

    def _ticked(self) -> list[str]:
        return self._form.values().get("colours", [])

    def _read_for(self, colours: list[str]) -> tuple[float, ...]:
        text = self.text()
        if len(colours) != 1 and re.fullmatch(r"0,\d+", text):
            raise SettingsError(
                f"Their powers: '{text}' could be one power or two; put ; between powers."
            )
        powers = {"colours": colours, "colour_mw": text or ()}
        return validated(ExperimentSettings, powers, "Their powers").colour_mw
