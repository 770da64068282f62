"""The panel under the live picture."""

from collections.abc import Mapping

from PySide6.QtWidgets import QSizePolicy, QWidget

from acquisition.plan import SignalPlan
from app.gui.live.cells.averages import Averages
from app.gui.live.cells.chart import Chart
from app.gui.live.cells.history import History
from app.gui.widgets import WARNING_COLOUR, column, plain_label, row
from app.live.neurons.news import Batch

_LEAST_CELLS_PX = 60
_NO_LIMIT_PX = 16_777_215  # Qt's own
_HINT = "Click a cell for its trace, and with Ctrl for several."


class CellsPanel(QWidget):
    """Hidden while it has nothing to show, and without cells only as high as the signals."""

    def __init__(self) -> None:
        super().__init__()
        self.has_cells = False
        self.chart = Chart()
        self.state = plain_label()
        self.state.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self._averages: Averages | None = None
        left = column(self.state, self.chart)
        left.setSpacing(2)
        left.setStretchFactor(self.chart, 1)
        self._row = row(left)
        self._row.setSpacing(2)
        self.setLayout(self._row)
        self.hide()

    @property
    def averages(self) -> Averages:
        """Made when first needed, since most sessions have none."""
        if self._averages is None:
            self._averages = Averages()
            self._averages.show_chosen(self.chart.chosen)
            self._row.addWidget(self._averages)
        return self._averages

    def begin(self, signals: SignalPlan, *, has_cells: bool) -> None:
        """Nothing of the run before is left."""
        self.has_cells = has_cells
        timed = [name for name, output in signals.outputs.items() if output.is_timed]
        self.chart.history = History(signals.inputs, timed)
        if self._averages:
            self._averages.show_responses({})
        self._say("", is_warning=False)
        self._fit()

    def add(self, batch: Batch) -> None:
        history = self.chart.history
        history.add(batch)
        self._say(batch.state or (_HINT if history.rows else ""), is_warning=batch.is_warning)
        self._fit()

    def show_chosen(self, chosen: Mapping[int, str]) -> None:
        self.chart.chosen = chosen
        self.chart.update()
        if self._averages:
            self._averages.show_chosen(chosen)

    def _say(self, text: str, *, is_warning: bool) -> None:
        if text != self.state.text():
            self.state.setText(text)
            self.state.setToolTip(text)
            self.state.setStyleSheet(f"color: {WARNING_COLOUR}" if is_warning else "")

    def _fit(self) -> None:
        history, signals_px = self.chart.history, self.chart.signals_height_px
        self.state.setVisible(self.has_cells)
        self.chart.setMinimumHeight(signals_px + (_LEAST_CELLS_PX if self.has_cells else 0))
        self.setMaximumHeight(_NO_LIMIT_PX if self.has_cells else signals_px)
        self.setVisible(self.has_cells or bool(history.inputs or history.outputs))
        self.chart.update()
