"""The live ISM view: the raw scan, its reconstruction and the detector's fingerprint."""

import math

import pyqtgraph as pg
from PySide6.QtWidgets import QComboBox, QHBoxLayout, QPushButton, QVBoxLayout, QWidget

from acquisition.preview import LARGEST_LIVE_SCAN_PX, RawScan
from app.gui.widgets import ImagePanel, plain_label
from app.jobs.pictures import display_levels
from app.live.pictures import ScanPicture
from reconstruction.ism.detectors import DetectorPose
from reconstruction.ism.methods import METHODS


class IsmView(QWidget):
    def __init__(self) -> None:
        super().__init__()
        images = pg.GraphicsLayoutWidget()
        self.raw = ImagePanel(images.ci, 0, 0, "Detector sum", "magma")
        self.sectioned = ImagePanel(images.ci, 0, 1, "s²ISM", "magma")
        self.sectioned.follow(self.raw)
        self.raw.follow(self.sectioned)
        self.sectioned.add_scale_bar()
        self.raw.add_scale_bar()
        self.scan_line = pg.PlotCurveItem(pen=pg.mkPen("#5fb0ff"))
        self.raw.view.addItem(self.scan_line, ignoreBounds=True)

        detector = pg.GraphicsLayoutWidget()
        detector.setFixedSize(170, 170)
        self.fingerprint = ImagePanel(detector.ci, 0, 0, "Fingerprint", "viridis")
        self.fingerprint.view.setMouseEnabled(False, False)
        self.photons = plain_label()
        self.calibration = plain_label(wrap=True)

        self.method = QComboBox()
        for name, label in METHODS.items():
            self.method.addItem(label, name)
        self.save = QPushButton("Save calibration to the rig")
        self.save.setToolTip("It is then used whenever a scan is too dim to calibrate on.")
        self.trusted_pose: DetectorPose | None = None

        choices = QHBoxLayout()
        for widget in (plain_label("Method"), self.method, self.save):
            choices.addWidget(widget)
        choices.addStretch()
        notes = QVBoxLayout()
        notes.addLayout(choices)
        notes.addWidget(self.photons)
        notes.addWidget(self.calibration)
        notes.addStretch()
        below = QHBoxLayout()
        below.addWidget(detector)
        below.addLayout(notes, stretch=1)
        layout = QVBoxLayout(self)
        layout.addWidget(images, stretch=1)
        layout.addLayout(below)

    def show_raw(self, scan: RawScan) -> None:
        self.raw.show(scan.image, scan.pixel_size_um, (0, display_levels(scan.image, 0)[1]))
        rect = self.raw.rect
        y_um = rect.top() + scan.line * scan.pixel_size_um[0]
        self.scan_line.setData([rect.left(), rect.right()], [y_um, y_um])
        counts = scan.fingerprint.reshape(math.isqrt(len(scan.fingerprint)), -1)
        self.fingerprint.show(counts, (1, 1), (0, max(counts.max(), 1)))
        self.photons.setText(f"{counts.sum():,.0f} photons in the frame")

    def show_picture(self, picture: ScanPicture) -> None:
        levels = (0, display_levels(picture.image, 0)[1])
        self.sectioned.show(picture.image, picture.pixel_size_um, levels)
        centre = " (centre)" * (max(picture.image.shape) == LARGEST_LIVE_SCAN_PX)
        self.sectioned.set_title(f"{METHODS[picture.method]}{centre}, frame {picture.number}")
        self.calibration.setText(picture.calibration)
        self.trusted_pose = picture.trusted_pose
        self.save.setEnabled(picture.trusted_pose is not None)

    def clear(self) -> None:
        for panel in (self.raw, self.sectioned, self.fingerprint):
            panel.clear()
        self.scan_line.clear()
        self.sectioned.set_title(self.method.currentText())
        self.save.setEnabled(False)
        self.photons.clear()
        self.calibration.clear()
