"""Finding beads in a z-stack, and measuring their widths (thesis 2.2.1 and 7.2)."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import interpolate, ndimage, optimize, spatial

from reconstruction.filters import Image, band_pass, blur, robust_sigma
from reconstruction.progress import OnProgress, ignore_progress, part_of
from reconstruction.volumes.clipping import clipping_level

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
FWHM_PER_SIGMA = 2.3548
_SCALES_PX = (0.8, 1.2, 1.8, 2.7, 4.0, 6.0, 9.0)
_LEAST_SIGMAS = 7.0  # above the noise
_FAINTEST_SHARE = 0.1  # of the bright beads' height
_MOST_BEADS = 3000
_MOST_MEASURED = 200


@dataclass(frozen=True)
class Beads:
    """The beads that were found in a stack, the brightest first."""

    place: Floats  # (bead, [z, y, x]), in voxels
    height: Floats  # in counts, after the band-pass
    sigma_px: float  # of the band-pass that suits them
    is_clipped: NDArray[np.bool_]  # so that its height and its widths are wrong
    clipped: int  # how many beads that is: a wide plateau is found at several places

    @property
    def z(self) -> Floats:
        return self.place[:, 0]

    @property
    def xy(self) -> Floats:
        _, y, x = self.place.T
        return np.column_stack([x, y])


class BeadWidths(NamedTuple):
    """The lone beads of a stack that are not clipped, as (bead, [z, y, x])."""

    places: Floats
    widths: Floats  # full widths at half maximum
    clipped: int  # how many were left out for being so


def find_beads(stack: NDArray[Any], on_progress: OnProgress = ignore_progress) -> Beads:
    """The spots of a stack (z, y, x) that come into focus and leave it again, unlike hot pixels."""
    sigma_px = _bead_sigma_px(stack, part_of(on_progress, 0, 0.3))
    spots = np.empty(stack.shape, np.float32)
    for depth, image in enumerate(stack):
        on_progress(0.3 + 0.4 * depth / len(stack))
        spots[depth] = band_pass(image, sigma_px)
    y, x = _peaks(spots, sigma_px, part_of(on_progress, 0.7, 0.8))

    profiles = spots[:, y, x]
    heights = profiles.max(axis=0, initial=0)
    z = profiles.argmax(axis=0)
    is_bead = _falls_on_both_sides(profiles, z, heights)
    if is_bead.any():
        bright = np.quantile(heights[is_bead], 0.9)
        is_bead &= heights > _FAINTEST_SHARE * bright
    brightest_first = np.argsort(-heights[is_bead])
    chosen = np.flatnonzero(is_bead)[brightest_first][:_MOST_BEADS]

    places = np.zeros((len(chosen), 3))
    for number, peak in enumerate(chosen):
        on_progress(0.8 + 0.2 * number / len(chosen))
        places[number] = _centre(spots, z[peak], y[peak], x[peak])
    is_clipped, clipped = _clipped(stack, y[chosen], x[chosen], sigma_px)
    return Beads(places, heights[chosen].astype(float), sigma_px, is_clipped, clipped)


def bead_widths(stack: NDArray[Any], on_progress: OnProgress = ignore_progress) -> BeadWidths:
    """Measure the beads of a stack (z, y, x), in voxels."""
    beads = find_beads(stack, part_of(on_progress, 0, 0.7))
    reach = round(5 * beads.sigma_px) + 2
    distances_px, _ = spatial.KDTree(beads.xy).query(beads.xy, k=2)
    is_lone = distances_px[:, 1] > reach  # the nearest of all is the bead itself
    places = beads.place[is_lone & ~beads.is_clipped][:_MOST_MEASURED]
    widths = np.zeros(places.shape)
    for number, (z, y, x) in enumerate(places.round().astype(int)):
        on_progress(0.7 + 0.3 * number / len(places))
        top = max(y - reach, 0)
        left = max(x - reach, 0)
        along_z = stack[:, y, x]
        along_y = stack[z, top : y + reach + 1, x]
        along_x = stack[z, y, left : x + reach + 1]
        widths[number] = (
            _gaussian_fwhm(along_z, peak=z),
            _gaussian_fwhm(along_y, peak=y - top),
            _gaussian_fwhm(along_x, peak=x - left),
        )
    return BeadWidths(places, widths, beads.clipped)


def without_bead(widths_um: Floats, bead_um: float) -> Floats:
    """The microscope's own width, √(width² − bead²), from Eqs. 2.8 and 2.11.

    It is NaN where the bead accounts for all of the width.
    """
    squared = widths_um**2 - bead_um**2
    return np.sqrt(np.where(squared > 0, squared, np.nan))


def _clipped(
    stack: NDArray[Any], y: Indices, x: Indices, sigma_px: float
) -> tuple[NDArray[np.bool_], int]:
    """Whether the spot at each y and x is clipped, and on how many plateaus those spots lie."""
    reach = round(2 * sigma_px) + 1  # spots are further than this from the edge
    squares = [
        np.s_[row - reach : row + reach + 1, column - reach : column + reach + 1]
        for row, column in zip(y, x, strict=True)
    ]
    level = clipping_level(stack, [stack[:, rows, columns] for rows, columns in squares])
    at_level = stack.max(axis=0) >= level
    plateaus, _ = ndimage.label(at_level, np.ones((3, 3)))
    plateau_of_spot = np.array([plateaus[square].max() for square in squares], int)
    is_clipped = plateau_of_spot > 0
    return is_clipped, len(np.unique(plateau_of_spot[is_clipped]))


def _bead_sigma_px(stack: NDArray[Any], on_progress: OnProgress) -> float:
    """The band-pass under which the beads stand out most."""
    brightest = stack.max(axis=0).astype(np.float32)
    tallest = np.zeros((len(_SCALES_PX), 2))
    for number, sigma_px in enumerate(_SCALES_PX):
        on_progress(number / len(_SCALES_PX))
        heights = _tallest_spots(brightest, sigma_px)
        tallest[number] = heights[-1], np.median(heights)
    highest, typical = tallest.T
    sigma_px = _SCALES_PX[typical.argmax()]
    if typical.max() > _LEAST_SIGMAS * robust_sigma(band_pass(stack[0], sigma_px)):
        return sigma_px
    return _SCALES_PX[highest.argmax()]  # with only one or two beads, a typical spot is noise


def _tallest_spots(image: Image, sigma_px: float) -> Image:
    """The heights of the five brightest spots of that size, in rising order."""
    # Hot pixels are damped first. A median would also remove the very smallest beads.
    damped = cv2.medianBlur(image, ksize=3) if sigma_px > 1 else blur(image, sigma_px=0.5)
    spots = band_pass(damped, sigma_px)
    window = round(4 * sigma_px) | 1
    is_peak = spots == ndimage.maximum_filter(spots, window)
    heights = np.pad(spots[is_peak], (5, 0))  # a small image has fewer wide spots
    return np.sort(heights)[-5:]


def _peaks(spots: Image, sigma_px: float, on_progress: OnProgress) -> tuple[Indices, Indices]:
    """y and x of the clear local maxima of a band-passed stack's projection, away from its edge."""
    on_progress(0)
    noise = robust_sigma(spots[:, ::3, ::3])
    on_progress(0.5)
    projection = spots.max(axis=0)
    window = 2 * round(1.5 * sigma_px) + 1
    square = np.ones((window, window), np.uint8)
    is_peak = projection == cv2.dilate(projection, square)
    is_peak &= projection > _LEAST_SIGMAS * noise
    edge = round(2 * sigma_px) + 2
    inner = slice(edge, -edge)
    y, x = np.nonzero(is_peak[inner, inner])
    return y + edge, x + edge


def _falls_on_both_sides(profiles: Image, peaks: Indices, heights: Image) -> NDArray[np.bool_]:
    """Whether each profile (z, spot) is below half its height both before its peak and after it."""
    below_half = profiles < heights / 2
    slices = np.arange(len(profiles))[:, None]
    before = below_half & (slices < peaks)
    after = below_half & (slices > peaks)
    return np.logical_and(before.any(axis=0), after.any(axis=0))


def _centre(spots: Image, z: int, y: int, x: int) -> tuple[float, float, float]:
    """The place, to a fraction of a voxel, of the bead whose brightest voxel this is."""
    profile = spots[:, y, x]
    below_half = np.flatnonzero(profile < profile[z] / 2)
    first = below_half[below_half < z].max()
    last = below_half[below_half > z].min()
    in_focus = slice(first + 1, last)
    rows = slice(y - 1, y + 2)
    columns = slice(x - 1, x + 2)
    around = spots[in_focus, rows, columns]
    patch = np.tensordot(profile[in_focus], around, axes=1)
    return (
        _centroid(profile, first, last),
        y + _vertex(patch.sum(axis=1)),
        x + _vertex(patch.sum(axis=0)),
    )


def _centroid(profile: Image, first: int, last: int) -> float:
    """The centre of what lies above half the maximum, between two slices that are below it."""
    start = max(first - 2, 0)
    stop = min(last + 3, len(profile))
    knots = np.arange(start, stop)
    spline = interpolate.CubicSpline(knots, profile[knots])
    depths = np.linspace(first, last, num=200)
    fine = spline(depths)
    weights = (fine - fine.max() / 2).clip(0)
    return depths @ weights / weights.sum()


def _vertex(three: NDArray[Any]) -> float:
    """How far from the middle of three values their peak lies.

    A filtered bead is between a parabola and a Gaussian, so a parabola is laid through their roots.
    """
    before, middle, after = np.sqrt(three.clip(0))
    curvature = 4 * middle - 2 * (before + after)
    offset = (after - before) / max(curvature, 1e-9)
    return float(np.clip(offset, -1, 1))


def _gaussian_fwhm(line: NDArray[Any], peak: int) -> float:
    """2.35 sigma of the best floor + height exp(−(x − centre)² / 2 sigma²), in samples."""
    values = line.astype(float)
    places = np.arange(len(values))

    def misfit(parameters: Floats) -> Floats:
        floor, height, centre, sigma = parameters
        distance = (places - centre) / sigma
        gaussian = np.exp(-(distance**2) / 2)
        return floor + height * gaussian - values

    floor = values.min()
    height = values[peak] - floor
    width = np.count_nonzero(values > floor + height / 2)
    guess = [floor, height, peak, max(int(width), 1) / FWHM_PER_SIGMA]
    *_, sigma = optimize.least_squares(misfit, guess).x
    return FWHM_PER_SIGMA * abs(sigma)
