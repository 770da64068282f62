"""The loops of a run's threads, which take its data from the sources to the file and preview."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from acquisition.accounting import Ledger
from acquisition.errors import AcquisitionError
from acquisition.files.dark_levels import DarkLevel
from acquisition.files.hdf5 import Rows
from acquisition.files.writer import NO_FRAME, Marker, RecordingWriter
from acquisition.microscope import Arrival, Source
from acquisition.plan import Plan, Segment
from acquisition.preview import MakePreview
from acquisition.ring import Ring, RingFull

STALL_S = 3.0  # silence, beyond two block periods, after which a source is given up
_POLL_S = 0.01
_READ_TIMEOUT_S = 0.05
_SHORT_READ_TIMEOUT_S = 0.001  # once a point's blocks are in, and the next point may be waiting
_PREVIEW_PERIOD_S = 0.04
_HURRY_FROM_FILL = 0.2  # of a ring, above which the writer skips compression

_log = logging.getLogger("photonloom")


class Start(NamedTuple):
    """A point whose clock has started."""

    segment: int  # its number
    point: Segment
    time_s: float


class Flow:
    """The run gives `read`, `write` and `show` their threads, and steers them by the attributes."""

    def __init__(
        self, plan: Plan, ledger: Ledger, rings: dict[str, Ring], *, is_recorded: bool = False
    ) -> None:
        self._plan = plan
        self._is_recorded = is_recorded
        self.ledger = ledger
        self.rings = rings
        self.markers: deque[Marker] = deque()  # with their times on the computer's clock
        self._rows: deque[Rows] = deque()
        self.dark_levels: dict[str, DarkLevel] = {}  # by camera, until they are written
        self.started_s = 0.0  # from which the recording's times count
        self.drain_until_s = math.inf  # after which a source that lags behind is no longer read
        # Until then, a source that has sent all its blocks is watched for more.
        self.listen_until_s = math.inf
        self.arrival = threading.Event()  # set for each block
        self.sources_done = threading.Event()

    def keep(self, rows: Rows) -> None:
        """In the recording, if there is one."""
        if self._is_recorded:
            self._rows.append(rows)

    def read(
        self, source: Source, first_block: int, start: Start, on_all: Callable[[], None]
    ) -> None:
        """The blocks of one point. `on_all` is called once the last of them is in."""
        rings = self.rings
        ledger = self.ledger
        free_running = {each.name for each in self._plan.geometry.streams if each.free_running}
        patience_s = STALL_S + 2 * self._plan.block_period_s
        heard_s = dict.fromkeys(source.streams, time.perf_counter())
        has_all = False
        while True:
            timeout_s = _SHORT_READ_TIMEOUT_S if has_all else _READ_TIMEOUT_S
            arrival = source.read(lambda stream: rings[stream].lend(), timeout_s)
            now_s = time.perf_counter()
            if arrival:
                frames_before = arrival.number // self._plan.geometry.blocks_per_frame
                time_s = start.time_s + (frames_before * self._plan.frame_period_s + arrival.late_s)
                arrival = arrival._replace(number=first_block + arrival.number)
                admitted = ledger.admit(arrival.stream, arrival.number, arrival.saturated_bins)
                if admitted:
                    self._publish(arrival, now_s - self.started_s, time_s, start)
                if admitted or arrival.stream in free_running:
                    heard_s[arrival.stream] = now_s
            if not has_all and all(map(ledger.has_all, source.streams)):
                has_all = True
                on_all()
            silent = [name for name in source.streams if now_s - heard_s[name] > patience_s]
            if not ledger.closed:
                if silent:
                    raise AcquisitionError(f"{silent[0]} sent no data for {patience_s:.0f} s")
            elif now_s > self.drain_until_s:
                return
            # Reading on until a pause is what reveals frames beyond the last trigger.
            elif has_all and now_s < min(
                self.listen_until_s, max(heard_s.values()) + _READ_TIMEOUT_S
            ):
                continue
            elif all(name in silent or not (arrival or ledger.awaits(name)) for name in heard_s):
                break
        for name in silent:
            # One missing frame is a gap. A whole point and more is a camera that does not fire.
            if (missing := ledger.missing_at_end(name)) > 1 and not ledger.has(name, first_block):
                raise AcquisitionError(
                    f"{name} sent no frame for {missing} triggers in a row: check its trigger cable"
                )

    def _publish(self, arrival: Arrival, arrival_s: float, time_s: float, start: Start) -> None:
        stream = arrival.stream
        try:
            self.rings[stream].publish(
                arrival.number, arrival_s, time_s, start.segment, start.point
            )
        except RingFull:
            rate_mb_s = self._plan.bytes_per_frame / self._plan.frame_period_s / 1e6
            raise AcquisitionError(
                f"the disk did not keep up with {rate_mb_s:.0f} MB/s: "
                f"the buffer of {stream} overflowed"
            ) from None
        self.arrival.set()

    def write(self, writer: RecordingWriter) -> None:
        while True:
            last_round = self.sources_done.is_set()
            idle = True
            for stream, ring in self.rings.items():
                if waiting := ring.oldest():
                    writer.append(stream, *waiting, hurry=ring.fill > _HURRY_FROM_FILL)
                    ring.release()
                    idle = False
            if self.dark_levels:
                writer.add_dark_levels(self.dark_levels)
                self.dark_levels = {}
            while self.markers and (self.started_s or last_round):
                writer.mark(self._timed(self.markers.popleft()))
            while self._rows:
                writer.add_rows(self._rows.popleft())
            if writer.commit_due:
                writer.commit(self.ledger.account())
            if idle and last_round:
                return
            if idle:
                self.sources_done.wait(_POLL_S)

    def _timed(self, marker: Marker) -> Marker:
        """With its time counted from the start, so negative if it came before the trigger."""
        time_s = marker.time_s - self.started_s if self.started_s else 0.0
        if marker.frame != NO_FRAME:
            time_s = max(time_s, 0.0)
        return marker._replace(time_s=time_s)

    def show(self, make_preview: MakePreview) -> None:
        """A preview that fails is tried again, and never ends the run."""
        preview = None
        last_round = logged = False
        while not last_round:
            last_round = self.sources_done.wait(_PREVIEW_PERIOD_S)
            try:
                preview = preview or make_preview(self._plan, self.rings)
                preview.update()
            except BaseException:
                if not logged:
                    _log.exception("the preview failed, and the run goes on")
                logged = True
