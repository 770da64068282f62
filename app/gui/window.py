"""The main window: it lays the panels out and joins them up."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from PySide6.QtCore import QSettings, QSize, Qt, QTimer
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QDialog, QMainWindow, QMessageBox, QTabWidget

from acquisition.accounting import Status
from acquisition.files.hdf5 import file_on_disk
from acquisition.rig import Rig
from app.formats import is_zarr
from app.gui.browser.panel import Browser
from app.gui.continuity import Continuity
from app.gui.controller import Controller, Mode
from app.gui.controls import ControlBar
from app.gui.docks import Docks
from app.gui.live.output_controls import OutputControls
from app.gui.live.page import LivePage
from app.gui.live.panel import Surroundings
from app.gui.live.positions.panel import MapPanel
from app.gui.live.setup import Setup
from app.gui.memory import Memory
from app.gui.menus import Menus
from app.gui.result_saver import ResultSaver
from app.gui.review.page import ReviewPage
from app.gui.status_bars import add_status_bars
from app.gui.viewer.inspector import Inspector
from app.gui.widgets import MessageLabel, column, scrolling
from app.jobs.process import JobEnded, Order
from app.live.calibration import GuidedCalibration, GuidedTuning
from app.live.messages import Tuned
from app.rigs.files import RigFile

_LEAST_SIZE = QSize(1024, 540)
_USUAL_SIZE = QSize(1340, 700)
_SHARE_OF_SCREEN = 0.85
_FRAME = QSize(0, 40)  # the title bar and the borders


@dataclass(frozen=True)
class _Guided:
    """A calibration under way, and the job that follows its recording."""

    name: str
    order: Order


def _first_size(screen: QSize) -> QSize:
    """Most of a large screen, and all of a small one."""
    wanted = (screen * _SHARE_OF_SCREEN).expandedTo(_USUAL_SIZE)
    return wanted.boundedTo(screen - _FRAME).expandedTo(_LEAST_SIZE)


class MainWindow(QMainWindow):
    """The one window: the controls above, Live or Review in the middle, and docks beside them."""

    def __init__(
        self,
        rig: str | None,
        faults: dict[str, int],
        *,
        live: bool = False,
        memory: QSettings | None = None,
    ) -> None:
        """With no `rig`, no process starts until one is chosen. `memory` outlasts the window."""
        super().__init__()
        self.memory = Memory(memory)
        self._guided: list[_Guided] = []
        self._may_close = False
        self.controls = ControlBar()
        self.message = MessageLabel()
        self.inspector = Inspector(self.message)
        self.setup = Setup(self.message)
        self.controller = Controller(self.controls, self.setup, self.message, demo=live)
        self.outputs = OutputControls(self.controller, self.message)
        if rig:
            self.controller.open(rig, faults)  # its process starts while the rest is being made
        self.live = LivePage(Surroundings(self.setup, self.inspector, self.message))
        self.map = MapPanel(self.controller, self.setup, self.message)
        self.review = ReviewPage(self.message, self.inspector)
        self.browser = Browser()
        self._results = ResultSaver(self.controller, self.review.jobs, self.message)
        self.question = self._make_question()
        self._continuity = Continuity(
            self.memory, self.controller, self.controls, self.setup, self.message, demo=live
        )
        self._lay_out()
        self.menus = Menus(self)
        self._join_up()
        self._browse_recordings()
        self._follow_rig(None)
        self.setFocus()  # and not the first setting
        if not rig:
            self.show_review()

    def show_live(self) -> None:
        if self.controls.shown_rig:
            self.tabs.setCurrentWidget(self.live.views)

    def show_review(self) -> None:
        self.tabs.setCurrentWidget(self.review)

    def open_files(self, paths: list[Path], *, as_one: bool = False) -> None:
        self.show_review()
        self.review.open(paths, as_one=as_one)

    def begin_with(self, paths: list[Path], *, as_one: bool) -> None:
        """The browser shows their neighbours, or what is in a folder of many files."""
        self.open_files(paths, as_one=as_one)
        first = file_on_disk(paths[0])
        is_many = first.is_dir() and not (as_one or is_zarr(first))
        self.browser.show_folder(first if is_many else first.parent)
        self.docks["Files"].raise_()

    def ask_open(self) -> None:
        self.show_review()
        self.review.ask_open()

    def ask_folder(self) -> None:
        self.show_review()
        self.review.ask_folder()

    def _join_up(self) -> None:
        self.controller.session.received.connect(self.live.receive)
        self.controller.rig_changed.connect(self._follow_rig)
        self.controller.mode_changed.connect(self._follow_mode)
        self.controller.recorded.connect(self._recorded)
        self._results.started.connect(lambda: self.docks["Jobs"].raise_())
        self._results.ended.connect(self._follow_tab)
        self.live.chosen.connect(self.controller.session.choose)
        self.live.calibrated.connect(self.controller.calibrations.use)
        self.live.job_defaults_changed.connect(self._fill_in_jobs)
        self.live.revert_asked.connect(self.controller.calibrations.revert)
        self.live.guided.connect(self._guide)
        self.controller.session.received.connect(self._show_tuning)
        self.controller.calibrations.retuned.connect(self._show_retuned)
        self.review.jobs.ended.connect(self._job_ended)
        self.review.settings_wanted.connect(self.setup.saved.load_from)
        self.review.jobs.result_wanted.connect(lambda: self.show_review())
        self.review.curating.finished.connect(self.close, Qt.ConnectionType.QueuedConnection)
        self.review.job_offered.connect(lambda: self.docks.bring_up("Jobs"))
        self.review.opened.connect(self.memory.note_file)
        self.browser.chosen.connect(lambda path: self.open_files([path]))
        self.setup.recording.folder.textChanged.connect(self._browse_recordings)
        self.controls.files.clicked.connect(self.show_review)
        for start in (self.controls.live, self.controls.snap, self.controls.record):
            start.clicked.connect(self.show_live)
        self.tabs.currentChanged.connect(self._follow_tab)
        self.tabs.tabBarClicked.connect(lambda: QTimer.singleShot(0, self, self._focus_picture))
        for control in self.controls.run_buttons:
            control.clicked.connect(self._focus_picture)

    def close_without_asking(self) -> None:
        self._may_close = True
        self._close_dialogs()  # a modal one would keep the window open
        self.close()

    def closeEvent(self, event: QCloseEvent) -> None:
        """The children end in their own time; `controller.session.wait_closed` waits for them."""
        if not self._may_close and self.review.curating.finish():
            event.ignore()
            self.message.say("Saving the decisions on the neurons, and then closing…")
            return
        if not self._may_close and (work := self._work_under_way()):
            event.ignore()
            self.question.setText(f"{work} Stop and close Photonloom?")
            self.question.show()
            return
        self.controller.session.close()
        self.setup.cells.remove_files()
        self.inspector.shut_down()
        self.review.shut_down()
        self._close_dialogs()
        self._continuity.keep()
        self.memory.keep_bytes("geometry", self.saveGeometry())
        self.memory.keep_bytes("docks", self.docks.places())
        self.memory.sync()
        event.accept()

    def focusNextPrevChild(self, is_next: bool) -> bool:
        """If what had the keyboard goes away, Qt would pass it on, to the laser's power as well."""
        earlier = self.focusWidget()
        if earlier and earlier.isVisible() and earlier.isEnabled():
            return super().focusNextPrevChild(is_next)
        self._focus_picture()
        return True

    def _focus_picture(self) -> None:
        if not self.inspector.focus_picture():
            self.setFocus()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(any(url.isLocalFile() for url in event.mimeData().urls()))

    def dropEvent(self, event: QDropEvent) -> None:
        paths = [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]
        if paths and paths[0].suffix.lower() == ".toml":
            self.setup.saved.load_from(paths[0])
        elif paths:
            self.open_files(paths)

    def _lay_out(self) -> None:
        self.setWindowTitle("Photonloom")
        self.setAcceptDrops(True)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)  # Qt's own hides toolbars
        self.addToolBar(self.controls)
        self.tabs = QTabWidget(documentMode=True)
        self.tabs.addTab(self.live.views, "Live")
        self.tabs.addTab(self.review, "Review")
        self.setCentralWidget(self.tabs)
        left = {
            "Settings": self.setup.settings_page,
            "Experiment": self.setup.experiment_page,
            "Jobs": self.review.jobs,
            "Files": self.browser,
        }
        right = {
            "Tools": scrolling(column(self.outputs, self.inspector, self.live.tools, None)),
            "Map": self.map,
        }
        self.docks = Docks(self, left, right)
        add_status_bars(self, self.message, self.controller)
        if not self.restoreGeometry(self.memory.recall_bytes("geometry")):
            self.resize(_first_size(self.screen().availableSize()))
        self.docks.restore(self.memory.recall_bytes("docks"))
        self.docks["Settings"].raise_()

    def _close_dialogs(self) -> None:
        for dialog in self.findChildren(QDialog):
            dialog.reject()

    def _work_under_way(self) -> str:
        sentences = []
        if self.controller.mode is Mode.RECORDING:
            sentences.append("A recording is under way; what it has taken so far is kept.")
        if unfinished := self.review.jobs.queue.losses():
            sentences.append(unfinished)
        if unsaved := self.review.curating.losses():
            sentences.append(unsaved)
        if self.inspector.exporter.is_saving:
            sentences.append("A figure is not saved yet.")
        if self._results.is_waiting:
            sentences.append("The result of a recording is not saved yet.")
        return " ".join(sentences)

    def _make_question(self) -> QMessageBox:
        buttons = QMessageBox.StandardButton
        question = QMessageBox(QMessageBox.Icon.Warning, "Photonloom", "", parent=self)
        question.setStandardButtons(buttons.Yes | buttons.No)
        question.setModal(False)
        question.setDefaultButton(buttons.No)
        question.button(buttons.Yes).clicked.connect(self.close_without_asking)
        return question

    def _follow_rig(self, file: RigFile | None) -> None:
        self._guided.clear()
        title = "Photonloom"
        if file:
            title += f": {file.rig.name}"
            if file.rig.simulated:
                title += " (simulated)"
        self.setWindowTitle(title)
        has_rig = bool(self.controls.shown_rig)
        was_for_files = not self.tabs.isTabEnabled(0)
        self.tabs.setTabEnabled(0, has_rig)
        unused = set() if has_rig else {"Settings", "Experiment", "Map"}
        if file and not file.rig.stage:
            unused.add("Map")
        self.docks.set_unused(unused)
        if has_rig and was_for_files:
            self.show_live()
            self.docks["Settings"].raise_()
        self.live.show_rig(file)

    def _follow_mode(self, mode: Mode) -> None:
        self.live.set_activity(is_live=mode is Mode.LIVE, can_record=mode in (Mode.IDLE, Mode.LIVE))
        self.controls.stop_guard.set_running(mode.is_running)
        self.browser.set_paused(mode is Mode.RECORDING)

    def _browse_recordings(self) -> None:
        self.browser.show_folder(self.setup.recording.folder_path())

    def _follow_tab(self) -> None:
        self.live.tools.setVisible(self.tabs.currentWidget() is not self.review)
        if self.tabs.currentWidget() is self.review:
            if not self.docks.is_in_view("Files"):
                self.docks["Jobs"].raise_()
        elif self.docks.is_in_view("Jobs"):
            self.docks["Settings"].raise_()

    def _guide(self, calibration: GuidedCalibration | GuidedTuning) -> None:
        if isinstance(calibration, GuidedTuning):
            self.controller.tune()
        elif path := self.controller.record(calibration.name, calibration.settings):
            order = Order(calibration.job, [path], path.with_suffix(".json"), {})
            self._guided.append(_Guided(calibration.name, order))

    def _show_tuning(self, message: object) -> None:
        if isinstance(message, Tuned) and self.live.panel:
            self.show_live()
            self.live.panel.show_chart(message.tuning)

    def _show_retuned(self, rig: Rig) -> None:
        if self.live.panel:
            self.live.panel.show_rig(rig)

    def _recorded(self, path: Path, status: Status) -> None:
        guided = next((each for each in self._guided[::-1] if each.order.files == [path]), None)
        if guided and status is Status.COMPLETE:
            self.docks["Jobs"].raise_()
            self.review.jobs.run(guided.order)
        else:
            self.review.offer_recording(path)

    def _fill_in_jobs(self, defaults: Mapping[str, Mapping[str, object]]) -> None:
        for job, options in defaults.items():
            self.review.jobs.forms[job].fill_in(options)

    def _job_ended(self, order: Order, ended: JobEnded) -> None:
        guided = next((each for each in self._guided if each.order is order), None)
        if guided:
            self._guided.remove(guided)
        if guided and ended.succeeded:
            self.controller.calibrations.use(guided.name, {guided.name: order.out})
            self.message.setText(f"{ended.message} {self.message.text()}")
            if ended.overview:
                self.show_review()
                self.review.show_report(Path(ended.overview))
            self.docks["Settings"].raise_()
