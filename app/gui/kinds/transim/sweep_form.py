"""The fine tuning of TranSIM's galvos, one at a time."""

from collections.abc import Mapping
from typing import Any

from PySide6.QtWidgets import QComboBox

from acquisition.kinds.transim.rig import Galvo, SweepTuning, TransimRig
from acquisition.rig import Rig
from app.gui.live.extra_settings import ExtraSettings
from app.gui.settings_form import SettingsForm
from app.gui.widgets import column, with_tip


class SweepForm(ExtraSettings):
    """The editor of the setting `sweeps`."""

    names = ("sweeps",)

    def __init__(self) -> None:
        super().__init__()
        self._own: dict[str, dict[str, float]] = {}  # the rig's, by channel
        self._tuned: dict[str, dict[str, float]] = {}
        self.galvo = with_tip(QComboBox(), "The galvo to tune.")
        self.galvo.setMinimumWidth(60)
        self.form = SettingsForm()
        self.form.load(SweepTuning.model_fields, {})
        self.setLayout(column(self.galvo, self.form))
        self.galvo.currentIndexChanged.connect(self._show_chosen)
        self.form.edited.connect(self._take_chosen)
        self.form.refused.connect(self.refused)

    def show_rig(self, rig: Rig) -> None:
        assert isinstance(rig, TransimRig)
        self._own = {}
        self.galvo.clear()
        for name, actuator in rig.actuators.items():
            if isinstance(actuator, Galvo):
                self._own[actuator.channel] = actuator.model_dump(include=set(self.form.editors))
                self.galvo.addItem(name.capitalize(), actuator.channel)
        first_rescan = min(1, self.galvo.count() - 1)
        self.galvo.setCurrentIndex(first_rescan)

    def show_retuned(self, rig: TransimRig) -> None:
        """What was typed for a rescan galvo goes, or its phase would add to the new lag."""
        for camera in rig.cameras:
            galvo = camera.rescan_galvo
            self._own[galvo.channel] = galvo.model_dump(include=set(self.form.editors))
            self._tuned.pop(galvo.channel, None)
            if starting := rig.settings.sweeps.get(galvo.channel):
                self._tuned[galvo.channel] = starting.model_dump()
        self._show_chosen()
        self.edited.emit("sweeps")

    def values(self) -> dict[str, Any]:
        return {"sweeps": dict(self._tuned)}

    def show_values(self, values: Mapping[str, Any]) -> None:
        self._tuned = dict(values.get("sweeps", self._tuned))
        self._show_chosen()

    def _show_chosen(self) -> None:
        tunings = self._own | self._tuned
        self.form.show_values(tunings.get(self.galvo.currentData(), {}))

    def _take_chosen(self) -> None:
        self._tuned[self.galvo.currentData()] = self.form.values()
        self.edited.emit("sweeps")
