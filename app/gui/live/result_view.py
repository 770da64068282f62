"""The named images and curves of live analyses, with their values and remarks."""

import html
import math
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyqtgraph as pg
from PySide6.QtWidgets import QGridLayout, QSizePolicy, QWidget

from app.analysis import Curve, Picture
from app.gui.live.panel import CellPicture, Surroundings
from app.gui.plots import small_plot
from app.gui.viewer.viewer import Viewer
from app.gui.widgets import column, plain_label, row
from app.live.reports import Report
from app.live.results import describe_values
from app.viewing.live_feed import LiveFeed
from app.viewing.rgb import RGB_LAYERS, rgb_series
from app.viewing.source import Source

_MOST_TEXT_LINES = 4


class _Named(NamedTuple):
    """A curve, or the images of one pane, and the report that they came in."""

    report: Report
    names: tuple[str, ...]


class ResultView(QWidget):
    """Each title gives its own frame's number and time, since sources need not keep step."""

    def __init__(self, surroundings: Surroundings) -> None:
        super().__init__()
        self._surroundings = surroundings
        self._reports: dict[tuple[str, str], Report] = {}  # by analysis and source
        self._places: object = None
        self._feeds: list[LiveFeed] = []
        self._sources: list[Source | None] = []
        self.viewer = Viewer(is_linked=False)
        surroundings.inspector.watch(self.viewer)
        self._all_plots: list[pg.PlotWidget] = []  # made as needed, and then kept
        self.plots: list[pg.PlotWidget] = []
        self._grid = QGridLayout()
        self._grid.setSpacing(2)
        self._shown = row(self.viewer, self._grid)
        self.text = plain_label(wrap=True)
        self.text.setMaximumHeight(_MOST_TEXT_LINES * self.text.fontMetrics().lineSpacing())
        layout = column(self._shown, self.text)
        layout.setStretch(0, 1)
        self.setLayout(layout)

    def show_report(self, report: Report) -> None:
        self._reports[report.analysis, report.source] = report
        reports = [self._reports[key] for key in sorted(self._reports)]
        images = [named for each in reports for named in _panes_of(each)]
        curves = [_Named(each, (name,)) for each in reports for name in each.result.curves]
        places = [(len(each.result.images), len(each.result.curves)) for each in reports]
        is_new_layout = places != self._places or len(images) != len(self._sources)
        if is_new_layout:
            self._places = places
            self._lay_out(len(images), len(curves))
        for number, named in enumerate(images):
            source, title = self._sources[number], self._image_title(named)
            if source is None or named.report is report:
                source = self._source(self._feeds[number], named)
            if source.title != title:
                self._sources[number] = replace(source, title=title)
                self.viewer.show_source(number, self._sources[number])
        for plot, curve in zip(self.plots, curves, strict=True):
            if is_new_layout or curve.report is report:
                self._draw_curve(plot, curve)
            plot.setTitle(html.escape(self._title(curve)), size="9pt")
            plot.getPlotItem().titleLabel.setMinimumWidth(1)  # or a long one pushes the plot out
        self.text.setText("\n".join(filter(None, map(self._said, reports))))

    def cell_picture(self, camera: str) -> CellPicture | None:
        images = [named for key in sorted(self._reports) for named in _panes_of(self._reports[key])]
        for pane, named in zip(self.viewer.panes, images, strict=False):
            if camera in named.names:
                picture = _pictures(named)[0]
                return CellPicture(self.viewer, pane, picture.pixels.shape[:2], picture.binning)
        return None

    def clear(self) -> None:
        self._reports = {}
        self._places = None
        self._lay_out(0, 0)
        self.text.clear()

    def _lay_out(self, images: int, curves: int) -> None:
        self._feeds = [LiveFeed() for _ in range(images)]
        self._sources = [None] * images
        self.viewer.clear()
        self.viewer.use_panes(max(images, 1))
        self.viewer.setVisible(bool(images or not curves))
        while len(self._all_plots) < curves:
            plot = small_plot("")
            plot.plot(pen="#5fb0ff", connect="finite")
            plot.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
            plot.setMinimumSize(1, 1)
            plot.setParent(self)
            self._all_plots.append(plot)
        self.plots = self._all_plots[:curves]
        columns = math.ceil(math.sqrt(curves / 3))  # plots are wider than high
        for place, plot in enumerate(self._all_plots):
            self._grid.removeWidget(plot)
            if place < curves:
                self._grid.addWidget(plot, *divmod(place, columns))
            plot.setVisible(place < curves)
        self._shown.setStretch(0, math.ceil(math.sqrt(images)))
        self._shown.setStretch(1, columns)

    def _source(self, feed: LiveFeed, named: _Named) -> Source:
        report = named.report
        pictures = _pictures(named)
        first = pictures[0]
        origin = self._surroundings.origin(report.run)
        is_rgb = first.pixels.ndim > 2
        if is_rgb:
            series = rgb_series(first.pixels, Path(origin.name))
            series = replace(series, pixel_size_um=first.pixel_size_um)
        else:
            series = feed.take(
                {name: each.pixels[None] for name, each in zip(named.names, pictures, strict=True)},
                origin,
                report.spot,
                pixel_um=first.pixel_size_um,
                time_s=report.time_s,
                keep=self.viewer.bar.mean_of,
            )
        marked = [each.saturated for each in pictures if each.saturated is not None]
        return Source(
            series=series,
            origin=origin,
            layers=RGB_LAYERS if is_rgb else (),
            is_live=True,
            arrival=None if is_rgb else feed.arrival,
            saturated=np.any(marked, axis=0)[None] if marked else None,
        )

    def _draw_curve(self, plot: pg.PlotWidget, named: _Named) -> None:
        curve = named.report.result.curves[named.names[0]]
        assert isinstance(curve, Curve)
        (line,) = plot.listDataItems()
        line.setData(curve.x, curve.y)
        plot.setLabel("bottom", html.escape(curve.x_label))

    def _image_title(self, named: _Named) -> str:
        binning = _pictures(named)[0].binning
        return self._title(named) + (f", shown binned {binning} × {binning}" if binning > 1 else "")

    def _title(self, named: _Named) -> str:
        report = named.report
        name = " and ".join(named.names)
        if self._has_several_sources() and named.names[0] not in report.source.split(", "):
            name += f" of {report.source}"
        elif report.spot.colour and report.spot.turn is not None:
            name += f" in {report.spot.colour.name}"
        if any(other.run > report.run for other in self._reports.values()):
            return f"{name}: from an earlier run"
        return f"{name}: frame {report.number} at {report.time_s:.2f} s"

    def _said(self, report: Report) -> str:
        said = "   ".join(filter(None, [describe_values(report.result), report.result.remarks]))
        if said and self._has_several_sources():
            return f"{report.source}: {said}"
        return said

    def _has_several_sources(self) -> bool:
        return len({source for _, source in self._reports}) > 1


def _panes_of(report: Report) -> list[_Named]:
    """Cameras that share a frame and a scale are the colours of one picture, as in a file."""
    together = _Named(report, tuple(report.result.images))
    grids = {(each.pixels.shape, each.pixel_size_um) for each in _pictures(together)}
    is_grey = all(each.pixels.ndim == 2 for each in _pictures(together))
    cameras = report.source if report.spot.turn is None else report.source.rpartition(", ")[0]
    if ", ".join(together.names) == cameras and len(grids) == 1 and is_grey:
        return [together]
    return [_Named(report, (name,)) for name in together.names]


def _pictures(named: _Named) -> list[Picture]:
    images = [named.report.result.images[name] for name in named.names]
    return [image for image in images if isinstance(image, Picture)]
