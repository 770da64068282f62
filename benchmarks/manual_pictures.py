"""Makes the pictures in docs/images from the real window: python -m benchmarks.manual_pictures"""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image, ImageQt
from PySide6.QtCore import QEvent, QPointF, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QLineEdit

import photonloom
from app.gui.application import apply_theme
from app.gui.measuring.shapes import Shape, Tool
from app.gui.window import MainWindow
from app.viewing.neurons.describing import Order
from app.viewing.view import Mode
from benchmarks.live_view import ready_window, wait
from simulators.calcium import CalciumMovie, Scene, Trials

IMAGES = Path(__file__).resolve().parents[1] / "docs" / "images"
WINDOW_PX = (1366, 768)
ANIMATION_PX = (911, 512)
FRAME_MS = 160
FILAMENT_UM = ((1.6, 5.64), (2.24, 5.16))  # the ends (x, y) of a line across one
REGION_UM = ((3.4, 5.9), (4.1, 7.6))  # the corners (y, x) of an ellipse around another
MAP_WIDTH_PX = 520
LISTED_POSITIONS = (
    {"name": "Overview", "x": 0, "y": 0, "tiles_x": 4, "tiles_y": 3},
    {"name": "Dividing", "x": -150, "y": 330, "z": 0.4},
    {"name": "Control", "x": 180, "y": 380, "z": -0.2},
)


def picture_of(window: MainWindow) -> Image.Image:
    return ImageQt.fromqpixmap(window.grab()).convert("RGB")


def until(condition: Callable[[], object]) -> None:
    while not condition():
        wait(0.1)


@contextmanager
def live(rig: str, folder: str, name: str) -> Iterator[MainWindow]:
    window = ready_window(rig, folder)
    window.resize(*WINDOW_PX)
    window.controls.live.click()
    until(lambda: all(pane.panel.still for pane in window.inspector.viewer.panes))
    wait(5)
    picture_of(window).save(IMAGES / f"{name}.png", optimize=True)
    yield window
    window.close_without_asking()
    window.controller.session.wait_closed()


def film(window: MainWindow, count: int, act: Callable[[float], object] = id) -> list[Image.Image]:
    """`act` is told how far the film has come, from 0 to 1."""
    frames = []
    for share in np.linspace(0, 1, count):
        act(share)
        wait(FRAME_MS / 1000)
        frames.append(picture_of(window))
    return frames


def save_animation(scenes: list[list[Image.Image]]) -> None:
    """Each scene has one palette, so that what holds still is stored once."""
    frames = []
    for scene in scenes:
        small = [frame.resize(ANIMATION_PX, Image.Resampling.LANCZOS) for frame in scene]
        palette = small[0].quantize(128, Image.Quantize.FASTOCTREE)
        frames += [frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in small]
    first, *others = frames
    first.save(IMAGES / "live.gif", save_all=True, append_images=others, duration=FRAME_MS, loop=0)


def reviewing(result: Path) -> MainWindow:
    window = MainWindow(None, {})
    window.resize(*WINDOW_PX)
    window.show()
    window.begin_with([result], as_one=False)
    window.browser.findChild(QLineEdit).setText(str(result.parent))  # and not its whole path
    until(lambda: window.review.viewer.panes[0].panel.still)
    return window


def lifetimes(folder: str) -> None:
    scan, result = Path(folder, "flim.h5"), Path(folder, "flim_lifetime.h5")
    photonloom.record("sim-flim", scan, frames=1)
    photonloom.lifetime(scan, result)
    window = reviewing(result)
    viewer, inspector = window.review.viewer, window.inspector
    until(lambda: inspector.is_settled)
    plots = inspector.lifetime_panels[viewer]
    for control in (plots.add, plots.add, plots.lights):
        control.click()
    inspector.measure.sketch_of(viewer.chosen_panel).put(Shape(1, Tool.ELLIPSE, REGION_UM))
    wait(2)
    until(lambda: inspector.is_settled)
    picture_of(window).save(IMAGES / "lifetime.png", optimize=True)
    window.close_without_asking()


def neurons(folder: str) -> None:
    scene = Scene(shape=(96, 160), frames=1500, cells=70, photons=30, trials=Trials(10))
    movie, result = Path(folder, "simulated.tif"), Path(folder, "simulated_traces.h5")
    tifffile.imwrite(movie, CalciumMovie(scene).array()[:, 0], metadata={"axes": "TYX"})
    events = (scene.markers / scene.rate_hz).tolist()
    photonloom.traces(movie, result, rate_hz=scene.rate_hz, events=events)
    window = reviewing(result)
    curating = window.review.curating
    until(lambda: curating.panel and curating.panel.order and curating.panel.is_settled)
    panel = curating.panel
    panel.select(panel.order[-2:])
    curating.keys.reject.trigger()
    panel.activity.order.setCurrentText(Order.RESPONSE)
    panel.select(panel.order[:1])
    window.review.viewer.timeline.go_to_marker(1)
    window.review.viewer.timeline.step(5)
    until(lambda: panel.session.is_saved and not curating.losses())
    picture_of(window).save(IMAGES / "neurons.png", optimize=True)
    window.close_without_asking()


def live_cells(folder: str) -> None:
    window = ready_window("sim-transim", folder)
    window.resize(*WINDOW_PX)
    window.docks["Experiment"].raise_()
    train = {"output": "stimulus", "start_s": 1.0, "duration_s": 0.3, "every_s": 4.0}
    finding = {"live_cells": "find", "find_cells_s": 10}
    window.setup.change({"rows": 256, "rate_hz": 20, "stimuli": [train], **finding})
    window.setup.stimuli.in_live.click()
    window.controls.live.click()
    until(lambda: window.setup.cells.is_unsaved)
    rule = {"cells": (1,), "above": 0.4, "output": "feedback", "duration_s": 0.2}
    window.setup.change({"rules": [rule]})
    window.setup.stimuli.in_live.click()
    wait(34)
    picture_of(window).save(IMAGES / "live-cells.png", optimize=True)
    window.close_without_asking()
    window.controller.session.wait_closed()


def slide_map(folder: str) -> None:
    window = ready_window("sim-cameras", folder)
    window.resize(*WINDOW_PX)
    for title in ("Experiment", "Map"):
        window.docks[title].raise_()
    window.resizeDocks([window.docks["Map"]], [MAP_WIDTH_PX], Qt.Orientation.Horizontal)
    window.setup.change({"positions": LISTED_POSITIONS})
    window.controls.record.click()
    until(lambda: not window.controller.mode.is_running)
    window.setup.positions.select([1])
    window.controls.live.click()
    wait(3)
    window.map.fit.click()
    wait(1)
    picture_of(window).save(IMAGES / "map.png", optimize=True)
    window.close_without_asking()
    window.controller.session.wait_closed()


def review(folder: str) -> None:
    scan, result = Path(folder, "cell.h5"), Path(folder, "cell.ome.tif")
    photonloom.record("sim-ism", scan, frames=1, settings={"z_slices": 3, "colours": "red,green"})
    photonloom.reconstruct(scan, result)
    window = reviewing(result)
    panel = window.review.viewer.panes[0].panel
    window.review.viewer.bar.set_mode(Mode.MAX)
    window.inspector.measure.tools[Tool.PROFILE].click()
    wait(1)
    start, end = (
        panel.canvas.mapFromScene(panel.view.mapViewToScene(QPointF(*each))) for each in FILAMENT_UM
    )
    screen = panel.canvas.viewport()
    QTest.mousePress(screen, Qt.MouseButton.LeftButton, pos=start)
    for place in ((start + end) / 2, end):
        wait(0.1)
        QTest.mouseMove(screen, place)
    QTest.mouseRelease(screen, Qt.MouseButton.LeftButton, pos=end)
    panel.leaveEvent(QEvent(QEvent.Type.Leave))
    wait(2)
    picture_of(window).save(IMAGES / "review.png", optimize=True)
    window.close_without_asking()


def main(folder: str) -> None:
    with live("sim-ism", folder, "ism") as window:
        viewer = window.inspector.viewer
        scanning = film(window, 10)
        viewer.bar.wipe.click()
        wiping = film(window, 14, lambda share: viewer.wipe.line.setValue(4.5 - 9 * share))
    with live("sim-transim", folder, "transim") as window:
        save_animation([scanning + wiping, film(window, 16)])
    with live("sim-cameras", folder, "cameras"):
        pass
    slide_map(folder)
    review(folder)
    lifetimes(folder)
    neurons(folder)
    live_cells(folder)


if __name__ == "__main__":
    apply_theme(QApplication([]))
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        Path("monday").mkdir()
        main("monday")
