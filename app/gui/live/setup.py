"""Everything that the next run is told: settings, experiment, sweeps, and where it is saved."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QFileDialog

from acquisition.errors import AcquisitionError
from acquisition.files.disk import size_text
from acquisition.ism.rig import IsmRig
from acquisition.plan import Plan
from acquisition.settings import ExperimentSettings
from acquisition.transim.rig import TransimRig
from app.errors import describe
from app.gui.live.recording_form import RecordingForm
from app.gui.live.sweep_form import SweepForm
from app.gui.settings_form import SettingsForm
from app.gui.widgets import MessageLabel, button, column, plain_label, row, scrolling
from app.rigs.settings_files import OF_THE_DAY, load_settings, save_settings
from app.wording import describe_plan, duration_text

_FIRST = ("laser_mw", "focus_um", "stage_x_um", "stage_y_um", "filter_slot")


class Setup(QObject):
    changed = Signal()

    def __init__(self, message: MessageLabel) -> None:
        super().__init__()
        self._message = message
        self._rig: IsmRig | TransimRig | None = None
        self._plan: Plan | None = None
        self.settings, self.experiment, self.sweeps = SettingsForm(), SettingsForm(), SweepForm()
        self.recording = RecordingForm()
        self.accepted, self.estimate = plain_label(wrap=True), plain_label(wrap=True)
        self.save = button("Save…", "All settings, to a file.", self._ask_save)
        self.load = button("Load…", "From a settings file, or any recording.", self._ask_load)
        self.settings_page = scrolling(
            column(self.settings, self.accepted, row(self.save, self.load), None)
        )
        self.experiment_page = scrolling(
            column(self.recording, self.experiment, self.estimate, None)
        )
        for form in (self.settings, self.experiment, self.sweeps):
            form.changed.connect(self.changed)
        self.changed.connect(self._show_estimate)
        self.recording.frames.valueChanged.connect(self._show_estimate)

    def show_rig(self, rig: IsmRig | TransimRig | None, positions: Mapping[str, Any]) -> None:
        self._rig, self._plan = rig, None
        values = rig.settings.model_dump(exclude_none=True) | dict(positions) if rig else {}
        fields = type(rig.settings).model_fields if rig else {}
        # What the rig has no device for is left out.
        absent = {"sweeps"} | ({"colours", "colour_mw"} if rig and not rig.colours else set())
        absent |= {"wait_for_trigger"} if rig and not rig.trigger else set()
        shown = {n: fields[n] for n in (*_FIRST, *fields) if n in values and n not in absent}
        of_experiment = ExperimentSettings.model_fields
        self.settings.load({n: f for n, f in shown.items() if n not in of_experiment}, values)
        self.experiment.load({n: f for n, f in shown.items() if n in of_experiment}, values)
        if rig and rig.colours:
            self.experiment.editors["colours"].setProperty(
                "placeholderText", ", ".join(rig.colours)
            )
        self.sweeps.show_rig(rig if isinstance(rig, TransimRig) else None)
        self.accepted.clear()
        self.estimate.clear()

    def values(self) -> dict[str, Any]:
        return self.settings.values() | self.experiment.values() | self.sweeps.values()

    def show_values(self, values: Mapping[str, Any]) -> None:
        for form in (self.settings, self.experiment, self.sweeps):
            form.show_values(values)

    def change(self, values: Mapping[str, Any]) -> None:
        self.show_values(values)
        self.changed.emit()

    def show_plan(self, plan: Plan) -> None:
        self._plan = plan
        self.accepted.setText(describe_plan(plan))
        self._show_estimate()

    def set_enabled(self, enabled: bool) -> None:
        for page in (self.settings_page, self.experiment_page, self.sweeps):
            page.setEnabled(enabled)

    def load_from(self, path: Path) -> None:
        try:
            if self._rig is None or not self.settings_page.isEnabled():
                raise AcquisitionError("settings need an open rig that is not recording")
            loaded = load_settings(path)
            # Those that an older file lacks go back to the rig's.
            settings = self._rig.settings_with(loaded).model_dump(exclude_none=True)
        except (AcquisitionError, OSError) as error:
            self._message.say(
                f"No settings were loaded from {path.name}: {describe(error)}", warn=True
            )
            return
        self.change({name: value for name, value in settings.items() if name not in OF_THE_DAY})
        self._message.say(f"Loaded the settings of {path}. The stage stays where it is.")

    def _ask_load(self) -> None:
        kinds = "Settings and recordings (*.toml *.h5 *.hdf5)"
        folder = self.recording.folder.text()
        if name := QFileDialog.getOpenFileName(self.load, "Load settings", folder, kinds)[0]:
            self.load_from(Path(name))

    def _ask_save(self) -> None:
        usual = str(self.recording.folder_path() / "settings.toml")
        name = QFileDialog.getSaveFileName(self.save, "Save settings", usual, "Settings (*.toml)")[
            0
        ]
        if not (name and self._rig):
            return
        path = Path(name if name.lower().endswith(".toml") else f"{name}.toml")
        try:
            save_settings(self._rig.settings_with(self.values()).model_dump(), path)
        except (AcquisitionError, OSError) as error:
            self._message.say(describe(error), warn=True)
        else:
            self._message.say(f"Saved the settings to {path}.")

    def _show_estimate(self) -> None:
        if not (self._rig and (plan := self._plan)):
            return
        try:
            settings = self._rig.settings_with(self.values())
        except AcquisitionError as error:
            self.estimate.setText(str(error))
            return
        frames = self.recording.frames.value() or int(settings.points > 1)
        if frames:
            total = frames * settings.points
            duration = duration_text(settings.duration_s(frames, plan.frame_period_s))
            size = size_text(total * plan.bytes_per_frame)
            self.estimate.setText(f"{total:,} frames in {duration} or a little more, up to {size}.")
        else:
            size = size_text(round(60 * plan.bytes_per_frame / plan.frame_period_s))
            self.estimate.setText(f"Until Stop, at up to {size} a minute.")
