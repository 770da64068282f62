"""From a striped stack to a clean one, a slice at a time."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acquisition.errors import FileError
from acquisition.files.series import Series
from app.jobs.abandoning import abandonable
from app.jobs.gaps import fullest_time
from app.jobs.lightsheet.options import DestripeOptions
from app.jobs.limits import check_fits
from app.jobs.report import Report
from app.jobs.request import STACKS, Request
from reconstruction.filters import as_type
from reconstruction.lightsheet.destripe import LEAST_SIDE_PX, Destriper
from reconstruction.lightsheet.directions import EVIDENT_SIGMAS, lit_from_left, stripe_angles
from reconstruction.lightsheet.shadows import Stripes
from reconstruction.progress import Progress

_SAMPLED_SLICES = 5
_BYTES_PER_PX = 80


def destripe(request: Request[DestripeOptions]) -> Report:
    options = request.options
    with ExitStack() as files:
        series = files.enter_context(request.open(usual=STACKS))
        mask = None
        if options.mask:
            mask = files.enter_context(request.open(options.mask, usual=STACKS))
            if mask.shape.image != series.shape.image and series.provenance.crop:
                mask = request.cropped(mask)
            _check_mask(mask, series)
        looking = request.setting_up(1 / (1 + series.shape.t * series.shape.z))
        destriper = destriper_for(sample_of(series), options, looking)

        def read(time: int, z: int) -> NDArray[Any]:
            kept = _kept(mask, z)
            clean = []
            for channel, image in enumerate(series.finite(time, z)):
                progress = request.plane_progress.nth(channel, series.shape.channel)
                work = partial(destriper, image, kept)
                # In a preview, abandoned work would run beside the next slice's.
                clean.append(work(progress) if request.on_demand else abandonable(work, progress))
            return as_type(np.stack(clean), series.dtype)

        found = options.model_dump() | {
            "method": "destripe",
            "solver": options.method,
            "light_from": destriper.side,
            "angles_deg": destriper.angles_deg,
            "mask": options.mask.name if options.mask else None,
        }
        return request.write(series.with_images(read), Report(found, describe_stripes(destriper)))


def check_slice_size(series: Series) -> None:
    if min(series.shape.image) < LEAST_SIDE_PX:
        raise FileError(f"{series.path} is too small: slices need {LEAST_SIDE_PX} pixels each way")
    check_fits(series, _BYTES_PER_PX)


def sample_of(series: Series) -> list[NDArray[Any]]:
    """A few measured slices from within one time point."""
    check_slice_size(series)
    time = fullest_time(series)
    measured = np.flatnonzero(~series.blank[time].all(axis=1))
    if not len(measured):
        raise FileError(f"{series.path} holds only blank planes")
    shares = (np.arange(_SAMPLED_SLICES) + 0.5) / _SAMPLED_SLICES
    depths = measured[np.unique((shares * len(measured)).astype(int))].tolist()
    return [series.finite(time, z).sum(axis=0, dtype=np.float32) for z in depths]


def destriper_for(
    sample: Sequence[NDArray[Any]], options: DestripeOptions, progress: Progress
) -> Destriper:
    """What the options leave open is found in the sample."""
    sides = [options.light_from] if options.light_from else ["left-right", "top-bottom"]
    angles_deg = {}
    sigmas = {}
    for number, side in enumerate(sides):
        turned = [lit_from_left(image, side) for image in sample]
        angles_deg[side], sigmas[side] = stripe_angles(turned, progress.nth(number, len(sides)))
    side = max(sides, key=lambda side: sigmas[side])
    evident = sigmas[side] > EVIDENT_SIGMAS or options.wavy or options.strength > 1
    one_sided = "-" not in side
    return Destriper(
        side=side,
        angles_deg=options.angles_deg or tuple(angles_deg[side]),
        stripes=Stripes(one_sided, options.bright, options.wavy, options.strength, evident),
        network=options.method == "leonardo",
    )


def describe_stripes(destriper: Destriper) -> str:
    angles = ", ".join(f"{angle:g}°" for angle in destriper.angles_deg)
    return f"Light from {destriper.side}, stripes at {angles}."


def _check_mask(mask: Series, series: Series) -> None:
    if mask.shape.image != series.shape.image or mask.shape.z not in (1, series.shape.z):
        raise FileError(f"{mask.path} must have the shape of one slice of {series.path}, or of all")


def _kept(mask: Series | None, z: int) -> NDArray[np.bool_] | None:
    """The pixels of that slice that are to stay as they are."""
    if mask is None:
        return None
    return mask.read(0, z % mask.shape.z)[0] != 0
