"""Laying the back camera's views on the front's, in one way for all colours and time points."""

import numpy as np
from numpy.typing import NDArray

from acquisition.calibrations import Registration, read_calibration
from acquisition.errors import FileError
from acquisition.files.series import Series
from app.jobs.lightsheet.fuse_options import FuseOptions
from app.jobs.lightsheet.views import Views
from app.jobs.request import Request
from reconstruction.errors import ReconstructionError
from reconstruction.filters import Image
from reconstruction.lightsheet.cuts import AXES, opposite
from reconstruction.lightsheet.evidence import sampled_colour_weights
from reconstruction.lightsheet.stacks import Stack
from reconstruction.progress import Progress


class BackCamera:
    """The back views, if there are any, and how they lie."""

    def __init__(self, request: Request[FuseOptions], views: Views) -> None:
        self._request = request
        self._views = views
        self._options = options = request.options
        self.needs_registering = bool(
            views.back and not (options.registered or options.registration)
        )
        self._registration = None
        if options.registration:
            saved = read_calibration(Registration, options.registration)
            request.use(options.registration.name, saved)
            if not options.registered:
                self._registration = saved
        self._quality: dict[str, object] = {}
        self.agreement = ""  # a sentence, once it has been registered

    @property
    def registration(self) -> dict[str, object]:
        """What its file holds, or nothing if the views are only flipped."""
        if self._registration is None:
            return {}
        return self._registration.model_dump() | self._quality

    def as_seen(self, side: str) -> str:
        """What a side of the front views is called in the back camera's own images."""
        if "zyx"[AXES[side]] in self._flip:
            return opposite(side)
        return side

    def register(self, time: int, progress: Progress) -> None:
        """Find how the views lie, from all their colours and both sides of the light."""
        from reconstruction.lightsheet.registration import register  # SimpleITK is large

        views, options, voxel_um = self._views, self._options, self._voxel_um()
        front = views.stacks(views.front, time)
        back = views.stacks(views.back, time)
        weights = sampled_colour_weights(front[0], progress.part(0, 0.05))
        fixed = _summed(front, weights)
        moving = _summed(back, weights).flipped(options.flip)
        try:
            matrix, quality = register(
                fixed, moving, voxel_um, options.reduce, progress.part(0.05, 1)
            )
        except ReconstructionError as error:
            raise FileError(
                f"{views.front[0].path} and {views.back[-1].path}: {error}; see --flip"
            ) from None
        self._registration = Registration(
            flip=options.flip,
            voxel_um=voxel_um.tolist(),
            matrix=matrix.tolist(),
            simulated=self._request.simulated,
            warnings=self._request.warnings,
        )
        self._quality = dict(quality)
        spots, residual = quality["spots"], quality["residual_voxels"]
        self.agreement = f"{spots} spots agree to {residual:.2f} voxel."

    def stacks(self, back: list[Series], time: int, progress: Progress) -> list[Stack]:
        """The back views on the front's grid, and NaN where they have nothing."""
        views = self._views
        if not views.back:
            return []
        gaps = views.back_gaps(time)
        stacks = [_with_gaps(stack, gaps).flipped(self._flip) for stack in views.stacks(back, time)]
        if self._registration is None:
            return stacks
        from reconstruction.lightsheet.resampling import resampled

        matrix = np.array(self._registration.matrix)
        shape = (views.template.shape.z, *views.template.shape.image)
        return [resampled(stack, matrix, self._voxel_um(), shape, progress) for stack in stacks]

    @property
    def _flip(self) -> str:
        return self._registration.flip if self._registration else self._options.flip

    def _voxel_um(self) -> NDArray[np.float64]:
        """As given, stated or saved, in that order. With none, voxels count as cubes."""
        view = self._views.front[0]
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


def _summed(views: list[Stack], colour_weights: Image) -> Stack:
    """One grey stack from all the views of a camera."""

    def read(z: int) -> Image:
        return np.sum(
            [np.tensordot(colour_weights, view.read(z), axes=1) for view in views], axis=0
        )

    return Stack(views[0].shape, read)


def _with_gaps(view: Stack, gaps: NDArray[np.bool_]) -> Stack:
    def read(z: int) -> Image:
        images = view.read(z)
        if gaps[z]:
            return np.full(images.shape, np.nan, np.float32)
        return images

    return Stack(view.shape, read)
