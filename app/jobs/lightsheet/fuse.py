"""From two or four views to one stack. Estimates use reduced copies, so memory stays bounded."""

import io
from contextlib import ExitStack
from dataclasses import replace
from functools import lru_cache, partial, reduce
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from acquisition.calibrations import Registration, read_calibration
from acquisition.errors import FileError, SettingsError
from acquisition.files.provenance import even_depths_um
from acquisition.files.series import Series
from app.jobs.abandoning import abandonable
from app.jobs.gaps import bridged, fullest_time
from app.jobs.lightsheet.destripe import (
    check_slice_size,
    describe_stripes,
    destriper_for,
    sample_of,
)
from app.jobs.lightsheet.fuse_options import FuseOptions
from app.jobs.lightsheet.options import DestripeOptions
from app.jobs.report import Report, json_bytes
from app.jobs.request import STACKS, Request
from reconstruction.errors import ReconstructionError
from reconstruction.filters import as_type
from reconstruction.lightsheet.destripe import Destriper
from reconstruction.lightsheet.fusion import DEPTHS, SIDES, Fusion, fuse_views
from reconstruction.lightsheet.stacks import Stack
from reconstruction.progress import Progress

_ESTIMATING_SHARE = 0.6  # of the work on one time point; the rest is joining its slices
_SAME_VOXELS_WITHIN = 0.01
_REGISTRABLE_WITHIN = 0.1  # the other camera has an objective of its own


def fuse(request: Request[FuseOptions]) -> Report:
    # A place in a front view is elsewhere in a back one, so then only the result can be cropped.
    is_opposed = _is_opposed(request)
    with ExitStack() as files:
        opening = partial(request.open, usual=STACKS, crop=not is_opposed)
        views = [files.enter_context(opening(path)) for path in request.files]
        fuser = _Fuser(request, _at_shared_times(request, views))
        boundary_file = request.companion("_boundary.tif")
        registration_file = request.companion("_registration.json") if fuser.registers else None
        template = fuser.template()
        shape = template.shape
        if is_opposed:
            request.cropped(template)  # which refuses a crop that does not fit, before the work
        # The sides and the registration are found here, and then kept.
        first_time = fullest_time(template)
        first_channel = int(template.blank[first_time].sum(axis=0).argmin())
        finding = request.progress.part(0, _ESTIMATING_SHARE / (shape.t * shape.channel))
        first = fuser(first_time, first_channel, finding)
        destriper = fuser.destriper(finding.part(1, 1)) if request.options.destripe else None

        @lru_cache(maxsize=shape.channel)
        def fusion(time: int, channel: int) -> Fusion:
            if (time, channel) == (first_time, first_channel):
                return first
            estimating = request.stack_progress.part(0, _ESTIMATING_SHARE)
            return fuser(time, channel, estimating.nth(channel, shape.channel))

        def read(time: int, z: int) -> NDArray[Any]:
            images = np.zeros((shape.channel, *shape.image), np.float32)
            for channel in np.flatnonzero(~template.blank[time, z]).tolist():
                images[channel] = fusion(time, channel).fused.read(z)
                if destriper:
                    progress = request.plane_progress.nth(channel, shape.channel)
                    work = partial(destriper, images[channel], None)
                    images[channel] = abandonable(work, progress)
            return as_type(images, dtype)

        dtype = np.result_type(*(view.dtype for view in views))
        found = {"method": "fuse", "views": [view.path.name for view in views], **fuser.found}
        surface = io.BytesIO()
        tifffile.imwrite(surface, first.boundary, photometric="minisblack")
        companions = {boundary_file: surface.getvalue()}
        remarks = [
            f"The first view is sharper at the {first.side}; the cut is in {boundary_file.name}."
        ]
        if registration_file:
            companions[registration_file] = json_bytes(fuser.registration_found)
            remarks.append(fuser.agreement)
        if destriper:
            found["angles_deg"] = destriper.angles_deg
            remarks.append(describe_stripes(destriper))
        report = Report(found, " ".join(remarks))
        result = template.with_images(read, dtype)
        if is_opposed:
            result = request.cropped(result)
        return request.write(result, report, companions=companions)


def _is_opposed(request: Request[FuseOptions]) -> bool:
    """Whether some of the views are seen from the back."""
    return len(request.files) == 4 or request.options.along == "detection"


def _at_shared_times(request: Request[FuseOptions], views: list[Series]) -> list[Series]:
    """A view that lost a time point would otherwise be joined with later ones of the others."""
    numbers = [view.provenance.time_points for view in views]
    known = [own for own in numbers if own is not None]
    if len(known) < len(views) or not any(view.provenance.lost for view in views):
        return views
    shared = reduce(np.intersect1d, known)
    if not len(shared):
        raise FileError(f"{views[0].path} and the other views have no time point in common")
    chosen = []
    for view, own in zip(views, known, strict=True):
        if left_out := len(own) - len(shared):
            request.warn(
                f"{view.path.name}: {left_out} of its time points were left out, "
                "since another view lacks them."
            )
        chosen.append(view.choose_times(np.flatnonzero(np.isin(own, shared)).tolist()))
    return chosen


class _Fuser:
    """Fuses one time point and channel. What it finds on its first serves for all."""

    def __init__(self, request: Request[FuseOptions], views: list[Series]) -> None:
        self._request = request
        self._options = options = request.options
        is_opposed = _is_opposed(request)
        if not is_opposed and (options.flip != "none" or options.registration):
            raise SettingsError(
                "--flip and --registration are for --along detection, or four views"
            )
        fronts = len(views) // 2 if is_opposed else len(views)
        self._front, self._back = views[:fronts], views[fronts:]
        self._check_shapes()
        if not options.voxel_um:
            self._check_voxels()
        self.registers = is_opposed and not (options.registered or options.registration)
        self._registration = None
        if options.registration:
            self._registration = read_calibration(Registration, options.registration)
            request.use(options.registration.name, self._registration)
        self._sides: dict[str, str] = {}
        self.registration_found: dict[str, object] = {}
        self.agreement = ""
        if any(view.blank.any() for view in self._back):
            request.warn(f"{self._back[0].path.name}: In its gaps, the front view stands alone.")

    @property
    def found(self) -> dict[str, object]:
        found: dict[str, object] = dict(self._sides)
        if self._registration and not self._options.registered:
            found["registration"] = self.registration_found or self._registration.model_dump()
        return found

    def template(self) -> Series:
        """The first view, with the blank and inferred planes of all that lie on its grid."""
        first = self._front[0]
        blank = np.any([view.blank for view in self._front], axis=0)
        inferred = {z for view in self._front for z in view.provenance.inferred_planes}
        for view in self._back:
            if view.provenance.inferred_planes and self._options.registered:
                depths = range(view.shape.z)
                if "z" in self._options.flip:
                    depths = depths[::-1]
                inferred |= {depths[z] for z in view.provenance.inferred_planes}
            elif view.provenance.inferred_planes:  # once resampled, they are in every plane
                inferred = set(range(first.shape.z))
        lost = {each for view in (*self._front, *self._back) for each in view.provenance.lost}
        result = first.with_facts(
            blank=blank if blank.any() else None,
            inferred_planes=tuple(sorted(inferred)),
            lost=tuple(sorted(lost)),
        )
        if not self._options.voxel_um:
            return result
        z_um, y_um, x_um = self._options.voxel_um
        result = result.with_facts(depths_um=even_depths_um(first.shape.z, z_um))
        return replace(result, pixel_size_um=(y_um, x_um))

    def __call__(self, time: int, channel: int, progress: Progress) -> Fusion:
        front = [_stack(view, time, channel) for view in self._front]
        back = [_stack(view, time, channel) for view in self._back]
        if not back:
            return self._pair(front, "light_from", self._options.light_from, progress)
        if len(back) == 2:
            side = self._options.light_from
            front = [self._pair(front, "light_from", side, progress.part(0, 1 / 6)).fused]
            back = [self._pair(back, "back_light_from", None, progress.part(1 / 6, 1 / 3)).fused]
            progress = progress.part(1 / 3, 1)
        gaps = np.any([view.blank[time, :, channel] for view in self._back], axis=0)
        laid_on = self._laid_on(front[0], back[0], gaps, progress.part(0, 0.6))
        return fuse_views(front[0], laid_on, DEPTHS, self._options.reduce, progress.part(0.6, 1))

    def destriper(self, progress: Progress) -> Destriper:
        """One fit for each fused slice, with the angles of all the front views (Note 12)."""
        side = self._options.light_from
        if "light_from" in self._sides:
            side = "left-right" if self._sides["light_from"] in ("left", "right") else "top-bottom"
        options = DestripeOptions(light_from=side, angles_deg=self._options.angles_deg)
        sample = [image for view in self._front for image in sample_of(view)]
        return destriper_for(sample, options, progress)

    def _check_shapes(self) -> None:
        first = self._front[0]
        for view in self._front:
            check_slice_size(view)
            _check_match(view, first, view.shape == first.shape)
        for view in self._back:
            check_slice_size(view)
            # Only a back view that is still to be registered may be of another size.
            model = first if self._options.registered else self._back[0]
            _check_match(view, model, view.shape == model.shape)
            same_times = view.shape.t == first.shape.t
            _check_match(view, first, same_times and view.shape.channel == first.shape.channel)

    def _check_voxels(self) -> None:
        first = self._front[0]
        for view in self._front:
            _check_same_voxels(view, first, _SAME_VOXELS_WITHIN)
        within = _SAME_VOXELS_WITHIN if self._options.registered else _REGISTRABLE_WITHIN
        for view in self._back:
            _check_same_voxels(view, first, within)

    def _pair(self, stacks: list[Stack], key: str, side: str | None, progress: Progress) -> Fusion:
        side = self._sides.get(key, side)
        sides = (side,) if side else SIDES
        fusion = fuse_views(stacks[0], stacks[1], sides, self._options.reduce, progress)
        self._sides[key] = fusion.side
        return fusion

    def _laid_on(
        self, front: Stack, back: Stack, gaps: NDArray[np.bool_], progress: Progress
    ) -> Stack:
        """The back view on the front's grid, and NaN where it has nothing."""
        from reconstruction.lightsheet.registration import resampled  # SimpleITK is large

        _, height, width = back.shape
        nothing = np.full((height, width), np.nan, np.float32)
        measured = Stack(back.shape, lambda z: nothing if gaps[z] else back.read(z))
        if self._options.registered:
            return measured.flipped(self._options.flip)
        if self._registration is None:
            self._registration = self._register(front, back, progress)
        return resampled(
            measured.flipped(self._registration.flip),
            np.array(self._registration.matrix),
            self._voxel_um(),
            front.shape,
            progress.part(0, 0),
        )

    def _register(self, front: Stack, back: Stack, progress: Progress) -> Registration:
        from reconstruction.lightsheet.registration import register

        options, voxel_um = self._options, self._voxel_um()
        try:
            flipped = back.flipped(options.flip)
            matrix, quality = register(front, flipped, voxel_um, options.reduce, progress)
        except ReconstructionError as error:
            raise FileError(
                f"{self._front[0].path} and {self._back[-1].path}: {error}; see --flip"
            ) from None
        registration = Registration(
            flip=options.flip,
            voxel_um=voxel_um.tolist(),
            matrix=matrix.tolist(),
            simulated=self._request.simulated,
            warnings=self._request.warnings,
        )
        self.registration_found = {**registration.model_dump(), **quality}
        spots, residual = quality["spots"], quality["residual_voxels"]
        self.agreement = f"{spots} spots agree to {residual:.2f} voxel."
        return registration

    def _voxel_um(self) -> NDArray[np.float64]:
        """As given, stated or saved, in that order. With none, voxels count as cubes."""
        view = self._front[0]
        if self._options.voxel_um:
            return np.array(self._options.voxel_um)
        if view.provenance.z_step_um and view.pixel_size_um:
            return np.array([view.provenance.z_step_um, *view.pixel_size_um])
        if view.provenance.is_uneven:
            self._request.warn(
                f"{view.path.name}: Its uneven slices were registered as if evenly spaced."
            )
        if self._registration:
            return np.array(self._registration.voxel_um)
        return np.ones(3)


def _check_match(view: Series, other: Series, matches: bool) -> None:
    if not matches:
        raise FileError(
            f"{view.path} has the shape {tuple(view.shape)} and {other.path} "
            f"{tuple(other.shape)}, as (t, z, channel, y, x): the views must match"
        )


def _check_same_voxels(view: Series, other: Series, within: float) -> None:
    for what, own_um, other_um in (
        ("pixels of", view.pixel_size_um, other.pixel_size_um),
        ("a z step of", view.provenance.z_step_um, other.provenance.z_step_um),
    ):
        if own_um and other_um and not np.allclose(own_um, other_um, rtol=within):
            own, others = (
                " x ".join(f"{size:.4g}" for size in np.ravel(sizes))
                for sizes in (own_um, other_um)
            )
            raise FileError(
                f"{view.path} has {what} {own} µm and {other.path} {others} µm, so they are not "
                "views of one volume. If a file has it wrong, give --voxel-um"
            )


def _stack(view: Series, time: int, channel: int) -> Stack:
    unbroken = bridged(view)
    size = (view.shape.z, *view.shape.image)
    return Stack(size, lambda z: unbroken.finite(time, z)[channel])
