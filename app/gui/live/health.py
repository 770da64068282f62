"""The one line that says how a run is doing."""

import time
from collections import deque
from typing import NamedTuple

from acquisition.files.disk import size_text
from acquisition.plan import Plan
from acquisition.progress import Progress, State
from app.gui.widgets import WARNING_COLOUR, plain_label

_AVERAGED_S = 3.0
_FEWEST_COUNTED_FRAMES = 20  # in that time; of a slower scan, the planned rate is shown
_SHORTEST_S = 1e-3


class _Reading(NamedTuple):
    time_s: float
    progress: Progress


class Health:
    """Keeps the last seconds of a run's progress, and shows its rates in a label."""

    def __init__(self) -> None:
        self.label = plain_label()
        self.label.setToolTip(
            "Frame rate, buffer fill, frames lost, the picture's delay, and the disk."
        )
        self._history: deque[_Reading] = deque()
        self._delay_s: float | None = None

    def begin(self) -> None:
        self._history.clear()
        self._delay_s = None

    def note_picture(self, gathered_s: float) -> None:
        self._delay_s = time.time() - gathered_s

    def show(self, progress: Progress, plan: Plan) -> None:
        now_s = time.monotonic()
        history = self._history
        history.append(_Reading(now_s, progress))
        while len(history) > 2 and now_s - history[1].time_s > _AVERAGED_S:
            history.popleft()
        then_s, earlier = history[0]
        elapsed_s = max(now_s - then_s, _SHORTEST_S)

        rate_hz = (progress.frames - earlier.frames) / elapsed_s
        is_slow = plan.frame_period_s > _AVERAGED_S / _FEWEST_COUNTED_FRAMES
        if is_slow and progress.state not in (State.WAITING, State.PAUSED):
            rate_hz = 1 / plan.frame_period_s
        rate = f"{rate_hz:.3g} frames/s"
        streams = plan.geometry.streams
        if len(streams) > 1 and any(stream.free_running for stream in streams):
            rate = f"slowest camera {rate}"
        parts = [rate, f"buffer {progress.ring_fill:.0%}", f"{progress.lost} lost"]
        if self._delay_s is not None:
            parts.append(f"delay {self._delay_s:.2f} s")
        if progress.free_bytes is not None:
            speed_mb_s = (progress.written_bytes - earlier.written_bytes) / elapsed_s / 1e6
            parts.append(f"disk {speed_mb_s:.0f} MB/s, {size_text(progress.free_bytes)} free")
        self.label.setText("   ".join(parts))
        look = f"color: {WARNING_COLOUR}" if progress.warning else ""
        if look != self.label.styleSheet():
            self.label.setStyleSheet(look)
