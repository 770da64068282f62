"""Child processes that behave the same on every system."""

import multiprocessing
import signal
import sys
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from typing import Any

import psutil

CONTEXT = multiprocessing.get_context("spawn")  # Windows has no other, and Qt cannot be forked


def start_child(name: str, work: Callable[..., None], *arguments: Any) -> BaseProcess:
    process = CONTEXT.Process(target=_main, args=(work, arguments), name=name, daemon=True)
    process.start()
    return process


def parent_is_alive() -> bool:
    parent = multiprocessing.parent_process()
    return parent is not None and parent.is_alive()


def yield_to_recording() -> None:
    """When cores are short, the recording and the window come first."""
    psutil.Process().nice(
        psutil.BELOW_NORMAL_PRIORITY_CLASS
        if sys.platform == "win32"
        else min(psutil.Process().nice() + 5, 19)
    )


def _main(work: Callable[..., None], arguments: tuple[Any, ...]) -> None:
    # Ctrl-C reaches the whole process group, but it is for the parent to end things in order.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    work(*arguments)
