"""Timing our own work, a command, and a peer in the environment that the first argument names."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

PEER = """
import sys, time, numpy as np, torch
{imports}
data = dict(np.load(sys.argv[1]))
if torch.cuda.is_available():
    torch.fft.fft2(torch.ones(8, 8, device="cuda"))
seconds = []
for call in {calls!r}:
    began = time.perf_counter()
    image = eval(call)
    seconds.append(time.perf_counter() - began)
np.savez(sys.argv[1], image=image, seconds=seconds)
"""


def peer(imports: str, call: str, **data: np.ndarray) -> tuple[float, np.ndarray]:
    (seconds,), image = peer_calls(imports, [call], **data)
    return seconds, image


def peer_calls(
    imports: str, calls: list[str], **data: np.ndarray
) -> tuple[list[float], np.ndarray]:
    """The seconds of each call, all in one process, and the last one's image."""
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "exchange.npz"), **data)
        script = PEER.format(imports=imports, calls=calls)
        done = subprocess.run([sys.argv[1], "-c", script, path], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-2000:]
        with np.load(path) as answer:
            return answer["seconds"].tolist(), answer["image"]


def timed(work: Callable[[], object], rounds: int = 5) -> float:
    seconds = []
    for _ in range(rounds):
        began_s = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - began_s)
    return statistics.median(seconds)


def beside(ours_s: float, peer_s: float) -> str:
    return f"{ours_s:.3g} s, peer {peer_s:.3g} s, {peer_s / ours_s:.0f} times"


def children_cpu_s() -> float:
    """The CPU time of all the child processes that have ended. Windows does not count it."""
    times = os.times()
    return times.children_user + times.children_system


def run_measured(*arguments: object, quiet: bool = False) -> tuple[float, float]:
    """Run a command; return its seconds and the peak resident GB of all its processes."""
    began_s, peak = time.monotonic(), 0
    command = [sys.executable, "-m", "photonloom", *map(str, arguments)]
    with psutil.Popen(command, stdout=subprocess.DEVNULL if quiet else None) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                family = (process, *process.children(recursive=True))
                peak = max(peak, sum(member.memory_info().rss for member in family))
            with suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
                process.wait(0.02 if quiet else 0.2)
    assert process.returncode == 0, command
    return time.monotonic() - began_s, peak / 1e9
