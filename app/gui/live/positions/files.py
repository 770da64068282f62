"""Saving the list of positions to a file, and loading it from one."""

from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QFileDialog

from acquisition.errors import AcquisitionError, FileError
from acquisition.files.position_csv import write_positions
from acquisition.files.position_lists import file_named_by
from acquisition.listed_positions import ListedPosition
from acquisition.rig import Rig
from app.errors import describe
from app.gui.live.positions.table import PositionTable
from app.gui.widgets import MessageLabel, button
from app.rigs.settings_files import load_settings

if TYPE_CHECKING:
    from app.gui.live.setup import Setup


class PositionFiles:
    """The two buttons above the list."""

    def __init__(self, table: PositionTable, setup: "Setup", message: MessageLabel) -> None:
        self._table = table
        self._setup = setup
        self._message = message
        self.save = button("Save…", "The list, as a CSV table.", self.ask_save)
        self.load = button(
            "Load…",
            "Replaces the list with that of a CSV table, a .pos file of Micro-Manager, "
            "saved settings or a recording.",
            self.ask_load,
        )

    def load_from(self, path: Path) -> None:
        try:
            # A recording may have begun while the dialog was open.
            if self._setup.rig is None or self._setup.is_locked:
                raise AcquisitionError("positions need an open rig that is not recording")
            positions = _positions_in(path, self._setup.rig)
        except (AcquisitionError, OSError) as error:
            reason = describe(error)
            self._message.say(f"No positions were loaded from {path.name}: {reason}", warn=True)
            return
        self._table.replace_all(positions)
        self._message.say(f"Loaded the positions of {path}. Nothing moves until Record.")

    def save_as(self, path: Path) -> None:
        try:
            write_positions(path, self._table.positions)
        except (AcquisitionError, OSError) as error:
            self._message.say(describe(error), warn=True)
        else:
            self._message.say(f"Saved the positions to {path}.")

    def ask_load(self) -> None:
        kinds = "Positions, settings and recordings (*.csv *.tsv *.txt *.pos *.toml *.h5 *.hdf5)"
        folder = str(self._setup.recording.folder_path())
        name, _ = QFileDialog.getOpenFileName(self.load, "Load positions", folder, kinds)
        if name:
            self.load_from(Path(name))

    def ask_save(self) -> None:
        usual = str(self._setup.recording.folder_path() / "positions.csv")
        name, _ = QFileDialog.getSaveFileName(self.save, "Save positions", usual, "CSV (*.csv)")
        if name:
            self.save_as(Path(name if name.lower().endswith(".csv") else f"{name}.csv"))


def _positions_in(path: Path, rig: Rig) -> tuple[ListedPosition, ...]:
    given = path if file_named_by(str(path)) else load_settings(path).get("positions", ())
    positions = rig.settings_with({"positions": given}).positions
    if not positions:
        raise FileError("it lists none")
    return positions
