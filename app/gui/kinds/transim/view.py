"""The live TranSIM view: the planes and their volume, the waveforms, or the tuning's curves."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QTabWidget

from app.gui.kinds.transim.tuning_view import TuningView
from app.gui.kinds.transim.waveform_view import WaveformView
from app.gui.live.panel import CellPicture, Surroundings
from app.gui.viewer.viewer import Viewer
from app.kinds.transim.analysis import VolumePicture
from app.live.reports import Report
from app.viewing.aligned import marked_as_aligned
from app.viewing.live_feed import LiveFeed
from app.viewing.source import Source
from app.viewing.view import Mode

_LAYER = "intensity"
_USUAL_PANELS = 7  # six planes, and their projection


class TransimView(QTabWidget):
    """The pages of the live view."""

    def __init__(self, surroundings: Surroundings) -> None:
        super().__init__(documentMode=True, tabPosition=QTabWidget.TabPosition.South)
        self._surroundings = surroundings
        self._planes = LiveFeed()
        self._volumes = LiveFeed()
        self._volume_shape: tuple[int, ...] = ()
        self._saturated: dict[int | None, NDArray[np.bool_] | None] = {}  # by turn
        self._run = 0
        self.cell_picture: CellPicture | None = None
        self.viewer = Viewer()
        self.viewer.bar.set_mode(Mode.PLANES)
        surroundings.inspector.watch(self.viewer)
        QTimer.singleShot(0, self, lambda: self.viewer.panes[0].make_panels(_USUAL_PANELS))
        self.waveforms = WaveformView()
        self.addTab(self.viewer, "Images")
        self.addTab(self.waveforms, "Waveforms")
        self.tuning = TuningView()
        self.addTab(self.tuning, "Tuning")

    def show_picture(self, picture: VolumePicture, report: Report) -> None:
        origin = self._surroundings.origin(report.run)
        if picture.volume.shape != self._volume_shape:  # so that both hold the same frames
            self._volume_shape = picture.volume.shape
            self._planes.clear()
        keep = min(self.viewer.bar.mean_of, LiveFeed.most_kept(picture.volume))
        planes, volume = (
            feed.take(
                {_LAYER: images},
                origin,
                report.spot,
                pixel_um=picture.pixel_size_um,
                time_s=report.time_s,
                keep=keep,
            )
            for feed, images in ((self._planes, picture.planes), (self._volumes, picture.volume))
        )
        planes = planes.with_facts(depths_um=tuple(picture.depths_um))
        places = np.linspace(0, len(picture.planes) - 1, len(picture.volume)).round(9).tolist()
        volume = replace(volume, provenance=planes.provenance.at_planes(places))
        source = Source(
            series=planes,
            aligned=marked_as_aligned(volume, on_beads=picture.aligned_on_beads),
            origin=origin,
            is_live=True,
            arrival=self._planes.arrival,
            saturated=self._saturated_in_any_turn(picture, report),
        )
        self.viewer.show_source(0, source)
        self.cell_picture = CellPicture(
            self.viewer,
            self.viewer.panes[0],
            shape=picture.planes.shape[1:],
            binning=picture.binning,
            alignment=picture.alignment,
            volume_planes=len(picture.volume),
        )

    def _saturated_in_any_turn(
        self, picture: VolumePicture, report: Report
    ) -> NDArray[np.bool_] | None:
        """Colours that alternate are shown together, so their marks must not take turns."""
        if report.run != self._run:
            self._run = report.run
            self._saturated = {}
        self._saturated[report.spot.turn] = picture.saturated
        marked = [each for each in self._saturated.values() if each is not None]
        return np.any(marked, axis=0) if marked else None

    def clear_pictures(self) -> None:
        self.cell_picture = None
        self.viewer.clear()
        self._planes.clear()
        self._volumes.clear()
        self.waveforms.show_chart(None)
        self.tuning.show_tuning(None)
