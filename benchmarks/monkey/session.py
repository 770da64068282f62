"""A session of the monkey: its window, its choice of actions and its heartbeat."""

import os
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack, chdir
from pathlib import Path
from unittest import mock

import numpy as np
import tifffile
from PySide6.QtCore import QEventLoop, QTimer

from app.gui.controller import Mode
from app.gui.garbage import sparing_what_exists
from app.gui.window import MainWindow
from app.live import host
from benchmarks.monkey.browsing import STACK, Browsing
from benchmarks.monkey.hands import Hands, Report, Steps
from benchmarks.monkey.running import Running
from tests import watched_host
from tests.watched_laser import WatchedLaser


class Monkey:
    """Plays random actions from the window's own event loop."""

    def __init__(self, window: MainWindow, laser: WatchedLaser, rig: str, seed: int) -> None:
        self._window = window
        self._hands = Hands(window, seed)
        self._browsing = Browsing(self._hands)
        self._running = Running(self._hands, laser, rig)
        self._beat_s = 0.0
        self.report = self._hands.report

    def play(self, actions: int) -> None:
        steps, loop = self._session(actions), QEventLoop()

        def step() -> None:
            try:
                QTimer.singleShot(round(1000 * next(steps)), step)
            except StopIteration:
                loop.quit()
            except Exception:
                self.report.errors.append(f"{self._hands.doing}: {traceback.format_exc()}")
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
            self.report.slowest_action = self._hands.doing
            done = self.report.actions.total()
            print(f"action {done}, {self._hands.doing}: {now_s - self._beat_s:.2f} s", flush=True)
        self._beat_s = now_s

    def _session(self, actions: int) -> Steps:
        browsing, running = self._browsing, self._running
        weights: dict[Callable[[], Steps], float] = {
            browsing.hold_a_key: 16,
            browsing.type_something: 22,
            browsing.press_a_button: 14,
            browsing.choose_from_a_list: 5,
            browsing.change_tab: 7,
            browsing.drag_an_image: 5,
            browsing.use_the_viewer: 16,
            browsing.review_a_file: 7,
            running.go_live: 13,
            running.snap: 4,
            browsing.use_a_menu: 4,
            running.record: 4,
            running.steer: 6,
            running.pause: 4,
            running.autofocus: 2,
            running.continue_a_recording: 2,
            running.stop: 9,
            running.try_to_close: 1,
            running.change_rig: 2.5,
            running.kill_a_child: 1.5,
        }
        yield from self._hands.until(lambda: self._window.controller.mode is Mode.IDLE)
        chosen = self._hands.random.choices(list(weights), list(weights.values()), k=actions)
        # However short it is, a session holds a key on a lit rig, and kills that rig's process.
        # A held key may end the run itself, so the first Stop comes before it.
        opening = [running.stop, browsing.hold_a_key, running.kill_the_host]
        when_lit = [action for each in opening for action in (running.light_up, each)]
        viewing = [running.light_up, browsing.use_the_viewer, browsing.review_a_file]
        for action in (*when_lit, running.stop, *viewing, *chosen, running.stop):
            self._hands.doing = action.__name__
            self.report.actions[action.__name__] += 1
            yield from action()
            yield self._hands.random.choice((0, 0, 0.02, 0.1, 0.3))
            yield from browsing.leave_dialogs()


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
