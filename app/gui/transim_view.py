"""The live TranSIM view: every plane in depth order, and the volume coloured by depth."""

import math

import pyqtgraph as pg
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QHBoxLayout, QWidget

from app.gui.widgets import ImagePanel
from app.live.pictures import VolumePicture
from reconstruction.transim.volumes import depth_colours


class TransimView(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._grid = pg.GraphicsLayoutWidget()
        volume = pg.GraphicsLayoutWidget()
        self.planes: list[ImagePanel] = []
        self.projection = ImagePanel(volume.ci, 0, 0, "Coloured by depth, stagger removed", None)
        self.projection.add_scale_bar()
        layout = QHBoxLayout(self)
        layout.addWidget(self._grid, stretch=2)
        layout.addWidget(volume, stretch=1)

    def show_picture(self, picture: VolumePicture) -> None:
        if len(picture.planes) != len(self.planes):
            self._lay_out(len(picture.planes))
        for rank, (panel, plane) in enumerate(zip(self.planes, picture.planes, strict=True)):
            panel.show(plane, picture.pixel_size_um, picture.levels)
            panel.set_title(f"Plane {rank}: {picture.depths_um[rank]:g} µm")
        self.projection.show(picture.projection, picture.pixel_size_um, (0, 255))

    def clear(self) -> None:
        for panel in (*self.planes, self.projection):
            panel.clear()

    def _lay_out(self, count: int) -> None:
        self._grid.clear()
        columns = math.ceil(math.sqrt(count))
        self.planes = [
            ImagePanel(self._grid.ci, rank // columns, rank % columns, "", None)
            for rank in range(count)
        ]
        for panel, colour in zip(self.planes, depth_colours(count), strict=True):
            panel.title.setAttr("color", QColor.fromRgbF(*map(float, colour)))
