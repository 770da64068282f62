"""From a striped stack to a clean one, a slice at a time."""

from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acquisition.errors import FileError
from acquisition.files.series import Series
from app.jobs.abandoning import abandonable
from app.jobs.lightsheet.neighbours import Given, StackDestriper
from app.jobs.lightsheet.options import DestripeOptions
from app.jobs.lightsheet.outcomes import direction_of
from app.jobs.lightsheet.stripes import check_offset, destriper_for, known_offset
from app.jobs.report import Report
from app.jobs.request import STACKS, Request
from reconstruction.filters import as_type
from reconstruction.flat_areas import Mask
from reconstruction.lightsheet.destripe import Destriper, known_pixels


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
        destriper = destriper_for(series, options, looking)
        check_offset(request, series, options.offset)
        given = Given(partial(_kept, mask), partial(known_offset, series, options.offset))

        found = options.model_dump() | {
            "method": "destripe",
            "solver": options.method,
            "light_from": destriper.side,
            "angles_deg": destriper.angles_deg,
            "mask": options.mask.name if options.mask else None,
        }
        report = Report(found, f"Stripes sought {direction_of(destriper)}.")
        if options.method == "leonardo":
            fitted = partial(_by_leonardo, request, series, destriper, given)
            return request.write(series.with_images(fitted), report)

        with StackDestriper(series, destriper, given, in_order=not request.on_demand) as stack:
            clean = stack.series(lambda: request.plane_progress)
            request.write(clean, report)
            return Report(found | stack.outcomes.found, stack.outcomes.remarks)


def _by_leonardo(
    request: Request[DestripeOptions],
    series: Series,
    destriper: Destriper,
    given: Given,
    time: int,
    z: int,
) -> NDArray[Any]:
    # Imported here because PyTorch is slow to import.
    from reconstruction.lightsheet.leonardo.destriper import LeonardoDestriper

    options = request.options
    fit = LeonardoDestriper(
        destriper.side,
        destriper.angles_deg,
        destriper.stripes,
        options.wedge_deg,
        options.kernel_px,
    )
    kept = given.kept(z)
    clean = []
    for channel, image in enumerate(series.finite(time, z)):
        progress = request.plane_progress.nth(channel, series.shape.channel)
        work = partial(fit, image, known_pixels(image, kept), given.offset(z, channel) or 0)
        # In a preview, abandoned work would run beside the next slice's.
        clean.append(work(progress) if request.on_demand else abandonable(work, progress))
    return as_type(np.stack(clean), series.dtype)


def _check_mask(mask: Series, series: Series) -> None:
    if mask.shape.image != series.shape.image or mask.shape.z not in (1, series.shape.z):
        raise FileError(f"{mask.path} must have the shape of one slice of {series.path}, or of all")


def _kept(mask: Series | None, z: int) -> Mask | None:
    """The pixels of that slice that are to stay as they are."""
    if mask is None:
        return None
    return mask.read(0, z % mask.shape.z)[0] != 0
