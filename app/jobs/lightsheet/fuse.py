"""From two or four views to one stack. Estimates use reduced copies, so memory stays bounded."""

import io
from collections.abc import Iterator
from contextlib import ExitStack
from functools import lru_cache, partial

import numpy as np
import tifffile

from acquisition.files.series import Series
from app.jobs.gaps import fullest_time
from app.jobs.lightsheet.back_camera import BackCamera
from app.jobs.lightsheet.fuse_options import FuseOptions
from app.jobs.lightsheet.neighbours import Given, StackDestriper, with_outcome
from app.jobs.lightsheet.options import DestripeOptions
from app.jobs.lightsheet.stripes import describe_stripes, destriper_for, known_offset, sample_of
from app.jobs.lightsheet.views import Views, checked_views, is_opposed
from app.jobs.report import Report, json_bytes
from app.jobs.request import STACKS, Request
from reconstruction.filters import Image, as_type
from reconstruction.lightsheet.cuts import DEPTHS, SIDES, opposite
from reconstruction.lightsheet.fusion import Fusion, Search, fuse_four, fuse_two
from reconstruction.lightsheet.stacks import Stack
from reconstruction.progress import Progress

_ESTIMATING_SHARE = 0.6  # of the work on one time point; the rest is joining its slices
_REGISTERING_SHARE = 0.5  # of the first estimate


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
        stacks = []
        if request.options.destripe:
            stacks = [
                held.enter_context(each) for each in _destripers(request, fuser, finding.part(1, 1))
            ]
            fuser.join_instead(
                [stack.series(lambda: _only_cancelling(request)) for stack in stacks]
            )
            angles_deg = [angle for stack in stacks for angle in stack.destriper.angles_deg]
            found["angles_deg"] = list(dict.fromkeys(angles_deg))
            remarks += [describe_stripes(stack.destriper) for stack in stacks]

        dtype = np.result_type(*(view.dtype for view in opened))
        result = views.template.with_images(
            lambda time, z: as_type(fuser.read(time, z), dtype), dtype
        )
        if crops_result:
            result = request.cropped(result)
        report = request.write(result, Report(found, " ".join(remarks)), companions=companions)
        return with_outcome(report, stacks)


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
        self._joined = views.all
        self._at = lru_cache(1)(self._fusion_and_stacks)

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

    def lit_sides(self) -> list[str | None]:
        """From where each view is lit, in its own images, as far as that is known."""
        side = self.light_from or self._request.options.light_from
        if len(self.views.front) == 1:
            return [side, side and self._back.as_seen(side)]
        assert side
        sides: list[str | None] = [side, opposite(side)]
        if self.first.back_side:
            back_side = self._back.as_seen(self.first.back_side)
            sides += [back_side, opposite(back_side)]
        return sides

    def join_instead(self, cleaner: list[Series]) -> None:
        """Those copies of all the views are joined, along the cuts that the views show."""
        self._joined = cleaner

    def read(self, time: int, z: int) -> Image:
        """The fused slice (colour, y, x)."""
        fusion, stacks = self._at(time)
        return fusion.joined(stacks, z)

    def _fusion_and_stacks(self, time: int) -> tuple[Fusion, list[Stack]]:
        fusion = self.first
        if time != self.first_time:
            estimating = self._request.stack_progress.part(0, _ESTIMATING_SHARE)
            fusion = self._fused(time, self.first, estimating)
        return fusion, self._stacks(self._joined, time)

    def _stacks(self, views: list[Series], time: int) -> list[Stack]:
        """All views on the front's grid."""
        fronts = len(self.views.front)
        back = self._back.stacks(views[fronts:], time, _only_cancelling(self._request))
        return [*self.views.stacks(views[:fronts], time), *back]

    def _fused(self, time: int, earlier: Fusion | None, progress: Progress) -> Fusion:
        options = self._request.options
        stacks = self._stacks(self.views.all, time)
        sides: tuple[str, ...] = SIDES
        if len(self.views.front) == 1:
            sides = DEPTHS
        elif options.light_from:
            sides = (options.light_from,)
        search = Search(sides, options.reduce, options.sparse)
        fuse_views = fuse_four if len(stacks) == 4 else fuse_two
        return fuse_views(stacks, search, earlier, progress)


def _only_cancelling(request: Request[FuseOptions]) -> Progress:
    """For work that is done whenever a slice is read, and so has no share of its own."""
    return Progress(lambda _: request.progress.heartbeat())


def _destripers(
    request: Request[FuseOptions], fuser: Fuser, progress: Progress
) -> Iterator[StackDestriper]:
    """One for each view, since a view has its own angles and shows each shadow at full length."""
    for number, (view, side) in enumerate(zip(fuser.views.all, fuser.lit_sides(), strict=True)):
        options = DestripeOptions(light_from=side, angles_deg=request.options.angles_deg)
        destriper = destriper_for(sample_of(view), options, progress)
        given = Given(offset=partial(known_offset, view, None))
        yield StackDestriper(view, destriper, given, in_order=number < len(fuser.views.front))


def _tiff_bytes(image: Image) -> bytes:
    file = io.BytesIO()
    tifffile.imwrite(file, image, photometric="minisblack")
    return file.getvalue()
