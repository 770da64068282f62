"""Joins the news of a run's cells to their panel, the live picture and their settings."""

from collections.abc import Sequence

import numpy as np
from PySide6.QtCore import QObject, Signal

from acquisition.geometry import Geometry
from acquisition.plan import SignalPlan
from app.gui.live.cells.panel import CellsPanel
from app.gui.live.panel import CellPicture, Panel, Surroundings
from app.gui.neurons.activity import INKS
from app.gui.neurons.pictures import OutlinedPictures
from app.gui.viewer.pane import Pane
from app.live.messages import Started
from app.live.neurons.news import Averaged, Batch, CellsKnown
from app.viewing.neurons.outlines import Outline, Polygon, circle

_FIRST_CHOSEN = 3


class FollowedCells(QObject):
    """Spots are outlined as their setting has them, so they show with no run under way too."""

    room_wanted = Signal()  # by the panel, which had no cells before

    def __init__(self, surroundings: Surroundings) -> None:
        super().__init__()
        self._editor = surroundings.setup.cells
        self._message = surroundings.message
        self.panel = CellsPanel()
        self.chosen: list[int] = []  # rows
        self.pictures: OutlinedPictures | None = None
        self._by_pane: dict[Pane, OutlinedPictures] = {}
        self._picture: CellPicture | None = None
        self._run: Started | None = None
        self._neurons: Sequence[Outline] = ()  # without the spots
        self._geometry: Geometry | None = None  # that they lie in
        self.panel.chart.cell_clicked.connect(self._choose)
        self._editor.source_changed.connect(self._forget_neurons)
        self._editor.spots_changed.connect(self._outline)
        self._editor.adding.toggled.connect(self._outline)

    def clear(self) -> None:
        self._run = self._picture = None
        self.panel.begin(SignalPlan(), has_cells=False)
        self._forget_neurons()

    def receive(self, message: object) -> None:
        if isinstance(message, Started):
            self._begin(message)
            return
        if not isinstance(message, CellsKnown | Batch | Averaged):
            return
        if self._run is None or message.run != self._run.number:
            return
        match message:
            case CellsKnown():
                self._know(message, self._run)
            case Batch() if not _is_glance(self._run):
                self.panel.add(message)
            case Averaged():
                self.panel.averages.show_responses(message.responses)

    def follow_picture(self, panel: Panel) -> None:
        """It has just shown a new one."""
        streams = self._run.plan.geometry.cell_streams if self._run else ()
        picture = panel.cell_picture(streams[0].name) if streams else None
        if picture != self._picture:
            self._picture = picture
            self._outline()

    def _begin(self, started: Started) -> None:
        command, plan = started.command, started.plan
        self._run = started
        had_cells = self.panel.has_cells
        has_cells = bool(command.settings.get("live_cells") or command.settings.get("live_spots"))
        signals = SignalPlan() if _is_glance(started) else plan.signals
        self.panel.begin(signals, has_cells=has_cells)
        if has_cells and not had_cells:
            self.room_wanted.emit()
        if self._neurons and plan.geometry != self._geometry:
            self._neurons = ()
            self._outline()

    def _know(self, known: CellsKnown, run: Started) -> None:
        spots = len(run.command.settings.get("live_spots", ()))
        self._neurons = known.outlines[: len(known.outlines) - spots]
        self._geometry = run.plan.geometry
        self.panel.chart.history.begin_cells(known.accepted)
        rows = self.panel.chart.history.rows
        self.chosen = [row for row in self.chosen if row in rows] or rows[:_FIRST_CHOSEN]
        if known.found_in:
            self._editor.use_found(known.found_in, len(rows) - spots)
        self._outline()

    def _forget_neurons(self) -> None:
        self._neurons = ()
        self.chosen = []
        self._outline()

    def _outline(self) -> None:
        spots = [
            Outline(spot.plane, circle(spot.x_px + 0.5, spot.y_px + 0.5, spot.diameter_px))
            for spot in self._editor.spots
        ]
        outlines = [*self._neurons, *spots]
        is_adding = self._editor.adding.isChecked()
        picture = self._picture if outlines or is_adding else None
        pictures = self._pictures_of(picture.pane) if picture else None
        if self.pictures and self.pictures is not pictures:
            self.pictures.show_on(None, ())
        self.pictures = pictures
        if picture and pictures:
            zoom = np.float32(1 / picture.binning)
            binned = [Outline(each.plane, each.polygon * zoom) for each in outlines]
            pictures.show_on(picture.grids(), binned)
            pictures.set_pointing(is_adding)
        self._mark()

    def _pictures_of(self, pane: Pane) -> OutlinedPictures:
        if pane not in self._by_pane:
            assert self._picture
            self._by_pane[pane] = pictures = OutlinedPictures(self._picture.viewer, pane)
            pictures.clicked.connect(self._choose)
            pictures.drawn.connect(self._toggle_spot)
            pictures.refused.connect(self._refuse_spot)
        return self._by_pane[pane]

    def _mark(self) -> None:
        inks = dict(zip(self.chosen, INKS, strict=False))
        self.panel.show_chosen(inks)
        if self.pictures:
            self.pictures.mark((), inks)

    def _choose(self, rows: list[int], is_added: bool) -> None:
        if not rows:
            return
        row = rows[0]
        if not is_added:
            self.chosen = [row]
        elif row in self.chosen:
            self.chosen.remove(row)
        else:
            self.chosen = [*self.chosen, row][-len(INKS) :]
        self._mark()

    def _toggle_spot(self, plane: int, point: Polygon) -> None:
        assert self._picture
        x_px, y_px = point[0] * self._picture.binning - 0.5
        last_px = np.multiply(self._picture.shape, self._picture.binning) - 1
        if not (0 <= y_px <= last_px[0] and 0 <= x_px <= last_px[1]):
            return
        count = len(self._editor.spots)
        self._editor.toggle_spot(plane, float(y_px), float(x_px))
        if len(self._editor.spots) > count:
            self._choose([len(self._neurons) + count], True)

    def _refuse_spot(self) -> None:
        self._message.say(
            "A spot lies in one plane, so click on a picture of one plane.", warn=True
        )


def _is_glance(run: Started) -> bool:
    """Whether it is a snap or a sweep of a tuning, which is too brief for a chart."""
    return run.command.frames is not None and not run.command.path
