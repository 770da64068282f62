"""Small widgets that several panels use."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PySide6.QtCore import QRectF, Qt
from PySide6.QtWidgets import QLabel, QLineEdit, QStyle

from acquisition.run import Light

WARNING_COLOUR = "#f0b44c"
_LASER_LOOKS = {
    Light.OFF: ("Laser off", "#2f3a33", "#a9c9b3"),
    Light.ON: ("LASER ON", "#c62828", "white"),
    Light.UNKNOWN: ("Laser state unknown", WARNING_COLOUR, "black"),
}


def plain_label(text: str = "", *, wrap: bool = False) -> QLabel:
    """Never reads its text as HTML, so file and rig names show as they are."""
    label = QLabel(text)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(wrap)
    return label


def path_field(text: str, browse: Callable[[], None]) -> QLineEdit:
    field = QLineEdit(text)
    icon = field.style().standardIcon(QStyle.StandardPixmap.SP_DirOpenIcon)
    field.addAction(icon, QLineEdit.ActionPosition.TrailingPosition).triggered.connect(browse)
    return field


def typed_path(field: QLineEdit) -> Path:
    # Windows' "Copy as path" adds quotes. Unlike Path's, this expanduser never raises.
    return Path(os.path.expanduser(field.text().strip().strip('"')))  # noqa: PTH111


def style_badge(label: QLabel, background: str, ink: str) -> None:
    label.setStyleSheet(
        f"background: {background}; color: {ink}; font-weight: bold; "
        "border-radius: 4px; padding: 4px 12px; margin: 2px"
    )


class MessageLabel(QLabel):
    def __init__(self) -> None:
        super().__init__(wordWrap=True, textFormat=Qt.TextFormat.PlainText)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)

    def say(self, text: str, *, warn: bool = False) -> None:
        self.setText(text)
        self.setStyleSheet(f"color: {WARNING_COLOUR}" * warn)


class LaserLamp(QLabel):
    def __init__(self) -> None:
        super().__init__()
        self.show_light(Light.UNKNOWN)

    def show_light(self, light: Light, power_mw: float = 0.0) -> None:
        text, background, ink = _LASER_LOOKS[light]
        text += f"  {power_mw:g} mW" * (light is Light.ON)
        if text != self.text():
            self.setText(text)
            style_badge(self, background, ink)


class ImagePanel:
    """A titled image in micrometres, centred on the origin, that the mouse pans and zooms."""

    def __init__(
        self, layout: pg.GraphicsLayout, row: int, column: int, title: str, colours: str | None
    ) -> None:
        cell = layout.addLayout(row, column)
        cell.setContentsMargins(0, 0, 0, 0)
        self.title = cell.addLabel(title, 0, 0)
        self.view = cell.addViewBox(1, 0, lockAspect=True, invertY=True, enableMenu=False)
        self.item = pg.ImageItem()
        if colours:
            self.item.setColorMap(pg.colormap.get(colours))
        self.view.addItem(self.item)
        self.rect = QRectF()
        self._scale_bar: pg.ScaleBar | None = None

    def add_scale_bar(self) -> None:
        self._scale_bar = pg.ScaleBar(1, width=4, brush="w", offset=(-14, -14))
        self._scale_bar.setParentItem(self.view)
        self._scale_bar.text.fill = pg.mkBrush(0, 0, 0, 170)
        self._scale_bar.hide()
        self.view.sigRangeChanged.connect(self._fit_scale_bar)

    def show(
        self, image: NDArray[Any], pixel_size_um: tuple[float, float], levels: tuple[float, float]
    ) -> None:
        height, width = np.multiply(image.shape[:2], pixel_size_um)
        rect = QRectF(-width / 2, -height / 2, width, height)
        self.item.setImage(image, levels=levels, rect=rect)
        if rect != self.rect:
            self.rect = rect
            self.view.setRange(rect, padding=0.01)
            self._fit_scale_bar()

    def follow(self, other: "ImagePanel") -> None:
        """Pan and zoom along when the mouse moves the other panel."""
        other.view.sigRangeChangedManually.connect(
            lambda: self.view.setRange(other.view.viewRect(), padding=0)
        )

    def set_title(self, title: str) -> None:
        if title != self.title.text:
            self.title.setText(title)

    def clear(self) -> None:
        self.item.clear()
        self.rect = QRectF()
        self._fit_scale_bar()

    def _fit_scale_bar(self) -> None:
        if self._scale_bar is None:
            return
        self._scale_bar.setVisible(not self.rect.isEmpty())
        most_um = self.view.viewRect().width() / 4
        decade = 10 ** np.floor(np.log10(most_um))
        self._scale_bar.size = decade * max(step for step in (1, 2, 5) if step * decade <= most_um)
        self._scale_bar.text.setText(f"{self._scale_bar.size:g} µm")
        self._scale_bar.updateBar()
