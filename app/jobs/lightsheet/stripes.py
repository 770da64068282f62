"""What is settled once for a file: the side and angles of its stripes, and the camera's offset."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acquisition.errors import FileError, SettingsError
from acquisition.files.series import Series
from app.jobs.abandoning import abandonable
from app.jobs.lightsheet.options import DestripeOptions
from app.jobs.lightsheet.sampling import sample_of, spread_places
from app.jobs.limits import check_fits
from app.jobs.request import Request
from reconstruction.lightsheet.destripe import LEAST_SIDE_PX, Destriper
from reconstruction.lightsheet.shadows.levels import share_below
from reconstruction.lightsheet.stripes import Stripes
from reconstruction.progress import OnProgress, Progress, nth_of

_EITHER_AXIS = ["left-right", "top-bottom"]
_CHANCE_SIGMAS = 6.0
_EVIDENCE_OF_CLEARNESS = 1.5  # for each factor of e
_SLICES_FOR_OFFSET = 32
_MOST_BELOW_OFFSET = 0.1
_BYTES_PER_PX = 80


def check_slice_size(series: Series) -> None:
    if min(series.shape.image) < LEAST_SIDE_PX:
        raise FileError(f"{series.path} is too small: slices need {LEAST_SIDE_PX} pixels each way")
    check_fits(series, _BYTES_PER_PX)


def destriper_for(series: Series, options: DestripeOptions, progress: Progress) -> Destriper:
    """What the options leave open is found in a sample of the slices."""
    check_slice_size(series)
    side = options.light_from
    stripes = Stripes(
        bool(side and "-" not in side), options.bright, options.wavy, options.strength
    )
    if side and options.angles_deg:
        return Destriper(side, options.angles_deg, stripes)
    sides = [side] if side else _EITHER_AXIS
    sample = sample_of(series, sides, progress.part(0, 0.5))
    candidates = [
        Destriper(side, options.angles_deg or sample.angles_deg[side], stripes) for side in sides
    ]
    if len(candidates) == 1:
        return candidates[0]

    def likeliest(on_progress: OnProgress) -> Destriper:
        evidence = [
            _evidence(each, sample.images, nth_of(on_progress, number, len(candidates)))
            for number, each in enumerate(candidates)
        ]
        # The network doubts faint stripes, which the spectrum may yet show clearly.
        sigmas = np.maximum([sample.clearness_sigmas[side] for side in sides], _CHANCE_SIGMAS)
        return candidates[np.argmax(evidence + _EVIDENCE_OF_CLEARNESS * np.log(sigmas))]

    return abandonable(likeliest, progress.part(0.5, 1))


def known_offset(series: Series, stated: float | None, z: int, channel: int) -> float | None:
    """What the camera reads in the dark, if the user or the recording says."""
    facts = series.provenance
    if stated is None and facts.dark_counts:
        stated = facts.dark_counts[z][channel]
    return None if stated is None else stated * facts.summed_frames


def check_offset(request: Request[Any], series: Series, stated: float | None) -> None:
    """A stated offset that is too high would turn shadows' dark parts darker still."""
    if stated is None:
        return
    offset = stated * series.provenance.summed_frames
    for place in spread_places(series, _SLICES_FOR_OFFSET):
        request.progress.heartbeat()
        images = series.finite(*place)
        if not images.any():
            continue
        if max(share_below(image, offset) for image in images) > _MOST_BELOW_OFFSET:
            request.warn(f"{series.path.name}: Much of it is darker than --offset, {stated:g}.")
        if images.max() >= offset:  # noise lifts some pixels above the true one
            return
    raise SettingsError(f"--offset is {stated:g}, but {series.path} is darker than that")


def _evidence(
    destriper: Destriper, sample: Sequence[NDArray[Any]], on_progress: OnProgress
) -> float:
    """For shadows at its clearest angle, in the sample as a whole."""
    clearest = replace(destriper, angles_deg=destriper.angles_deg[:1])
    found = []
    for number, image in enumerate(sample):
        on_progress(number / len(sample))
        found += clearest.find(image)
    # A slice with no shadows has no say.
    return float(np.logaddexp(0, [shadows.evidence for shadows in found]).sum()) / len(sample)
