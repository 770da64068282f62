"""Which of two views shows more detail at each place, from all their colours together."""

from functools import partial
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from reconstruction.filters import Image, blur
from reconstruction.lightsheet.stacks import Shape, Stack
from reconstruction.progress import OnProgress

_FINE_PX = 1
_COARSE_PX = 3
# Taken along both axes, this passes only the finest checker pattern, which optics do not.
_SECOND_DIFFERENCE = np.array([1, -2, 1], np.float32)
_SALIENCY_PER_CHECKER = 0.0587 / 36  # what white noise of variance 1 gives in each
_NEAR_VOXELS = 0.8
_AROUND_VOXELS = 3
_AROUND_WEIGHT = 0.03
# Detail starts to count at so many times the noise's saliency, and counts fully at twice that.
_LEAST_NEAR = 2.5
_LEAST_AROUND = 0.35  # less, since a wider mean is steadier
_NEGLIGIBLE_SHARE = 1e-4  # of the mean saliency: it stands in for noise where there is none
_AMPLE_VOXEL_PX = 6  # in voxels this wide, every second row and column tells as much as all
_SAMPLED_SLICES = 7
_TINY = 1e-20


class Survey(NamedTuple):
    """A reduced copy of one view, as three volumes (colour, z, y, x)."""

    light: Image
    saliency: Image  # the energy of the scales that noise mostly leaves alone
    noise: Image  # what noise alone adds to the saliency


class Evidence(NamedTuple):
    """What two views say together, as volumes (z, y, x)."""

    favour: Image  # from 1 where only the first view shows detail to -1 where only the second does
    presence: Image  # from 0 in empty space to 1 where either view shows clear detail
    first_light: Image
    second_light: Image


def surveyed(view: Stack, shape: Shape, on_progress: OnProgress) -> Survey:
    """The survey, of that shape (z, y, x), of a view whose slices are (colour, y, x)."""
    is_much_reduced = view.shape[-1] >= _AMPLE_VOXEL_PX * shape[-1]
    measure = partial(_measures, step_px=2 if is_much_reduced else 1)
    volumes = view.reduced(shape, on_progress, measure)
    by_colour = volumes.reshape(-1, len(Survey._fields), *shape)
    light, saliency, checker = by_colour.swapaxes(0, 1)
    checker *= _SALIENCY_PER_CHECKER
    return Survey(light, saliency, checker)


def compared(first: Survey, second: Survey) -> Evidence:
    """The evidence of two views. Where the second is NaN, it favours neither.

    The favour is presence × (a − b) / (a + b), for the views' saliencies a and b. These are summed
    over the colours, each in units of its own noise and only where it stands out from that noise.
    """
    second = filled(second, first)
    difference = np.zeros(first.light.shape[1:], np.float32)
    total = np.zeros_like(difference)
    presence = np.zeros_like(difference)
    for colour in range(len(first.light)):
        ours = _smoothed(first.saliency[colour], _NEAR_VOXELS)
        theirs = _smoothed(second.saliency[colour], _NEAR_VOXELS)
        noise = _smoothed(np.maximum(first.noise[colour], second.noise[colour]), _NEAR_VOXELS)
        noise += _NEGLIGIBLE_SHARE * (ours.mean() + theirs.mean()) + _TINY
        ours_around = _smoothed(ours, _AROUND_VOXELS)
        theirs_around = _smoothed(theirs, _AROUND_VOXELS)
        near = np.maximum(ours, theirs) / noise
        around = np.maximum(ours_around, theirs_around) / _smoothed(noise, _AROUND_VOXELS)
        own_presence = _presence(near, around)
        # The haze around a blurred object would otherwise count as that view's detail.
        ours += _AROUND_WEIGHT * ours_around
        theirs += _AROUND_WEIGHT * theirs_around
        weight = own_presence / noise.mean()
        difference += weight * (ours - theirs)
        total += weight * (ours + theirs)
        presence = np.maximum(presence, own_presence)
    weights = _colour_weights(first) + _colour_weights(second)
    return Evidence(
        favour=presence * difference / (total + _TINY),
        presence=presence,
        first_light=np.tensordot(weights, first.light, axes=1),
        second_light=np.tensordot(weights, second.light, axes=1),
    )


def filled(survey: Survey, other: Survey) -> Survey:
    """The survey, with the other's values where it is NaN."""
    lacking = np.isnan(survey.saliency)
    if not lacking.any():
        return survey
    return chosen(lacking, other, survey)


def chosen(takes_first: NDArray[np.bool_], first: Survey, second: Survey) -> Survey:
    """The survey of a view that is put together from two."""
    pairs = zip(first, second, strict=True)
    return Survey(*(np.where(takes_first, ours, theirs) for ours, theirs in pairs))


def sampled_colour_weights(view: Stack, on_progress: OnProgress) -> Image:
    """Weights under which the colours of a view sum to its clearest image, from a few slices."""
    depth, height, width = view.shape
    shares = (np.arange(_SAMPLED_SLICES) + 0.5) / _SAMPLED_SLICES
    depths = np.unique((shares * depth).astype(int)).tolist()
    sample = Stack((len(depths), height, width), lambda number: view.read(depths[number]))
    return _colour_weights(surveyed(sample, (1, 1, 1), on_progress))


def _colour_weights(survey: Survey) -> Image:
    """Each colour's contrast over its noise's variance, as in a matched filter. They sum to 1."""
    volume = (1, 2, 3)
    saliency = survey.saliency.mean(axis=volume, dtype=float)
    noise = survey.noise.mean(axis=volume, dtype=float)
    contrast = np.sqrt((saliency - noise).clip(0))
    weights = contrast / (noise + _NEGLIGIBLE_SHARE * saliency + _TINY) + _TINY
    return (weights / weights.sum()).astype(np.float32)


def _measures(images: NDArray[Any], step_px: int) -> list[Image]:
    """For each colour of a slice, its light, its saliency and the energy of its checker pattern."""
    sample = np.s_[::step_px, ::step_px]
    measures = []
    for stored in images:
        image = np.ascontiguousarray(stored, np.float32)
        fine = np.ascontiguousarray(blur(image, _FINE_PX)[sample])
        detail = fine - blur(fine, _COARSE_PX / step_px)
        checker = cv2.sepFilter2D(image, cv2.CV_32F, _SECOND_DIFFERENCE, _SECOND_DIFFERENCE)
        measures += [fine, detail**2, checker[sample] ** 2]
    return measures


def _presence(near: NDArray[Any], around: NDArray[Any]) -> Image:
    """How surely there is detail, from the saliency over the noise's in one spot and around it."""
    clearness = np.maximum((near - 1) / _LEAST_NEAR, (around - 1) / _LEAST_AROUND)
    return (clearness - 1).clip(0, 1)


def _smoothed(volume: Image, sigma_voxels: float) -> Image:
    return ndimage.gaussian_filter(volume, (0, sigma_voxels, sigma_voxels))
