"""Shadows and stripes of every kind that we know, at random, for training the destriper.

Each is an optical depth (y, x): the light that is left is exp(−depth). It comes from the left.
"""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray

from reconstruction.filters import Image, blur, resized
from simulators.textures import Random, log_uniform

Kind = Callable[[Random, Image], Image]
_COLUMN_PX = 4  # shadows change slowly along the light, so they are made on a coarser grid


def fused_depth(rng: Random, specimen: Image, *, bright: bool, wavy: bool) -> Image:
    """Of a slice that was put together from two views, which were lit from opposite sides."""
    height, width = specimen.shape
    left = random_depth(rng, specimen, bright=bright, wavy=wavy)
    right = random_depth(rng, specimen[:, ::-1], bright=bright, wavy=wavy)[:, ::-1]
    knots = rng.uniform(0.25, 0.75, (height // 100 + 2, 1))
    cut_px = width * resized(knots, (height, 1))
    share_of_right = _step((np.arange(width) - cut_px) / log_uniform(rng, 1.5, 15))
    return left + share_of_right * (right - left)


def random_depth(
    rng: Random,
    specimen: Image,
    *,
    both_sides: bool = False,
    bright: bool = False,
    wavy: bool = False,
) -> Image:
    """One to three kinds at once, over a specimen (y, x) whose peak is near 1."""
    height, width = specimen.shape
    coarse = resized(specimen, (height, width // _COLUMN_PX))
    depth = np.zeros_like(coarse)
    kinds = list(_SHARES)
    count = rng.choice([1, 2, 3], p=[0.5, 0.4, 0.1])
    for number in rng.choice(len(kinds), count, p=list(_SHARES.values())):
        along = slice(None, None, -1 if both_sides and rng.random() < 0.5 else 1)
        more = kinds[number](rng, coarse[:, along])[:, along]
        if bright and rng.random() < 0.7:
            more *= -rng.uniform(0.3, 0.8)
        depth += more
    return _bent(rng, depth.clip(-1, 2.8), width, wavy)


def _thin(rng: Random, specimen: Image) -> Image:
    """Of small absorbers, from a lone one to a crowd."""
    height = len(specimen)
    count = int(log_uniform(rng, 0.01, 0.25) * height) + 1
    sigmas_px = log_uniform(rng, 0.6, 3.5) * np.exp(rng.uniform(0, 0.6) * rng.normal(size=count))
    return _behind_absorbers(rng, specimen.shape, sigmas_px.clip(0.4, 8), flat=rng.random() < 0.2)


def _wide(rng: Random, specimen: Image) -> Image:
    sigma_px = log_uniform(rng, 3, 25)
    count = int(log_uniform(rng, 0.03, 0.25) * len(specimen) / sigma_px) + 1
    sigmas_px = sigma_px * np.exp(0.35 * rng.normal(size=count))
    return _behind_absorbers(rng, specimen.shape, sigmas_px, flat=rng.random() < 0.5)


def _behind_absorbers(
    rng: Random, shape: tuple[int, ...], sigmas_px: NDArray[np.floating], flat: bool
) -> Image:
    """A shadow is darkest just behind its absorber. Diffraction may then widen and fill it."""
    height, columns = shape
    count = len(sigmas_px)
    darkest = rng.uniform(0.25, 0.88) if rng.random() < 0.85 else log_uniform(rng, 0.06, 0.25)
    darkness = (darkest * rng.uniform(rng.uniform(0.1, 0.8), 1, count)).astype(np.float32)
    from_middles = (np.arange(height)[:, None] - rng.uniform(0, height, count)) / sigmas_px
    from_middles = from_middles.astype(np.float32)
    if flat:
        edges = log_uniform(rng, 0.3, 4) / sigmas_px.astype(np.float32)
        profiles = _step((1.3 - abs(from_middles)) / edges)
    else:
        profiles = _bell(from_middles)
    inside_share = rng.choice([0, 1, rng.random()], p=[0.3, 0.45, 0.25])
    starts = rng.uniform(0, rng.uniform(0.4, 0.9) * columns, count)
    starts[rng.random(count) >= inside_share] = -10
    behind_px = (_COLUMN_PX * (np.arange(columns) - starts[:, None])).astype(np.float32)
    begun = _step(behind_px / log_uniform(rng, 0.7, 10))
    near = -np.log1p(-darkness * profiles)
    if rng.random() < 0.65:
        return near @ begun
    left = np.exp(-behind_px.clip(0) / log_uniform(rng, 60, 800))
    widening = rng.uniform(1, 3)
    far = rng.random() * darkness / widening * _bell(from_middles / widening)
    return near @ (begun * left) + far @ (begun * (1 - left))


def _bands(rng: Random, specimen: Image) -> Image:
    """Of large absorbers with ragged fronts, which may follow the specimen's surface."""
    height, columns = specimen.shape
    band_px = log_uniform(rng, 12, 60)
    gap_px = band_px * log_uniform(rng, 0.6, 4)
    least_passed = rng.uniform(0.15, 0.7)
    passed = np.ones(height, np.float32)
    top = int(rng.uniform(-band_px, min(gap_px, height / 2)))
    while top < height:
        bottom = top + int(band_px * rng.uniform(0.5, 1.6))
        passed[max(top, 0) : max(bottom, 0)] = least_passed + rng.uniform(0, 0.28)
        top = bottom + int(gap_px * rng.uniform(0.5, 1.5))
    phases = np.arange(height) / log_uniform(rng, 10, 100) + rng.uniform(0, 7)
    front = columns * (rng.uniform(-0.1, 0.5) + rng.uniform(0, 0.15) * np.sin(phases))
    behind = np.arange(columns) > front[:, None]
    if rng.random() < 0.6:
        smooth = cv2.blur(specimen, (1, 5))
        absorbs = behind & (smooth > rng.uniform(0.5, 1.3) * smooth.mean())
        behind = np.logical_or.accumulate(absorbs, axis=1)
    light = np.where(behind, passed[:, None], np.float32(1))
    edge_px = min(log_uniform(rng, 1.5, 12), band_px / 3)
    return -np.log(cv2.GaussianBlur(light, (0, 0), edge_px / _COLUMN_PX, sigmaY=edge_px))


def _lone(rng: Random, specimen: Image) -> Image:
    """Of a few specks or hairs on a window. They are straight, and may be as sharp as a pixel."""
    height, columns = specimen.shape
    depth = np.zeros_like(specimen)
    for _ in range(rng.choice([1, 1, 2, 3, 6])):
        top = rng.integers(3, height - 6)
        first = 0 if rng.random() < 0.75 else rng.integers(columns // 2)
        depth[top : top + round(max(log_uniform(rng, 0.3, 25), 1)), first:] = rng.uniform(0.3, 1.2)
    if rng.random() < 0.65:
        return depth
    return np.asarray(cv2.GaussianBlur(depth, (1, 0), sigmaX=0, sigmaY=rng.uniform(0.5, 2)))


def _ripples(rng: Random, specimen: Image) -> Image:
    """Of refraction all through a tissue, which moves light from one row to the next."""
    height, columns = specimen.shape
    length = log_uniform(rng, 25, 600) / _COLUMN_PX

    def streaks(sigma_px: float, length: float) -> Image:
        knots = rng.standard_normal((height, int(columns / length) + 4), np.float32)
        smooth = np.asarray(cv2.GaussianBlur(knots, (1, 0), sigmaX=0, sigmaY=sigma_px))
        places = np.arange(columns) / length + 1 + rng.random()
        shares = _bell(1.6 * (np.arange(knots.shape[1])[:, None] - places))
        field = smooth @ shares
        return field / field.std()

    sigma_px = log_uniform(rng, 0.3, 2.5 if rng.random() < 0.6 else 0.8)
    field = streaks(sigma_px, length) + rng.random() * streaks(3 * sigma_px, 2 * length)
    if rng.random() < 0.4:  # the darkest lines are darker than the brightest are bright
        field = field + rng.uniform(0, 0.5) * field.clip(0) ** 2
    patches = rng.standard_normal((height // 48 + 2, columns // 40 + 2), np.float32)
    field *= np.exp(rng.uniform(0, 0.6) * resized(patches, field.shape))
    if rng.random() < 0.3:
        field *= np.linspace(0.1, 1.3, columns, dtype=np.float32)
    return (log_uniform(rng, 0.015, 0.18) * field).astype(np.float32)


def _row_by_row(rng: Random, specimen: Image) -> Image:
    """Of a sheet that is uneven before it enters, so that each row has its own light."""
    height, columns = specimen.shape
    passed = rng.uniform(1 - log_uniform(rng, 0.08, 0.6), 1, (height, 1))
    return np.tile(-np.log(passed, dtype=np.float32), columns)


def _lens(rng: Random, specimen: Image) -> Image:
    """A round body bends rays to its axis, and leaves a dark wake on each side."""
    height, columns = specimen.shape
    radius_px = log_uniform(rng, 6, 50)
    axis_px = rng.uniform(0.1, 0.9) * height
    behind_px = _COLUMN_PX * (np.arange(columns) - rng.uniform(-0.1, 0.6) * columns)
    behind = behind_px.clip(0)

    # A uniform ball bends the rays at its rim most, and a graded one those half way out.
    rays = np.linspace(-1, 1, 120)
    bending = rays * (1 - 0.9 * rays**2) ** rng.uniform(-0.5, 0.3)
    slopes = rng.normal(0, 0.025) - log_uniform(rng, 0.03, 0.25) * bending
    bent_for_px = behind + rng.uniform(0, 2) * radius_px  # they bend within the body too
    rows = axis_px + radius_px * rays[:, None] + slopes[:, None] * bent_for_px
    density = _rays_in_rows(rows, height) * (2 * radius_px / len(rays))
    missing = (radius_px + 0.5 - abs(np.arange(height) - axis_px)).clip(0, 1)[:, None]
    # Rays are bent out of the sheet too, so the focus is never as bright as in a plane.
    density = np.minimum(density, 1 + rng.uniform(0, 0.6) * np.tanh(density - 1).clip(0))
    change = (density - missing) * (behind_px > 0)

    sharp = blur(change, log_uniform(rng, 0.8, 3))
    soft = cv2.GaussianBlur(sharp, (1, 0), sigmaX=0, sigmaY=rng.uniform(2, 8))
    change = soft + (sharp - soft) * np.exp(-behind / log_uniform(rng, 60, 500))
    unscattered = rng.uniform(0.4, 0.85) * np.exp(-behind / log_uniform(rng, 150, 2000))
    return -np.log1p(unscattered * change.clip(-1), dtype=np.float32)


def _rays_in_rows(rows: NDArray[np.floating], height: int) -> Image:
    """How many cross each row of each column, from the row of each (ray, column)."""
    _, columns = rows.shape
    places = np.floor(rows).astype(int).clip(-2, height) + 2
    share_below = rows - np.floor(rows)
    counts = np.zeros((height + 4, columns), np.float32)
    np.add.at(counts, (places, np.arange(columns)), 1 - share_below)
    np.add.at(counts, (places + 1, np.arange(columns)), share_below)
    return counts[2:-2]


def _of_its_own(rng: Random, specimen: Image) -> Image:
    """Some of the specimen's brightest parts absorb."""
    height, columns = specimen.shape
    chosen = resized(rng.random((height // 12 + 2, columns // 4 + 2), np.float32), specimen.shape)
    absorbs = (specimen > rng.uniform(0.4, 0.9)) & (chosen > rng.uniform(0.6, 0.8))
    passed_through = np.cumsum(absorbs, axis=1, dtype=np.float32)
    depth = rng.uniform(0.3, 1.2) * np.tanh(passed_through / log_uniform(rng, 1, 6))
    return blur(depth, log_uniform(rng, 0.6, 2))


_SHARES: dict[Kind, float] = {
    _lone: 0.15,
    _thin: 0.18,
    _wide: 0.12,
    _bands: 0.15,
    _ripples: 0.18,
    _row_by_row: 0.08,
    _lens: 0.11,
    _of_its_own: 0.03,
}


def _bent(rng: Random, depth: Image, width: int, wavy: bool) -> Image:
    """At full width. The rays may be a little off the rows, fan out, or wander."""
    height = len(depth)
    depth = resized(depth, (height, width))
    if not wavy and rng.random() < 0.55:
        return depth
    y = np.arange(height, dtype=np.float32)[:, None]
    x = np.arange(width, dtype=np.float32)
    most_slope = log_uniform(rng, 0.003, 0.06)
    knots = rng.uniform(-most_slope, most_slope, (rng.integers(1, 4), 1))
    slopes = resized(knots, (height, 1))
    rows = y - slopes * (x - width / 2)
    if wavy or rng.random() < 0.15:
        wave_px = log_uniform(rng, 0.5, 5) if wavy else rng.uniform(0, 1.5)
        phases = x / log_uniform(rng, 30, 120) + rng.uniform(0, 7) + rng.uniform(0, 0.02) * y
        rows += wave_px * np.sin(phases)
    columns = np.tile(x, (height, 1))
    bent = cv2.remap(depth, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    return np.asarray(bent)


def _bell(distance: NDArray[np.floating]) -> Image:
    return np.exp(-np.minimum(distance**2 / 2, 20), dtype=np.float32)


def _step(distance: NDArray[np.floating]) -> Image:
    return (1 + np.tanh(distance / 2, dtype=np.float32)) / 2
