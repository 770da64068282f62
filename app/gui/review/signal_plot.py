"""A file's stimuli and inputs in time, each in a narrow lane."""

from collections.abc import Callable, Mapping
from itertools import cycle

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, QTimer
from PySide6.QtGui import QColor, QPainter

from acquisition.files.inputs import Input
from acquisition.files.series import Series
from app.gui.neurons.time_plot import TimePlot, write
from app.gui.viewer.newest import Newest
from app.gui.widgets import WARNING_COLOUR
from app.viewing.matching import clock_s
from app.viewing.neurons.time_axis import Span, TimeAxis
from app.viewing.signals import Envelope, envelope
from reconstruction.neurons.stretches import stretches_of
from reconstruction.progress import OnProgress

_INKS = ("#7fc8ff", "#2fd6a6", "#e79ac5", "#a9a2ff")
_COLUMNS = 2048  # at least, where there are so many samples
_SETTLING_MS = 60
_FEWEST_SAMPLES = 20  # in view
_LANE_MARGIN = 0.1  # of its height, above a curve and below it
_LANE_LINES = 1.4  # of text
_MOST_LANES = 6  # more have to share the room of so many
_AXIS_LINES = 1.5


class SignalPlot(TimePlot):
    """An input's lane runs from its least to its most. What is in view is read on a thread."""

    def __init__(self) -> None:
        super().__init__()
        self.curves: dict[str, pg.PlotCurveItem] = {}
        self._inputs: Mapping[str, Input] = {}
        self._whole: dict[str, Envelope] | None = None
        self._ranges_v: dict[str, tuple[float, float]] = {}
        self._reading = Newest(self)
        self._soon = QTimer(self, interval=_SETTLING_MS, singleShot=True)
        self.hideAxis("left")
        self.view.setMouseEnabled(y=False)
        self.setAccessibleName("Stimuli and inputs")

        self.view.sigXRangeChanged.connect(self._read_soon)
        self._soon.timeout.connect(self._read)
        self._reading.failed.connect(self.set_notice)

    @property
    def is_settled(self) -> bool:
        return not (self._reading.is_busy or self._soon.isActive())

    def show_signals(self, series: Series) -> None:
        """The series must have times."""
        self.drop_signals()
        self._inputs = series.inputs
        for name, ink in zip(self._inputs, cycle(_INKS), strict=False):
            self.curves[name] = pg.PlotCurveItem(pen=ink, connect="finite")
            self.addItem(self.curves[name])
        self.shade_stimuli(series.provenance.stimuli)
        self.set_axis(_axis_of(series), {})
        if rates_hz := [each.rate_hz for each in self._inputs.values()]:
            first_s, last_s = self.axis.whole
            self.view.setLimits(minXRange=min(_FEWEST_SAMPLES / max(rates_hz), last_s - first_s))
        lanes = len(self._inputs) + bool(series.provenance.stimuli)
        self.view.setYRange(0, lanes, padding=0)
        lines = _AXIS_LINES + _LANE_LINES * min(lanes, _MOST_LANES)
        self.setFixedHeight(round(lines * self.fontMetrics().height()))
        self._read_span(self.axis.whole, self._show_whole)

    def drop_signals(self) -> None:
        self._reading.cancel()
        self._soon.stop()
        for curve in self.curves.values():
            self.removeItem(curve)
        self.curves, self._inputs, self._ranges_v, self._whole = {}, {}, {}, None
        self.set_notice("")

    def draw_notes(self, painter: QPainter, box: QRectF) -> None:
        self._name_stimuli(painter, box)
        height_px = painter.fontMetrics().height()
        for (name, (least_v, most_v)), ink in zip(
            self._ranges_v.items(), cycle(_INKS), strict=False
        ):
            middle = self.view.mapViewToScene(QPointF(0, self._floor_of(name) + 0.5))
            corner = QPointF(box.left(), middle.y() - height_px / 2)
            painter.setPen(QColor(ink))
            write(painter, corner, name)
            extent = f"{_volts_text(least_v)} to {_volts_text(most_v)} V"
            corner.setX(box.right() - painter.fontMetrics().horizontalAdvance(extent) - 4)
            write(painter, corner, extent)

    def _name_stimuli(self, painter: QPainter, box: QRectF) -> None:
        """In the top lane, as many as there is room for."""
        first_s, last_s = self.span
        onsets_s, ends_s = self.stimuli.spans_s.T
        seen = np.flatnonzero((ends_s >= first_s) & (onsets_s < last_s))
        shares = np.maximum(onsets_s[seen] - first_s, 0) / (last_s - first_s)
        lefts_px = box.left() + box.width() * shares
        painter.setPen(QColor(WARNING_COLOUR))
        place = 0
        while place < len(seen):
            corner = QPointF(lefts_px[place] + 2, box.top())
            free_px = write(painter, corner, self.stimuli.names[seen[place]])
            place = int(np.searchsorted(lefts_px, free_px))

    def _floor_of(self, name: str) -> int:
        """The first input is on top."""
        return list(self._inputs)[::-1].index(name)

    def _read_soon(self) -> None:
        """It is not put off again, or a movie that plays fast would never get its curves."""
        if self._inputs and not self._soon.isActive():
            self._soon.start()

    def _read(self) -> None:
        if self._whole is None:  # which gives the lanes their scales, so it comes first
            return
        if np.allclose(self.span, self.axis.whole, rtol=1e-9):
            self._reading.cancel()
            self._draw(self._whole)
        else:
            self._read_span(self.span, self._draw)

    def _read_span(self, span_s: Span, then: Callable[[dict[str, Envelope]], None]) -> None:
        inputs = self._inputs

        def work(on_progress: OnProgress) -> dict[str, Envelope]:
            return {
                name: envelope(each, span_s, _COLUMNS, on_progress) for name, each in inputs.items()
            }

        self._reading.run(work, then)

    def _show_whole(self, envelopes: dict[str, Envelope]) -> None:
        self._whole = envelopes
        for name, (_, volts) in envelopes.items():
            known_v = volts[np.isfinite(volts)]
            if len(known_v):
                self._ranges_v[name] = float(known_v.min()), float(known_v.max())
        self._draw(envelopes)
        self._read_soon()

    def _draw(self, envelopes: dict[str, Envelope]) -> None:
        for name, (least_v, most_v) in self._ranges_v.items():
            times_s, volts = envelopes[name]
            shares = (volts - least_v) / ((most_v - least_v) or 1)
            heights = self._floor_of(name) + _LANE_MARGIN + (1 - 2 * _LANE_MARGIN) * shares
            self.curves[name].setData(times_s, heights, connect="finite")
        self.viewport().update()


def _axis_of(series: Series) -> TimeAxis:
    """It goes on to the last sample, since the slices of a stack come after its time point."""
    starts_s = clock_s(series)
    assert starts_s is not None
    axis = TimeAxis(series.shape.t, starts_s, stretches_of(starts_s))
    for each in series.inputs.values():
        if each.samples:
            axis.ends[-1] = max(axis.ends[-1], each.times_of(each.samples - 1))
    return axis


def _volts_text(volts: float) -> str:
    return f"{round(volts, 4) + 0.0:.3g}"
