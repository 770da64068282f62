"""How long jobs report their progress."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from acquisition.files.series import Series

# Called with the share done, from 0 to 1. It may raise to abandon the job.
OnProgress = Callable[[float], None]


def ignore_progress(share: float) -> None:
    """For callers that show none."""


def reporting(series: Series, on_progress: OnProgress) -> Series:
    """The same series, reporting how far through it each read is."""
    times, planes = series.shape[:2]

    def read(time: int, z: int) -> NDArray[Any]:
        images = series.read(time, z)
        on_progress((time * planes + z + 1) / (times * planes))
        return images

    return replace(series, read=read)
