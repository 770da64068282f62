"""What a user chooses of an ISM reconstruction. It imports nothing slow, so `--help` can."""

from dataclasses import dataclass

METHODS = {
    "s2ism": "s²ISM",
    "mid": "Multi-image deconvolution",
    "focus": "Focus-ISM",
    "apr": "Pixel reassignment",
    "confocal": "Confocal, closed pinhole",
    "sum": "Confocal, open pinhole",
}
DECONVOLVING = ("s2ism", "mid")
STOPPING_RULES = ("auto", "flux", "snr")
REGULARISERS = ("tikhonov", "tv", "l1", "consensus", "bm3d")


@dataclass(frozen=True)
class Recipe:
    method: str = "s2ism"
    iterations: int | str = "auto"
    exact: bool = False
    planes: int = 2
    upsample: bool = False
    regulariser: str | None = None
    strength: float | None = None
