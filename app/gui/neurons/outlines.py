"""Outlines of neurons on one picture, and the mouse that picks or draws them."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QPainter, QPen, QPolygonF, QTransform
from PySide6.QtWidgets import QGraphicsItem

from app.gui.viewer.panel import ImagePanel
from app.viewing.neurons.outlines import Polygon, neurons_at

# Blue and orange differ for every eye, and the dashes and the width say the same again.
ACCEPTED_INK, REJECTED_INK = "#56b4e9", "#e69f00"
_SHADE = QColor(0, 0, 0, 190)
_FAINT_SHADE = QColor(0, 0, 0, 110)
_MOST_BOLD = 150  # in view. Lines that are wider than a pixel are many times slower.
_DASHES = (2.0, 2.0)
_REACH_PX = 6  # of the screen
_MOST_NUMBERS = 30
ADDING = Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.ShiftModifier


class _Cover(pg.GraphicsObject):  # type: ignore[misc]
    """It covers the view of a panel."""

    def __init__(self, panel: ImagePanel, height: float) -> None:
        super().__init__()
        self.panel = panel
        self.setZValue(height)
        panel.view.addItem(self, ignoreBounds=True)

    def boundingRect(self) -> QRectF:
        return self.panel.view.viewRect()

    def viewTransformChanged(self) -> None:
        self.prepareGeometryChange()
        super().viewTransformChanged()

    def from_pixels(self) -> QTransform:
        """To the view's coordinates."""
        still = self.panel.still
        y_size, x_size = (still and still.pixel_um) or (1.0, 1.0)
        top, left = still.corner if still else (0.0, 0.0)
        return QTransform(x_size, 0, 0, y_size, left, top)

    def pixel_under(self, on_screen: QPointF) -> QPointF:
        return self.from_pixels().inverted()[0].map(self.panel.view.mapSceneToView(on_screen))


class Outlines(_Cover):
    """It knows neurons only by their rows, so they may come from a file or a live analysis."""

    clicked = Signal(list, bool)  # the neurons there, and whether Ctrl or Shift was held

    def __init__(self, panel: ImagePanel) -> None:
        super().__init__(panel, height=2.5)
        self.polygons: Mapping[int, Polygon] = {}
        self.rejected: Collection[int] = ()
        self.selected: Mapping[int, str] = {}  # with their inks
        self._shapes: dict[int, QPolygonF] = {}
        self._shows_rejected = self._shows_others = True
        # A movie plays under them, and must not pay for drawing thousands of them again.
        self.setCacheMode(QGraphicsItem.CacheMode.DeviceCoordinateCache)

    def show_polygons(self, polygons: Mapping[int, Polygon]) -> None:
        self.polygons = polygons
        self._shapes = {neuron: _shape(polygon) for neuron, polygon in polygons.items()}
        self.setVisible(bool(polygons))
        self.update()

    def mark(self, rejected: Collection[int], selected: Mapping[int, str]) -> None:
        self.rejected, self.selected = rejected, selected
        self.update()

    def leave_out(self, *, rejected: bool, others: bool) -> None:
        """Those that are selected are always drawn."""
        self._shows_rejected, self._shows_others = not rejected, not others
        self.update()

    def mouseClickEvent(self, event: Any) -> None:
        if event.button() != Qt.MouseButton.LeftButton:
            return
        point = self.pixel_under(event.scenePos())
        reach_px = self.pixel_under(event.scenePos() + QPointF(_REACH_PX, 0)).x() - point.x()
        drawn = {neuron: self.polygons[neuron] for neuron in self._drawn()}
        neurons = neurons_at(drawn, point.x(), point.y(), reach_px)
        self.clicked.emit(neurons, bool(event.modifiers() & ADDING))

    def paint(self, painter: QPainter, *_: object) -> None:
        to_screen = self.from_pixels() * painter.worldTransform()
        painter.setWorldTransform(to_screen)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        seen = self.from_pixels().inverted()[0].mapRect(self.boundingRect())
        others = [
            neuron
            for neuron in self._drawn()
            if neuron not in self.selected and self._shapes[neuron].boundingRect().intersects(seen)
        ]
        is_bold = len(others) <= _MOST_BOLD
        width_px = 1.4 if is_bold else 0  # which is one pixel of the screen
        pens = _pen(ACCEPTED_INK, width_px), _pen(REJECTED_INK, width_px, is_dashed=True)
        for neuron in others:
            if is_bold:
                painter.setPen(_pen(_FAINT_SHADE, 3))
                painter.drawPolygon(self._shapes[neuron])
            painter.setPen(pens[neuron in self.rejected])
            painter.drawPolygon(self._shapes[neuron])
        painter.resetTransform()
        selected = [neuron for neuron in self.selected if neuron in self._shapes]
        for neuron in selected:
            shape = to_screen.map(self._shapes[neuron])
            ink = self.selected[neuron]
            for pen in (_pen(_SHADE, 4.5), _pen(ink, 2.2, is_dashed=neuron in self.rejected)):
                painter.setPen(pen)
                painter.drawPolygon(shape)
            if len(selected) <= _MOST_NUMBERS:
                _write_above(painter, shape.boundingRect(), str(neuron + 1), ink)

    def _drawn(self) -> Iterable[int]:
        for neuron in self._shapes:
            is_wanted = self._shows_rejected or neuron not in self.rejected
            if neuron in self.selected or (self._shows_others and is_wanted):
                yield neuron


class Lasso(_Cover):
    """While it is shown, a drag with the left button draws, and neither pans nor measures."""

    closed = Signal(object)  # a Polygon, in the pixels of the picture

    def __init__(self, panel: ImagePanel) -> None:
        super().__init__(panel, height=5)
        self._way: list[QPointF] = []
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.hide()

    def use(self, is_used: bool) -> None:
        self._way = []
        self.setVisible(is_used)

    def mouseDragEvent(self, event: Any) -> None:
        if event.button() != Qt.MouseButton.LeftButton:
            return
        event.accept()
        if event.isStart():
            self._way = [self.pixel_under(event.buttonDownScenePos())]
        if self._way:
            self._way.append(self.pixel_under(event.scenePos()))
        if event.isFinish() and self._way:
            way, self._way = self._way, []
            self.closed.emit(np.array([point.toTuple() for point in way], np.float32))
        self.update()

    def paint(self, painter: QPainter, *_: object) -> None:
        painter.setWorldTransform(self.from_pixels(), combine=True)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for pen in (_pen(_SHADE, 3), _pen("white", 1.2)):
            painter.setPen(pen)
            painter.drawPolygon(QPolygonF(self._way))


def _shape(polygon: Polygon) -> QPolygonF:
    shape: QPolygonF = pg.functions.create_qpolygonf(len(polygon))
    pg.functions.ndarray_from_qpolygonf(shape)[:] = polygon
    return shape


def _pen(ink: str | QColor, width_px: float, *, is_dashed: bool = False) -> QPen:
    pen = QPen(QColor(ink), width_px, c=Qt.PenCapStyle.FlatCap, j=Qt.PenJoinStyle.RoundJoin)
    pen.setCosmetic(True)
    if is_dashed:
        pen.setDashPattern(_DASHES)
    return pen


def _write_above(painter: QPainter, bounds: QRectF, text: str, ink: str) -> None:
    metrics = painter.fontMetrics()
    box = QRectF(0, 0, metrics.horizontalAdvance(text) + 6, metrics.height())
    box.moveCenter(QPointF(bounds.center().x(), bounds.top() - 0.7 * box.height()))
    painter.fillRect(box, _SHADE)
    painter.setPen(QColor(ink))
    painter.drawText(box, Qt.AlignmentFlag.AlignCenter, text)
