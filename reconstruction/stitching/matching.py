"""The offset between two tiles to the nearest pixels, if their overlap shows it beyond doubt.

The score of an offset is the correlation coefficient r of the band-passed images where they then
overlap. Its significance is atanh(r) × sqrt(n / grain), with n pixels of which `grain` are alike.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from reconstruction.filters import Image, band_pass, blur, robust_sigma, shrunken
from reconstruction.stitching.layout import Floats, overlap

LEAST_OVERLAP_PX = 4
_BACKGROUND_SIGMAS = 3.0  # what is so many times wider than the detail is left out
_LEAST_SIGMAS = 5.5  # which noise does not reach anywhere in a search
_LEAST_FURTHER_SIGMAS = 3.5  # for what needs no search: a rival, or the rest of a match
_RIVAL_SHARE = 0.8  # of the best correlation
_RIVAL_OVERLAP = 0.4  # of the best offset's. In much less, chance alone correlates well
_STRONG_CORRELATION = 0.6
_PEAK_RADIUS_PX = 4
_HIGHEST_CORRELATION = 0.99
_FEW_SPOTS = 2  # so many specks or hot pixels can meet by chance
_SPOT_RADIUS_PX = 6
_LARGE_PX = 40_000  # strips with more pixels are searched at half their size first
_SAMPLED_PX = 5_000
_ROUNDING = 1e-5  # of the values, below which a float32 image is flat


class Rough(NamedTuple):
    """Where the second image's first pixel lies in the first, to within `zoom` pixels."""

    offset_px: Floats
    zoom: int


class _Peak(NamedTuple):
    offset: NDArray[np.int_]
    grain_px: float
    repeats: bool  # whether it is one of several alike, as a grating gives


def rough_match(first: Image, second: Image, near_px: Floats, reach_px: int) -> Rough | None:
    """The one offset within reach at which the images agree. Dim or soft ones are binned."""
    zooms = (2, 1, 4) if first.size > _LARGE_PX else (1, 2, 4)
    for zoom in zooms:
        if min(*first.shape, *second.shape) < zoom * LEAST_OVERLAP_PX:
            continue
        patterns = [_pattern(shrunken(image, zoom)) for image in (first, second)]
        found = _clear_peak(patterns[0], patterns[1], near_px / zoom, reach_px // zoom + 1)
        if found is None:
            continue
        if found.repeats:  # binning would only hide the period
            return None
        if _is_widespread(patterns[0], patterns[1], found.offset, found.grain_px):
            return Rough(zoom * found.offset.astype(float), zoom)
    return None


def repeats_within(first: Image, second: Image, near_px: Floats, reach_px: int) -> bool:
    """Whether the images fit as well at several separate offsets within that reach."""
    found = _clear_peak(_pattern(first), _pattern(second), near_px, reach_px)
    return found is not None and found.repeats


def detail_of(image: Image, sigma_px: float) -> Image:
    """Without its finest noise, and without its background and the shading of the field."""
    return band_pass(image, sigma_px, _BACKGROUND_SIGMAS * sigma_px)


def without_spikes(image: Image) -> Image:
    """A hot or dead pixel is brought to about the range of the eight around it."""
    ring = np.ones((3, 3), np.uint8)
    ring[1, 1] = 0
    highest, lowest = cv2.dilate(image, ring), cv2.erode(image, ring)
    spread = highest - lowest
    return np.asarray(np.minimum(np.maximum(image, lowest - spread), highest + spread), np.float32)


def _pattern(image: Image) -> Image:
    """Its detail, compressed so that a few bright spots do not outweigh all else."""
    # At an edge, a slope would be mirrored into a ridge that every tile has.
    detail = detail_of(image - smooth_trend(image, degree=2), 1.0)
    spread = float(detail.std())
    if spread <= _ROUNDING * float(abs(image).max()):
        return np.zeros_like(detail)
    sample = detail.ravel()[:: 1 + detail.size // _SAMPLED_PX]
    usual = max(robust_sigma(sample), spread / 3)
    return np.arcsinh(detail / np.float32(2 * usual))


def smooth_trend(image: Image, degree: int) -> Image:
    """The polynomial that fits it best, of that degree along each axis."""
    down, across = (
        np.linalg.qr(np.vander(np.linspace(-1, 1, side), degree + 1))[0].astype(np.float32)
        for side in image.shape
    )
    return np.asarray(down @ (down.T @ image @ across) @ across.T)


def _clear_peak(first: Image, second: Image, near_px: Floats, reach_px: int) -> _Peak | None:
    """None if the best offset could be chance, or is no point: a lone edge fits all along it."""
    if not (first.any() and second.any()):
        return None
    offsets = []
    for near, own, other in zip(np.rint(near_px), first.shape, second.shape, strict=True):
        least = max(int(near) - reach_px, LEAST_OVERLAP_PX - 1 - other)
        most = min(int(near) + reach_px, own - LEAST_OVERLAP_PX + 1)
        offsets.append(np.arange(least, most + 1))
    rows, columns = offsets
    if min(len(rows), len(columns)) < 3:
        return None
    correlations, counts_px, grain_px = _correlations(first, second, rows, columns)
    sigmas = significance(correlations, counts_px, grain_px)
    row, column = np.unravel_index(sigmas.argmax(), sigmas.shape)
    highest = correlations[row, column]
    if not sigmas[row, column]:
        return None
    is_comparable = counts_px > _RIVAL_OVERLAP * counts_px[row, column]
    is_rival = correlations > _RIVAL_SHARE * highest
    is_rival &= is_comparable | (sigmas > _LEAST_FURTHER_SIGMAS)
    rival_rows, rival_columns = np.nonzero(is_rival)
    is_alone = np.hypot(rival_rows - row, rival_columns - column).max() <= _PEAK_RADIUS_PX
    peaks = cv2.connectedComponents(is_rival.astype(np.uint8))[0] - 1
    repeats = not is_alone and peaks > 1 and highest > _STRONG_CORRELATION
    is_inside = 0 < row < len(rows) - 1 and 0 < column < len(columns) - 1  # or it may lie beyond
    if repeats or (is_alone and is_inside and sigmas[row, column] >= _LEAST_SIGMAS):
        return _Peak(np.array([rows[row], columns[column]]), grain_px, bool(repeats))
    return None


def _correlations(
    first: Image, second: Image, rows: NDArray[np.int_], columns: NDArray[np.int_]
) -> tuple[Floats, Floats, float]:
    """At those offsets, r and the size of the overlap. Also the grain, by Bartlett's formula."""
    padded_size = []
    for offsets, own, other in zip((rows, columns), first.shape, second.shape, strict=True):
        unwrapped = max(own - offsets.min(), other + offsets.max(), own, other)
        padded_size.append(cv2.getOptimalDFTSize(int(unwrapped)))
    spectra = []
    for image in (first, second):
        padded = np.zeros(padded_size, np.float32)
        padded[: image.shape[0], : image.shape[1]] = image
        spectra.append(cv2.dft(padded))
    crossed = cv2.mulSpectrums(spectra[0], spectra[1], 0, conjB=True)
    surface = cv2.idft(crossed, flags=cv2.DFT_REAL_OUTPUT | cv2.DFT_SCALE)
    products = surface.take(rows, axis=0, mode="wrap").take(columns, axis=1, mode="wrap")

    first_energies, counts_px = _energies(first, rows, columns, second.shape)
    second_energies, _ = _energies(second, -rows, -columns, first.shape)
    whole_energy = cv2.norm(first, cv2.NORM_L2SQR) * cv2.norm(second, cv2.NORM_L2SQR)
    # An overlap with next to nothing in it would divide rounding errors by each other.
    energies = np.maximum(first_energies * second_energies, 1e-6 * whole_energy)
    grain_px = cv2.norm(surface, cv2.NORM_L2SQR) / whole_energy
    return products / np.sqrt(energies), counts_px, grain_px


def _energies(
    image: Image, rows: NDArray[np.int_], columns: NDArray[np.int_], other: tuple[int, ...]
) -> tuple[Floats, Floats]:
    """The sum of its squares under the other image at each offset, and how many there are."""
    table = np.asarray(cv2.integral(image * image, sdepth=cv2.CV_64F), np.float64)
    (height, width), (other_height, other_width) = image.shape, other
    tops, bottoms = rows.clip(0, height), (rows + other_height).clip(0, height)
    lefts, rights = columns.clip(0, width), (columns + other_width).clip(0, width)
    bands = table[bottoms] - table[tops]
    return bands[:, rights] - bands[:, lefts], np.outer(bottoms - tops, rights - lefts) * 1.0


def significance(correlation: Floats, count_px: Floats, grain_px: float) -> Floats:
    """Fisher's, in standard deviations."""
    independent = np.maximum(count_px / grain_px - 3, 0)
    return np.arctanh(np.clip(correlation, 0, _HIGHEST_CORRELATION)) * np.sqrt(independent)


def _is_widespread(first: Image, second: Image, offset: NDArray[np.int_], grain_px: float) -> bool:
    """Whether the images still agree without the spots that agree best."""
    first_box, second_box = overlap(offset, first.shape, second.shape)
    ours, theirs = first[first_box].copy(), second[second_box].copy()
    agreement = blur(ours * theirs, 1.5)
    whole = float(np.vdot(ours, theirs))
    for _ in range(_FEW_SPOTS):
        _, _, _, spot = cv2.minMaxLoc(agreement)
        for image in (ours, theirs, agreement):
            cv2.circle(image, spot, _SPOT_RADIUS_PX, 0, cv2.FILLED)
    rest = float(np.vdot(ours, theirs))
    if rest < 0.1 * whole:  # only the spots' own halos are left
        return False
    correlation = np.array(rest / (cv2.norm(ours) * cv2.norm(theirs)))
    count_px = np.array(float(np.count_nonzero(ours)))
    return bool(significance(correlation, count_px, grain_px) > _LEAST_FURTHER_SIGMAS)
