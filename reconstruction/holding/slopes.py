"""The focus of camera pictures, from how they change with depth.

To first order a picture is gain × (reference + offset × slope) + dark. The slope comes from a
second reference on a plain camera, and from the neighbouring planes on TranSIM. Each patch has its
own gain and dark level, so bleaching tells nothing, and a patch with a firing cell counts little.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from reconstruction.filters import Image, band_pass, blur
from reconstruction.holding.evidence import Estimate, Evidence, Floats
from reconstruction.holding.matching import Pair, halves, moved_back, shared_part

_LEAST_PATCHES = 4
_LEAST_SLOPE = 4.0  # standard deviations by which the slope must stand out of its noise
_REWEIGHTINGS = 5
_CAMERA_PATCH_PX = 10  # of the halves
_THIN_STEP = 0.15
_FLAT_TOP = 0.012  # of the way to the other reference, which a picture at its sharpest may hide
_DETAIL_PX = 1.3
_ALIKE = 0.0014  # references that differ less lie on either side of a thin specimen
_THIN_SHARE = 0.65  # of the references' difference, which one blur may leave unexplained
_THIN_STEEPNESS = 2.5  # of a parabola at its far end, over that of its chord
_NEAR_SHARPEST = 0.3  # of the way to the other reference
_FARTHEST_SHARE = 1.5  # from the middle of the two, beyond which their slope means nothing
_SMALL_SPACINGS = 1.4  # what is narrower is taken out of the planes
_LINES_APART = 3


class CameraGauge:
    """Weighs pictures (1, y, x) between two references that are about `span_um` apart."""

    def __init__(self, span_um: float) -> None:
        self.span_um = span_um

    def best_look_um(self, references: Sequence[Image], offsets_um: Sequence[float]) -> float:
        """At the blurrier one, since on either side of its sharpest a thin specimen looks alike."""
        first, second = references
        is_second = (_blurring(first[0], second[0]) or 0.0) > 0
        return offsets_um[int(is_second)]

    def weigh(
        self, references: Sequence[Image], offsets_um: Sequence[float], picture: Image
    ) -> Evidence | None:
        first, second = references
        _, span_um = offsets_um
        if _difference(first[0], second[0]) < _ALIKE:
            return None
        parts = [
            [_patches(blur(half[0], 1.0), _CAMERA_PATCH_PX) for half in halves(each)]
            for each in (first, second - first, picture)
        ]
        found = _fitted_offset(*np.array(parts))
        if found is None:
            return None
        share, error = found
        blurring = _blurring(first[0], second[0])
        if blurring is not None:
            share, error = _for_thin_specimen(share, error, blurring)
        if abs(share - 0.5) > _FARTHEST_SHARE:
            return None
        return Evidence.normal(Estimate(share * span_um, error * abs(span_um)))


class PlaneGauge:
    """Weighs volumes (plane, y, x) by what is large enough to show in neighbouring planes."""

    span_um = 0.0

    def __init__(self, depths_um: Sequence[float], origins_px: Floats, pixel_um: float) -> None:
        """`origins_px` (plane, 2) is where each plane's first pixel lies in the specimen."""
        self._depths_um = depths_um
        self._origins_px = origins_px
        spacing_um = abs(depths_um[-1] - depths_um[0]) / (len(depths_um) - 1)
        self._spacing_px = spacing_um / (2 * pixel_um)  # of the halves

    def best_look_um(self, references: Sequence[Image], offsets_um: Sequence[float]) -> float:
        return 0.0

    def weigh(
        self, references: Sequence[Image], offsets_um: Sequence[float], picture: Image
    ) -> Evidence | None:
        pairs = zip(halves(references[0]), halves(picture), strict=True)
        parts = [self._patches(self._large(then), self._large(now)) for then, now in pairs]
        found = _fitted_offset(*np.stack(parts, axis=1))
        return None if found is None else Evidence.normal(Estimate(*found))

    def _large(self, volume: Image) -> Image:
        """Without the bright things that are smaller than the planes' spacing, such as cells."""
        side = 2 * max(round(_SMALL_SPACINGS * self._spacing_px / 2), 1) + 1
        disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
        opened = (cv2.morphologyEx(blur(each, 0.7), cv2.MORPH_OPEN, disc) for each in volume)
        return np.stack([blur(each, 2.0) for each in opened])

    def _patches(self, reference: Image, picture: Image) -> Floats:
        """The reference, its slope per µm and the picture, as (3, patch, pixel)."""
        found = []
        for rank in range(len(reference)):
            below, above = max(rank - 1, 0), min(rank + 1, len(reference) - 1)
            shifts = [self._shift_px(rank, other) for other in (below, above)]
            lower, upper = (
                moved_back(reference[other, None], shift)[0]
                for other, shift in zip((below, above), shifts, strict=True)
            )
            slope = (upper - lower) / (self._depths_um[above] - self._depths_um[below])
            _, *shared = shared_part(reference.shape, shifts)
            images = (reference[rank], slope, picture[rank])
            found.append([self._lines(each[tuple(shared)]) for each in images])
        length = min(lines.shape[1] for lines, _, _ in found)
        lines = np.concatenate([np.array(each)[..., :length] for each in found], axis=1)
        return lines - lines.mean(axis=-1, keepdims=True) if lines.size else lines

    def _lines(self, image: Image) -> Floats:
        """Patches across the planes' stagger, since where planes overlap the dye fades faster."""
        along_y, along_x = np.ptp(self._origins_px, axis=0)
        return (image if along_y >= along_x else image.T)[::_LINES_APART].astype(float)

    def _shift_px(self, rank: int, other: int) -> Pair:
        return (self._origins_px[rank] - self._origins_px[other]) / 2


def _difference(first: Image, second: Image) -> float:
    """The share of one's detail that the other does not explain."""
    before, after = band_pass(first, _DETAIL_PX), band_pass(second, _DETAIL_PX)
    agreed = float((before * after).sum(dtype=float))
    return 1 - agreed**2 / float((before**2).sum(dtype=float) * (after**2).sum(dtype=float) + 1e-12)


def _blurring(first: Image, second: Image) -> float | None:
    """The variance, in pixels², of the blur that turns one into the other, if any does.

    For a thick specimen none does, since some of its parts get sharper and others blurrier.
    """
    before, after = band_pass(first, _DETAIL_PX), band_pass(second, _DETAIL_PX)
    terms = np.stack([before.ravel(), cv2.Laplacian(before + after, -1).ravel() / 4], axis=1)
    (gain, variance), *_ = np.linalg.lstsq(terms, after.ravel())
    unexplained = np.var(after.ravel() - terms @ (gain, variance))
    is_thin = unexplained < _THIN_SHARE * _difference(first, second) * np.var(after)
    return float(variance) if is_thin else None


def _for_thin_specimen(share: float, error: float, blurring: float) -> tuple[float, float]:
    """Its blur grows with the square of its distance, and says nothing of the side."""
    sharper, blurrier = (0, 1) if blurring > 0 else (1, 0)
    from_sharper = share if blurring > 0 else 1 - share
    if from_sharper < _NEAR_SHARPEST:
        return sharper, math.sqrt(math.hypot(from_sharper, error) + _FLAT_TOP)
    # It is steeper still if the specimen lies nearly midway, so only small steps are safe.
    step = np.clip((share - blurrier) / _THIN_STEEPNESS, -_THIN_STEP, _THIN_STEP)
    return blurrier + float(step), error


def _patches(image: Image, side: int) -> Floats:
    """(patch, pixel), each without its mean. They overlap by half."""
    if min(image.shape) < side:
        return np.zeros((0, side * side))
    windows = np.lib.stride_tricks.sliding_window_view(image, (side, side))
    patches = windows[:: side // 2, :: side // 2].reshape(-1, side * side).astype(float)
    return patches - patches.mean(axis=1, keepdims=True)


def _fitted_offset(reference: Floats, slope: Floats, picture: Floats) -> tuple[float, float] | None:
    """The offset in the slope's unit, and its standard deviation. All are (half, patch, pixel).

    Each half is only ever multiplied with the other, so that noise adds to no product.
    """
    if reference.shape[1] < _LEAST_PATCHES or not reference.size:
        return None

    def product(first: Floats, second: Floats) -> Floats:
        return (first * second[::-1]).sum(axis=(0, 2))

    overlap = 2.0  # neighbouring patches share their noise, so errors are twice what they seem
    offset, doubt = 0.0, 0.0
    for _ in range(_REWEIGHTINGS):
        model = reference + offset * slope
        power = (model**2).sum(axis=(0, 2)) + 1e-12
        power = np.maximum(product(model, model), 0.2 * power)  # an empty patch has only noise
        gain = (product(picture, model) / power).clip(0)
        residual = picture - gain[:, None] * model
        change = gain[:, None] * (slope - (product(slope, model) / power)[:, None] * model)
        variance = (residual**2).mean(axis=(0, 2))
        weights = 1 / (variance + 0.5 * np.median(variance) + 1e-12)
        pulls, strengths = weights * product(residual, change), weights * product(change, change)
        strength = strengths.sum()
        noise = ((change[0] - change[1]) ** 2).sum(axis=1) * weights
        if strength <= _LEAST_SLOPE * np.linalg.norm(noise) / 2:
            return None
        step = pulls.sum() / strength
        offset += step
        doubt = overlap * np.linalg.norm(pulls - step * strengths) / strength
    return float(offset), max(float(doubt), 1e-4)
