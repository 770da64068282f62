"""Random actions in the real window, while other processes keep every core busy.

python -m benchmarks.monkey [RIG [ACTIONS [SEED [SPINNERS]]]]

The window must go on answering, raise nothing, and end every Stop in darkness.
"""

import os
import random
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import tifffile
from PySide6.QtCore import QEvent, QEventLoop, QPoint, Qt, QTimer
from PySide6.QtGui import QKeyEvent, QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QApplication,
    QCheckBox,
    QComboBox,
    QDialog,
    QGraphicsView,
    QLineEdit,
    QPushButton,
    QTabBar,
    QWidget,
)

from app.gui.application import apply_theme
from app.gui.controller import Mode
from app.gui.garbage import collecting_on_this_thread, sparing_what_exists
from app.gui.number_editor import NumberEditor
from app.gui.review.comparison import OTHER
from app.gui.viewer.panel import ImagePanel
from app.gui.viewer.sliders import Slider
from app.gui.window import MainWindow
from app.live import host
from tests import watched_host
from tests.watched_laser import WatchedLaser

Steps = Iterator[float]  # an action yields the seconds for which the window is left to itself

RIGS = ("sim-ism", "sim-flim", "sim-transim", "no-such-rig.toml")
TEXTS = (
    *("0", "1", "2", "3", "16", "40", "64", "100", "0,1", "0.05", "1,5", "-2", "5000", "1e9"),
    *("1,000", "10 min", "500 nm", "50 µW", "", "abc", "<b>", "red", "0,1; 0,2", "1,0,0,2"),
)
SPARED_ACTIONS = ("&Quit", "Open the &log")  # the second starts another program
STACK = Path("stack é.tif")  # something to review before anything has been recorded
KEY_REPEAT_S = 1 / 30
PATIENCE_S = 120.0  # for a process to start or a rig to open, on a machine this busy


@dataclass
class Report:
    """What one session of the monkey saw."""

    actions: Counter[str] = field(default_factory=Counter)
    longest_wait_s: float = 0.0
    slowest_action: str = ""
    # From each Stop that found a laser lit, to darkness.
    stops_s: list[float] = field(default_factory=list)
    stops_after_kill_s: list[float] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


class Monkey:
    """Acts through the widgets, as a person would, but with no sense."""

    def __init__(self, window: MainWindow, laser: WatchedLaser, rig: str, seed: int) -> None:
        self._window = window
        self._laser = laser
        self._rig = rig
        self._random = random.Random(seed)
        self._doing = ""
        self._beat_s = 0.0
        self._was_killed = False
        self.report = Report()

    def play(self, actions: int) -> None:
        steps, loop = self._session(actions), QEventLoop()

        def step() -> None:
            try:
                QTimer.singleShot(round(1000 * next(steps)), step)
            except StopIteration:
                loop.quit()
            except Exception:
                self.report.errors.append(f"{self._doing}: {traceback.format_exc()}")
                loop.quit()

        # A click waits for the event loop just as this timer does.
        heartbeat = QTimer(interval=10)
        heartbeat.timeout.connect(self._beat)
        heartbeat.start()
        QTimer.singleShot(0, step)
        loop.exec()
        heartbeat.stop()

    def _beat(self) -> None:
        now_s = time.perf_counter()
        if self._beat_s and now_s - self._beat_s > self.report.longest_wait_s:
            self.report.longest_wait_s = now_s - self._beat_s
            self.report.slowest_action = self._doing
            done = self.report.actions.total()
            print(f"action {done}, {self._doing}: {now_s - self._beat_s:.2f} s", flush=True)
        self._beat_s = now_s

    def _session(self, actions: int) -> Steps:
        weights: dict[Callable[[], Steps], float] = {
            self.hold_a_key: 16,
            self.type_something: 22,
            self.press_a_button: 14,
            self.choose_from_a_list: 5,
            self.change_tab: 7,
            self.drag_an_image: 5,
            self.use_the_viewer: 16,
            self.review_a_file: 7,
            self.go_live: 13,
            self.snap: 4,
            self.use_a_menu: 4,
            self.record: 4,
            self.stop: 9,
            self.try_to_close: 1,
            self.change_rig: 2.5,
            self.kill_a_child: 1.5,
        }
        yield from self._until(lambda: self._window.controller.mode is Mode.IDLE)
        chosen = self._random.choices(list(weights), list(weights.values()), k=actions)
        # However short it is, a session holds a key on a lit rig, and kills that rig's process.
        # A held key may end the run itself, so the first Stop comes before it.
        opening = [self.stop, self.hold_a_key, self.kill_the_host]
        when_lit = [action for each in opening for action in (self.light_up, each)]
        viewing = [self.light_up, self.use_the_viewer, self.review_a_file]
        for action in (*when_lit, self.stop, *viewing, *chosen, self.stop):
            self._doing = action.__name__
            self.report.actions[action.__name__] += 1
            yield from action()
            yield self._random.choice((0, 0, 0.02, 0.1, 0.3))
            yield from self._leave_dialogs()

    def hold_a_key(self) -> Steps:
        key = self._random.choice((Qt.Key.Key_Up, Qt.Key.Key_Down, Qt.Key.Key_PageUp))
        editor = self._any(NumberEditor)
        for _ in range(self._random.choice((2, 5, 15, 60))):
            if editor in self._usable(NumberEditor):
                editor.setFocus()
                QTest.keyClick(editor, key)
                yield KEY_REPEAT_S

    def type_something(self) -> Steps:
        editors = [
            editor
            for editor in (*self._usable(NumberEditor), *self._usable(QLineEdit))
            if editor.objectName() and not editor.objectName().startswith("qt_")
        ]
        if not editors:
            return
        editor = self._random.choice(editors)
        self._type(editor, self._random.choice(TEXTS))
        if self._random.random() < 0.85:
            QTest.keyClick(editor, self._random.choice((Qt.Key.Key_Return, Qt.Key.Key_Tab)))
        yield 0

    def press_a_button(self) -> Steps:
        self._click(self._any(QPushButton if self._random.random() < 0.7 else QCheckBox))
        yield 0.01

    def choose_from_a_list(self) -> Steps:
        if (box := self._any(QComboBox)) is not self._window.controls.rig:
            self._choose_in(box)
        yield 0

    def change_tab(self) -> Steps:
        if bar := self._any(QTabBar):
            bar.setCurrentIndex(self._random.randrange(max(bar.count(), 1)))
        yield 0

    def drag_an_image(self) -> Steps:
        if view := self._any(QGraphicsView):
            canvas, button = view.viewport(), Qt.MouseButton.LeftButton
            start, end = (
                QPoint(self._random.randint(1, 200), self._random.randint(1, 120)) for _ in range(2)
            )
            QTest.mousePress(canvas, button, pos=start)
            QTest.mouseMove(canvas, end)
            QTest.mouseRelease(canvas, button, pos=end)
        yield 0

    def use_the_viewer(self) -> Steps:
        """Whichever is in view, live or of a file."""
        moves = (self._choose_a_view, self._move_a_slider, self._set_contrast, self._use_the_mouse)
        choices = (*moves, self._analyse_lifetimes)
        for move in self._random.choices(choices, weights=(4, 2, 2, 3, 2), k=6):
            self._doing = move.__name__.strip("_")
            move()
            yield self._random.choice((0, 0, 0.03))

    def review_a_file(self) -> Steps:
        files = [STACK, *sorted(Path().glob("*.h5")), *sorted(Path().glob("*.ome.tif"))]
        self._window.open_files([self._random.choice(files).absolute()])
        yield 0.1
        if self._random.random() < 0.5 and self._window.review.comparison.isEnabled():
            self._choose_in(self._window.review.comparison)
        yield from self.use_the_viewer()

    def go_live(self) -> Steps:
        """Most of the time it first takes back what was refused, or it would rarely see light."""
        if self._random.random() < 0.6:
            yield from self.light_up()
        else:
            self._click(self._window.controls.live)

    def light_up(self) -> Steps:
        window = self._window
        yield from self._until(
            lambda: window.controller.mode is not Mode.NO_RIG or self._has_no_rig()
        )
        if window.controller.mode is Mode.NO_RIG:
            window.controls.rig_chosen.emit(self._rig)
            yield from self._until(lambda: window.controller.mode is Mode.IDLE)
        if window.controller.mode is Mode.RECORDING:
            return
        for editor in window.findChildren(NumberEditor):
            editor.replace_value(editor.value())
        starting = window.setup.rig.settings.model_dump(exclude_none=True)
        window.setup.change(starting | {"focus_um": 0.0})
        self._click(window.controls.live)
        yield 0.01
        yield from self._until(
            lambda: self._laser.is_lit() or window.controller.mode is not Mode.LIVE
        )

    def snap(self) -> Steps:
        """One that is left to itself must end in darkness."""
        window = self._window
        window.controls.snap.click()
        yield 0.01
        plan = window.setup._plan
        is_short = plan is not None and plan.frame_period_s < 1 and not window.setup.problem()
        if is_short and window.controller.mode is Mode.SNAP and self._random.random() < 0.5:
            yield from self._until(lambda: window.controller.mode is not Mode.SNAP)
            if window.controller.mode is Mode.IDLE:
                assert not self._laser.is_lit(), "lit after a snap"

    def use_a_menu(self) -> Steps:
        menus = self._window.menus
        menu = self._random.choice((menus.file, menus.microscope, menus.view, menus.help))
        actions = [each for each in menu.actions() if each.text() not in SPARED_ACTIONS]
        action = self._random.choice([each for each in actions if each.text()])
        self._doing += f" {action.text()}"
        QTimer.singleShot(0, action, action.trigger)  # it may open a dialog with its own loop
        yield 0.01
        if not self._window.docks["Tools"].isVisible():  # or little would be left to play with
            self._window.docks.toggle_all()

    def record(self) -> Steps:
        if self._window.controller.mode is not Mode.RECORDING:
            for old in sorted(Path().glob("*.h5"), key=os.path.getmtime)[:-2]:
                with suppress(OSError):  # Windows keeps one that is open in Review
                    old.unlink()
        self._click(self._window.controls.record)
        yield 0.3

    def stop(self) -> Steps:
        controller = self._window.controller
        was_lit = self._laser.is_lit()
        began_s = time.perf_counter()
        if self._random.random() < 0.5:
            self._window.controls.stop.click()
        else:
            QTest.keyClick(QApplication.focusWidget() or self._window, Qt.Key.Key_Escape)
        yield from self._until(lambda: not self._laser.is_lit())
        if was_lit:
            times_s = self.report.stops_after_kill_s if self._was_killed else self.report.stops_s
            times_s.append(time.perf_counter() - began_s)
        # Nothing that was asked for before Stop may light it afterwards.
        yield from self._until(lambda: controller._answered == controller.session.last_number)
        yield 0.05
        assert not self._laser.is_lit(), "lit again after Stop"
        self._was_killed = False

    def try_to_close(self) -> Steps:
        if self._window.controller.mode is Mode.RECORDING:
            assert not self._window.close(), "closed during a recording without asking"
        yield 0

    def change_rig(self) -> Steps:
        if self._window.controls.rig.isEnabled():
            is_own = self._random.random() < 0.6 or self._window.controls.shown_rig != self._rig
            rig = self._rig if is_own else self._random.choice(RIGS)
            self._window.controls.rig.textActivated.emit(rig)
        yield 0

    def kill_a_child(self) -> Steps:
        session, job = self._window.controller.session, self._window.review.jobs.queue.process
        victim = self._random.choice((session.host, session.workers.own, job and job.child))
        if victim:
            victim.kill()
            self._was_killed |= victim is session.host
        yield 0

    def kill_the_host(self) -> Steps:
        self._window.controller.session.host.kill()
        self._was_killed = True
        yield 0

    def _choose_a_view(self) -> None:
        if viewer := self._window.inspector.viewer:
            bar, player = viewer.bar, viewer.timeline.player
            lists = (bar.modes, bar.modes, bar.means, player.speed)
            self._use_one_of([*lists, bar.split, bar.wipe, bar.fit, player.play])

    def _move_a_slider(self) -> None:
        if slider := self._any(Slider):
            QTest.mouseClick(slider, Qt.MouseButton.LeftButton, pos=self._place_in(slider))

    def _set_contrast(self) -> None:
        box = self._window.inspector.contrast
        row = self._random.choice(box.rows)
        of_a_layer = (row.shown, row.choose, row.colour_map)
        self._use_one_of([*of_a_layer, box.black, box.white, box.auto, box.follow])

    def _analyse_lifetimes(self) -> None:
        box = self._window.inspector.lifetime_range
        controls = [box.estimate, box.shortest, box.longest, box.auto]
        for panel in self._window.inspector.lifetime_panels.values():
            controls += [panel.add, panel.remove, panel.lights, panel.exponentials]
        self._use_one_of(controls)

    def _use_the_mouse(self) -> None:
        if not (panel := self._any(ImagePanel)):
            return
        canvas = panel.canvas.viewport()
        place = self._place_in(canvas)
        QTest.mouseMove(canvas, place)
        if self._random.random() < 0.5:
            QTest.mouseClick(canvas, Qt.MouseButton.LeftButton, pos=place)
            return
        turn = QPoint(0, 120 * self._random.choice((-20, -2, -1, 1, 2, 20)))
        held = (Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier)
        phase = Qt.ScrollPhase.NoScrollPhase
        wheel = QWheelEvent(place, canvas.mapToGlobal(place), QPoint(), turn, *held, phase, False)
        QApplication.sendEvent(canvas, wheel)

    def _use_one_of(self, controls: list[QWidget]) -> None:
        match self._random.choice([each for each in controls if _is_usable(each)] or [None]):
            case QComboBox() as box:
                self._choose_in(box)
            case NumberEditor() as editor:
                self._type(editor, self._random.choice(TEXTS))
                QTest.keyClick(editor, Qt.Key.Key_Return)
            case button:
                self._click(button)

    def _choose_in(self, box: QComboBox | None) -> None:
        """Not the entry that waits in a file dialog."""
        if box and box.count():
            text = box.itemText(index := self._random.randrange(box.count()))
            if text != OTHER:
                self._doing += f" {text}"
                box.setCurrentIndex(index)
                box.textActivated.emit(text)

    def _place_in(self, widget: QWidget) -> QPoint:
        width, height = widget.size().toTuple()
        return QPoint(self._random.randint(0, width), self._random.randint(0, height))

    def _has_no_rig(self) -> bool:
        return self._window.controller.status.text() == "No rig is open"

    def _leave_dialogs(self) -> Steps:
        for dialog in self._window.findChildren(QDialog):
            if dialog.isVisible() and dialog is not self._window.controller.findings:
                dialog.reject()
        yield 0
        if self._window.controller.findings.isVisible() and self._random.random() < 0.3:
            self._window.controller.findings.close()

    def _until(self, condition: Callable[[], object]) -> Steps:
        deadline_s = time.monotonic() + PATIENCE_S
        while not condition():
            assert time.monotonic() < deadline_s, f"timed out: {self._window.message.text()}"
            yield 0.01

    def _usable(self, kind: type[QWidget]) -> list[Any]:
        return list(filter(_is_usable, self._window.findChildren(kind)))

    def _any(self, kind: type[QWidget]) -> Any:
        return self._random.choice(self._usable(kind) or [None])

    def _click(self, button: QAbstractButton | None) -> None:
        if button:
            self._doing += f" {button.text()}"
            QTimer.singleShot(0, button, button.click)  # it may open a dialog with its own loop

    def _type(self, editor: NumberEditor | QLineEdit, text: str) -> None:
        editor.setFocus()
        editor.selectAll()
        QTest.keyClick(editor, Qt.Key.Key_Delete)
        for letter in text:
            press = QKeyEvent(QEvent.Type.KeyPress, 0, Qt.KeyboardModifier.NoModifier, letter)
            QApplication.sendEvent(editor, press)
        assert editor.text() == text, f"typed '{text}', but it shows '{editor.text()}'"


def _is_usable(widget: QWidget) -> bool:
    return widget.isEnabled() and not widget.visibleRegion().isEmpty()


@contextmanager
def spinning(count: int) -> Iterator[None]:
    """Processes that each keep a core busy, and leave when their input closes."""
    spin = "import os, sys, threading as t\n"
    spin += "t.Thread(target=lambda: (sys.stdin.read(), os._exit(0))).start()\nwhile True: pass"
    with ExitStack() as processes:
        for _ in range(count):
            command = [sys.executable, "-c", spin]
            processes.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE))
        yield


def play(rig: str, actions: int, seed: int, folder: Path) -> Report:
    """Needs a QApplication. All that it writes goes into `folder`."""
    with ExitStack() as session:
        session.enter_context(chdir(folder))
        session.enter_context(sparing_what_exists())  # as the application does
        variables = dict.fromkeys(
            (watched_host.FOLDER_VARIABLE, "XDG_DATA_HOME", "APPDATA"), str(folder)
        )
        session.enter_context(mock.patch.dict(os.environ, variables))
        session.enter_context(mock.patch.object(host, "_serve", watched_host.serve))
        values = np.random.default_rng(seed).integers(0, 900, (6, 4, 2, 40, 56), np.uint16)
        tifffile.imwrite(STACK, values, imagej=True, metadata={"axes": "TZCYX"})
        window, laser = MainWindow(rig, {}), WatchedLaser(folder)
        window.show()
        monkey = Monkey(window, laser, rig, seed)

        def note_error(kind: type, error: BaseException, trace: object) -> None:
            monkey.report.errors.append("".join(traceback.format_exception(error)))
            print(monkey.report.errors[-1], flush=True)

        session.enter_context(mock.patch.object(sys, "excepthook", note_error))
        try:
            monkey.play(actions)
        finally:
            window.close_without_asking()
            monkey.report.errors += window.controller.session.wait_closed()
            window.deleteLater()
    return monkey.report


def main(
    rig: str = "sim-transim", actions: str = "2000", seed: str = "0", spinners: str = "2"
) -> None:
    apply_theme(QApplication([]))
    began_s = time.monotonic()
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
        spinning(int(spinners)),
        collecting_on_this_thread(),
    ):
        report = play(rig, int(actions), int(seed), Path(scratch))
    minutes = (time.monotonic() - began_s) / 60
    print(f"{rig} on {sys.platform}, {report.actions.total()} actions in {minutes:.1f} min")
    print(", ".join(f"{name} {count}" for name, count in report.actions.most_common()))
    print(f"longest wait for the window: {report.longest_wait_s:.2f} s ({report.slowest_action})")
    for title, times_s in (("", report.stops_s), (" after a kill", report.stops_after_kill_s)):
        longest_s = max(times_s, default=0)
        print(f"{len(times_s)} stops of a lit laser{title}, dark within {longest_s:.2f} s")
    print(*report.errors, sep="\n")
    sys.exit(bool(report.errors) or report.longest_wait_s >= 1)


if __name__ == "__main__":
    main(*sys.argv[1:])
