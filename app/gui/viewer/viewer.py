"""The viewer: panes side by side, the choices above them, and the sliders below."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import QPointF, QRectF, QSignalBlocker, QSizeF, Qt, Signal
from PySide6.QtGui import QHideEvent, QResizeEvent, QShowEvent
from PySide6.QtWidgets import QGridLayout, QSplitter, QWidget

from acquisition.files.series import Series
from app.gui.viewer import arranging
from app.gui.viewer.crosshair import Crosshair
from app.gui.viewer.framing import Framing
from app.gui.viewer.pane import Pane
from app.gui.viewer.panel import ImagePanel
from app.gui.viewer.timeline import Timeline
from app.gui.viewer.view_bar import ViewBar
from app.gui.viewer.wipe import Wipe
from app.gui.widgets import column, row
from app.viewing.layers import in_pictures
from app.viewing.matching import matching_plane, matching_time
from app.viewing.source import Source
from app.viewing.view import Mode, View

_TIER_SHARES = [5600, 4400]  # of the height: the pictures, and the plots under them


class Viewer(QWidget):
    """The first pane leads: the sliders are its own, and linked panes show its place and field."""

    panel_made = Signal(object)
    clicked = Signal()
    came_or_went = Signal()  # into view, or out of it
    moved_by_hand = Signal()
    failed = Signal(str)

    def __init__(self, *, is_linked: bool = True, has_mean: bool = True) -> None:
        super().__init__()
        self._is_linked = is_linked
        self._has_mean = has_mean
        self._all_panes: list[Pane] = []
        self._crosshairs: dict[Pane, Crosshair] = {}
        self._sources: list[Source | None] = []
        self._leads_on_right = False
        self._point = View().point
        self._chosen: ImagePanel | None = None
        self._arranged: object = None
        self.wipe = Wipe()
        self.bar = ViewBar()
        self.timeline = Timeline(lambda: not any(pane.is_reading for pane in self.panes))
        self._pictures = QWidget()
        self._grid = QGridLayout(self._pictures)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setSpacing(2)
        self._plots: QWidget | None = None
        self._is_split_by_hand = False
        self._sizes_px: list[int] = []
        self._splitter = QSplitter()
        self._splitter.addWidget(self._pictures)
        self._splitter.setCollapsible(0, False)
        self._upper = QWidget()
        self._upper_row = row(self._splitter)
        self._upper_row.setStretch(0, 1)
        self._upper.setLayout(self._upper_row)
        self._tiers = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False)
        self._tiers.addWidget(self._upper)
        self._column = column(self.bar, self._tiers, self.timeline)
        self._column.setSpacing(3)
        self._column.setStretch(1, 1)
        self.setLayout(self._column)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)

        self.bar.changed.connect(self._refresh)
        self.bar.fit.clicked.connect(self.fit)
        self.timeline.moved.connect(self._refresh)
        self._splitter.splitterMoved.connect(self._split_by_hand)
        self.use_panes(1)

    @property
    def panes(self) -> list[Pane]:
        return self._all_panes[: len(self._sources)]

    @property
    def all_panels(self) -> list[ImagePanel]:
        return [panel for pane in self._all_panes for panel in pane.all_panels]

    @property
    def is_settled(self) -> bool:
        return all(pane.is_settled for pane in self.panes)

    @property
    def chosen_panel(self) -> ImagePanel:
        """The one that was clicked last, or else the last one that has a picture."""
        panels = [panel for pane in self._from_left() for panel in pane.panels if panel.still]
        if self._chosen in panels and self._chosen and self._chosen.isVisibleTo(self):
            return self._chosen
        whole = [panel for panel in panels if self.pane_of(panel).cell_of(panel).view]
        return whole[-1] if whole else self.panes[0].panel

    def pane_of(self, panel: ImagePanel) -> Pane:
        return next(pane for pane in self._all_panes if panel in pane.all_panels)

    def choose(self, panel: ImagePanel) -> None:
        if panel is not self.chosen_panel:
            self._chosen = panel
            self.clicked.emit()

    def use_panes(self, count: int, *, leads_on_right: bool = False) -> None:
        """The sources of those that stay are kept."""
        while len(self._all_panes) < count:
            self._add_pane()
        for pane in self._all_panes[count:]:
            pane.clear()
            pane.looks.clear()
        self._sources = [*self._sources, *[None] * count][:count]
        self._leads_on_right = leads_on_right
        self._refresh()

    def open(self, source: Source | None, mode: Mode = Mode.PLANE) -> None:
        """Show a file from its start. Nothing is left of what was shown before."""
        self.clear()
        with QSignalBlocker(self.bar):
            self.bar.set_mode(mode)
            self.bar.means.setCurrentIndex(0)
        self.timeline.show_movie(source.series if source else None)
        self.show_source(0, source)

    def move_to(self, source: Source | None) -> None:
        """Show another position of the file, with the same looks and at the same place."""
        self.timeline.show_movie(source.series if source else None, keeps_place=True)
        self.show_source(0, source)

    def show_source(self, number: int, source: Source | None) -> None:
        """In that pane, with its looks and at the same place."""
        self._sources[number] = source
        if source is None:
            self.panes[number].clear()
        self._refresh()

    def clear(self) -> None:
        self._sources = [None] * len(self._sources)
        self._point = View().point
        self._chosen = None
        for pane in self.panes:
            pane.clear()
            pane.looks.clear()
        self.timeline.show_movie(None)
        self._refresh()

    def show_beside(self, plots: QWidget | None) -> None:
        """To the right of the pictures or below them, whichever leaves those larger."""
        if plots is not self._plots:
            if self._plots:
                self._plots.hide()
            if plots:
                self._splitter.addWidget(plots)
                plots.show()
            self._plots, self._sizes_px = plots, []
            self._arrange()

    def surround(self, right: QWidget, below: QWidget) -> None:
        """With controls beside the pictures, and plots in time under both. Either may be hidden."""
        self._upper_row.addWidget(right)
        self._tiers.addWidget(below)
        self._tiers.setSizes(_TIER_SHARES)

    def put_above_sliders(self, strip: QWidget) -> None:
        self._column.insertWidget(self._column.indexOf(self.timeline), strip)

    def fit(self) -> None:
        for pane in self.panes:
            for panel in pane.panels:
                self._framing(panel).fit(panel)
        self.wipe.centre()

    def show_field(self, panel: ImagePanel, field: QRectF) -> None:
        """As if the user had panned and zoomed there."""
        panel.show_range(field)
        self._moved_by_hand(panel)

    def showEvent(self, event: QShowEvent) -> None:
        for pane in self.panes:
            pane.catch_up()
        self.came_or_went.emit()

    def hideEvent(self, event: QHideEvent) -> None:
        self.timeline.player.pause()
        self.came_or_went.emit()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._arrange()

    def _refresh(self) -> None:
        sources = [source for source in self._sources if source]
        self._offer_choices(sources)
        mode = self.bar.mode
        stacks = [source.series_for(mode) for source in sources]
        stack = max(stacks, key=lambda series: series.shape.z, default=None)
        has_planes = stack is not None and _depends_on_z(stack, mode)
        self.timeline.show_stack(stack, has_planes=has_planes)
        self.bar.marker.setText(self.timeline.marker_text)
        self._arrange()
        for pane, source in zip(self.panes, self._sources, strict=True):
            if source and stack:
                pane.show_source(source, self._view_of(source, stack), splits=self.bar.splits)

    def _view_of(self, source: Source, stack: Series) -> View:
        """`stack` is the series whose planes the z slider counts."""
        mode = self.bar.mode if source.volume.shape.z > 1 else Mode.PLANE
        series = source.series_for(mode)
        time = series.shape.t - 1
        if not source.is_live and (leader := self._sources[0]):
            time = matching_time(self.timeline.time.value(), leader.series, series)
        z = matching_plane(self.timeline.z.value(), stack, series)
        element = self.timeline.chosen_element
        return View(mode, time, z, self.bar.mean_of, element, self._point)

    def _offer_choices(self, sources: Sequence[Source]) -> None:
        bar = self.bar
        bar.modes.setEnabled(any(source.volume.shape.z > 1 for source in sources))
        has_frames = any(source.is_live or source.series.shape.t > 1 for source in sources)
        bar.means.setEnabled(self._has_mean and has_frames)
        units = {source.series.pixel_size_um is None for source in sources}
        is_pair = self._is_linked and len(sources) == 2 and len(units) == 1
        bar.wipe.setEnabled(is_pair and bar.mode.is_one_picture)
        has_layers = any(len(in_pictures(source.first_layers)[0]) > 1 for source in sources)
        bar.split.setEnabled(has_layers and bar.mode.is_one_picture and not bar.wipes)
        for control in (bar.fit, bar.figure):
            control.setEnabled(bool(sources))

    def _from_left(self) -> list[Pane]:
        return self.panes[::-1] if self._leads_on_right else self.panes

    def _arrange(self) -> None:
        panes = self._from_left()
        wiped = (panes[0].panel, panes[1].panel) if self.bar.wipes else None
        in_grid = panes[1:] if wiped else panes
        size = self.panes[0].panel.extent.size()
        picture = QSizeF(1, 1) if size.isEmpty() else size
        counts = [max(len(pane.lifetime_panels), 1) for pane in in_grid]
        room = self._make_room(sum(counts), picture) if self._plots else QSizeF(self.size())
        arrangement = arranging.in_rows(len(in_grid), picture, room)
        if len(arrangement.row_shares) == 1:
            arrangement = arrangement._replace(column_shares=tuple(counts))
        if (arrangement, panes, wiped) == self._arranged:
            return
        self._arranged = (arrangement, panes, wiped)
        arrangement.apply(self._grid, in_grid)
        for pane in self._all_panes:
            pane.setVisible(pane in in_grid)
        self.wipe.join(wiped)

    def _make_room(self, count: int, picture: QSizeF) -> QSizeF:
        """Gives what is left for so many pictures."""
        splitter = self._splitter
        orientation, sizes_px = arranging.room_beside(count, picture, QSizeF(splitter.size()))
        if orientation != splitter.orientation():
            splitter.setOrientation(orientation)
            self._is_split_by_hand = False
        if not self._is_split_by_hand and sizes_px != self._sizes_px:
            splitter.setSizes(sizes_px)
        self._sizes_px = sizes_px
        return QSizeF(self._pictures.size())

    def _split_by_hand(self) -> None:
        self._is_split_by_hand = True
        self._arrange()

    def _add_pane(self) -> None:
        pane = Pane(self)
        self._all_panes.append(pane)
        self._crosshairs[pane] = Crosshair(pane)
        pane.panel_made.connect(self._watch)
        pane.reframed.connect(self._reframe)
        pane.failed.connect(self._fail)
        self._watch(pane.panel)

    def _watch(self, panel: ImagePanel) -> None:
        panel.clicked.connect(partial(self._click, panel))
        panel.view.sigRangeChangedManually.connect(lambda: self._moved_by_hand(panel))
        panel.view.sigResized.connect(lambda: self._resized(panel))
        self.panel_made.emit(panel)

    def _resized(self, panel: ImagePanel) -> None:
        """Slices stay in line only if they are fitted together."""
        if self.bar.mode is Mode.SLICES:
            self._framing(panel).fit(panel)

    def _fail(self, problem: str) -> None:
        self.timeline.player.pause()
        self.failed.emit(problem)

    def _click(self, panel: ImagePanel, point: QPointF) -> None:
        self._chosen = panel
        pane = self.pane_of(panel)
        if (view := self._crosshairs[pane].view_after_click(panel, point)) and pane.source:
            self._point = view.point
            self.timeline.go_to_plane(view.z, pane.source.volume)
            self._refresh()
        self.clicked.emit()

    def _reframe(self, panel: ImagePanel) -> None:
        self._arrange()
        self._framing(panel).fit(panel)
        self.wipe.keep_in_view()

    def _moved_by_hand(self, panel: ImagePanel) -> None:
        self._framing(panel).follow(panel)
        self.wipe.keep_in_view()
        self.moved_by_hand.emit()

    def _framing(self, panel: ImagePanel) -> Framing:
        panes = self.panes if self._is_linked else [self.pane_of(panel)]
        return Framing(panes, is_cutting=self.bar.mode is Mode.SLICES)


def _depends_on_z(stack: Series, mode: Mode) -> bool:
    """Planes side by side are those of one slice, where several were taken at once."""
    staggered = stack.provenance.staggered
    if mode is Mode.PLANES:
        return staggered is not None and len(staggered.focus_um) > 1
    return not mode.is_projection
