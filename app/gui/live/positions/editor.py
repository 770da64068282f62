"""The editor of the settings that say where an experiment goes."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QItemSelection, QItemSelectionModel, QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import QHeaderView, QPushButton, QTableView

from acquisition.accessories import SHIFTED
from acquisition.errors import SettingsError
from acquisition.listed_positions import MOST_SITES, ListedPosition
from acquisition.place_settings import STACK_ENDS
from acquisition.rig import Rig
from app.gui.live.extra_settings import ExtraSettings
from app.gui.live.positions.cells import CellEditing
from app.gui.live.positions.files import PositionFiles
from app.gui.live.positions.table import COLUMNS, NAME, PositionTable
from app.gui.number_editor import NumberEditor
from app.gui.widgets import MessageLabel, button, column, heading, narrow, row
from app.viewing.slide.listing import changed, order_after_step, unused_name

if TYPE_CHECKING:
    from app.gui.live.setup import Setup

_MOST_ROWS_IN_VIEW = 6
_WIDTHS_IN_DIGITS = {"stage_x_um": 7, "stage_y_um": 7, "focus_um": 6, "tiles": 5}


class PositionsEditor(ExtraSettings):
    """The list of positions. "Here" is the place and the focus that Settings shows."""

    names = ("positions",)
    selection_changed = Signal()
    sent = Signal()  # the stage or the focus was asked to go somewhere

    def __init__(self, setup: "Setup", message: MessageLabel) -> None:
        super().__init__()
        self.setObjectName("positions")
        self._setup = setup
        self._rig: Rig | None = None
        self.table = PositionTable()
        self._cells = CellEditing(self.table)
        self.view = self._make_view()
        self.files = PositionFiles(self.table, setup, message)
        self.add_here = button("Add here", "Lists the present place and focus.", self._add_here)
        self.go_to = button("Go to", "As if the selected one were typed in Settings.", self._go_to)
        self.update_here = button(
            "Update",
            "Gives the selected one the present place and focus. Several get only the focus.",
            self._update,
        )
        self.remove = button("Remove", "Removes the selected ones.", self.remove_selected)
        self.up = button("↑", "Visits the selected ones sooner.", lambda: self._step(is_up=True))
        self.down = button("↓", "Visits them later.", lambda: self._step(is_up=False))
        first = _buttons(self.add_here, self.files.load, self.files.save)
        second = _buttons(self.go_to, self.update_here, self.remove, self.up, self.down)
        self._heading = heading("Positions")
        layout = column(self._heading, row(*first), self.view, row(*second))
        layout.setSpacing(3)
        self.setLayout(layout)
        self._of_selection = second

        self.table.changed.connect(self._follow_table)
        self.view.selectionModel().selectionChanged.connect(self._follow_selection)
        self._cells.refused.connect(self.refused)
        setup.experiment.here_asked.connect(self._take_here)
        self.show_rig(None)

    @property
    def problem(self) -> str:
        """Why what is being typed in a cell cannot be used, or nothing."""
        return self._cells.problem

    def commit(self) -> None:
        self._cells.commit()

    def show_rig(self, rig: Rig | None) -> None:
        self._rig = rig if rig and (rig.stage or rig.has_focus) else None
        self.setHidden(self._rig is None)
        self.show_values({"positions": ()})

    def values(self) -> dict[str, Any]:
        return {"positions": self.table.positions} if self._rig else {}

    def show_values(self, values: Mapping[str, Any]) -> None:
        if "positions" in values:
            with QSignalBlocker(self):
                self.table.replace_all(map(ListedPosition.model_validate, values["positions"]))
            self.selection_changed.emit()

    def selected_rows(self) -> list[int]:
        selection = self.view.selectionModel().selection()
        spans = map(selection.at, range(selection.count()))
        return sorted({row for span in spans for row in range(span.top(), span.bottom() + 1)})

    def select(self, rows: Iterable[int]) -> None:
        """In spans, since Qt is slow with thousands of single rows."""
        selection = QItemSelection()
        for _, together in groupby(enumerate(sorted(rows)), key=lambda pair: pair[1] - pair[0]):
            span = [row for _, row in together]
            selection.select(self.table.index(span[0], 0), self.table.index(span[-1], 0))
        flags = QItemSelectionModel.SelectionFlag
        self.view.selectionModel().select(selection, flags.ClearAndSelect | flags.Rows)
        if not selection.isEmpty():
            self.view.scrollTo(selection.at(0).topLeft())

    def add(self, stem: str, values: Mapping[str, Any]) -> None:
        """A position with these values, whose name begins with `stem`."""
        earlier = self.table.positions
        try:
            if len(earlier) >= MOST_SITES:
                raise SettingsError(f"The list holds at most {MOST_SITES} positions.")
            position = changed(ListedPosition(name=unused_name(stem, earlier)), values)
        except SettingsError as refusal:
            self.refused.emit(str(refusal))
            return
        self.table.replace_all([*earlier, position])
        self.select([len(earlier)])

    def remove_selected(self) -> None:
        if rows := set(self.selected_rows()):
            numbered = enumerate(self.table.positions)
            self.table.replace_all([each for number, each in numbered if number not in rows])

    def go(self, place: Mapping[str, float]) -> None:
        self._setup.change(place)
        self.sent.emit()

    def _make_view(self) -> QTableView:
        view = QTableView()
        view.setModel(self.table)
        view.setItemDelegate(self._cells)
        view.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        triggers = QTableView.EditTrigger
        view.setEditTriggers(triggers.DoubleClicked | triggers.AnyKeyPressed)
        view.setTabKeyNavigation(False)
        view.setWordWrap(False)
        view.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        view.verticalHeader().hide()
        view.verticalHeader().setDefaultSectionSize(view.fontMetrics().height() + 6)
        header = view.horizontalHeader()
        header.setHighlightSections(False)
        digit_px = view.fontMetrics().horizontalAdvance("0")
        for number, each in enumerate(COLUMNS):
            if each.key == NAME:
                header.setSectionResizeMode(number, QHeaderView.ResizeMode.Stretch)
            else:
                header.resizeSection(number, _WIDTHS_IN_DIGITS[each.key] * digit_px)
        return view

    def _here(self) -> dict[str, float]:
        """Nothing, if one of its numbers is refused."""
        here = {}
        for name, editor in self._setup.settings.editors.items():
            if name in SHIFTED and isinstance(editor, NumberEditor):
                value = editor.usable_value()
                if value is None:
                    return {}
                here[name] = value
        return here

    def _add_here(self) -> None:
        if here := self._here():
            self.add("Pos", here)

    def _update(self) -> None:
        rows = self.selected_rows()
        here = self._here()
        if len(rows) > 1:  # which would otherwise all be in one place
            here = {name: at for name, at in here.items() if name == "focus_um"}
        if here:
            self.table.change(rows, here)

    def _go_to(self) -> None:
        position = self.table.positions[self.selected_rows()[0]]
        self.go(position.model_dump(include=set(SHIFTED), exclude_none=True))

    def _step(self, *, is_up: bool) -> None:
        rows = set(self.selected_rows())
        positions = self.table.positions
        order = order_after_step(len(positions), rows, is_up=is_up)
        self.table.replace_all([positions[old] for old in order])
        self.select(new for new, old in enumerate(order) if old in rows)

    def _take_here(self, name: str) -> None:
        """For that one of the Experiment form's settings."""
        if not (here := self._here()):
            return
        if name in STACK_ENDS:  # which take the place of a number of slices
            self._setup.change({name: here["focus_um"], "z_slices": 1})
        else:
            self._setup.change({"a1_y_um": here["stage_y_um"], "a1_x_um": here["stage_x_um"]})

    def _follow_table(self) -> None:
        positions = self.table.positions
        count = len(positions)
        self._heading.setText(f"Positions ({count:,})" if count else "Positions")
        for widget in (self.view, *self._of_selection):
            widget.setVisible(count > 0)
        self.files.save.setEnabled(count > 0)
        rows_px = min(count, _MOST_ROWS_IN_VIEW) * self.view.verticalHeader().defaultSectionSize()
        header_px = self.view.horizontalHeader().sizeHint().height()
        self.view.setFixedHeight(rows_px + header_px + 2 * self.view.frameWidth())
        for number, each in enumerate(COLUMNS):
            self.view.setColumnHidden(number, not self._is_of_use(each.key, positions))
        self._follow_selection()
        self.edited.emit("positions")

    def _is_of_use(self, key: str, positions: Sequence[ListedPosition]) -> bool:
        """A list from another rig keeps all its columns, so that what is refused can be seen."""
        rig = self._rig
        if key == NAME or rig is None:
            return True
        if key == "focus_um":
            return rig.has_focus or any(each.focus_um is not None for each in positions)
        only_focus = {NAME, "focus_um"}
        return bool(rig.stage) or any(
            each.model_dump(exclude=only_focus, exclude_none=True) for each in positions
        )

    def _follow_selection(self) -> None:
        count = len(self.selected_rows())
        for each in self._of_selection:
            each.setEnabled(count > 0)
        self.go_to.setEnabled(count == 1)
        self.selection_changed.emit()


def _buttons(*buttons: QPushButton) -> tuple[QPushButton, ...]:
    """A click does not give them the keyboard, or a later Space could move the stage."""
    for each in buttons:
        narrow(each).setFocusPolicy(Qt.FocusPolicy.TabFocus)
    return buttons
