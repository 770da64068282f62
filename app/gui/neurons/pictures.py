"""The outlines on every picture of a pane, whatever its layout of planes."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from functools import partial

import numpy as np
from PySide6.QtCore import QObject, QPointF, QRectF, Signal

from acquisition.files.series import Series
from app.gui.neurons.outlines import Lasso, Outlines
from app.gui.viewer.pane import Pane
from app.gui.viewer.panel import ImagePanel
from app.gui.viewer.viewer import Viewer
from app.viewing.neurons.outlines import Grids, Outline, Polygon
from app.viewing.sheet import Cell
from app.viewing.view import Mode

_ZOOMED_SIZES = 6  # of a neuron, across a picture that is close on it


class OutlinedPictures(QObject):
    """Of one pane of a viewer, which is the leading one unless another is given."""

    clicked = Signal(list, bool)  # as an `Outlines` says it
    drawn = Signal(int, object)  # a plane, and a Polygon in its pixels
    refused = Signal(str)

    def __init__(self, viewer: Viewer, pane: Pane | None = None) -> None:
        super().__init__(viewer)
        self.items: dict[ImagePanel, Outlines] = {}
        self._lassos: dict[ImagePanel, Lasso] = {}
        self._placed_for: dict[ImagePanel, Hashable] = {}
        self._viewer = viewer
        self._pane = pane or viewer.panes[0]
        self._series: Series | None = None
        self._grids: Grids | None = None
        self._outlines: Sequence[Outline] = ()
        self._rejected: Collection[int] = ()
        self._selected: Mapping[int, str] = {}
        self._hides_rejected = self._hides_others = self._is_drawing = False
        self._is_pointing = False
        self._pane.shown.connect(self._place)

    def show_outlines(self, series: Series | None, outlines: Sequence[Outline] = ()) -> None:
        """`series` has the planes as they were taken."""
        if series is not self._series:
            self._series, self._grids = series, Grids(series) if series else None
        if outlines is not self._outlines:
            self._outlines = outlines
            self._placed_for.clear()
            self._place()

    def show_on(self, grids: Grids | None, outlines: Sequence[Outline]) -> None:
        """For pictures that are of no one series, as live ones are."""
        self._grids, self._outlines = grids, outlines
        self._placed_for.clear()
        self._place()

    def set_pointing(self, is_pointing: bool) -> None:
        """A click then chooses nothing, and is `drawn` as a polygon of one corner."""
        self._is_pointing = is_pointing

    def mark(self, rejected: Collection[int], selected: Mapping[int, str]) -> None:
        self._rejected, self._selected = rejected, selected
        self._restyle()

    def leave_out(self, *, rejected: bool, others: bool) -> None:
        self._hides_rejected, self._hides_others = rejected, others
        self._restyle()

    def set_drawing(self, is_drawing: bool) -> None:
        self._is_drawing = is_drawing
        for lasso in self._lassos.values():
            lasso.use(is_drawing)

    def bring_into_view(self, neuron: int, *, zooms: bool = False) -> None:
        """Go to its plane if no picture has it, and to its place if a zoom leaves that out."""
        source, grids = self._pane.source, self._grids
        if source is None or grids is None:
            return
        outline, view = self._outlines[neuron], self._pane.view
        planes = [grids.plane_in(picture) for picture in self._pane.cells]
        is_beside = view.mode is Mode.PLANES and outline.plane in planes
        if not (view.mode.is_projection or is_beside):
            stack = source.series_for(view.mode)
            self._viewer.timeline.z.setValue(grids.z_of(outline.plane, stack))
        for panel, picture in self._pictures():
            is_its_own = view.mode is not Mode.PLANES or grids.plane_in(picture) == outline.plane
            if picture.view and is_its_own and len(outline.polygon):
                polygon = grids.polygon_in(outline, picture.series)
                (left, top), (right, bottom) = polygon.min(axis=0), polygon.max(axis=0)
                box = QRectF(left, top, right - left, bottom - top)
                self._frame(panel, self.items[panel].from_pixels().mapRect(box), zooms=zooms)
                return

    def _frame(self, panel: ImagePanel, box: QRectF, *, zooms: bool) -> None:
        seen = panel.view.viewRect()
        if zooms:
            side = _ZOOMED_SIZES * max(box.width(), box.height())
            seen = QRectF(0, 0, side, side)
        elif seen.contains(box.intersected(panel.extent)):
            return
        seen.moveCenter(box.center())
        self._viewer.show_field(panel, seen)

    def _pictures(self) -> list[tuple[ImagePanel, Cell]]:
        return list(zip(self._pane.panels, self._pane.cells, strict=False))

    def _place(self) -> None:
        view = self._pane.shown_view
        pictures = dict(self._pictures()) if self._grids else {}
        for panel in self.items.keys() - pictures.keys():
            self.items[panel].show_polygons({})
            self._placed_for.pop(panel, None)
        for panel, picture in pictures.items():
            assert self._grids
            if panel not in self.items:
                self._cover(panel)
            still = picture.still
            cut = None if picture.view else (still.axes, view.point)
            place = self._grids.plane_in(picture), cut, still.is_padded, panel.extent.getRect()
            if place != self._placed_for.get(panel):
                self._placed_for[panel] = place
                self.items[panel].show_polygons(self._grids.placed(self._outlines, picture, view))

    def _cover(self, panel: ImagePanel) -> None:
        self.items[panel], self._lassos[panel] = Outlines(panel), Lasso(panel)
        self.items[panel].clicked.connect(self._choose)
        panel.clicked.connect(partial(self._point, panel))
        self._lassos[panel].closed.connect(partial(self._close, panel))
        self._lassos[panel].use(self._is_drawing)
        self._restyle()

    def _choose(self, neurons: list[int], is_added: bool) -> None:
        if not self._is_pointing:
            self.clicked.emit(neurons, is_added)

    def _point(self, panel: ImagePanel, point: QPointF) -> None:
        if self._is_pointing:
            pixel = self.items[panel].from_pixels().inverted()[0].map(point)
            self._close(panel, np.array([pixel.toTuple()], np.float32))

    def _restyle(self) -> None:
        for item in self.items.values():
            item.mark(self._rejected, self._selected)
            item.leave_out(rejected=self._hides_rejected, others=self._hides_others)

    def _close(self, panel: ImagePanel, polygon: Polygon) -> None:
        picture = dict(self._pictures()).get(panel)
        if picture is None or self._grids is None:
            return
        plane = self._grids.plane_in(picture)
        if plane is None:
            self.refused.emit("A neuron lies in one plane, so draw it on a picture of one plane.")
        else:
            self.drawn.emit(plane, self._grids.in_its_plane(polygon, picture))
