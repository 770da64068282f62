"""What the plots in time share: a time axis, its cursor, its markers and its stimuli."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QPainter, QPen

from acquisition.files.events import GivenStimuli
from app.gui.neurons.outlines import ADDING
from app.gui.widgets import WARNING_COLOUR
from app.viewing.neurons.time_axis import Span, TimeAxis
from app.viewing.signals import StimulusSpans

_LEFT_AXIS_PX = 52  # the same in both, so that their times are in line
_FEWEST_TIME_POINTS = 10  # in view
_CURSOR_INK = "#ff7eb6"
_LEAST_MARKER_ROOM_PX = 20
_TINT_ALPHA = 70


class _TimeView(pg.ViewBox):  # type: ignore[misc]
    """The wheel zooms in time, or with Ctrl up and down."""

    def wheelEvent(self, event: Any, axis: int | None = None) -> None:
        if axis is None:
            axis = 1 if event.modifiers() & Qt.KeyboardModifier.ControlModifier else 0
        super().wheelEvent(event, axis)


class TimeTicks(pg.AxisItem):  # type: ignore[misc]
    """Each number has its unit, which saves a line for a label."""

    unit = ""

    def tickStrings(self, values: list[float], scale: float, spacing: float) -> list[str]:
        return [
            f"{value:.10g} {self.unit}" if self.unit else f"t = {value:.10g}" for value in values
        ]


class TimePlot(pg.PlotWidget):  # type: ignore[misc]
    """A click or the cursor chooses a time point, and a double click shows all again."""

    time_chosen = Signal(int)
    clicked = Signal(float, bool)  # at that height, and whether Ctrl or Shift was held

    def __init__(self, left_axis: pg.AxisItem | None = None) -> None:
        axes = {
            "left": left_axis or pg.AxisItem("left"),
            "bottom": TimeTicks("bottom", maxTickLength=4),
        }
        super().__init__(viewBox=_TimeView(enableMenu=False), enableMenu=False, axisItems=axes)
        self.view = self.getViewBox()
        self.axis = TimeAxis(1, None)
        self.markers: Mapping[int, str] = {}  # by time point
        self.stimuli = StimulusSpans.of(())
        self.notice = ""  # written across it
        self.names_markers = True
        self.now = pg.InfiniteLine(movable=True, pen=_CURSOR_INK, hoverPen=pg.mkPen("w", width=3))
        self.now.setZValue(10)
        self.addItem(self.now, ignoreBounds=True)
        self.view.disableAutoRange()
        self.hideButtons()
        self.setMinimumSize(120, 50)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.getAxis("left").setWidth(_LEFT_AXIS_PX)
        for side in ("left", "bottom"):
            self.getAxis(side).enableAutoSIPrefix(False)

        self.now.sigDragged.connect(lambda: self._choose(self.now.value()))
        self.scene().sigMouseClicked.connect(self._click)

    @property
    def span(self) -> Span:
        """The times in view."""
        first, last = self.view.viewRange()[0]
        return first, last

    def set_axis(self, axis: TimeAxis, markers: Mapping[int, str]) -> None:
        self.axis, self.markers = axis, markers
        self.getAxis("bottom").unit = axis.unit
        self.getAxis("bottom").picture = None  # its labels
        first, last = axis.whole
        least = min(_FEWEST_TIME_POINTS * axis.step, last - first)
        self.view.setLimits(xMin=first, xMax=last, minXRange=least)
        self.now.setBounds(axis.whole)
        self.fit()

    def shade_stimuli(self, stimuli: Sequence[GivenStimuli]) -> None:
        """Each for as long as it lasted."""
        self.stimuli = StimulusSpans.of(stimuli)
        self.viewport().update()

    def set_notice(self, notice: str) -> None:
        self.notice = notice
        self.viewport().update()

    def show_time(self, time: int) -> None:
        """The view turns the page if the cursor would leave it."""
        moment = float(self.axis.starts[min(time, len(self.axis.starts) - 1)])
        self.now.setValue(moment)
        first, last = self.span
        if not first <= moment <= last:
            self.view.translateBy(x=moment - first - 0.1 * (last - first))

    def fit(self) -> None:
        self.view.setXRange(*self.axis.whole, padding=0)

    def follow(self, view: pg.ViewBox, span: Span) -> None:
        """Another plot's view has come to show those times."""
        if tuple(span) != self.span:
            self.view.setXRange(*span, padding=0)

    def x_px(self, moment: float) -> float:
        return float(self.view.mapViewToScene(QPointF(moment, 0)).x())

    def drawForeground(self, painter: QPainter, rect: QRectF) -> None:
        """Words are painted, and not put in labels, which would read them as HTML."""
        box = self.view.sceneBoundingRect()
        painter.save()
        painter.setClipRect(box)
        self.tint(painter, box, self.stimuli.spans_s, WARNING_COLOUR)
        self._draw_markers(painter, box)
        self.draw_notes(painter, box)
        painter.setPen(QColor("#d5d7da"))
        flags = Qt.AlignmentFlag.AlignCenter.value | Qt.TextFlag.TextWordWrap.value
        painter.drawText(box, flags, self.notice)
        painter.restore()

    def draw_notes(self, painter: QPainter, box: QRectF) -> None:
        """Whatever else is written over the plot."""

    def tint(
        self, painter: QPainter, box: QRectF, spans: NDArray[np.float64], ink: str
    ) -> list[list[float]]:
        """Shades spans (span, 2), in the order of their starts. Gives their edges on the screen."""
        colour = QColor(ink)
        colour.setAlpha(_TINT_ALPHA)
        runs_px = self._on_screen(spans, box)
        for left_px, right_px in runs_px:
            painter.fillRect(QRectF(left_px, box.top(), right_px - left_px, box.height()), colour)
        return runs_px

    def _on_screen(self, spans: NDArray[np.float64], box: QRectF) -> list[list[float]]:
        """Their left and right edges. Those that share a column of the screen are joined."""
        first, last = self.span
        seen = spans[(spans[:, 1] > first) & (spans[:, 0] < last)]
        if not len(seen):
            return []
        lefts, rights = box.width() * np.clip((seen - first) / (last - first), 0, 1).T
        lefts, rights = np.floor(lefts), np.maximum.accumulate(np.ceil(rights))
        is_apart = lefts[1:] > rights[:-1]
        runs = lefts[np.append(True, is_apart)], rights[np.append(is_apart, True)]
        return (box.left() + np.column_stack(runs)).tolist()

    def _draw_markers(self, painter: QPainter, box: QRectF) -> None:
        first, last = self.span
        marked = np.sort(np.fromiter(self.markers, int))
        shares = (self.axis.starts[marked] - first) / (last - first)
        is_seen = (shares >= 0) & (shares <= 1)
        is_crowded = np.count_nonzero(is_seen) * _LEAST_MARKER_ROOM_PX > box.width()
        seen = marked[is_seen]
        if len(seen) > box.width():  # one stands for all in its column of the screen
            _, firsts = np.unique(np.round(box.width() * shares[is_seen]), return_index=True)
            seen = seen[firsts]
        bottom_px = box.top() + 5 if is_crowded or not self.names_markers else box.bottom()
        free_px, named = box.left(), ""
        free_below_px, below_px = box.left(), box.top() + painter.fontMetrics().height()
        for time in seen.tolist():
            x_px = self.x_px(self.axis.starts[time])
            style = Qt.PenStyle.DotLine if bottom_px == box.bottom() else Qt.PenStyle.SolidLine
            painter.setPen(QPen(QColor(WARNING_COLOUR), 1, style))
            painter.drawLine(QLineF(x_px, box.top(), x_px, bottom_px))
            if not self.names_markers:
                continue
            text = self.markers[time]
            if x_px >= free_px:
                free_px, named = write(painter, QPointF(x_px + 2, box.top()), text), text
            elif text != named and x_px >= free_below_px:  # it would pass for the one above it
                free_below_px = write(painter, QPointF(x_px + 2, below_px), text)

    def _click(self, event: Any) -> None:
        is_inside = self.view.sceneBoundingRect().contains(event.scenePos())
        if event.button() != Qt.MouseButton.LeftButton or not is_inside:
            return
        if event.double():
            self.fit()
            return
        point = self.view.mapSceneToView(event.scenePos())
        self._choose(point.x())
        self.clicked.emit(point.y(), bool(event.modifiers() & ADDING))

    def _choose(self, moment: float) -> None:
        self.time_chosen.emit(self.axis.time_point_at(moment))


def write(painter: QPainter, corner: QPointF, text: str) -> float:
    """On a dark ground, from that top left corner. Gives where the next may begin."""
    metrics = painter.fontMetrics()
    text = metrics.elidedText(text, Qt.TextElideMode.ElideRight, 160)
    box = QRectF(corner.x(), corner.y(), metrics.horizontalAdvance(text) + 4, metrics.height())
    painter.fillRect(box, QColor(17, 18, 20, 190))
    painter.drawText(box, Qt.AlignmentFlag.AlignCenter, text)
    return box.right() + 4
