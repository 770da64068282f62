"""The laser power's editor, which the colours' own powers override."""

import math

from app.gui.live.colour_powers import ColourPowers
from app.gui.number_editor import NumberEditor
from app.gui.settings_form import SettingsForm


class LaserPower:
    """Keeps the editor from showing a power that is not the one in force."""

    def __init__(self, form: SettingsForm, colours: ColourPowers) -> None:
        self._form = form
        self._colours = colours
        self._least_own_mw = math.inf  # of the colours' powers, while those are in force
        self.was_typed = False  # only then does a 0 darken the colours

    @property
    def darkens_colours(self) -> bool:
        return self.was_typed and self._form.values().get("laser_mw") == 0

    def take_typed(self) -> str:
        """The power that was typed is used. Returns the colours' own, if it replaces them."""
        self.was_typed = True
        self._colours.begin_anew()
        own = self._colours.text()
        if not (own and self._shown_mw() > 0):
            return ""
        self._colours.clear()
        return own

    def show_in_force(self) -> None:
        """While the colours have powers of their own, the field must not show another."""
        editor = self._form.editors.get("laser_mw")
        if isinstance(editor, NumberEditor):
            own = "" if self.darkens_colours or self._colours.problem() else self._colours.text()
            editor.set_overridden(own and f"{own} mW by colour")
            in_force_mw = self._colours.values_mw() if own else ()
            self._least_own_mw = min(filter(None, in_force_mw), default=math.inf)

    def lower_if_hidden(self) -> None:
        """It may now come into force, and nobody has seen it since the colours got their own."""
        if self._shown_mw() > self._least_own_mw:
            self._form.show_values({"laser_mw": self._least_own_mw})

    def _shown_mw(self) -> float:
        return self._form.values().get("laser_mw", 0.0)
