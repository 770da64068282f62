"""Where in a series the viewer is: its position, time, plane and element."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtWidgets import QGridLayout, QWidget

from acquisition.files.provenance import Provenance
from acquisition.files.series import Series
from app.gui.viewer.player import Player
from app.gui.viewer.position_box import PositionBox
from app.gui.viewer.sliders import Slider
from app.viewing import captions
from app.viewing.layers import default_layers
from app.viewing.live_feed import LIVE
from app.viewing.matching import clock_s, matching_plane
from app.viewing.playing import markers_by_time

_ALL_ELEMENTS = -1  # one step before a detector's first element is the sum of them all


class Timeline(QWidget):
    """Only the sliders that have a choice to offer are shown."""

    moved = Signal()
    position_chosen = Signal(int)

    def __init__(self, is_ready: Callable[[], bool]) -> None:
        super().__init__()
        self._movie: Series | None = None
        self._stack: Series | None = None
        self.position = Slider("Position")
        self.position.setTracking(False)  # each step opens the file anew
        self.position_box = PositionBox()
        self.time = Slider("Time")
        self.z = Slider("z")
        self.element = Slider("Element")
        self.player = Player(is_ready)
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(4, 0, 4, 0)
        self._grid.setVerticalSpacing(0)
        self._grid.setColumnStretch(1, 1)
        for row, slider in enumerate((self.position, self.time, self.z, self.element)):
            slider.place_in(self._grid, row)
            slider.hide()
            slider.label.hide()
        self._grid.addWidget(self.position_box, 0, 2)
        self._grid.addWidget(self.player, 1, 2)
        self.player.hide()

        self.position.valueChanged.connect(self.position_chosen)
        self.position_box.chosen.connect(self.position.setValue)
        for slider in (self.time, self.z, self.element):
            slider.valueChanged.connect(self._moved)

    @property
    def chosen_element(self) -> int | None:
        return None if self.element.value() == _ALL_ELEMENTS else self.element.value()

    @property
    def marker_text(self) -> str:
        """Of the last marker up to the time point in view."""
        passed = [time for time in self.time.markers if time <= self.time.value()]
        if not passed:
            return ""
        text = self.time.markers[max(passed)]
        return f"▼ {text}" if max(passed) == self.time.value() else f"after {text}"

    def show_positions(self, facts: Provenance, number: int, names: Sequence[str]) -> None:
        """`facts` are of the position with that number, which is in view. `names` are of all."""
        with QSignalBlocker(self.position):
            self.position.set_places(0, facts.positions - 1)
            self.position.setValue(number)
        self.position_box.show_names(names, number)
        name = f": {facts.position_name}" if facts.position_name and not names else ""
        self.position.label.setText(f"Position {number}{name}")

    def show_movie(self, series: Series | None, *, keeps_place: bool = False) -> None:
        """The file that time and element are of. Live pictures have neither."""
        self._movie = series
        elements = len(default_layers(series)[0].channels) if series else 1
        with QSignalBlocker(self.time), QSignalBlocker(self.element):
            self.time.set_places(0, series.shape.t - 1 if series else 0)
            self.element.set_places(_ALL_ELEMENTS, elements - 1 if elements > 1 else _ALL_ELEMENTS)
            if not keeps_place:
                self.time.setValue(0)
                self.element.setValue(_ALL_ELEMENTS)
                self._stack = None
        self.time.set_markers(markers_by_time(series) if series else {})
        if series and series.shape.t > 1:
            self._play(self.time, series)
        else:
            self._play(self.z if series and series.shape.z > 1 else None, None)
        self._label()

    def show_stack(self, series: Series | None, *, has_planes: bool) -> None:
        """The series that z counts the planes of. The depth in view stays, as near as it can."""
        earlier, self._stack = self._stack, series
        count = series.shape.z if series else 1
        if series and earlier and _is_like(earlier, series):
            z = self.z.value()
        elif series and earlier:
            z = matching_plane(self.z.value(), earlier, series)
        else:
            z = count // 2  # the ends of a stack are often empty
        with QSignalBlocker(self.z):
            self.z.set_places(0, count - 1)
            self.z.setValue(z)
        self.z.setEnabled(has_planes)
        self.z.label.setEnabled(has_planes)
        self.player.set_usable(has_planes or self.time.maximum() > 0)
        self._label()

    def step(self, steps: int) -> None:
        """Through time, or through a lone stack."""
        if self.time.maximum():
            self.time.setValue(self.time.value() + steps)
        else:
            self.step_z(steps)

    def step_z(self, steps: int) -> None:
        if self.z.isEnabled():
            self.z.setValue(self.z.value() + steps)

    def go_to_plane(self, z: int, of: Series) -> None:
        if self._stack:
            self.z.setValue(matching_plane(z, of, self._stack))

    def go_to_marker(self, direction: int) -> None:
        now = self.time.value()
        ahead = [time for time in self.time.markers if (time - now) * direction > 0]
        if ahead:
            self.time.setValue(min(ahead, key=lambda time: abs(time - now)))

    def _play(self, slider: Slider | None, timed: Series | None) -> None:
        self.player.drive(slider, clock_s(timed) if timed else None)
        self._grid.addWidget(self.player, 2 if slider is self.z else 1, 2)

    def _moved(self) -> None:
        self.moved.emit()
        self._label()

    def _label(self) -> None:
        movie, stack = self._movie, self._stack
        z = self.z.value()
        if stack:
            depths_um = stack.provenance.depths_um
            depth = f": {captions.depth_text(depths_um[z])}" if depths_um else ""
            self.z.label.setText(f"z {z}{depth}")
        if movie is None:
            return
        time = self.time.value()
        own_z = z if self.z.isEnabled() and stack and _is_like(stack, movie) else None
        time_s = captions.time_of(movie, time, own_z)
        clock = "" if time_s is None else f": {captions.time_text(time_s)}"
        self.time.label.setText(f"Time {time}{clock}")
        noun = "element" if movie.provenance.detector else "channel"
        element = self.chosen_element
        said = f"all {noun}s, summed" if element is None else f"{noun} {element}"
        self.element.label.setText(said.capitalize())


def _is_like(one: Series, other: Series) -> bool:
    """Whether a plane's number means the same in both. Live, the focus may have moved."""
    is_live = one.format == other.format == LIVE
    has_same_depths = is_live or one.provenance.depths_um == other.provenance.depths_um
    return one.shape.z == other.shape.z and has_same_depths
