"""The Live tab and its tools: the open rig's panel, and any further analyses."""

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtWidgets import QSplitter, QStackedWidget, QWidget

from app.gui.live.cells.following import FollowedCells
from app.gui.live.further import FurtherAnalyses
from app.gui.live.panel import Panel, Surroundings
from app.gui.live.plain_panel import PlainPanel
from app.gui.session import Unfinished
from app.gui.widgets import column
from app.kind import Kind
from app.live.messages import Planned
from app.live.reports import AnalysisFailed, AnalysisLost, Report, Tally
from app.live.workers import Choice
from app.rigs.files import RigFile

_HEIGHT_SHARES = (600, 440, 400)  # of the kind's view, the live cells, and the further analyses


class LivePage(QObject):
    """Shows what arrives, and says what the user asks for."""

    chosen = Signal(str, list, list)  # the kind, and a Choice for its own and further analyses
    job_defaults_changed = Signal(object)  # as a Panel gives them
    calibrated = Signal(str, object)  # likewise
    guided = Signal(object)
    revert_asked = Signal()

    def __init__(self, surroundings: Surroundings) -> None:
        super().__init__()
        self._surroundings = surroundings
        self._kind: Kind | None = None  # of the rig that is open
        self._panels: dict[str, Panel] = {}
        self._is_live = False
        self._can_record = False
        self._job_defaults: object = None
        self.panel: Panel | None = None  # of the rig that was opened last
        self.further = FurtherAnalyses(surroundings)
        self.further.changed.connect(self._choose)
        self.cells = FollowedCells(surroundings)

        self._panel_views = QStackedWidget()
        self.views = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False)
        self.views.addWidget(self._panel_views)
        self.views.addWidget(self.cells.panel)
        self.views.addWidget(self.further.views)
        self.views.setSizes(_HEIGHT_SHARES)
        self.cells.room_wanted.connect(lambda: self.views.setSizes(_HEIGHT_SHARES))
        self._panel_tools = column()
        self.tools = QWidget()
        self.tools.setLayout(column(self._panel_tools, self.further.tools))

    def show_rig(self, file: RigFile | None) -> None:
        """Nothing of the rig before is left, to be seen or saved."""
        self._kind = None
        self._surroundings.rig = file.rig if file else None
        self.cells.clear()
        if self.panel:
            self.panel.clear()
            self._pass_on_job_defaults()
        if file:
            self._show_panel(file)
            self._kind = file.kind
        self.further.show_kind(self._kind)
        self._choose()

    def set_activity(self, *, is_live: bool, can_record: bool) -> None:
        self._is_live = is_live
        self._can_record = can_record
        if self.panel:
            self.panel.set_activity(is_live=is_live, can_record=can_record)

    def receive(self, message: object) -> None:
        if self._kind is None or self.panel is None:
            return
        own_names = [analysis.name for analysis in self._kind.analyses]
        self.cells.receive(message)
        match message:
            case Unfinished():
                self.panel.show_unfinished(message.content, message.run)
            case Planned():
                self.panel.show_chart(message.chart)
            case Report() if message.analysis in own_names:
                self.panel.show_report(message)
                self.cells.follow_picture(self.panel)
            case AnalysisFailed() if message.analysis in own_names:
                self._surroundings.message.say(f"No live picture: {message.message}", warn=True)
            case Report() | Tally() | AnalysisFailed() | AnalysisLost():
                self.further.receive(message)

    def _show_panel(self, file: RigFile) -> None:
        panel = self._panels.get(file.kind.name) or self._make_panel(file.kind)
        self.panel = panel
        self._panel_views.setCurrentWidget(panel.view)
        for each in self._panels.values():
            each.tools.setVisible(each is panel)
        self._surroundings.setup.use_extra(panel.extra_settings)
        panel.show_rig(file.rig)
        panel.set_activity(is_live=self._is_live, can_record=self._can_record)

    def _make_panel(self, kind: Kind) -> Panel:
        make = kind.panel.load() if kind.panel else PlainPanel
        panel = make(kind, self._surroundings)
        self._panels[kind.name] = panel
        self._panel_views.addWidget(panel.view)
        self._panel_tools.addWidget(panel.tools)
        panel.options_changed.connect(self._choose)
        panel.options_changed.connect(self._pass_on_job_defaults)
        panel.calibrated.connect(self.calibrated)
        panel.guided.connect(self.guided)
        panel.revert_asked.connect(self.revert_asked)
        return panel

    def _choose(self) -> None:
        if self._kind is None or self.panel is None:
            self.chosen.emit("", [], [])
            return
        own = [Choice(each, self.panel.options(each.name)) for each in self._kind.analyses]
        self.chosen.emit(self._kind.name, own, self.further.choices())

    def _pass_on_job_defaults(self) -> None:
        """Only when they change, since they replace what was typed."""
        if self.panel and self.panel.job_defaults() != self._job_defaults:
            self._job_defaults = self.panel.job_defaults()
            self.job_defaults_changed.emit(self._job_defaults)
