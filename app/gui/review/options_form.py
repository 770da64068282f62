"""A job's options as a form: those that apply, what the file supplies, and the rare ones folded."""

import itertools
import textwrap
from collections.abc import Callable, Mapping
from typing import Any

from pydantic.fields import FieldInfo
from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import (
    QCheckBox,
    QCompleter,
    QLabel,
    QLineEdit,
    QToolButton,
    QWidget,
)

from acquisition.quantities import number_text, unit_of
from acquisition.validation import flag
from app.gui.number_editor import NumberEditor
from app.gui.settings_form import ChoiceEditor, SettingsForm, defaults_of, text_of, title_of
from app.gui.widgets import WARNING_COLOUR, heading, plain_label, plain_tip
from app.jobs.labels import in_labels
from app.jobs.offers import Offer, settled
from app.jobs.part import Part
from reconstruction.ism.detectors import DETECTORS

_FILE_COLOUR = "#8fc7a3"
_TIP_COLUMNS = 70
_LONGEST_HINT = 15  # letters, which is what an editor shows in the narrowest dock
_PART_HINTS = {"times": "all, or A:B", "crop": "all, or Y0:Y1,X0:X1", "sum_frames": "none"}


class OptionsForm(SettingsForm):
    """What is left empty takes its default. Each editor's `objectName` is its option's flag."""

    changed = Signal()

    def __init__(self, fields: Mapping[str, FieldInfo]) -> None:
        super().__init__()
        self._defaults = dict.fromkeys(fields) | defaults_of(fields)
        self._offer_for: Callable[[Mapping[str, Any]], Offer] = lambda values: Offer()
        self.offer = Offer()
        self.load(fields, {})
        self.titles = {name: title_of(name, fields[name]) for name in self.editors}
        self._labels = {name: self._form.labelForField(own) for name, own in self.editors.items()}
        self._rows: list[tuple[QWidget, ...]] = []
        self.supplied: dict[str, tuple[QLabel, QLabel]] = {}  # each fact's title and value
        self._from_file = heading("From the file")
        self._from_file.setParent(self)
        self.more = QToolButton(self)
        self.more.setText("More options")
        self.more.setCheckable(True)
        self.more.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.more.setStyleSheet("QToolButton { border: none; margin-top: 5px }")
        for name, editor in self.editors.items():
            self._prepare(name, editor)
        self.more.toggled.connect(self._arrange)
        self.edited.connect(self._arrange)
        self.edited.connect(self.changed)
        self._arrange()

    def follow(self, offer_for: Callable[[Mapping[str, Any]], Offer]) -> None:
        """It is asked after every change, with the value of every option."""
        self._offer_for = offer_for
        self._arrange()

    def fill_in(self, values: Mapping[str, Any]) -> None:
        self.show_values(values)
        self._arrange()

    def typed_name(self, name: str) -> str:
        return flag(name)

    def label(self, name: str, field: FieldInfo) -> str:
        """With the unit, which an empty editor does not show."""
        unit = unit_of(name)
        title = title_of(name, field)
        return f"{title}, {unit.symbol}" if unit else title

    def when_empty(self, name: str, field: FieldInfo) -> str:
        """Always words, so that it is not taken for a value."""
        if field.is_required() or name in self.offer.needed:
            return "needed"
        if name in self.offer.supplied:
            return "from the file"
        default = self._defaults[name]
        if default is None or default in ((), {}, ""):
            return "optional"
        text = number_text(default) if isinstance(default, float) else text_of(default)
        hint = f"default: {text}"
        return hint if len(hint) <= _LONGEST_HINT else "the default"

    def is_path(self, name: str, field: FieldInfo) -> bool:
        return name in ("rig", "detector", "events") or super().is_path(name, field)

    def commit(self) -> bool:
        """Take what is still being typed. Returns whether every number that applies can be used."""
        numbers = {name: own for name, own in self.editors.items() if isinstance(own, NumberEditor)}
        for editor in numbers.values():
            editor.commit()
        self._arrange()
        problems = [own.problem for name, own in numbers.items() if name not in self.offer.idle]
        if problem := next(filter(None, problems), ""):
            self.refused.emit(problem)
        return not problem

    def values(self) -> dict[str, Any]:
        """Only of the options that apply."""
        typed = self._typed()
        idle = settled(self._offer_for, self._defaults, typed).idle
        return {name: value for name, value in typed.items() if name not in idle}

    def value_of_text(self, name: str, text: str) -> Any:
        """As the command line would pass it on, so lists stay text."""
        value = super().value_of_text(name, text.strip())
        return text.strip() if isinstance(value, list) else value

    def _prepare(self, name: str, editor: QWidget) -> None:
        description = in_labels(self._fields[name].description or "", labels=self.titles)
        tip = textwrap.fill(f"{description} ({flag(name)})".strip(), _TIP_COLUMNS)
        for widget in (editor, self._labels[name]):
            widget.setToolTip(plain_tip(tip))
        if isinstance(editor, QCheckBox | ChoiceEditor):
            self.show_values({name: self._defaults[name]})
        if isinstance(editor, ChoiceEditor) and not editor.itemText(0):
            usual = self._fields[name].examples  # what the job takes for a choice that is left out
            editor.setItemText(0, f"default: {usual[0]}" if usual else "(not set)")
        if name == "detector" and isinstance(editor, QLineEdit):
            names = QCompleter(list(DETECTORS), editor)
            names.setCompletionMode(QCompleter.CompletionMode.UnfilteredPopupCompletion)
            editor.setCompleter(names)

    def _typed(self) -> dict[str, Any]:
        return {name: value for name, value in super().values().items() if value is not None}

    def _arrange(self) -> None:
        """Folding hides nothing that is needed, that was given or that was refused."""
        typed = self._typed()
        self.offer = offer = settled(self._offer_for, self._defaults, typed)
        given = {name for name, value in typed.items() if value != self._defaults[name]}
        needed = {name for name in self.editors if self._fields[name].is_required()}
        needed.update(offer.needed)
        applying = [name for name in self.editors if name not in offer.idle]
        rare = [name for name in applying if name in {*offer.rare, *offer.supplied} - needed]
        if not self.more.isChecked():
            rare = [name for name in rare if name not in given and not self._problem_of(name)]
        for name in applying:
            self._mark(name, is_missing=name in needed and name not in typed)
        rows: list[tuple[QWidget, ...]] = [self._row(name) for name in applying if name not in rare]
        if facts := self._rows_of_facts(given):
            rows += [(self._from_file,), *facts]
        if rare:
            rows.append((self.more,))
        if self.more.isChecked():
            rows += map(self._row, rare)
        arrows = Qt.ArrowType
        self.more.setArrowType(arrows.DownArrow if self.more.isChecked() else arrows.RightArrow)
        self._show_rows(rows)

    def _problem_of(self, name: str) -> str:
        editor = self.editors[name]
        return editor.problem if isinstance(editor, NumberEditor) else ""

    def _row(self, name: str) -> tuple[QWidget, QWidget]:
        return self._labels[name], self.editors[name]

    def _mark(self, name: str, *, is_missing: bool) -> None:
        editor = self.editors[name]
        line = editor if isinstance(editor, QLineEdit) else editor.findChild(QLineEdit)
        if line:
            line.setPlaceholderText(self.when_empty(name, self._fields[name]))
        look = f"QLabel {{ color: {WARNING_COLOUR} }}" if is_missing else ""
        if self._labels[name].styleSheet() != look:
            self._labels[name].setStyleSheet(look)

    def _rows_of_facts(self, given: set[str]) -> list[tuple[QWidget, ...]]:
        """They are labels, which cannot be taken for something that was typed."""
        rows: list[tuple[QWidget, ...]] = []
        for name, text in self.offer.supplied.items():
            if name in self.offer.idle and name in self.editors:
                continue
            if name not in self.supplied:
                value = plain_label(wrap=True)
                value.setStyleSheet(f"color: {_FILE_COLOUR}")
                self.supplied[name] = plain_label(self.titles.get(name, name)), value
                for label in self.supplied[name]:
                    label.setParent(self)
            self.supplied[name][1].setText(f"{text}, not used" if name in given else text)
            rows.append(self.supplied[name])
        return rows

    def _show_rows(self, rows: list[tuple[QWidget, ...]]) -> None:
        """An editor that stays is never hidden on the way, and so keeps the focus."""
        if rows and rows == self._rows:
            return
        self._rows = rows
        while self._form.rowCount():
            self._form.takeRow(0)
        shown = [widget for widgets in rows for widget in widgets]
        direct = Qt.FindChildOption.FindDirectChildrenOnly
        for widget in self.findChildren(QWidget, options=direct):
            widget.setVisible(widget in shown)
        for widgets in rows:
            self._form.addRow(*widgets)
        stops = [widget for widget in shown if not isinstance(widget, QLabel)]
        for first, second in itertools.pairwise(stops):
            QWidget.setTabOrder(first, second)


class PartForm(OptionsForm):
    """The part of the input that a job takes. It is the same for every job."""

    def __init__(self) -> None:
        super().__init__(Part.model_fields)

    def when_empty(self, name: str, field: FieldInfo) -> str:
        if name in self.offer.needed:
            return "needed"
        if name == "times" and self.offer.shape:
            return f"all {self.offer.shape.t}, or A:B"
        return self.offer.hints.get(name) or _PART_HINTS.get(name, "all")

    def clear(self) -> None:
        self.fill_in(dict.fromkeys(self.editors))
