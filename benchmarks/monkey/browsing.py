"""The monkey's actions on the forms, the menus and the viewer."""

from pathlib import Path

from PySide6.QtCore import QPoint, Qt, QTimer
from PySide6.QtGui import QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QApplication,
    QCheckBox,
    QComboBox,
    QDialog,
    QGraphicsView,
    QLineEdit,
    QPushButton,
    QTabBar,
)

from app.gui.number_editor import NumberEditor
from app.gui.viewer.panel import ImagePanel
from app.gui.viewer.sliders import Slider
from benchmarks.monkey.hands import TEXTS, Hands, Steps

SPARED_ACTIONS = ("&Quit", "Open the &log")  # the second starts another program
STACK = Path("stack é.tif")  # something to review before anything has been recorded


class Browsing:
    """Whatever is in reach, with no thought for the microscope."""

    def __init__(self, hands: Hands) -> None:
        self._hands = hands
        self._window = hands.window

    def hold_a_key(self) -> Steps:
        yield from self._hands.hold_a_key_in(self._hands.any_usable(NumberEditor))

    def type_something(self) -> Steps:
        editors = [
            editor
            for editor in (*self._hands.usable(NumberEditor), *self._hands.usable(QLineEdit))
            if editor.objectName() and not editor.objectName().startswith("qt_")
        ]
        if not editors:
            return
        editor = self._hands.random.choice(editors)
        self._hands.type_into(editor, self._hands.random.choice(TEXTS))
        if self._hands.random.random() < 0.85:
            QTest.keyClick(editor, self._hands.random.choice((Qt.Key.Key_Return, Qt.Key.Key_Tab)))
        yield 0

    def press_a_button(self) -> Steps:
        self._hands.click(
            self._hands.any_usable(QPushButton if self._hands.random.random() < 0.7 else QCheckBox)
        )
        yield 0.01

    def choose_from_a_list(self) -> Steps:
        if (box := self._hands.any_usable(QComboBox)) is not self._window.controls.rig:
            self._hands.choose_in(box)
        yield 0

    def change_tab(self) -> Steps:
        if bar := self._hands.any_usable(QTabBar):
            bar.setCurrentIndex(self._hands.random.randrange(max(bar.count(), 1)))
        yield 0

    def drag_an_image(self) -> Steps:
        if view := self._hands.any_usable(QGraphicsView):
            canvas, button = view.viewport(), Qt.MouseButton.LeftButton
            start, end = (
                QPoint(self._hands.random.randint(1, 200), self._hands.random.randint(1, 120))
                for _ in range(2)
            )
            QTest.mousePress(canvas, button, pos=start)
            QTest.mouseMove(canvas, end)
            QTest.mouseRelease(canvas, button, pos=end)
        yield 0

    def use_the_viewer(self) -> Steps:
        """Whichever is in view, live or of a file."""
        moves = (self._choose_a_view, self._move_a_slider, self._set_contrast, self._use_the_mouse)
        choices = (*moves, self._analyse_lifetimes)
        for move in self._hands.random.choices(choices, weights=(4, 2, 2, 3, 2), k=6):
            self._hands.doing = move.__name__.strip("_")
            move()
            yield self._hands.random.choice((0, 0, 0.03))

    def review_a_file(self) -> Steps:
        files = [STACK, *sorted(Path().glob("*.h5")), *sorted(Path().glob("*.ome.tif"))]
        self._window.open_files([self._hands.random.choice(files).absolute()])
        yield 0.1
        if self._hands.random.random() < 0.5 and self._window.review.comparison.isEnabled():
            self._hands.choose_in(self._window.review.comparison)
        yield from self.use_the_viewer()

    def use_a_menu(self) -> Steps:
        menus = self._window.menus
        menu = self._hands.random.choice((menus.file, menus.microscope, menus.view, menus.help))
        actions = [each for each in menu.actions() if each.text() not in SPARED_ACTIONS]
        action = self._hands.random.choice([each for each in actions if each.text()])
        self._hands.doing += f" {action.text()}"
        QTimer.singleShot(0, action, action.trigger)  # it may open a dialog with its own loop
        yield 0.01
        if not self._window.docks["Tools"].isVisible():  # or little would be left to play with
            self._window.docks.toggle_all()

    def leave_dialogs(self) -> Steps:
        for dialog in self._window.findChildren(QDialog):
            if dialog.isVisible() and dialog is not self._window.controller.findings:
                dialog.reject()
        yield 0
        if self._window.controller.findings.isVisible() and self._hands.random.random() < 0.3:
            self._window.controller.findings.close()

    def _choose_a_view(self) -> None:
        if viewer := self._window.inspector.viewer:
            bar, player = viewer.bar, viewer.timeline.player
            lists = (bar.modes, bar.modes, bar.means, player.speed)
            self._hands.use_one_of([*lists, bar.split, bar.wipe, bar.fit, player.play])

    def _move_a_slider(self) -> None:
        if slider := self._hands.any_usable(Slider):
            QTest.mouseClick(slider, Qt.MouseButton.LeftButton, pos=self._hands.place_in(slider))

    def _set_contrast(self) -> None:
        box = self._window.inspector.contrast
        row = self._hands.random.choice(box.rows)
        of_a_layer = (row.shown, row.choose, row.colour_map)
        self._hands.use_one_of([*of_a_layer, box.black, box.white, box.auto, box.follow])

    def _analyse_lifetimes(self) -> None:
        box = self._window.inspector.lifetime_range
        controls = [box.estimate, box.shortest, box.longest, box.auto]
        for panel in self._window.inspector.lifetime_panels.values():
            controls += [panel.add, panel.remove, panel.lights, panel.exponentials]
        self._hands.use_one_of(controls)

    def _use_the_mouse(self) -> None:
        if not (panel := self._hands.any_usable(ImagePanel)):
            return
        canvas = panel.canvas.viewport()
        place = self._hands.place_in(canvas)
        QTest.mouseMove(canvas, place)
        if self._hands.random.random() < 0.5:
            QTest.mouseClick(canvas, Qt.MouseButton.LeftButton, pos=place)
            return
        turn = QPoint(0, 120 * self._hands.random.choice((-20, -2, -1, 1, 2, 20)))
        held = (Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier)
        phase = Qt.ScrollPhase.NoScrollPhase
        wheel = QWheelEvent(place, canvas.mapToGlobal(place), QPoint(), turn, *held, phase, False)
        QApplication.sendEvent(canvas, wheel)
