"""The curves that the last tuning of the galvos measured."""

import html
import itertools

import pyqtgraph as pg
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

from app.gui.plots import small_plot
from app.gui.widgets import column, plain_label
from app.tuning import GalvoTuning, TuningSweep

_COLOURS = ("#5fb0ff", "#f0b44c", "#7fd18b", "#d98ad6")
_SWEEPS = 3
_NONE_YET = "Press Tune the galvos, under Tools, to measure these curves."


class TuningView(QWidget):
    """A plot for each sweep, with a curve for each camera and a dashed line at its best value."""

    def __init__(self) -> None:
        super().__init__()
        self.summary = plain_label(wrap=True)
        self.plots = [small_plot("", "light, counts") for _ in range(_SWEEPS)]
        self.plots[0].addLegend(offset=(-10, 10), brush=(17, 18, 20, 200))
        for plot in self.plots:
            plot.getAxis("left").setWidth(50)
        self.setLayout(column(self.summary, *self.plots))
        self.show_tuning(None)

    def show_tuning(self, tuning: GalvoTuning | None) -> None:
        """One that was refused has the sweeps up to its problem."""
        for plot in self.plots:
            plot.clear()
            plot.setTitle(None)
            plot.setLabel("bottom", "")
        if tuning is None:
            self.summary.setText(_NONE_YET)
            return
        self.summary.setText(tuning.describe())
        for plot, sweep in zip(self.plots, tuning.sweeps, strict=False):
            _draw(plot, sweep)


def _draw(plot: pg.PlotWidget, sweep: TuningSweep) -> None:
    plot.setTitle(sweep.title)
    plot.setLabel("bottom", sweep.axis)
    for curve, colour in zip(sweep.curves, itertools.cycle(_COLOURS)):
        dots = {"symbol": "o", "symbolSize": 5, "symbolPen": None, "symbolBrush": colour}
        plot.plot(curve.tried, curve.light, pen=colour, name=html.escape(curve.camera), **dots)
        if curve.best is not None:
            plot.addLine(x=curve.best, pen=pg.mkPen(colour, style=Qt.PenStyle.DashLine))
    plot.enableAutoRange()
