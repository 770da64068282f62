"""What is shown beside the file: its source, another file, or a result that is made on demand."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtWidgets import QComboBox, QFileDialog

from acquisition.files.provenance import Step
from acquisition.files.series import Series
from app.gui.review.input_form import FILE_KINDS
from app.gui.review.reader import Opened, Reader, WhenIdle
from app.gui.viewer.newest import Newest
from app.gui.viewer.viewer import Viewer
from app.jobs.part import Part
from app.jobs.previews import Preview, PreviewProcess
from app.jobs.previews.offers import DESTRIPED
from app.viewing.lifetimes import Estimate
from app.viewing.source import Source
from app.viewing.view import Mode

ALONE = "Nothing beside it"
SOURCE = "Its source beside it"
OTHER = "Another file beside it…"
_TYPING_MS = 400  # for which options must hold still


def choice_of(preview: Preview) -> str:
    return f"{preview.title} beside it"


class Comparison(QComboBox):
    """The list of those choices, which also fills the viewer's second pane."""

    failed = Signal(str, str)  # the problem, and the job that had it, if any
    preview_chosen = Signal(str)  # by the user, with the job whose options it follows
    _progressed = Signal(float)

    def __init__(
        self, viewer: Viewer, options_of: Callable[[str], Mapping[str, object]], when_idle: WhenIdle
    ) -> None:
        super().__init__()
        self.setToolTip("Results are computed only for what is in view, and nothing is written.")
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setFixedWidth(self.fontMetrics().horizontalAdvance(OTHER) + 34)
        self._viewer = viewer
        self._options_of = options_of
        self._file: Opened | None = None
        self._source_path: Path | None = None
        self._other: Opened | None = None
        self._previews: dict[str, Preview] = {}
        self._process: PreviewProcess | None = None
        self._options: Mapping[str, object] = {}
        self._reader = Reader(self, when_idle)
        self._waiting = Newest(self)
        self._typing = QTimer(self, interval=_TYPING_MS, singleShot=True)

        self.textActivated.connect(self._take_choice)
        self._typing.timeout.connect(self._change_options)
        self._reader.failed.connect(self._refuse_file)
        self._waiting.failed.connect(self._refuse_preview)
        self._progressed.connect(self._show_progress)
        self.offer_for(None)

    @property
    def other_path(self) -> Path | None:
        return self._other.path if self._other else None

    def offer_for(self, file: Opened | None, source_path: Path | None = None) -> None:
        """`source_path` is for a source that does not lie beside its result."""
        self._end()
        self._file = file
        series = file.source.series if file and file.source else None
        self._source_path = (source_path or _source_beside(series)) if series else None
        previews = file.previews if file else []
        self._previews = {choice_of(preview): preview for preview in previews}
        self.clear()
        self.addItems([ALONE, *self._previews, *[SOURCE] * bool(self._source_path), OTHER])
        self.setEnabled(series is not None)

    def choose(self, choice: str) -> None:
        """One that is not on offer leaves the file alone."""
        path = self._source_path
        if choice == OTHER:
            folder = str(self._file.path.parent) if self._file else ""
            name, _ = QFileDialog.getOpenFileName(self, "Compare with", folder, FILE_KINDS)
            path, choice = Path(name), OTHER if name else ALONE
        self._end()
        self.setCurrentIndex(max(self.findText(choice), 0))
        source = self._file.source if self._file else None
        if source is None or self.currentText() == ALONE:
            self._viewer.show_source(0, source)
            return
        if self._viewer.bar.mode is Mode.PLANES:  # two sheets would be too small to compare
            self._viewer.bar.set_mode(Mode.PLANE)
        self._viewer.use_panes(2, leads_on_right=choice == SOURCE)
        self._viewer.show_source(0, _comparable(source))
        self._viewer.panes[1].show_working()
        if choice in self._previews:
            self._start(self._previews[choice])
        elif path:
            self._open(path, is_source=choice == SOURCE)

    def follow_source(self) -> None:
        """That of the file in view has changed."""
        if source := self._file.source if self._file else None:
            is_alone = self.currentText() == ALONE
            self._viewer.show_source(0, source if is_alone else _comparable(source))

    def follow_options(self) -> None:
        """Those of some job have changed."""
        if self._process:
            self._typing.start()

    def let_go(self, then: Callable[[], None]) -> None:
        """Calls `then` once it has no file open."""
        self.choose(ALONE)
        self._reader.when_closed(then)

    def shut_down(self) -> None:
        self._end()
        self._reader.shut_down()

    def _take_choice(self, choice: str) -> None:
        self.choose(choice)
        if preview := self._previews.get(choice):
            self.preview_chosen.emit(preview.job)

    def _end(self) -> None:
        self._typing.stop()
        self._waiting.cancel()
        self._reader.cancel()
        self._viewer.use_panes(1)
        self._reader.close(self._other)
        if self._process:
            self._reader.end_with(self._process.wait_closed)
        self._other = self._process = None

    def _open(self, path: Path, *, is_source: bool) -> None:
        assert self._file and self._file.series
        step = _making_step(self._file.series) if is_source else None
        position = _position_in_source(self._file.series, step, self._file.position) if step else 0
        self._reader.open(Opened(path, position=position), partial(self._show_file, step))

    def _show_file(self, step: Step | None, other: Opened) -> None:
        """`step` is the job that made the file in view from this one, if any did."""
        self._other = other
        if other.source is None:
            self._refuse_file(f"{other.path} holds no images.")
            return
        source = _comparable(other.source)
        if step and source.series.provenance.times_s is None:  # or their times would pair them
            source = replace(source, series=_times_taken(source.series, step))
        self._viewer.show_source(1, source)

    def _refuse_file(self, problem: str) -> None:
        self.choose(ALONE)
        self.failed.emit(problem, "")

    def _start(self, preview: Preview) -> None:
        file = self._file
        assert file
        self._options = self._options_of(preview.job)
        self._process = PreviewProcess(
            preview.job, file.path, self._options, file.position, file.axes, self._progressed.emit
        )
        self._await(preview)

    def _change_options(self) -> None:
        preview = self._previews[self.currentText()]
        options = self._options_of(preview.job)
        if self._process and options != self._options:
            self._options = options
            self._waiting.cancel()
            self._viewer.show_source(1, None)
            self._viewer.panes[1].show_working()
            looks = self._viewer.panes[1].looks
            if any(layer.estimate is Estimate.FIT for layer in looks.layers):
                looks.choose_estimate(Estimate.MODULATION)  # not every method makes a fit
            self._process.change(options)
            self._await(preview)

    def _await(self, preview: Preview) -> None:
        process = self._process
        assert process
        self._waiting.run(lambda _: process.series(), partial(self._show_preview, preview))

    def _show_preview(self, preview: Preview, series: Series) -> None:
        assert self._file and self._file.source
        raw = self._file.source.origin
        origin = replace(
            raw,
            name=f"{raw.name}, {preview.title.lower()}",
            is_simulated=series.provenance.simulated,
            run=object(),
        )
        source = Source(series=series, origin=origin, title=preview.title, is_slow=True)
        if preview is DESTRIPED:  # with levels of its own, an unchanged slice would look changed
            layers = tuple(self._viewer.panes[0].looks.layers)
            title = series.provenance.steps[-1].remarks.rstrip(".")
            source = replace(source, layers=layers, title=title)
        self._viewer.show_source(1, source)

    def _refuse_preview(self, problem: str) -> None:
        """Its pane stays, since an option under Jobs may be all that is missing."""
        self.failed.emit(problem, self._previews[self.currentText()].job)

    def _show_progress(self, share: float) -> None:
        if self._process:
            self._viewer.panes[1].show_progress(share)


def _comparable(source: Source) -> Source:
    """With its name, and with staggered planes where a result has them."""
    title = source.origin.name
    return replace(source, series=source.volume, aligned=None, title=title, is_compared=True)


def _times_taken(series: Series, step: Step) -> Series:
    """The time points that the job's result has, or the first of each sum."""
    part = Part.model_validate(step.part)
    times = part.times_of(series.shape.t)[:: part.sum_frames]
    if step.times:
        times = times[slice(*step.times)]
    taken = [time for time in times if time < series.shape.t]
    if not 0 < len(taken) < series.shape.t:
        return series
    return series.choose_times(taken).with_facts(time_points=np.array(taken))


def _making_step(series: Series) -> Step | None:
    """A curated result still has the source that it had before."""
    return next((step for step in series.provenance.steps[::-1] if step.job != "curate"), None)


def _position_in_source(result: Series, step: Step, position: int) -> int:
    """A result may lack some positions, but keeps the numbers that they first had."""
    if "position" in step.part:
        return int(str(step.part["position"]))
    is_from_the_first = result.provenance.steps[0].source == step.source
    return result.provenance.position if is_from_the_first else position


def _source_beside(series: Series) -> Path | None:
    step = _making_step(series)
    if step is None:
        return None
    path = series.path.parent / Path(step.source).name
    return path if os.path.exists(path) and path != series.path else None  # noqa: PTH110 (any text)
