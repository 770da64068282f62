"""What holding needs from each kind of microscope."""

from collections.abc import Callable
from dataclasses import dataclass

from acquisition.accessories import Shift
from acquisition.errors import SettingsError
from acquisition.preview import Frame
from reconstruction.filters import Image
from reconstruction.holding.evidence import FocusGauge

LEAST_SIDE_PX = 24  # of a picture


@dataclass(frozen=True, kw_only=True)
class Sight:
    """How a kind's frames are judged."""

    # A small picture (channel, y, x) of a frame, or None if it is from another camera.
    picture_of: Callable[[Frame], Image | None]
    pixel_um: tuple[float, float]  # of those pictures
    tolerance: Shift  # how well the specimen is to be held
    gauge: FocusGauge | None  # None unless the focus is held
    least_likeness: float = 0.8  # of the best so far, below which the reference is renewed
    may_look: bool = True  # whether frames may be taken that are not recorded
    knows_scale: bool = True  # else `pixel_um` is made up, and the stage must not move

    @property
    def span_um(self) -> float:
        """How far in focus a second reference is to be from the first, or 0 if none is needed."""
        return self.gauge.span_um if self.gauge else 0.0


def middle(size: int, most: int) -> slice:
    """The central pixels along an axis."""
    first = max(size - most, 0) // 2
    return slice(first, first + min(size, most))


def check_size(shape: tuple[int, ...], binning: int) -> None:
    """Refuse frames (y, x) whose pictures would show too little."""
    least_px = LEAST_SIDE_PX * binning
    if min(shape) < least_px:
        rows, columns = shape
        raise SettingsError(
            f"hold_focus and hold_position need frames of at least {least_px} pixels a side at "
            f"this pixel size, but these have {rows} rows of {columns}"
        )
