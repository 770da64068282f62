"""The panel's exports, and the ways out when decisions cannot be saved in their result."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QFileDialog

from acquisition.files.atomic import beside
from app.gui.neurons.controls import Controls
from app.gui.neurons.session import Session
from app.gui.widgets import MessageLabel
from app.jobs.neurons.handing.options import CSV, ROIS
from app.jobs.process import Order

_TABLES = {
    "dff": "ΔF/F",
    "spikes": "Inferred spikes",
    "ratio": "Ratio",
    "fluorescence": "Raw fluorescence",
    "trials": "Trial averages",
}


class Files(QObject):
    """Exports are jobs, so they have the queue's progress and Cancel."""

    export_wanted = Signal(object)  # an Order
    form_wanted = Signal(str, object)  # a job with more to ask than a name, and its first options
    abandoned = Signal(object, object)  # a Session, and the path of the result to show instead

    def __init__(self, controls: Controls, message: MessageLabel) -> None:
        super().__init__(controls)
        self.session: Session | None = None
        self._controls, self._message = controls, message
        controls.exports.aboutToShow.connect(self._list_exports)
        controls.save_again.clicked.connect(self._save_again)
        controls.save_copy.clicked.connect(self._save_copy)
        controls.discard.clicked.connect(self._discard)

    def _list_exports(self) -> None:
        menu = self._controls.exports
        menu.clear()
        if not (self.session and self.session.state):
            return
        result = self.session.state.curation.result
        menu.addAction("NWB…", lambda: self.form_wanted.emit("neurons", {"content": "nwb"}))
        menu.addAction("ROIs for Fiji…", partial(self._export, result.path, "rois", ROIS))
        for content, title in _TABLES.items():
            if content in result.kinds or (content == "trials" and result.trials):
                menu.addAction(f"{title} as CSV…", partial(self._export, result.path, content, CSV))
        menu.addAction("Denoised movie…", lambda: self.form_wanted.emit("denoised", {}))

    def _export(self, result: Path, content: str, ending: str) -> None:
        if chosen := self._ask("Export the neurons", beside(result, f"_{content}{ending}")):
            out, overwrite = chosen
            options = {"content": content, "overwrite": overwrite}
            self.export_wanted.emit(Order("neurons", [result], out, options))

    def _save_again(self) -> None:
        if self.session:
            self._message.say("")
            self.session.save()

    def _save_copy(self) -> None:
        session = self.session
        if session and (chosen := self._ask("Save a copy", beside(session.path, "_curated.h5"))):
            out, overwrite = chosen

            def show_copy() -> None:
                self._message.say(f"Saved {out}")
                self.abandoned.emit(session, out)

            self._message.say(f"Saving {out.name}…")
            session.save_copy(out, show_copy, overwrite=overwrite)

    def _discard(self) -> None:
        if self.session:
            self._message.say("")
            self.abandoned.emit(self.session, self.session.path)

    def _ask(self, title: str, usual: Path) -> tuple[Path, bool] | None:
        """A name, and whether the dialog has asked about replacing a file of just that name."""
        ending = usual.suffix
        typed, _ = QFileDialog.getSaveFileName(self._controls, title, str(usual), f"*{ending}")
        if not typed:
            return None
        has_ending = typed.lower().endswith(ending)
        return Path(typed if has_ending else typed + ending), has_ending
