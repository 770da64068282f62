"""Keeping Python's collection of garbage on the window's thread."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from pyqtgraph.util.garbage_collector import GarbageCollector

_PERIOD_S = 0.1


@contextmanager
def sparing_what_exists() -> Iterator[None]:
    """Collections skip it. Going through every module would freeze the window again and again."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


@contextmanager
def collecting_on_this_thread() -> Iterator[None]:
    """And only from a timer. Otherwise the window and its Stop button can freeze for good.

    Freeing a slot takes one of Qt's locks and then calls Python. On another thread that waits for
    the window's, which takes the two locks the other way round. On this one it may set off a
    collection that frees another slot, and so waits for itself.
    """
    collector = GarbageCollector(_PERIOD_S)
    try:
        yield
    finally:
        collector.timer.stop()
        del collector
        gc.collect()  # now, or else in the midst of the next call to Qt
        gc.enable()
