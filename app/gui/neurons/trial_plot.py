"""The average of a neuron's trials, within a band of its standard error."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter

from app.gui.neurons.time_plot import TimeTicks, write
from app.gui.widgets import WARNING_COLOUR

_BAND_ALPHA = 70


class Average(NamedTuple):
    """Of one neuron, around one kind of marker."""

    name: str
    ink: str
    mean: NDArray[Any]  # (lag)
    error: NDArray[Any]


class TrialPlot(pg.PlotWidget):  # type: ignore[misc]
    """It names its curves if there are several."""

    def __init__(self) -> None:
        lags = TimeTicks("bottom", maxTickLength=4)
        lags.unit = "s"
        super().__init__(enableMenu=False, axisItems={"bottom": lags})
        self.averages: Sequence[Average] = ()
        self.hideButtons()
        self.setMouseEnabled(x=False, y=False)
        self.setMinimumSize(120, 50)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.setToolTip("The mean ΔF/F around the marker, with its standard error.")
        self.getAxis("left").enableAutoSIPrefix(False)
        self.setLabel("left", "ΔF/F of trials")

    def show_averages(self, lags_s: NDArray[Any], averages: Sequence[Average]) -> None:
        self.averages = averages
        self.getPlotItem().clear()
        marker = pg.InfiniteLine(0, pen=pg.mkPen(WARNING_COLOUR, style=Qt.PenStyle.DotLine))
        self.addItem(marker, ignoreBounds=True)
        for _, ink, mean, error in averages:
            is_known = np.isfinite(mean + error)
            if is_known.any():
                edges = (
                    pg.PlotCurveItem(lags_s[is_known], edge[is_known])
                    for edge in (mean - error, mean + error)
                )
                tint = QColor(ink)
                tint.setAlpha(_BAND_ALPHA)
                self.addItem(pg.FillBetweenItem(*edges, brush=tint))
            if np.isfinite(mean).any():
                self.addItem(
                    pg.PlotCurveItem(lags_s, mean, pen=ink, connect="finite", antialias=True)
                )
        self.setXRange(lags_s[0], lags_s[-1], padding=0)

    def drawForeground(self, painter: QPainter, rect: QRectF) -> None:
        corner = self.getViewBox().sceneBoundingRect().topLeft() + QPointF(2, 0)
        named = [average for average in self.averages if average.name]
        for average in named if len(named) > 1 else ():
            painter.setPen(QColor(average.ink))
            write(painter, corner, average.name)
            corner += QPointF(0, painter.fontMetrics().height())
