"""The one line that says how a run is doing."""

import time
from collections import deque

from acquisition.files.disk import size_text
from acquisition.progress import Progress, State
from app.gui.widgets import WARNING_COLOUR, plain_label

_AVERAGED_S = 3.0


class Health:
    def __init__(self) -> None:
        self.label = plain_label()
        self.label.setToolTip(
            "Frame rate, buffer fill, frames lost, the picture's delay, and the disk."
        )
        self._history: deque[tuple[float, int, int]] = deque()
        self._delay_s: float | None = None

    def begin(self) -> None:
        self._history.clear()
        self._delay_s = None

    def note_picture(self, gathered_s: float) -> None:
        self._delay_s = time.time() - gathered_s

    def show(self, progress: Progress, frame_period_s: float) -> None:
        now_s, history = time.monotonic(), self._history
        history.append((now_s, progress.frames, progress.written_bytes))
        while len(history) > 2 and now_s - history[1][0] > _AVERAGED_S:
            history.popleft()
        then_s, frames, written = history[0]
        elapsed_s = max(now_s - then_s, 1e-3)
        # A slow scan ends too few frames in that time to be counted.
        slow = frame_period_s > _AVERAGED_S / 20 and progress.state is not State.WAITING
        rate_hz = 1 / frame_period_s if slow else (progress.frames - frames) / elapsed_s
        parts = [
            f"{rate_hz:.3g} frames/s",
            f"buffer {progress.ring_fill:.0%}",
            f"{progress.lost} lost",
        ]
        if self._delay_s is not None:
            parts.append(f"delay {self._delay_s:.2f} s")
        if progress.free_bytes is not None:
            speed = (progress.written_bytes - written) / elapsed_s / 1e6
            parts.append(f"disk {speed:.0f} MB/s, {size_text(progress.free_bytes)} free")
        self.label.setText("   ".join(parts))
        look = f"color: {WARNING_COLOUR}" * bool(progress.warning)
        if look != self.label.styleSheet():
            self.label.setStyleSheet(look)
