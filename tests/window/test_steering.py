"""Pausing, steering, focusing and continuing, all in one window, since opening one is slow."""

import pytest
from PySide6.QtCore import QEvent, QPoint, Qt
from PySide6.QtGui import QFocusEvent, QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QWidget

import photonloom
from app.focusing import FoundFocus
from app.gui.mode import Mode
from app.live.messages import HostState, InForce

pytestmark = pytest.mark.usefixtures("pytorch_on_demand")

SMALL = {"rows": 64, "columns": 64, "rate_hz": 40.0, "stage_x_um": 2000.0}


def turn_wheel(editor):
    place, turn = QPoint(5, 5), QPoint(0, 120)
    held = (Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier)
    phase = Qt.ScrollPhase.NoScrollPhase
    wheel = QWheelEvent(place, editor.mapToGlobal(place), QPoint(), turn, *held, phase, False)
    QApplication.sendEvent(editor, wheel)


class User:
    def __init__(self, window, fixture):
        self.window, self.controls, self.controller = window, window.controls, window.controller
        self.click, self.until = fixture("click"), fixture("until")
        self._type_into, self.shoot = fixture("type_into"), fixture("shoot")
        self.qtbot, self.folder, self.laser = map(fixture, ("qtbot", "tmp_path", "laser"))

    def editor(self, name):
        return self.window.findChild(QWidget, name)

    def type(self, name, text):
        self._type_into(self.window, name, text)

    def settle(self):
        """Until the recording has dealt with all that it was asked."""
        number = self.controller.session.last_number
        self.until(lambda: self._last(InForce).number == number)
        self.until(lambda: not self._last(InForce).is_changing)

    def _last(self, kind):
        self.until(lambda: self.window.seen(kind))
        return self.window.seen(kind)[-1]

    def record(self):
        self.click(self.controls.record)
        self.until(self.controls.pause.isEnabled)

    def stop(self):
        self.click(self.controls.stop)
        self.until(lambda: self._last(HostState).number == self.controller.session.last_number)
        assert self.controller.mode is Mode.IDLE and not self.laser.is_lit()

    def changes(self, name, position=0):
        found = photonloom.info(self.folder / name, position=position)["changes"]
        return [(each["setting"], each["value"]) for each in found]


def steer_a_movie(user):
    window, pause = user.window, user.controls.pause
    focus, power = user.editor("focus_um"), user.editor("laser_mw")
    assert not pause.isEnabled()
    user.record()
    user.until(user.laser.is_lit)
    locked = (user.editor("rows"), user.editor("time_points"), user.editor("frames"))
    assert not any(each.isEnabled() for each in (*locked, window.setup.autofocus))

    focus.setFocus()
    turn_wheel(focus)
    shown = focus.text()
    QTest.keyClicks(focus, "2")
    QApplication.sendEvent(
        focus, QFocusEvent(QEvent.Type.FocusOut, Qt.FocusReason.MouseFocusReason)
    )
    assert focus.text() == shown
    user.type("focus_um", "0")  # as it is
    assert focus.value() == 0
    for _ in range(50):
        user.qtbot.keyClick(focus, Qt.Key.Key_Up)
    user.settle()
    assert focus.value() == 10

    user.type("laser_mw", "2")
    user.settle()
    for name, text, reason in [
        ("laser_mw", "9000", "laser_mw"),
        ("focus_um", "9000", "travel"),
        ("focus_um", "abc", "Focus"),
    ]:
        user.type(name, text)
        user.settle()
        assert reason in window.message.text()
        assert (focus.text(), power.text()) == ("10 µm", "2 mW")

    user.click(pause)
    user.until(lambda: user.controller.status.text().startswith("Paused and dark"))
    assert pause.text() == "Resume" and not user.laser.is_lit()
    user.click(pause)
    user.until(lambda: user.controller.status.text().startswith("Recording"))
    user.until(lambda: "2 mW" in user.controls.laser.text())
    user.stop()
    changes = user.changes("sample_001.h5")
    assert changes[-4:] == [("focus_um", 10), ("laser_mw", 2), ("paused", 1), ("paused", 0)]
    assert focus.value() == 10 and window.setup.asked()["focus_um"] is None
    assert user.editor("rows").isEnabled() and not user.controller.time_line.isVisible()


def steer_and_continue_a_time_lapse(user):
    window, line, aim = user.window, user.controller.time_line, user.window.setup.aim
    focus = user.editor("focus_um")
    window.setup.change({"tiles_x": 2, "time_points": 5000, "interval_s": 600.0})
    window.setup.change({"colours": ("green", "red"), "colour_mw": (1.0, 2.0)})
    user.record()
    user.until(lambda: line.times.text().startswith("Next time point in"))
    assert line.point.text() == "Time point 2 of 5,000  ·  Tile r0 c0 (1 of 2)  ·  green"
    assert "34 d 17 h left, until" in line.times.text()

    for text in ("3; 4", "3; 4; 5", "3; 4000", "3; x"):
        user.type("colour_mw", text)
        user.settle()
        assert user.editor("colour_mw").text() == "3; 4"
    user.type("focus_um", "11")
    user.settle()
    aim.setCurrentIndex(2)
    aim.activated.emit(2)
    assert not focus.isEnabled()
    user.settle()
    assert aim.currentText() == "Move only Tile r0 c1" and focus.value() == 11
    assert user.editor("stage_x_um").value() > 2000
    user.type("focus_um", "5")
    user.settle()
    user.shoot(window, "steering")
    user.click(user.controls.pause)
    user.until(lambda: line.times.text().startswith("Paused and dark"))
    user.shoot(window, "paused")
    user.stop()
    assert user.changes("sample_002.h5", 0) == [
        ("colour_mw[0]", 3),
        ("colour_mw[1]", 4),
        ("focus_um", 11),
        ("paused", 1),
    ]
    assert ("focus_um", 5) in user.changes("sample_002.h5", 1)

    window.setup.change({"tiles_x": 1, "time_points": 1})
    continuer = window.menus.continuer
    continuer.offer(user.folder / "none.h5")
    user.until(lambda: window.message.text().startswith("Not continued"))
    continuer.offer(user.folder / "sample_002.h5")
    user.until(continuer.question.isVisible)
    assert "19996 of its 20000 points" in continuer.question.text().replace(",", "")
    user.shoot(continuer.question, "continue")
    user.click(continuer.go_on)
    user.until(lambda: line.point.text().startswith("Time point 3 of") and line.isVisible())
    assert user.editor("time_points").value() == 5000
    user.stop()
    assert "sample_002_rest_001.h5: stopped" in window.message.text()


def focus_during_live(user):
    window, focus = user.window, user.editor("focus_um")
    window.setup.change({"tiles_x": 1, "time_points": 1, "colours": (), "colour_mw": ()})
    window.setup.change({"focus_um": 1.5, "rate_hz": 0.2})  # so that Stop comes first
    user.click(window.setup.autofocus)
    user.until(user.laser.is_lit)
    user.stop()
    assert window.message.text().startswith("cancelled") and not window.seen(FoundFocus)

    window.setup.change({**SMALL, "focus_um": 1.5})
    user.click(user.controls.live)
    user.until(lambda: user.controller.status.text().startswith("Live"))
    window.forget()
    user.click(window.setup.autofocus)
    assert user.controller.mode is Mode.FOCUSING
    user.until(lambda: user.controller.mode is Mode.LIVE)
    (found,) = window.seen(FoundFocus)
    assert window.message.text() == found.message and abs(found.focus_um) < 0.5
    user.until(lambda: focus.value() == found.focus_um and user.laser.is_lit())
    user.shoot(window, "autofocus")
    user.stop()


def hold_in_the_dark(user):
    window = user.window
    window.setup.change({"laser_mw": 0, "hold_position": True, "rows": 64, "columns": 64})
    user.editor("frames").setValue(None)
    user.record()
    user.until(lambda: "showed nothing" in window.message.text())
    assert user.controller.mode is Mode.RECORDING
    user.shoot(window, "not_held")
    user.stop()


def test_a_user_steers_continues_and_focuses(laser, open_window, request):
    window = open_window("sim-cameras")
    window.resize(1366, 728)
    window.setup.change(SMALL)
    user = User(window, request.getfixturevalue)
    steer_a_movie(user)
    steer_and_continue_a_time_lapse(user)
    focus_during_live(user)
    hold_in_the_dark(user)
