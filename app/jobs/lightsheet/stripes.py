"""What is settled once for a file: the side and angles of its stripes, and the camera's offset."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acquisition.errors import FileError
from acquisition.files.series import Series
from app.jobs.abandoning import abandonable
from app.jobs.gaps import fullest_time
from app.jobs.lightsheet.options import DestripeOptions
from app.jobs.limits import check_fits
from reconstruction.lightsheet.destripe import LEAST_SIDE_PX, Destriper
from reconstruction.lightsheet.directions import lit_from_left, middle_of, stripe_angles
from reconstruction.lightsheet.stripes import Stripes
from reconstruction.progress import OnProgress, Progress, nth_of

_SAMPLED_SLICES = 5
_BYTES_PER_PX = 80


def check_slice_size(series: Series) -> None:
    if min(series.shape.image) < LEAST_SIDE_PX:
        raise FileError(f"{series.path} is too small: slices need {LEAST_SIDE_PX} pixels each way")
    check_fits(series, _BYTES_PER_PX)


def sample_of(series: Series) -> list[NDArray[Any]]:
    """The middles of a few measured slices from within one time point."""
    check_slice_size(series)
    time = fullest_time(series)
    measured = np.flatnonzero(~series.blank[time].all(axis=1))
    if not len(measured):
        raise FileError(f"{series.path} holds only blank planes")
    shares = (np.arange(_SAMPLED_SLICES) + 0.5) / _SAMPLED_SLICES
    depths = measured[np.unique((shares * len(measured)).astype(int))].tolist()
    return [middle_of(series.finite(time, z)).sum(axis=0, dtype=np.float32) for z in depths]


def destriper_for(
    sample: Sequence[NDArray[Any]], options: DestripeOptions, progress: Progress
) -> Destriper:
    """What the options leave open is found in the sample."""
    if options.light_from:
        return _lit_from(options.light_from, sample, options, progress)

    def likeliest(on_progress: OnProgress) -> Destriper:
        evidence = {}
        for number, side in enumerate(("left-right", "top-bottom")):
            report = nth_of(on_progress, number, 2)
            destriper = _lit_from(side, sample, options, report)
            evidence[destriper] = _evidence(destriper, sample, report)
        return max(evidence, key=evidence.__getitem__)

    return abandonable(likeliest, progress)


def known_offset(series: Series, stated: float | None, z: int, channel: int) -> float | None:
    """What the camera reads in the dark, if the user or the recording says."""
    facts = series.provenance
    if stated is None and facts.dark_counts:
        stated = facts.dark_counts[z][channel]
    return None if stated is None else stated * facts.summed_frames


def describe_stripes(destriper: Destriper) -> str:
    angles = ", ".join(f"{angle:g}°" for angle in destriper.angles_deg)
    return f"Light from {destriper.side}, stripes sought at {angles}."


def _lit_from(
    side: str, sample: Sequence[NDArray[Any]], options: DestripeOptions, on_progress: OnProgress
) -> Destriper:
    angles_deg = options.angles_deg
    if not angles_deg:
        turned = [lit_from_left(image, side) for image in sample]
        angles_deg = tuple(stripe_angles(turned, on_progress))
    stripes = Stripes("-" not in side, options.bright, options.wavy, options.strength)
    return Destriper(side, angles_deg, stripes)


def _evidence(
    destriper: Destriper, sample: Sequence[NDArray[Any]], on_progress: OnProgress
) -> float:
    """For shadows at its clearest angle, in the sample as a whole."""
    clearest = replace(destriper, angles_deg=destriper.angles_deg[:1])
    found = []
    for image in sample:
        on_progress(1)
        found += clearest.find(image)
    return sum(shadows.evidence for shadows in found)
