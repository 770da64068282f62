"""The fields of one train of pulses."""

from collections.abc import Iterable, Mapping
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QGridLayout, QWidget

from acquisition.signals.stimuli import Stimulus
from acquisition.signals.tables import Output
from acquisition.signals.typed import TypedTable
from app.gui.number_editor import NumberEditor, NumberRules
from app.gui.settings_form import ChoiceEditor
from app.gui.widgets import button, plain_label, row, with_hint, with_tip

# The numbers in the order shown, and what each means while it is empty.
_WHEN_EMPTY = {
    "start_s": "",
    "duration_s": "needed",
    "every_s": "once",
    "count": "1",
    "volts": "needed",
}
_FIELDS_IN_A_LINE = 2
_NARROWEST_PX = 40


class TrainForm(QWidget):
    """One table of `stimuli`, which may still be half filled."""

    edited = Signal()
    refused = Signal(str)  # why a number was not taken

    def __init__(self, timed: Mapping[str, Output], values: Mapping[str, Any]) -> None:
        """`timed` are the outputs to choose from."""
        super().__init__()
        self._analog = {name for name, output in timed.items() if output.is_analog}
        self.title = plain_label()
        self.output = name_list(list(timed), values.get("output"))
        self.output.setToolTip(str(Stimulus.model_fields["output"].description))
        self.remove = button("Remove", "Takes this train away.")
        self.remove.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.numbers = {
            name: table_number(Stimulus, name, values.get(name), when_empty)
            for name, when_empty in _WHEN_EMPTY.items()
        }
        self._labels = {
            name: plain_label(str(Stimulus.model_fields[name].title)) for name in self.numbers
        }
        self._lay_out()
        self._show_what_applies()
        self.output.currentIndexChanged.connect(self._take_output)
        for editor in self.numbers.values():
            editor.edited.connect(self._take_edit)
            editor.refused.connect(self.refused)

    def value(self) -> dict[str, Any]:
        """Without the fields that are empty."""
        values = {"output": self.output.value()}
        values |= {name: editor.value() for name, editor in self.numbers.items()}
        return {name: value for name, value in values.items() if value is not None}

    def missing(self) -> list[str]:
        """The titles of the fields that must still be filled."""
        needed = ["output", "duration_s"]
        if self.output.value() in self._analog:
            needed.append("volts")
        given = self.value()
        return [str(Stimulus.model_fields[name].title) for name in needed if name not in given]

    def discard(self) -> None:
        discard_form(self, self.numbers.values())

    def _lay_out(self) -> None:
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 4)
        grid.setSpacing(3)
        top = row(self.title, self.output, self.remove)
        top.setStretchFactor(self.output, 1)
        grid.addLayout(top, 0, 0, 1, 2 * _FIELDS_IN_A_LINE)
        for place, (name, editor) in enumerate(self.numbers.items()):
            line, pair = divmod(place, _FIELDS_IN_A_LINE)
            grid.addWidget(self._labels[name], 1 + line, 2 * pair)
            grid.addWidget(editor, 1 + line, 2 * pair + 1)
            grid.setColumnStretch(2 * pair + 1, 1)

    def _take_output(self) -> None:
        self.numbers["volts"].replace_value(None)  # they were meant for another device
        self._take_edit()

    def _take_edit(self) -> None:
        self._show_what_applies()
        self.edited.emit()

    def _show_what_applies(self) -> None:
        volts = self.numbers["volts"]
        # A file may give volts to a digital output, and they must be seen to be taken away.
        has_volts = self.output.value() in self._analog or volts.value() is not None
        volts.setVisible(has_volts)
        self._labels["volts"].setVisible(has_volts)
        repeats = self.numbers["every_s"].value() is not None
        with_hint(self.numbers["count"].lineEdit(), "no limit" if repeats else "1")


def name_list(names: list[str], chosen: str | None) -> ChoiceEditor:
    """A name that the rig lacks stays, to be refused: no other may stand in for it."""
    if chosen is not None:
        spellings = {name.casefold(): name for name in names}
        chosen = spellings.get(chosen.strip().casefold(), chosen)
    elif len(names) == 1:
        (chosen,) = names
    editor = ChoiceEditor(names if chosen in names else [chosen, *names])
    editor.show_value(chosen)
    editor.setMinimumWidth(_NARROWEST_PX)
    return editor


def table_number(
    table: type[TypedTable], name: str, value: float | None, when_empty: str
) -> NumberEditor:
    field = table.model_fields[name]
    rules = NumberRules.of_field(name, str(field.title), field, when_empty)
    if value is None and not field.is_required():
        value = field.default
    editor = NumberEditor(rules, value)
    editor.setMinimumWidth(_NARROWEST_PX)
    return with_tip(editor, f"{field.description} ({name})")


def discard_form(form: QWidget, numbers: Iterable[NumberEditor]) -> None:
    """What was half typed or refused in its numbers goes with it."""
    form.blockSignals(True)
    for editor in numbers:
        editor.replace_value(None)
    form.hide()
    form.deleteLater()
