"""Keeping the map up to date with the microscope and the settings."""

from PySide6.QtCore import QEvent, QObject

from acquisition.accessories import Positions
from acquisition.geometry import FieldOfView
from app.gui.controller import Controller
from app.gui.live.positions.marks import Marks
from app.gui.live.positions.view import MapView
from app.gui.live.setup import Setup
from app.gui.viewer.newest import Newest
from app.live import messages
from app.rigs.files import RigFile
from app.viewing.slide.area import Pair
from app.viewing.slide.glimpses import Glimpse, Overview
from app.viewing.slide.placing import Placer
from app.viewing.slide.route import (
    ROUTE_SETTINGS,
    Route,
    field_area,
    follows_the_stage,
    route_of,
    travel_of,
)

_NO_SCALE = "The map shows no pictures, since the size of the field in the sample is not known."


class MapFollower(QObject):
    """Pictures are always kept. The route is made on a thread, and only while it can be seen."""

    def __init__(self, view: MapView, controller: Controller, setup: Setup) -> None:
        super().__init__(view)
        self._view = view
        self._setup = setup
        self._placer = Placer()
        self._stage_um: Pair | None = None
        self._route_asked: object = None  # what the newest route is made of
        self._router = Newest(self)
        self.field: FieldOfView | None = None
        controller.session.received.connect(self._receive)
        controller.settings_begun.connect(self._begin_rig)
        setup.changed.connect(self._show_marks)
        view.installEventFilter(self)

    @property
    def is_current(self) -> bool:
        """Whether the route shows the list as it is."""
        return not self._router.is_busy

    def clear(self) -> None:
        self._placer.drop_waiting()
        self._view.backdrop.clear()

    def eventFilter(self, view: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Show:
            self._show_marks()
        return False

    def _begin_rig(self, file: RigFile) -> None:
        """A rig that only reconnects has the same slide, and keeps its map."""
        self.clear()
        self._placer = Placer()
        self.field = None
        self._router.cancel()
        self._view.marks = Marks(limits=travel_of(file.rig.stage))
        self._route_asked = None
        self._view.fit()

    def _receive(self, message: object) -> None:
        match message:
            case Glimpse():
                if self._placer.is_recording(message.run):  # whose stage is not read meanwhile
                    self._stage_um = message.stage_um
                    self._show_fields()
                self._lay(self._placer.take(message))
            case messages.Started():
                shape = message.plan.extent.shape
                self._placer.begin_run(
                    message.number, shape, is_recording=bool(message.command.path)
                )
            case messages.HostState() if stage_um := _stage_um(message.positions):
                self._stage_um = stage_um
                if misplaced := self._placer.misplaced(stage_um):
                    self._view.backdrop.remove(misplaced)
                self._lay(self._placer.note_reading(stage_um, message.read_s))
                self._show_marks()
            case messages.RigOpened():
                self._stage_um = _stage_um(message.positions)
            case messages.Planned():
                earlier = self.field
                self.field = message.plan.geometry.field
                self._show_marks()
                if self.field != earlier:
                    self._view.refit()

    def _lay(self, pictures: list[Overview]) -> None:
        for picture in pictures:
            self._view.backdrop.lay(picture)
            self._view.follow_content()

    def _show_marks(self) -> None:
        if self._view.isVisible() and self._stage_um:
            self._show_fields()
            self._ask_for_route(self._target_um(self._stage_um))

    def _target_um(self, stage_um: Pair) -> Pair:
        """Where the stage will be at the next start."""
        typed = Positions.of(self._setup.moves.as_settings())
        y_um, x_um = stage_um
        present = Positions.of({"stage_y_um": y_um, "stage_x_um": x_um})
        return _stage_um(typed.laid_over(present)) or stage_um

    def _show_fields(self) -> None:
        assert self._stage_um
        marks = self._view.marks
        target_um = self._target_um(self._stage_um)
        present = field_area(self._stage_um, self.field)
        target = None if target_um == self._stage_um else field_area(target_um, self.field)
        notice = "" if self.field or self._view.backdrop.seen.pictures else _NO_SCALE
        if (present, target, notice) != (marks.present, marks.target, self._view.overlay.notice):
            marks.present = present
            marks.target = target
            self._view.overlay.notice = notice
            self._view.follow_content()

    def _ask_for_route(self, stage_um: Pair) -> None:
        shown = self._setup.experiment.values() | self._setup.positions.values()
        values = {name: shown[name] for name in ROUTE_SETTINGS if name in shown}
        asked = (values, self.field, stage_um if follows_the_stage(values) else None)
        if asked != self._route_asked:
            self._route_asked = asked
            field = self.field
            self._router.run(lambda _: route_of(values, stage_um, field), self._show_route)

    def _show_route(self, route: Route) -> None:
        self._view.marks.route = route
        self._view.follow_content()


def _stage_um(positions: Positions | None) -> Pair | None:
    if positions is None or positions.stage_y_um is None or positions.stage_x_um is None:
        return None
    return positions.stage_y_um, positions.stage_x_um
