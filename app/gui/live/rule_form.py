"""The fields of one rule of the closed loop."""

from collections.abc import Mapping
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QGridLayout, QLineEdit, QWidget

from acquisition.quantities import split_numbers
from acquisition.rig import Rig
from acquisition.signals.rules import Rule
from app.gui.live.train_form import discard_form, name_list, table_number
from app.gui.number_editor import NumberEditor
from app.gui.settings_form import ChoiceEditor
from app.gui.widgets import button, plain_label, row, with_hint, with_tip

_CELLS = "live cells"  # in the list of inputs, whose names have no spaces
_WHEN_EMPTY = {"duration_s": "needed", "rest_s": "", "volts": "needed"}
_SIDES = ["above", "below"]


class RuleForm(QWidget):
    """One table of `rules`, which may still be half filled."""

    edited = Signal()
    refused = Signal(str)  # why a number was not taken

    def __init__(self, rig: Rig, values: Mapping[str, Any]) -> None:
        super().__init__()
        self._analog = {name for name, output in rig.outputs.items() if output.is_analog}
        self.title = plain_label()
        self.cause = name_list([_CELLS, *rig.inputs], values.get("input") or _CELLS)
        self.cause.setToolTip("Watch the mean ΔF/F of live cells, or the volts of an input.")
        self.cells = with_hint(QLineEdit(", ".join(map(str, values.get("cells", ())))), "numbers")
        self.cells.setToolTip(f"{Rule.model_fields['cells'].description} (cells)")
        self._cells_text = self.cells.text()  # as last entered, and not as it is being typed
        side = "above" if values.get("below") is None else "below"
        self.side = with_tip(ChoiceEditor(_SIDES), "Act on rising past the level, or on falling.")
        self.side.show_value(side)
        self.level = table_number(Rule, "above", values.get(side), "needed")
        self.level.setToolTip("The level, as ΔF/F for cells and in volts for an input.")
        self.output = name_list(list(rig.outputs), values.get("output"))
        self.output.setToolTip(str(Rule.model_fields["output"].description))
        self.numbers = {
            name: table_number(Rule, name, values.get(name), when_empty)
            for name, when_empty in _WHEN_EMPTY.items()
        }
        self._volts_label = plain_label("Volts")
        self.remove = button("Remove", "Takes this rule away.")
        self.remove.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self._lay_out()
        self._show_what_applies()
        self.cause.currentIndexChanged.connect(lambda: self._begin_anew(self.level))
        self.output.currentIndexChanged.connect(lambda: self._begin_anew(self.numbers["volts"]))
        self.side.currentIndexChanged.connect(self._take_edit)
        self.cells.editingFinished.connect(self.commit)
        for editor in (self.level, *self.numbers.values()):
            editor.edited.connect(self._take_edit)
            editor.refused.connect(self.refused)

    @property
    def watches_cells(self) -> bool:
        return bool(self.cause.value() == _CELLS)

    def value(self) -> dict[str, Any]:
        """Without the fields that are empty."""
        values: dict[str, Any] = {"input": self.cause.value()}
        if self.watches_cells:
            values = {"cells": tuple(split_numbers(self._cells_text)) or None}
        values |= {self.side.value(): self.level.value(), "output": self.output.value()}
        values |= {name: editor.value() for name, editor in self.numbers.items()}
        return {name: value for name, value in values.items() if value is not None}

    def missing(self) -> list[str]:
        """The titles of the fields that must still be filled."""
        needed = {"cells": "Cells"} if self.watches_cells else {}
        needed |= {self.side.value(): "Level", "output": "Output", "duration_s": "Duration"}
        if self.output.value() in self._analog:
            needed["volts"] = "Volts"
        given = self.value()
        return [title for name, title in needed.items() if name not in given]

    def commit(self) -> None:
        """Take the cells that are being typed."""
        if self.cells.text() != self._cells_text:
            self._cells_text = self.cells.text()
            self._take_edit()

    def discard(self) -> None:
        discard_form(self, (self.level, *self.numbers.values()))

    def _lay_out(self) -> None:
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 4)
        grid.setSpacing(3)
        top = row(self.title, self.cause, self.remove)
        top.setStretchFactor(self.cause, 1)
        grid.addLayout(top, 0, 0, 1, 4)
        grid.addLayout(row(self.cells, self.side, self.level), 1, 0, 1, 4)
        numbers = self.numbers
        lines = (
            (plain_label("Pulse"), self.output, plain_label("For"), numbers["duration_s"]),
            (plain_label("Rest"), numbers["rest_s"], self._volts_label, numbers["volts"]),
        )
        for line, widgets in enumerate(lines, start=2):
            for place, widget in enumerate(widgets):
                grid.addWidget(widget, line, place)
                grid.setColumnStretch(place, place % 2)

    def _begin_anew(self, number: NumberEditor) -> None:
        """It was meant for another signal or device."""
        number.replace_value(None)
        self._take_edit()

    def _take_edit(self) -> None:
        self._show_what_applies()
        self.edited.emit()

    def _show_what_applies(self) -> None:
        self.cells.setVisible(self.watches_cells)
        volts = self.numbers["volts"]
        # A file may give volts to a digital output, and they must be seen to be taken away.
        has_volts = self.output.value() in self._analog or volts.value() is not None
        volts.setVisible(has_volts)
        self._volts_label.setVisible(has_volts)
