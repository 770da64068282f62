"""The real window, live for 30 s: how often a picture comes, and how fast the window answers.

python -m benchmarks.live_view [RIG [SETTING]]

A whole-number SETTING, such as rows, is changed ten times a second for the first five.
"""

import sys
import time

import numpy as np
from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QApplication

from app.gui.application import apply_theme
from app.gui.window import MainWindow
from app.live.pictures import ScanPicture, VolumePicture

SECONDS = 30


def main() -> None:
    application = QApplication([])
    apply_theme(application)
    window = MainWindow(sys.argv[1] if sys.argv[1:] else "sim-ism", {}, live=True)
    pictures: list[tuple[float, int, float]] = []
    beats_s: list[float] = []

    def note(message: object) -> None:
        if isinstance(message, ScanPicture | VolumePicture):
            if not pictures:
                QTimer.singleShot(1000 * SECONDS, window.close)
                for change in range(50 * len(sys.argv[2:])):
                    editor = window.settings.editors[sys.argv[2]]
                    QTimer.singleShot(100 * change, lambda box=editor: box.stepBy(-4))
            pictures.append((time.perf_counter(), message.number, message.delay_s))

    # A click waits for the event loop just as this timer does.
    heartbeat = QTimer(interval=10, timerType=Qt.TimerType.PreciseTimer)
    heartbeat.timeout.connect(lambda: beats_s.append(time.perf_counter()))
    heartbeat.start()
    window.session.received.connect(note)
    window.show()
    application.exec()

    shown_s, numbers, delays_s = np.array(pictures[1:]).T  # the first also calibrates
    waits_s = np.diff([beat for beat in beats_s if shown_s[0] < beat < shown_s[-1]])
    print(f"first picture after {pictures[0][0] - beats_s[0]:.1f} s")
    print(f"{len(numbers)} pictures of {numbers[-1] - numbers[0] + 1:.0f} frames")
    gaps_s = np.diff(shown_s)
    print(f"between pictures: mean {gaps_s.mean():.2f} s, most {gaps_s.max():.2f} s")
    print(f"from frame to picture: median {np.median(delays_s):.2f} s, most {delays_s.max():.2f} s")
    print(f"longest wait for the window: {1e3 * waits_s.max():.0f} ms")


if __name__ == "__main__":
    main()
