"""The lines that the live reconstruction holds on to, within a bound on their memory."""

import itertools
from collections import deque
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from app.kinds.ism.preview import ScanLines


class HeldScan:
    """One scan, as far as its lines have come. Some may never come."""

    def __init__(self, first: ScanLines) -> None:
        self.number = first.number
        self.plan = first.plan
        self.shape = (first.scan_lines, first.counts.shape[1])
        self.newest = first
        self.pieces: deque[ScanLines] = deque()
        self.nbytes = 0
        self.has_line = np.zeros(first.scan_lines, bool)
        self.lines_passed = 0  # none of these is still to come

    @property
    def is_whole(self) -> bool:
        return bool(self.has_line.all())

    @property
    def place(self) -> object:
        point = self.plan.point
        return point.position, point.z_slice, point.colour, point.light

    def add(self, piece: ScanLines) -> None:
        self.newest = piece
        self.pieces.append(piece)
        self.nbytes += piece.nbytes
        self.has_line[piece.lines] = True
        self.lines_passed = piece.lines.stop

    def forget_first_lines(self) -> None:
        piece = self.pieces.popleft()
        self.nbytes -= piece.nbytes
        self.has_line[piece.lines] = False


def summed_counts(scans: Sequence[HeldScan], lines: slice) -> NDArray[np.float32]:
    """The counts (y, x, element) in those lines, which all the scans must have."""
    _, columns, elements = scans[-1].newest.counts.shape
    counts = np.zeros((lines.stop - lines.start, columns, elements), np.float32)
    for piece in itertools.chain.from_iterable(scan.pieces for scan in scans):
        first, stop = max(piece.lines.start, lines.start), min(piece.lines.stop, lines.stop)
        if first < stop:
            own = piece.counts[first - piece.first_line : stop - piece.first_line]
            counts[first - lines.start : stop - lines.start] += own
    return counts


class HeldScans:
    """The scan under way, and the last `depth` whole ones of one place, as far as they fit."""

    def __init__(self, depth: int, most_bytes: float) -> None:
        self._depth = depth
        self._most_bytes = most_bytes
        self._whole: deque[HeldScan] = deque(maxlen=depth)
        self._growing: HeldScan | None = None

    def take(self, piece: ScanLines) -> None:
        scan = self._growing
        if scan and scan.number != piece.number:
            scan.lines_passed = len(scan.has_line)
        if scan is None or scan.number != piece.number:
            scan = self._growing = HeldScan(piece)
        scan.add(piece)
        if scan.is_whole:
            if self._whole and self._whole[-1].place != scan.place:
                self._whole.clear()
            self._whole.append(scan)
            self._growing = None
        self._keep_within_bounds()

    def next_after(self, number: int) -> list[HeldScan]:
        """The scan to work on next, last among those to be summed; or none.

        That is the newest whole one, and the one under way only once that has been done.
        """
        whole = list(self._whole)
        if whole and whole[-1].number > number:
            return whole
        growing = self._growing
        if growing is None or growing.number <= number:
            return []
        same_place = [scan for scan in whole if scan.place == growing.place]
        return [*same_place, growing][-self._depth :]

    def pieces(self) -> list[ScanLines]:
        return [piece for scan in self._all() for piece in scan.pieces]

    def _all(self) -> list[HeldScan]:
        return [*self._whole, self._growing] if self._growing else [*self._whole]

    def _keep_within_bounds(self) -> None:
        """The oldest lines go first, so even a scan too large to hold is made as it passes."""
        while sum(scan.nbytes for scan in self._all()) > self._most_bytes:
            oldest, *others = self._all()
            if others:
                self._whole.popleft()
            elif oldest is self._growing and len(oldest.pieces) > 1:
                oldest.forget_first_lines()
            else:
                return
