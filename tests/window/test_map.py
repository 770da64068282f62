"""The map in the real window, with a simulated microscope."""

import numpy as np
import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from app.gui.controller import Mode
from app.gui.live.positions.view import Tool
from app.viewing.slide.area import Area, as_areas

LEFT = Qt.MouseButton.LeftButton


def drag(view, *points):
    QTest.mousePress(view, LEFT, pos=points[0])
    for point in points[1:]:
        QTest.mouseMove(view, point)
    QTest.mouseRelease(view, LEFT, pos=points[-1])


def place_um(view, point):
    return view.framing.place_um((point.y(), point.x()))


def has_seen(view, centre_um):
    pictures = view.backdrop.seen.pictures
    return any(each.area.centre_um == pytest.approx(centre_um, abs=0.01) for each in pictures)


def test_the_map_fills_in_and_takes_the_stage_and_the_list_where_it_is_told(
    pytorch_on_demand, open_window, click, until, shoot
):
    window = open_window("sim-cameras")
    window.resize(1366, 728)
    window.docks.bring_up("Map")
    window.docks.bring_up("Experiment")
    setup, panel, view = window.setup, window.map, window.map.view
    until(lambda: panel.follower.field and view.isVisible())
    here, there = QPoint(60, 200), QPoint(150, 330)

    # Neither a click that selects, nor a drag, nor one that comes back, moves anything.
    QTest.mouseClick(view, LEFT, pos=here)
    click(panel.tools[Tool.GO])
    grabbed_um = place_um(view, here)
    drag(view, here, there)
    assert place_um(view, there) == pytest.approx(grabbed_um)
    drag(view, here, there, here)
    um_per_px = view.framing.um_per_px
    no_keys, phase = Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase
    turn = (QPoint(), QPoint(0, -120), Qt.MouseButton.NoButton, no_keys, phase, False)
    QApplication.sendEvent(view, QWheelEvent(QPointF(there), QPointF(there), *turn))
    assert view.framing.um_per_px > um_per_px and setup.asked()["stage_x_um"] is None

    # When idle, a click waits for the next start. In Live it goes at once.
    QTest.mouseClick(view, LEFT, pos=here)
    assert view.marks.target.centre_um == pytest.approx(place_um(view, here), abs=0.01)
    assert view.marks.present.centre_um == (0, 0) and "Nothing has moved" in window.message.text()
    click(window.controls.live)
    until(lambda: has_seen(view, place_um(view, here)))
    QTest.mouseClick(view, LEFT, pos=there)
    until(lambda: has_seen(view, place_um(view, there)))
    assert len(view.backdrop.seen.pictures) == 2 and view.marks.target is None
    click(window.controls.stop)

    # A mark is selected and removed on the map, and a mosaic covers its rectangle.
    click(panel.tools[Tool.MARK])
    QTest.mouseClick(view, LEFT, pos=here)
    QTest.mouseDClick(view, LEFT, pos=here + QPoint(1, 1))
    (mark,) = setup.values()["positions"]
    assert (mark.stage_y_um, mark.stage_x_um) == pytest.approx(place_um(view, here), abs=0.01)
    click(panel.tools[Tool.MOSAIC])
    height_px, width_px = np.divide(panel.follower.field.size_um, view.framing.um_per_px)
    corner = there + QPoint(round(-2.2 * width_px), round(1.3 * height_px))
    drag(view, there, corner)
    until(lambda: panel.follower.is_current)
    mosaic = setup.values()["positions"][1]
    assert (mosaic.tiles_y, mosaic.tiles_x) == (2, 3) and setup.positions.selected_rows() == [1]
    dragged = Area.between(place_um(view, there), place_um(view, corner))
    assert Area(*view.marks.route.outlines[1]).holds(as_areas([dragged])).all()
    click(panel.tools[Tool.SELECT])
    QTest.mouseClick(view, LEFT, pos=here)
    QTest.keyClick(view, Qt.Key.Key_Delete)
    assert setup.values()["positions"] == (mosaic,)

    # While it records, the map only shows. Every tile is laid down.
    click(panel.clear)
    click(panel.tools[Tool.GO])
    setup.positions.select([0])
    click(window.controls.record)
    QTest.keyClick(view, Qt.Key.Key_Delete)
    QTest.mouseClick(view, LEFT, pos=here)
    assert view.tool is Tool.SELECT and not panel.tools[Tool.GO].isEnabled()
    assert setup.values()["positions"] == (mosaic,) and setup.asked()["stage_x_um"] is None
    until(lambda: window.controller.mode is Mode.IDLE)
    until(lambda: all(has_seen(view, Area(*each).centre_um) for each in view.marks.route.tiles))
    assert len(view.marks.route.tiles) == 6
    until(lambda: view.backdrop.is_settled)
    shown = view.grab().toImage()
    assert shown.pixelColor((there + corner) / 2 + QPoint(3, 7)).saturation() == 0
    assert shown.pixelColor(here).saturation() > 0  # the tint of what was never seen
    shoot(window, "map")

    window.controls.rig_chosen.emit("sim-cameras-free")
    until(lambda: window.controller.mode is Mode.IDLE)
    assert not view.backdrop.seen.pictures and not setup.values()["positions"]
