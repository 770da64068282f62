"""The focus of an ISM scan, from how the rings of its detector see the same specimen.

At each spatial frequency k, ring c of a scan at focus f records Σ_z H_c(k, z − f) O(k, z). With
the specimen O taken as Gaussian, the references predict a scan at any other focus, and how far off
that prediction may be. So thick and thin specimens need no rules of their own.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft
from scipy.interpolate import CubicSpline
from scipy.special import j0

from reconstruction.filters import Image
from reconstruction.holding.evidence import Evidence, Floats
from reconstruction.ism.detectors import Detector, DetectorPose
from reconstruction.ism.optics import Optics
from reconstruction.ism.psf import element_psfs

_RING_EDGES = (0.5, 1.6)  # in pitches from the centre
RINGS = len(_RING_EDGES) + 1
_BANDS = 12  # of spatial frequency
_HIGHEST_FREQUENCY = 1.6  # of NA / wavelength, beyond which there is little but noise
# Depths are in units of n λ / NA², which is 0.5 µm for an oil objective in red light.
_SPAN = 0.8
_PSF_DEPTHS = np.array([0, 0.2, 0.4, 0.6, 0.8, 1.0, 1.25, 1.5, 1.8, 2.2, 2.6, 3.0, 3.6])
_SPECIMEN_DEPTHS = np.linspace(-3, 3.6, 45)
_OFFSETS = np.linspace(-1.4, 2.0, 69)
_THIN_REACH, _THIN_SHARE = 0.35, 0.85  # a specimen with so much light so near one depth is thin
_CLEARANCE = 0.52  # of a look from a thin specimen
_LOOK_RANGE = (-0.25, 0.95)  # beyond which the references say too little
_LOOK = 0.4  # between the references, where they predict best
_PSF_RADIUS_PX = 32
# Shares of a ring's power that the PSFs are not trusted to explain: at all foci alike, and anew.
_RING_ERROR, _SCAN_ERROR = 0.3, 0.002
_CHANGES = np.array([0.0, 0.03, 0.15, 0.8])  # the share of the specimen that may be new
_CHANGE_COSTS = np.array([0.0, 2.5, 5.0, 7.0])  # in log-likelihood, or drift would pass for change
# Dyes fade and seldom brighten, so a far focus that needs a high gain is unlikely.
_BRIGHTENING, _MOST_GAIN_COST = 0.5, 6.0
_DEPTH_ITERATIONS = 20
_MOST_SAMPLES = 30  # beyond so many, the model's errors count and not the noise


class _Spectra(NamedTuple):
    """Of several scans, with their rings side by side as channels."""

    covariance: Floats  # (band, channel, channel)
    noise: Floats  # (channel,)
    samples: Floats  # (band,), the independent frequencies in each


def ring_weights(detector: Detector) -> Image:
    """The matrix (element, ring) that sums a scan's elements in rings."""
    distances = np.linalg.norm(detector.centres, axis=1)
    rings = np.digitize(distances - distances.min(), _RING_EDGES)
    return np.eye(RINGS, dtype=np.float32)[rings]


class ScanGauge:
    """Weighs pictures of photon counts (ring, y, x), whose pixels have that size (y, x)."""

    def __init__(
        self, optics: Optics, detector: Detector, pose: DetectorPose, pixel_um: Sequence[float]
    ) -> None:
        wavelength_um = (optics.excitation_nm + optics.emission_nm) / 2e3
        self.depth_um = optics.refractive_index * wavelength_um / optics.na**2
        self.span_um = _SPAN * self.depth_um
        self._pixel_um = pixel_um
        self._band_per_um = min(_HIGHEST_FREQUENCY * optics.na / wavelength_um, 0.5 / max(pixel_um))
        self._band_per_um /= _BANDS

        psf_pixel_nm = 1e3 * wavelength_um / optics.na / 6
        depths_nm = (1e3 * self.depth_um * _PSF_DEPTHS).tolist()
        psfs = element_psfs(
            optics, detector, pose, depths_nm, (psf_pixel_nm,) * 2, (_PSF_RADIUS_PX,) * 2
        )
        rings = np.einsum("zyxe,er->zryx", psfs, ring_weights(detector))
        along_um = np.arange(-_PSF_RADIUS_PX, _PSF_RADIUS_PX + 1) * psf_pixel_nm / 1e3
        radii_um = np.hypot(along_um[:, None], along_um)
        frequencies = (np.arange(_BANDS) + 0.6) * self._band_per_um
        waves = j0(2 * np.pi * frequencies[:, None, None] * radii_um)
        transfer = np.einsum("zryx,byx->zbr", rings, waves)
        self._transfer = CubicSpline(_PSF_DEPTHS, transfer / transfer.max(), bc_type="clamped")

    def weigh(
        self, references: Sequence[Image], offsets_um: Sequence[float], picture: Image
    ) -> Evidence | None:
        spectra = self._spectra(np.concatenate([*references, picture]))
        if not spectra.noise.all():
            return None
        known, powers = self._specimen(spectra, offsets_um)
        log_likelihood, _ = _fit(spectra, powers, known, self._seen_from(_OFFSETS))
        fine = np.linspace(_OFFSETS[0], _OFFSETS[-1], 4 * len(_OFFSETS))
        curve = np.interp(fine, _OFFSETS, log_likelihood)
        if (depth := _depth_if_thin(known, powers)) is not None:
            mirrored = np.interp(2 * depth - fine, _OFFSETS, log_likelihood, -np.inf, -np.inf)
            curve = np.maximum(curve, mirrored)  # any preference for a side is the model's error
        return Evidence(fine * self.depth_um, curve)

    def best_look_um(self, references: Sequence[Image], offsets_um: Sequence[float]) -> float:
        """Between the references, but well to one side of a thin specimen."""
        spectra = self._spectra(np.concatenate(references))
        depth = _depth_if_thin(*self._specimen(spectra, offsets_um))
        side = np.sign(offsets_um[-1])
        if depth is None:
            return float(side * _LOOK * self.depth_um)
        sides = depth - _CLEARANCE, depth + _CLEARANCE
        look = min(sides, key=lambda each: abs(each - side * _LOOK))
        return float(side * np.clip(side * look, *_LOOK_RANGE) * self.depth_um)

    def _specimen(self, spectra: _Spectra, offsets_um: Sequence[float]) -> tuple[Floats, Floats]:
        """The references' transfer (band, depth, channel), and the powers that they show."""
        known = np.concatenate(self._seen_from(np.divide(offsets_um, self.depth_um)), axis=-1)
        # The dye may have faded between the two.
        first, second = known[..., :RINGS], known[None, ..., RINGS:]
        _, (gain,) = _fit(spectra, _powers(spectra, known), first, second)
        known[..., RINGS:] *= gain
        return known, _powers(spectra, known)

    def _seen_from(self, foci: Floats) -> Floats:
        """The transfer (focus, band, depth, ring) from each of the specimen's depths."""
        defocus = abs(_SPECIMEN_DEPTHS - foci[:, None])
        return self._transfer(defocus.clip(0, _PSF_DEPTHS[-1])).swapaxes(1, 2)

    def _spectra(self, counts: Image) -> _Spectra:
        _, rows, columns = counts.shape
        window = np.outer(_taper(rows), _taper(columns))
        means = (counts * window**2).sum(axis=(1, 2)) / (window**2).sum()
        spectra = fft.rfft2((counts - means[:, None, None]) * window) / np.linalg.norm(window)
        y_um, x_um = self._pixel_um
        per_um = np.hypot(fft.fftfreq(rows, y_um)[:, None], fft.rfftfreq(columns, x_um))
        bands = np.where(per_um > 0, per_um // self._band_per_um, -1)
        members = [spectra[:, bands == band] for band in range(_BANDS)]
        sizes = np.array([each.shape[1] for each in members], float)
        sums = np.array([np.einsum("ik,jk->ij", each, each.conj()).real for each in members])
        independent = (window**2).mean() ** 2 / (window**4).mean()
        return _Spectra(sums / sizes.clip(1)[:, None, None], means.clip(0), sizes * independent)


def _taper(size: int) -> NDArray[np.float64]:
    """Flat, but for a quarter at each end."""
    from_edge = np.minimum(np.arange(size) + 0.5, size - 0.5 - np.arange(size))
    return np.sin(np.pi / 2 * np.minimum(4 * from_edge / size, 1)) ** 2


def _covariance(powers: Floats, first: Floats, second: Floats) -> Floats:
    """Between the channels of two transfers (..., band, depth, channel), without noise."""
    modelled = (first * powers[..., None]).swapaxes(-1, -2) @ second
    return modelled * _with_ring_errors(first.shape[-1], second.shape[-1])


def _with_ring_errors(rows: int, columns: int) -> Floats:
    """Factors for a covariance. A ring that is unlike its model is so in every scan."""
    is_same_ring = np.equal.outer(np.arange(rows) % RINGS, np.arange(columns) % RINGS)
    return 1 + _RING_ERROR * is_same_ring


def _with_noise(signal: Floats, noise: Floats) -> Floats:
    identity = np.eye(len(noise))
    return signal * (1 + _SCAN_ERROR * identity) + noise * identity


def _powers(spectra: _Spectra, known: Floats) -> Floats:
    """The specimen's power (band, depth), as a spectrum times a profile that fit the references."""
    count = known.shape[-1]
    measured, noise = spectra.covariance[:, :count, :count], spectra.noise[:count]
    signal = np.trace(measured, axis1=1, axis2=2) - noise.sum()
    spectrum = np.maximum(signal, 0.01 * noise.sum()) / (known**2).sum(axis=(1, 2))
    powers = np.outer(spectrum, np.ones(len(_SPECIMEN_DEPTHS)))
    factors = _with_noise(_with_ring_errors(count, count), np.zeros(count))

    def by_depth_in(matrix: NDArray[np.floating]) -> Floats:
        return ((known @ (matrix * factors)) * known).sum(axis=-1)

    for _ in range(_DEPTH_ITERATIONS):
        precision = np.linalg.inv(_with_noise(_covariance(powers, known, known), noise))
        # The likelihood is highest where the light found at each depth is what was expected.
        found = by_depth_in(precision @ measured @ precision) * powers
        expected = by_depth_in(precision) * powers
        by_depth = (spectra.samples @ found) / (spectra.samples @ expected)
        by_band = found.sum(axis=1) / expected.sum(axis=1)
        powers = powers * by_depth * np.sqrt(by_band.clip(0.1))[:, None]
    return powers


def _depth_if_thin(known: Floats, powers: Floats) -> float | None:
    light = (powers * (known**2).sum(axis=-1)).sum(axis=0)
    median = np.quantile(_SPECIMEN_DEPTHS, 0.5, weights=light, method="inverted_cdf")
    near = light * (abs(_SPECIMEN_DEPTHS - median) < _THIN_REACH)
    if near.sum() < _THIN_SHARE * light.sum():
        return None
    return float(np.average(_SPECIMEN_DEPTHS, weights=near))


def _fit(
    spectra: _Spectra, powers: Floats, known: Floats, candidates: Floats
) -> tuple[Floats, Floats]:
    """For each candidate transfer, the log-likelihood and gain of the scan after the known ones."""
    count = known.shape[-1]
    old, new = slice(count), slice(count, count + RINGS)
    measured, noise = spectra.covariance, np.diag(spectra.noise[new])
    between = _covariance(powers, candidates, known)
    own = _covariance(powers, candidates, candidates)
    of_known = _with_noise(_covariance(powers, known, known), spectra.noise[old])
    predictor = between @ np.linalg.inv(of_known)  # (candidate, band, ring, channel)
    predicted = predictor @ measured[:, old, old] @ predictor.swapaxes(-1, -2)
    agreed = predictor @ measured[:, old, new]
    unexplained = _with_noise(own, np.zeros(RINGS)) - predictor @ between.swapaxes(-1, -2)
    doubt = unexplained + np.multiply.outer(_CHANGES, own)

    def total(precision: Floats, matrices: Floats) -> Floats:
        return (precision * matrices).sum(axis=(-1, -2)) @ spectra.samples

    # Bleaching and a change of power are a gain, which is found by matching the scan's power.
    rough_gain = noise.sum() / spectra.noise[:RINGS].sum()
    precision = np.linalg.inv(rough_gain**2 * doubt + noise)
    signal = total(precision, measured[:, new, new] - noise).clip(1e-9)
    gain = np.sqrt(signal / total(precision, predicted + doubt))

    scatter = gain[..., None, None, None] ** 2 * doubt + noise
    precision = np.linalg.inv(scatter)
    misfit = total(precision, measured[:, new, new])
    misfit += gain**2 * total(precision, predicted) - 2 * gain * total(precision, agreed)
    log_likelihood = -misfit - np.log(np.linalg.det(scatter)) @ spectra.samples
    log_likelihood *= min(_MOST_SAMPLES / spectra.samples.sum(), 1)
    log_likelihood -= _CHANGE_COSTS[:, None]
    log_likelihood -= np.minimum((np.log(gain).clip(0) / _BRIGHTENING) ** 2 / 2, _MOST_GAIN_COST)
    best = log_likelihood.argmax(axis=0), np.arange(len(candidates))
    return log_likelihood[best], gain[best]
