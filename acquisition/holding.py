"""What a run needs from whoever holds its focus and field, and what it offers them."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from acquisition.accessories import Positions, Shift
from acquisition.points import Index
from acquisition.preview import Frame

# Takes one frame that is not recorded, in the first colour, so far from a visit's centre.
# It gives a Frame for each source, or none if that is out of the focus's travel or the run ends.
Look = Callable[[Shift], list[Frame]]


class Visit(NamedTuple):
    """A point that is about to be taken, or to go on after a break."""

    at: Index
    centre: Positions  # of its position's stack, with every correction so far
    due_s: float  # its frames begin no sooner


class Holder(Protocol):
    """Finds corrections. The run bounds, makes and records them. No two calls overlap.

    All its times, those of its frames too, are on the clock of `time.perf_counter`, because a look
    may come before the recording's clock has started.
    """

    def before(self, visit: Visit, look: Look | None) -> Shift:
        """The step by which that position is to move. There is no `look` before a trigger."""

    def see(self, frame: Frame) -> bool:
        """It gets the newest frames, and each point's last. True asks for a break in the point."""

    def note_move(self, position: int | None, step: Shift) -> None:
        """The user has moved that position, or all. What comes next is to be held."""

    @property
    def warnings(self) -> list[str]:
        """Sentences. Each is stored once."""
