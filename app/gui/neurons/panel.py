"""Selecting neurons and deciding on them. It joins up the outlines, the plots and the buttons."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
from PySide6.QtCore import QObject, Signal

from acquisition.files.neurons.table import Decision
from app.gui.neurons.activity import INKS, MOST_TRACES, Activity
from app.gui.neurons.controls import Controls
from app.gui.neurons.drawing import Drawer
from app.gui.neurons.files import Files
from app.gui.neurons.keys import NeuronKeys
from app.gui.neurons.pictures import OutlinedPictures
from app.gui.neurons.session import Session, State
from app.gui.viewer.viewer import Viewer
from app.gui.widgets import MessageLabel
from app.jobs.neurons.curation import Curation, FarApart
from app.viewing.neurons.describing import Order, facts_of, in_order, title_of
from app.viewing.neurons.outlines import Polygon
from app.viewing.neurons.painting import painted_movie


class NeuronPanel(QObject):
    """It serves one session at a time, and is out of sight without one."""

    repainted = Signal(object)  # the Series that shows the accepted neurons
    saved = Signal(object)  # the Series of the file as it is now

    def __init__(self, viewer: Viewer, keys: NeuronKeys, message: MessageLabel) -> None:
        super().__init__(viewer)
        self.session: Session | None = None
        self.selected: list[int] = []  # in the order of their selection
        self.order: list[int] = []
        self._state: State | None = None  # that is shown
        self._place: int | None = None  # the neuron from which the next step is taken
        self._doubted: list[int] = []  # the selection that another press merges, however far apart
        self._viewer, self._keys, self._message = viewer, keys, message
        self.pictures = OutlinedPictures(viewer)
        self.controls = Controls(keys)
        self.activity = Activity(viewer.timeline)
        self.drawer = Drawer(self.controls, message)
        self.files = Files(self.controls, message)
        viewer.surround(self.controls, self.activity)
        self._join_up()
        self.serve(None)

    @property
    def is_settled(self) -> bool:
        is_busy = self.drawer.is_busy or bool(self.session and self.session.is_busy)
        return self.activity.is_settled and not is_busy

    def serve(self, session: Session | None) -> None:
        if self.session:
            self.session.changed.disconnect(self._follow)
            self.session.saving_changed.disconnect(self._show_saving)
        self.session, self._state, self._place = session, None, None
        self.selected, self.order = [], []
        self.drawer.cancel()
        self.files.session = session
        self.activity.clear()
        self.pictures.show_outlines(None)
        for action in self._keys.all:
            action.setChecked(False)
            action.setEnabled(False)
        for widget in (self.controls, self.activity):
            widget.hide()
        if session:
            session.changed.connect(self._follow)
            session.saving_changed.connect(self._show_saving)
            self._follow()

    def select(self, neurons: Sequence[int], *, goes_there: bool = False) -> None:
        self.selected, self._doubted = list(neurons), []
        self._show_selection()
        if neurons:
            self._place = neurons[-1]
            self.activity.raster.bring_into_view(self._place)
            if goes_there:
                self.pictures.bring_into_view(self._place, zooms=self._keys.zoom.isChecked())

    def _join_up(self) -> None:
        keys, activity = self._keys, self.activity
        keys.next.triggered.connect(lambda: self._step(1))
        keys.previous.triggered.connect(lambda: self._step(-1))
        keys.accept.triggered.connect(lambda: self._judge(accepts=True))
        keys.reject.triggered.connect(lambda: self._judge(accepts=False))
        keys.merge.triggered.connect(self._merge)
        keys.undo.triggered.connect(lambda: self._retrace(undoes=True))
        keys.redo.triggered.connect(lambda: self._retrace(undoes=False))
        keys.draw.toggled.connect(self._set_drawing)
        keys.zoom.triggered.connect(self._zoom)
        keys.outlines.triggered.connect(self._turn_outlines)
        activity.order.currentIndexChanged.connect(self._put_in_order)
        activity.outlines.currentIndexChanged.connect(self._choose_outlines)
        activity.raster.neuron_chosen.connect(self._click_row)
        self.pictures.clicked.connect(self._click_picture)
        self.pictures.drawn.connect(self._add_drawn)
        self.drawer.added.connect(lambda neuron: self.select([neuron]))
        self.drawer.busy_changed.connect(self._show_saving)
        self._viewer.bar.fit.clicked.connect(activity.raster.fit)
        for problem in (self.pictures.refused, activity.failed):
            problem.connect(lambda text: self._message.say(text, warn=True))

    def _follow(self) -> None:
        earlier, state = self._state, self.session.state if self.session else None
        if state is None:
            return
        self._state, curation = state, state.curation
        neurons, result = curation.neurons, curation.result
        if earlier is None:
            self.activity.show_result(result)
        elif result is not earlier.curation.result:
            self.saved.emit(result.series)
        self.controls.show()
        self.activity.setVisible(len(neurons) > 0)
        if earlier is None or state.outlines is not earlier.outlines:
            self.pictures.show_outlines(result.series, state.outlines)
            self.activity.raster.read_from(curation.raster if len(neurons) else None)
            self.selected = [each for each in self.selected if each < len(neurons)]
        was_accepted = (earlier.curation if earlier else result).neurons.accepted
        if not np.array_equal(neurons.accepted, was_accepted):
            self.repainted.emit(painted_movie(result, neurons, curation.at_time))
        if earlier is None:
            self._put_in_order()
        elif len(neurons) != len(self.order):
            # A save finds the groups anew, but a pass through the neurons must not lose its place.
            kept = [each for each in self.order if each < len(neurons)]
            self._show_order([*kept, *range(len(kept), len(neurons))])
        self._show_saving()
        if earlier is None and self.order:
            self.select(self.order[:1], goes_there=True)
        else:
            self._show_selection()

    def _put_in_order(self) -> None:
        if self._state:
            curation = self._state.curation
            chosen = Order(self.activity.order.currentText())
            self._show_order(in_order(curation.neurons, curation.result.trials, chosen))

    def _show_order(self, order: list[int]) -> None:
        self.order = order
        self.activity.raster.show_neurons(order)

    def _show_selection(self) -> None:
        state, keys = self._state, self._keys
        if state is None:
            return
        neurons, selected = state.curation.neurons, self.selected
        rejected = set(np.flatnonzero(~neurons.accepted).tolist())
        inks = dict(zip(selected, cycle(INKS), strict=False))
        self.pictures.mark(rejected, inks)
        self.activity.raster.mark(rejected, inks)
        self.activity.show_selected(state.curation, inks)
        facts = facts_of(neurons, state.curation.result.trials, selected)
        if len(selected) > MOST_TRACES:
            facts.insert(0, f"The first {MOST_TRACES} are plotted.")
        self.controls.title.setText(title_of(neurons, selected))
        self.controls.facts.setText("\n".join(facts))
        for action, is_possible in (
            (keys.previous, self.order),
            (keys.next, self.order),
            (keys.outlines, self.order),
            (keys.zoom, self.order),
            (keys.accept, selected),
            (keys.reject, selected),
            (keys.merge, len(selected) > 1),
        ):
            action.setEnabled(bool(is_possible))

    def _show_saving(self) -> None:
        session, state = self.session, self._state
        if session is None or state is None:
            return
        self._keys.draw.setEnabled(not self.drawer.is_busy)
        # A key may be pressed before the decision that it is to take back has been made.
        self._keys.undo.setEnabled(bool(state.last) or session.is_busy)
        self._keys.redo.setEnabled(bool(state.undone) or session.is_busy)
        accepted = state.curation.neurons.accepted
        self.controls.export.setEnabled(bool(accepted.any()))
        is_refused = bool(session.problem) and state.is_changed
        saving = "saved" if session.is_saved else "not saved" if is_refused else "saving…"
        count = f"{accepted.sum()}/{len(accepted)} accepted"
        is_untouched = session.is_saved and not (state.last or state.undone)
        self.controls.count.setText(
            f"{count}\n" if is_untouched else f"{count}\n{saving.capitalize()}"
        )
        self.controls.problem.setText(f"Not saved: {session.problem}")
        self.controls.unsaved.setVisible(is_refused)

    def _step(self, steps: int) -> None:
        """It stops at each end, so that nobody goes round twice unawares."""
        place = self.order.index(self._place) + steps if self._place in self.order else 0
        if 0 <= place < len(self.order):
            self.select([self.order[place]], goes_there=True)
        else:
            self._message.say(f"That was the {'last' if steps > 0 else 'first'} neuron.")

    def _click_picture(self, neurons: list[int], adds: bool) -> None:
        """Another click on the same place takes the neuron that lies under this one."""
        if adds:
            others = [each for each in neurons if each not in self.selected]
            kept = [each for each in self.selected if others or each not in neurons]
            self.select([*kept, *others[:1]])
        elif len(self.selected) == 1 and self.selected[0] in neurons:
            self.select([neurons[(neurons.index(self.selected[0]) + 1) % len(neurons)]])
        else:
            self.select(neurons[:1])

    def _click_row(self, neuron: int, adds: bool) -> None:
        others = [each for each in self.selected if adds and each != neuron]
        is_dropped = adds and neuron in self.selected
        self.select(others if is_dropped else [*others, neuron], goes_there=not is_dropped)

    def _judge(self, *, accepts: bool) -> None:
        assert self.session
        rows = list(self.selected)
        self.session.decide(lambda it: it.accept(rows) if accepts else it.reject(rows))
        if len(rows) == 1:
            self._message.say("")
            self._step(1)

    def _merge(self) -> None:
        session, rows = self.session, list(self.selected)
        assert session
        is_insisted_on = rows == self._doubted

        def merge(curation: Curation) -> int | FarApart:
            try:
                return curation.merge(rows, far_apart=is_insisted_on)
            except FarApart as doubt:
                return doubt

        def show(outcome: int | FarApart) -> None:
            if session is not self.session:
                return
            if isinstance(outcome, FarApart):
                self._doubted = rows
                self._message.say(f"The {outcome}. Press Merge again to merge them.", warn=True)
            else:
                self._message.say("")
                self.select([outcome])

        session.decide(merge, show)

    def _retrace(self, *, undoes: bool) -> None:
        session = self.session
        assert session

        def show(decision: Decision) -> None:
            self._message.say(f"{'Undone' if undoes else 'Redone'}: {decision}.")
            if session is self.session:
                back, gone = decision.rejected, decision.accepted
                rows = (back or gone) if undoes else (gone or back)
                self.select([each for each in rows if each < len(self.order)], goes_there=True)

        session.decide(Curation.undo if undoes else Curation.redo, show)

    def _zoom(self, is_close: bool) -> None:
        if is_close:
            self.select(self.selected, goes_there=True)
        else:
            self._viewer.fit()

    def _turn_outlines(self) -> None:
        choices = self.activity.outlines
        choices.setCurrentIndex((choices.currentIndex() + 1) % choices.count())

    def _choose_outlines(self, choice: int) -> None:
        self.pictures.leave_out(rejected=choice > 0, others=choice > 1)

    def _set_drawing(self, is_drawing: bool) -> None:
        if is_drawing and self._state and (result := self._state.curation.result).source is None:
            self._keys.draw.setChecked(False)
            problem = (
                f"{result.path.name} is too old to draw in: find the neurons of its movie again."
            )
            self._message.say(problem, warn=True)
            return
        self.pictures.set_drawing(is_drawing)
        self._message.say("Drag around the neuron. D cancels." if is_drawing else "")

    def _add_drawn(self, plane: int, polygon: Polygon) -> None:
        assert self.session
        self._keys.draw.setChecked(False)
        self.drawer.read(self.session, plane, polygon)
