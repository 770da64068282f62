"""Opening and closing the files under review, on a thread."""

import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal

from acquisition.accounting import Status
from acquisition.errors import FileError
from acquisition.files.hdf5 import file_on_disk
from acquisition.files.neurons.access import FORMAT as TRACES
from acquisition.files.series import Series, SeriesAt
from app.documents import read_document
from app.errors import describe
from app.jobs.labels import in_labels
from app.jobs.previews import Preview, previews_for
from app.opening import archived_settings, axis_hints, holds_images, open_positions
from app.position_list import summary_with_positions
from app.viewing.aligned import as_volume
from app.viewing.source import Origin, Source

WhenIdle = Callable[[Callable[[], None]], None]
_TWO_AXES = {"??": "TZ"}  # which `info` refuses. As any other guess, this gets a warning.


class _OpenFile:
    """It stays open from one position to the next, since opening a long recording takes a while."""

    def __init__(self) -> None:
        self.turn = threading.RLock()  # of its readers
        self.holds_settings = False
        self._files = ExitStack()
        self._series_at: SeriesAt | None = None
        self._users = 0

    @contextmanager
    def used(self, path: Path, axes: str | None) -> Iterator[SeriesAt]:
        """The last to leave this block closes the file."""
        if self._series_at is None:
            self.holds_settings = archived_settings(path) is not None
            opening = open_positions(path, axis_hints(axes, usual=_TWO_AXES))
            self._series_at = self._files.enter_context(opening)
        self._users += 1
        try:
            yield self._series_at
        finally:
            self._users -= 1
            if not self._users:
                self._series_at = None
                self._files.close()


@dataclass(eq=False)
class Opened:
    """A file under review. Any thread may read its series, until it is closed."""

    path: Path
    axes: str | None = None  # as the user named them
    position: int = 0
    summary: Mapping[str, Any] = field(default_factory=dict)  # as `info` gives it
    holds_settings: bool = False
    series: Series | None = None  # unless it holds no images
    source: Source | None = None  # unless it has no frame
    previews: list[Preview] = field(default_factory=list)  # finding them can take slow imports
    _files: ExitStack = field(default_factory=ExitStack)
    _shared: _OpenFile = field(default_factory=_OpenFile)
    _is_closed: bool = False

    @property
    def has_neurons(self) -> bool:
        return self.series is not None and self.series.format == TRACES

    def at(self, position: int) -> "Opened":
        """Another of its positions, not opened yet. A file that still grows is read anew."""
        if self.summary.get("status") == Status.RECORDING:
            return Opened(self.path, self.axes, position)
        return Opened(self.path, self.axes, position, _shared=self._shared)

    def open(self) -> None:
        if not holds_images(self.path):
            document = read_document(self.path)
            self.summary, self.holds_settings = document.summary(), document.holds_settings
            return
        with self._shared.turn:
            series_at = self._files.enter_context(self._shared.used(self.path, self.axes))
            self.series = series = series_at(self.position).guarded(self._reading)
            self.summary = summary_with_positions(series, series_at, self.position)
        self.holds_settings = self._shared.holds_settings
        if series.shape.t:
            self.source = _source_of(series, self._origin(series))
            self.previews = previews_for(series)
        if self.has_neurons:
            import_module("app.jobs.neurons.saving")  # too slow for the window's thread

    def repaint(self, series: Series) -> None:
        """Those images are shown in place of the file's own."""
        if self.source:
            self.source = _source_of(series.guarded(self._reading), self.source.origin)

    def close(self) -> None:
        with self._shared.turn:
            self._is_closed = True
            self._files.close()

    def _origin(self, series: Series) -> Origin:
        name = self.path.name
        if series.provenance.positions > 1:
            name += f", position {self.position}"
        folder = file_on_disk(self.path).absolute().parent
        return Origin(name, folder, series.provenance.simulated, object(), self.path.name)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        with self._shared.turn:
            if self._is_closed:
                raise FileError(f"{self.path} was closed before all of it had been read")
            yield


def _source_of(series: Series, origin: Origin) -> Source:
    aligned = as_volume(series) if series.provenance.staggered else None
    return Source(series=series, aligned=aligned, origin=origin)


class Reader(QObject):
    """Only the file that was asked for last is handed over, and must then be given to `close`."""

    failed = Signal(str)
    _served = Signal(object)

    def __init__(self, parent: QObject, when_idle: WhenIdle) -> None:
        """`when_idle` puts closing off while a figure is still being made of some file."""
        super().__init__(parent)
        self._when_idle = when_idle
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="review")
        self._wanted: Opened | None = None
        self._is_shut_down = False
        self._served.connect(self._call)

    def open(self, file: Opened, then: Callable[[Opened], None]) -> None:
        def hand_over(problem: str | None) -> None:
            if file is not self._wanted:
                return
            self._wanted = None
            if problem:
                self.close(file)
                self.failed.emit(problem)
            else:
                then(file)

        def work() -> None:
            problem = None
            try:
                if file is self._wanted:
                    file.open()
            except Exception as error:
                problem = in_labels(describe(error), [file.path])
            self._served.emit(lambda: hand_over(problem))

        self.cancel()
        self._wanted = file
        self._submit(work)

    def cancel(self) -> None:
        """The file that is being opened is no longer wanted."""
        file, self._wanted = self._wanted, None
        self.close(file)

    def close(self, file: Opened | None) -> None:
        if file:
            self.end_with(file.close)

    def end_with(self, closing: Callable[[], None]) -> None:
        """It runs on the thread, after all that was asked for so far."""
        self._when_idle(lambda: self._submit(closing))

    def when_closed(self, then: Callable[[], None]) -> None:
        """It is called on the window's thread."""
        self.end_with(lambda: self._served.emit(then))

    def shut_down(self) -> None:
        self.cancel()
        self._is_shut_down = True
        self.blockSignals(True)
        self._thread.shutdown(wait=False)

    def _submit(self, work: Callable[[], None]) -> None:
        if not self._is_shut_down:
            self._thread.submit(work)

    def _call(self, then: Callable[[], None]) -> None:
        then()
