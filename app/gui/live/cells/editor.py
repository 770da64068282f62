"""The editor of the settings that say which cells are read out live."""

import math
import shutil
import tempfile
from collections.abc import Mapping
from enum import StrEnum
from itertools import count
from pathlib import Path
from typing import Any

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import QFileDialog, QSizePolicy

from acquisition.errors import AcquisitionError
from acquisition.files.atomic import atomic_write
from acquisition.rig import Rig
from acquisition.settings import FIND, ExperimentSettings, LiveSpot
from app.errors import describe
from app.gui.live.extra_settings import ExtraSettings
from app.gui.number_editor import NumberEditor, NumberRules
from app.gui.settings_form import ChoiceEditor
from app.gui.widgets import (
    MessageLabel,
    button,
    column,
    heading,
    plain_label,
    plain_tip,
    row,
    with_tip,
)

NO_CELLS: Mapping[str, Any] = {"live_cells": "", "live_spots": ()}
_RESULTS = "Results of traces (*.h5 *.hdf5)"


class Source(StrEnum):
    """Where the cells come from, as the list has it."""

    NONE = "None"
    FIND = "Find in the first"
    FILE = "From a result…"


class CellsEditor(ExtraSettings):
    """Cells that a run has found become a file, so that later runs read the same ones."""

    source_changed = Signal()
    spots_changed = Signal()
    renumbered = Signal()  # so a rule may now name other cells
    names = ("live_cells", "find_cells_s", "live_spots")

    def __init__(self, message: MessageLabel) -> None:
        super().__init__()
        self.setObjectName("live_cells")
        self._message = message
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._numbers = count(1)
        self._cells = ""
        self._found = ""  # the file of the cells that were found last, until another is chosen
        self.spots: tuple[LiveSpot, ...] = ()
        self.is_offered = False
        self.source = with_tip(ChoiceEditor(list(Source)), "Whose activity every frame gives.")
        self.source.setMinimumWidth(60)
        self.find_s = _number_editor(ExperimentSettings, "find_cells_s")
        self.diameter = _number_editor(LiveSpot, "diameter_px")
        self.diameter.setToolTip("The next spot is this wide, in the camera's pixels.")
        self.file = plain_label()
        self.file.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.save = button("Save…", "Or else they are lost when the window closes.", self._ask_save)
        self.adding = button("Add spots", "Then click on the picture. A second click removes one.")
        self.adding.setCheckable(True)
        self.remove = button("Clear", "Removes all spots.", lambda: self._edit_spots(()))
        for each in (self.save, self.adding, self.remove):
            each.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setLayout(
            column(
                heading("Live cells"),
                row(self.source, self.find_s),
                row(self.file, self.save),
                row(self.adding, self.diameter, self.remove),
            )
        )
        self.source.activated.connect(self._take_source)
        self.find_s.edited.connect(lambda: self.edited.emit("find_cells_s"))
        for editor in (self.find_s, self.diameter):
            editor.refused.connect(self.refused)
        self.show_rig(None)

    def show_rig(self, rig: Rig | None) -> None:
        self.is_offered = rig is not None and "live_cells" not in rig.idle_settings
        self.adding.setChecked(False)
        self.setHidden(not self.is_offered)
        if rig is None:
            self.show_values(NO_CELLS)

    def values(self) -> dict[str, Any]:
        if not self.is_offered:
            return {}
        return {
            "live_cells": self._cells,
            "find_cells_s": self.find_s.value(),
            "live_spots": tuple(spot.model_dump() for spot in self.spots),
        }

    def show_values(self, values: Mapping[str, Any]) -> None:
        if "find_cells_s" in values:
            self.find_s.replace_value(values["find_cells_s"])
        if "live_spots" in values:
            self.spots = tuple(map(LiveSpot.model_validate, values["live_spots"]))
            self.spots_changed.emit()
        cells = values.get("live_cells", self._cells)
        if cells != self._cells:
            self._cells = FIND if cells.strip().lower() == FIND else cells
            self.source_changed.emit()
        self._show()

    def toggle_spot(self, plane: int, y_px: float, x_px: float) -> None:
        """Remove the spot that lies there, or else add one."""
        diameter_px = self.diameter.usable_value()
        if not (self.isEnabled() and diameter_px):
            return
        kept = tuple(
            spot
            for spot in self.spots
            if spot.plane != plane
            or math.dist((y_px, x_px), (spot.y_px, spot.x_px)) > spot.diameter_px / 2
        )
        if kept == self.spots:
            place = {"y_px": round(y_px, 1), "x_px": round(x_px, 1)}
            kept = (*kept, LiveSpot(plane=plane, diameter_px=diameter_px, **place))
        self._edit_spots(kept)

    def file_for_found(self) -> Path | None:
        """A new one, in which the next run is to keep its cells, if it is to find any."""
        if self._cells != FIND:
            return None
        self._folder = self._folder or tempfile.TemporaryDirectory(
            prefix="photonloom-", ignore_cleanup_errors=True
        )
        return Path(self._folder.name, f"found_cells_{next(self._numbers)}.h5")

    def use_found(self, path: Path, cells: int) -> None:
        """It is no edit, since the run that found them is to go on."""
        if self._cells in (FIND, self._found) and self._cells:
            self._cells = self._found = str(path)
            self._show()
            self._message.say(f"Found {cells:,} cells. The runs that follow read the same ones.")

    @property
    def is_unsaved(self) -> bool:
        return bool(self._found) and self._cells == self._found

    def save_as(self, path: Path) -> None:
        """The cells that were found. The setting then names that file."""
        with atomic_write(path) as partial:
            shutil.copyfile(self._found, partial)
        self._cells = str(path.absolute())
        self._show()

    def remove_files(self) -> None:
        if self._folder:
            self._folder.cleanup()

    def _ask_save(self) -> None:
        name, _ = QFileDialog.getSaveFileName(self, "Save the cells", "cells.h5", _RESULTS)
        if not (name and self.is_unsaved):
            return
        path = Path(name if name.lower().endswith((".h5", ".hdf5")) else f"{name}.h5")
        try:
            self.save_as(path)
        except (AcquisitionError, OSError) as error:
            self._message.say(describe(error), warn=True)
        else:
            self._message.say(f"Saved the cells to {path}.")

    def _take_source(self) -> None:
        source = self.source.value()
        cells = FIND if source is Source.FIND else ""
        if source is Source.FILE:
            name, _ = QFileDialog.getOpenFileName(self, "Read out these cells", "", _RESULTS)
            cells = name or self._cells
        is_new = cells != self._cells and self.isEnabled()
        self.show_values({"live_cells": cells} if is_new else {})
        if is_new:
            self.renumbered.emit()
            self.edited.emit("live_cells")

    def _edit_spots(self, spots: tuple[LiveSpot, ...]) -> None:
        if len(spots) < len(self.spots):
            self.renumbered.emit()
        self.show_values({"live_spots": spots})
        self.edited.emit("live_spots")

    def _show(self) -> None:
        source = {"": Source.NONE, FIND: Source.FIND}.get(self._cells, Source.FILE)
        with QSignalBlocker(self.source):
            self.source.show_value(source)
        self.find_s.setVisible(source is Source.FIND)
        self.file.setVisible(source is Source.FILE)
        self.file.setText("Found, not saved" if self.is_unsaved else Path(self._cells).name)
        self.file.setToolTip(plain_tip(self._cells))
        self.save.setVisible(self.is_unsaved)
        self.remove.setEnabled(bool(self.spots))


def _number_editor(model: type[ExperimentSettings | LiveSpot], name: str) -> NumberEditor:
    field = model.model_fields[name]
    rules = NumberRules.of_field(name, field.title or "Diameter", field, "")
    return with_tip(NumberEditor(rules, field.default), f"{field.description} ({name})")
