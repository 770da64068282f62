"""Saving the forms' settings to a file, and loading them from one."""

from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QFileDialog

from acquisition.errors import AcquisitionError
from app.errors import describe
from app.gui.live.moves import MOVABLE
from app.gui.widgets import MessageLabel, button
from app.rigs.settings_files import OF_THE_DAY, load_settings, save_settings

if TYPE_CHECKING:
    from app.gui.live.setup import Setup


class SavedSettings:
    """The two buttons under the settings."""

    def __init__(self, setup: "Setup", message: MessageLabel) -> None:
        self._setup = setup
        self._message = message
        self.save = button("Save…", "All settings, to a file.", self.ask_save)
        self.load = button("Load…", "From a settings file, or any recording.", self.ask_load)

    def load_from(self, path: Path) -> None:
        try:
            if self._setup.rig is None or self._setup.is_locked:
                raise AcquisitionError("settings need an open rig that is not recording")
            loaded = load_settings(path)
            # Those that an older file lacks go back to the rig's.
            settings = self._setup.rig.settings_with(loaded).model_dump()
        except (AcquisitionError, OSError) as error:
            self._message.say(
                f"No settings were loaded from {path.name}: {describe(error)}", warn=True
            )
            return
        # Yesterday's focus could drive the objective into today's dish.
        left_out = OF_THE_DAY | {"focus_um"}
        if loaded.get("filter_slot") is None:
            left_out.add("filter_slot")
        self._setup.change(
            {name: value for name, value in settings.items() if name not in left_out}
        )
        said = f"Loaded the settings of {path}. The stage and focus stay as they are."
        moves = bool(settings["positions"] or settings["wells"])
        if moves:
            said += " Record will visit its positions or wells, which are under Experiment."
        if settings["stimuli"]:
            said += f" {self._about_stimuli()}"
        if settings["rules"] and self._setup.stimuli.offers_rules:
            said += " Record will act on its rules, which are under Experiment."
        self._message.say(said, warn=bool(moves or settings["stimuli"] or settings["rules"]))

    def _about_stimuli(self) -> str:
        """Their editor may be out of view."""
        editor = self._setup.stimuli
        if not editor.is_offered:
            return "Its stimuli are left out, since this rig has no timed output."
        return editor.problem or "Record will give its stimuli, which are under Experiment."

    def ask_load(self) -> None:
        kinds = "Settings and recordings (*.toml *.h5 *.hdf5)"
        folder = self._setup.recording.folder.text()
        name, _ = QFileDialog.getOpenFileName(self.load, "Load settings", folder, kinds)
        if name:
            self.load_from(Path(name))

    def ask_save(self) -> None:
        usual = str(self._setup.recording.folder_path() / "settings.toml")
        kinds = "Settings (*.toml)"
        name, _ = QFileDialog.getSaveFileName(self.save, "Save settings", usual, kinds)
        setup = self._setup
        if not (name and setup.rig):
            return
        path = Path(name if name.lower().endswith(".toml") else f"{name}.toml")
        try:
            if setup.cells.is_unsaved:  # or the file would name one that the session takes along
                setup.cells.save_as(_unused(path.with_name(f"{path.stem}_cells.h5")))
            positions = {name: at for name, at in setup.values().items() if name in MOVABLE}
            settings = setup.rig.settings_with(setup.asked() | positions)
            save_settings(settings.model_dump(mode="json"), path)
        except (AcquisitionError, OSError) as error:
            self._message.say(describe(error), warn=True)
        else:
            self._message.say(f"Saved the settings to {path}.")


def _unused(path: Path) -> Path:
    """That, or else the same with a number: other settings or results may need what is there."""
    numbered = (path.with_stem(f"{path.stem}_{number}") for number in count(2))
    return next(each for each in chain([path], numbered) if not each.exists())
