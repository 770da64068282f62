"""The scrolling chart: the raster, the chosen traces, the outputs and the inputs.

It paints itself, since pyqtgraph would lay its axes out anew ten times a second.
"""

import math
from collections.abc import Mapping
from itertools import cycle
from typing import Any

import cv2
import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from app.gui.live.cells.history import History
from app.gui.neurons.outlines import ADDING
from app.gui.widgets import WARNING_COLOUR
from app.live.neurons.news import COLUMN_S, COLUMNS

_GROUND, _RULE, _TEXT = "#111214", "#2c2f34", "#b4b8be"
_INPUT_INK = "#7fa8ff"
_OUTPUT_INKS = (WARNING_COLOUR, "#ff7eb6", "#2fd6a6", "#a9a2ff")
_SHADE_ALPHA = 60
_NAMES_PX, _SCALES_PX = 68, 74  # the margins at the left and the right
_AXIS_PX, _OUTPUT_PX, _INPUT_PX = 15, 13, 19
_TICK_S = 5
_FLOOR = 28  # the grey of a cell at rest. Black is for times at which nothing is known
_LEAST_RANGE_DFF = 0.2  # so that noise alone stays small and dark
_LEAST_RANGE_V = 0.1
_WHITE_PERCENT = 99.5
_Align = Qt.AlignmentFlag


class Chart(QWidget):
    """A click on the raster chooses a cell."""

    cell_clicked = Signal(list, bool)  # as an `Outlines` says it

    def __init__(self) -> None:
        super().__init__()
        self.history = History()
        self.chosen: Mapping[int, str] = {}  # rows, with their inks
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setMinimumWidth(2 * (_NAMES_PX + _SCALES_PX))
        font = self.font()
        font.setPixelSize(11)
        self.setFont(font)

    @property
    def signals_height_px(self) -> int:
        """What all but the cells take."""
        history = self.history
        return _AXIS_PX + _OUTPUT_PX * len(history.outputs) + _INPUT_PX * len(history.inputs)

    @property
    def raster_box(self) -> QRectF:
        height_px = max(self.height() - self.signals_height_px, 0)
        share = 0.5 if self._traced() else 1
        return QRectF(_NAMES_PX, 0, self.width() - _NAMES_PX - _SCALES_PX, round(share * height_px))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        box, rows = self.raster_box, self.history.rows
        if rows and box.contains(event.position()):
            place = min(int(event.position().y() / box.height() * len(rows)), len(rows) - 1)
            self.cell_clicked.emit([rows[place]], bool(event.modifiers() & ADDING))

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(_GROUND))
            box = self.raster_box
            if self.history.rows and box.height() >= 1:
                self._draw_raster(painter, box)
            self._draw_lanes(painter, box)
            self._draw_axis(painter, box)

    def _traced(self) -> list[int]:
        return [row for row in self.chosen if row in self.history.rows]

    def _draw_raster(self, painter: QPainter, box: QRectF) -> None:
        rows = self.history.rows
        greys, white = _greys(self.history.dff, round(box.height()))
        image = QImage(greys.data, COLUMNS, len(greys), COLUMNS, QImage.Format.Format_Grayscale8)
        painter.drawImage(box, image)
        _label(painter, box, f"{len(rows):,} cell{'s' if len(rows) > 1 else ''}", _TEXT)
        _scale(painter, box, f"ΔF/F\n0 to {white:.1f}")
        for row in self._traced():
            y_px = (rows.index(row) + 0.5) / len(rows) * box.height()
            painter.fillRect(QRectF(box.left() - 4, y_px - 1, 4, 3), QColor(self.chosen[row]))

    def _draw_lanes(self, painter: QPainter, raster: QRectF) -> None:
        history, traced = self.history, self._traced()

        def below(box: QRectF, height_px: float) -> QRectF:
            return QRectF(box.left(), box.bottom(), box.width(), height_px)

        lane = raster
        for row in traced:
            lane = below(lane, raster.height() / len(traced))
            dff = history.dff[:, history.rows.index(row), None]
            least, most = _draw_curve(painter, lane, dff, self.chosen[row], _LEAST_RANGE_DFF)
            _label(painter, lane, f"cell {row + 1}", self.chosen[row])
            _scale(painter, lane, _range_text(least, most))
        for name, volts in history.inputs.items():
            lane = below(lane, _INPUT_PX)
            least, most = _draw_curve(painter, lane, volts, _INPUT_INK, _LEAST_RANGE_V)
            _label(painter, lane, name, _INPUT_INK)
            _scale(painter, lane, _range_text(least, most, " V"))
        for (name, is_on), ink in zip(history.outputs.items(), cycle(_OUTPUT_INKS), strict=False):
            lane = below(lane, _OUTPUT_PX)
            _draw_pulses(painter, lane, is_on, ink)
            _label(painter, lane, name, ink)

    def _draw_axis(self, painter: QPainter, box: QRectF) -> None:
        first_s, span_s = self.history.first_column * COLUMN_S, COLUMNS * COLUMN_S
        top_px = self.height() - _AXIS_PX
        painter.setPen(QColor(_TEXT))
        ticks = range(math.ceil(first_s / _TICK_S) * _TICK_S, int(first_s + span_s) + 1, _TICK_S)
        for time_s in ticks:
            x_px = box.left() + (time_s - first_s) / span_s * box.width()
            painter.drawLine(QLineF(x_px, top_px, x_px, top_px + 4))
            painter.drawText(QPointF(x_px + 3, self.height() - 3), f"{time_s} s")


def _greys(dff: NDArray[np.float32], height_px: int) -> tuple[NDArray[np.uint8], float]:
    """As (line, column), and the ΔF/F that is white. Cells that share a line show their most."""
    in_a_line = math.ceil(dff.shape[1] / height_px)
    if in_a_line > 1:
        kernel = np.ones((1, in_a_line), np.uint8)
        most = cv2.dilate(dff, kernel, anchor=(0, 0), borderType=cv2.BORDER_REPLICATE)
        dff = np.asarray(most, np.float32)[:, ::in_a_line]
    sample = dff[::4]
    sample = sample[np.isfinite(sample)]
    white = _LEAST_RANGE_DFF
    if len(sample):  # in steps, or else the whole raster would flicker
        white = max(math.ceil(10 * np.percentile(sample, _WHITE_PERCENT)) / 10, white)
    greys = np.fmax((_FLOOR + dff * ((255 - _FLOOR) / white)).clip(_FLOOR, 255), 0)
    return np.ascontiguousarray(greys.astype(np.uint8).T), white


def _draw_curve(
    painter: QPainter, lane: QRectF, values: NDArray[Any], ink: str, least_range: float
) -> tuple[float, float]:
    """Through each value of each column. Returns the least and the most of them."""
    painter.setPen(QColor(_RULE))
    painter.drawLine(QLineF(lane.topLeft(), lane.topRight()))
    x_px = np.repeat(np.linspace(lane.left(), lane.right(), COLUMNS), values.shape[1])
    values = values.ravel()
    if not np.isfinite(values).any():
        return math.nan, math.nan
    least, most = float(np.nanmin(values)), float(np.nanmax(values))
    shares = (values - least) / max(most - least, least_range)
    y_px = lane.bottom() - 2 - shares * (lane.height() - 4)
    painter.setPen(QColor(ink))
    painter.drawPath(pg.arrayToQPath(x_px, y_px, connect="finite"))
    return least, most


def _draw_pulses(painter: QPainter, lane: QRectF, is_on: NDArray[np.bool_], ink: str) -> None:
    """Solid in their own lane, and as a shade over all above it."""
    shade = QColor(ink)
    shade.setAlpha(_SHADE_ALPHA)
    edges = np.flatnonzero(np.diff(is_on, prepend=False, append=False))
    for left_px, right_px in (lane.left() + edges * lane.width() / COLUMNS).reshape(-1, 2):
        width_px = max(right_px - left_px, 1.5)
        painter.fillRect(QRectF(left_px, 0, width_px, lane.top() + 2), shade)
        painter.fillRect(QRectF(left_px, lane.top() + 2, width_px, lane.height() - 4), QColor(ink))


def _label(painter: QPainter, lane: QRectF, text: str, ink: str) -> None:
    box = QRectF(0, lane.top(), _NAMES_PX - 6, lane.height())
    text = painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, _NAMES_PX - 6)
    painter.setPen(QColor(ink))
    painter.drawText(box, _Align.AlignRight | _Align.AlignVCenter, text)


def _scale(painter: QPainter, lane: QRectF, text: str) -> None:
    box = QRectF(lane.right() + 4, lane.top(), _SCALES_PX - 4, lane.height())
    painter.setPen(QColor(_TEXT))
    painter.drawText(box, _Align.AlignLeft | _Align.AlignVCenter, text)


def _range_text(least: float, most: float, unit: str = "") -> str:
    return "" if math.isnan(least) else f"{least:z.1f} to {most:z.1f}{unit}"
