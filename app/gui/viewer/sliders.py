"""The sliders under the picture, with the markers of a run on its time line."""

import html
from collections.abc import Mapping

import numpy as np
from PySide6.QtCore import QEvent, QPointF, Qt
from PySide6.QtGui import QColor, QHelpEvent, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QGridLayout, QSlider, QStyle, QToolTip

from app.gui.widgets import WARNING_COLOUR, plain_label

_MARKER_PX = 4  # half its width


class Slider(QSlider):
    """A click goes straight to its place, or to a marker that is near."""

    def __init__(self, name: str) -> None:
        super().__init__(Qt.Orientation.Horizontal)
        self.setObjectName(name)
        self.setAccessibleName(name)
        self.setPageStep(1)
        self.setMinimumHeight(22)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.markers: Mapping[int, str] = {}
        self.label = plain_label()
        self.label.setFixedWidth(self.fontMetrics().horizontalAdvance("Time 00000: 0:00:00.000 "))

    def place_in(self, grid: QGridLayout, row: int) -> None:
        grid.addWidget(self.label, row, 0)
        grid.addWidget(self, row, 1)

    def set_places(self, first: int, last: int) -> None:
        """It is hidden unless it has a choice to offer."""
        self.setRange(first, max(first, last))
        for widget in (self, self.label):
            if widget.isHidden() != (last <= first):
                widget.setVisible(last > first)

    def set_markers(self, markers: Mapping[int, str]) -> None:
        self.markers = markers
        self.update()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            x_px = event.position().x()
            marker = self._marker_near(x_px)
            self.setSliderPosition(self._place_at(x_px) if marker is None else marker)
        super().mousePressEvent(event)

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and (at := self._marker_near(event.x())) is not None:
            QToolTip.showText(event.globalPos(), f"<p>{html.escape(self.markers[at])}</p>", self)
            return True
        return super().event(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(WARNING_COLOUR))
            for x in self._columns_px():
                corners = ((x - _MARKER_PX, 0), (x + _MARKER_PX, 0), (x, 2 * _MARKER_PX))
                painter.drawPolygon([QPointF(*corner) for corner in corners])

    def _columns_px(self) -> list[float]:
        """Those that have a marker. A run may have far more stimuli than the slider has columns."""
        start_px, length_px = self._track_px()
        places = np.fromiter(self.markers, int) - self.minimum()
        shares = places / max(self.maximum() - self.minimum(), 1)
        return (start_px + np.unique(np.round(length_px * shares))).tolist()

    def _track_px(self) -> tuple[float, int]:
        """Where the handle's middle starts, and how far it goes."""
        handle_px = self.style().pixelMetric(QStyle.PixelMetric.PM_SliderLength, None, self)
        return handle_px / 2, max(self.width() - handle_px, 1)

    def _x_px(self, place: int) -> float:
        start_px, length_px = self._track_px()
        return start_px + QStyle.sliderPositionFromValue(
            self.minimum(), self.maximum(), place, length_px
        )

    def _place_at(self, x_px: float) -> int:
        start_px, length_px = self._track_px()
        along_px = round(x_px - start_px)
        return QStyle.sliderValueFromPosition(self.minimum(), self.maximum(), along_px, length_px)

    def _marker_near(self, x_px: float) -> int | None:
        distances_px = {place: abs(self._x_px(place) - x_px) for place in self.markers}
        nearest = min(distances_px, key=distances_px.__getitem__, default=None)
        return nearest if nearest is not None and distances_px[nearest] <= _MARKER_PX else None
