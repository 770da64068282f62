"""How a run's frames reach the analyses, and its unfinished pictures and glimpses the window."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from acquisition.plan import Plan
from acquisition.preview import Frame, Piece
from app.processes.mailbox import MOST_KEPT, Mailbox
from app.viewing.slide.glimpses import Glimpser

# How far an analysis of every frame may fall behind before it skips some.
_BACKLOG_S = 2.0
_LEAST_BACKLOG_FRAMES = 8
_PIECES_BACKLOG_S = 30.0  # they wait while a strip is made, or the detector is calibrated
_MOST_BACKLOG_BYTES = 2**28
_GLIMPSES_KEPT = 32  # the window takes them all, forty times a second
_PLAN_BYTES = 100_000  # allowed for what travels with a frame's pixels


class Posted(NamedTuple):
    """What a preview passed on, and the number of its run. Later runs have higher numbers."""

    run: int
    content: Any


class LiveMail:
    """The mailboxes that a run writes to. They outlast the processes that use them."""

    def __init__(self, *, for_a_map: bool = False) -> None:
        self.frames = Mailbox()  # for the analyses
        self.pieces = Mailbox()  # for one that works on a frame while it is being taken
        self.unfinished = Mailbox()  # for the kind's panel, such as a scan so far
        self.glimpses = Mailbox()  # for the map of the slide
        self._glimpser = Glimpser() if for_a_map else None

    def begin_run(self, plan: Plan) -> None:
        if self._glimpser:
            self._glimpser.begin_run(plan)

    def post(self, run: int, content: object, keep_in: Path | None = None) -> None:
        """`keep_in` is a folder for the pictures that are made of its pieces."""
        posted = Posted(run, content)
        if isinstance(content, Frame):
            self.frames.put(posted, topic=content.source, keep=self._frames_to_keep(content))
            if self._glimpser and (glimpse := self._glimpser.glimpse(run, content)):
                self.glimpses.put(glimpse, keep=_GLIMPSES_KEPT)
        elif isinstance(content, Piece):
            piece = replace(content, keep_in=keep_in)
            self.pieces.put(Posted(run, piece), keep=_pieces_to_keep(piece))
        else:
            self.unfinished.put(posted)

    def wants_every_frame(self) -> bool:
        if self._glimpser and self._glimpser.wants_every_frame:
            return True
        return self.frames.every_message_wanted

    def remove(self) -> None:
        self.frames.remove()
        self.pieces.remove()
        self.unfinished.remove()
        self.glimpses.remove()

    def _frames_to_keep(self, frame: Frame) -> int:
        sources = math.ceil(len(frame.plan.geometry.streams) / len(frame.streams))
        fewest = 2 * sources * frame.plan.turns  # one of each to read, while the next is written
        if sources > 1:
            wanted = MOST_KEPT  # a fast camera must not push out a slow one's only frame
        elif self.frames.every_message_wanted:
            wanted = max(math.ceil(_BACKLOG_S / frame.plan.frame_period_s), _LEAST_BACKLOG_FRAMES)
        else:
            return fewest
        return max(_affordable(wanted, frame.nbytes), fewest)


def _pieces_to_keep(piece: Piece) -> int:
    wanted = math.ceil(_PIECES_BACKLOG_S / piece.plan.block_period_s)
    return max(_affordable(wanted, piece.nbytes), 2)


def _affordable(wanted: int, each_bytes: int) -> int:
    return min(wanted, _MOST_BACKLOG_BYTES // (each_bytes + _PLAN_BYTES), MOST_KEPT)
