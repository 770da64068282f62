"""The traces of a few neurons, over the frames that are spoilt."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QColor, QPainter

from app.gui.neurons.time_plot import TimePlot, write

_SHADE_INKS = ("#b4b8be", "#7fa8ff", "#f0e442")
_HEADROOM = 0.2  # for the names of markers
_LEAST_COLUMNS = 200
SPIKES_INK = "#2fd6a6"
_SPIKES_SHARE = 0.3  # of the trace's height, that the largest of them has


class Trace(NamedTuple):
    """One curve, with a value for each time point."""

    name: str
    ink: str
    values: NDArray[Any]
    spikes: NDArray[Any] | None = None  # drawn under a trace that is alone


class _ValueAxis(pg.AxisItem):  # type: ignore[misc]
    """It has no ticks beside the spikes, which are not on its scale."""

    floor = -np.inf

    def tickValues(self, least: float, most: float, size_px: float) -> list[Any]:
        levels = super().tickValues(least, most, size_px)
        return [(step, [tick for tick in ticks if tick >= self.floor]) for step, ticks in levels]


class TracePlot(TimePlot):
    """Several traces lie one above the other, on one scale."""

    def __init__(self) -> None:
        super().__init__(_ValueAxis("left"))
        self.traces: Sequence[Trace] = ()
        self.curves: list[pg.PlotCurveItem] = []
        self.spoilt: Mapping[str, NDArray[np.float64]] = {}  # spans (run, 2), by their cause
        self.spikes = pg.PlotCurveItem(pen=SPIKES_INK)
        self.addItem(self.spikes)
        self._spikes_under: NDArray[Any] | None = None  # as they are drawn
        self._lifts: list[float] = []
        self._quantity = self._scale = ""
        self.view.sigXRangeChanged.connect(self._draw)
        self.view.sigResized.connect(self._draw)

    def show_traces(self, traces: Sequence[Trace], quantity: str) -> None:
        self.traces, self._quantity = traces, quantity
        while len(self.curves) < len(traces):
            self.curves.append(pg.PlotCurveItem(connect="finite"))
            self.addItem(self.curves[-1])
        for curve, trace in zip(self.curves, traces, strict=False):
            curve.setPen(trace.ink)
        for curve in self.curves[len(traces) :]:
            curve.setData([], [])
        self._stack()
        self._draw()

    def shade(self, spoilt: Mapping[str, NDArray[np.bool_]]) -> None:
        """The time points that are spoilt, by the name of the cause."""
        self.spoilt = {cause: self.axis.spans_of(marked) for cause, marked in spoilt.items()}
        self.viewport().update()

    def fit(self) -> None:
        super().fit()
        self._stack()

    def draw_notes(self, painter: QPainter, box: QRectF) -> None:
        """Each cause has its own tint, and is named in it at its longest run."""
        metrics = painter.fontMetrics()
        names = []
        for (cause, spans), ink in zip(self.spoilt.items(), cycle(_SHADE_INKS), strict=False):
            runs_px = self.tint(painter, box, spans, ink)
            if runs_px:
                names.append((max(runs_px, key=lambda run: run[1] - run[0])[0], cause, ink))
        if self._scale:
            names.append((box.right(), self._scale, _SHADE_INKS[0]))
        free_px = box.right()
        for left_px, text, ink in sorted(names, reverse=True):
            free_px = min(left_px, free_px - metrics.horizontalAdvance(text) - 4)
            painter.setPen(QColor(ink))
            write(painter, QPointF(max(free_px, box.left()), box.bottom() - metrics.height()), text)

    def _stack(self) -> None:
        """The first is on top."""
        extremes = [_extremes(trace.values) for trace in self.traces] or [(0.0, 1.0)]
        height = max(most - least for least, most in extremes) or 1.0
        left = self.getAxis("left")
        if len(extremes) == 1:
            self._lifts = [0.0]
            bottom = extremes[0][0]
            left.setTicks(None)
        else:
            bottom = 0.0
            floors = height * np.arange(len(extremes))[::-1]
            self._lifts = [floor - low for floor, (low, _) in zip(floors, extremes, strict=True)]
            names = [trace.name for trace in self.traces]
            left.setTicks([list(zip(floors + height / 2, names, strict=True))])
        self._scale = f"{height:.3g} apart" if len(extremes) > 1 else ""
        left.setLabel(self._quantity)
        top = bottom + height * len(extremes) * (1 + _HEADROOM * bool(self.markers))
        self._spikes_under, left.floor = None, -np.inf
        if len(self.traces) == 1 and (spikes := self.traces[0].spikes) is not None:
            room = _SPIKES_SHARE * height
            left.floor = bottom - room / 4
            bottom -= room
            self._spikes_under = bottom + spikes * (room / (_extremes(spikes)[1] or 1))
        self.view.setYRange(bottom, top, padding=0.06)

    def _draw(self) -> None:
        for curve, trace, lift in zip(self.curves, self.traces, self._lifts, strict=False):
            self._draw_curve(curve, trace.values, lift)
        if self._spikes_under is None:
            self.spikes.setData([], [])
        else:
            self._draw_curve(self.spikes, self._spikes_under)

    def _draw_curve(self, curve: pg.PlotCurveItem, values: NDArray[Any], lift: float = 0) -> None:
        columns = max(int(self.view.width() * self.devicePixelRatioF()), _LEAST_COLUMNS)
        x, y = self.axis.line(values, self.span, columns)
        if np.isfinite(y).any():
            curve.setData(x, y + lift, connect="finite")
        else:
            curve.setData([], [])


def _extremes(values: NDArray[Any]) -> tuple[float, float]:
    known = values[np.isfinite(values)]
    return (float(known.min()), float(known.max())) if len(known) else (0.0, 0.0)
