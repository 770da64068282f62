"""Review's part in curation: which result is curated, and that no decision on it is lost."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from app.gui.neurons.keys import NeuronKeys
from app.gui.review.companions import Companions
from app.gui.viewer.viewer import Viewer
from app.gui.widgets import MessageLabel
from app.jobs.process import Order

if TYPE_CHECKING:
    from app.gui.neurons.panel import NeuronPanel
    from app.gui.neurons.session import Session


class Curating(QObject):
    """A result whose decisions could not be saved is kept, and comes back with them."""

    repainted = Signal(object)  # the Series that shows the accepted neurons
    saved = Signal(object)  # the Series of the file in view, with its new metadata
    export_wanted = Signal(object)  # an Order
    form_wanted = Signal(str, object)  # a job for the result in view, and its first options
    finished = Signal()
    file_wanted = Signal(object)  # the path of a result to open

    def __init__(self, viewer: Viewer, message: MessageLabel) -> None:
        super().__init__(viewer)
        self.keys = NeuronKeys(self)
        self.panel: NeuronPanel | None = None  # made when it is first needed
        self._viewer, self._message = viewer, message
        self._sessions: dict[Path, Session] = {}  # the one in view, and those that are not saved
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="curation")
        self._is_finishing = False
        self.companions = Companions(self)
        viewer.addActions(self.keys.all)

        self.companions.progressed.connect(self._show_wait)
        self.companions.failed.connect(self._stay_to_warn)
        self.companions.caught_up.connect(self._finish_companions)

    def losses(self) -> str:
        """What shutting down now would cost, if anything."""
        sentences = [
            f"The decisions on the neurons of {path.name} are not saved."
            for path, session in self._sessions.items()
            if not session.is_saved
        ]
        for path in self.companions.outdated:
            sentences.append(f"The CSV files beside {path.name} lack its last decisions.")
        if self.panel and self.panel.drawer.is_busy:
            sentences.append("A drawn neuron is still being read.")
        return " ".join(sentences)

    def finish(self) -> bool:
        """Save all that waits. If it says that this takes a moment, `finished` follows.

        It says so only once in a row, so that a user who cannot wait is asked instead.
        """
        if self._is_finishing or not (self._has_decisions_to_save() or self.companions.outdated):
            self._is_finishing = False
            return False
        self._is_finishing = True
        self.when_saved(self._finish_companions)
        return True

    def unsaved_in(self, order: Order) -> Path | None:
        """A result that the job would read or replace, and whose file lacks some decisions."""
        unsaved = [path for path, session in self._sessions.items() if not session.is_saved]
        named = [*order.files, order.out, *order.options.values()]
        for path in unsaved:
            places = (path, path.parent) if order.is_batch else (path,)
            if any(_is_name_of(place, name) for place in places for name in named):
                return path
        return None

    def show_result(self, path: Path | None) -> None:
        """None stands for any file that is no result of `traces`."""
        if self.panel and (earlier := self.panel.session):
            self.panel.serve(None)
            if earlier.is_saved:
                self._drop_if_saved(earlier)
            else:
                earlier.save(partial(self._drop_if_saved, earlier))
        if path:
            self.panel = self.panel or self._new_panel()
            self.panel.serve(self._session_of(path.resolve()))

    def when_saved(self, then: Callable[[], object]) -> None:
        """It is called once saving has been tried for every result."""
        unsaved = [session for session in self._sessions.values() if not session.is_saved]

        def end() -> None:
            if self._has_decisions_to_save():  # that were made meanwhile
                self.when_saved(then)
            else:
                then()

        for session in unsaved[:-1]:
            session.save()
        if unsaved:
            unsaved[-1].save(end)
        else:
            then()

    def shut_down(self) -> None:
        """Python waits for the thread before it exits."""
        self.show_result(None)
        for session in self._sessions.values():
            session.shut_down()
        self._sessions.clear()
        self._thread.shutdown(wait=False)
        self.companions.shut_down()

    def _has_decisions_to_save(self) -> bool:
        return any(not (each.is_saved or each.problem) for each in self._sessions.values())

    def _go_on(self, path: Path) -> None:
        """Whoever decides again no longer wants the window closed."""
        self._is_finishing = False
        self.companions.put_off(path)

    def _finish_companions(self) -> None:
        if self.companions.outdated:
            self.companions.hurry()
        elif self._is_finishing:
            self._is_finishing = False
            self.finished.emit()

    def _show_wait(self, result: Path, share: float) -> None:
        if self._is_finishing:
            self._message.setText(  # and not `say`, which would log each step
                f"Updating the CSV files beside {result.name} before closing: {100 * share:.0f} %. "
                "Close again to leave sooner."
            )

    def _stay_to_warn(self, problem: str) -> None:
        """A window that closed now would take the warning with it."""
        self._is_finishing = False
        self._warn(problem)

    def _warn_of_stale(self, result: Path, tables: list[str]) -> None:
        """They are not rewritten unasked, since somebody may have taken neurons out of them."""
        if tables and result not in self.companions.outdated:
            self._warn(
                f"The accepted neurons are not those in {', '.join(tables)}. "
                "Your next decision, or `photonloom curate` on the result, rewrites the tables."
            )

    def _warn(self, problem: str) -> None:
        self._message.say(problem, warn=True)

    def _session_of(self, path: Path) -> "Session":
        from app.gui.neurons.session import Session

        if path not in self._sessions:
            session = self._sessions[path] = Session(path, self._thread)
            session.failed.connect(self._warn)
            session.opened.connect(partial(self._warn_of_stale, path))
            session.deciding.connect(partial(self._go_on, path))
            session.written.connect(partial(self.companions.update, path))
        return self._sessions[path]

    def _drop_if_saved(self, session: "Session") -> None:
        is_in_view = self.panel is not None and self.panel.session is session
        if session.is_saved and not is_in_view and self._sessions.get(session.path) is session:
            del self._sessions[session.path]

    def _new_panel(self) -> "NeuronPanel":
        from app.gui.neurons.panel import NeuronPanel  # too slow to import at the start

        panel = NeuronPanel(self._viewer, self.keys, self._message)
        panel.repainted.connect(self.repainted)
        panel.saved.connect(self.saved)
        panel.files.export_wanted.connect(self.export_wanted)
        panel.files.form_wanted.connect(self.form_wanted)
        panel.files.abandoned.connect(self._abandon)
        return panel

    def _abandon(self, session: "Session", instead: Path) -> None:
        """Its decisions were dropped, or are in a copy."""
        self._sessions.pop(session.path, None)
        if self.panel and self.panel.session is session:
            self.panel.serve(None)
            self.file_wanted.emit(instead)


def _is_name_of(path: Path, name: object) -> bool:
    """`name` may be any value of any option."""
    try:
        return isinstance(name, str | Path) and path.samefile(name)
    except (OSError, ValueError):
        return False
