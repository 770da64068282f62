"""TranSIM's part of the window."""

from collections.abc import Mapping

from acquisition.kinds.transim.chart import WaveformChart
from acquisition.kinds.transim.rig import TransimRig
from acquisition.rig import Rig
from app.gui.kinds.transim.sweep_form import SweepForm
from app.gui.kinds.transim.tools import TransimTools
from app.gui.kinds.transim.view import TransimView
from app.gui.live.panel import CellPicture, Panel, Surroundings
from app.kind import Kind
from app.kinds.transim.analysis import VolumePicture
from app.kinds.transim.calibrations import bead_scan
from app.live.calibration import GuidedTuning
from app.live.reports import Report
from app.tuning import GalvoTuning


class TransimPanel(Panel):
    """The planes and their volume, with the tuning of the sweeps and the alignment on beads."""

    view: TransimView
    tools: TransimTools

    def __init__(self, kind: Kind, surroundings: Surroundings) -> None:
        super().__init__(kind, surroundings)
        self._rig: TransimRig | None = None
        self.sweeps = SweepForm()
        self.extra_settings = self.sweeps
        self.view = TransimView(surroundings)
        self.tools = TransimTools(self.sweeps)

        self.tools.chosen.connect(self.options_changed)
        self.tools.step.refused.connect(self.setup.refused)
        self.tools.align.clicked.connect(self._align)
        self.tools.save.clicked.connect(self._save_tuning)
        self.tools.tune.clicked.connect(lambda: self.guided.emit(GuidedTuning()))
        self.tools.revert.clicked.connect(self.revert_asked)

    def show_rig(self, rig: Rig) -> None:
        assert isinstance(rig, TransimRig)
        if self._rig:  # it is still open, and its galvos have been tuned
            self.setup.rig = rig
            self.sweeps.show_retuned(rig)
        self._rig = rig

    def clear(self) -> None:
        self._rig = None
        self.view.clear_pictures()
        self.tools.sharpness.clear()

    def set_activity(self, *, is_live: bool, can_record: bool) -> None:
        for button in (self.tools.align, self.tools.save, self.tools.tune, self.tools.revert):
            button.setEnabled(can_record)

    def options(self, analysis: str) -> Mapping[str, object]:
        return {
            "network": self.tools.network.isChecked(),
            "destripe": self.tools.destripe.isChecked(),
        }

    def show_report(self, report: Report) -> None:
        assert isinstance(report.result, VolumePicture)
        self.view.show_picture(report.result, report)
        if not report.spot.turn:  # the colours' sharpness differs, and would flicker
            self.tools.show_picture(report.result)

    def cell_picture(self, camera: str) -> CellPicture | None:
        return self.view.cell_picture

    def show_chart(self, chart: object) -> None:
        if isinstance(chart, WaveformChart):
            self.view.waveforms.show_chart(chart)
        elif isinstance(chart, GalvoTuning):
            self._use_tuning(chart)

    def _use_tuning(self, tuning: GalvoTuning) -> None:
        self.view.tuning.show_tuning(tuning)
        self.view.setCurrentWidget(self.view.tuning)
        if tuning.problem:
            self.message.say(tuning.describe(), warn=True)
        else:
            self.calibrated.emit("galvos' new tuning", tuning.rig_values)

    def _save_tuning(self) -> None:
        self.calibrated.emit("tuning", {"settings": self.sweeps.values()})

    def _align(self) -> None:
        step_um = self.tools.step.usable_value()
        if self._rig and step_um:
            focus_um = self.setup.values().get("focus_um", 0.0)
            self.guided.emit(bead_scan(self._rig, focus_um, step_um))
