"""Shift vectors between the elements' images, and pixel reassignment (APR)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from reconstruction.filters import moved_back
from reconstruction.ism.photons import brightest_patch
from reconstruction.progress import Heartbeat, OnProgress, Progress, no_heartbeat

_RINGS = 48
_CORNER_FREQUENCY = 0.71  # in cycles a pixel, just past the corner of a spectrum
_NOISE_FROM = 0.7  # of the highest frequency; beyond it an image holds only noise
_SIGNAL_SIGMAS = 2  # by which a ring's mean power must exceed the noise
_NEWTON_STEPS = 3
_LONGEST_NEWTON_STEP_PX = 0.5
_TAPERED_SHARE = 1 / 8  # of the image, at each edge
_CACHED_LINES = 8


@dataclass(frozen=True)
class Shifts:
    """Where each element's image lies relative to the reference element's."""

    vectors_px: NDArray[np.float64]  # (channel, 2) as (y, x)


def measure_shifts(
    counts: NDArray[Any], reference: int, patch_px: int = 512, heartbeat: Heartbeat = no_heartbeat
) -> Shifts:
    """Find the shifts in counts (y, x, channel), on the brightest patch of that side.

    This is phase correlation (Eq. 2.24), muted at the frequencies where noise dominates.
    """
    images = channels_first(brightest_patch(counts, patch_px), heartbeat)
    channels, height, width = images.shape
    shape = (height, width)
    no_shifts = np.zeros((channels, 2))
    spectra = tapered_spectra(images, no_shifts)
    heartbeat()
    ring = _ring_index(shape)
    signal, noise = _signal_and_noise(abs(spectra[reference]) ** 2, ring)
    if noise == 0:
        return Shifts(no_shifts)
    # The maximum-likelihood weight whitens strong frequencies and mutes those lost in noise.
    whitening = signal / (noise + 2 * signal) / noise
    weighted_reference = spectra[reference].conj() * whitening[ring].astype(np.float32)
    rough_px = _correlation_peaks(spectra * weighted_reference, shape)
    heartbeat()

    # A taper that stays put pulls the shifts towards zero, so measure again with it moved along.
    farthest_px = min(shape) * _TAPERED_SHARE / 2
    spectra = tapered_spectra(images, rough_px.clip(-farthest_px, farthest_px))
    vectors_px = _correlation_peaks(spectra * weighted_reference, shape, near_px=rough_px)
    return Shifts(vectors_px)


def register_elements(
    counts: NDArray[Any], shifts_px: NDArray[np.float64], on_progress: OnProgress | None = None
) -> NDArray[np.float32]:
    """The elements' images (channel, y, x), each moved back by its shift. Their sum is APR."""
    progress = Progress(on_progress)
    images = channels_first(counts, progress.heartbeat)
    for channel, (image, shift_px) in enumerate(zip(images, shifts_px, strict=True)):
        progress(channel / len(images))
        image[:] = moved_back(image, shift_px)
    return images


def channels_first(counts: NDArray[Any], heartbeat: Heartbeat) -> NDArray[np.float32]:
    """A copy of counts (y, x, channel) as (channel, y, x)."""
    height, width, channels = counts.shape
    images = np.empty((channels, height, width), np.float32)
    for first in range(0, height, _CACHED_LINES):
        heartbeat()
        lines = slice(first, first + _CACHED_LINES)
        images[:, lines] = np.moveaxis(counts[lines], -1, 0)
    return images


def _signal_and_noise(
    power: NDArray[np.floating], ring: NDArray[np.intp]
) -> tuple[NDArray[np.float64], float]:
    """From a power spectrum, the signal's mean power on each ring, and that of the white noise."""
    outer = power[ring >= _NOISE_FROM * ring.max()]
    # The power of noise is spread exponentially, so its median is log(2) of its mean.
    noise = float(np.median(outer)) / np.log(2)
    sizes = np.bincount(ring.ravel(), minlength=_RINGS).clip(1)
    sums = np.bincount(ring.ravel(), weights=power.ravel(), minlength=_RINGS)
    scatter = _SIGNAL_SIGMAS / np.sqrt(sizes)
    signal = sums / sizes - noise * (1 + scatter)
    return np.maximum(signal, 0), noise


def _correlation_peaks(
    cross_spectra: NDArray[np.complexfloating],
    shape: tuple[int, int],
    near_px: NDArray[np.float64] | None = None,
) -> NDArray[np.float64]:
    """Each correlogram's maximum (channel, 2): its highest pixel, refined by Newton's method."""
    if near_px is None:
        near_px = _highest_pixels(cross_spectra, shape)
    peaks_px = near_px.astype(float)
    for _ in range(_NEWTON_STEPS):
        gradients, hessians = _derivatives(cross_spectra, shape, peaks_px)
        largest_curvature = np.linalg.eigvalsh(hessians).max(axis=1)
        on_a_peak = largest_curvature < 0
        steps_px = np.linalg.solve(hessians[on_a_peak], gradients[on_a_peak, :, None])[..., 0]
        peaks_px[on_a_peak] -= steps_px.clip(-_LONGEST_NEWTON_STEP_PX, _LONGEST_NEWTON_STEP_PX)
    return peaks_px


def _highest_pixels(
    cross_spectra: NDArray[np.complexfloating], shape: tuple[int, int]
) -> NDArray[np.float64]:
    correlograms = fft.irfft2(cross_spectra, s=shape)
    highest = correlograms.reshape(len(correlograms), -1).argmax(axis=1)
    places = np.transpose(np.unravel_index(highest, shape))
    # A correlogram wraps around, so its far half holds the negative shifts.
    half = np.array(shape) // 2
    return (places + half) % shape - half


def _derivatives(
    cross_spectra: NDArray[np.complexfloating], shape: tuple[int, int], at_px: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each correlogram's gradient (channel, 2) and Hessian (channel, 2, 2) at its own point.

    They are exact, since differentiating multiplies each term of a Fourier series by i k.
    """
    height, width = shape
    iky = 2j * np.pi * fft.fftfreq(height)
    ikx = 2j * np.pi * fft.rfftfreq(width)
    both_halves = np.where(ikx == 0, 1.0, 2.0)  # the spectra hold only kx >= 0
    y_px, x_px = at_px.T[:, :, None, None]
    orders = np.arange(3)[:, None]
    along_y = (iky**orders * np.exp(iky * y_px)).astype(cross_spectra.dtype)
    along_x = ikx**orders * np.exp(ikx * x_px) * both_halves
    # This is indexed by the channel, the order in y and the order in x.
    derivatives = (along_y @ cross_spectra @ along_x.swapaxes(1, 2)).real
    dy = derivatives[:, 1, 0]
    dx = derivatives[:, 0, 1]
    dyy = derivatives[:, 2, 0]
    dxy = derivatives[:, 1, 1]
    dxx = derivatives[:, 0, 2]
    gradients = np.stack([dy, dx], axis=1)
    hessians = np.stack([dyy, dxy, dxy, dxx], axis=1).reshape(-1, 2, 2)
    return gradients, hessians


def tapered_spectra(
    images: NDArray[np.float32], offsets_px: NDArray[np.float64]
) -> NDArray[np.complex64]:
    """Half spectra of images whose edges are faded, since a hard edge correlates at zero shift."""
    _, height, width = images.shape
    offsets_y_px, offsets_x_px = offsets_px.T
    tapered = images - images.mean(axis=(1, 2), keepdims=True)
    tapered *= _tapers(height, offsets_y_px)[:, :, None]
    tapered *= _tapers(width, offsets_x_px)[:, None, :]
    return fft.rfft2(tapered)


def _tapers(length: int, offsets_px: NDArray[np.float64]) -> NDArray[np.float32]:
    """Tukey windows (channel, pixel), each moved along by its offset."""
    place = np.arange(length) + 0.5 - offsets_px[:, None]
    from_edge = np.minimum(place, length - place)
    inside = np.clip(from_edge / (_TAPERED_SHARE * length), 0, 1)
    return (np.sin(np.pi / 2 * inside) ** 2).astype(np.float32)


def _ring_index(shape: tuple[int, int]) -> NDArray[np.intp]:
    """The ring that each frequency of an image's half spectrum lies on."""
    height, width = shape
    radius = np.hypot(fft.fftfreq(height)[:, None], fft.rfftfreq(width))
    return (radius / _CORNER_FREQUENCY * _RINGS).astype(np.intp)
