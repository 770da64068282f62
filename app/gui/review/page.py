"""Looking through any file, beside its metadata and the report of the job that made it."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QFontDatabase, QShowEvent
from PySide6.QtWidgets import QFileDialog, QPlainTextEdit, QTabWidget, QWidget

from acquisition.files.provenance import Provenance
from acquisition.files.series import Series
from app.documents import PICTURE
from app.formats import NAMES
from app.gui.review.comparison import ALONE, OTHER, SOURCE, Comparison, choice_of
from app.gui.review.curating import Curating
from app.gui.review.heading import Heading
from app.gui.review.input_form import FILE_KINDS
from app.gui.review.job_panel import JobPanel
from app.gui.review.reader import Opened, Reader
from app.gui.review.report import ReportView, report_beside
from app.gui.review.signal_strip import SignalStrip
from app.gui.viewer.inspector import Inspector
from app.gui.viewer.viewer import Viewer
from app.gui.widgets import MessageLabel, button, column
from app.jobs.previews.offers import LIFETIMES
from app.jobs.process import RECOVER, JobEnded, Order
from app.viewing.view import Mode
from app.wording import describe_file

_COMPARED_JOBS = ("reconstruct", "destripe", "densify")  # whose results show beside their source


class ReviewPage(QWidget):
    """Shows one file, and holds the panel that runs jobs on it."""

    settings_wanted = Signal(object)  # the path of the file that holds them
    opened = Signal(object)  # the path of a file that is now in view
    job_offered = Signal()  # its form waits for the user

    def __init__(self, message: MessageLabel, inspector: Inspector) -> None:
        super().__init__()
        self._message = message
        self._reader = Reader(self, inspector.exporter.when_idle)
        self._inspector = inspector
        self._file: Opened | None = None
        self._shows_result = False  # of a job, and no file that the user has opened since
        self._lifetimes_are_due = False
        self._refusal = ""
        self.jobs = JobPanel(message)
        self.viewer = Viewer()
        self.signals = SignalStrip(self.viewer.timeline)
        self.viewer.put_above_sliders(self.signals)
        self.comparison = Comparison(self.viewer, self._options_of, inspector.exporter.when_idle)
        self.curating = Curating(self.viewer, message)
        self.open_button = button(
            "Open…", f"{NAMES}, or any file that Photonloom wrote.", self.ask_open
        )
        self.folder_button = button(
            "Folder…", "Open an OME-Zarr, or the slices of one stack or movie.", self.ask_folder
        )
        self.use_settings = button(
            "Use its settings", "For the next run. The stage and focus stay.", self._use_settings
        )
        self.use_settings.setEnabled(False)
        self.heading = Heading([self.open_button, self.folder_button], self.comparison)
        self.metadata = QPlainTextEdit(readOnly=True)
        self.metadata.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        self.report = ReportView()
        self.pages = QTabWidget(documentMode=True, tabPosition=QTabWidget.TabPosition.South)
        self.pages.addTab(self.viewer, "Images")
        self.pages.addTab(self.metadata, "Metadata")
        self.pages.addTab(self.report, "Report")
        self.pages.setCornerWidget(self.use_settings, Qt.Corner.TopRightCorner)
        layout = column(self.heading, self.pages)
        layout.setSpacing(3)
        self.setLayout(layout)

        inspector.watch(self.viewer)
        self._reader.failed.connect(self._refuse_file)
        self.viewer.timeline.position_chosen.connect(self._open_position)
        self.comparison.failed.connect(self._say_refusal)
        self.comparison.preview_chosen.connect(self._show_options_of)
        self.jobs.changed.connect(self.comparison.follow_options)
        self.jobs.input_changed.connect(self._open_input)
        self.jobs.starting.connect(self._save_before)
        self.curating.repainted.connect(self._repaint)
        self.curating.saved.connect(self._describe_anew)
        self.curating.export_wanted.connect(self.jobs.run)
        self.curating.form_wanted.connect(self._offer_job)
        self.curating.file_wanted.connect(lambda path: self.open([path]))
        self.jobs.ended.connect(self._end_on_result)
        self.jobs.result_wanted.connect(lambda order, _: self._show_result(order))

    @property
    def series(self) -> Series | None:
        return self._file.series if self._file else None

    def open(self, paths: list[Path], *, as_one: bool = False) -> None:
        """The first is shown, and all become the next job's input. A folder is many files."""
        self.jobs.show_files(paths, as_one=as_one)
        self._open_input()

    def ask_open(self) -> None:
        names, _ = QFileDialog.getOpenFileNames(self, "Open", self.jobs.file.text(), FILE_KINDS)
        if names:
            self.open(list(map(Path, names)))
            self.viewer.setFocus()

    def ask_folder(self) -> None:
        if name := QFileDialog.getExistingDirectory(self, "Open", self.jobs.file.text()):
            self.open([Path(name)], as_one=True)
            self.viewer.setFocus()

    def offer_recording(self, path: Path) -> None:
        """It opens by itself, unless that would take away what is being measured."""
        if not self._is_measured():
            self.jobs.show_files([path], as_one=False)
            self._open_input()

    def show_report(self, png: Path) -> None:
        """In place of the file in view, whose name it would otherwise bear."""
        self._reader.open(Opened(png), self._show_file)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._begin_lifetimes()

    def shut_down(self) -> None:
        self.jobs.shut_down()
        self.curating.shut_down()
        self.comparison.shut_down()
        self.signals.show_series(None)
        self.viewer.clear()
        self._reader.close(self._file)
        self._reader.shut_down()

    def _is_input(self) -> bool:
        return self._file is not None and self.jobs.files[:1] == [self._file.path]

    def _is_measured(self) -> bool:
        return self._inspector.measure.has_shapes_on(self.viewer.all_panels)

    def _refuse_file(self, problem: str) -> None:
        self._refusal = problem
        self._message.say(problem, warn=True)
        self._show_positions()  # whose slider may have asked for it

    def _show_positions(self) -> None:
        file = self._file
        facts = file.series.provenance if file and file.series else Provenance()
        names = file.summary.get("position_names", ()) if file else ()
        self.viewer.timeline.show_positions(facts, file.position if file else 0, names)

    def _options_of(self, job: str) -> dict[str, object]:
        """The forms are filled in for the job's input, which need not be the file in view."""
        return self.jobs.options_of(job) if self._is_input() else {}

    def _say_refusal(self, problem: str, job: str) -> None:
        if job and self._file:
            problem = self.jobs.in_labels(problem, job, self._file.path)
            self.viewer.panes[1].clear(problem)
            self._show_options_of(job)
        self._message.say(problem, warn=True)

    def _show_options_of(self, job: str) -> None:
        if self._is_input():
            self.jobs.choose(job)

    def _use_settings(self) -> None:
        if self._file:
            self.settings_wanted.emit(self._file.path)

    def _open_input(self) -> None:
        self._read_input(self._show_with_lifetimes)

    def _show_with_lifetimes(self, file: Opened) -> None:
        """They are what a scan of decays is opened for."""
        self._show_file(file)
        self._lifetimes_are_due = LIFETIMES in file.previews
        self._begin_lifetimes()

    def _begin_lifetimes(self) -> None:
        """Only once it is in view, since work at the microscope may go on after a recording."""
        if self._lifetimes_are_due and self.isVisible():
            self._lifetimes_are_due = False
            self.comparison.choose(choice_of(LIFETIMES))

    def _read_input(self, show: Callable[[Opened], None]) -> None:
        """As the job would see it. The file in view stays until this one has opened."""
        if self.jobs.files and not self.jobs.is_batch:
            axes = self.jobs.axes.text().strip() or None
            self._shows_result = False
            self._reader.open(Opened(self.jobs.files[0], axes), show)

    def _open_position(self, position: int) -> None:
        if self._file:
            self._reader.open(self._file.at(position), self._show_position)

    def _show_position(self, file: Opened) -> None:
        """At the same time point and depth, as far as it has them."""
        choice = self.comparison.currentText()
        self._replace_file(file)
        self.viewer.move_to(file.source)
        self.signals.show_series(file.series)
        self._offer_curation(file)
        if self._is_input():  # a script's positions may suit different jobs
            self.jobs.show_input(file.series)
        self.comparison.choose(ALONE if choice == OTHER else choice)
        if file.source is None:
            self.viewer.panes[0].clear("Nothing was recorded at this position.")

    def _show_file(self, file: Opened, source_path: Path | None = None) -> None:
        if self._message.text() == self._refusal:
            self._message.say("")
        self._replace_file(file, source_path)
        is_staggered = bool(file.source and file.source.aligned)
        self.viewer.open(file.source, Mode.PLANES if is_staggered else Mode.PLANE)
        self.signals.show_series(file.series)
        self._offer_curation(file)
        is_result = file.series is None or bool(file.series.provenance.steps)
        report = report_beside(file.path) if is_result else None
        self.report.show_file(report, file.path)
        if file.summary["format"] == PICTURE:
            self.report.show_file(file.path)
            self.pages.setCurrentWidget(self.report)
        elif file.source:
            self.pages.setCurrentWidget(self.viewer)
        else:
            self.pages.setCurrentWidget(self.report if report else self.metadata)
        if self._is_input():
            self.jobs.show_input(file.series)
        self.opened.emit(file.path)

    def _replace_file(self, file: Opened | None, source_path: Path | None = None) -> None:
        self._lifetimes_are_due = False
        self.comparison.offer_for(file, source_path)
        self.signals.show_series(None)
        self._reader.close(self._file)
        self._file = file
        self._show_positions()
        self.heading.show_file(file)
        self.metadata.setPlainText(describe_file(file.summary) if file else "")
        self.use_settings.setEnabled(bool(file and file.holds_settings))
        self.curating.show_result(None)

    def _offer_curation(self, file: Opened) -> None:
        """Once the viewer has the file, since a neuron is at once looked for in its planes."""
        if file.has_neurons:
            self.curating.show_result(file.path)

    def _repaint(self, series: Series) -> None:
        if self._file:
            self._file.repaint(series)
            self.comparison.follow_source()

    def _describe_anew(self, series: Series) -> None:
        self.metadata.setPlainText(describe_file(series.summary()))

    def _offer_job(self, job: str, options: Mapping[str, object]) -> None:
        """For the file in view, which need not have been the input so far."""
        if self._file:
            self.jobs.show_files([self._file.path])
            self.jobs.show_input(self._file.series)
            self.jobs.choose(job)
            self.jobs.options.fill_in(options)
            self._message.say("Fill in the form under Jobs, and press Start.")
            self.job_offered.emit()

    def _save_before(self, order: Order) -> None:
        """A job reads a result from its file, which must hold every decision by then."""

        def go_on() -> None:
            if unsaved := self.curating.unsaved_in(order):
                problem = f"The decisions on {unsaved.name} are not saved, so no job can use it."
                self.jobs.queue.refuse(order, problem)
            else:
                self._let_go(order)

        self.curating.when_saved(go_on)

    def _let_go(self, order: Order) -> None:
        """Windows cannot replace a file that is open."""
        changed = (order.files[0] if order.job == RECOVER else order.out).absolute()
        begin = partial(self.jobs.begin, order)
        if self._file and self._file.path.absolute() == changed:
            self._replace_file(None)
            self.viewer.clear()
            self._reader.when_closed(partial(self.comparison.let_go, begin))
        elif self.comparison.other_path and self.comparison.other_path.absolute() == changed:
            self.comparison.let_go(begin)
        else:
            begin()

    def _end_on_result(self, order: Order, ended: JobEnded) -> None:
        """Unless the user has gone on to another file, or is measuring this one."""
        if not (ended.succeeded and _can_be_shown(order)):
            return
        has_stayed = self._file is None or self._shows_result or self.jobs.files == order.files
        if has_stayed and not self._is_measured():
            self._show_result(order)
        else:
            self._message.say(f"{ended.message} Click the job in the queue to see its result.")

    def _show_result(self, order: Order) -> None:
        if not _can_be_shown(order):
            return

        def show(file: Opened) -> None:
            self._show_file(file, None if order.job == RECOVER else order.files[0])
            if order.job in _COMPARED_JOBS:
                self.comparison.choose(SOURCE)

        self._shows_result = True
        self._reader.open(Opened(order.out), show)


def _can_be_shown(order: Order) -> bool:
    """What `neurons` writes is for other programs."""
    return not order.is_batch and order.job != "neurons"
