"""Laying one stack on another: a shift, an affine on reduced copies, then spots at full size.

A matrix is 4 x 4, and takes a place (z, y, x, 1) in the fixed stack to the moving one, in µm from
the centre of the first voxel. SimpleITK orders its axes the other way round, as (x, y, z).
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import SimpleITK as sitk
from scipy import ndimage, signal

from reconstruction.errors import ReconstructionError
from reconstruction.filters import Image
from reconstruction.lightsheet.resampling import corners_of, placed_volume, resampled
from reconstruction.lightsheet.spots import Floats, Quality, fit_affine, match_spots, spot_corners
from reconstruction.lightsheet.stacks import Stack, reduced_shape
from reconstruction.progress import OnProgress, nth_of, part_of

_LEAST_SIDE = 8
_MOST_VOXELS = 1.5e6  # in the reduced copies
_SAMPLES = 30_000  # of their voxels, from which the mutual information is estimated
_BLURS_VOXELS = (4, 2, 1)
_MOST_TURNS = 8
_SETTLED_VOXELS = 0.2


def register(
    fixed: Stack, moving: Stack, voxel_um: Floats, reduce: int | None, on_progress: OnProgress
) -> tuple[Floats, Quality]:
    """The matrix, and how many spots it lays on each other how well. `voxel_um` is (z, y, x)."""
    if min(*fixed.shape, *moving.shape) < _LEAST_SIDE:
        raise ReconstructionError(
            f"registration needs stacks of at least {_LEAST_SIDE} voxels each way"
        )
    small_fixed = _reduced(fixed, voxel_um, reduce, nth_of(on_progress, 0, 6))
    small_moving = _reduced(moving, voxel_um, reduce, nth_of(on_progress, 1, 6))
    matrix = _affine(small_fixed, small_moving, partial(on_progress, 0.4))

    corners = spot_corners(sitk.GetArrayViewFromImage(small_fixed), fixed.shape)
    to_um = np.diag([*voxel_um, 1])
    for turn in range(_MOST_TURNS):
        share = 0.5 + 0.5 * turn / _MOST_TURNS
        report = part_of(on_progress, share, share)
        moved = resampled(moving, matrix, voxel_um, fixed.shape, report)
        correction, quality = fit_affine(match_spots(fixed, moved, corners, report))
        matrix = matrix @ to_um @ correction @ np.linalg.inv(to_um)
        moves_voxels = corners_of(fixed.shape) @ (correction - np.eye(4)).T
        if abs(moves_voxels).max() < _SETTLED_VOXELS:
            return matrix, quality
    raise ReconstructionError("no affine lays the stacks' spots on each other")


def _reduced(
    stack: Stack, voxel_um: Floats, reduce: int | None, on_progress: OnProgress
) -> sitk.Image:
    """A small copy, placed in µm. It holds the light's root, so that dim parts count too."""
    shape = reduced_shape(stack.shape, reduce or 1, _MOST_VOXELS)
    (light,) = stack.reduced(shape, on_progress)
    if light.min() == light.max():
        raise ReconstructionError("a blank stack cannot be registered")
    step_um = voxel_um * stack.shape / shape
    origin_um = (step_um - voxel_um) / 2
    return placed_volume(np.sqrt(light - light.min()), step_um, origin_um)


def _affine(fixed: sitk.Image, moving: sitk.Image, on_step: Callable[[], None]) -> Floats:
    """The matrix that gives the most mutual information, found from coarse to fine."""
    middle = [side / 2 for side in fixed.GetSize()]
    transform = sitk.AffineTransform(3)
    transform.SetCenter(fixed.TransformContinuousIndexToPhysicalPoint(middle))
    transform.SetTranslation(_shift_xyz_um(fixed, moving).tolist())
    finest_um = min(fixed.GetSpacing())
    for blur_voxels in _BLURS_VOXELS:
        on_step()
        blur_um = blur_voxels * finest_um
        method = _mutual_information(fixed.GetNumberOfPixels())
        method.SetOptimizerAsRegularStepGradientDescent(
            learningRate=blur_um / 2,
            minStep=finest_um / 100,
            numberOfIterations=150,
            relaxationFactor=0.7,
            gradientMagnitudeTolerance=1e-9,
        )
        method.SetOptimizerScalesFromPhysicalShift()
        method.SetInitialTransform(transform, inPlace=True)
        blurred_fixed = sitk.SmoothingRecursiveGaussian(fixed, blur_um)
        blurred_moving = sitk.SmoothingRecursiveGaussian(moving, blur_um)
        _optimise(method, blurred_fixed, blurred_moving, on_step)
    linear_xyz = np.reshape(transform.GetMatrix(), (3, 3))
    shift_xyz = transform.TransformPoint((0, 0, 0))
    matrix = np.eye(4)
    matrix[:3, :3] = np.flip(linear_xyz)
    matrix[:3, 3] = np.flip(shift_xyz)
    return matrix


def _shift_xyz_um(fixed: sitk.Image, moving: sitk.Image) -> Floats:
    """The shift at which the volumes' detail correlates best."""
    on_one_grid = sitk.Resample(moving, fixed, useNearestNeighborExtrapolator=True)
    correlation = signal.correlate(_detail(on_one_grid), _detail(fixed), "same", method="fft")
    peak = np.unravel_index(correlation.argmax(), correlation.shape)
    shift_voxels = np.array(peak) - np.array(correlation.shape) // 2
    return np.flip(shift_voxels) * fixed.GetSpacing()


def _detail(volume: sitk.Image) -> Image:
    light = sitk.GetArrayFromImage(volume)
    return ndimage.gaussian_filter(light, sigma=1.5) - ndimage.uniform_filter(light, size=25)


def _mutual_information(voxels: int) -> sitk.ImageRegistrationMethod:
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsMattesMutualInformation(numberOfHistogramBins=32)
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentage(min(1.0, _SAMPLES / voxels), seed=1)
    method.SetInterpolator(sitk.sitkLinear)
    return method


def _optimise(
    method: sitk.ImageRegistrationMethod,
    fixed: sitk.Image,
    moving: sitk.Image,
    on_step: Callable[[], None],
) -> None:
    """Run the registration. SimpleITK drops what a callback raises, so it is raised afterwards."""
    raised: list[BaseException] = []

    def on_iteration() -> None:
        try:
            on_step()
        except BaseException as error:
            raised.append(error)
            method.StopRegistration()

    method.AddCommand(sitk.sitkIterationEvent, on_iteration)
    try:
        method.Execute(fixed, moving)
    except RuntimeError:
        raise ReconstructionError("the stacks overlap too little to be registered") from None
    finally:
        method.RemoveAllCommands()
    if raised:
        raise raised[0]
