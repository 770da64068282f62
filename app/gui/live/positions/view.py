"""The picture of the slide, and what the mouse does on it."""

import math
from enum import Enum

from PySide6.QtCore import QEvent, QPointF, QSize, Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QResizeEvent, QWheelEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from app.gui.live.positions.backdrop import Backdrop
from app.gui.live.positions.marks import Marks
from app.gui.viewer.overlay import Overlay
from app.viewing.slide.area import Area, Framing, Pair, as_areas

_DRAG_FROM_PX = 4
_ZOOM_PER_NOTCH = 1.4
_NOTCH = 120  # of a wheel's angle
_LEAST_FIELDS_IN_VIEW = 3.5  # so that there is somewhere to click
_DELETE_KEYS = (Qt.Key.Key_Delete, Qt.Key.Key_Backspace)


class Tool(Enum):
    """What the left button does."""

    SELECT = "Select"
    GO = "Go"
    MARK = "Mark"
    MOSAIC = "Mosaic"


class MapView(QWidget):
    """It only tells what was clicked or dragged out. A drag never ends in a click."""

    clicked = Signal(object, bool)  # the place, and whether Ctrl was held
    dragged_out = Signal(object)  # the Area
    delete_pressed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("map")
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.backdrop = Backdrop(self)
        self.backdrop.changed.connect(self.update)
        self.marks = Marks()
        self.overlay = Overlay(has_scale=True)
        self.framing = Framing((0.0, 0.0), 1.0, (1, 1))
        self.tool = Tool.SELECT
        self._is_fitted = True  # until the user zooms or pans
        self._pressed_px: Pair | None = None
        self._last_px: Pair = (0.0, 0.0)
        self._is_drag = False
        self._outline_from_um: Pair | None = None

    def set_tool(self, tool: Tool) -> None:
        self.tool = tool
        self._end_gesture()
        is_plain = tool is Tool.SELECT
        self.setCursor(Qt.CursorShape.ArrowCursor if is_plain else Qt.CursorShape.CrossCursor)

    def fit(self) -> None:
        self._is_fitted = True
        if (everything := self._everything()) is None:
            return
        if field := self.marks.present:
            height_um, width_um = (_LEAST_FIELDS_IN_VIEW * side_um for side_um in field.size_um)
            least = Area.around(everything.centre_um, (height_um, width_um))
            everything = Area.enclosing(as_areas([everything, least]))
        self._frame(Framing.fitted(everything, self.framing.shape))

    def refit(self) -> None:
        """Unless the user has zoomed or panned."""
        if self._is_fitted:
            self.fit()

    def follow_content(self) -> None:
        """A fitted map holds still for a click, and moves only when something has left it."""
        if not self.isVisible():
            return
        if self._is_fitted and self._pressed_px is None:
            everything = self._everything()
            if everything and not self.framing.area.holds(as_areas([everything])).all():
                self.fit()
        self.update()

    def minimumSizeHint(self) -> QSize:
        return QSize(120, 120)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            self.backdrop.draw(painter, self.framing)
            self.marks.draw(painter, self.framing)
            screen = self.rect().toRectF()
            above_read_out = screen.adjusted(0, 0, 0, -self.fontMetrics().height() - 6)
            self.overlay.draw(painter, screen, above_read_out, 1 / self.framing.um_per_px)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._frame(self.framing._replace(shape=(max(self.height(), 1), max(self.width(), 1))))
        self.refit()

    def showEvent(self, event: QEvent) -> None:
        self.refit()

    def wheelEvent(self, event: QWheelEvent) -> None:
        self._is_drag = True  # if a button is down, the slide has moved under it
        self._is_fitted = False
        factor = _ZOOM_PER_NOTCH ** (event.angleDelta().y() / _NOTCH)
        self._frame(self.framing.zoomed(factor, _pixel(event.position())))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self._pressed_px is not None:  # a second button calls it off
            self._end_gesture()
            return
        self._pressed_px = self._last_px = _pixel(event.position())
        self._is_drag = False
        if self.tool is Tool.MOSAIC and event.button() is Qt.MouseButton.LeftButton:
            self._outline_from_um = self.framing.place_um(self._pressed_px)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        """Its first click has acted already, so this one can only begin a drag."""
        self.mousePressEvent(event)
        self._is_drag = self.tool is not Tool.MOSAIC

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        pixel = _pixel(event.position())
        if event.buttons() == Qt.MouseButton.NoButton:
            self._end_gesture()  # the release went to another window
        self._drag_to(pixel)
        y_um, x_um = self.framing.place_um(pixel)
        self.overlay.read_out = f"x {x_um:.1f}, y {y_um:.1f} µm"
        self.update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._drag_to(_pixel(event.position()))
        pressed_px = self._pressed_px
        outlined = self.marks.outlined
        self._end_gesture()
        if pressed_px is None or event.button() is not Qt.MouseButton.LeftButton:
            return
        if outlined:
            self.dragged_out.emit(outlined)
        elif not self._is_drag:
            adds = bool(event.modifiers() & Qt.KeyboardModifier.ControlModifier)
            self.clicked.emit(self.framing.place_um(pressed_px), adds)

    def leaveEvent(self, event: QEvent) -> None:
        self.overlay.read_out = ""
        self.update()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in _DELETE_KEYS:
            self.delete_pressed.emit()
        elif event.key() == Qt.Key.Key_Escape:
            self._end_gesture()
        else:
            super().keyPressEvent(event)

    def _drag_to(self, pixel: Pair) -> None:
        if self._pressed_px is None:
            return
        self._is_drag |= math.dist(pixel, self._pressed_px) >= _DRAG_FROM_PX
        if not self._is_drag or pixel == self._last_px:
            return
        if self._outline_from_um:
            self.marks.outlined = Area.between(self._outline_from_um, self.framing.place_um(pixel))
        else:
            self._is_fitted = False
            by_px = (pixel[0] - self._last_px[0], pixel[1] - self._last_px[1])
            self._frame(self.framing.dragged(by_px))
        self._last_px = pixel

    def _end_gesture(self) -> None:
        self._pressed_px = None
        self._outline_from_um = None
        self.marks.outlined = None
        self.update()

    def _everything(self) -> Area | None:
        parts = [self.backdrop.seen.areas, *self.marks.areas_to_fit()]
        wholes = [Area.enclosing(areas) for areas in parts if len(areas)]
        return Area.enclosing(as_areas(wholes)) if wholes else None

    def _frame(self, framing: Framing) -> None:
        self.framing = framing
        self.update()


def _pixel(point: QPointF) -> Pair:
    return point.y(), point.x()
