"""Writing a recording as it arrives, and repairing one after a crash."""

import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple, Protocol

import h5py
import numpy as np
from numpy.typing import NDArray

from acquisition.accounting import Account, Outcome, Status
from acquisition.errors import FileError
from acquisition.files import hdf5
from acquisition.files.dark_levels import DarkLevel, store_dark_levels
from acquisition.files.disk import check_room, free_bytes
from acquisition.files.header import (
    GeometryOf,
    add_marker,
    add_shape,
    create_header,
    read_header,
    shapes_in,
    store_outcome,
    store_status,
)
from acquisition.files.point_table import name_rows
from acquisition.files.row_log import RowLog
from acquisition.files.signals import create_signals
from acquisition.plan import Plan, Segment
from acquisition.ring import Stamp

COMMIT_PERIOD_S = 0.4
NO_FRAME = -1  # in a marker that was made while none was being taken
_RESERVE_BYTES = 2_000_000  # for the indexes, journal and status that close a file


class Layout(Protocol):
    """How one kind of microscope's blocks lie in a recording."""

    def create(self, file: h5py.File) -> None:
        """Lay out a new file, with no frame in it."""

    def attach(self, file: h5py.File) -> None:
        """Write to this file from now on."""

    def append(
        self,
        stream: str,
        number: int,
        entry: hdf5.LogEntry,
        block: NDArray[np.uint16],
        packing: hdf5.Packing,
    ) -> None: ...

    def flush(self) -> None:
        """Bring the logs up to date, before a commit."""

    def settle(self) -> bool:
        """Tidy up what the end of a run left. Returns whether anything changed."""

    def repair(self) -> None:
        """Tidy up what a crash left, so that other programs can read the file."""


class Marker(NamedTuple):
    """An event that someone noted during a run."""

    frame: int
    time_s: float
    text: str


class _Shape(NamedTuple):
    """The group of a file that holds the frames of one plan."""

    group: h5py.Group
    plan: Plan
    layout: Layout
    rows: RowLog


class RecordingWriter:
    """Appends blocks and markers to a new recording. Use it from one thread at a time."""

    def __init__(self, path: Path, plan: Plan, segments: Sequence[Segment] | None = None) -> None:
        """`segments` are all of its points, if the file is to list them beforehand."""
        self._path = path
        layout = plan.geometry.layout(plan)
        try:
            hdf5.create(path, lambda file: _lay_out(file, plan, layout, segments))
        except OSError as error:
            raise self._write_error(error) from None
        self._transaction = hdf5.Transaction(path)
        self._shapes: list[_Shape] = []
        self._shape = self._attach(self._transaction.file, plan, layout)
        self.written_bytes = 0
        self.free_bytes = free_bytes(path)
        self._blocks = self._committed_blocks = 0
        self._marked = False
        self._committed_s = time.monotonic()

    def add_shape(self, plan: Plan) -> None:
        """For frames of another plan than the first. Shapes are numbered from 0."""
        group, layout = add_shape(self._transaction.file), plan.geometry.layout(plan)
        _lay_out(group, plan, layout, None)
        self._attach(group, plan, layout)

    def turn_to_shape(self, number: int) -> None:
        """Just after a commit. What follows is of that shape."""
        self._shape = self._shapes[number]

    def add_positions(self, names: Sequence[str]) -> None:
        self._shapes[0].rows.add(name_rows(names))

    def append(self, stream: str, stamp: Stamp, block: NDArray[np.uint16], *, hurry: bool) -> None:
        """`hurry` skips compression, which therefore can never cost a frame."""
        # Room for the rest of the frame, so that a full disk ends a scan between two frames.
        per_frame = self._shape.plan.geometry.blocks_per_frame
        blocks_left = per_frame - stamp.number % per_frame
        self.free_bytes = free_bytes(self._path)
        if self.free_bytes < blocks_left * block.nbytes + _RESERVE_BYTES:
            raise FileError(f"the disk of {self._path} is full")
        packing = hdf5.Packing.PLAIN
        if self._shape.plan.compress:
            packing = hdf5.Packing.SKIPPED if hurry else hdf5.Packing.DEFLATED
        frame = stamp.number // per_frame
        entry = hdf5.LogEntry(frame, stamp.time_s, stamp.arrival_s, stamp.segment)
        self._shape.layout.append(stream, stamp.number, entry, block, packing)
        if self._transaction.error:
            raise self._write_error(self._transaction.error)
        self._blocks += 1
        self.written_bytes += block.nbytes

    def mark(self, marker: Marker) -> None:
        add_marker(self._shape.group, *marker)
        self._marked = True

    def add_rows(self, rows: hdf5.Rows) -> None:
        self._shape.rows.add(rows)

    def add_dark_levels(self, levels: Mapping[str, DarkLevel]) -> None:
        """Once, by camera. They are committed with the next frames."""
        store_dark_levels(self._shape.group, levels)

    @property
    def commit_due(self) -> bool:
        is_time = time.monotonic() - self._committed_s > COMMIT_PERIOD_S
        if self._blocks == self._committed_blocks:
            return self._marked or (is_time and self._shape.rows.has_news)
        # Sooner at the start, so that even a run that fails at once keeps most of what it had.
        doubled = self._blocks >= 2 * self._committed_blocks
        return doubled or is_time

    def commit(self, account: Account) -> None:
        """Make all that was appended survive a crash."""
        self._committed_s = time.monotonic()
        self._commit(Outcome(Status.INTERRUPTED, account=account))
        self._committed_blocks = self._blocks
        self._marked = False

    def finish(self, outcome: Outcome) -> None:
        try:
            with closing(self._transaction):
                for shape in self._shapes:
                    store_status(shape.group, outcome)
                self._commit(outcome)
                if self._shape.layout.settle():
                    self._commit(outcome)
        except FileError as error:
            # The file is as of its last commit. Changing its status takes almost no room.
            reason = outcome.reason if outcome.status is Status.FAILED else str(error)
            failed = Outcome(Status.FAILED, reason, outcome.account)
            with closing(hdf5.Transaction(self._path)) as retry:
                if self._shape is self._shapes[0]:
                    store_outcome(retry.file, self._shape.plan, failed)
                store_status(retry.file, failed)
                retry.commit()
            raise

    def _attach(self, group: h5py.Group, plan: Plan, layout: Layout) -> _Shape:
        layout.attach(group)
        self._shapes.append(_Shape(group, plan, layout, RowLog(group)))
        return self._shapes[-1]

    def _commit(self, outcome: Outcome) -> None:
        shape = self._shape
        shape.layout.flush()
        shape.rows.flush()
        self._shapes[0].rows.flush()
        store_outcome(shape.group, shape.plan, outcome)
        try:
            self._transaction.commit()
        except OSError as error:
            raise self._write_error(error) from None

    def _write_error(self, error: OSError) -> FileError:
        return FileError(f"cannot write {self._path}: {error.strerror}")


def _lay_out(
    group: h5py.Group, plan: Plan, layout: Layout, segments: Sequence[Segment] | None
) -> None:
    create_header(group, plan, segments)
    create_signals(group, plan.signals)
    layout.create(group)


def check_recordable(path: Path, plan: Plan) -> None:
    check_new_recording(path)
    plan.geometry.check_recordable()
    check_fits_on_disk(path, plan)


def check_new_recording(path: Path) -> None:
    if path.suffix.lower() not in (".h5", ".hdf5"):
        raise FileError(f"cannot record to {path}: recordings are HDF5, so end the name in .h5")
    if path.exists():
        raise FileError(f"{path} already exists, and a recording never replaces a file")
    check_room(path, 0)


def check_fits_on_disk(path: Path, plan: Plan) -> None:
    samples = len(plan.signals.inputs) * plan.signals.input_rate_hz * plan.frame_period_s
    frame_bytes = plan.bytes_per_frame + round(samples) * np.float32().nbytes
    check_room(path, (plan.frames or 1) * frame_bytes + _RESERVE_BYTES)


def repair(path: Path, geometry_of: GeometryOf) -> None:
    """Settle an interrupted or failed recording in one commit."""
    try:
        with closing(hdf5.Transaction(path)) as transaction:
            for group in shapes_in(transaction.file):
                plan = read_header(group, path, geometry_of).plan
                layout = plan.geometry.layout(plan)
                layout.attach(group)
                layout.repair()
            transaction.commit()
    except OSError as error:
        raise FileError(f"cannot recover {path}: {error.strerror or error}") from None
