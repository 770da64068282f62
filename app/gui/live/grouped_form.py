"""A rig's settings as a form, under the headings that their model gives."""

from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

from pydantic.fields import FieldInfo
from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QLineEdit, QPushButton, QWidget

from acquisition.rig import Rig
from app.gui.live.fold import Fold
from app.gui.number_editor import NumberEditor
from app.gui.settings_form import ChoiceEditor, Editor, SettingsForm
from app.gui.tick_editor import TickEditor
from app.gui.widgets import button, heading, row, with_hint

_UNGROUPED = "Other"
_FOLDED = ("Tiles", "Plate", "Hold")
_AXES = {"t": "time", "p": "position", "z": "z", "c": "colour"}
_HERE_TIPS = {
    "z_bottom_um": "Takes the present focus as the bottom of the stack.",
    "z_top_um": "Takes the present focus as the top of the stack.",
    "a1_x_um": "Takes the stage's present x and y as the centre of well A1.",
}
_HERE_WIDTH_PX = 46


class GroupedForm(SettingsForm):
    """Its colours are ticked from the rig's list, and groups that are seldom needed fold away."""

    here_asked = Signal(str)  # for that setting to take the present place

    def __init__(self) -> None:
        super().__init__()
        self._rig: Rig | None = None
        self.folds: dict[str, Fold] = {}
        self.here_buttons: dict[str, QPushButton] = {}
        self._rows: dict[str, QWidget] = {}  # what stands beside each label
        self._titles: dict[str, str] = {}  # of each setting's group
        self.edited.connect(self._note_use)
        self._attached: dict[QWidget, tuple[str, ...]] = {}

    def attach(self, widget: QWidget, *, below: tuple[str, ...]) -> None:
        """From the next load on, it has a row below the last of those settings that is there."""
        self._attached[widget] = below
        widget.setParent(self)
        widget.hide()

    def set_locked(self, is_locked: bool, but: Collection[str] = ()) -> None:
        for name, editor in self.editors.items():
            is_usable = not is_locked or name in but
            self._rows[name].setEnabled(is_usable)
            if label := self._form.labelForField(self._rows[name]):
                label.setEnabled(is_usable)
            if isinstance(editor, NumberEditor):
                editor.is_wary = is_locked  # or scrolling past it, or half a number, would steer

    def load_for(
        self, rig: Rig | None, fields: Mapping[str, FieldInfo], values: Mapping[str, Any]
    ) -> None:
        self._rig = rig
        for widget in self._attached:
            self._form.removeWidget(widget)  # or loading would delete it with its row
        self.folds = {}
        self.here_buttons = {}
        self._rows = {}
        groups = rig.settings.groups if rig else {}
        title_of = {name: title for title, names in groups.items() for name in names}
        title_of |= {name: _UNGROUPED for name in fields if name not in title_of}
        self._titles = title_of
        self.load({name: fields[name] for name in title_of if name in fields}, values)

        if isinstance(powers := self.editors.get("colour_mw"), QLineEdit):
            with_hint(powers, "the laser power")
        if isinstance(wells := self.editors.get("wells"), QLineEdit):
            with_hint(wells, "such as A1:B3, C5")
        if isinstance(orders := self.editors.get("order"), ChoiceEditor):
            for number in range(orders.count()):
                in_words = ", then ".join(_AXES[letter] for letter in orders.itemText(number)[::-1])
                orders.setItemData(
                    number, f"Fastest first: {in_words}", Qt.ItemDataRole.ToolTipRole
                )

        titles: list[str] = []
        for place, name in enumerate(self.editors):
            if title_of[name] not in titles:
                self._form.insertRow(place + len(titles), self._heading(title_of[name]))
                titles.append(title_of[name])
        self._insert_attached()
        self._note_use()

    def show_values(self, values: Mapping[str, Any], *, keep_typing: bool = False) -> None:
        super().show_values(values, keep_typing=keep_typing)
        self._note_use()

    def _insert_attached(self) -> None:
        for widget, below in self._attached.items():
            rows = [self._row_of(self._rows[name]) for name in below if name in self.editors]
            if rows:
                self._form.insertRow(max(rows) + 1, widget)

    def _row_of(self, widget: QWidget) -> int:
        place: Any = self._form.getWidgetPosition(widget)  # PySide states no type for it
        return int(place[0])

    def label(self, name: str, field: FieldInfo) -> str:
        return "In this order" if name == "colours" else super().label(name, field)

    def beside_label(self, name: str, editor: Editor) -> QWidget:
        self._rows[name] = editor
        if name in _HERE_TIPS:
            here = button("Here", _HERE_TIPS[name], partial(self.here_asked.emit, name))
            here.setFixedWidth(_HERE_WIDTH_PX)
            here.setFocusPolicy(Qt.FocusPolicy.TabFocus)
            self.here_buttons[name] = here
            self._rows[name] = QWidget()
            self._rows[name].setLayout(row(editor, here))
        return self._rows[name]

    def _make_editor(self, name: str, field: FieldInfo) -> Editor:
        if name != "colours" or self._rig is None:
            return super()._make_editor(name, field)
        colours = self._rig.colours.items()
        ticks = TickEditor({key: f"{key}, {colour.excitation_nm:g} nm" for key, colour in colours})
        ticks.edited.connect(partial(self.edited.emit, name))
        return ticks

    def _heading(self, title: str) -> QWidget:
        if title not in _FOLDED:
            return heading(title)
        self.folds[title] = Fold(title)
        self.folds[title].toggled.connect(partial(self._show_group, title))
        self._show_group(title, False)
        return self.folds[title]

    def _names_under(self, title: str) -> list[str]:
        return [name for name in self.editors if self._titles[name] == title]

    def _show_group(self, title: str, is_open: bool) -> None:
        for name in self._names_under(title):
            self._form.setRowVisible(self._rows[name], is_open)

    def _note_use(self) -> None:
        for title, fold in self.folds.items():
            values = self.values()
            names = self._names_under(title)
            fold.set_in_use(any(values[name] != self._fields[name].default for name in names))
