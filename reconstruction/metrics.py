"""Measures of an image's quality (ISM thesis, appendices A and B)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage, special

Array = NDArray[np.floating]
FRC_THRESHOLD = 1 / 7


def kl_divergence(reference: Array, estimate: Array) -> float:
    """Eq. B.1, the generalised divergence, over the pixels where the reference has light."""
    lit = reference > 0
    truth, found = reference[lit].astype(float), np.maximum(estimate[lit].astype(float), 1e-30)
    return float(np.sum(truth * np.log(truth / found) - truth + found))


def ssim_map(first: Array, second: Array, sigma_px: float = 10.0) -> Array:
    """Eq. B.4, with its constants zero. It is NaN where both images are flat."""

    def local(values: Array) -> Array:
        return ndimage.gaussian_filter(values, sigma_px)

    a, b = first.astype(float), second.astype(float)
    mean_a, mean_b = local(a), local(b)
    squares = mean_a**2 + mean_b**2
    spread = squares * (local(a**2 + b**2) - squares)
    shared = 4 * mean_a * mean_b * (local(a * b) - mean_a * mean_b)
    return np.divide(shared, spread, out=np.full_like(a, np.nan), where=spread > 0)


def slice_scores(found: Array, truth: Array) -> tuple[Array, Array]:
    """The mean squared error and the usual SSIM of each slice, for values from 0 to 1."""
    from skimage.metrics import structural_similarity

    look = {"data_range": 1, "gaussian_weights": True, "use_sample_covariance": False}
    similarities = [structural_similarity(a, b, **look) for a, b in zip(found, truth, strict=True)]
    return ((found - truth) ** 2).mean(axis=(1, 2), dtype=float), np.array(similarities, float)


def psnr_db(found: NDArray[Any], truth: NDArray[Any]) -> float:
    """Leonardo's Note 6: the mean over slices, with the truth's maximum as 1, and clipped."""
    errors = ((found / truth.max()).clip(0, 1) - truth / truth.max()) ** 2
    return float(np.mean(-10 * np.log10(errors.mean(axis=(-2, -1)) + 1e-20)))


def information_content(image: NDArray[Any]) -> float:
    """Leonardo's Note 7: the entropy of its cosine transform. Detail raises it, as does noise."""
    power = fft.dctn(image.astype(float), norm="ortho") ** 2
    return float(special.entr(power / power.sum()).sum())


def radial_spectrum(image: Array, pixel_um: tuple[float, float]) -> tuple[Array, Array]:
    """Eq. B.6: frequencies in 1/µm, and the spectrum's mean magnitude on each ring."""
    return _on_rings(abs(_tapered_spectrum(image)), pixel_um)


def frc(first: Array, second: Array, pixel_um: tuple[float, float]) -> tuple[Array, Array]:
    """The Fourier ring correlation of two images with independent noise."""
    a, b = (_tapered_spectrum(image - image.mean()) for image in (first, second))
    frequencies, shared = _on_rings((a * b.conj()).real, pixel_um)
    power = _on_rings(abs(a) ** 2, pixel_um)[1] * _on_rings(abs(b) ** 2, pixel_um)[1]
    return frequencies, shared / np.sqrt(np.maximum(power, 1e-300))


def frc_resolution_um(frequencies: Array, correlation: Array) -> float | None:
    """The period at which the smoothed curve first falls to 1/7, or None if it never does."""
    smooth = ndimage.uniform_filter1d(correlation[1:], 3)
    below = np.flatnonzero(smooth < FRC_THRESHOLD)
    if not len(below) or below[0] == 0:
        return None
    around = [below[0], below[0] - 1]
    return 1 / float(np.interp(FRC_THRESHOLD, smooth[around], frequencies[1:][around]))


def snr_map(realisations: Array) -> Array:
    """A.4: mean over standard deviation along the first axis, and 0 where nothing varies."""
    spread = realisations.std(axis=0, ddof=1)
    return np.divide(realisations.mean(axis=0), spread, out=np.zeros_like(spread), where=spread > 0)


def line_pair_contrast(profile: Array) -> float:
    """Eq. A.4: the dip between a profile's two highest peaks, or 0 if it has only one."""
    inner = profile[1:-1]
    peaks = 1 + np.flatnonzero(
        (inner > profile[:-2]) & (inner >= profile[2:]) & (inner > profile.max() / 2)
    )
    if len(peaks) < 2:
        return 0.0
    left, right = np.sort(peaks[np.argsort(profile[peaks])[-2:]])
    return float(1 - 2 * profile[left:right].min() / (profile[left] + profile[right]))


def sectioning_curve(image: Array, regions: NDArray[np.integer]) -> Array:
    """A.5.2: the light in regions 1, 2, ..., each at a known depth, relative to the brightest."""
    light = np.bincount(regions.ravel(), image.ravel())[1:]
    return light / max(light.max(), 1e-30)


def _tapered_spectrum(image: Array) -> NDArray[np.complex128]:
    return fft.fft2(image * np.outer(*(np.hanning(size) ** 0.5 for size in image.shape)))


def _on_rings(values: Array, pixel_um: tuple[float, float]) -> tuple[Array, Array]:
    ky, kx = (fft.fftfreq(size, step) for size, step in zip(values.shape, pixel_um, strict=True))
    width = max(ky[1], kx[1])
    count = int(0.5 / max(pixel_um) / width)
    ring = np.rint(np.hypot(ky[:, None], kx) / width).astype(np.intp).ravel()
    return width * np.arange(count), np.bincount(ring, values.ravel())[:count] / np.bincount(ring)[
        :count
    ]
