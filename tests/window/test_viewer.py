"""The viewer shows the right values in the right place, for files and live pictures alike."""

import threading
from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QWidget

from acquisition.errors import FileError
from acquisition.files.events import Event
from acquisition.optics import KnownOptics
from acquisition.plan import Illumination
from acquisition.preview import Spot
from app.gui.viewer import looks, player
from app.gui.viewer.inspector import Inspector
from app.gui.viewer.viewer import Viewer
from app.gui.widgets import MessageLabel, row
from app.viewing.live_feed import LiveFeed
from app.viewing.playing import markers_by_time, time_at
from app.viewing.view import Mode
from tests.results import counting, series_from
from tests.window.viewing import LEFT, colour_at, on_screen, scroll, source_of


@pytest.fixture
def viewer(qapp, qtbot, until):
    viewer, message = Viewer(), MessageLabel()
    viewer.inspector, viewer.message = Inspector(message), message
    viewer.inspector.watch(viewer)

    def settle():
        qapp.processEvents()
        until(lambda: viewer.is_settled)
        viewer.inspector.contrast.refresh()
        return viewer.panes[0].panel

    viewer.settle = settle
    window = QWidget()
    window.setLayout(row(viewer, viewer.inspector, message))
    viewer.inspector.setFixedWidth(270)
    qtbot.addWidget(window)
    window.resize(900, 500)
    window.show()
    window.activateWindow()
    yield viewer
    viewer.inspector.shut_down()


def timed(values, step_s, **facts):
    times_s = np.arange(len(values)).reshape(-1, 1, 1) * step_s + np.zeros(values.shape[:3])
    return series_from(values, times_s=times_s, **facts)


def test_two_colours_show_together_each_with_its_own_map_and_contrast(viewer):
    values = np.zeros((1, 1, 2, 20, 40), np.uint16)
    values[..., 0, :10, :] = 100
    values[..., 1, :, :10] = 4000
    viewer.open(source_of(replace(series_from(values), pixel_size_um=(0.2, 0.1))))
    panel = viewer.settle()
    corners = [(0.5, 1), (3, 1), (0.5, 3), (1.5, 2.5)]
    shown = [colour_at(panel, *corner) for corner in corners]
    assert shown == [(255, 255, 255), (0, 255, 0), (255, 0, 255), (0, 0, 0)]

    box = viewer.inspector.contrast
    box.rows[1].choose.click()
    box.rows[1].colour_map.textActivated.emit("red")
    box.white.type_text("8 000,0")
    assert colour_at(viewer.settle(), 0.5, 1) == (128, 255, 0)
    box.white.type_text("-1")
    assert "White must be above black" in viewer.message.text() and box.white.value() == 8000
    box.rows[0].shown.click()
    assert colour_at(viewer.settle(), 0.5, 1) == (128, 0, 0)
    box.rows[0].shown.click()
    viewer.bar.split.click()
    viewer.settle()
    alone = [colour_at(panel, 0.5, 1) for panel in viewer.panes[0].panels]
    assert alone == [(0, 255, 0), (128, 0, 0), (128, 255, 0)]


def test_contrast_holds_still_through_time_unless_asked(viewer):
    values = np.zeros((9, 1, 1, 20, 30), np.float32)
    values[..., :15] = np.linspace(1000, 200, 9).reshape(-1, 1, 1, 1, 1)
    viewer.open(source_of(series_from(values)))
    assert colour_at(viewer.settle(), 5, 5) == (255,) * 3
    viewer.timeline.time.setValue(8)
    assert colour_at(viewer.settle(), 5, 5) == (51,) * 3
    viewer.inspector.keys.auto.trigger()
    assert colour_at(viewer.settle(), 5, 5) == (255,) * 3
    viewer.timeline.time.setValue(0)
    assert viewer.settle().layers[0].levels == (0, 200)
    viewer.inspector.contrast.follow.click()
    viewer.timeline.time.setValue(4)
    assert viewer.settle().layers[0].levels == (0, 600)


def test_a_live_contrast_shows_bleaching_and_starts_anew_with_each_run(viewer, monkeypatch):
    monkeypatch.setattr(looks, "_LIVE_PERIOD_S", 0)
    whites = []
    for run, brightness in ((0, 1000), (0, 300), (0, 1100), (0, 3000), (1, 200)):
        values = np.zeros((1, 1, 1, 8, 12), np.uint16)
        values[..., :6] = brightness
        viewer.show_source(0, source_of(series_from(values), run, is_live=True))
        whites.append(viewer.settle().layers[0].levels[1])
    assert whites == [1000, 1000, 1000, 3000, 200]


def test_a_live_feed_keeps_each_colour_and_mixes_no_places():
    feed, origin = LiveFeed(), source_of(None).origin

    def take(value, colour, **place):
        light = Illumination(name=colour, optics=KnownOptics(), laser_mw=1)
        volumes = {"camera": np.full((1, 2, 3), value)}
        spot = Spot(colour=light, **place)
        series = feed.take(volumes, origin, spot, pixel_um=None, time_s=0, keep=2)
        return [series.read(time, 0)[:, 0, 0].tolist() for time in range(series.shape.t)]

    assert take(1, "red") == [[1]]
    assert take(2, "green") == [[1, 2]]
    assert take(3, "red") == [[3, 2]]
    assert take(4, "green") == [[1, 2], [3, 4]]
    assert take(5, "red", z_slice=1) == [[5, 4]]
    assert take(6, "green", position=1) == [[6]]


def test_projections_and_the_running_mean_are_of_the_time_in_view(viewer):
    values = np.random.default_rng(0).integers(0, 999, (6, 3, 1, 10, 14), np.uint16)
    viewer.open(source_of(series_from(values)), Mode.MAX)
    viewer.timeline.time.setValue(4)
    np.testing.assert_array_equal(viewer.settle().values, values[4, :, 0].max(axis=0))
    assert not viewer.timeline.z.isEnabled()
    viewer.bar.means.setCurrentText("Mean of 4")
    np.testing.assert_allclose(viewer.settle().values, values[1:5, :, 0].mean(axis=0).max(axis=0))
    assert viewer.panes[0].panel.title == "Maximum, mean of 4 frames"
    viewer.bar.means.setCurrentIndex(0)
    viewer.bar.set_mode(Mode.PLANES)
    viewer.settle()
    np.testing.assert_array_equal([each.values for each in viewer.panes[0].panels], values[4, :, 0])


def test_slices_cross_where_was_clicked_and_are_true_to_scale(viewer, qtbot):
    values = counting((1, 4, 1, 10, 14))
    series = series_from(values, depths_um=(0.3, 0.1, -0.1, -0.3))  # the focus went downwards
    viewer.open(source_of(replace(series, pixel_size_um=(0.2, 0.1))), Mode.SLICES)
    viewer.settle()
    xy, zy, xz = viewer.panes[0].panels
    qtbot.mouseClick(xy.canvas.viewport(), LEFT, pos=on_screen(xy, 0.35, 1.5))
    viewer.settle()
    qtbot.mouseClick(xz.canvas.viewport(), LEFT, pos=on_screen(xz, 0.35, 0.1))
    viewer.settle()
    volume = values[0, ::-1, 0]
    np.testing.assert_array_equal(xy.values, values[0, 1, 0])
    np.testing.assert_array_equal(zy.values, volume[:, :, 3].T)
    np.testing.assert_array_equal(xz.values, volume[:, 7])
    assert xz.extent.getRect() == pytest.approx((0, -0.4, 1.4, 0.8))
    assert viewer.timeline.z.label.text() == "z 1: 0.1 µm"
    qtbot.mouseMove(xz.canvas.viewport(), on_screen(xz, 0.55, -0.3))
    qtbot.waitUntil(lambda: "x 5 px, plane 3" in xz.overlay.read_out)
    for clicks in (0, 1):
        scroll(xy, 1, 1.5, clicks)
        assert abs(on_screen(xy, 1.2, 0).x() - on_screen(xz, 1.2, 0).x()) <= 1
        assert abs(on_screen(xy, 0, 1.7).y() - on_screen(zy, 0, 1.7).y()) <= 1


def test_a_large_image_is_drawn_at_the_screens_size_and_in_full_when_zoomed(viewer, qtbot):
    values = np.zeros((1, 1, 1, 1501, 2403), np.uint8)
    values[..., ::2] = 200
    viewer.open(source_of(series_from(values)))
    panel = viewer.settle()
    assert panel.drawing.tile.image.width() <= panel.canvas.width()
    assert colour_at(panel, 1000, 700)[0] == pytest.approx(128, abs=2)
    for _ in range(15):
        scroll(panel, 2000, 300, 1)
    viewer.settle()
    assert panel.drawing.tile.image.width() < 100
    column = 2 * round(panel.view.viewRect().center().x() / 2)
    row_px = int(panel.view.viewRect().center().y())
    assert [colour_at(panel, column + x, row_px + 0.5)[0] for x in (0.5, 1.5)] == [255, 0]
    qtbot.mouseMove(panel.canvas.viewport(), on_screen(panel, column + 0.5, row_px + 0.5))
    qtbot.waitUntil(
        lambda: panel.overlay.read_out == f"intensity: 200\nx {column} px, y {row_px} px"
    )
    viewer.inspector.keys.fit.trigger()
    assert panel.view.viewRect().width() >= 2403


def test_raw_and_result_are_linked_and_can_be_wiped(viewer):
    raw = np.zeros((1, 2, 1, 20, 30), np.uint8)
    raw[:, 1, :, :10] = 9
    dense = np.zeros((1, 5, 1, 40, 60), np.uint8)
    dense[:, 3, :, 20:] = 9
    viewer.open(source_of(replace(series_from(raw, depths_um=(0, 4)), pixel_size_um=(1, 1))))
    viewer.use_panes(2)
    result = series_from(dense, depths_um=(0, 1, 2, 3, 4), inferred_planes=(1, 2, 3))
    viewer.show_source(1, source_of(replace(result, pixel_size_um=(0.5, 0.5))))
    viewer.timeline.z.setValue(3)
    left, right = viewer.settle(), viewer.panes[1].panel
    assert (left.title, right.title) == ("z = 4 µm", "z = 3 µm, inferred by a network")
    scroll(right, 15, 10, 1)
    assert left.view.viewRect().getRect() == pytest.approx(right.view.viewRect().getRect(), abs=0.2)

    viewer.bar.wipe.click()
    viewer.settle()
    viewer.wipe.line.setValue(12)
    assert left.isVisible() is False
    assert [colour_at(right, x, y)[0] for x in (9, 15) for y in (8, 12)] == [255, 0, 0, 255]


def test_a_plane_that_cannot_be_read_leaves_no_other_in_its_place(viewer):
    series = series_from(counting((40, 1, 1, 4, 6)))

    def read(time, z):
        if time == 2:
            raise FileError("made.tif is damaged")
        return series.read(time, z)

    viewer.open(source_of(series.with_images(read)))
    viewer.settle()
    viewer.timeline.time.setValue(2)
    panel = viewer.settle()
    assert panel.values is None and panel.drawing.tile is None
    assert panel.overlay.notice == viewer.message.text() == "made.tif is damaged"
    viewer.timeline.time.setValue(3)
    assert viewer.settle().values[0, 0] == 72 and not panel.overlay.notice


def test_nothing_is_read_on_the_windows_thread_and_a_slow_plane_says_so(viewer, until):
    series, may_read = series_from(counting((2, 1, 1, 4, 6))), threading.Event()

    def read(time, z):
        assert threading.current_thread() is not threading.main_thread()
        assert time == 0 or may_read.wait(60)
        return series.read(time, z)

    viewer.open(source_of(series.with_images(read), is_slow=True))
    panel = viewer.settle()
    viewer.timeline.time.setValue(1)
    until(lambda: panel.overlay.notice.startswith("Working"))
    may_read.set()
    assert viewer.settle().values[0, 0] == 24 and not panel.overlay.notice


def test_a_movie_plays_by_its_own_clock(viewer, monkeypatch, until):
    clock = [0.0]
    monkeypatch.setattr(player, "perf_counter", lambda: clock[0])
    viewer.open(source_of(timed(counting((300, 1, 1, 2, 3)), step_s=0.01)))
    panel = viewer.settle()
    viewer.timeline.player.toggle()
    for clock[0], time in ((0.5, 50), (2.995, 299), (3.2, 20)):
        until(lambda: panel.values[0, 0] == 6 * time)  # noqa: B023
    viewer.timeline.player.speed.setCurrentText("0.1 ×")
    clock[0] += 1
    until(lambda: viewer.timeline.time.value() == 30)
    assert time_at(np.array([0, 1, 10, 11.0]), start=1, elapsed_s=8.9) == 1


def test_markers_are_on_the_time_line_and_keys_step_through_it(viewer, qtbot):
    said = ((0.26, "<b>puff</b>"), (0.29, "again"), (0.71, "drug"), (5, "of another part"))
    markers = tuple(Event(trigger=0, time_s=time_s, text=text) for time_s, text in said)
    series = timed(counting((10, 3, 1, 2, 3)), step_s=0.1, markers=markers)
    assert markers_by_time(series) == {2: "<b>puff</b>; again", 7: "drug"}
    viewer.open(source_of(series))
    viewer.setFocus()
    qtbot.waitUntil(viewer.hasFocus)
    for key in (Qt.Key.Key_PageDown, Qt.Key.Key_PageDown, Qt.Key.Key_Right, Qt.Key.Key_Up):
        qtbot.keyClick(viewer, key)
    assert viewer.settle().values[0, 0] == 6 * (3 * 8 + 2)
    assert viewer.bar.marker.text() == "after drug"
    assert viewer.timeline.time.label.text() == "Time 8: 0.800 s"
    viewer.bar.modes.showPopup()
    qtbot.keyClick(viewer.bar.modes.view(), Qt.Key.Key_Down)
    assert (viewer.bar.modes.view().currentIndex().row(), viewer.timeline.z.value()) == (1, 2)
    viewer.bar.modes.hidePopup()


def test_a_copied_picture_is_the_image_alone(viewer, until):
    values = np.zeros((1, 1, 1, 30, 50), np.uint8)
    values[..., :10, :20] = 7
    viewer.open(source_of(series_from(values)))
    viewer.settle()
    viewer.inspector.keys.copy.trigger()
    until(lambda: "Copied" in viewer.message.text())
    image = QGuiApplication.clipboard().image()
    QGuiApplication.clipboard().clear()
    zoom = image.width() // 50
    assert (image.width(), image.height()) == (50 * zoom, 30 * zoom)
    edge = [image.pixelColor(20 * zoom + x, 0).red() for x in (-1, 0)]
    assert edge == [255, 0]


def test_a_title_that_is_cut_never_hides_that_planes_are_inferred(viewer):
    series = series_from(counting((1, 3, 1, 4, 6)), inferred_planes=(1,))
    viewer.open(source_of(series, title="long " * 60))
    viewer.timeline.z.setValue(1)
    panel = viewer.settle()
    assert not panel.overlay.caution
    panel.set_title(f"{panel.title}, {'and long ' * 60}")
    assert panel.overlay.caution == "inferred by a network"
