"""Reading the trace of a neuron that was drawn, from the movie of its result."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QFileDialog

from app.formats import is_zarr
from app.gui.neurons.controls import Controls
from app.gui.neurons.session import Session
from app.gui.review.input_form import FILE_KINDS
from app.gui.viewer.newest import Newest
from app.gui.widgets import MessageLabel
from app.viewing.neurons.outlines import Polygon, pixels_inside
from reconstruction.progress import OnProgress

if TYPE_CHECKING:
    from app.jobs.neurons.drawn import Drawn

_FEWEST_PIXELS = 4


class Drawer(QObject):
    """It reads one at a time, on a thread, while the other neurons can still be judged."""

    added = Signal(int)  # its row
    busy_changed = Signal()

    def __init__(self, controls: Controls, message: MessageLabel) -> None:
        super().__init__(controls)
        self.is_busy = False
        self._controls, self._message = controls, message
        self._movies: dict[Path, Path] = {}  # by result, where the user has pointed to one
        self._session: Session | None = None
        self._reading = Newest(self)

        self._reading.progressed.connect(self._show_progress)
        self._reading.failed.connect(self._fail)
        controls.cancel.clicked.connect(self.cancel)

    def read(self, session: Session, plane: int, polygon: Polygon) -> None:
        assert session.state
        self._session, curation = session, session.state.curation
        _, height, width = curation.neurons.shape
        mask = pixels_inside(polygon, (height, width))
        if mask.sum() < _FEWEST_PIXELS:
            self._fail(f"A neuron needs at least {_FEWEST_PIXELS} pixels: drag all around it.")
            return
        movie = self._movies.get(session.path)

        def work(on_progress: OnProgress) -> "Drawn | None":
            from app.jobs.neurons.drawn import read_drawn  # too slow for the window's thread
            from app.jobs.neurons.source import SourceNotFound

            try:
                return read_drawn(
                    curation.result,
                    plane,
                    mask,
                    neurons=curation.neurons,
                    movie=movie,
                    on_progress=on_progress,
                )
            except SourceNotFound:
                return None

        def take(drawn: "Drawn | None") -> None:
            self._set_busy(False)
            if drawn:
                self._message.say("")
                add = partial(self._tell, session)
                session.decide(lambda it: it.add_drawn(plane, mask, *drawn), add)
            elif self._ask_for_movie(session):
                self.read(session, plane, polygon)

        self._message.say("Reading the drawn neuron from the movie…")
        self._set_busy(True)
        self._reading.run(work, take)

    def cancel(self) -> None:
        self._session = None
        self._reading.cancel()
        if self.is_busy:
            self._set_busy(False)
            self._message.say("The drawn neuron was dropped before it had been read.")

    def _tell(self, session: Session, neuron: int) -> None:
        if session is self._session:
            self.added.emit(neuron)

    def _ask_for_movie(self, session: Session) -> bool:
        source = session.state.curation.result.source if session.state else None
        stored = Path(source.path.replace("\\", "/") if source else "")
        title = f"Where is {stored.name or 'the movie'}, which {session.path.name} was made from?"
        folder = str(session.path.parent)
        if stored.name and (is_zarr(stored) or not stored.suffix):
            name = QFileDialog.getExistingDirectory(self._controls, title, folder)
        else:
            name, _ = QFileDialog.getOpenFileName(self._controls, title, folder, FILE_KINDS)
        if not (name and session is self._session):
            self._fail("The drawn neuron was dropped, since its trace needs the movie.")
            return False
        self._movies[session.path] = Path(name)
        return True

    def _fail(self, problem: str) -> None:
        if self._session and self.is_busy:  # it may have been the wrong movie
            self._movies.pop(self._session.path, None)
        self._set_busy(False)
        self._message.say(problem, warn=True)

    def _show_progress(self, share: float) -> None:
        self._controls.progress.setValue(int(100 * share))

    def _set_busy(self, is_busy: bool) -> None:
        self.is_busy = is_busy
        self._show_progress(0)
        self._controls.reading.setVisible(is_busy)
        self.busy_changed.emit()
