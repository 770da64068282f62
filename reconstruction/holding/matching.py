"""How far a picture's content lies from where it was in a reference.

Pictures are (channel, y, x). Unlike the motion correction of movies, this knows no size of cell,
and reaches nearly half of a small field.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import fft

from reconstruction.filters import Image, band_pass, blur, shrunken
from reconstruction.neurons.motion.peak import vertex

Pair = NDArray[np.float64]  # (y, x)

_REACH = 0.45  # of each side
_FINE_PX, _COARSE_PX = 0.8, 3.0  # the band of detail that is compared
# In standard deviations. Chance has more tries far from the expected place, so more is asked there.
_LEAST_SIGNIFICANCE, _MORE_PER_SIDE = 3.0, 5.0
_LEAST_CONTENT = 5.0  # likewise, for a picture's likeness to itself
_PULL = 0.3  # the share of its likeness that a peak loses by lying a side from the expected place
_LEAST_ERROR_PX = 0.05
_LEAST_CLARITY = 0.2  # a lower one cannot be measured


class Match(NamedTuple):
    """Where the reference's content is found, in pixels."""

    shift_px: Pair
    error_px: Pair  # standard deviations
    likeness: float  # the correlation coefficient there


def halves(picture: Image) -> tuple[Image, Image]:
    """Two pictures of half the size that show the same, each with noise of its own."""
    upper, lower = picture[:, :-1:2], picture[:, 1::2]
    return upper[..., :-1:2] + lower[..., 1::2], upper[..., 1::2] + lower[..., :-1:2]


def has_content(picture: Image) -> bool:
    """Whether there is detail that neighbouring pixels agree on, which noise has not."""
    blurry = np.stack([shrunken(channel, 2) for channel in picture])
    return _has_detail(picture) or _has_detail(blurry)


def _has_detail(picture: Image) -> bool:
    detail = np.stack([channel - blur(channel, _COARSE_PX) for channel in picture])
    even, odd = halves(detail)
    products = even * odd
    by_chance = math.sqrt(even[0].size * (even.var(axis=(1, 2)) @ odd.var(axis=(1, 2))))
    # Two stray counts may fall side by side.
    return bool(products.sum() - 2 * products.max() > _LEAST_CONTENT * by_chance)


def match(reference: Image, picture: Image, expected_px: Pair) -> Match | None:
    """None if they are no more alike than by chance. Of equal peaks it takes the nearest."""
    shape = np.array(reference.shape[1:])
    reach = (_REACH * shape).astype(int)
    likeness, samples = _likeness(_pattern(reference), _pattern(picture), reach)
    y, x = np.ogrid[-reach[0] : reach[0] + 1, -reach[1] : reach[1] + 1]
    distance = np.hypot((y - expected_px[0]) / shape[0], (x - expected_px[1]) / shape[1])
    is_peak = likeness == cv2.dilate(likeness, np.ones((3, 3), np.uint8))
    merit = np.where(is_peak, likeness * (1 - _PULL * distance), -1)[1:-1, 1:-1]
    row, column = np.add(np.unravel_index(merit.argmax(), merit.shape), 1)
    best = min(float(likeness[row, column]), 0.999)
    samples *= np.prod(1 - abs([row, column] - reach) / shape)
    least = _LEAST_SIGNIFICANCE + _MORE_PER_SIDE * distance[row, column]
    if merit.max() <= 0 or math.atanh(best) * math.sqrt(samples) < least:
        return None

    lines = np.array([likeness[row - 1 : row + 2, column], likeness[row, column - 1 : column + 2]])
    within = [vertex(*line) for line in lines.tolist()]
    curvature = np.maximum(2 * lines[:, 1] - lines[:, 0] - lines[:, 2], 1e-6)
    error_px = np.sqrt((1 - best**2) / (best * samples * curvature) + _LEAST_ERROR_PX**2)
    return Match([row, column] - reach + np.array(within), error_px, best)


def moved_back(picture: Image, shift_px: Pair) -> Image:
    """With its content where the reference has it. Noise stays as white as it was."""
    margin = 8  # mirrored, so that the edges do not ring
    padded = np.pad(picture, ((0, 0), (margin, margin), (margin, margin)), mode="reflect")
    _, rows, columns = padded.shape
    turns = fft.fftfreq(rows)[:, None] * shift_px[0] + fft.rfftfreq(columns) * shift_px[1]
    spectrum = fft.rfft2(padded) * np.exp(2j * np.pi * turns).astype(np.complex64)
    return fft.irfft2(spectrum, (rows, columns))[:, margin:-margin, margin:-margin]


def shared_part(shape: tuple[int, ...], shifts_px: list[Pair]) -> tuple[slice, ...]:
    """The index of what is valid in all the pictures that were moved back by those shifts."""
    shifts = np.array([(0, 0), *shifts_px])
    first = np.rint(-shifts.min(axis=0)).astype(int)
    end = np.rint(shape[1:] - shifts.max(axis=0)).astype(int).clip(0)
    return (slice(None), *map(slice, first, end))


def clarity(picture: Image) -> float:
    """The correlation of its pattern with what that would be without noise.

    So two pictures of the same thing have a likeness of the product of their clarities.
    A chequerboard of signs turns the finest detail, which is noise, into the band that is compared.
    """
    signs = 1 - 2 * (np.indices(picture.shape[1:]).sum(axis=0) % 2).astype(np.float32)
    finest = np.stack([each - blur(each, _FINE_PX) for each in picture])
    detail, noise = _detail(picture), _detail(finest * signs)
    unit = 2 * detail.std() + 1e-12
    noise_power = (noise**2 / (unit**2 + detail**2)).mean()  # through the slope of `_pattern`
    power = (np.arcsinh(detail / unit) ** 2).mean() + 1e-12
    return math.sqrt(max(1 - noise_power / power, _LEAST_CLARITY**2))


def _detail(picture: Image) -> Image:
    return np.stack([band_pass(each, _FINE_PX, _COARSE_PX) for each in picture])


def _pattern(picture: Image) -> Image:
    """Its detail, with the brightest evened out so that a few flashing cells do not decide."""
    detail = _detail(picture)
    return np.arcsinh(detail / (2 * detail.std() + 1e-12))


def _likeness(first: Image, second: Image, reach: NDArray[np.int_]) -> tuple[Image, float]:
    """Their correlation at each shift, over what they share, and how many samples it rests on."""
    shape = first.shape[1:]
    grid = [fft.next_fast_len(int(side), real=True) for side in shape + reach]
    rows, columns = (np.arange(-each, each + 1) for each in reach)

    def at_shifts(spectrum: NDArray[np.complex64]) -> Image:
        return fft.irfft2(spectrum, grid)[np.ix_(rows, columns)]

    ours, theirs = fft.rfft2(first, grid), fft.rfft2(second, grid)
    cross = (ours.conj() * theirs).sum(axis=0)
    field = fft.rfft2(np.ones(shape, np.float32), grid)
    our_power = at_shifts(fft.rfft2((first**2).sum(axis=0), grid).conj() * field)
    their_power = at_shifts(field.conj() * fft.rfft2((second**2).sum(axis=0), grid))
    most = math.sqrt(our_power.max() * their_power.max())
    if not most:
        return np.zeros_like(our_power), 0.0
    # A corner that is nearly empty must not match by itself.
    scale = np.sqrt(np.maximum(our_power * their_power, (0.2 * most) ** 2))
    # Bartlett's formula for the variance of a correlation between unrelated pictures.
    shared_power = (abs(ours) ** 2 * abs(theirs) ** 2).sum(axis=0, dtype=float).mean()
    return at_shifts(cross) / scale, math.prod(shape) * most**2 / shared_power
