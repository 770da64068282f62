"""From two or four views to one stack. Estimates use reduced copies, so memory stays bounded."""

import io
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import tifffile

from acquisition.files.caveats import of_file
from app.jobs.lightsheet.back_camera import BackCamera
from app.jobs.lightsheet.fuse_options import FuseOptions
from app.jobs.lightsheet.fuser import ESTIMATING_SHARE, Fuser, only_cancelling
from app.jobs.lightsheet.neighbours import Given, StackDestriper
from app.jobs.lightsheet.options import DestripeOptions
from app.jobs.lightsheet.stripes import check_offset, destriper_for, known_offset
from app.jobs.lightsheet.views import checked_views, is_opposed
from app.jobs.report import Report, json_bytes
from app.jobs.request import STACKS, Request
from reconstruction.filters import Image, as_type
from reconstruction.lightsheet.fusion import Fusion
from reconstruction.progress import Progress


def fuse(request: Request[FuseOptions]) -> Report:
    # A place in a front view is elsewhere in a back one, so then only the result can be cropped.
    crops_result = is_opposed(request)
    with ExitStack() as held:
        opening = partial(request.open, usual=STACKS, crop=not crops_result)
        opened = [held.enter_context(opening(path)) for path in request.files]
        views = checked_views(request, opened)
        back = BackCamera(request, views)
        boundary_file = request.companion("_boundary.tif")
        registration_file = None
        if back.needs_registering:
            registration_file = request.companion("_registration.json")
        if crops_result:
            request.cropped(views.template)  # refuses a crop that does not fit, before the work
        finding = request.progress.part(0, ESTIMATING_SHARE / views.template.shape.t)
        fuser = Fuser(request, views, back, finding)

        companions = {boundary_file: _tiff_bytes(fuser.first.boundary())}
        remarks = [_side_remark(request.options, fuser.first.side, boundary_file)]
        request.warn(*of_file(views.template.path.name, _doubts(fuser.first)))
        if any(misfit.are_the_same for misfit in fuser.first.misfits):
            remarks.append("Two of the views hold the same images.")
        if registration_file:
            companions[registration_file] = json_bytes(back.registration)
            remarks.append(back.agreement)

        stacks = []
        joined = views.all
        if request.options.destripe:
            stacks = list(map(held.enter_context, _destripers(request, fuser, finding.part(1, 1))))
            joined = [stack.series(partial(only_cancelling, request)) for stack in stacks]

        read = fuser.joining(joined)
        dtype = np.result_type(*(view.dtype for view in opened))
        result = views.template.with_images(lambda time, z: as_type(read(time, z), dtype), dtype)
        if crops_result:
            result = request.cropped(result)
        report = request.write(result, _report(fuser, stacks, remarks), companions=companions)
        for number, stack in enumerate(stacks, start=1):
            remarks.append(f"View {number}: {stack.outcomes.remarks}")
        return replace(report, remarks=" ".join(remarks))


def _side_remark(options: FuseOptions, side: str, boundary_file: Path) -> str:
    is_stated = side == options.light_from
    sharper = "is taken to be the sharper" if is_stated else "is sharper"
    return f"The first view {sharper} at the {side}; the cut is in {boundary_file.name}."


def _doubts(fusion: Fusion) -> list[str]:
    sentences = []
    for misfit in fusion.misfits:
        if misfit.mirrored:
            sentences.append(f"One view fits another better if it is flipped in {misfit.mirrored}.")
        elif misfit.shift_px:
            shift = ", ".join(map(str, misfit.shift_px))
            sentences.append(
                f"Two views lie about {shift} pixels apart in z, y and x, "
                "so things jump at the cut."
            )
    if fusion.likelier_side and not sentences:
        sentences.append(f"It is sharper at the {fusion.likelier_side}, so check --light-from.")
    return sentences


def _report(fuser: Fuser, stacks: list[StackDestriper], remarks: list[str]) -> Report:
    found = {"method": "fuse", "views": [view.path.name for view in fuser.views.all], **fuser.found}
    if stacks:
        angles_deg = [angle for stack in stacks for angle in stack.destriper.angles_deg]
        found["angles_deg"] = list(dict.fromkeys(angles_deg))
    return Report(found, " ".join(remarks))


def _destripers(
    request: Request[FuseOptions], fuser: Fuser, progress: Progress
) -> Iterator[StackDestriper]:
    """One for each view, since a view has its own angles and shows each shadow at full length."""
    for number, (view, side) in enumerate(zip(fuser.views.all, fuser.lit_sides(), strict=True)):
        options = DestripeOptions(light_from=side, angles_deg=request.options.angles_deg)
        destriper = destriper_for(view, options, progress)
        check_offset(request, view, request.options.offset)
        given = Given(offset=partial(known_offset, view, request.options.offset))
        yield StackDestriper(view, destriper, given, in_order=number < len(fuser.views.front))


def _tiff_bytes(image: Image) -> bytes:
    file = io.BytesIO()
    tifffile.imwrite(file, image, photometric="minisblack")
    return file.getvalue()
