import pytest

from app.gui.controller import Mode
from app.rigs.files import load_rig

pytestmark = pytest.mark.usefixtures("pytorch_on_demand")


def test_one_button_tunes_the_galvos_unless_it_is_stopped_or_sees_nothing(
    laser, open_window, edited_rig, until, click, shoot
):
    beads_um = [[z, y, 0] for z in (0, 20) for y in range(-80, 100, 5)]  # quicker than tissue
    truth = f"mirror_lag_us = 62\nbeads_um = {beads_um}"
    rig = edited_rig("sim-transim", {"columns = 1200": "columns = 384"}, truth)
    window = open_window(rig)
    panel, controller = window.live.panel, window.controller
    by_hand = {"ao1": {"amplitude": 0.95, "phase_deg": 3.0, "shift_um": 0.0}}
    window.setup.change({"rows": 256, "binning": 4, "rate_hz": 200, "sweeps": by_hand})

    def lags_us():
        return [camera.rescan_galvo.lag_us for camera in load_rig(rig).rig.cameras]

    def ends_dark_saying(words):
        until(lambda: controller.mode is Mode.IDLE)
        assert words in window.message.text()
        assert not laser.is_lit() and window.controls.laser.text() == "Laser off"

    click(window.controls.live)
    click(panel.tools.tune)
    until(lambda: "Tuning, sweep 1 of 3" in controller.status.text())
    assert not (
        window.controls.record.isEnabled() or window.setup.settings.editors["laser_mw"].isEnabled()
    )
    click(window.controls.stop)
    ends_dark_saying("cancelled")

    window.setup.change({"stage_x_um": 1000})
    click(panel.tools.tune)
    ends_dark_saying("saw no line")
    assert lags_us() == [150, 150] and panel.sweeps.values() == {"sweeps": by_hand}
    shoot(window, "tuning-refused")

    window.setup.change({"stage_x_um": 0})
    click(panel.tools.tune)
    ends_dark_saying("saved it")
    assert lags_us() == pytest.approx([62, 62], abs=5)
    assert panel.sweeps.values() == {"sweeps": {}}
    assert panel.sweeps.form.values()["amplitude"] == pytest.approx(1, abs=0.005)
    assert panel.view.currentWidget() is panel.view.tuning
    assert [len(plot.listDataItems()) for plot in panel.view.tuning.plots] == [2, 2, 2]
    shoot(window, "tuning")

    click(panel.tools.revert)
    assert lags_us() == [150, 150] and panel.sweeps.form.values()["amplitude"] == 1
