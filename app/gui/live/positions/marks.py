"""What is drawn over the map: the field, the positions and their tiles, wells and limits."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from app.gui.widgets import WARNING_COLOUR
from app.viewing.slide.area import Area, Areas, Framing, as_areas
from app.viewing.slide.route import Route

_FIELD_COLOUR = "#6fe08a"
_POSITION_COLOUR = "#6fb7ff"
_TILE_COLOUR = "#586fb7ff"  # translucent
_WELL_COLOUR = "#70747a"
_LIMIT_COLOUR = "#d05050"
_SHADE = QColor(0, 0, 0, 150)
_LEAST_MARK_PX = 6  # so that a field still shows on a whole plate
_CROWD = 300
_LEAST_CROWDED_PX = 14
_LEAST_NAMED_WELL_PX = 24
_MOST_NAMES = 100  # in view; more could not be read
_LONGEST_NAME_PX = 140
_OFF_SCREEN_PX = 10


def rects_of(areas: Areas, framing: Framing) -> list[QRectF]:
    return _rects(framing.edges_px(areas))


def _rects(edges_px: Areas) -> list[QRectF]:
    return [
        QRectF(left, top, right - left, bottom - top)
        for top, left, bottom, right in edges_px.tolist()
    ]


def _outlines(areas: Areas, framing: Framing) -> list[QRectF]:
    """None too small to see, and none so large that it is slow to draw."""
    edges_px = framing.edges_px(areas)
    starts_px, ends_px = np.hsplit(edges_px, 2)
    spare_px = np.maximum(_LEAST_MARK_PX - (ends_px - starts_px), 0) / 2
    edges_px = np.hstack([starts_px - spare_px, ends_px + spare_px])
    edges_px = edges_px.clip(-_OFF_SCREEN_PX, max(framing.shape) + _OFF_SCREEN_PX)
    return _rects(edges_px.round())


def _draw_outlines(painter: QPainter, areas: Areas, framing: Framing) -> None:
    """A crowd of small ones would hide the pictures, so those are only dots."""
    areas = areas[framing.area.touches(areas)]
    if len(areas) > _CROWD:
        top, left, bottom, right = framing.edges_px(areas).T
        is_small = np.minimum(bottom - top, right - left) < _LEAST_CROWDED_PX
        painter.drawPointsNp((left + right)[is_small] / 2, (top + bottom)[is_small] / 2)
        areas = areas[~is_small]
    painter.drawRects(_outlines(areas, framing))


@dataclass
class Marks:
    """Each is left out while it is empty."""

    route: Route = field(default_factory=Route)
    selected: Sequence[int] = ()  # of the route's positions
    present: Area | None = None  # the field
    target: Area | None = None  # where the field will be at the next start
    outlined: Area | None = None  # by a drag that is under way
    limits: Area | None = None

    def areas_to_fit(self) -> list[Areas]:
        fields = as_areas([area for area in (self.present, self.target) if area])
        return [fields, self.route.tiles, self.route.plate.wells]

    def draw(self, painter: QPainter, framing: Framing) -> None:
        def outline(areas: Areas | Area | None, colour: str, *, is_dashed: bool = False) -> None:
            if areas is not None:
                style = Qt.PenStyle.DashLine if is_dashed else Qt.PenStyle.SolidLine
                painter.setPen(QPen(QColor(colour), 0, style))
                _draw_outlines(painter, np.atleast_2d(areas), framing)

        route = self.route
        self._draw_wells(painter, framing)
        outline(self.limits, _LIMIT_COLOUR, is_dashed=True)
        if len(route.tiles) > len(route.outlines):
            outline(route.tiles, _TILE_COLOUR)
        outline(route.outlines, _POSITION_COLOUR)
        outline(self.present, _FIELD_COLOUR)
        outline(self.target, _FIELD_COLOUR, is_dashed=True)
        # The list may be ahead of the route, which is made on another thread.
        selected = [row for row in self.selected if row < len(route.outlines)]
        outline(route.outlines[selected], WARNING_COLOUR)
        outline(self.outlined, "white", is_dashed=True)
        self._draw_names(painter, framing, set(selected))

    def _draw_wells(self, painter: QPainter, framing: Framing) -> None:
        plate = self.route.plate
        in_view = np.flatnonzero(framing.area.touches(plate.wells))
        painter.setPen(QPen(QColor(_WELL_COLOUR), 0))
        for number, rect in zip(in_view, rects_of(plate.wells[in_view], framing), strict=True):
            if plate.is_round:
                painter.drawEllipse(rect)
            else:
                painter.drawRect(rect)
            if rect.width() >= _LEAST_NAMED_WELL_PX:
                top_middle = Qt.AlignmentFlag.AlignHCenter | Qt.AlignmentFlag.AlignTop
                painter.drawText(rect, top_middle, plate.names[number])

    def _draw_names(self, painter: QPainter, framing: Framing, selected: set[int]) -> None:
        """One that would lie on another is left out. Those of the selected come first."""
        route = self.route
        in_view = np.flatnonzero(framing.area.touches(route.outlines)).tolist()
        if len(in_view) > _MOST_NAMES:
            in_view = [row for row in in_view if row in selected][:_MOST_NAMES]
        in_view.sort(key=lambda row: row not in selected)
        metrics = painter.fontMetrics()
        taken: list[QRectF] = []
        for row, rect in zip(in_view, _outlines(route.outlines[in_view], framing), strict=True):
            name = metrics.elidedText(
                route.names[row], Qt.TextElideMode.ElideRight, _LONGEST_NAME_PX
            )
            box = QRectF(0, 0, metrics.horizontalAdvance(name) + 4, metrics.height())
            box.moveBottomLeft(QPointF(max(rect.left(), 0), max(rect.top(), box.height())))
            if name and not any(box.intersects(other) for other in taken):
                taken.append(box)
                painter.fillRect(box, _SHADE)
                painter.setPen(QColor(WARNING_COLOUR if row in selected else _POSITION_COLOUR))
                painter.drawText(box, Qt.AlignmentFlag.AlignCenter, name)
