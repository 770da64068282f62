"""What was seen of the slide, as the picture under the map's marks."""

from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtGui import QColor, QImage, QPainter, qRgb

from app.gui.live.positions.marks import rects_of
from app.viewing.slide.area import Area, Framing, as_areas
from app.viewing.slide.canvas import UNSEEN, Canvas
from app.viewing.slide.glimpses import Overview
from app.viewing.slide.seen import Seen

_PICTURES_AT_ONCE = 250  # some milliseconds of work
_MOST_UNSEEN = 32  # new pictures that wait at their full size, while nobody looks at the map
_UNSEEN_COLOUR = QColor("#1c2129")  # not black, which is a place where nothing shone
_GREYS = [_UNSEEN_COLOUR.rgb() if grey == UNSEEN else qRgb(grey, grey, grey) for grey in range(256)]


class Backdrop(QObject):
    """It works only when it is drawn. The last picture is stretched until the next is whole."""

    changed = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.seen = Seen()
        self._canvas: Canvas | None = None
        self._shown: tuple[QImage, Framing] | None = None
        self._is_outdated = False
        self._laid_unseen = 0
        self._go_on = QTimer(self, singleShot=True, interval=0)
        self._go_on.timeout.connect(self._work_on)

    @property
    def is_settled(self) -> bool:
        return self._canvas is not None and not self._is_outdated

    def clear(self) -> None:
        self.seen = Seen()
        self._canvas = None
        self._shown = None
        self.changed.emit()

    def remove(self, area: Area) -> None:
        self.seen.remove(area)
        self._canvas = None
        self.changed.emit()

    def lay(self, picture: Overview) -> None:
        self.seen.lay(picture)
        self._is_outdated = True
        if self._canvas:
            self._canvas.waiting.append(picture)
            self._laid_unseen += 1
            if self._laid_unseen > _MOST_UNSEEN:
                self._canvas = None

    def draw(self, painter: QPainter, framing: Framing) -> None:
        if self._canvas is None or self._canvas.framing != framing:
            self._canvas = Canvas(framing, self.seen.within(framing.area))
            self._is_outdated = True
        if self._is_outdated:
            self._paint_some(self._canvas)
        rows, columns = framing.shape
        painter.fillRect(0, 0, columns, rows, _UNSEEN_COLOUR)
        if self._shown:
            image, of = self._shown
            painter.drawImage(rects_of(as_areas([of.area]), framing)[0], image)

    def _work_on(self) -> None:
        if self._canvas and self._is_outdated:
            self._paint_some(self._canvas)
            if not self._is_outdated:
                self.changed.emit()

    def _paint_some(self, canvas: Canvas) -> None:
        self._laid_unseen = 0
        canvas.paint(_PICTURES_AT_ONCE)
        if canvas.waiting:
            self._go_on.start()
            return
        greys = canvas.greys(self.seen.levels())
        rows, columns = greys.shape
        image = QImage(greys.data, columns, rows, columns, QImage.Format.Format_Indexed8)
        image.setColorTable(_GREYS)
        self._shown = image.convertToFormat(QImage.Format.Format_RGB32), canvas.framing
        self._is_outdated = False
