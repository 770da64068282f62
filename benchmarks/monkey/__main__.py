"""A long session of the monkey, and its report."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from PySide6.QtWidgets import (
    QApplication,
)

from app.gui.application import apply_theme
from app.gui.garbage import collecting_on_this_thread
from benchmarks.monkey.session import play


@contextmanager
def spinning(count: int) -> Iterator[None]:
    """Processes that each keep a core busy, and leave when their input closes."""
    spin = "import os, sys, threading as t\n"
    spin += "t.Thread(target=lambda: (sys.stdin.read(), os._exit(0))).start()\nwhile True: pass"
    with ExitStack() as processes:
        for _ in range(count):
            command = [sys.executable, "-c", spin]
            processes.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE))
        yield


def main(
    rig: str = "sim-transim", actions: str = "2000", seed: str = "0", spinners: str = "2"
) -> None:
    apply_theme(QApplication([]))
    began_s = time.monotonic()
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
        spinning(int(spinners)),
        collecting_on_this_thread(),
    ):
        report = play(rig, int(actions), int(seed), Path(scratch))
    minutes = (time.monotonic() - began_s) / 60
    print(f"{rig} on {sys.platform}, {report.actions.total()} actions in {minutes:.1f} min")
    print(", ".join(f"{name} {count}" for name, count in report.actions.most_common()))
    print(f"longest wait for the window: {report.longest_wait_s:.2f} s ({report.slowest_action})")
    for title, times_s in (("", report.stops_s), (" after a kill", report.stops_after_kill_s)):
        longest_s = max(times_s, default=0)
        print(f"{len(times_s)} stops of a lit laser{title}, dark within {longest_s:.2f} s")
    print(*report.errors, sep="\n")
    sys.exit(bool(report.errors) or report.longest_wait_s >= 1)


if __name__ == "__main__":
    main(*sys.argv[1:])
