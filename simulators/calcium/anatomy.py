"""Where the cells lie, and their shapes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

from reconstruction.filters import Image, blur
from simulators.calcium.scene import Scene

NO_PLANE = -1
_TRIES_PER_CELL = 200
_MARGIN_PX = 3  # so that the usual motion keeps a cell in view
_BLUR_DIAMETERS = 0.07  # the optics' standard deviation
_LEAST_BLUR_PX = 0.5
_NUCLEUS_LIGHT = 0.2  # in a ring, as a share of the cytoplasm's
_FAINTEST = 0.01  # of a footprint's peak


@dataclass(frozen=True)
class Anatomy:
    """The cells with the tissue at rest. Each matrix is (cell, y * x), and of one plane."""

    centres_px: NDArray[np.float64]  # (cell, 2)
    planes: NDArray[np.intp]
    second_planes: NDArray[np.intp]  # or NO_PLANE
    nuclear: NDArray[np.bool_]
    footprints: list[sparse.csr_array]  # peaking at 1 in a cell's own plane
    bodies: list[Image]  # (y, x): how much of each pixel is taken up by cells, from 0 to 1


def grow(rng: np.random.Generator, scene: Scene) -> Anatomy:
    count = scene.cells
    planes = np.arange(count) % scene.planes
    second_planes = np.full(count, NO_PLANE)
    if scene.planes > 1:
        neighbours = np.where(planes + 1 < scene.planes, planes + 1, planes - 1)
        twice = rng.random(count) < scene.two_plane_share
        second_planes[twice] = neighbours[twice]
    centres_px = _place(rng, scene, np.column_stack([planes, second_planes]))
    nuclear = rng.random(count) < scene.nuclear_share

    pixels = np.arange(np.prod(scene.shape)).reshape(scene.shape)
    footprints = [sparse.lil_array((count, pixels.size), dtype="f4") for _ in range(scene.planes)]
    bodies = [np.zeros(scene.shape, np.float32) for _ in range(scene.planes)]
    for cell, centre_px in enumerate(centres_px):
        window, light, body = _draw(rng, scene, centre_px, nuclear[cell])
        views = {planes[cell]: light}
        if second_planes[cell] != NO_PLANE:
            defocused = blur(light, _BLUR_DIAMETERS * scene.diameter_px)
            views[second_planes[cell]] = rng.uniform(0.4, 0.9) * defocused
        for plane, view in views.items():
            lit = view > _FAINTEST
            footprints[plane][cell, pixels[window][lit]] = view[lit]
            bodies[plane][window] = np.maximum(bodies[plane][window], body)
    matrices = [matrix.tocsr() for matrix in footprints]
    return Anatomy(centres_px, planes, second_planes, nuclear, matrices, bodies)


def _place(
    rng: np.random.Generator, scene: Scene, seen_in: NDArray[np.intp]
) -> NDArray[np.float64]:
    """At random, but clear of the edges and of the cells that share a plane."""
    margin_px = scene.diameter_px / 2 + _MARGIN_PX
    centres_px = np.zeros((scene.cells, 2))
    for cell, planes in enumerate(seen_in):
        beside = np.isin(seen_in[:cell], planes[planes != NO_PLANE]).any(axis=1)
        others_px = centres_px[:cell][beside]
        for _ in range(_TRIES_PER_CELL):
            centres_px[cell] = rng.uniform(margin_px, np.subtract(scene.shape, 1 + margin_px))
            distances_px = np.linalg.norm(others_px - centres_px[cell], axis=1)
            if (distances_px >= scene.spacing * scene.diameter_px).all():
                break
        else:
            raise ValueError(
                f"{scene.cells} cells of {scene.diameter_px:g} pixels do not fit in {scene.shape}"
            )
    return centres_px


def _draw(
    rng: np.random.Generator, scene: Scene, centre_px: NDArray[np.float64], nuclear: bool
) -> tuple[tuple[slice, ...], Image, Image]:
    """A window on the image, and in it the light and the body of one lumpy, oval cell."""
    radius_px = scene.diameter_px / 2 * np.clip(rng.lognormal(0, 0.12), 0.7, 1.35)
    reach_px = 1.8 * radius_px + 2
    window = tuple(
        slice(max(0, round(at - reach_px)), min(length, round(at + reach_px) + 1))
        for at, length in zip(centre_px, scene.shape, strict=True)
    )
    y, x = np.mgrid[window] - centre_px[:, None, None]
    turned = (x + 1j * y) * np.exp(2j * np.pi * rng.random()) / radius_px
    stretch = rng.uniform(1, 1.2)
    place = turned.real / stretch + 1j * turned.imag * stretch  # the outline is near |place| = 1
    angle = np.angle(place)
    lumps = sum(rng.normal(0, 0.04) * np.cos(n * angle + rng.uniform(0, 7)) for n in (3, 4))
    sharpness = 4 * radius_px  # an edge about a pixel wide
    body = special.expit(sharpness * (1 + lumps - abs(place)))
    if nuclear:
        light = body * np.sqrt(np.clip(1 - 0.7 * abs(place) ** 2, 0, 1))
    else:
        off_centre = complex(*rng.normal(0, 0.07, 2))
        nucleus = special.expit(sharpness * (rng.uniform(0.5, 0.65) - abs(place - off_centre)))
        uneven = 1 + rng.uniform(0, 0.3) * np.cos(angle + rng.uniform(0, 7)) * abs(place)
        light = body * (1 - (1 - _NUCLEUS_LIGHT) * nucleus) * uneven
    blur_px = max(_LEAST_BLUR_PX, _BLUR_DIAMETERS * scene.diameter_px)
    light = blur(light, blur_px)
    return window, light / light.max(), blur(body, blur_px)
