"""Shift vectors between the elements' images, and pixel reassignment (APR)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

_LARGEST_PATCH_PX = 512  # more adds time, not accuracy
_RINGS = 48
_NEWTON_STEPS = 4


@dataclass(frozen=True)
class Shifts:
    """Where each element's image lies relative to the reference element's."""

    vectors_px: NDArray[np.float64]  # (channel, 2) as (y, x)
    # How much each ring of spatial frequency counted, so that a model can be measured alike.
    ring_weights: NDArray[np.float64]


def measure_shifts(counts: NDArray[np.float32], reference: int) -> Shifts:
    """Phase correlation (Eq. 2.24) of counts (y, x, channel), muted where noise dominates."""
    patch = np.moveaxis(_brightest_patch(counts), -1, 0)
    shape = patch.shape[1:]
    spectra = _tapered_spectra(patch, np.zeros((len(patch), 2)))
    ring = _ring_index(shape)
    power = _ring_means(abs(spectra[reference]) ** 2, ring)
    noise = float(np.median(abs(spectra[reference][ring >= 0.7 * ring.max()]) ** 2)) / np.log(2)
    if noise == 0:
        return Shifts(np.zeros((len(patch), 2)), np.zeros(_RINGS))
    # The signal must stand clear of the scatter in a ring's mean power.
    scatter = 2 / np.sqrt(np.bincount(ring.ravel(), minlength=_RINGS).clip(1))
    signal = np.maximum(power - noise * (1 + scatter), 0)
    # The maximum-likelihood weight: whitens strong frequencies and mutes those lost in noise.
    whitening = signal / (noise + 2 * signal) / noise
    weighted_reference = spectra[reference].conj() * whitening[ring].astype(np.float32)
    rough_px = _correlation_peaks(spectra * weighted_reference, shape)
    # A taper that stays put pulls the shifts towards zero, so measure again with it moved along.
    spectra = _tapered_spectra(patch, rough_px.clip(-min(shape) / 16, min(shape) / 16))
    return Shifts(_correlation_peaks(spectra * weighted_reference, shape), whitening * signal)


def model_shifts(
    psfs: NDArray[np.float32], reference: int, ring_weights: NDArray[np.float64]
) -> NDArray[np.float64]:
    """What `measure_shifts` would find in a scan through these PSFs (y, x, channel)."""
    shape = tuple(max(2 * _RINGS, fft.next_fast_len(size, real=True)) for size in psfs.shape[:2])
    spectra = fft.rfft2(np.moveaxis(psfs, -1, 0), s=shape)
    power = abs(spectra[reference]) ** 2
    weight = ring_weights[_ring_index(shape)] / (power + 1e-7 * power.max())
    return _correlation_peaks(spectra * (spectra[reference].conj() * weight), shape)


def reassign_pixels(
    counts: NDArray[np.float32], shifts_px: NDArray[np.float64]
) -> NDArray[np.float32]:
    """APR (Eq. 2.25): the sum of the elements' images, each moved back by its shift."""
    height, width = counts.shape[:2]
    margin = int(np.ceil(abs(shifts_px).max())) + 4
    shape = [fft.next_fast_len(size + 2 * margin, real=True) for size in (height, width)]
    padding = [(margin, shape[0] - height - margin), (margin, shape[1] - width - margin)]
    ky, kx = 2j * np.pi * fft.fftfreq(shape[0]), 2j * np.pi * fft.rfftfreq(shape[1])
    total = np.zeros((len(ky), len(kx)), np.complex64)
    for channel, (dy, dx) in enumerate(shifts_px):
        spectrum = fft.rfft2(np.pad(counts[..., channel], padding, mode="symmetric"))
        spectrum *= np.exp(ky * dy).astype(np.complex64)[:, None]
        spectrum *= np.exp(kx * dx).astype(np.complex64)
        total += spectrum
    image = fft.irfft2(total, s=shape)[margin : margin + height, margin : margin + width]
    return np.maximum(image, 0)


def _correlation_peaks(
    cross_spectra: NDArray[np.complexfloating], shape: tuple[int, ...]
) -> NDArray[np.float64]:
    """Each correlogram's maximum: the best whole pixel, then Newton's method on the spectrum."""
    ky, kx = 2 * np.pi * fft.fftfreq(shape[0]), 2 * np.pi * fft.rfftfreq(shape[1])
    both_halves = np.where(kx > 0, 2.0, 1.0)
    orders = np.arange(3)[:, None]
    size = np.array(shape)
    peaks = np.zeros((len(cross_spectra), 2))
    for peak, cross in zip(peaks, cross_spectra, strict=True):
        best = np.unravel_index(np.argmax(fft.irfft2(cross, s=shape)), shape)
        peak[:] = (best + size // 2) % size - size // 2
        for _ in range(_NEWTON_STEPS):
            along_y = (1j * ky) ** orders * np.exp(1j * ky * peak[0])
            along_x = (1j * kx) ** orders * np.exp(1j * kx * peak[1]) * both_halves
            # d[i, j] is the correlogram's i-th derivative in y and j-th in x.
            d = (along_y.astype(cross.dtype) @ cross @ along_x.T).real
            hessian = np.array([[d[2, 0], d[1, 1]], [d[1, 1], d[0, 2]]])
            if np.linalg.eigvalsh(hessian)[-1] >= 0:
                break
            peak -= np.clip(np.linalg.solve(hessian, [d[1, 0], d[0, 1]]), -0.5, 0.5)
    return peaks


def _brightest_patch(counts: NDArray[np.float32]) -> NDArray[np.float32]:
    if max(counts.shape[:2]) <= _LARGEST_PATCH_PX:
        return counts
    size = np.minimum(counts.shape[:2], _LARGEST_PATCH_PX)
    light = ndimage.uniform_filter(counts.sum(axis=-1), size, mode="constant")
    centre = np.unravel_index(np.argmax(light), light.shape)
    top, left = np.clip(centre - size // 2, 0, counts.shape[:2] - size)
    return counts[top : top + size[0], left : left + size[1]]


def _tapered_spectra(
    images: NDArray[np.float32], offsets_px: NDArray[np.float64]
) -> NDArray[np.complex64]:
    """With the outer eighth of each side faded, since a hard edge correlates at zero shift."""
    tapered = images - images.mean(axis=(1, 2), keepdims=True)
    for axis, length in enumerate(images.shape[1:]):
        place = np.arange(length) + 0.5 - offsets_px[:, axis, None]
        inside = np.clip(8 * np.minimum(place, length - place) / length, 0, 1)
        tapered *= np.expand_dims(np.sin(np.pi / 2 * inside) ** 2, 2 - axis).astype(np.float32)
    return fft.rfft2(tapered)


def _ring_index(shape: tuple[int, ...]) -> NDArray[np.intp]:
    radius = np.hypot(fft.fftfreq(shape[0])[:, None], fft.rfftfreq(shape[1]))
    return (radius / 0.71 * _RINGS).astype(np.intp)


def _ring_means(values: NDArray[np.floating], ring: NDArray[np.intp]) -> NDArray[np.float64]:
    sizes = np.bincount(ring.ravel(), minlength=_RINGS)
    return np.bincount(ring.ravel(), values.ravel(), _RINGS) / sizes.clip(1)
