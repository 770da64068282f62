"""What the drivers of a focus, stage, wheel, shutter and trigger input promise."""

from collections.abc import Callable
from typing import Any

import pytest

from drivers.accessories import FilterWheel, Shutter, TriggerInput, XyStage
from drivers.contracts.common import PATIENCE_S, Action, Reading, expect
from drivers.errors import DeviceError
from drivers.focus import Focus
from drivers.waiting import wait_for


class FocusContract:
    """The tests of a `Focus`, which go to the low end of its travel.

    Supply the fixtures `focus`, and `true_um`, a function that says where the objective is.
    """

    tolerance_um = 1e-4

    def test_it_has_arrived_when_its_move_returns(self, focus: Focus, true_um: Reading) -> None:
        for z_um in (_within_travel_um(focus, 0.625), _within_travel_um(focus, 0)):
            focus.move_to(z_um)
            expect("the objective's position", true_um(), self._about(z_um))

    def test_it_says_where_it_is(self, focus: Focus) -> None:
        z_um = _within_travel_um(focus, 0.425)
        focus.move_to(z_um)
        expect("the position that it reports", focus.position_um(), self._about(z_um))

    def test_it_refuses_to_leave_its_travel(self, focus: Focus, true_um: Reading) -> None:
        z_um = _within_travel_um(focus, 0.53)
        focus.move_to(z_um)
        for share in (-0.005, 1.005):
            with pytest.raises(DeviceError):
                focus.move_to(_within_travel_um(focus, share))
        expect("the position after a refused move", true_um(), self._about(z_um))

    def _about(self, z_um: float) -> Any:
        return pytest.approx(z_um, abs=self.tolerance_um)


class StageContract:
    """The tests of an `XyStage`. Supply the fixture `stage`."""

    tolerance_um = 0.02

    def test_it_goes_where_it_is_sent(self, stage: XyStage) -> None:
        y_um, x_um = stage.position_um()
        target_um = (y_um + 12, x_um - 30)
        stage.move_to(*target_um)
        about = pytest.approx(target_um, abs=self.tolerance_um)
        expect("its position as (y, x)", stage.position_um(), about)


class WheelContract:
    """The tests of a `FilterWheel`. Supply the fixture `wheel`."""

    def test_it_selects_only_slots_that_it_has(self, wheel: FilterWheel) -> None:
        for slot in (0, wheel.slots - 1):
            wheel.select(slot)
            with pytest.raises(DeviceError):
                wheel.select(wheel.slots)
            expect("its slot", wheel.slot(), slot)


class ShutterContract:
    """The tests of a `Shutter`.

    Supply the fixtures `shutter`, and `passes_light`, a function that says whether it is open.
    """

    def test_it_is_closed_at_both_ends_of_its_life(
        self, shutter: Shutter, passes_light: Callable[[], bool]
    ) -> None:
        assert not passes_light(), "it is open after connecting"
        for is_open in (True, False, True):
            shutter.set_open(is_open)
            expect("whether light passes", passes_light(), is_open)
        shutter.close()
        assert not passes_light(), "it is open after it was disconnected"


class TriggerContract:
    """The tests of a `TriggerInput`.

    Supply the fixtures `trigger`, and `send_pulse`, a function that gives it one short pulse.
    """

    def test_a_pulse_is_remembered_until_the_next_arming(
        self, trigger: TriggerInput, send_pulse: Action
    ) -> None:
        for _ in range(2):
            trigger.arm()
            assert not trigger.has_fired(), "it has fired with no pulse since it was armed"
            send_pulse()
            assert wait_for(trigger.has_fired, PATIENCE_S), "it missed a pulse"
            assert trigger.has_fired(), "it forgot the pulse once it had been asked"


def _within_travel_um(focus: Focus, share: float) -> float:
    low_um, high_um = focus.travel_um
    return low_um + share * (high_um - low_um)
