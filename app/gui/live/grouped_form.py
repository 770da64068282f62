"""A rig's settings as a form, under the headings that their model gives."""

from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

from pydantic.fields import FieldInfo
from PySide6.QtWidgets import QLineEdit, QWidget

from acquisition.rig import Rig
from app.gui.number_editor import NumberEditor
from app.gui.settings_form import Editor, SettingsForm
from app.gui.tick_editor import TickEditor
from app.gui.widgets import heading, with_hint

_UNGROUPED = "Other"


class GroupedForm(SettingsForm):
    """Its colours are ticked from the rig's list."""

    def __init__(self) -> None:
        super().__init__()
        self._rig: Rig | None = None
        self._attached: dict[QWidget, tuple[str, ...]] = {}

    def attach(self, widget: QWidget, *, below: tuple[str, ...]) -> None:
        """From the next load on, it has a row below the last of those settings that is there."""
        self._attached[widget] = below
        widget.setParent(self)
        widget.hide()

    def set_locked(self, is_locked: bool, but: Collection[str] = ()) -> None:
        for name, editor in self.editors.items():
            is_usable = not is_locked or name in but
            editor.setEnabled(is_usable)
            if label := self._form.labelForField(editor):
                label.setEnabled(is_usable)
            if isinstance(editor, NumberEditor):
                editor.takes_wheel = not is_locked  # or scrolling past it would steer

    def load_for(
        self, rig: Rig | None, fields: Mapping[str, FieldInfo], values: Mapping[str, Any]
    ) -> None:
        self._rig = rig
        for widget in self._attached:
            self._form.removeWidget(widget)  # or loading would delete it with its row
        groups = rig.settings.groups if rig else {}
        title_of = {name: title for title, names in groups.items() for name in names}
        title_of |= {name: _UNGROUPED for name in fields if name not in title_of}
        self.load({name: fields[name] for name in title_of if name in fields}, values)

        if isinstance(powers := self.editors.get("colour_mw"), QLineEdit):
            with_hint(powers, "the laser power")

        titles: list[str] = []
        for place, name in enumerate(self.editors):
            if title_of[name] not in titles:
                self._form.insertRow(place + len(titles), heading(title_of[name]))
                titles.append(title_of[name])
        self._insert_attached()

    def _insert_attached(self) -> None:
        for widget, below in self._attached.items():
            rows = [self._row_of(self.editors[name]) for name in below if name in self.editors]
            if rows:
                self._form.insertRow(max(rows) + 1, widget)

    def _row_of(self, widget: QWidget) -> int:
        place: Any = self._form.getWidgetPosition(widget)  # PySide states no type for it
        return int(place[0])

    def label(self, name: str, field: FieldInfo) -> str:
        return "In this order" if name == "colours" else super().label(name, field)

    def _make_editor(self, name: str, field: FieldInfo) -> Editor:
        if name != "colours" or self._rig is None:
            return super()._make_editor(name, field)
        colours = self._rig.colours.items()
        ticks = TickEditor({key: f"{key}, {colour.excitation_nm:g} nm" for key, colour in colours})
        ticks.edited.connect(partial(self.edited.emit, name))
        return ticks
