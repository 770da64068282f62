"""The docks beside the images, and their places."""

from collections.abc import Iterator, Mapping

from PySide6.QtCore import QByteArray, QObject, Qt, Signal
from PySide6.QtWidgets import QDockWidget, QMainWindow, QTabWidget, QWidget

from app.gui.widgets import column

_LEFT = Qt.DockWidgetArea.LeftDockWidgetArea
_RIGHT = Qt.DockWidgetArea.RightDockWidgetArea
_WIDTHS_PX = [285, 280]  # left and right
_GRIP_PX = 6
_LAYOUT_VERSION = 2  # Qt ignores the places that another version kept


def _grip(dock: QDockWidget) -> QWidget:
    """A thin bar to drag it by."""
    grip = QWidget(dock)
    layout = column()
    layout.addSpacing(_GRIP_PX)
    grip.setLayout(layout)
    grip.setCursor(Qt.CursorShape.SizeAllCursor)
    grip.hide()
    return grip


class Docks(QObject):
    """The docks by title. They can be moved, or all put away, but never lost one by one."""

    put_away = Signal(bool)

    def __init__(
        self, window: QMainWindow, left: Mapping[str, QWidget], right: Mapping[str, QWidget]
    ) -> None:
        super().__init__(window)
        self._window = window
        self._sides = {_LEFT: list(left), _RIGHT: list(right)}
        self._docks: dict[str, QDockWidget] = {}
        self._grips: dict[str, QWidget] = {}
        self._unused: set[str] = set()
        self._places_before: QByteArray | None = None  # while they are put away
        for title, page in {**left, **right}.items():
            dock = QDockWidget(title, window)
            dock.setObjectName(title)
            dock.setFeatures(dock.features() & ~QDockWidget.DockWidgetFeature.DockWidgetClosable)
            dock.setWidget(page)
            dock.topLevelChanged.connect(self._show_titles)
            dock.dockLocationChanged.connect(self._show_titles)
            self._docks[title] = dock
            self._grips[title] = _grip(dock)
        window.setTabPosition(_LEFT | _RIGHT, QTabWidget.TabPosition.North)
        self.reset()

    def __getitem__(self, title: str) -> QDockWidget:
        return self._docks[title]

    def __iter__(self) -> Iterator[str]:
        return iter(self._docks)

    def is_in_view(self, title: str) -> bool:
        return not self[title].visibleRegion().isEmpty()

    def bring_up(self, title: str) -> None:
        if self._places_before is not None:
            self.toggle_all()
        self[title].raise_()

    def set_unused(self, titles: set[str]) -> None:
        """These are hidden, since they would be empty."""
        if titles != self._unused:
            self._unused = titles
            self._show_those_in_use()

    def toggle_all(self) -> None:
        if self._places_before is None:
            self._places_before = self.places()
            self._show_those_in_use()
        else:
            self.restore(self._places_before)

    def places(self) -> QByteArray:
        return self._places_before or self._window.saveState(_LAYOUT_VERSION)

    def restore(self, places: QByteArray) -> None:
        self._places_before = None
        self._window.restoreState(places, _LAYOUT_VERSION)
        self._show_those_in_use()

    def reset(self) -> None:
        self._places_before = None
        firsts = []
        for side, titles in self._sides.items():
            first, *others = (self[title] for title in titles)
            for dock in (first, *others):
                dock.setFloating(False)
                self._window.addDockWidget(side, dock)
            for dock in others:
                self._window.tabifyDockWidget(first, dock)
            firsts.append(first)
        self._show_those_in_use()
        self._window.resizeDocks(firsts, _WIDTHS_PX, Qt.Orientation.Horizontal)
        for dock in firsts:
            dock.raise_()

    def _show_those_in_use(self) -> None:
        is_put_away = self._places_before is not None
        for title, dock in self._docks.items():
            dock.setVisible(not is_put_away and title not in self._unused)
        self._show_titles()
        self.put_away.emit(is_put_away)

    def _show_titles(self) -> None:
        """A dock that has a tab does not say its name a second time."""
        for title, dock in self._docks.items():
            has_tab = not dock.isFloating() and bool(self._window.tabifiedDockWidgets(dock))
            self._grips[title].setVisible(has_tab)
            dock.setTitleBarWidget(self._grips[title] if has_tab else None)  # type: ignore[arg-type]
