"""What is done to a file in the window: each view of it, a step, and each tool that measures."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from app.gui.measuring.shapes import Shape, Tool
from app.viewing.view import Mode
from benchmarks.live_view import wait
from benchmarks.viewer import SCREENS, Session

FILES = (
    "scan.h5",
    "lifetimes.h5",
    "left.ome.tif",
    "left.ome.zarr",
    "movie.ome.tif",
    "traces.h5",
    "tiles.ome.tif",
    "mosaic.ome.tif",
)
_CORNERS = np.array([(0.1, 0.2), (0.8, 0.9), (0.2, 0.7)])  # as shares of the picture


def time_viewing() -> None:
    """Of what the jobs have written."""
    for name in FILES:
        session = Session(Path(name).absolute(), SCREENS[0])
        actions = _actions(session)
        seconds = {"opening": session.opening_s}
        seconds |= {action: _until_settled(session, act) for action, act in actions.items()}
        print(f"  {name}:", ", ".join(f"{action} {s:.2f} s" for action, s in seconds.items()))
        session.end()


def _actions(session: Session) -> dict[str, Callable[[], object]]:
    viewer, inspector = session.viewer, session.window.inspector
    actions = {"a step": partial(viewer.timeline.step, 1), "auto": inspector.contrast.auto.click}
    series = session.window.review.series
    sides = np.multiply(series.shape.image, series.pixel_size_um or 1)
    sketch = inspector.measure.sketch_of(viewer.chosen_panel)
    for tool in Tool:
        corners = _CORNERS if tool is Tool.POLYGON else _CORNERS[:2]
        shape = Shape(1, tool, tuple(map(tuple, corners * sides)))
        actions[tool.value] = partial(sketch.put, shape)
    modes = viewer.bar.modes
    for index in range(modes.count()):
        mode = Mode(modes.itemData(index))
        actions[mode.value] = partial(viewer.bar.set_mode, mode)
    return actions


def _until_settled(session: Session, act: Callable[[], object]) -> float:
    while not _is_settled(session):
        wait(0.01)
    began_s = time.perf_counter()
    act()
    wait(0.001)
    while not _is_settled(session):
        wait(0.001)
    session.window.repaint()
    return time.perf_counter() - began_s


def _is_settled(session: Session) -> bool:
    return session.viewer.is_settled and session.window.inspector.is_settled
