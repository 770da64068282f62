"""Live cells and rules in the window."""

from pathlib import Path

import numpy as np
import pytest
from PySide6.QtCore import QPointF, Qt
from PySide6.QtWidgets import QFileDialog

from app.gui.controller import Mode
from app.gui.memory import Memory
from app.live import messages
from app.viewing.aligned import aligner_for
from app.viewing.neurons.outlines import LiveGrids

pytestmark = pytest.mark.usefixtures("pytorch_on_demand")

PULSES = {"output": "stimulus", "start_s": 0.6, "duration_s": 0.2, "every_s": 1.5}
RULE = {"cells": (1,), "above": 0.5, "output": "feedback", "duration_s": 0.1}


def test_only_cameras_are_offered_live_cells(make_setup):
    setup = make_setup("sim-ism")
    assert setup.cells.isHidden() and "live_cells" not in setup.asked()
    assert not make_setup("sim-cameras").cells.isHidden()


def test_a_rule_acts_in_live_only_when_told_and_while_its_cells_keep_their_numbers(make_setup):
    setup = make_setup("sim-transim")
    editor = setup.stimuli
    editor.add_rule.click()
    (rule,) = editor.rules
    editor.in_live.click()
    assert "give its Cells and Level and Output and Duration" in setup.problem()
    rule.level.type_text("0,5")
    rule.output.setCurrentText("stimulus")
    rule.numbers["duration_s"].type_text("100 ms")
    rule.cells.setText("one")
    assert not setup.commit() and "rules.1" in setup.problem()
    rule.cells.setText("1, 2")
    assert setup.commit() and not setup.asked_of_live()["rules"]
    setup.change({"stimuli": [PULSES]})
    assert "timed by this run's stimuli" in setup.problem()
    rule.output.setCurrentText("feedback")

    editor.in_live.click()
    for x_px in (20, 60):
        setup.cells.toggle_spot(0, 30, x_px)
    (asked,) = setup.rig.settings_with(setup.asked_of_live()).rules
    assert (asked.cells, asked.above, asked.duration_s) == ((1, 2), 0.5, 0.1)
    setup.cells.toggle_spot(0, 31, 22)
    assert [spot.x_px for spot in setup.cells.spots] == [60]
    assert not setup.asked_of_live()["rules"]


def test_a_settings_file_keeps_found_cells_and_the_memory_nothing(
    make_setup, tmp_path, monkeypatch
):
    setup = make_setup("sim-transim")
    setup.change({"live_cells": "find", "rules": [RULE], "live_spots": [{"y_px": 3, "x_px": 4}]})
    found = setup.cells.file_for_found()
    found.write_text("cells")
    setup.cells.use_found(found, 1)
    (tmp_path / "a_cells.h5").write_text("others")
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "a.toml"), ""))
    setup.saved.ask_save()
    setup.cells.remove_files()
    saved = setup.rig.settings_with(setup.asked())

    memory = Memory(None)
    memory.keep_settings("sim-transim", setup.rig, saved)
    assert not memory.settings_for("sim-transim", setup.rig)
    setup.reset()
    assert not any(setup.asked()[name] for name in ("live_cells", "live_spots", "rules"))
    setup.saved.load_from(tmp_path / "a.toml")
    assert setup.rig.settings_with(setup.asked()) == saved and saved.rules and saved.live_spots
    assert Path(saved.live_cells).read_text() == "cells"
    assert (tmp_path / "a_cells.h5").read_text() == "others"


def test_found_cells_and_a_clicked_spot_carry_over_to_later_runs(
    open_window, until, click, qtbot, shoot
):
    window = open_window("sim-transim")
    window.resize(1366, 728)
    window.docks["Experiment"].raise_()
    setup, cells = window.setup, window.live.cells
    panel, editor = cells.panel, setup.cells

    def started_by(act):
        window.forget()
        act()
        until(lambda: window.seen(messages.Started))
        return window.seen(messages.Started)[-1].command.settings

    finding = {"live_cells": "find", "find_cells_s": 5, "stimuli": [PULSES]}
    setup.change({"rows": 128, "rate_hz": 10, **finding})
    assert panel.isHidden()
    setup.stimuli.in_live.click()
    click(window.controls.live)
    until(lambda: "Finding the cells" in panel.state.text())
    until(lambda: np.isfinite(panel.chart.history.dff).any() and cells.pictures)
    found, count = setup.asked()["live_cells"], len(panel.chart.history.rows)
    assert editor.is_unsaved and len(window.seen(messages.Started)) <= 1
    assert panel.chart.history.outputs["stimulus"].any()

    picture = window.live.panel.view.viewer.panes[0].panels[4]
    outlines = cells.pictures.items[picture]

    def click_at(x_px, y_px):
        place = picture.view.mapViewToScene(outlines.from_pixels().map(QPointF(x_px, y_px)))
        at = picture.canvas.mapFromScene(place)
        qtbot.mouseClick(picture.canvas.viewport(), Qt.MouseButton.LeftButton, pos=at)

    row, polygon = list(outlines.polygons.items())[-1]
    click_at(*polygon.mean(axis=0))
    assert cells.chosen == [row]

    click(editor.adding)
    assert started_by(lambda: click_at(50, 40))["live_cells"] == found
    (spot,) = editor.spots
    shown = window.live.panel.view.cell_picture
    expected_px = np.multiply((50, 40), shown.binning)
    assert spot.plane == 4 and (spot.x_px, spot.y_px) == pytest.approx(expected_px, abs=3)
    assert outlines.polygons[count].mean(axis=0) == pytest.approx((50, 40), abs=2)
    until(lambda: len(panel.chart.history.rows) == count + 1)
    shoot(window, "live_cells")

    assert not started_by(lambda: setup.change({"rules": [RULE]}))["rules"]
    assert started_by(setup.stimuli.in_live.click)["rules"]
    assert not started_by(lambda: setup.change({"rows": 64}))["rules"]
    assert "field (plane, y, x) of" in window.message.text()
    until(lambda: setup.values()["rows"] == 128 and not setup.stimuli.in_live.isChecked())

    snap = started_by(window.controls.snap.click)
    assert not (snap["live_cells"] or snap["live_spots"] or snap["rules"]) and panel.isHidden()
    until(lambda: window.controller.mode is Mode.IDLE)
    setup.recording.frames.setValue(2)
    assert started_by(window.controls.record.click)["live_cells"] == found

    plane = np.zeros(shown.shape, np.uint16)
    plane[40, 50] = 1000
    aligned = aligner_for(shown.alignment)([plane] * 6)[4]
    moved = LiveGrids(shown.alignment, 6)._affines[4] @ (50.5, 40.5, 1)
    assert np.unravel_index(aligned.argmax(), aligned.shape) == tuple(moved[::-1].astype(int))
