"""What autofocus needs from a kind of microscope, and what it finds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from acquisition.errors import SettingsError
from acquisition.optics import KnownOptics
from acquisition.plan import Plan
from acquisition.preview import Frame
from acquisition.settings import Settings
from reconstruction.focusing.scores import Score

_SMALLEST_SIDE_PX = 32  # less cannot tell a spot from the blur of one outside the field


@dataclass(frozen=True, kw_only=True)
class FoundFocus:
    """Where autofocus left the focus, and the curve that shows why.

    Attributes:
        focus_um: The best focus, or None if none was found and the focus is where it was.
        message: What was found, or why nothing was, as a sentence.
        depths_um: The focus of each frame, in the order in which they were taken.
        scores: How well each of those frames was focused. More is better.
        frames: How many frames were taken.
        light_frames: Their light, in frames of the given settings. An ISM takes smaller ones.
    """

    focus_um: float | None
    message: str
    depths_um: tuple[float, ...] = field(default=(), repr=False)
    scores: tuple[float, ...] = field(default=(), repr=False)
    frames: int = 0
    light_frames: float = 0.0


@dataclass(frozen=True, kw_only=True)
class FocusGauge:
    """How one kind of microscope takes the frames of a sweep, and scores them."""

    settings: Settings
    score: Callable[[Frame], Sequence[Score]]  # one for each plane
    step_um: float | None  # the longest that cannot miss a peak, if the optics are known
    planes_um: tuple[float, ...] = (0.0,)  # how far beyond the focus each plane lies
    light_share: float = 1.0  # of one of its frames, in frames of the user's settings
    least_score: float = 0.0  # a lower peak is not a focus


MakeGauge = Callable[[Settings, Plan], FocusGauge]  # from one point's settings, and their plan


def depth_of_field_um(optics: KnownOptics, pixel_um: float = 0.0) -> float | None:
    """The axial width of the PSF at half its height, plus the defocus that blurs by a pixel."""
    na, index, emission_nm = optics.na, optics.refractive_index, optics.emission_nm
    if na is None or index is None or emission_nm is None:
        return None
    axial_aperture = index - math.sqrt(max(index**2 - na**2, 0))
    return 0.88 * emission_nm / 1e3 / axial_aperture + pixel_um * index / na


def check_picture(shape: tuple[int, int]) -> None:
    """Refuse a camera's picture (rows, columns) that is too small to focus by."""
    if min(shape) < _SMALLEST_SIDE_PX:
        raise SettingsError(
            f"autofocus needs pictures of at least {_SMALLEST_SIDE_PX} pixels a side, "
            f"not {shape[0]} by {shape[1]}"
        )
