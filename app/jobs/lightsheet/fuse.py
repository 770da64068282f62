"""From two or four views to one stack. Estimates use reduced copies, so memory stays bounded."""

import io
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from acquisition.files.series import Read
from app.jobs.abandoning import abandonable
from app.jobs.gaps import fullest_time
from app.jobs.lightsheet.back_camera import BackCamera
from app.jobs.lightsheet.destripe import describe_stripes, destriper_for, sample_of
from app.jobs.lightsheet.fuse_options import FuseOptions
from app.jobs.lightsheet.options import DestripeOptions
from app.jobs.lightsheet.views import Views, checked_views, is_opposed
from app.jobs.report import Report, json_bytes
from app.jobs.request import STACKS, Request
from reconstruction.filters import Image, as_type
from reconstruction.lightsheet.cuts import DEPTHS, SIDES
from reconstruction.lightsheet.fusion import Fusion, Search, fuse_four, fuse_two
from reconstruction.progress import Progress

_ESTIMATING_SHARE = 0.6  # of the work on one time point; the rest is joining its slices
_REGISTERING_SHARE = 0.5  # of the first estimate


def fuse(request: Request[FuseOptions]) -> Report:
    # A place in a front view is elsewhere in a back one, so then only the result can be cropped.
    crops_result = is_opposed(request)
    with ExitStack() as files:
        opening = partial(request.open, usual=STACKS, crop=not crops_result)
        opened = [files.enter_context(opening(path)) for path in request.files]
        views = checked_views(request, opened)
        back = BackCamera(request, views)
        boundary_file = request.companion("_boundary.tif")
        registration_file = None
        if back.needs_registering:
            registration_file = request.companion("_registration.json")
        if crops_result:
            request.cropped(views.template)  # refuses a crop that does not fit, before the work
        finding = request.progress.part(0, _ESTIMATING_SHARE / views.template.shape.t)
        fuser = Fuser(request, views, back, finding)

        found = {"method": "fuse", "views": [view.path.name for view in opened], **fuser.found}
        companions = {boundary_file: _tiff_bytes(fuser.first.boundary())}
        remarks = [
            f"The first view is sharper at the {fuser.first.side}; "
            f"the cut is in {boundary_file.name}."
        ]
        if registration_file:
            companions[registration_file] = json_bytes(back.registration)
            remarks.append(back.agreement)
        read: Read = fuser.read
        if request.options.destripe:
            read, stripes = _destriped(request, fuser, finding.part(1, 1))
            found |= stripes.found
            remarks.append(stripes.remarks or "")

        dtype = np.result_type(*(view.dtype for view in opened))
        result = views.template.with_images(lambda time, z: as_type(read(time, z), dtype), dtype)
        if crops_result:
            result = request.cropped(result)
        return request.write(result, Report(found, " ".join(remarks)), companions=companions)


class Fuser:
    """The fused slices of all time points. The sides and registration of the first serve all."""

    def __init__(
        self, request: Request[FuseOptions], views: Views, back: BackCamera, progress: Progress
    ) -> None:
        self._request = request
        self._back = back
        self.views = views
        self.first_time = fullest_time(views.template)
        if back.needs_registering:
            back.register(self.first_time, progress.part(0, _REGISTERING_SHARE))
            progress = progress.part(_REGISTERING_SHARE, 1)
        self.first = self._fused(self.first_time, None, progress)
        self._latest = self.first_time, self.first

    @property
    def light_from(self) -> str | None:
        """The side from which the first view is lit, if the views differ in that."""
        side = self.first.cut.side
        return side if side in SIDES else None

    @property
    def found(self) -> dict[str, object]:
        found: dict[str, object] = {}
        if self.light_from:
            found["light_from"] = self.light_from
        if self.first.back_side:
            found["back_light_from"] = self._back.as_seen(self.first.back_side)
        if self._back.registration:
            found["registration"] = self._back.registration
        if self._request.options.sparse:
            found["sparse"] = True
        return found

    def read(self, time: int, z: int) -> Image:
        """The fused slice (colour, y, x)."""
        return self._fusion(time).fused.read(z)

    def cut_px(self, time: int, z: int) -> Image | None:
        """Where that slice changes from one side's light to the other's, if it has two.

        It is an x for each row if the light is from left and right, or else a y for each column.
        """
        if not self.light_from:
            return None
        return self._fusion(time).cut.boundary[z]

    def _fusion(self, time: int) -> Fusion:
        if time == self.first_time:
            return self.first
        if time != self._latest[0]:
            estimating = self._request.stack_progress.part(0, _ESTIMATING_SHARE)
            self._latest = time, self._fused(time, self.first, estimating)
        return self._latest[1]

    def _fused(self, time: int, earlier: Fusion | None, progress: Progress) -> Fusion:
        options = self._request.options
        front = self.views.stacks(self.views.front, time)
        # They are read long after `progress` has ended, and can then still be cancelled.
        back = self._back.stacks(time, Progress(lambda _: self._request.progress.heartbeat()))
        sides: tuple[str, ...] = SIDES
        if len(front) == 1:
            sides = DEPTHS
        elif options.light_from:
            sides = (options.light_from,)
        search = Search(sides, options.reduce, options.sparse)
        fuse_views = fuse_four if len(back) == 2 else fuse_two
        return fuse_views([*front, *back], search, earlier, progress)


def _destriped(
    request: Request[FuseOptions], fuser: Fuser, progress: Progress
) -> tuple[Read, Report]:
    """All that `--destripe` does: one fit for each fused slice, with the front views' angles."""
    side = request.options.light_from
    if fuser.light_from:
        side = "left-right" if fuser.light_from in ("left", "right") else "top-bottom"
    options = DestripeOptions(light_from=side, angles_deg=request.options.angles_deg)
    sample = [image for view in fuser.views.front for image in sample_of(view)]
    destriper = destriper_for(sample, options, progress)

    def read(time: int, z: int) -> NDArray[Any]:
        images = fuser.read(time, z)
        for colour in np.flatnonzero(~fuser.views.template.blank[time, z]).tolist():
            work = partial(destriper, images[colour], None)
            images[colour] = abandonable(work, request.plane_progress.nth(colour, len(images)))
        return images

    return read, Report({"angles_deg": destriper.angles_deg}, describe_stripes(destriper))


def _tiff_bytes(image: Image) -> bytes:
    file = io.BytesIO()
    tifffile.imwrite(file, image, photometric="minisblack")
    return file.getvalue()
