"""The activity of all neurons as one picture, with a row for each."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PySide6.QtCore import QPointF, QRectF, Qt, QTimer, Signal
from PySide6.QtGui import QColor, QPainter

from app.gui.neurons.time_plot import TimePlot
from app.gui.viewer.newest import Newest
from app.viewing.neurons.time_axis import Columns, Span

# Gives every neuron's means (neuron, part) in at most so many equal parts of those time points.
Read = Callable[[int, range], NDArray[np.float32]]
_MOST_COLUMNS = 1600
_ZOOMED = 0.6  # of all the time
_SETTLING_MS = 150  # after a zoom, before finer columns are read
_FLOOR = 28  # the grey of a neuron at rest. Black is for times at which nothing is known.
_VEIL = (90, 55, 0, 190)  # over a rejected neuron
_TICK_ROOM_PX = 24


class _Greys(NamedTuple):
    """A raster in the order of the neurons' numbers."""

    image: NDArray[np.uint8]  # (neuron, column)
    rests: NDArray[np.float32]  # (neuron, 1), the value that is darkest
    peaks: NDArray[np.float32]


class _NeuronAxis(pg.AxisItem):  # type: ignore[misc]
    """It names the neuron in a row, whatever their order."""

    order: Sequence[int] = ()

    def tickValues(self, least: float, most: float, size_px: float) -> list[Any]:
        least, most = sorted((least, most))
        step = max(math.ceil((most - least) * _TICK_ROOM_PX / max(size_px, 1)), 1)
        rows = range(max(math.ceil(least / step), 0) * step, len(self.order), step)
        return [(step, [row + 0.5 for row in rows if row < most])]

    def tickStrings(self, values: Sequence[float], scale: float, spacing: float) -> list[str]:
        return [str(self.order[int(value)] + 1) for value in values]


class Raster(TimePlot):
    """Each row runs from its neuron's median to its peak. The rows are read on a thread."""

    neuron_chosen = Signal(int, bool)  # and whether Ctrl or Shift was held
    failed = Signal(str)

    def __init__(self) -> None:
        neurons = _NeuronAxis("left")
        super().__init__(neurons)
        self.names_markers = False
        self.order: Sequence[int] = ()
        self.picture, self.detail, self._veil = pg.ImageItem(), pg.ImageItem(), pg.ImageItem()
        self._neurons = neurons
        self._read: Read | None = None
        self._whole: _Greys | None = None
        self._rejected: Collection[int] = ()
        self._selected: Mapping[int, str] = {}
        self._reading, self._refining = Newest(self), Newest(self)
        self._soon = QTimer(self, interval=_SETTLING_MS, singleShot=True)
        for item in (self.picture, self.detail, self._veil):
            item.setAutoDownsample(item is not self._veil)
            self.addItem(item)
        self.view.invertY()
        neurons.setLabel("neuron")

        self.clicked.connect(self._choose_row)
        self.view.sigXRangeChanged.connect(self._refine_soon)
        self.view.sigYRangeChanged.connect(self._set_gain)
        self.view.sigResized.connect(self._set_gain)
        self._soon.timeout.connect(self._refine)
        self._reading.failed.connect(self.set_notice)
        for work in (self._reading, self._refining):
            work.failed.connect(self.failed)

    @property
    def is_settled(self) -> bool:
        return not (self._reading.is_busy or self._refining.is_busy or self._soon.isActive())

    def read_from(self, read: Read | None) -> None:
        """With None, nothing is left of what was shown."""
        self._read = read
        self._reading.cancel()
        if read is None:
            self._take(None)
            return
        self.set_notice("" if self._whole else "Reading…")
        columns = Columns(self.axis, self.axis.whole, _MOST_COLUMNS)
        self._reading.run(lambda _: _greys(read, columns), self._take)

    def show_neurons(self, order: Sequence[int]) -> None:
        """From the top down."""
        is_resized = len(order) != len(self.order)
        self.order = self._neurons.order = order
        self._neurons.picture = None  # its labels
        self._neurons.update()
        if is_resized:
            self._fit_rows()
        self._draw()

    def mark(self, rejected: Collection[int], selected: Mapping[int, str]) -> None:
        """`selected` gives their inks."""
        self._rejected, self._selected = rejected, selected
        veil = np.zeros((len(self.order), 1, 4), np.uint8)
        veil[[neuron in rejected for neuron in self.order]] = _VEIL
        self._place(self._veil, veil, self.axis.whole)
        self.viewport().update()

    def bring_into_view(self, neuron: int) -> None:
        top, bottom = self.view.viewRange()[1]
        if neuron in self.order and not top <= (row := self.order.index(neuron) + 0.5) <= bottom:
            self.view.translateBy(y=row - (top + bottom) / 2)

    def fit(self) -> None:
        super().fit()
        self._fit_rows()

    def draw_notes(self, painter: QPainter, box: QRectF) -> None:
        """An arrow at each end of a selected row."""
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.GlobalColor.black)
        for row, neuron in enumerate(self.order):
            if neuron in self._selected:
                y_px = self.view.mapViewToScene(QPointF(0, row + 0.5)).y()
                painter.setBrush(QColor(self._selected[neuron]))
                for x_px, tip_px in ((box.left(), 9), (box.right(), -9)):
                    corners = (x_px, y_px - 5), (x_px + tip_px, y_px), (x_px, y_px + 5)
                    painter.drawPolygon([QPointF(*corner) for corner in corners])

    def _fit_rows(self) -> None:
        count = max(len(self.order), 1)
        self.view.setLimits(yMin=0, yMax=count, minYRange=1)
        self.view.setYRange(0, count, padding=0)

    def _set_gain(self) -> None:
        """Rows that share a line of the screen are averaged, which would leave them all dim."""
        top, bottom = self.view.viewRange()[1]
        gain = math.sqrt(max((bottom - top) / max(self.view.height(), 1), 1))
        greys = np.interp(
            np.arange(256), (0, _FLOOR, _FLOOR + (255 - _FLOOR) / gain), (0, _FLOOR, 255)
        )
        for item in (self.picture, self.detail):
            item.setLookupTable(greys.astype(np.uint8))

    def _take(self, whole: _Greys | None) -> None:
        self._whole = whole
        self.set_notice("")
        self._draw()

    def _draw(self) -> None:
        self._refining.cancel()
        self.detail.clear()
        self._place(self.picture, self._in_order(self._whole), self.axis.whole)
        self.mark(self._rejected, self._selected)
        self._refine_soon()

    def _in_order(self, greys: _Greys | None) -> NDArray[np.uint8]:
        """A neuron that has not been read yet is black."""
        if greys is None:
            return np.zeros((0, 0), np.uint8)
        lacking = max(max(self.order, default=0) + 1 - len(greys.image), 0)
        return np.pad(greys.image, ((0, lacking), (0, 0)))[list(self.order)]

    def _refine_soon(self) -> None:
        """The times in view are read again, if a zoom has made their columns too coarse."""
        (first, last), (start, end) = self.span, self.axis.whole
        is_coarse = (end - start) / self.axis.step > _MOST_COLUMNS
        if is_coarse and last - first < _ZOOMED * (end - start):
            self._soon.start()
        else:
            self._soon.stop()
            self._refining.cancel()
            self.detail.clear()

    def _refine(self) -> None:
        read, whole = self._read, self._whole
        if not (read and whole):
            return
        columns = Columns(self.axis, self.span, _MOST_COLUMNS)
        self._refining.run(
            lambda _: _greys(read, columns, whole),
            lambda greys: self._place(self.detail, self._in_order(greys), columns.span),
        )

    @staticmethod
    def _place(item: pg.ImageItem, image: NDArray[np.uint8], span: Span) -> None:
        if len(image):
            rect = QRectF(span[0], 0, span[1] - span[0], len(image))
            item.setImage(image, levels=(0, 255), rect=rect)
        else:
            item.clear()

    def _choose_row(self, height: float, adds: bool) -> None:
        if 0 <= height < len(self.order):
            self.neuron_chosen.emit(self.order[int(height)], adds)


def _greys(read: Read, columns: Columns, whole: _Greys | None = None) -> _Greys:
    """A part keeps the levels of the `whole`, so that it stays dark where a neuron is quiet."""
    means = read(columns.parts, columns.times)
    is_known = np.isfinite(means)
    # NaN is sorted to the end, so these are the median and the peak of what is known.
    ranked = np.sort(means, axis=1)
    counts = is_known.sum(axis=1, keepdims=True)
    rests = np.take_along_axis(ranked, counts // 2, axis=1)
    peaks = np.take_along_axis(ranked, counts - 1, axis=1)
    if whole and len(whole.image) == len(means):
        rests, peaks = whole.rests, np.fmax(peaks, whole.peaks)
    shares = (means - rests) / np.where(peaks > rests, peaks - rests, 1)
    greys = np.nan_to_num(_FLOOR + (255 - _FLOOR) * np.clip(shares, 0, 1)).astype(np.uint8)
    return _Greys(columns.spread(greys), rests, peaks)
