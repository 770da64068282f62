"""A preallocated ring of blocks: one producer, one consumer, any number of onlookers."""

import math
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import psutil
from numpy.typing import NDArray

from acquisition.errors import SettingsError
from acquisition.plan import Plan, Segment

PAGE_BYTES = 4096
_RECORDING_RING_S = 1.6
_LIVE_RING_S = 0.5
_MOST_SPARE_BYTES = 500_000_000
_FEWEST_SLOTS = 4
_SHARE_OF_FREE_MEMORY = 1 / 3


def aligned_blocks(count: int, shape: tuple[int, ...]) -> list[NDArray[np.uint16]]:
    """Each starts on a memory page, so that it can go to disk without being copied."""
    size = 2 * math.prod(shape)
    stride = math.ceil(size / PAGE_BYTES) * PAGE_BYTES
    memory = np.empty(count * stride + PAGE_BYTES, np.uint8)
    memory.fill(0)  # the system hands out pages on first use, which must not be mid-run
    starts = range(-memory.ctypes.data % PAGE_BYTES, count * stride, stride)
    return [memory[at : at + size].view(np.uint16).reshape(shape) for at in starts]


class RingFull(Exception):
    """The consumer still holds every slot."""


@dataclass(frozen=True)
class Stamp:
    """Which block a slot holds, and when it came."""

    position: int  # how many blocks entered the ring before this one
    number: int  # the trigger, or the block's place in the scan
    arrival_s: float
    time_s: float  # when its frame began, on the run's clock
    segment: int = 0  # the number of its point
    point: Segment | None = None


class Ring:
    """The blocks of one stream, on their way from a source to the writer.

    With `keep_all`, a block stays until the consumer releases it; without, it is overwritten.
    Onlookers copy without holding anything, and learn afterwards whether the copy is whole, so
    they can never hold up the producer or the consumer.
    """

    def __init__(self, block_shape: tuple[int, ...], capacity: int, *, keep_all: bool) -> None:
        self.capacity = capacity
        self._keep_all = keep_all
        # One slot more than the capacity, so a device always has one to wait on.
        self._slots = aligned_blocks(capacity + 1, block_shape)
        self._stamps: dict[int, Stamp] = {}
        self._published = 0
        self._released = 0
        self._lock = threading.Lock()

    @property
    def fill(self) -> float:
        """The share of the ring that waits for the consumer."""
        return (self._published - self._released) / self.capacity

    def lend(self) -> NDArray[np.uint16]:
        """The slot to fill next; the same one until it is published."""
        return self._slot(self._published)

    def publish(
        self,
        number: int,
        arrival_s: float,
        time_s: float = 0.0,
        segment: int = 0,
        point: Segment | None = None,
    ) -> None:
        with self._lock:
            if self._published - self._released == self.capacity:
                raise RingFull
            stamp = Stamp(self._published, number, arrival_s, time_s, segment, point)
            self._stamps[self._published] = stamp
            self._stamps.pop(self._published - self.capacity, None)
            self._published += 1
            if not self._keep_all:
                self._released = self._published

    def oldest(self) -> tuple[Stamp, NDArray[np.uint16]] | None:
        """The consumer's next block, valid until `release`."""
        with self._lock:
            if self._released == self._published:
                return None
            return self._stamps[self._released], self._slot(self._released)

    def release(self) -> None:
        with self._lock:
            self._released += 1

    def stamps(self) -> list[Stamp]:
        """The blocks that an onlooker can still copy, oldest first."""
        with self._lock:
            return list(self._stamps.values())

    def copy(self, stamp: Stamp) -> NDArray[np.uint16] | None:
        """That block, or None if the producer has come round to its slot."""
        block = self.look(stamp).copy()
        return block if self.holds(stamp) else None

    def look(self, stamp: Stamp) -> NDArray[np.uint16]:
        """That block itself. What was read of it is good only if the ring still `holds` it."""
        return self._slot(stamp.position)

    def holds(self, stamp: Stamp) -> bool:
        with self._lock:
            return stamp.position in self._stamps

    def _slot(self, position: int) -> NDArray[np.uint16]:
        return self._slots[position % len(self._slots)]


def rings_for(plan: Plan, *, keep_all: bool) -> dict[str, Ring]:
    """One for each stream, as long as the run needs and the memory allows."""
    streams = plan.geometry.streams
    span_s = _RECORDING_RING_S if keep_all else _LIVE_RING_S
    wanted = math.ceil(span_s / plan.block_period_s)
    slot_bytes = sum(stream.block_bytes for stream in streams)
    if plan.geometry.exposure_s and any(stream.free_running for stream in streams):
        # Such a camera may ignore the rate that it was asked for, and run as fast as it can.
        at_fastest = math.ceil(span_s / plan.geometry.exposure_s)
        wanted = max(wanted, min(at_fastest, _MOST_SPARE_BYTES // slot_bytes))
    if plan.blocks:
        # A ring that holds the whole run twice over needs no more, and never looks nearly full.
        wanted = min(wanted, 2 * plan.blocks)
    affordable = int(psutil.virtual_memory().available * _SHARE_OF_FREE_MEMORY / slot_bytes)
    if affordable < _FEWEST_SLOTS:
        raise SettingsError(f"too little free memory to buffer blocks of {slot_bytes / 1e6:.0f} MB")
    capacity = max(_FEWEST_SLOTS, min(wanted, affordable))
    with ThreadPoolExecutor() as pool:  # the system takes seconds to hand out a fresh gigabyte
        rings = {
            stream.name: pool.submit(Ring, stream.block_shape, capacity, keep_all=keep_all)
            for stream in streams
        }
    return {name: ring.result() for name, ring in rings.items()}
