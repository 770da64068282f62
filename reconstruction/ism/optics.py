"""The objective and its focus, by vectorial diffraction theory."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

from reconstruction.errors import ReconstructionError

# Zernike orders (n, m), with x along the lines.
ZERNIKE_MODES = {
    "defocus": (2, 0),
    "astigmatism": (2, 2),
    "oblique-astigmatism": (2, -2),
    "coma-x": (3, 1),
    "coma-y": (3, -1),
    "trefoil-x": (3, 3),
    "trefoil-y": (3, -3),
    "spherical": (4, 0),
}


@dataclass(frozen=True)
class Optics:
    excitation_nm: float
    emission_nm: float
    na: float
    refractive_index: float = 1.5  # of the immersion medium
    aberrations_rad: tuple[tuple[str, float], ...] = ()  # root mean square of each Zernike mode

    def __post_init__(self) -> None:
        limits = {
            "excitation_nm": (200, 2000),
            "emission_nm": (200, 2000),
            "na": (0.1, 1.7),
            "refractive_index": (1, 2),
        }
        for name, (low, high) in limits.items():
            if not low <= getattr(self, name) <= high:
                raise ReconstructionError(
                    f"{name} must be between {low} and {high}, not {getattr(self, name):g}"
                )
        for name, amount_rad in self.aberrations_rad:
            if name not in ZERNIKE_MODES or not abs(amount_rad) <= 3:
                raise ReconstructionError(
                    f"aberration {name}={amount_rad:g} must be within ±3 rad, "
                    f"and one of {', '.join(ZERNIKE_MODES)}"
                )
        if self.na >= self.refractive_index:
            raise ReconstructionError(
                f"na ({self.na:g}) must be below refractive_index ({self.refractive_index:g})"
            )

    @property
    def photons(self) -> int:
        """Absorbed at once. Light much redder than its fluorescence excites it in pairs."""
        return 2 if self.excitation_nm > 1.15 * self.emission_nm else 1

    @property
    def airy_unit_nm(self) -> float:
        """Diameter of the emission's Airy disc."""
        return 1.22 * self.emission_nm / self.na

    @property
    def depth_of_field_nm(self) -> float:
        return 2 * self.refractive_index * self.excitation_nm / self.na**2


def usual_refractive_index(na: float) -> float:
    """The immersion medium that objectives of this aperture are mostly made for."""
    if na < 1.0:
        return 1.0
    if na < 1.3:
        return 1.33
    return 1.5 if na < 1.5 else 1.78


def focal_intensity(
    radii_nm: NDArray[np.float64], defocus_nm: Sequence[float], wavelength_nm: float, optics: Optics
) -> NDArray[np.float64]:
    """Richards-Wolf intensity (radius, plane) of circularly polarised light filling the pupil."""
    wavenumber = 2 * math.pi * optics.refractive_index / wavelength_nm
    half_angle = math.asin(optics.na / optics.refractive_index)
    phase_range = wavenumber * half_angle * (radii_nm.max() + max(map(abs, defocus_nm)))
    nodes, weights = special.roots_legendre(24 + int(phase_range / 2))
    angles = (nodes[:, None] + 1) * half_angle / 2
    cos, sin = np.cos(angles), np.sin(angles)
    pupil = weights[:, None] * np.sqrt(cos) * sin * np.exp(1j * wavenumber * cos * defocus_nm)
    x = wavenumber * np.outer(radii_nm, sin)
    j0, j1 = special.j0(x), special.j1(x)
    j2 = np.divide(2 * j1, x, out=np.ones_like(x), where=x > 0) - j0
    fields = j0 @ (pupil * (1 + cos)), j1 @ (pupil * sin), j2 @ (pupil * (1 - cos))
    return abs(fields[0]) ** 2 + 2 * abs(fields[1]) ** 2 + abs(fields[2]) ** 2
