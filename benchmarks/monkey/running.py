"""The monkey's actions on the microscope, and what must hold after them."""

import os
import time
from contextlib import suppress
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QApplication,
)

from acquisition.steering import STEERABLE
from app.gui.controller import Mode
from app.gui.number_editor import NumberEditor
from benchmarks.monkey.browsing import STACK
from benchmarks.monkey.hands import Hands, Steps
from tests.watched_laser import WatchedLaser

RIGS = ("sim-ism", "sim-flim", "sim-transim", "no-such-rig.toml")


class Running:
    """Starts, steers and stops runs, and watches the laser from outside."""

    def __init__(self, hands: Hands, laser: WatchedLaser, rig: str) -> None:
        self._hands = hands
        self._window = hands.window
        self._laser = laser
        self._rig = rig
        self._was_killed = False

    def go_live(self) -> Steps:
        """Most of the time it first takes back what was refused, or it would rarely see light."""
        if self._hands.random.random() < 0.6:
            yield from self.light_up()
        else:
            self._hands.click(self._window.controls.live)

    def light_up(self) -> Steps:
        window = self._window
        yield from self._hands.until(
            lambda: window.controller.mode is not Mode.NO_RIG or self._has_no_rig()
        )
        if window.controller.mode is Mode.NO_RIG:
            window.controls.rig_chosen.emit(self._rig)
            yield from self._hands.until(lambda: window.controller.mode is Mode.IDLE)
        if window.controller.mode.locks_settings:
            return
        for editor in window.findChildren(NumberEditor):
            editor.replace_value(editor.value())
        starting = window.setup.rig.settings.model_dump(exclude_none=True)
        window.setup.change(starting | {"focus_um": 0.0})
        self._hands.click(window.controls.live)
        yield 0.01
        yield from self._hands.until(
            lambda: self._laser.is_lit() or window.controller.mode is not Mode.LIVE
        )

    def snap(self) -> Steps:
        """One that is left to itself must end in darkness."""
        window = self._window
        window.controls.snap.click()
        yield 0.01
        plan = window.setup._plan
        is_short = plan is not None and plan.frame_period_s < 1 and not window.setup.problem()
        if is_short and window.controller.mode is Mode.SNAP and self._hands.random.random() < 0.5:
            yield from self._hands.until(lambda: window.controller.mode is not Mode.SNAP)
            if window.controller.mode is Mode.IDLE:
                assert not self._laser.is_lit(), "lit after a snap"

    def record(self) -> Steps:
        if self._window.controller.mode is not Mode.RECORDING:
            for old in sorted(Path().glob("*.h5"), key=os.path.getmtime)[:-2]:
                with suppress(OSError):  # Windows keeps one that is open in Review
                    old.unlink()
        self._hands.click(self._window.controls.record)
        yield 0.3

    def steer(self) -> Steps:
        """It starts a recording if there is none, or it would rarely find one."""
        hands, window = self._hands, self._window
        if window.controller.mode is not Mode.RECORDING:
            yield from self.light_up()
            yield from self.record()
        window.docks.bring_up("Settings")
        editors = [each for each in hands.usable(NumberEditor) if each.objectName() in STEERABLE]
        editor = hands.random.choice(editors or [None])
        if hands.random.random() < 0.5:
            yield from hands.hold_a_key_in(editor)
        else:
            hands.use_one_of([*editors, window.setup.aim])

    def pause(self) -> Steps:
        """A run that says that it is paused must be dark."""
        controller, button = self._window.controller, self._window.controls.pause
        button.click()
        yield 0.3
        is_answered = controller._answered == controller.session.last_number
        is_paused = button.text() == "Resume" and controller.status.text().startswith("Paused")
        if is_answered and is_paused:
            assert not self._laser.is_lit(), "lit during a pause"

    def autofocus(self) -> Steps:
        self._hands.click(self._window.setup.autofocus)
        yield self._hands.random.choice((0, 0.3, 2))

    def continue_a_recording(self) -> Steps:
        continuer = self._window.menus.continuer
        files = sorted(Path().glob("*.h5")) or [STACK]
        continuer.offer(self._hands.random.choice(files).absolute())
        yield from self._hands.until(lambda: not self._window.message.text().startswith("Reading"))
        if continuer.question.isVisible():
            continuer.go_on.click()

    def stop(self) -> Steps:
        controller = self._window.controller
        was_lit = self._laser.is_lit()
        began_s = time.perf_counter()
        if self._hands.random.random() < 0.5:
            self._window.controls.stop.click()
        else:
            QTest.keyClick(QApplication.focusWidget() or self._window, Qt.Key.Key_Escape)
        yield from self._hands.until(lambda: not self._laser.is_lit())
        if was_lit:
            times_s = (
                self._hands.report.stops_after_kill_s
                if self._was_killed
                else self._hands.report.stops_s
            )
            times_s.append(time.perf_counter() - began_s)
        # Nothing that was asked for before Stop may light it afterwards.
        yield from self._hands.until(lambda: controller._answered == controller.session.last_number)
        yield 0.05
        assert not self._laser.is_lit(), "lit again after Stop"
        self._was_killed = False

    def try_to_close(self) -> Steps:
        if self._window.controller.mode is Mode.RECORDING:
            assert not self._window.close(), "closed during a recording without asking"
        yield 0

    def change_rig(self) -> Steps:
        if self._window.controls.rig.isEnabled():
            is_own = (
                self._hands.random.random() < 0.6 or self._window.controls.shown_rig != self._rig
            )
            rig = self._rig if is_own else self._hands.random.choice(RIGS)
            self._window.controls.rig.textActivated.emit(rig)
        yield 0

    def kill_a_child(self) -> Steps:
        session, job = self._window.controller.session, self._window.review.jobs.queue.process
        victim = self._hands.random.choice((session.host, session.workers.own, job and job.child))
        if victim:
            victim.kill()
            self._was_killed |= victim is session.host
        yield 0

    def kill_the_host(self) -> Steps:
        self._window.controller.session.host.kill()
        self._was_killed = True
        yield 0

    def _has_no_rig(self) -> bool:
        return self._window.controller.status.text() == "No rig is open"
