"""The files that `fuse` is given, as views of one volume: checked, and at the same times."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acquisition.errors import FileError, SettingsError
from acquisition.files.provenance import even_depths_um
from acquisition.files.series import Series
from app.jobs.gaps import bridged
from app.jobs.lightsheet.fuse_options import FuseOptions
from app.jobs.lightsheet.stripes import check_slice_size
from app.jobs.request import Request
from reconstruction.lightsheet.stacks import Stack

_SAME_VOXELS_WITHIN = 0.01
_REGISTRABLE_WITHIN = 0.1  # the other camera has an objective of its own


@dataclass(frozen=True)
class Views:
    """The views of the front camera and of any back one."""

    front: list[Series]
    back: list[Series]
    template: Series  # the first view, with what is known of the result

    @property
    def all(self) -> list[Series]:
        return [*self.front, *self.back]

    def stacks(self, views: list[Series], time: int) -> list[Stack]:
        """Those views at one time point, with their gaps bridged. Slices are (colour, y, x)."""
        lost_colours = self.template.blank[time].all(axis=0)
        return [_stack(view, time, lost_colours) for view in views]

    def back_gaps(self, time: int) -> NDArray[np.bool_]:
        """Whether each slice of the back camera lacks a colour that the result has."""
        blank = np.any([view.blank[time] for view in self.back], axis=0)
        lost_colours = self.template.blank[time].all(axis=0)
        return np.any(blank & ~lost_colours, axis=1)


def is_opposed(request: Request[FuseOptions]) -> bool:
    """Whether some of the views are seen from the back."""
    return len(request.files) == 4 or request.options.along == "detection"


def checked_views(request: Request[FuseOptions], opened: list[Series]) -> Views:
    """The open files as views, unless they do not fit each other or the options."""
    options = request.options
    opened = _at_shared_times(request, opened)
    fronts = len(opened) // 2 if is_opposed(request) else len(opened)
    front, back = opened[:fronts], opened[fronts:]
    if not back and (options.flip != "none" or options.registration):
        raise SettingsError("--flip and --registration are for --along detection, or four views")
    _check_shapes(front, back, options)
    if not options.voxel_um:
        _check_voxels(front, back, options)
    if any(view.blank.any() for view in back):
        request.warn(f"{back[0].path.name}: In its gaps, the front view stands alone.")
    return Views(front, back, _template(front, back, options))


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


def _template(front: list[Series], back: list[Series], options: FuseOptions) -> Series:
    """The first view, with the blank and inferred planes of all that lie on its grid."""
    first = front[0]
    blank = np.any([view.blank for view in front], axis=0)
    inferred = {z for view in front for z in view.provenance.inferred_planes}
    for view in back:
        if view.provenance.inferred_planes and options.registered:
            depths = range(view.shape.z)
            if "z" in options.flip:
                depths = depths[::-1]
            inferred |= {depths[z] for z in view.provenance.inferred_planes}
        elif view.provenance.inferred_planes:  # once resampled, they are in every plane
            inferred = set(range(first.shape.z))
    lost = {each for view in (*front, *back) for each in view.provenance.lost}
    result = first.with_facts(
        blank=blank if blank.any() else None,
        inferred_planes=tuple(sorted(inferred)),
        lost=tuple(sorted(lost)),
    )
    if not options.voxel_um:
        return result
    z_um, y_um, x_um = options.voxel_um
    result = result.with_facts(depths_um=even_depths_um(first.shape.z, z_um))
    return replace(result, pixel_size_um=(y_um, x_um))


def _check_shapes(front: list[Series], back: list[Series], options: FuseOptions) -> None:
    first = front[0]
    for view in front:
        check_slice_size(view)
        _check_match(view, first, view.shape == first.shape)
    for view in back:
        check_slice_size(view)
        # Only a back view that is still to be registered may be of another size.
        model = first if options.registered else back[0]
        _check_match(view, model, view.shape == model.shape)
        same_times = view.shape.t == first.shape.t
        _check_match(view, first, same_times and view.shape.channel == first.shape.channel)


def _check_voxels(front: list[Series], back: list[Series], options: FuseOptions) -> None:
    first = front[0]
    for view in front:
        _check_same_voxels(view, first, _SAME_VOXELS_WITHIN)
    within = _SAME_VOXELS_WITHIN if options.registered else _REGISTRABLE_WITHIN
    for view in back:
        _check_same_voxels(view, first, within)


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


def _stack(view: Series, time: int, lost_colours: NDArray[np.bool_]) -> Stack:
    unbroken = bridged(view)

    def read(z: int) -> NDArray[Any]:
        images = unbroken.finite(time, z)
        if lost_colours.any():  # in one view they would be zeros, which is no evidence against it
            return images * ~lost_colours[:, None, None]
        return images

    return Stack((view.shape.z, *view.shape.image), read)
