"""The focus of an aberrated objective, from its pupil."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from reconstruction.ism.optics import ZERNIKE_MODES, Optics


def zernike(
    name: str, radius: NDArray[np.float64], angle: NDArray[np.float64]
) -> NDArray[np.float64]:
    """With a root mean square of 1 over the pupil."""
    n, m = ZERNIKE_MODES[name]
    radial = sum(
        (-1) ** k
        * math.comb(n - k, k)
        * math.comb(n - 2 * k, (n - abs(m)) // 2 - k)
        * radius ** (n - 2 * k)
        for k in range((n - abs(m)) // 2 + 1)
    )
    around = np.cos(m * angle) if m >= 0 else np.sin(-m * angle)
    return math.sqrt((n + 1) * (2 if m else 1)) * radial * around


def pupil_lookup(
    optics: Optics, wavelength_nm: float, defocus_nm: Sequence[float], farthest_nm: float
) -> Callable[[NDArray[np.float32], NDArray[np.float32]], NDArray[np.float32]]:
    """A function from grid axes y and x to the focal intensity (y, x, plane) on that grid."""
    # Enough samples that the focus does not repeat within the farthest distance asked for.
    blur_nm = 2 * max(map(abs, defocus_nm))
    samples = 40 + math.ceil(4 * optics.na * (farthest_nm + blur_nm) / wavelength_nm)
    across = (np.arange(samples) + 0.5) * 2 / samples - 1
    radius, angle = np.hypot(across[:, None], across), np.arctan2(across[:, None], across)
    inside = np.clip((1 - radius) * samples / 2 + 0.5, 0, 1)  # a soft rim, as a cell is partly in
    radius = np.minimum(radius, 1)
    sin = radius * optics.na / optics.refractive_index
    cos = np.sqrt(1 - sin**2)
    # A wavefront error is a length, so its phase is given at the excitation's wavelength.
    phase = sum(rad * zernike(name, radius, angle) for name, rad in optics.aberrations_rad)
    wavefront = optics.excitation_nm * phase / (2 * math.pi)
    path_nm = wavefront + optics.refractive_index * cos * np.reshape(defocus_nm, (-1, 1, 1, 1))
    # The two circular components of the field and the axial one.
    parts = [1 + cos, (1 - cos) * np.exp(2j * angle), math.sqrt(2) * sin * np.exp(1j * angle)]
    pupil = np.array(parts) * inside / np.sqrt(cos) * np.exp(2j * math.pi * path_nm / wavelength_nm)
    pupil = (pupil / samples**2).astype(np.complex64)
    wavenumbers = (2 * math.pi * optics.na / wavelength_nm * across).astype(np.float32)

    def lookup(y_nm: NDArray[np.float32], x_nm: NDArray[np.float32]) -> NDArray[np.float32]:
        field = (
            np.exp(1j * np.outer(y_nm, wavenumbers))
            @ pupil
            @ np.exp(1j * np.outer(wavenumbers, x_nm))
        )
        return np.moveaxis((abs(field) ** 2).sum(axis=1), 0, -1)

    return lookup
