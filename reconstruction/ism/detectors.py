"""Detector arrays, and how one lies in the scanned image."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from reconstruction.errors import ReconstructionError


@dataclass(frozen=True)
class Detector:
    """Lengths are in pitches, the distance between neighbouring elements."""

    name: str
    centres: tuple[tuple[float, float], ...]  # (y, x) of each channel
    element_shape: Literal["square", "round", "hexagon"]
    element_width: float  # between opposite sides, or the diameter
    usual_pitch_airy_units: float
    pitch_um: float | None  # None where the maker does not publish it
    analog: bool  # values sit on a dark offset and are not photon counts

    @property
    def elements(self) -> int:
        return len(self.centres)

    @property
    def central_element(self) -> int:
        return int(np.argmin(np.linalg.norm(self.centres, axis=1)))

    def without(self, excluded: Collection[int]) -> "Detector":
        """The same array with some channels removed, and the rest numbered anew."""
        centres = tuple(c for channel, c in enumerate(self.centres) if channel not in excluded)
        if not set(excluded) <= set(range(self.elements)) or len(excluded) > self.elements // 4:
            raise ReconstructionError(
                f"exclude at most {self.elements // 4} elements, from 0 to {self.elements - 1}"
            )
        return replace(self, centres=centres)

    def element_points(self, across: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Quadrature over one element: points (n, 2) around its centre, and their areas."""
        nodes, weights = np.polynomial.legendre.leggauss(across)
        u, v = (grid.ravel() for grid in np.meshgrid(nodes, nodes, indexing="ij"))
        shares = np.outer(weights, weights).ravel() / 4
        if self.element_shape == "square":
            return np.stack([u, v], axis=1) * self.element_width / 2, shares * self.element_width**2
        if self.element_shape == "round":
            radii = (nodes + 1) * self.element_width / 4
            turns = np.exp(1j * np.pi * np.arange(2 * across) / across)
            points = np.outer(radii, turns).ravel()
            areas = np.repeat(weights * radii, len(turns)) * self.element_width / 4 * np.pi / across
            return np.stack([points.imag, points.real], axis=1), areas
        # A hexagon is three rhombi, each spanned by two corners 120 degrees apart.
        side = self.element_width / math.sqrt(3)
        angles = np.arange(3) * 2 * math.pi / 3
        corners = side * np.stack([np.cos(angles), np.sin(angles)], axis=1)
        rhombi = [
            np.outer(u + 1, corners[k] / 2) + np.outer(v + 1, corners[k - 1] / 2) for k in range(3)
        ]
        return np.concatenate(rhombi), np.tile(shares, 3) * side * self.element_width / 2


@dataclass(frozen=True)
class DetectorPose:
    """The detector as projected onto the sample: mirrored in x first, then turned."""

    pitch_nm: float
    rotation_rad: float = 0.0
    mirrored: bool = False

    def to_sample_nm(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        """Map (y, x) in pitches on the detector to (y, x) in the scanned image."""
        cos, sin = math.cos(self.rotation_rad), math.sin(self.rotation_rad)
        flipped = points * [1.0, -1.0 if self.mirrored else 1.0]
        return self.pitch_nm * flipped @ np.array([[cos, sin], [-sin, cos]]).T

    def magnification(self, detector: Detector) -> float | None:
        return None if detector.pitch_um is None else 1e3 * detector.pitch_um / self.pitch_nm


def _spad_array(side: int) -> Detector:
    places = [float(index - side // 2) for index in range(side)]
    centres = tuple((y, x) for y in places for x in places)
    return Detector(f"spad{side}x{side}", centres, "square", 50 / 75, 0.3, 75.0, analog=False)


def _airyscan() -> Detector:
    # Channels spiral outwards. Rows are in steps of sqrt(3) / 2 pitches, columns in half pitches.
    rows = [0, 1, 1, 0, -1, -1, 0, 1, 2, 2, 2, 1, 0, -1, -2, -2, -2, -1, 0]
    rows += [1, 2, 3, 3, 2, 1, -1, -2, -3, -3, -2, -1, 0]
    columns = [0, -1, 1, 2, 1, -1, -2, -3, -2, 0, 2, 3, 4, 3, 2, 0, -2, -3, -4]
    columns += [-5, -4, -1, 1, 4, 5, 5, 4, 1, -1, -4, -5, -6]
    centres = tuple((y * math.sqrt(3) / 2, x / 2) for y, x in zip(rows, columns, strict=True))
    return Detector("airyscan32", centres, "hexagon", 1.0, 0.2, None, analog=True)


DETECTORS = {d.name: d for d in (_spad_array(5), _spad_array(7), _airyscan())}


def detector_named(name: str) -> Detector:
    try:
        return DETECTORS[name.lower()]
    except KeyError:
        known = ", ".join(DETECTORS)
        raise ReconstructionError(f"unknown detector '{name}'; choose one of {known}") from None


ELEMENT_COUNTS = {detector.elements: detector for detector in DETECTORS.values()}
