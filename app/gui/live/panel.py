"""What the window asks of a kind's own part of it."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from acquisition.calibrations import Alignment
from acquisition.rig import Rig
from app.gui.live.extra_settings import ExtraSettings
from app.gui.live.setup import Setup
from app.gui.viewer.inspector import Inspector
from app.gui.viewer.pane import Pane
from app.gui.viewer.viewer import Viewer
from app.gui.widgets import MessageLabel
from app.kind import Kind
from app.live.reports import Report
from app.viewing.neurons.outlines import LiveGrids
from app.viewing.source import Origin


@dataclass
class Surroundings:
    """The shared parts of the window that a panel may use."""

    setup: Setup
    inspector: Inspector
    message: MessageLabel
    rig: Rig | None = None  # that is open

    def origin(self, run: Hashable) -> Origin:
        """Of a live picture."""
        assert self.rig
        return Origin(self.rig.name, self.setup.recording.folder_path(), self.rig.simulated, run)


@dataclass(frozen=True)
class CellPicture:
    """Where the planes that live cells are read from are shown, and how."""

    viewer: Viewer
    pane: Pane
    shape: tuple[int, ...]  # (y, x) of a plane, as it is shown
    binning: int
    alignment: Alignment | None = None  # of such planes, if they make a volume
    volume_planes: int = 1

    def grids(self) -> LiveGrids:
        return LiveGrids(self.alignment, self.volume_planes)


class Panel(QObject):
    """A kind's live view and its tools. It is made once, when the first rig of its kind opens.

    A subclass sets `view` and `tools`, and overrides what it needs.
    """

    options_changed = Signal()  # of its analyses, or its defaults for jobs
    calibrated = Signal(str, object)  # what was measured, and its values for the rig file
    guided = Signal(object)  # the GuidedCalibration to make
    revert_asked = Signal()  # of the last calibration

    view: QWidget  # fills the Live tab
    tools: QWidget  # at the top of the Tools dock
    extra_settings: ExtraSettings | None = None  # somewhere among its tools

    def __init__(self, kind: Kind, surroundings: Surroundings) -> None:
        super().__init__()
        self.kind = kind
        self.setup = surroundings.setup
        self.message = surroundings.message

    def show_rig(self, rig: Rig) -> None:
        """A rig of its kind has opened."""

    def clear(self) -> None:
        """The rig has closed. Nothing of it may be left, to be seen or saved."""

    def set_activity(self, *, is_live: bool, can_record: bool) -> None:
        """The microscope has changed what it is doing."""

    def options(self, analysis: str) -> Mapping[str, object]:
        """For that one of the kind's own analyses, where they differ from its defaults."""
        return {}

    def job_defaults(self) -> Mapping[str, Mapping[str, object]]:
        """Values for the forms of jobs, by job and option."""
        return {}

    def show_report(self, report: Report) -> None:
        """One of the kind's own analyses has a new result."""

    def cell_picture(self, camera: str) -> CellPicture | None:
        """As of the last report. Cells are read from that camera, or from it and further ones."""
        return None

    def show_unfinished(self, content: object, run: int) -> None:
        """The kind's preview has passed on something that is no Frame."""

    def show_chart(self, chart: object) -> None:
        """Settings were accepted, and their sequencer has this chart."""
