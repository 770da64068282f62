import numpy as np
import pytest
from PySide6.QtWidgets import QWidget

import photonloom
from app.gui.controller import Mode
from app.live.reports import Report

pytestmark = pytest.mark.usefixtures("pytorch_on_demand")


@pytest.mark.parametrize(
    ("rig", "lamp", "absent"),
    [("sim-cameras", "LASER ON", "open_shutter"), ("sim-cameras-free", "SHUTTER OPEN", "laser_mw")],
)
def test_look_record_a_stack_and_run_a_job(
    open_window, click, until, type_into, record, run_job, shoot, tmp_path, rig, lamp, absent
):
    window = open_window(rig)
    assert window.findChild(QWidget, absent) is None
    assert window.setup.recording.result.isHidden()

    def shapes():
        results = [report.result for report in window.seen(Report)]
        return {name: each.pixels.shape for one in results for name, each in one.images.items()}

    click(window.controls.live)
    until(lambda: shapes() == {"camera1": (256, 320), "camera2": (256, 320)})
    until(lambda: window.controls.laser.text().startswith(lamp))
    assert ("not synchronised" in window.setup.accepted.text()) == (rig == "sim-cameras-free")
    shoot(window, rig)
    type_into(window, "rows", "64")
    until(lambda: shapes() == {"camera1": (64, 320), "camera2": (64, 320)})
    click(window.controls.stop)
    until(lambda: window.controller.mode is Mode.IDLE)

    type_into(window, "z_slices", "3")
    assert "complete" in record(window)
    until(lambda: window.review.series)
    said = run_job(window, "export")
    assert ("not synchronised" in said) == (rig == "sim-cameras-free")
    shape = photonloom.info(tmp_path / "sample_001_export.ome.tif")["shape"]
    assert shape == {"t": 1, "z": 3, "channel": 2, "y": 64, "x": 320}
    shoot(window, f"{rig}-review")


def test_both_colours_of_a_recording_show_together(open_window, tick, click, until, tmp_path):
    window = open_window("sim-cameras")
    tick(window, "green", "red")
    window.setup.change({"rows": 48, "columns": 64, "time_points": 2000})
    panel = window.live.panel.view.viewer.panes[0].panel
    click(window.controls.record)
    until(lambda: panel.still and len(panel.still.images) == 4)
    shown, layers = panel.still.images, panel.layers
    click(window.controls.stop)
    until(lambda: window.controller.mode is Mode.IDLE)

    assert len({layer.colour_map for layer in layers if layer.is_shown}) == 4
    names = [f"{colour}, camera{number}" for colour in ("green", "red") for number in (1, 2)]
    with photonloom.open_file(tmp_path / "sample_001.h5") as recording:
        by_channel = np.asarray(recording)[:, 0].swapaxes(0, 1)
    for name, frames in zip(names, by_channel, strict=True):
        assert any(np.array_equal(shown[name], frame) for frame in frames)
